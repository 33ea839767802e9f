//! Writes data files.
//!
//! - A [`RowWriter`] writes new rows.
//! - [`Writer::splice`] writes an edited copy of a file.
//! - A [`Deferral`] leaves a file as it is. It hides the old rows, and puts their new values into a [`carrier`].
//!   [`Writer::should_defer`] chooses between the two.
//! - [`Debts`] has a [`fold`] made of the files that have too many hidden rows, and keeps the carriers few.
//! - [`redo`] makes a transaction's edits again, after another writer has replaced their files.
//!
//! Delete files are encoded in `deletes`.

mod append;
mod carrier;
mod debts;
mod defer;
mod fold;
pub(crate) mod metrics;
mod redo;
mod splice;

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::future::try_join_all;
use inlay_parquet::{Chunk, Job, Layout, Stamp};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::storage::{Ledger, NewFile};
use crate::table::{CARRIER, check_columns};
use crate::task::{Task, spawn};
use crate::types::{Form, arrow_schema};
use crate::{Error, LiveFile, Result, Settings, Table};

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
    threads: Arc<Semaphore>,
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
        // One more, so that a core has work while a job waits for its bytes.
        let threads = Arc::new(Semaphore::new(
            threads.clamp(1, 1024) + usize::from(threads > 1),
        ));
        Ok(Self(Arc::new(Shared {
            table,
            settings,
            layout,
            layout_of_copies,
            ledger,
            threads,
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

    /// Starts the jobs of one row group, which read from `source` if they splice.
    fn start(
        &self,
        jobs: Vec<Job>,
        stamp: Option<Stamp>,
        source: Option<&Arc<LiveFile>>,
    ) -> Task<Vec<Chunk>> {
        let (writer, source) = (self.clone(), source.cloned());
        spawn(async move {
            let run_all = |jobs: Vec<Job>| {
                try_join_all(
                    jobs.into_iter()
                        .map(|job| writer.run(job, source.as_deref())),
                )
            };
            let mut chunks = Vec::from_iter(run_all(jobs).await?.into_iter().flatten());
            if let Some(stamp) = stamp {
                let jobs = stamp.jobs(&chunks)?;
                chunks.extend(run_all(jobs).await?.into_iter().flatten());
            }
            Ok(chunks)
        })
    }

    async fn run(&self, job: Job, source: Option<&LiveFile>) -> Result<Vec<Chunk>> {
        let location = source.map_or("a new file", LiveFile::location);
        let chunks = if job.is_copy() {
            job.run(Vec::new())
        } else {
            let turn = self.0.threads.clone().acquire_owned().await;
            let bytes = match source.filter(|_| !job.ranges().is_empty()) {
                Some(source) => {
                    self.table()
                        .io
                        .read_pages(&source.data, job.ranges())
                        .await?
                }
                None => Vec::new(),
            };
            let run = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                job.run(bytes)
            });
            // Whole columns are decoded by the `parquet` crate, which panics on some damage.
            run.await.map_err(|cause| Error::damaged(location, cause))?
        };
        chunks.map_err(|cause| Error::parquet(location, cause))
    }
}
