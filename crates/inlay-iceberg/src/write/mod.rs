//! Writes data files: new ones with a [`RowWriter`], edited ones with [`Writer::splice`].
//!
//! Delete files are written in `deletes`.

mod append;
pub(crate) mod metrics;
mod splice;

use std::sync::Arc;

use futures::future::try_join_all;
use inlay_parquet::{Chunk, Job, Layout};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::storage::{Ledger, NewFile};
use crate::task::{Task, spawn};
use crate::types::{Form, arrow_schema};
use crate::{Error, LiveFile, Result, Settings, Table};

pub use self::append::RowWriter;
pub use self::splice::Spliced;

/// Writes the data files of one statement. Clones share its threads.
#[derive(Debug, Clone)]
pub struct Writer(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    table: Table,
    settings: Settings,
    layout: Arc<Layout>,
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
        // One more, so that a core has work while a job waits for its bytes.
        let threads = Arc::new(Semaphore::new(
            threads.clamp(1, 1024) + usize::from(threads > 1),
        ));
        Ok(Self(Arc::new(Shared {
            table,
            settings,
            layout,
            ledger,
            threads,
        })))
    }

    /// The table that it writes to.
    pub fn table(&self) -> &Table {
        &self.0.table
    }

    /// Names are ordered by time. A partition has no folder, so no value of a user's is in a path.
    async fn create(&self, source: Option<&str>) -> Result<(String, Box<dyn NewFile>)> {
        let location = self
            .table()
            .new_location("data", &format!("{}.parquet", Uuid::now_v7()));
        self.0.ledger.add(&location);
        let file = self.table().io.storage().create(&location, source).await?;
        Ok((location, file))
    }

    /// Starts the jobs of one row group, which read from `source` if they splice.
    fn start(&self, jobs: Vec<Job>, source: Option<&Arc<LiveFile>>) -> Task<Vec<Chunk>> {
        let (writer, source) = (self.clone(), source.cloned());
        spawn(async move {
            let chunks = jobs
                .into_iter()
                .map(|job| writer.run(job, source.as_deref()));
            Ok(try_join_all(chunks).await?.into_iter().flatten().collect())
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
