//! Files on a local disk.
//!
//! Reads and deletes go through `object_store`. Writes do not, because it can neither sync a file
//! nor have the kernel copy a range.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use inlay_parquet::Segment;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::task::{JoinHandle, spawn_blocking};

use super::{NewFile, Storage, StoredFile, location, missing, too_short};
use crate::{Error, Result};

/// The bytes after which a sync starts in the background, so that the last one has little left.
const SYNC_AHEAD_BYTES: u64 = 4 << 20;

/// The storage of `file:` locations and absolute paths.
#[derive(Debug, Default)]
pub struct LocalStorage(LocalFileSystem);

#[async_trait]
impl Storage for LocalStorage {
    async fn read(&self, location: &str) -> Result<Bytes> {
        let path = object_path(location)?;
        let read = async { self.0.get(&path).await?.bytes().await };
        read.await.map_err(|cause| failure(location, cause))
    }

    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let parts = self.0.get_ranges(&object_path(location)?, ranges).await;
        if let Err(object_store::Error::Generic { .. }) = parts
            && let Ok(file) = self.0.head(&object_path(location)?).await
            && ranges.iter().any(|range| range.end > file.size)
        {
            return Err(too_short(location));
        }
        let parts = parts.map_err(|cause| failure(location, cause))?;
        if parts
            .iter()
            .zip(ranges)
            .any(|(part, range)| part.len() as u64 != range.end - range.start)
        {
            return Err(too_short(location));
        }
        Ok(parts)
    }

    async fn create(&self, location: &str, source: Option<&str>) -> Result<Box<dyn NewFile>> {
        let path = PathBuf::from(local_path(location)?);
        let source = match source {
            Some(source) => Some(open(source).await?),
            None => None,
        };
        let open = spawn_blocking(move || OpenFile::create(path, source)).await?;
        let open = Arc::new(open.map_err(|cause| Error::file(location, cause))?);
        Ok(Box::new(LocalFile {
            location: location.to_owned(),
            open,
            unsynced: 0,
            syncing: None,
        }))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        match self.0.delete(&object_path(location)?).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(failure(location, cause)),
        }
    }

    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        let location = location.to_owned();
        spawn_blocking(move || {
            let mut files = Vec::new();
            walk(location, true, &mut files)?;
            files.sort_by(|a, b| a.location.cmp(&b.location));
            Ok(files)
        })
        .await?
    }

    async fn remove_folders(&self, location: &str) {
        fn remove(folder: &Path) {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            (entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())))
                .for_each(|entry| remove(&entry.path()));
            // This fails unless it is empty.
            let _ = fs::remove_dir(folder);
        }
        if let Ok(folder) = local_path(location).map(PathBuf::from) {
            let _ = spawn_blocking(move || remove(&folder)).await;
        }
    }
}

async fn open(location: &str) -> Result<File> {
    let path = local_path(location)?.to_owned();
    (spawn_blocking(|| File::open(path)).await?).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => missing(location),
        _ => Error::file(location, cause),
    })
}

/// A link to a folder further down is refused: what lies behind it may be anyone's.
fn walk(location: String, is_top: bool, files: &mut Vec<StoredFile>) -> Result<()> {
    let (path, failed) = (Path::new(local_path(&location)?), |cause| {
        Error::file(&location, cause)
    });
    let found = match fs::metadata(path) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
        found => found.map_err(failed)?,
    };
    if !found.is_dir() {
        let (size, modified) = (found.len(), found.modified().map_err(failed)?);
        files.push(StoredFile {
            location,
            size,
            modified,
        });
        return Ok(());
    }
    if !is_top && path.is_symlink() {
        return Err(Error::unusable(
            &location,
            "this is a link to a folder, which is not followed",
        ));
    }
    for entry in fs::read_dir(path).map_err(failed)? {
        let name = entry.map_err(failed)?.file_name();
        let name = (name.to_str())
            .ok_or_else(|| Error::unusable(&location, "a name in here is not UTF-8"))?;
        walk(
            format!("{}/{name}", location.trim_end_matches('/')),
            false,
            files,
        )?;
    }
    Ok(())
}

/// Makes a folder if it is missing, and returns its absolute path and its location.
pub(crate) fn prepare_folder(folder: &str) -> Result<(PathBuf, String)> {
    let is_url = folder.starts_with("file:") || folder.contains("://");
    let prepare = |path: &str| {
        create_folders(&std::path::absolute(path)?)?;
        fs::canonicalize(path)
    };
    let path = prepare(if is_url { local_path(folder)? } else { folder });
    let path = path.map_err(|cause| Error::file(folder, cause))?;
    let text = path
        .to_str()
        .ok_or_else(|| Error::unusable(folder, "the path is not UTF-8"))?;
    object_path(text)?;
    let location = location::of_path(text);
    Ok((path, location))
}

/// One folder can be mounted in two places.
#[cfg(unix)]
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let id = |file: &Path| file.metadata().ok().map(|of| (of.dev(), of.ino()));
    id(a).is_some() && id(a) == id(b)
}

#[cfg(not(unix))]
pub(crate) fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize()
        .is_ok_and(|real| b.canonicalize().is_ok_and(|other| other == real))
}

pub(crate) fn local_path(location: &str) -> Result<&str> {
    let path = ["file://localhost", "file://", "file:"]
        .iter()
        .find_map(|start| location.strip_prefix(start));
    match (path.unwrap_or(location), location.split_once("://")) {
        (path, _) if path.starts_with('/') => Ok(path),
        (_, Some((scheme, _))) if scheme != "file" => {
            Err(Error::Unsupported(format!("storage at {scheme}://")))
        }
        _ => Err(Error::unusable(location, "the location is not absolute")),
    }
}

fn object_path(location: &str) -> Result<object_store::path::Path> {
    let mut path = local_path(location)?.to_owned();
    // `object_store` takes no `..`, and only the disk knows where one leads after a link.
    if let Some((folder, rest)) = path.rsplit_once("/../") {
        let real = Path::new(folder).join("..").canonicalize();
        path = format!("{}/{rest}", real.map_err(|_| missing(location))?.display());
    }
    let parts: Vec<_> = path
        .split('/')
        .filter(|part| !["", "."].contains(part))
        .collect();
    object_store::path::Path::parse(parts.join("/"))
        .map_err(|cause| Error::unusable(location, cause))
}

fn failure(location: &str, cause: object_store::Error) -> Error {
    match cause {
        object_store::Error::NotFound { .. } => missing(location),
        other => Error::file(location, other),
    }
}

/// Like `create_dir_all`, but the name of each new folder is synced.
fn create_folders(folder: &Path) -> io::Result<()> {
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

struct LocalFile {
    location: String,
    open: Arc<OpenFile>,
    unsynced: u64,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

/// Shared with blocking threads, which outlive a cancelled statement. The last one cleans up.
struct OpenFile {
    path: PathBuf,
    file: File,
    source: Option<File>,
    finished: AtomicBool,
}

impl LocalFile {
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
        self.unsynced += segments.iter().map(Segment::size).sum::<u64>();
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
        let last = self.start(OpenFile::sync);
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
        Ok(Self {
            file: File::create_new(&path)?,
            path,
            source,
            finished: AtomicBool::new(false),
        })
    }

    fn append(&self, segments: Vec<Segment>) -> io::Result<()> {
        for segment in segments {
            let size = segment.size();
            match (segment, self.source.as_ref()) {
                (Segment::Write(bytes), _) => (&self.file).write_all(&bytes)?,
                (Segment::Copy(range), Some(mut source)) => {
                    source.seek(SeekFrom::Start(range.start))?;
                    // Between two files, this is `copy_file_range` wherever the kernel has it.
                    if io::copy(&mut source.take(size), &mut &self.file)? != size {
                        return Err(io::Error::other(
                            "the old file is shorter than its footer says",
                        ));
                    }
                }
                (Segment::Copy(_), None) => {
                    return Err(io::Error::other("there is no file to copy from"));
                }
            }
        }
        Ok(())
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
