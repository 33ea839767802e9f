//! Debezium's change events, as rows.
//!
//! ```text
//! bytes → blocks → events → columns   the first pass
//!                         → arrays    the second
//! ```
//!
//! - [`blocks`] cuts a file into blocks of events, and prints Avro's records as such blocks.
//! - [`events`] parses a block, once for both passes if the caller keeps the result. It reads each
//!   [`envelope`], and its [`source`], which names the table and gives the [`sequence`].
//! - [`encoding`] is what a schema says about a value, and [`types`] what the value itself shows.
//! - [`columns`] settles the columns of all blocks.
//! - [`arrays`] builds a column of [`value`]s.

mod arrays;
mod blocks;
mod columns;
mod encoding;
mod envelope;
mod events;
mod sequence;
mod source;
mod types;
mod value;

use arrow::datatypes::{Field, Fields, TimeUnit};

pub use self::blocks::{EventBlock, EventBlocks};
pub use self::columns::{EventColumns, EventSurvey};
pub use self::events::Events;

/// Reads files of events with the same options, which `docs/debezium.md` lists.
#[derive(Debug, Clone)]
pub struct EventReader {
    /// The option `types`.
    pub types: Vec<GivenType>,
    /// The columns of the table that the rows go to.
    pub target: Fields,
    /// The end of the name of the table whose events are wanted. With a `*` it may stand for several.
    pub table: Option<glob::Pattern>,
    /// The fields of `source` that order events, in place of those that the connector is known for.
    pub sequence: Option<Vec<String>>,
    /// Whether the rows of PostgreSQL's initial snapshot come before all changes.
    pub is_snapshot_first: bool,
    /// Whether a decimal without a schema is its digits, and not base64.
    pub has_text_decimals: bool,
    /// Spells a type in messages.
    pub type_name: fn(&Field) -> String,
}

/// The type that the user gives a column.
#[derive(Debug, Clone)]
pub struct GivenType {
    /// The column.
    pub field: Field,
    /// What a number counts in it, if it holds times or timestamps and the user has said so.
    pub unit: Option<TimeUnit>,
}

impl EventReader {
    fn given(&self, column: &str) -> Option<&GivenType> {
        named(&self.types, |given| given.field.name(), column)
    }

    fn in_target(&self, column: &str) -> Option<&Field> {
        let found = named(&self.target, |field| field.name(), column)?;
        (!found.data_type().is_null()).then_some(found)
    }
}

/// The item with exactly this name, or else with it in another letter case.
fn named<'a, T>(items: &'a [T], name_of: fn(&T) -> &str, name: &str) -> Option<&'a T> {
    let exact = items.iter().find(|item| name_of(item) == name);
    exact.or_else(|| (items.iter()).find(|item| name_of(item).eq_ignore_ascii_case(name)))
}
