//! Memory pools.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::resources_err;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use parking_lot::Mutex;

use super::buffer::is_allowance;
use crate::Result;

const SOFT: &str = "soft";

/// A memory pool beyond whose limit whatever can spill does so, and whatever cannot is still granted.
///
/// The shell uses it when it is given no `--memory-limit`.
///
/// ```
/// use std::sync::Arc;
///
/// use datafusion::execution::runtime_env::RuntimeEnvBuilder;
/// use inlay_datafusion::SoftMemoryPool;
///
/// let pool = Arc::new(SoftMemoryPool::new(8 << 30));
/// let runtime = RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc()?;
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
#[derive(Debug)]
pub struct SoftMemoryPool {
    limit: usize,
    reserved: AtomicUsize,
    spillers: AtomicUsize,
}

impl SoftMemoryPool {
    /// A pool with a limit of so many bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            reserved: AtomicUsize::new(0),
            spillers: AtomicUsize::new(0),
        }
    }
}

/// Whether a statement fails rather than pass the limit. Only then is it worth copying rows to count them exactly.
pub(crate) fn is_strict(context: &TaskContext) -> bool {
    let pool = context.memory_pool();
    matches!(pool.memory_limit(), MemoryLimit::Finite(_)) && pool.name() != SOFT
}

/// A nested-loop join says that it can, but is kept from it because it would lose rows.
fn can_spill(consumer: &MemoryConsumer) -> bool {
    consumer.can_spill() && !consumer.name().starts_with("NestedLoopJoin")
}

impl MemoryPool for SoftMemoryPool {
    fn name(&self) -> &str {
        SOFT
    }

    fn register(&self, consumer: &MemoryConsumer) {
        (self.spillers).fetch_add(can_spill(consumer).into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        (self.spillers).fetch_sub(can_spill(consumer).into(), Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        self.reserved.fetch_add(more, Relaxed);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        self.reserved.fetch_sub(less, Relaxed);
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        // One that holds little has nothing to spill, and would fail.
        let is_worth_spilling =
            || reservation.size() > self.limit / 2 / self.spillers.load(Relaxed).max(1);
        let consumer = reservation.consumer();
        if self.reserved() + more > self.limit && can_spill(consumer) && is_worth_spilling() {
            return resources_err!("{} is over {self}", consumer.name());
        }
        self.grow(reservation, more);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.reserved.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl fmt::Display for SoftMemoryPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the default memory limit of {} MB", self.limit >> 20)
    }
}

/// Grants everything without telling the pool behind it, to a node whose rows are counted already.
#[derive(Debug)]
pub(super) struct Uncounted(pub(super) Arc<dyn MemoryPool>);

impl MemoryPool for Uncounted {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn grow(&self, _: &MemoryReservation, _: usize) {}

    fn shrink(&self, _: &MemoryReservation, _: usize) {}

    fn try_grow(&self, _: &MemoryReservation, _: usize) -> Result<()> {
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Uncounted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "outside {}", self.0)
    }
}

/// Another pool, with a limit for each consumer.
///
/// One that is marked as able to spill gets half of it, since DataFusion's need more memory to do so.
/// A first batch is always let through, since refusing it makes nothing spill. Over a soft pool, so is all that cannot spill.
#[derive(Debug)]
pub(super) struct Capped {
    pool: Arc<dyn MemoryPool>,
    limit: usize,
    /// By the consumer's id.
    used: Mutex<HashMap<usize, usize>>,
}

impl Capped {
    pub(super) fn new(pool: Arc<dyn MemoryPool>, limit: usize) -> Self {
        let used = Mutex::default();
        Self { pool, limit, used }
    }
}

impl MemoryPool for Capped {
    fn name(&self) -> &str {
        self.pool.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.pool.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.pool.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, more: usize) {
        self.pool.grow(reservation, more);
        *self
            .used
            .lock()
            .entry(reservation.consumer().id())
            .or_default() += more;
    }

    fn shrink(&self, reservation: &MemoryReservation, less: usize) {
        self.pool.shrink(reservation, less);
        *self
            .used
            .lock()
            .entry(reservation.consumer().id())
            .or_default() -= less;
    }

    fn try_grow(&self, reservation: &MemoryReservation, more: usize) -> Result<()> {
        let (consumer, mut all) = (reservation.consumer(), self.used.lock());
        let used = all.entry(consumer.id()).or_default();
        let may_refuse = self.name() != SOFT || can_spill(consumer) || is_allowance(consumer);
        if may_refuse && *used > 0 && *used + more > self.limit >> u8::from(consumer.can_spill()) {
            return resources_err!("the memory limit is too low for {}", consumer.name());
        }
        self.pool.try_grow(reservation, more)?;
        *used += more;
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.pool.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.pool.memory_limit()
    }
}

impl fmt::Display for Capped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes each of {}", self.limit, self.pool)
    }
}
