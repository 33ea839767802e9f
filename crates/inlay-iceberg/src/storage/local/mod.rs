//! Files on a local disk.
//!
//! Reads and deletes go through `object_store`. A [`new_file`] does not, because it can neither sync a file
//! nor have the kernel copy a range.

mod new_file;

use std::fs::{self, File};
use std::io;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, ObjectStoreExt};
use tokio::task::spawn_blocking;

use self::new_file::{LocalFile, block_size, create_folders};
use super::{NewFile, Storage, StoredFile, location, missing, too_short};
use crate::{Error, Result};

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
        let (location, source) = (location.to_owned(), source.map(str::to_owned));
        let create =
            move || LocalFile::create(location, path, source.as_deref().map(open).transpose()?);
        Ok(Box::new(spawn_blocking(create).await??))
    }

    async fn block_size(&self, source: &str) -> Option<NonZeroU32> {
        let path = local_path(source).ok()?;
        block_size(&tokio::fs::metadata(path).await.ok()?)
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

fn open(location: &str) -> Result<File> {
    File::open(local_path(location)?).map_err(|cause| match cause.kind() {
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
    let location = location::of_path(text);
    object_path(if cfg!(windows) { &location } else { text })?;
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
        // `/C:/data` is `C:/data`.
        (path, _) if cfg!(windows) && path.starts_with('/') => Ok(&path[1..]),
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
