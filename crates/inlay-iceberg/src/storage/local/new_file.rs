//! Writes a file on a local disk, and has the kernel copy ranges into it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use inlay_parquet::Segment;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::storage::NewFile;
use crate::{Error, Result};

/// The bytes after which a sync starts in the background, so that the last one has little left.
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
        _ => File::open(parent)?.sync_all(),
    }
}

pub(super) struct LocalFile {
    location: String,
    open: Arc<OpenFile>,
    waiting: Vec<Segment>,
    unsynced: u64,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

/// Shared with blocking threads, which outlive a cancelled statement. The last one cleans up.
struct OpenFile {
    path: PathBuf,
    file: File,
    source: Option<File>,
    block: Option<NonZeroU32>,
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
            unsynced: 0,
            syncing: None,
        })
    }

    fn start(
        &self,
        work: impl FnOnce(&OpenFile) -> io::Result<()> + Send + 'static,
    ) -> JoinHandle<io::Result<()>> {
        let open = self.open.clone();
        spawn_blocking(move || work(&open))
    }

    async fn wait(&self, work: JoinHandle<io::Result<()>>) -> Result<()> {
        work.await?
            .map_err(|cause| Error::file(&self.location, cause))
    }
}

#[async_trait]
impl NewFile for LocalFile {
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()> {
        (segments.into_iter()).for_each(|segment| segment.append_to(&mut self.waiting));
        let size = self.waiting.iter().map(Segment::size).sum::<u64>();
        if size < WAITING_BYTES {
            return Ok(());
        }
        let segments = std::mem::take(&mut self.waiting);
        self.unsynced += size;
        self.wait(self.start(move |open| open.append(segments)))
            .await?;
        // The kernel reports a failed write-back only once, so no sync's result may be dropped.
        if let Some(done) = self.syncing.take_if(|sync| sync.is_finished()) {
            self.wait(done).await?;
        }
        if self.syncing.is_none() && self.unsynced >= SYNC_AHEAD_BYTES {
            self.syncing = Some(self.start(|open| open.file.sync_data()));
            self.unsynced = 0;
        }
        Ok(())
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let segments = std::mem::take(&mut self.waiting);
        let last = self.start(move |open| open.append(segments).and_then(|()| open.sync()));
        if let Some(earlier) = self.syncing.take() {
            self.wait(earlier).await?;
        }
        self.wait(last).await?;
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
            file: File::create_new(&path)?,
            path,
            source,
            finished: AtomicBool::new(false),
        })
    }

    fn append(&self, segments: Vec<Segment>) -> io::Result<()> {
        for segment in segments {
            match segment {
                Segment::Write(bytes) => (&self.file).write_all(&bytes)?,
                Segment::Copy(range) => {
                    // The kernel shares blocks only in a copy that starts where a block does.
                    let block = self.block.map_or(1, |block| block.get().into());
                    let whole = range.start.next_multiple_of(block).min(range.end);
                    self.copy(range.start..whole)?;
                    self.copy(whole..range.end)?;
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
        match io::copy(&mut source.take(size), &mut &self.file)? == size {
            true => Ok(()),
            false => Err(io::Error::other(
                "the old file is shorter than its footer says",
            )),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_all()?;
        self.path
            .parent()
            .map_or(Ok(()), |folder| File::open(folder)?.sync_all())
    }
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
