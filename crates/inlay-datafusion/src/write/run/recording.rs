//! The rows of a plan that runs once, for any number of readers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use futures::future::ready;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_iceberg::Error;
use tokio::sync::Mutex;

use crate::Result;
use crate::memory::spill::Spill;
use crate::memory::streams::Batches;
use crate::memory::{Part, compact, memory_size};
use crate::node::Plan;

/// Without a memory limit, this many bytes of rows stay in memory. Then they are spilled.
const BYTES_IN_MEMORY: usize = 64 << 20;
/// This many stay even if the pool is full, since a spill for each batch would soon use up all.
const LEAST_BYTES_IN_MEMORY: usize = 1 << 20;
/// Each spill takes an open file and room on disk. Past this many, the rows are no longer kept.
const MOST_SPILLS: usize = 64;

/// Runs its plan only as far as some reader has asked, and keeps what that gave.
#[derive(Clone)]
pub(super) struct Recording(Arc<Mutex<Recorded>>);

struct Recorded {
    plan: Plan,
    /// Within the first attempt, a reader may run the plan again if the rows were not kept.
    is_retry: Arc<AtomicBool>,
    rest: Batches,
    /// The number of batches that were taken from `rest`: those in `spills`, and then the `recent` ones.
    count: usize,
    spills: Vec<Spill>,
    recent: Vec<RecordBatch>,
    /// False once one of them is lost. The reader that is ahead can still go on.
    has_all_rows: bool,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
}

/// The conflict of a statement that cannot run again. `why` is followed by the source.
pub(super) fn cannot_repeat(why: &str) -> DataFusionError {
    let text =
        format!("the statement cannot run again, since {why} a source that it has already read");
    DataFusionError::External(Box::new(Error::Conflict(text)))
}

impl Recording {
    pub(super) fn new(plan: Plan, context: Arc<TaskContext>, is_retry: Arc<AtomicBool>) -> Self {
        let own = (plan.clone(), context.clone());
        let rest = stream::once(async { execute_stream(own.0, own.1) }).try_flatten();
        Self(Arc::new(Mutex::new(Recorded {
            plan,
            is_retry,
            rest: rest.fuse().boxed(),
            count: 0,
            spills: Vec::new(),
            recent: Vec::new(),
            has_all_rows: true,
            memory: MemoryConsumer::new("the rows kept for a retry")
                .register(context.memory_pool()),
            context,
        })))
    }

    /// All rows, from the first.
    pub(super) fn play(&self) -> Batches {
        let parts = stream::try_unfold((self.0.clone(), 0), async |(recorded, seen)| {
            let part = recorded.lock().await.after(seen).await?;
            Result::<_>::Ok(part.map(|(batches, seen)| (batches, (recorded, seen))))
        });
        parts.try_flatten().boxed()
    }
}

impl Recorded {
    /// Some of the batches after the first `seen`, and how many have been seen with those.
    /// That is `usize::MAX` if no more are to come from here.
    async fn after(&mut self, mut seen: usize) -> Result<Option<(Batches, usize)>> {
        if seen == usize::MAX {
            return Ok(None);
        }
        if seen == self.count {
            let next = self.read_next().await?;
            return Ok(next.map(|batch| (stream::iter([Ok(batch)]).boxed(), self.count)));
        }
        if !self.has_all_rows {
            if seen > 0 || self.is_retry.load(Relaxed) {
                return Err(cannot_repeat("it could not keep all rows of"));
            }
            let again =
                execute_stream(reset_plan_states(self.plan.clone())?, self.context.clone())?;
            return Ok(Some((again.boxed(), usize::MAX)));
        }
        let mut parts = Vec::new();
        for spill in &self.spills {
            let skipped = seen.min(spill.batches);
            if skipped < spill.batches {
                let batches = spill.clone().read()?.enumerate();
                let unseen =
                    batches.filter(move |(at, batch)| ready(*at >= skipped || batch.is_err()));
                parts.push(unseen.map(|(_, batch)| batch).boxed());
            }
            seen -= skipped;
        }
        parts.push(stream::iter(self.recent[seen..].to_vec()).map(Ok).boxed());
        Ok(Some((stream::iter(parts).flatten().boxed(), self.count)))
    }

    /// A reader may be dropped at any `await` in here, and then no batch is lost.
    async fn read_next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(batch) = self.rest.next().await else {
            return Ok(None);
        };
        self.count += 1;
        // What follows an error must not pass for the end of the rows.
        let batch = batch.inspect_err(|_| self.has_all_rows = false)?;
        if self.has_all_rows {
            // A slice would keep all of its buffer. Only a batch without columns cannot be copied.
            let own = compact(&batch).unwrap_or(batch.clone());
            let (bytes, share) = (memory_size(&own), Part::Replay.share(&self.context));
            self.recent.push(own);
            let size = self.memory.size() + bytes;
            if size <= LEAST_BYTES_IN_MEMORY {
                self.memory.grow(bytes);
            } else if size > share.unwrap_or(BYTES_IN_MEMORY)
                || self.memory.try_grow(bytes).is_err()
            {
                self.spill().await;
            }
        }
        Ok(Some(batch))
    }

    /// Most statements never run again, so one does not fail for the lack of a disk.
    async fn spill(&mut self) {
        match Spill::write(self.recent.clone(), &self.context).await {
            Ok(spill) if self.spills.len() < MOST_SPILLS => self.spills.push(spill),
            _ => (self.has_all_rows, self.spills) = (false, Vec::new()),
        }
        self.recent.clear();
        self.memory.free();
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Recording")
    }
}
