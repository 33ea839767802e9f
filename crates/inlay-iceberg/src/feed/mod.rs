//! The rows that commits inserted, updated and deleted.
//!
//! A [`Feed`] first works out which rows differ by their places, and only then reads their values.
//!
//! - `range` cuts the way between two snapshots into steps, which are mostly single commits.
//! - `files` finds the rows that leave and enter the table in a step, from manifests and delete files.
//! - `trace` pairs those by the records of splices and the notes of carriers.
//! - `compare` pairs the rest by their row ids, values and keys.
//! - `rows` reads rows by their places, and `output` makes the feed's batches of them.

mod compare;
mod files;
mod output;
mod range;
mod rows;
mod trace;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use self::compare::Comparison;
use self::output::{Output, Piece, change_columns};
use self::range::Step;
use self::rows::Reader;
use crate::error::invalid;
use crate::task::spawn;
use crate::types::{Form, arrow_schema};
use crate::{Result, Selector, Table, Version};

/// The steps that are worked out at once. They share the memory.
const STEPS_AT_ONCE: usize = 2;

/// The pieces whose first rows are read before their turn.
const PIECES_AHEAD: usize = 4;

/// The memory for comparing rows where there is no limit.
const DEFAULT_MEMORY: usize = 1 << 30;

/// The changes that lead from one committed state of a table to another.
#[derive(Debug, Clone)]
pub struct Feed {
    /// The state at its end, which has its columns.
    end: Version,
    steps: Vec<Step>,
    schema: SchemaRef,
}

impl Feed {
    /// The changes after `from`, up to and with `to`. Without `from` they start at the empty table.
    ///
    /// With `is_net` they are those of one commit that leads straight from the one to the other.
    /// Fails if a snapshot on the way has expired. Changes that are not committed yet play no part.
    pub fn new(
        table: &Table,
        from: Option<&Selector>,
        to: &Selector,
        is_net: bool,
    ) -> Result<Self> {
        let end = table.at(to)?;
        let steps = range::steps(table, from, end.snapshot(), is_net)?;
        let own = arrow_schema(end.schema(), Form::Queried)?;
        let added = change_columns();
        let is_taken = |name: &str| (added.iter()).any(|own| own.name().eq_ignore_ascii_case(name));
        if let Some(column) = own.fields().iter().find(|own| is_taken(own.name())) {
            return Err(invalid!(
                "{} has a column {}, and its changes need that name; rename the column",
                table.name,
                column.name()
            ));
        }
        // A row from before the table was replaced may lack a required column.
        let own = own.fields().iter();
        let own = own.map(|column| (**column).clone().with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(own.chain(added))));
        Ok(Self { end, steps, schema })
    }

    /// The table.
    pub fn table(&self) -> &Table {
        self.end.table()
    }

    /// Fails if one of these of its columns has a type that Inlay cannot read.
    pub fn check_readable(&self, columns: &Schema) -> Result<()> {
        let (table, own) = (self.table(), self.end.schema().as_struct());
        let unreadable = columns.fields().iter().find_map(|column| {
            let name = column.name();
            Some((name, table.unreadable_type(own.field_by_name(name)?)?))
        });
        unreadable.map_or(Ok(()), |(name, of_type)| {
            Err(invalid!(
                "the column {name} of {} has the type {of_type}, which Inlay cannot read; select the others, as with * EXCLUDE ({name})",
                table.name
            ))
        })
    }

    /// The table's columns, then `_change_type`, `_commit_version`, `_commit_timestamp` and `_commit_snapshot_id`.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of commits that may have changed rows. A net change or a rollback counts as one.
    pub fn commits(&self) -> usize {
        self.steps.len()
    }

    /// These columns of the changes, oldest commit first. An update's new row follows its old one.
    ///
    /// Where rows must be compared, that takes about `memory` bytes at most, and more passes if need be.
    pub fn read(
        &self,
        columns: &[usize],
        memory: Option<usize>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let reader = Arc::new(Reader::new(&self.end)?);
        let output = Arc::new(Output::new(reader.clone(), &self.schema, columns)?);
        let memory = memory.unwrap_or(DEFAULT_MEMORY) / STEPS_AT_ONCE;
        let pieces = stream::iter(self.steps.clone())
            .map(move |step| spawn(pieces_of(reader.clone(), step, memory)))
            .buffered(STEPS_AT_ONCE)
            .try_flatten();
        let begun = pieces.map_ok(move |piece| spawn(output.clone().begin(piece)));
        Ok(begun.try_buffered(PIECES_AHEAD).try_flatten().boxed())
    }
}

/// Works out which rows a step deletes, updates and inserts.
async fn pieces_of(
    reader: Arc<Reader>,
    step: Step,
    memory: usize,
) -> Result<BoxStream<'static, Result<Piece>>> {
    let mut sets = files::differing_rows(&reader.table, &step).await?;
    let mut updates = trace::pair(&reader, &step, &mut sets).await?;
    updates.extend(Comparison::new(&reader, memory).pair(&mut sets).await?);
    let pieces = Piece::all_of(step.commit, sets, updates, memory);
    Ok(stream::iter(pieces.map(Ok)).boxed())
}
