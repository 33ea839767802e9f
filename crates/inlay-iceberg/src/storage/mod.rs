//! Where the bytes are.
//!
//! [`Storage`] is the boundary: all reads and writes of files pass it. [`Io`] adds caches, which
//! need no invalidation because an Iceberg file never changes. [`Stores`] hands each location to
//! the [`local`] disk or to a bucket of an [`object`] store.

mod io;
mod ledger;
mod local;
pub(crate) mod location;
mod object;
mod stores;

use std::fmt::Debug;
use std::future::ready;
use std::num::NonZeroU32;
use std::ops::Range;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use inlay_parquet::Segment;

use self::object::PROPERTIES;
use crate::error::invalid;
use crate::{Error, Properties, Result};

pub use self::io::Io;
pub use self::ledger::Ledger;
pub use self::local::LocalStorage;
pub(crate) use self::local::{is_same_file, local_path, prepare_folder};
pub(crate) use self::object::UNADDRESSABLE;
pub(crate) use self::stores::{Grant, Stores};

const CONCURRENT_DELETES: usize = 16;

/// Immutable files, named by their locations as Iceberg metadata spells them.
#[async_trait]
pub trait Storage: Debug + Send + Sync {
    /// Reads a whole file.
    async fn read(&self, location: &str) -> Result<Bytes>;

    /// Reads parts of a file.
    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>>;

    /// Starts a file that does not exist yet. Its copy segments refer to the file at `source`.
    async fn create(&self, location: &str, source: Option<&str>) -> Result<Box<dyn NewFile>>;

    /// The size of the blocks that a new file may share with the one at `source`, if it can share any.
    async fn block_size(&self, _source: &str) -> Option<NonZeroU32> {
        None
    }

    /// Removes a file. It is no error if there is none.
    async fn delete(&self, location: &str) -> Result<()>;

    /// Removes files, and returns how many. It goes on after a failure, and returns the last one.
    async fn delete_all(&self, locations: Vec<String>) -> (u64, Result<()>) {
        let deletes = Vec::from_iter(locations.iter().map(|location| self.delete(location)));
        tally(stream::iter(deletes).buffer_unordered(CONCURRENT_DELETES)).await
    }

    /// The file at a location, or else all files below it at any depth, by name. There may be none.
    ///
    /// The location of each begins with `location`, as it is spelled here.
    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        Err(Error::Unsupported(format!(
            "listing {location} in this storage"
        )))
    }

    /// Removes the folder at a location, and those below it, if they are empty.
    async fn remove_folders(&self, _location: &str) {}

    /// Waits until the files that were dropped unfinished are gone.
    async fn settle(&self) {}
}

/// The number of successes, and the last failure.
async fn tally(outcomes: impl Stream<Item = Result<()>>) -> (u64, Result<()>) {
    let add = |(count, last), outcome: Result<()>| {
        ready((count + u64::from(outcome.is_ok()), outcome.and(last)))
    };
    outcomes.fold((0, Ok(())), add).await
}

fn too_short(location: &str) -> Error {
    Error::lost(location, "the file is shorter than its metadata says")
}

fn missing(location: &str) -> Error {
    Error::lost(location, "the file does not exist")
}

/// What a listing says about a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StoredFile {
    /// Where it is.
    pub location: String,
    /// Its size in bytes.
    pub size: u64,
    /// When it was last written to.
    pub modified: SystemTime,
}

/// A file that is being written. It is removed if it is dropped unfinished.
#[async_trait]
pub trait NewFile: Send {
    /// Adds segments at the end.
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()>;

    /// Returns once the file and its name would survive a loss of power.
    async fn finish(self: Box<Self>) -> Result<()>;
}

/// Refuses a property that is neither one of the stores nor one of `of_catalog`.
pub(crate) fn check_properties(properties: &Properties, of_catalog: &[&str]) -> Result<()> {
    let known = PROPERTIES.iter().chain(of_catalog);
    let is_known = |key: &&String| {
        let is_it = |known: &&str| *key == known || known.ends_with('.') && key.starts_with(known);
        known.clone().any(is_it) || crate::aws::is_identity_property(key)
    };
    for key in [
        "s3.part-copy-enabled",
        "s3.path-style-access",
        "glue.skip-archive",
        "rest.sigv4-enabled",
        "view-endpoints-supported",
    ] {
        if properties
            .get(key)
            .is_some_and(|value| value.to_lowercase().parse::<bool>().is_err())
        {
            return Err(invalid!("the property {key} must be true or false"));
        }
    }
    match properties.0.keys().find(|key| !is_known(key)) {
        Some(key) => {
            let known: Vec<_> = known.map(|known| known.trim_end_matches('.')).collect();
            Err(invalid!(
                "there is no property {key} for this catalog; there are {}",
                known.join(", ")
            ))
        }
        None => Ok(()),
    }
}
