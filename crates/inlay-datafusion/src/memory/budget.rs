//! The sizes that follow from the memory limit and the number of threads.

use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryPool};
use datafusion::prelude::SessionConfig;

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub(super) limit: usize,
    threads: usize,
}

impl Budget {
    /// There is none without a limit.
    pub(super) fn new(pool: &dyn MemoryPool, config: &SessionConfig) -> Option<Self> {
        let MemoryLimit::Finite(limit) = pool.memory_limit() else {
            return None;
        };
        let threads = config.target_partitions().max(1);
        Some(Self { limit, threads })
    }

    pub(super) fn of(context: &TaskContext) -> Option<Self> {
        Self::new(&**context.memory_pool(), context.session_config())
    }

    /// For a plan that was made under a limit, and may be run without one.
    pub(super) fn or_unlimited(context: &TaskContext) -> Self {
        Self::of(context).unwrap_or(Self {
            limit: usize::MAX,
            threads: 1,
        })
    }

    /// The bytes of a batch on its way between two nodes. No pool counts those, and each thread has several.
    pub(super) fn batch_bytes(self) -> usize {
        (self.limit / 32 / self.threads).clamp(32 << 10, 32 << 20)
    }

    /// The rows of this width in such a batch, of which there are `usual` at most.
    pub(super) fn batch_rows(self, row_bytes: usize, usual: usize) -> usize {
        match self.batch_bytes() / row_bytes.max(1) {
            rows if rows >= usual => usual,
            rows => 1 << rows.max(1).ilog2(),
        }
    }

    /// The bytes of a batch in a temporary file. A merge holds one from each of its files.
    pub(super) fn spilled_batch_bytes(self) -> usize {
        (self.batch_bytes() / 8).clamp(16 << 10, 1 << 20)
    }

    /// What one thread of a sort or a join may hold however full the pool is. With less it would not get on.
    pub(super) fn least_bytes(self) -> usize {
        self.limit / 16 / self.threads
    }

    /// The files that one thread merges at once, if their batches take so many bytes.
    pub(super) fn fan_in(self, batch_bytes: usize) -> usize {
        let open_files = (256 / self.threads).clamp(4, 32);
        (4 * self.least_bytes() / batch_bytes.max(1)).clamp(2, open_files)
    }

    /// The files that one thread splits a side of a join into. Each takes two file descriptors.
    pub(super) fn fan_out(self) -> usize {
        (64 / self.threads).clamp(4, 16)
    }
}
