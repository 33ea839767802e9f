//! A sort that spills and never runs out of memory.
//!
//! DataFusion's own asks for more memory in order to spill, sizes its batches by rows, and counts
//! a string once for each batch that refers to its buffer. So here it only sorts runs that fit.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, UnboundedMemoryPool};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricValue, SpillMetrics,
};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::budget::Budget;
use super::buffer::{Allowance, Purpose, RowBuffer};
use super::spill::{NewSpill, Spill};
use super::stand_in::uncounted;
use super::streams::{Batches, Streams, from_batches, holding, with_schema};
use super::{compact, is_strict, pieces};
use crate::Result;

/// Sorts rows within the context's memory limit, if it has one. It adds its times and spills to `metrics`.
pub(crate) fn sorted(
    rows: SendableRecordBatchStream,
    order: LexOrdering,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let schema = rows.schema();
    let Some(budget) = Budget::of(&context) else {
        return in_memory(&schema, rows.boxed(), order, context, metrics);
    };
    let is_strict = is_strict(&context);
    let sorter = Sorter {
        schema: schema.clone(),
        order,
        budget,
        buffer: RowBuffer::new(Allowance::new(Purpose::Sort, budget, &context)),
        runs: Vec::new(),
        spilled: SpilledRows::default(),
        spills: SpillMetrics::new(metrics, 0),
        metrics: metrics.clone(),
        context,
    };
    let mut rows = sorter.sort(rows).try_flatten_stream().boxed();
    if is_strict {
        // Each batch refers to the strings of all others, which the next node would keep and count.
        rows = rows.map(|batch| compact(&batch?)).boxed();
    }
    Ok(with_schema(schema, rows))
}

fn in_memory(
    schema: &SchemaRef,
    rows: Batches,
    order: LexOrdering,
    context: Arc<TaskContext>,
    metrics: &ExecutionPlanMetricsSet,
) -> Result<SendableRecordBatchStream> {
    let input = Streams::new("rows to sort".into(), schema.clone(), vec![rows], None);
    let sort = SortExec::new(order, input.plan(None)?);
    let rows = sort.execute(0, context)?;
    for metric in sort.metrics().unwrap_or_default().iter() {
        if matches!(metric.value(), MetricValue::ElapsedCompute(_)) {
            metrics.register(metric.clone());
        }
    }
    Ok(rows)
}

struct Sorter {
    schema: SchemaRef,
    order: LexOrdering,
    budget: Budget,
    buffer: RowBuffer,
    /// Sorted files, each with the number of merges that its rows have been through.
    runs: Vec<(Spill, usize)>,
    spilled: SpilledRows,
    spills: SpillMetrics,
    metrics: ExecutionPlanMetricsSet,
    context: Arc<TaskContext>,
}

impl Sorter {
    async fn sort(mut self, mut input: SendableRecordBatchStream) -> Result<Batches> {
        while let Some(batch) = input.try_next().await? {
            for (piece, _) in pieces(batch, self.budget.batch_bytes()) {
                if piece.num_rows() > 0 && !self.buffer.push(piece)? {
                    self.spill().await?;
                }
            }
        }
        drop(input);
        if self.runs.is_empty() {
            return Ok(holding(self.sort_buffer()?, self.buffer));
        }
        if !self.buffer.is_empty() {
            self.spill().await?;
        }
        while self.runs.len() > self.fan_in() {
            let too_many = self.runs.len() - self.fan_in();
            self.merge_last(self.fan_in().min(too_many + 1)).await?;
        }
        let runs = std::mem::take(&mut self.runs);
        Ok(holding(self.merge(runs)?, self.buffer))
    }

    fn fan_in(&self) -> usize {
        self.budget.fan_in(self.spilled.largest_batch)
    }

    fn batch_rows(&self, row_bytes: usize) -> usize {
        let usual = self.context.session_config().batch_size();
        self.budget.batch_rows(row_bytes, usual)
    }

    fn sort_buffer(&mut self) -> Result<Batches> {
        let context = uncounted(&self.context, self.batch_rows(self.buffer.row_bytes()));
        let (rows, order) = (from_batches(self.buffer.take()), self.order.clone());
        Ok(in_memory(&self.schema, rows, order, context, &self.metrics)?.boxed())
    }

    /// Writes the buffer as a run. Runs are merged as they add up, since each keeps a file open.
    async fn spill(&mut self) -> Result<()> {
        let rows = self.sort_buffer()?;
        self.write(rows, 0).await?;
        while let Some(first) = self.runs.len().checked_sub(self.fan_in())
            && self.runs[first].1 == self.runs[self.runs.len() - 1].1
        {
            self.merge_last(self.fan_in()).await?;
        }
        Ok(())
    }

    async fn merge_last(&mut self, count: usize) -> Result<()> {
        let runs = self.runs.split_off(self.runs.len() - count);
        let merges = runs[0].1 + 1;
        let rows = self.merge(runs)?;
        self.write(rows, merges).await
    }

    async fn write(&mut self, mut rows: Batches, merges: usize) -> Result<()> {
        let mut file = NewSpill::new(&self.schema, self.spills.clone(), &self.context)?;
        while let Some(batch) = rows.try_next().await? {
            for (piece, bytes) in pieces(batch, self.budget.spilled_batch_bytes()) {
                file.append(&piece)?;
                if merges == 0 {
                    self.spilled.add(piece.num_rows(), bytes);
                }
            }
        }
        self.runs.push((file.finish()?, merges));
        self.buffer.allowance.memory.free();
        Ok(())
    }

    fn merge(&self, runs: Vec<(Spill, usize)>) -> Result<Batches> {
        let held = 2 * runs.len() * self.spilled.largest_batch;
        self.buffer.allowance.memory.resize(held);
        let schema = &self.schema;
        let read =
            |(run, _): (Spill, _)| Ok(with_schema(schema.clone(), run.read_as(schema.clone())?));
        let unbounded: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        let merge = StreamingMergeBuilder::new()
            .with_streams(runs.into_iter().map(read).collect::<Result<_>>()?)
            .with_schema(schema.clone())
            .with_expressions(&self.order)
            .with_batch_size(self.batch_rows(self.spilled.row_bytes(self.budget.limit / 4)))
            .with_metrics(BaselineMetrics::new(&Default::default(), 0))
            .with_reservation(MemoryConsumer::new("a merge").register(&unbounded));
        Ok(merge.build()?.boxed())
    }
}

/// The sizes of what a sort has spilled.
#[derive(Default)]
struct SpilledRows {
    largest_batch: usize,
    /// The bytes of all batches whose rows take up to 2 to the power of the index each.
    bytes_by_width: [usize; 32],
}

impl SpilledRows {
    fn add(&mut self, rows: usize, bytes: usize) {
        self.largest_batch = self.largest_batch.max(bytes);
        let power = bytes.div_ceil(rows.max(1)).next_power_of_two().ilog2();
        self.bytes_by_width[power.min(31) as usize] += bytes;
    }

    /// The width to size batches by, such that all wider rows together take at most `spare` bytes.
    ///
    /// The average would not do, since sorting can bring the wide rows together.
    fn row_bytes(&self, spare: usize) -> usize {
        let (mut wider, mut narrowest) = (0, 0);
        for (power, &bytes) in self.bytes_by_width.iter().enumerate().rev() {
            if bytes > 0 && wider <= spare {
                (wider, narrowest) = (wider + bytes, power);
            }
        }
        1 << narrowest
    }
}
