//! A hash join that spills.
//!
//! The left side, which becomes the hash table, is read first. If it fits, DataFusion's join runs as
//! it was planned, with its runtime filters. If not, both sides are split into [`buckets`] by their
//! keys, and DataFusion's join runs on the [`pairs`] of buckets, one after another.

mod buckets;
mod pairs;

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::joins::PartitionMode;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder};
use futures::future::{BoxFuture, Shared, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;

use self::buckets::Buckets;
use self::pairs::{Pair, PairJoiner};
use super::buffer::{Allowance, RowBuffer};
use super::stand_in::uncounted;
use super::streams::{Batches, from_batches, holding, in_place_of, limited, with_schema};
use crate::Result;
use crate::node::Plan;
use crate::task::joined;

/// What the partitions of one join share. They all spill or none does, since each waits for the others' runtime filters.
#[derive(Default)]
pub(super) struct SpillingJoin(OnceLock<Shared<BoxFuture<'static, SharedResult>>>);

type SharedResult = Result<Arc<Prepared>, Arc<DataFusionError>>;

/// A join whose left side has been read.
enum Prepared {
    /// The join over those rows, and their memory for each partition of them.
    InMemory {
        join: Plan,
        /// The rows of each partition, if they have been [`started`].
        rows: Vec<Mutex<Option<Batches>>>,
        memory: Vec<Mutex<Option<Allowance>>>,
        is_partitioned: bool,
    },
    /// What is left to do for each partition.
    Spilled(Arc<PairJoiner>, Vec<Mutex<Option<Task>>>),
}

enum Task {
    /// To split its own right rows, and join them with these.
    Probe(Buckets),
    Join(Vec<Pair>),
}

/// One partition of the left side.
enum LeftRows {
    InMemory(RowBuffer),
    Spilled(Buckets),
}

impl SpillingJoin {
    pub(super) fn execute(
        &self,
        join: &Plan,
        partition: usize,
        context: Arc<TaskContext>,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<SendableRecordBatchStream> {
        let prepared = self.0.get_or_init(|| {
            let prepared = prepare(join.clone(), context.clone(), metrics.clone());
            prepared.map_ok(Arc::new).map_err(Arc::new).boxed().shared()
        });
        let (prepared, metrics) = (prepared.clone(), metrics.clone());
        let rows = async move {
            let prepared = prepared.await.map_err(DataFusionError::Shared)?;
            prepared.rows(partition, &context, &metrics).await
        };
        Ok(with_schema(
            join.schema(),
            rows.try_flatten_stream().boxed(),
        ))
    }
}

async fn prepare(
    join: Plan,
    context: Arc<TaskContext>,
    metrics: ExecutionPlanMetricsSet,
) -> Result<Prepared> {
    let joiner = Arc::new(PairJoiner::new(&join, context.clone(), metrics)?);
    let (left, right) = (joiner.join.left(), joiner.join.right());
    let is_partitioned = joiner.join.mode == PartitionMode::Partitioned;
    let has_spilled = Arc::new(AtomicBool::new(false));
    let read = |partition| {
        let rows = left.execute(partition, context.clone())?;
        Ok(read_left(rows.boxed(), joiner.clone(), has_spilled.clone()))
    };
    let sides = in_parallel((0..left.output_partitioning().partition_count()).map(read)).await?;

    if !has_spilled.load(Relaxed) {
        let (mut rows, mut memory) = (Vec::new(), Vec::new());
        for side in sides {
            if let LeftRows::InMemory(mut buffer) = side {
                rows.push(from_batches(buffer.take()));
                memory.push(Mutex::new(Some(buffer.allowance)));
            }
        }
        let inputs = vec![in_place_of(left, rows), right.clone()];
        let join = replace_children_if_necessary(join, inputs)?;
        return Ok(Prepared::InMemory {
            rows: started(&join, &context)?,
            join,
            memory,
            is_partitioned,
        });
    }

    let mut lefts = Vec::new();
    for side in sides {
        lefts.push(match side {
            LeftRows::InMemory(mut buffer) => {
                joiner.split_left(from_batches(buffer.take())).await?
            }
            LeftRows::Spilled(buckets) => buckets,
        });
    }
    let partitions = right.output_partitioning().partition_count();
    let tasks: Vec<_> = if is_partitioned {
        lefts.into_iter().map(Task::Probe).collect()
    } else if joiner.takes_right_rows_apart() {
        let copy = |_| Task::Probe(lefts[0].clone());
        (0..partitions).map(copy).collect()
    } else {
        // What becomes of a left row depends on all right rows. Such a join promises no partitioning.
        let split = |partition| Ok(joiner.clone().split_right(partition));
        let rights = in_parallel((0..partitions).map(split)).await?;
        let pairs = joiner.pairs(lefts.swap_remove(0), Buckets::union(rights));
        let mut shares = vec![Vec::new(); partitions];
        (pairs.into_iter().enumerate()).for_each(|(i, pair)| shares[i % partitions].push(pair));
        shares.into_iter().map(Task::Join).collect()
    };
    let tasks = tasks.into_iter().map(Some).map(Mutex::new).collect();
    Ok(Prepared::Spilled(joiner, tasks))
}

/// Starts all partitions of a join that has runtime filters, and none of any other.
///
/// Each of them waits until all have told of their keys. But a join above never asks for a partition
/// in which its own left side is empty.
fn started(join: &Plan, context: &TaskContext) -> Result<Vec<Mutex<Option<Batches>>>> {
    let has_filters = !join.dynamic_expressions_produced().is_empty();
    let context = uncounted(context, context.session_config().batch_size());
    let start = |partition| {
        let rows = join.execute(partition, context.clone())?.fuse();
        let task = SpawnedTask::spawn(rows.into_future());
        let rows = joined(task).map_ok(|(first, rest)| stream::iter(first).chain(rest));
        Ok(rows.try_flatten_stream().boxed())
    };
    (0..join.output_partitioning().partition_count())
        .map(|partition| {
            has_filters
                .then(|| start(partition))
                .transpose()
                .map(Mutex::new)
        })
        .collect()
}

/// Holds the rows, until they or those of another partition do not fit.
async fn read_left(
    mut rows: Batches,
    joiner: Arc<PairJoiner>,
    has_spilled: Arc<AtomicBool>,
) -> Result<LeftRows> {
    let mut buffer = RowBuffer::new(joiner.allowance());
    while let Some(batch) = rows.try_next().await? {
        if !buffer.push(batch)? || has_spilled.load(Relaxed) {
            has_spilled.store(true, Relaxed);
            // The chain drops the buffer's memory with its last batch.
            let held = holding(from_batches(buffer.take()), buffer);
            let buckets = joiner.split_left(held.chain(rows).boxed()).await?;
            return Ok(LeftRows::Spilled(buckets));
        }
    }
    Ok(LeftRows::InMemory(buffer))
}

async fn in_parallel<T: Send + 'static>(
    work: impl Iterator<Item = Result<impl Future<Output = Result<T>> + Send + 'static>>,
) -> Result<Vec<T>> {
    let tasks = work.map(|work| work.map(SpawnedTask::spawn));
    let tasks = tasks.collect::<Result<Vec<_>>>()?;
    let join = async |task: SpawnedTask<Result<T>>| joined(task).await?;
    try_join_all(tasks.into_iter().map(join)).await
}

impl Prepared {
    async fn rows(
        &self,
        partition: usize,
        context: &TaskContext,
        metrics: &ExecutionPlanMetricsSet,
    ) -> Result<Batches> {
        let (joiner, task) = match self {
            Self::Spilled(joiner, tasks) => (joiner, tasks[partition].lock().take()),
            Self::InMemory {
                join,
                rows,
                memory,
                is_partitioned,
            } => {
                // A table that the partitions share lives as long as the plan.
                let own = is_partitioned.then(|| memory[partition].lock().take());
                let context = uncounted(context, context.session_config().batch_size());
                let rows = match rows[partition].lock().take() {
                    Some(started) => started,
                    None => join.execute(partition, context)?.boxed(),
                };
                return Ok(holding(rows, own));
            }
        };
        let pairs = match task.ok_or_else(|| internal_datafusion_err!("a join was read twice"))? {
            Task::Probe(left) => joiner.pairs(left, joiner.clone().split_right(partition).await?),
            Task::Join(pairs) => pairs,
        };
        let count = MetricBuilder::new(metrics).output_rows(partition);
        let rows = limited(joiner.clone().join_all(pairs)?, joiner.fetch);
        Ok((rows.inspect_ok(move |batch| count.add(batch.num_rows()))).boxed())
    }
}

impl fmt::Debug for SpillingJoin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SpillingJoin")
    }
}
