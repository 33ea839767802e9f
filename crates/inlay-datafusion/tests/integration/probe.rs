//! Stands between a warehouse and its real storage and catalog. It records calls, fails them, and
//! lets a test act just before a commit.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use inlay_iceberg::catalog::{Catalog, CatalogChange, CatalogState};
use inlay_iceberg::storage::{NewFile, Storage, StoredFile};
use inlay_iceberg::{Error, Result, Warehouse};
use inlay_parquet::Segment;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    Once,
    FromThenOn,
    /// The call is carried out, and its reply is lost.
    Applied,
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) name: &'static str,
    pub(crate) location: String,
    pub(crate) bytes: u64,
}

#[derive(Default)]
pub(crate) struct Probe {
    calls: Mutex<Vec<Call>>,
    fault: Mutex<Option<(usize, Fault)>>,
    pause: Mutex<Option<(&'static str, BoxFuture<'static, ()>)>>,
}

struct Watched<T>(Arc<Probe>, T);

impl Probe {
    pub(crate) fn watch(self: &Arc<Self>, warehouse: Warehouse) -> Warehouse {
        warehouse
            .wrap_storage(|storage| Arc::new(Watched(self.clone(), storage)))
            .wrap_catalog(|catalog| Arc::new(Watched(self.clone(), catalog)))
    }

    /// Returns the calls so far, and counts from zero again, with no fault.
    pub(crate) fn take(&self) -> Vec<Call> {
        *self.fault.lock().unwrap() = None;
        std::mem::take(&mut self.calls.lock().unwrap())
    }

    /// Like [`Probe::take`], but only the files with this ending that were read.
    pub(crate) fn take_read(&self, ending: &str) -> BTreeSet<String> {
        let reads = self
            .take()
            .into_iter()
            .filter(|call| call.name == "read" && call.location.ends_with(ending));
        reads.map(|call| call.location).collect()
    }

    pub(crate) fn fail(&self, call: usize, fault: Fault) {
        self.take();
        *self.fault.lock().unwrap() = Some((call, fault));
    }

    /// Runs something just before the next call of this name.
    pub(crate) fn before(
        &self,
        name: &'static str,
        action: impl Future<Output = ()> + Send + 'static,
    ) {
        *self.pause.lock().unwrap() = Some((name, action.boxed()));
    }

    async fn call<T>(
        &self,
        name: &'static str,
        location: &str,
        bytes: u64,
        real: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let action = self
            .pause
            .lock()
            .unwrap()
            .take_if(|(before, _)| *before == name);
        if let Some((_, action)) = action {
            action.await;
        }
        let number = {
            let mut calls = self.calls.lock().unwrap();
            calls.push(Call {
                name,
                location: location.to_owned(),
                bytes,
            });
            calls.len() - 1
        };
        // Whoever sent a commit cannot tell a lost request from a lost reply.
        let failure = || {
            if name == "commit" {
                Error::Unknown("injected".into())
            } else {
                Error::file(location, "injected")
            }
        };
        let fault = *self.fault.lock().unwrap();
        match fault {
            Some((at, Fault::Applied)) if at == number => real.await.and(Err(failure())),
            Some((at, Fault::Once)) if at == number => Err(failure()),
            Some((at, Fault::FromThenOn)) if at <= number => Err(failure()),
            _ => real.await,
        }
    }
}

#[async_trait]
impl Storage for Watched<Arc<dyn Storage>> {
    async fn read(&self, location: &str) -> Result<Bytes> {
        self.0
            .call("read", location, 0, self.1.read(location))
            .await
    }

    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let bytes = ranges.iter().map(|range| range.end - range.start).sum();
        self.0
            .call(
                "read",
                location,
                bytes,
                self.1.read_ranges(location, ranges),
            )
            .await
    }

    async fn create(&self, location: &str, source: Option<&str>) -> Result<Box<dyn NewFile>> {
        let file = self
            .0
            .call("create", location, 0, self.1.create(location, source))
            .await?;
        Ok(Box::new(Watched(
            self.0.clone(),
            (file, location.to_owned()),
        )))
    }

    async fn delete(&self, location: &str) -> Result<()> {
        self.0
            .call("delete", location, 0, self.1.delete(location))
            .await
    }

    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        self.0
            .call("list", location, 0, self.1.list(location))
            .await
    }
}

#[async_trait]
impl NewFile for Watched<(Box<dyn NewFile>, String)> {
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()> {
        let written = segments
            .iter()
            .filter(|segment| matches!(segment, Segment::Write(_)))
            .map(Segment::size)
            .sum();
        let (file, location) = &mut self.1;
        self.0
            .call("append", location, written, file.append(segments))
            .await
    }

    async fn finish(self: Box<Self>) -> Result<()> {
        let (file, location) = self.1;
        self.0.call("finish", &location, 0, file.finish()).await
    }
}

#[async_trait]
impl Catalog for Watched<Arc<dyn Catalog>> {
    fn name(&self) -> &str {
        self.1.name()
    }

    async fn state(&self) -> Result<Arc<dyn CatalogState>> {
        self.0.call("state", "catalog", 0, self.1.state()).await
    }

    async fn glance(&self) -> Result<Arc<dyn CatalogState>> {
        self.0.call("state", "glance", 0, self.1.glance()).await
    }

    async fn commit(&self, change: &CatalogChange) -> Result<()> {
        self.0
            .call("commit", "catalog", 0, self.1.commit(change))
            .await
    }
}

impl<T> std::fmt::Debug for Watched<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("watched")
    }
}
