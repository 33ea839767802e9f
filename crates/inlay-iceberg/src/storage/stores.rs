//! Finds the store of a location, and the credentials for it.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use inlay_parquet::Segment;
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::object::{Bucket, Connections, Renewal, is_write_setting};
use super::{LocalStorage, NewFile, Storage, StoredFile, location};
use crate::aws::is_identity_property;
use crate::{Properties, Result};

/// Credentials are renewed this long before they expire, so that a file in work is finished with them.
const RENEW_AHEAD_MS: i64 = 300_000;

/// Short-lived credentials would otherwise be renewed for every request.
const RENEW_AT_MOST_EVERY: Duration = Duration::from_secs(1);

/// The local disk, and every object store.
#[derive(Debug, Default)]
pub(crate) struct Stores {
    local: Arc<LocalStorage>,
    connections: Connections,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug, Default)]
struct Known {
    properties: Properties,
    /// By the normal form of their prefixes.
    grants: BTreeMap<String, (Grant, Instant)>,
    /// By the prefix of their grant, if they have one, and their scheme and name.
    buckets: HashMap<(Option<String>, String), Arc<Bucket>>,
}

/// What a catalog has handed out for the files under some prefix.
#[derive(Clone)]
pub(crate) struct Grant {
    pub(crate) properties: Properties,
    /// Has the catalog hand out the next one.
    pub(crate) renew: Arc<dyn Fn() -> BoxFuture<'static, Result<()>> + Send + Sync>,
}

impl Stores {
    /// Sets the properties that hold for all locations, before any is used.
    pub(crate) fn configure(&self, properties: Properties) {
        self.known.lock().properties = properties;
    }

    pub(crate) fn grant(&self, prefix: &str, grant: Grant) {
        // A prefix may be a bare scheme.
        let prefix = match prefix.contains([':', '/']) {
            true => location::normal(prefix),
            false => location::normal(&format!("{prefix}:")),
        };
        let mut known = self.known.lock();
        if (known.grants.get(&prefix)).is_none_or(|(old, _)| old.properties != grant.properties) {
            known
                .buckets
                .retain(|(of, _), _| of.as_ref() != Some(&prefix));
        }
        known.grants.insert(prefix, (grant, Instant::now()));
    }

    /// The store of a location that is not local, for those who read it themselves.
    pub(crate) async fn object_store(
        &self,
        location: &str,
    ) -> Result<Option<Arc<dyn ObjectStore>>> {
        Ok(self.bucket(location).await?.map(|bucket| bucket.store()))
    }

    async fn bucket(&self, location: &str) -> Result<Option<Arc<Bucket>>> {
        let Some((scheme, name, _)) = location::in_store(location) else {
            return Ok(None);
        };
        let due = self
            .known
            .lock()
            .grant_for(location)
            .and_then(|(_, (grant, since))| {
                let is_due = grant.is_expiring() && since.elapsed() > RENEW_AT_MOST_EVERY;
                is_due.then(|| {
                    *since = Instant::now();
                    grant.renew.clone()
                })
            });
        if let Some(renew) = due
            && let Err(error) = renew().await
        {
            log::warn!("cannot renew the credentials for {location}: {error}");
        }
        let (key, properties) = {
            let mut known = self.known.lock();
            let prefix = known.grant_for(location).map(|(prefix, _)| prefix.clone());
            let key = (prefix, format!("{scheme}://{name}"));
            if let Some(bucket) = known.buckets.get(&key) {
                return Ok(Some(bucket.clone()));
            }
            let properties = known.properties_under(key.0.as_ref());
            (key, properties)
        };
        let renewal = key.0.clone().map(|prefix| self.renewal(prefix));
        let opening = self.connections.open(scheme, name, &properties, renewal);
        let (bucket, mut known) = (Arc::new(opening.await?), self.known.lock());
        // Another grant may have come meanwhile.
        Ok(Some(
            match known.properties_under(key.0.as_ref()) == properties {
                true => known.buckets.entry(key).or_insert(bucket).clone(),
                false => bucket,
            },
        ))
    }

    /// Has the catalog renew the grant of a prefix, and gives the properties that hold then.
    fn renewal(&self, prefix: String) -> Renewal {
        let known = Arc::downgrade(&self.known);
        Arc::new(move || {
            let (known, prefix) = (known.upgrade(), prefix.clone());
            Box::pin(async move {
                let known = known.unwrap_or_default();
                let lock = || known.lock();
                let renew = lock()
                    .grants
                    .get(&prefix)
                    .map(|(grant, _)| grant.renew.clone());
                if let Some(renew) = renew {
                    renew().await?;
                }
                Ok(lock().properties_under(Some(&prefix)))
            })
        })
    }

    /// The first property that says how new objects are to be stored, if any does.
    pub(crate) fn write_setting(&self) -> Option<String> {
        let known = self.known.lock();
        let granted = known.grants.values().map(|(grant, _)| &grant.properties);
        let mut all = granted.chain([&known.properties]).flat_map(|of| &of.0);
        let (key, _) = all.find(|(key, value)| is_write_setting(key) && *value != "none")?;
        Some(key.clone())
    }

    async fn of(&self, location: &str) -> Result<Arc<dyn Storage>> {
        Ok(match self.bucket(location).await? {
            Some(bucket) => bucket,
            None => self.local.clone(),
        })
    }
}

impl Known {
    fn properties_under(&self, prefix: Option<&String>) -> Properties {
        match prefix.and_then(|prefix| self.grants.get(prefix)) {
            Some((grant, _)) => grant.over(&self.properties),
            None => self.properties.clone(),
        }
    }

    /// The one with the longest prefix.
    fn grant_for(&mut self, location: &str) -> Option<(&String, &mut (Grant, Instant))> {
        if self.grants.is_empty() {
            return None;
        }
        let location = location::normal(location);
        let mut grants = self.grants.iter_mut().rev();
        grants.find(|(prefix, _)| {
            location::is_within(&location, prefix)
                || prefix.ends_with("://") && location.starts_with(*prefix)
        })
    }
}

impl Grant {
    fn is_expiring(&self) -> bool {
        let ends = self
            .properties
            .0
            .iter()
            .filter(|(key, _)| key.contains("expires-at"));
        let end = ends
            .filter_map(|(_, millis)| millis.parse::<i64>().ok())
            .min();
        end.is_some_and(|end| end < chrono::Utc::now().timestamp_millis() + RENEW_AHEAD_MS)
    }

    /// A session token, a profile and a role belong to their own key.
    fn over(&self, general: &Properties) -> Properties {
        let mut general = general.clone();
        if self.properties.get("s3.access-key-id").is_some() {
            (general.0).retain(|key, _| !is_identity_property(key) || key.ends_with(".region"));
        }
        general.under(&self.properties)
    }
}

impl std::fmt::Debug for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.properties.fmt(f)
    }
}

#[async_trait]
impl Storage for Stores {
    async fn read(&self, location: &str) -> Result<Bytes> {
        self.of(location).await?.read(location).await
    }

    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.of(location).await?.read_ranges(location, ranges).await
    }

    async fn create(&self, location: &str, source: Option<&str>) -> Result<Box<dyn NewFile>> {
        let to = self.of(location).await?;
        let Some(source) = source else {
            return to.create(location, None).await;
        };
        let from = self.of(source).await?;
        if Arc::ptr_eq(&from, &to) {
            return to.create(location, Some(source)).await;
        }
        Ok(Box::new(Carried {
            file: to.create(location, None).await?,
            from,
            source: source.to_owned(),
        }))
    }

    async fn block_size(&self, source: &str) -> Option<NonZeroU32> {
        self.of(source).await.ok()?.block_size(source).await
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.of(location).await?.delete(location).await
    }

    async fn delete_all(&self, locations: Vec<String>) -> (u64, Result<()>) {
        let (mut shares, mut count, mut outcome) = (Vec::<(_, Vec<_>)>::new(), 0, Ok(()));
        for location in locations {
            match self.of(&location).await {
                Ok(store) => match shares.iter_mut().find(|(own, _)| Arc::ptr_eq(own, &store)) {
                    Some((_, share)) => share.push(location),
                    None => shares.push((store, vec![location])),
                },
                Err(error) => outcome = Err(error),
            }
        }
        for (store, share) in shares {
            let (deleted, own) = store.delete_all(share).await;
            (count, outcome) = (count + deleted, own.and(outcome));
        }
        (count, outcome)
    }

    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        self.of(location).await?.list(location).await
    }

    async fn remove_folders(&self, location: &str) {
        self.local.remove_folders(location).await;
    }

    async fn settle(&self) {
        self.connections.settle().await;
    }
}

/// A file whose old version is in another store, so that its copies pass through here.
struct Carried {
    file: Box<dyn NewFile>,
    from: Arc<dyn Storage>,
    source: String,
}

#[async_trait]
impl NewFile for Carried {
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()> {
        const STEP: u64 = 8 << 20;
        for segment in segments {
            let Segment::Copy(range) = segment else {
                self.file.append(vec![segment]).await?;
                continue;
            };
            for start in range.clone().step_by(STEP as usize) {
                let step = start..range.end.min(start + STEP);
                let bytes = self.from.read_ranges(&self.source, &[step]).await?;
                self.file
                    .append(bytes.into_iter().map(Segment::Write).collect())
                    .await?;
            }
        }
        Ok(())
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        self.file.finish().await
    }
}
