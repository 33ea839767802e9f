//! The file `-`.

use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use datafusion::common::plan_err;
use datafusion::object_store::local::LocalFileSystem;
use datafusion::object_store::memory::InMemory;
use datafusion::object_store::path::Path;
use datafusion::object_store::{ObjectStore, ObjectStoreExt};
use datafusion::prelude::SessionConfig;
use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{BoxFuture, Shared};
use inlay_text::LineBatch;
use tempfile::{NamedTempFile, TempPath};

use super::input::Input;
use crate::error::of_text;
use crate::task::warnings_of;
use crate::{Progress, Result};

pub(super) const PATH: &str = "-";
const NAME: &str = "standard input";

/// A longer input goes to a temporary file.
const MOST_IN_MEMORY: u64 = 32 << 20;

/// What the path `'-'` stands for in a session's statements.
///
/// Inlay never reads your program's standard input unless you pass it here. Every statement gets
/// the same rows from one `StandardInput`, however often it names it or runs again.
///
/// ```
/// # use datafusion::prelude::SessionConfig;
/// # use inlay_datafusion::{Session, StandardInput, Warehouse};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
/// # let session = Session::new(warehouse, SessionConfig::new())?;
/// assert!(session.sql("FROM '-'").await.is_err());
///
/// // Or pass `std::io::stdin()`.
/// session.set_standard_input(StandardInput::from_reader("sku,units\ntea,5\n".as_bytes()));
/// assert_eq!(session.sql("FROM '-' UNION ALL FROM '-'").await?.count().await?, 2);
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct StandardInput {
    source: Source,
    is_used: Arc<AtomicBool>,
}

#[derive(Debug, Clone)]
enum Source {
    /// The first statement that needs it starts the reading, which goes on if that one is cancelled.
    Reader(Shared<BoxFuture<'static, Result<Contents, Arc<io::Error>>>>),
    Batch(LineBatch),
    Refused(String),
}

#[derive(Debug, Clone)]
enum Contents {
    InMemory(Bytes),
    InFile(Arc<TempPath>),
}

impl StandardInput {
    /// All that a reader gives. It is read to its end when a statement first names `'-'`, and is
    /// kept in memory or, if it is over 32 MiB, in a temporary file.
    pub fn from_reader(reader: impl Read + Send + 'static) -> Self {
        let contents = contents(reader).map(|read| read.map_err(Arc::new));
        Self::of(Source::Reader(contents.boxed().shared()))
    }

    /// One batch of an endless input. Errors count lines from the start of that input, and CSV has
    /// the header and the delimiter of its first batch.
    pub fn from_batch(batch: LineBatch) -> Self {
        Self::of(Source::Batch(batch))
    }

    /// None. A statement that names `'-'` fails, and gives this reason.
    pub fn refused(reason: impl Into<String>) -> Self {
        Self::of(Source::Refused(reason.into()))
    }

    /// Whether a statement has named it, or a clone of it.
    pub fn is_used(&self) -> bool {
        self.is_used.load(Ordering::Relaxed)
    }

    fn of(source: Source) -> Self {
        let is_used = Arc::default();
        Self { source, is_used }
    }

    pub(super) fn batch(&self) -> Option<&LineBatch> {
        match &self.source {
            Source::Batch(batch) => Some(batch),
            Source::Reader(_) | Source::Refused(_) => None,
        }
    }
}

async fn contents(mut reader: impl Read + Send + 'static) -> io::Result<Contents> {
    let (start, mut reader) = on_own_thread(move || {
        let mut start = Vec::new();
        (reader.by_ref().take(MOST_IN_MEMORY)).read_to_end(&mut start)?;
        Ok((start, reader))
    })
    .await?;
    if (start.len() as u64) < MOST_IN_MEMORY {
        return Ok(Contents::InMemory(start.into()));
    }
    let (mut file, path) = NamedTempFile::with_prefix("inlay-input-")?.into_parts();
    on_own_thread(move || {
        file.write_all(&start)?;
        drop(start);
        io::copy(&mut reader, &mut file)
    })
    .await?;
    Ok(Contents::InFile(Arc::new(path)))
}

/// A read may wait for ever. On one of the runtime's threads, it would keep the program from ending.
async fn on_own_thread<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, result) = oneshot::channel();
    std::thread::Builder::new().spawn(move || drop(sender.send(read())))?;
    (result.await).unwrap_or_else(|_| Err(io::Error::other("its reader has panicked")))
}

/// What messages call a path.
pub(super) fn name_of(path: &str) -> &str {
    if path == PATH { NAME } else { path }
}

pub(super) async fn locate(config: &SessionConfig) -> Result<Input> {
    let Some(input) = config.get_extension::<StandardInput>() else {
        return plan_err!(
            "'-' stands for standard input, and this session was given none; a file of that name is './-'"
        );
    };
    input.is_used.store(true, Ordering::Relaxed);
    let contents = match &input.source {
        Source::Refused(reason) => return plan_err!("'-' cannot be read: {reason}"),
        Source::Batch(batch) => Contents::InMemory(batch.bytes().clone()),
        Source::Reader(contents) => contents.clone().await.map_err(|cause| {
            let (place, source) = (NAME.into(), io::Error::new(cause.kind(), cause));
            of_text(inlay_text::Error::Unreadable { place, source })
        })?,
    };
    let (store, location): (Arc<dyn ObjectStore>, _) = match contents {
        Contents::InMemory(bytes) => {
            let (store, location) = (InMemory::new(), Path::from("input"));
            store.put(&location, bytes.into()).await?;
            (Arc::new(store), location)
        }
        Contents::InFile(path) => (
            Arc::new(LocalFileSystem::new()),
            Path::from_filesystem_path(&*path)?,
        ),
    };
    Ok(Input {
        name: NAME.into(),
        address: PATH.into(),
        meta: store.head(&location).await?,
        store,
        folders: Vec::new(),
        progress: Progress::of(config),
        warnings: warnings_of(config),
        piped: Some(Arc::unwrap_or_clone(input)),
    })
}
