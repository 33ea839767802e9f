//! Files on a local disk.
//!
//! Whole files are read and deleted through `object_store`. A [`new_file`] is not, because that can neither sync a file
//! nor have the kernel copy a range. Nor are parts of a file, since it clears a buffer for each before it reads.

mod new_file;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;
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
        let (location, ranges) = (location.to_owned(), ranges.to_vec());
        spawn_blocking(move || read_ranges(&location, &ranges)).await?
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

fn read_ranges(location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let (mut file, failed) = (open(location)?, |cause| Error::file(location, cause));
    let file_size = file.metadata().map_err(failed)?.len();
    let read = |range: &Range<u64>| {
        let size = range.end.saturating_sub(range.start);
        // Damaged metadata can ask for any size.
        let mut bytes = Vec::with_capacity(size.min(file_size) as usize);
        file.seek(SeekFrom::Start(range.start.min(file_size)))
            .map_err(failed)?;
        (&file).take(size).read_to_end(&mut bytes).map_err(failed)?;
        match bytes.len() as u64 == size {
            true => Ok(bytes.into()),
            false => Err(too_short(location)),
        }
    };
    ranges.iter().map(read).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_in_the_order_asked_for_and_none_lies_past_the_end() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "0123456789").unwrap();
        let location = location::of_path(file.path().to_str().unwrap());
        let parts = read_ranges(&location, &[7..10, 2..2, 0..8]).unwrap();
        assert_eq!(parts, ["789", "", "01234567"]);
        for range in [7..11, 10..11, 0..u64::MAX, u64::MAX - 1..u64::MAX] {
            let error = read_ranges(&location, &[0..1, range]).unwrap_err();
            assert!(error.to_string().contains("shorter"), "{error}");
        }
    }
}
