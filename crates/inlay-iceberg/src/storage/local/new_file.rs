//! Writes a file on a local disk, and has the kernel copy ranges into it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use async_trait::async_trait;
use inlay_parquet::Segment;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::storage::NewFile;
use crate::{Error, Result};

/// The bytes after which a sync starts in the background, so that the last one has little left.
/// Long copies are made in steps of this size.
const SYNC_AHEAD_BYTES: u64 = 4 << 20;

/// Segments wait until they have this many bytes, so a small file is written in one step.
const WAITING_BYTES: u64 = 256 << 10;

/// The size of the blocks in which the file system keeps a file.
#[cfg(unix)]
pub(super) fn block_size(file: &Metadata) -> Option<NonZeroU32> {
    NonZeroU32::new(
        std::os::unix::fs::MetadataExt::blksize(file)
            .try_into()
            .ok()?,
    )
}

#[cfg(not(unix))]
pub(super) fn block_size(_: &Metadata) -> Option<NonZeroU32> {
    None
}

/// Like `create_dir_all`, but the name of each new folder is synced.
pub(super) fn create_folders(folder: &Path) -> io::Result<()> {
    let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else {
        return Ok(());
    };
    create_folders(parent)?;
    match fs::create_dir(folder) {
        Err(_) if folder.is_file() => Err(io::Error::new(
            io::ErrorKind::NotADirectory,
            "this is a file, not a folder",
        )),
        Err(cause) if !folder.is_dir() => Err(cause),
        _ => sync_names_in(parent),
    }
}

/// Windows cannot open a folder for this.
fn sync_names_in(folder: &Path) -> io::Result<()> {
    match cfg!(windows) {
        true => Ok(()),
        false => File::open(folder)?.sync_all(),
    }
}

pub(super) struct LocalFile {
    location: String,
    open: Arc<OpenFile>,
    waiting: Vec<Segment>,
}

/// Shared with blocking threads, which outlive a cancelled statement. The last one cleans up.
struct OpenFile {
    path: PathBuf,
    file: Arc<File>,
    source: Option<File>,
    block: Option<NonZeroU32>,
    unsynced: Arc<AtomicU64>,
    syncing: Mutex<Option<JoinHandle<io::Result<()>>>>,
    finished: AtomicBool,
}

impl LocalFile {
    /// Makes the file at `path`. This blocks.
    pub(super) fn create(location: String, path: PathBuf, source: Option<File>) -> Result<Self> {
        let open = OpenFile::create(path, source).map_err(|cause| Error::file(&location, cause))?;
        Ok(Self {
            location,
            open: Arc::new(open),
            waiting: Vec::new(),
        })
    }

    /// Writes the waiting segments on a blocking thread.
    async fn write(&mut self, then: fn(&OpenFile) -> io::Result<()>) -> Result<()> {
        let (open, segments) = (self.open.clone(), std::mem::take(&mut self.waiting));
        let written = spawn_blocking(move || open.append(segments).and_then(|()| then(&open)));
        (written.await?).map_err(|cause| Error::file(&self.location, cause))
    }
}

#[async_trait]
impl NewFile for LocalFile {
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()> {
        (segments.into_iter()).for_each(|segment| segment.append_to(&mut self.waiting));
        match self.waiting.iter().map(Segment::size).sum::<u64>() {
            ..WAITING_BYTES => Ok(()),
            _ => self.write(|_| Ok(())).await,
        }
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        self.write(OpenFile::sync).await?;
        self.open.finished.store(true, Ordering::Release);
        Ok(())
    }
}

impl OpenFile {
    fn create(path: PathBuf, source: Option<File>) -> io::Result<Self> {
        path.parent().map_or(Ok(()), create_folders)?;
        let of_source = source.as_ref().map(File::metadata).transpose()?;
        Ok(Self {
            block: of_source.as_ref().and_then(block_size),
            file: Arc::new(File::create_new(&path)?),
            path,
            source,
            unsynced: Arc::default(),
            syncing: Mutex::default(),
            finished: AtomicBool::new(false),
        })
    }

    fn append(&self, segments: Vec<Segment>) -> io::Result<()> {
        for segment in segments {
            match segment {
                Segment::Write(bytes) => {
                    (&*self.file).write_all(&bytes)?;
                    self.sync_ahead(bytes.len() as u64)?;
                }
                Segment::Copy(range) => {
                    // The kernel shares blocks only in a copy that starts where a block does.
                    let block = self.block.map_or(1, |block| block.get().into());
                    let (mut start, mut end) = (range.start, range.start.next_multiple_of(block));
                    while start < range.end {
                        self.copy(start..end.min(range.end))?;
                        (start, end) = (end, (end + 1).next_multiple_of(SYNC_AHEAD_BYTES));
                    }
                }
            }
        }
        Ok(())
    }

    fn copy(&self, range: Range<u64>) -> io::Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let Some(mut source) = self.source.as_ref() else {
            return Err(io::Error::other("there is no file to copy from"));
        };
        let size = range.end - range.start;
        source.seek(SeekFrom::Start(range.start))?;
        // Between two files, this is `copy_file_range` wherever the kernel has it.
        match io::copy(&mut source.take(size), &mut &*self.file)? == size {
            true => self.sync_ahead(size),
            false => Err(io::Error::other(
                "the old file is shorter than its footer says",
            )),
        }
    }

    /// Counts bytes that were written. A thread syncs them for as long as it finds enough.
    fn sync_ahead(&self, written: u64) -> io::Result<()> {
        let before = self.unsynced.fetch_add(written, Ordering::Relaxed);
        let mut syncing = self.syncing.lock();
        // The kernel reports a failed write-back only once, so no sync's result may be dropped.
        (syncing.take_if(|sync| sync.is_finished())).map_or(Ok(()), result_of)?;
        if syncing.is_none() && before + written >= SYNC_AHEAD_BYTES {
            let (file, unsynced) = (self.file.clone(), self.unsynced.clone());
            *syncing = Some(thread::Builder::new().spawn(move || {
                while unsynced.load(Ordering::Relaxed) >= SYNC_AHEAD_BYTES {
                    unsynced.store(0, Ordering::Relaxed);
                    file.sync_data()?;
                }
                Ok(())
            })?);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.unsynced.store(0, Ordering::Relaxed);
        self.file.sync_all()?;
        self.syncing.lock().take().map_or(Ok(()), result_of)?;
        self.path.parent().map_or(Ok(()), sync_names_in)
    }
}

fn result_of(sync: JoinHandle<io::Result<()>>) -> io::Result<()> {
    (sync.join()).unwrap_or_else(|_| Err(io::Error::other("a sync did not end")))
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if !*self.finished.get_mut()
            && let Err(cause) = fs::remove_file(&self.path)
            && cause.kind() != io::ErrorKind::NotFound
        {
            log::warn!(
                "cannot remove the unfinished file {}: {cause}",
                self.path.display()
            );
        }
    }
}
