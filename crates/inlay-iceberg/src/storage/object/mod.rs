//! Files in S3, Google Cloud Storage and Azure.
//!
//! [`connect`] opens a [`Bucket`], on S3 by its [`s3_settings`]. A new file is an [`upload`] of [`parts`], and S3 makes those that
//! did not change as a [`copy`]. Each request passes [`signing`], [`replies`] and [`patience`].

mod connect;
mod copy;
mod parts;
mod patience;
mod replies;
mod s3_settings;
mod signing;
mod upload;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{
    OBJECT_STORE_COALESCE_DEFAULT, ObjectMeta, ObjectStore, ObjectStoreExt, coalesce_ranges,
};
use tokio::sync::Semaphore;

use self::copy::Copier;
use self::upload::Upload;
use super::{NewFile, Storage, StoredFile, location, missing, tally, too_short};
use crate::task::Background;
use crate::{Error, ErrorCause, Properties, Result};

pub(super) use self::connect::Connections;
pub(crate) use self::connect::PROPERTIES;
pub(crate) use self::replies::UNADDRESSABLE;
pub(super) use self::signing::{Renewal, is_write_setting};

trait Store: ObjectStore + MultipartStore {}

impl<T: ObjectStore + MultipartStore> Store for T {}

/// One bucket or container, with one set of credentials.
#[derive(Clone)]
pub(super) struct Bucket {
    store: Arc<dyn Store>,
    copier: Option<Arc<Copier>>,
    /// What it was opened with, to keep it out of errors.
    settings: Arc<Properties>,
    background: Background,
    /// Bounds the parts that are in memory at once, over all files.
    parts_in_memory: Arc<Semaphore>,
}

impl Bucket {
    pub(super) fn store(&self) -> Arc<dyn ObjectStore> {
        self.store.clone()
    }

    fn failure(&self, location: &str, cause: object_store::Error) -> Error {
        let text = cause.to_string();
        match cause {
            object_store::Error::NotFound { .. }
                if !text.contains("NoSuchBucket")
                    && !text.contains("ContainerNotFound")
                    && !text.contains("NoSuchUpload") =>
            {
                missing(location)
            }
            _ if text.contains("InvalidRange") => too_short(location),
            _ => {
                let causes =
                    std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| {
                        cause.source()
                    });
                let root = causes
                    .last()
                    .map(ToString::to_string)
                    .filter(|root| !text.contains(root));
                self.refusal(
                    location,
                    ErrorCause::of_storage(&cause).unwrap_or(ErrorCause::Outage),
                    &root.map_or(text.clone(), |root| format!("{text}: {root}")),
                )
            }
        }
    }

    fn refusal(&self, location: &str, why: ErrorCause, text: &str) -> Error {
        let text = match (element(text, "Code"), element(text, "Message")) {
            (Some(code), message) => format!("{code}: {}", message.unwrap_or_default()),
            _ => text.to_owned(),
        };
        Error::at(location, why, self.settings.hidden_in(&text))
    }
}

/// The text of the first element of this name.
fn element(xml: &str, name: &str) -> Option<String> {
    let text = xml.split_once(&format!("<{name}>"))?.1.split_once('<')?.0;
    Some(quick_xml::escape::unescape(text).ok()?.into_owned())
}

/// As in Java, a key is taken as it is written, and not percent-decoded.
fn key_of(location: &str) -> Result<Path> {
    let key = location::in_store(location).map_or("", |(.., key)| key);
    Path::parse(key).map_err(|cause| Error::unusable(location, cause))
}

#[async_trait]
impl Storage for Bucket {
    async fn read(&self, location: &str) -> Result<Bytes> {
        let key = key_of(location)?;
        let read = async { self.store.get(&key).await?.bytes().await };
        read.await.map_err(|cause| self.failure(location, cause))
    }

    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let key = &key_of(location)?;
        let fetch = |range: Range<u64>| async move {
            if range.is_empty() {
                return Ok(Bytes::new());
            }
            let bytes = self.store.get_range(key, range.clone()).await;
            let bytes = bytes.map_err(|cause| self.failure(location, cause))?;
            (bytes.len() as u64 == range.end - range.start)
                .then_some(bytes)
                .ok_or_else(|| too_short(location))
        };
        coalesce_ranges(ranges, fetch, OBJECT_STORE_COALESCE_DEFAULT).await
    }

    async fn create(&self, location: &str, source: Option<&str>) -> Result<Box<dyn NewFile>> {
        Ok(Box::new(Upload::new(self.clone(), location, source)?))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        let deleted = self.store.delete(&key_of(location)?).await;
        deleted
            .map_err(|cause| self.failure(location, cause))
            .or_else(Error::unless_lost)
    }

    /// S3 takes 1,000 keys in a request.
    async fn delete_all(&self, locations: Vec<String>) -> (u64, Result<()>) {
        let (keys, invalid): (Vec<_>, Vec<_>) =
            (locations.iter().map(|location| key_of(location))).partition(Result::is_ok);
        let folder = location::split(locations.first().map_or("", String::as_str)).0;
        let keys = stream::iter(keys.into_iter().flatten().map(Ok)).boxed();
        let outcomes = self.store.delete_stream(keys).map(|deleted| {
            (deleted
                .map(drop)
                .map_err(|cause| self.failure(folder, cause)))
            .or_else(Error::unless_lost)
        });
        let (count, outcome) = tally(outcomes).await;
        (
            count,
            invalid
                .into_iter()
                .find_map(Result::err)
                .map_or(outcome, Err),
        )
    }

    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        let key = key_of(location)?;
        let stored = |object: ObjectMeta| {
            let below = object.location.as_ref()[key.as_ref().len()..].trim_start_matches('/');
            StoredFile {
                location: match below {
                    "" => location.to_owned(),
                    _ => format!("{}/{below}", location.trim_end_matches('/')),
                },
                size: object.size,
                modified: object.last_modified.into(),
            }
        };
        if !key.is_root() {
            match self.store.head(&key).await {
                Ok(file) if file.size > 0 => return Ok(vec![stored(file)]),
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                // Credentials for a folder may not reach the key of its own name.
                Err(object_store::Error::PermissionDenied { .. }) => {}
                Err(cause) => return Err(self.failure(location, cause)),
            }
        }
        let objects = self.store.list(Some(&key)).try_collect::<Vec<_>>().await;
        let objects = objects
            .map_err(|cause| self.failure(location, cause))?
            .into_iter();
        // An empty object stands for a folder.
        let objects =
            objects.filter(|object| object.size > 0 && object.location.prefix_matches(&key));
        let mut files: Vec<_> = objects.map(stored).collect();
        files.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }
}

impl std::fmt::Debug for Bucket {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}", self.store)
    }
}
