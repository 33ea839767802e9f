//! The rows that a sort or a join holds for as long as they fit.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::utils::memory::RecordBatchMemoryCounter;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};

use super::budget::Budget;
use super::{compact, memory_size};
use crate::Result;

/// The bytes of a hash table for each of its rows.
const TABLE_BYTES_PER_ROW: usize = 40;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Sort,
    Join,
}

impl Purpose {
    fn name(self) -> &'static str {
        match self {
            Self::Sort => "a sort",
            Self::Join => "the hash table of a join",
        }
    }
}

/// Whether a consumer is an [`Allowance`], whose holder spills when it is refused.
pub(super) fn is_allowance(consumer: &MemoryConsumer) -> bool {
    [Purpose::Sort.name(), Purpose::Join.name()].contains(&consumer.name())
}

/// Memory that a sort or a join takes first come, first served, up to a part of the pool.
pub(super) struct Allowance {
    purpose: Purpose,
    budget: Budget,
    pool: Arc<dyn MemoryPool>,
    pub(super) memory: MemoryReservation,
}

impl Allowance {
    pub(super) fn new(purpose: Purpose, budget: Budget, context: &TaskContext) -> Self {
        let pool = context.memory_pool().clone();
        Self {
            purpose,
            budget,
            memory: MemoryConsumer::new(purpose.name()).register(&pool),
            pool,
        }
    }

    /// What it takes to sort or to join so many rows of so many bytes in all.
    pub(super) fn cost(&self, rows: usize, bytes: usize) -> usize {
        match self.purpose {
            Purpose::Sort => 2 * bytes,
            Purpose::Join => bytes + TABLE_BYTES_PER_ROW * rows,
        }
    }

    /// Reserves the cost of these rows in place of what it had, if they fit.
    pub(super) fn covers(&self, rows: usize, bytes: usize) -> bool {
        let cost = self.cost(rows, bytes);
        if cost <= self.budget.least_bytes().max(self.memory.size()) {
            self.memory.resize(cost);
            return true;
        }
        // The rest is for what cannot spill. A join stops first, since it keeps its memory while a sort above it runs.
        let ceiling = match self.purpose {
            Purpose::Sort => self.budget.limit / 8 * 5,
            Purpose::Join => self.budget.limit / 2,
        };
        self.pool.reserved() + cost - self.memory.size() <= ceiling
            && self.memory.try_resize(cost).is_ok()
    }
}

pub(super) struct RowBuffer {
    pub(super) allowance: Allowance,
    batches: Vec<RecordBatch>,
    /// Counts all that the batches keep alive, and a buffer that they share only once.
    kept: RecordBatchMemoryCounter,
    rows: usize,
    /// Those of the rows themselves.
    bytes: usize,
    /// Whether the batches have been found to keep far more alive than their own rows.
    is_compacting: bool,
}

impl RowBuffer {
    pub(super) fn new(allowance: Allowance) -> Self {
        Self {
            allowance,
            batches: Vec::new(),
            kept: RecordBatchMemoryCounter::new(),
            rows: 0,
            bytes: 0,
            is_compacting: false,
        }
    }

    /// Takes a batch in any case, and tells whether all that it holds still fits.
    pub(super) fn push(&mut self, mut batch: RecordBatch) -> Result<bool> {
        if self.is_compacting {
            batch = compact(&batch)?;
        }
        self.kept.count_batch(&batch);
        self.rows += batch.num_rows();
        self.bytes += memory_size(&batch);
        self.batches.push(batch);
        let kept = self.kept.memory_usage();
        // Rows that share their strings stop doing so when they are copied.
        if self.allowance.covers(self.rows, kept.max(self.bytes)) {
            return Ok(true);
        }
        if self.is_compacting || kept < self.bytes + self.bytes / 2 {
            return Ok(false);
        }
        self.is_compacting = true;
        let mut fits = true;
        for batch in self.take() {
            fits = self.push(batch)?;
        }
        Ok(fits)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.batches.is_empty()
    }

    /// The average bytes of a row.
    pub(super) fn row_bytes(&self) -> usize {
        self.bytes / self.rows.max(1)
    }

    /// Hands the batches over. Their memory stays reserved until the allowance is freed.
    pub(super) fn take(&mut self) -> Vec<RecordBatch> {
        (self.kept, self.rows, self.bytes) = (RecordBatchMemoryCounter::new(), 0, 0);
        std::mem::take(&mut self.batches)
    }
}
