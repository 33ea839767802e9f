//! The memory limit on workers.

use datafusion::execution::{SessionState, TaskContext};

use super::Plan;
use crate::Result;
use crate::memory::bounded::{bounded, fewest_batch_rows};
use crate::scan::widths::ScanWidths;

/// The rows in a batch for all tasks of a plan. A task cannot tell how wide the rows of another stage are.
pub async fn batch_rows(plan: &Plan, state: &SessionState) -> Result<usize> {
    let pool = &*state.runtime_env().memory_pool;
    let scans = ScanWidths::measure(plan, pool).await?;
    fewest_batch_rows(plan.clone(), pool, state.config(), &|leaf| scans.of(leaf))
}

/// The plan of a task, whose sorts and joins spill under the worker's limit. It has the same nodes.
pub fn within_memory(task: Plan, context: &TaskContext) -> Result<Plan> {
    let pool = &**context.memory_pool();
    bounded(task, pool, context.session_config(), &|_| None)
}
