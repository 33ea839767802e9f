use std::any::Any;
use std::collections::HashSet;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::DataFile;
use inlay_parquet::{
    FooterReader, Segment, check_headers, measure_bloom_filters, range_to_check,
    unmeasured_bloom_filters,
};
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use parking_lot::Mutex;
use parquet::file::metadata::ParquetMetaData;

use super::{Storage, Stores, check_properties};
use crate::task::Background;
use crate::{Error, Properties, Result, Warnings};

/// The most memory that parsed metadata, manifests and footers take together, roughly.
const CACHE_BYTES: u64 = 256 << 20;

type Parsed = (Arc<dyn Any + Send + Sync>, u32);

/// A [`Storage`] with a cache of what was parsed from it. Clones share the cache.
#[derive(Clone)]
pub struct Io {
    storage: Arc<dyn Storage>,
    cache: Cache<String, Parsed>,
    pub(crate) background: Background,
    pub(crate) warnings: Warnings,
    /// Why nothing may be written or deleted, if so.
    refusal: Arc<Mutex<Option<String>>>,
    /// What has been warned of.
    told: Arc<Mutex<HashSet<String>>>,
}

impl Io {
    pub(crate) fn new(storage: Arc<dyn Storage>) -> Self {
        // By frequency, the files of a busy table's old snapshots would keep those of its newest out.
        let cache = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(CACHE_BYTES)
            .weigher(|_, parsed: &Parsed| parsed.1);
        Self {
            storage,
            cache: cache.build(),
            background: Background::default(),
            warnings: Warnings::default(),
            refusal: Arc::default(),
            told: Arc::default(),
        }
    }

    /// Another storage under the same rules, with an empty cache.
    pub(crate) fn over(&self, storage: Arc<dyn Storage>) -> Self {
        Self {
            refusal: self.refusal.clone(),
            warnings: self.warnings.clone(),
            ..Self::new(storage)
        }
    }

    /// Refuses all changes with this message from now on, or allows them again.
    pub(crate) fn refuse_changes(&self, message: Option<String>) {
        *self.refusal.lock() = message;
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        let refusal = self.refusal.lock();
        refusal
            .clone()
            .map_or(Ok(()), |why| Err(Error::Invalid(why)))
    }

    /// Whether this is the first time that it is asked about a subject.
    pub(crate) fn is_news(&self, subject: String) -> bool {
        (self.told.lock()).insert(subject)
    }

    /// The local disk and the object stores, for a machine that has no catalog.
    pub fn of_stores(properties: Properties) -> Result<Self> {
        check_properties(&properties, &[])?;
        let stores = Stores::default();
        stores.configure(properties);
        Ok(Self::new(Arc::new(stores)))
    }

    /// The same storage with an empty cache.
    pub fn afresh(&self) -> Self {
        self.over(self.storage.clone())
    }

    /// The storage itself.
    pub fn storage(&self) -> &Arc<dyn Storage> {
        &self.storage
    }

    /// The footer and the page index of a Parquet file.
    pub async fn footer(&self, location: &str, size: u64) -> Result<Arc<ParquetMetaData>> {
        self.cached(location, async {
            let mut reader = FooterReader::new(size);
            loop {
                let bytes = self.storage.read_ranges(location, reader.ranges()).await?;
                if let Some(footer) = reader
                    .push(bytes)
                    .map_err(|cause| Error::damaged(location, cause))?
                {
                    return Ok((footer.memory_size(), footer));
                }
            }
        })
        .await
    }

    /// The footer with the length of every bloom filter, which some writers leave out.
    pub(crate) async fn with_bloom_filters(
        &self,
        location: &str,
        footer: Arc<ParquetMetaData>,
    ) -> Result<Arc<ParquetMetaData>> {
        let ranges = unmeasured_bloom_filters(&footer);
        if ranges.is_empty() {
            return Ok(footer);
        }
        let headers = self.storage.read_ranges(location, &ranges).await?;
        let measured = measure_bloom_filters(Arc::unwrap_or_clone(footer), &headers);
        Ok(Arc::new(
            measured.map_err(|cause| Error::damaged(location, cause))?,
        ))
    }

    /// Reads whole pages, or other parts, of a Parquet file, and checks the headers of the pages.
    pub(crate) async fn read_pages(
        &self,
        file: &DataFile,
        ranges: &[Range<u64>],
    ) -> Result<Vec<Bytes>> {
        let location = file.file_path();
        let footer = self.footer(location, file.file_size_in_bytes()).await?;
        let (mut wide, mut homes) = (Vec::new(), Vec::new());
        for range in ranges.iter().map(|range| range_to_check(&footer, range)) {
            if wide.last() != Some(&range) {
                wide.push(range);
            }
            homes.push(wide.len() - 1);
        }
        let parts = self.storage.read_ranges(location, &wide).await?;
        for (range, bytes) in wide.iter().zip(&parts) {
            check_headers(&footer, range, bytes)
                .map_err(|cause| Error::damaged(location, cause))?;
        }
        let cut = |(range, home): (&Range<u64>, usize)| {
            let start = wide[home].start;
            parts[home].slice((range.start - start) as usize..(range.end - start) as usize)
        };
        Ok(ranges.iter().zip(homes).map(cut).collect())
    }

    /// Returns what `load` makes of a file, along with its size in memory, or an earlier result.
    pub(crate) fn cached<T: Any + Send + Sync>(
        &self,
        location: &str,
        load: impl Future<Output = Result<(usize, T)>>,
    ) -> impl Future<Output = Result<Arc<T>>> {
        // Loads nest, and each level would otherwise multiply the size of the caller's future.
        self.cached_boxed(location, Box::pin(load))
    }

    async fn cached_boxed<T: Any + Send + Sync>(
        &self,
        location: &str,
        load: Pin<Box<impl Future<Output = Result<(usize, T)>>>>,
    ) -> Result<Arc<T>> {
        let (mut load, mut failure) = (Some(load), None);
        // Those who ask at the same time wait for one load. If it fails, each tries its own.
        let shared = self.cache.optionally_get_with_by_ref(location, async {
            let loaded = load.take()?.await.map_err(|error| failure = Some(error));
            let (size, value) = loaded.ok()?;
            Some((Arc::new(value) as _, size.try_into().unwrap_or(u32::MAX)))
        });
        let found = Box::pin(shared)
            .await
            .and_then(|parsed| parsed.0.downcast().ok());
        match (found, failure, load) {
            (Some(found), ..) => Ok(found),
            (_, Some(failure), _) => Err(failure),
            (_, _, Some(load)) => Ok(Arc::new(load.await?.1)),
            _ => Err(Error::Internal("the cache lost what was loaded".into())),
        }
    }

    /// Drops what was parsed from a file that is no table's yet, and so may have changed.
    pub(crate) async fn forget(&self, location: &str) {
        self.cache.invalidate(location).await;
    }

    /// Writes a small file, durably.
    pub(crate) async fn write(&self, location: &str, bytes: Bytes) -> Result<()> {
        let mut file = self.storage.create(location, None).await?;
        file.append(vec![Segment::Write(bytes)]).await?;
        file.finish().await
    }

    /// Removes files, and returns how many. It goes on after a failure, and returns the last one.
    pub(crate) async fn remove(&self, locations: Vec<String>) -> (u64, Result<()>) {
        self.storage.delete_all(locations).await
    }

    /// Waits for the clean-ups that cancelled statements left running.
    pub(crate) async fn settle(&self) {
        self.background.settle().await;
        self.storage.settle().await;
    }
}

impl std::fmt::Debug for Io {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.storage.fmt(f)
    }
}
