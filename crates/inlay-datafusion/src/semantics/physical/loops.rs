//! Makes a nested-loop join fail when its left side does not fit in memory.
//!
//! DataFusion would run that side a second time and spill it. A scan then skips the files that it
//! has read, and each partition of the right side gives the unmatched rows again. The join only
//! tries this if it has a disk, so it is run without one.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::disk_manager::{DiskManager, DiskManagerMode};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::Result;
use crate::memory::context_with;
use crate::node::{Plan, node_methods};

/// Runs its input with another disk manager.
#[derive(Debug)]
struct DiskExec {
    input: Plan,
    disk: Arc<DiskManager>,
}

pub(crate) fn without_spilling(plan: Plan, runtime: &RuntimeEnv) -> Result<Plan> {
    if matches!(runtime.memory_pool.memory_limit(), MemoryLimit::Infinite) {
        return Ok(plan);
    }
    let none = Arc::new(
        DiskManager::builder()
            .with_mode(DiskManagerMode::Disabled)
            .build()?,
    );
    let with = |input, disk: &Arc<DiskManager>| {
        let disk = disk.clone();
        Transformed::yes(Arc::new(DiskExec { input, disk }) as Plan)
    };
    let guarded = plan.transform_up(|node| {
        if !node.is::<NestedLoopJoinExec>() {
            return Ok(Transformed::no(node));
        }
        let join = node.map_children(|side| Ok(with(side, &runtime.disk_manager)))?;
        Ok(with(join.data, &none))
    });
    Ok(guarded?.data)
}

impl DisplayAs for DiskExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DiskExec: spilling={}", self.disk.tmp_files_enabled())
    }
}

impl ExecutionPlan for DiskExec {
    node_methods!("DiskExec", input);

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            disk: self.disk.clone(),
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let runtime = RuntimeEnv {
            disk_manager: self.disk.clone(),
            ..(*context.runtime_env()).clone()
        };
        let config = context.session_config().clone();
        self.input
            .execute(partition, context_with(&context, config, runtime))
    }
}
