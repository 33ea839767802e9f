//! Writes data files.
//!
//! - A [`RowWriter`] writes new rows.
//! - [`Writer::splice`] writes an edited copy of a file.
//! - A [`Deferral`] leaves a file as it is. It hides the old rows, and puts their new values into a [`carrier`].
//!   [`Writer::should_defer`] chooses between the two.
//! - [`Debts`] has a [`fold`] made of the files that have too many hidden rows, and keeps the carriers few.
//! - [`jobs`] reads what the encoder and the splicer need, and runs them on threads.
//! - [`redo`] makes a transaction's edits again, after another writer has replaced their files.
//!
//! Delete files are encoded in `deletes`.

mod append;
mod carrier;
mod debts;
mod defer;
mod fold;
mod jobs;
pub(crate) mod metrics;
mod redo;
mod splice;

use std::sync::Arc;

use arrow::datatypes::Schema;
use inlay_parquet::Layout;
use uuid::Uuid;

use self::jobs::Capacity;
use crate::storage::{Ledger, NewFile};
use crate::table::{CARRIER, check_columns};
use crate::types::{Form, arrow_schema};
use crate::{Error, Result, Settings, Table};

pub use self::append::RowWriter;
pub use self::debts::Debts;
pub use self::defer::{Deferral, Deferred};
pub(crate) use self::redo::{Draft, DraftRow};
pub use self::splice::{Spliced, Successor};

/// Writes the data files of one statement. Clones share its threads.
#[derive(Debug, Clone)]
pub struct Writer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    table: Table,
    settings: Settings,
    /// That of new rows.
    layout: Arc<Layout>,
    /// That of rows which were in the table before, and so keep their lineage.
    layout_of_copies: Arc<Layout>,
    ledger: Arc<Ledger>,
    capacity: Capacity,
}

impl Writer {
    /// A writer that encodes on at most `threads` threads, and lists its files in `ledger`.
    pub fn new(table: Table, ledger: Arc<Ledger>, threads: usize) -> Result<Self> {
        table.check_writable()?;
        if let Some(format) = table.property("write.format.default")
            && !format.eq_ignore_ascii_case("parquet")
        {
            let (name, format) = (table.name(), format.to_uppercase());
            let what =
                format!("{name} asks for {format} files in write.format.default, and writing them");
            return Err(Error::Unsupported(what));
        }
        let settings = table.settings()?;
        let schema = arrow_schema(table.metadata().current_schema(), Form::Stored)?;
        let layout = Arc::new(Layout::new(schema, settings.parquet.clone())?);
        let layout_of_copies = match table.has_lineage() {
            true => {
                check_columns(
                    table.metadata.current_schema(),
                    table.metadata.format_version(),
                )?;
                let schema = Arc::new(Schema::new(table.stored_columns()?));
                Arc::new(Layout::new(schema, settings.parquet.clone())?)
            }
            false => layout.clone(),
        };
        Ok(Self(Arc::new(Shared {
            table,
            settings,
            layout,
            layout_of_copies,
            ledger,
            capacity: Capacity::new(threads),
        })))
    }

    /// The table that it writes to.
    pub fn table(&self) -> &Table {
        &self.0.table
    }

    /// Names are ordered by time. A partition has no folder, so no value of a user's is in a path.
    async fn create(
        &self,
        is_carrier: bool,
        source: Option<&str>,
    ) -> Result<(String, Box<dyn NewFile>)> {
        let ending = if is_carrier { CARRIER } else { ".parquet" };
        let location = self
            .table()
            .new_location("data", &format!("{}{ending}", Uuid::now_v7()));
        self.0.ledger.add(&location);
        let file = self.table().io.storage().create(&location, source).await?;
        Ok((location, file))
    }
}
