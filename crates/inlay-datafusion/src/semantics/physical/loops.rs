//! Makes a nested-loop join fail when its left side does not fit in memory.
//!
//! DataFusion would run that side a second time and spill it. A scan then skips the files that it
//! has read, and each partition of the right side gives the unmatched rows again. The join only
//! tries this if it has a disk, so it is run without one.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::disk_manager::{DiskManager, DiskManagerMode};
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

use crate::Result;
use crate::memory::context_with;

/// Runs its input with another disk manager.
#[derive(Debug)]
struct DiskExec {
    input: Arc<dyn ExecutionPlan>,
    disk: Arc<DiskManager>,
}

pub(crate) fn without_spilling(
    plan: Arc<dyn ExecutionPlan>,
    runtime: &RuntimeEnv,
) -> Result<Arc<dyn ExecutionPlan>> {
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
        Transformed::yes(Arc::new(DiskExec { input, disk }) as Arc<dyn ExecutionPlan>)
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
    fn name(&self) -> &str {
        "DiskExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            disk: self.disk.clone(),
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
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
