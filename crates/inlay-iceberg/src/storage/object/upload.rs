//! A new object: one request if it is small, and otherwise parts, which are aborted unless all arrive.

use std::sync::Arc;

use async_trait::async_trait;
use futures::channel::{mpsc, oneshot};
use futures::{SinkExt, StreamExt, TryStreamExt};
use inlay_parquet::Segment;
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{ObjectStoreExt, PutPayload};

use super::copy::Target;
use super::parts::{MOST_PARTS, Part, Parts};
use super::{Bucket, key_of};
use crate::storage::{NewFile, Storage};
use crate::{Error, Result};

const PARTS_IN_FLIGHT: usize = 8;

pub(super) struct Upload {
    object: Arc<Object>,
    parts: Parts,
    size: u64,
    running: Option<Running>,
}

struct Object {
    bucket: Bucket,
    location: String,
    key: Path,
    source: String,
}

/// The ends of the task that owns a multipart upload. It outlives them, to abort if they are dropped.
struct Running {
    parts: mpsc::Sender<Part>,
    /// Says that there are no more parts, and what size they have together.
    size: oneshot::Sender<u64>,
    outcome: oneshot::Receiver<Result<()>>,
}

impl Upload {
    pub(super) fn new(bucket: Bucket, location: &str, source: Option<&str>) -> Result<Self> {
        let can_copy =
            source.is_some() && bucket.copier.as_ref().is_some_and(|copier| copier.works());
        let object = Object {
            bucket,
            location: location.to_owned(),
            key: key_of(location)?,
            source: source.unwrap_or_default().to_owned(),
        };
        Ok(Self {
            object: Arc::new(object),
            parts: Parts::new(can_copy),
            size: 0,
            running: None,
        })
    }

    async fn send(&mut self, parts: Vec<Part>) -> Result<()> {
        for part in parts {
            let running = match &mut self.running {
                Some(running) => running,
                none => none.insert(self.object.clone().start()?),
            };
            if running.parts.send(part).await.is_err() {
                return (&mut running.outcome).await.map_err(stopped)?;
            }
        }
        Ok(())
    }
}

fn stopped(cause: oneshot::Canceled) -> Error {
    Error::Internal(cause.into())
}

#[async_trait]
impl NewFile for Upload {
    async fn append(&mut self, segments: Vec<Segment>) -> Result<()> {
        self.size += segments.iter().map(Segment::size).sum::<u64>();
        let parts = self.parts.push(segments);
        self.send(parts).await
    }

    async fn finish(mut self: Box<Self>) -> Result<()> {
        let mut parts = std::mem::take(&mut self.parts).finish();
        if let (None, [Part::Sent(segments)]) = (&self.running, &mut parts[..]) {
            return self.object.put(std::mem::take(segments)).await;
        }
        self.send(parts).await?;
        let Some(Running {
            parts,
            size,
            outcome,
        }) = self.running
        else {
            return self.object.put(Vec::new()).await;
        };
        drop((size.send(self.size), parts));
        outcome.await.map_err(stopped)?
    }
}

impl Object {
    fn failure(&self, cause: object_store::Error) -> Error {
        self.bucket.failure(&self.location, cause)
    }

    /// A name is never used twice, so a request that is repeated does no harm.
    async fn put(&self, segments: Vec<Segment>) -> Result<()> {
        let put = self
            .bucket
            .store
            .put(&self.key, self.payload(segments).await?);
        put.await.map(drop).map_err(|cause| self.failure(cause))
    }

    async fn payload(&self, segments: Vec<Segment>) -> Result<PutPayload> {
        let ranges = segments.iter().filter_map(|segment| match segment {
            Segment::Copy(range) => Some(range.clone()),
            Segment::Write(_) => None,
        });
        let ranges: Vec<_> = ranges.collect();
        let mut old = self
            .bucket
            .read_ranges(&self.source, &ranges)
            .await?
            .into_iter();
        let bytes = segments.into_iter().filter_map(|segment| match segment {
            Segment::Copy(_) => old.next(),
            Segment::Write(bytes) => Some(bytes),
        });
        Ok(bytes.collect())
    }

    fn start(self: Arc<Self>) -> Result<Running> {
        let ((parts, incoming), (size, total), (done, outcome)) =
            (mpsc::channel(0), oneshot::channel(), oneshot::channel());
        self.bucket.background.clone().detach(async move {
            // Whoever cancelled the file may have removed it before it was there.
            if let Err(Ok(())) = done.send(self.upload(incoming, total).await) {
                self.discard().await;
            }
        })?;
        Ok(Running {
            parts,
            size,
            outcome,
        })
    }

    async fn upload(
        &self,
        parts: mpsc::Receiver<Part>,
        size: oneshot::Receiver<u64>,
    ) -> Result<()> {
        let store = &self.bucket.store;
        let upload = store
            .create_multipart(&self.key)
            .await
            .map_err(|cause| self.failure(cause))?;
        let outcome = async {
            let parts = parts
                .enumerate()
                .map(|(index, part)| self.part(&upload, index, part));
            let ids = parts.buffered(PARTS_IN_FLIGHT).try_collect().await?;
            self.complete(&upload, ids, size.await.map_err(stopped)?)
                .await
        };
        let outcome = outcome.await;
        if outcome.is_err()
            && let Err(cause) = store.abort_multipart(&self.key, &upload).await
            && !matches!(cause, object_store::Error::NotFound { .. })
        {
            log::warn!("cannot abort an upload: {}", self.failure(cause));
        }
        outcome
    }

    async fn part(&self, upload: &String, index: usize, part: Part) -> Result<PartId> {
        if index >= MOST_PARTS {
            return Err(Error::unusable(
                &self.location,
                "it needs over 10,000 parts",
            ));
        }
        let segments = match part {
            Part::Sent(segments) => segments,
            Part::Copied(range) => {
                let (source, to) = (
                    key_of(&self.source)?,
                    Target {
                        key: &self.key,
                        upload,
                        index,
                    },
                );
                if let Some(copier) = &self.bucket.copier
                    && let Some(id) = copier.copy(&source, &range, &to).await
                {
                    return Ok(id);
                }
                vec![Segment::Copy(range)]
            }
        };
        let _room = self.bucket.parts_in_memory.acquire().await;
        let sent =
            self.bucket
                .store
                .put_part(&self.key, upload, index, self.payload(segments).await?);
        sent.await.map_err(|cause| self.failure(cause))
    }

    /// The object decides, not the reply: one that was lost makes the next try fail, and a store
    /// that ignores the range of a copy reports no fault.
    async fn complete(&self, upload: &String, parts: Vec<PartId>, size: u64) -> Result<()> {
        let completed = self
            .bucket
            .store
            .complete_multipart(&self.key, upload, parts)
            .await;
        if completed.is_ok() && self.source.is_empty() {
            return Ok(());
        }
        match (completed, self.bucket.store.head(&self.key).await) {
            (_, Ok(object)) if object.size == size => Ok(()),
            (Err(cause), _) | (_, Err(cause)) => Err(self.failure(cause)),
            (Ok(_), Ok(object)) => {
                self.bucket
                    .copier
                    .iter()
                    .for_each(|copier| copier.give_up("it ignores their ranges"));
                let advice = "set s3.part-copy-enabled to false";
                Err(Error::unusable(
                    &self.location,
                    format!("the store made {} bytes of {size}; {advice}", object.size),
                ))
            }
        }
    }

    async fn discard(&self) {
        if let Err(error) = self.bucket.delete(&self.location).await {
            log::warn!("cannot remove an uncommitted file: {error}");
        }
    }
}
