//! Makes sure that a task which fails says so.
//!
//! The engine takes a stream whose thread panicked for one that has ended, which would commit part of a write.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::MetricsSet;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::BroadcastExec;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_datafusion::Result;
use inlay_datafusion::remote::{Plan, portable_error, within_memory};

/// It passes for the node that it holds, since metrics are matched to nodes by their order.
#[derive(Debug)]
struct Guarded(Plan);

/// The plan of a task within the memory limit, with a panic as an error and each error in a form that can be sent.
pub(crate) fn guarded(task: Plan, context: &TaskContext) -> Result<Plan> {
    let guard = |plan| within_memory(plan, context).map(|plan| Arc::new(Guarded(plan)) as Plan);
    // The engine replaces these heads.
    if task.is::<RepartitionExec>() || task.is::<BroadcastExec>() {
        let input = guard(task.children()[0].clone())?;
        return replace_children_if_necessary(task, vec![input]);
    }
    guard(task)
}

impl DisplayAs for Guarded {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_as(format, f)
    }
}

impl ExecutionPlan for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.0)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.0.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        let node = replace_children_if_necessary(self.0.clone(), children)?;
        Ok(Arc::new(Self(node)))
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.0.apply_expressions(f)
    }

    fn metrics(&self) -> Option<MetricsSet> {
        self.0.metrics()
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let plan = self.0.clone();
        let rows = stream::once(async move { plan.execute(partition, context) }).try_flatten();
        let rows = AssertUnwindSafe(rows)
            .catch_unwind()
            .map(|rows| match rows {
                Ok(rows) => rows.map_err(portable_error),
                Err(_) => Err(internal_datafusion_err!(
                    "a task stopped on a worker, whose log tells where"
                )),
            });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::datatypes::{Schema, SchemaRef};
    use datafusion::physical_plan::collect;
    use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

    use super::*;

    #[derive(Debug)]
    struct Panics(SchemaRef);

    impl PartitionStream for Panics {
        fn schema(&self) -> &SchemaRef {
            &self.0
        }

        fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
            Box::pin(RecordBatchStreamAdapter::new(
                self.0.clone(),
                stream::poll_fn(|_| panic!("a bug")),
            ))
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_error_and_not_the_end_of_the_rows() {
        let schema = Arc::new(Schema::empty());
        let plan = StreamingTableExec::try_new(
            schema.clone(),
            vec![Arc::new(Panics(schema))],
            None,
            [],
            false,
            None,
        );
        let plan = guarded(Arc::new(plan.unwrap()), &TaskContext::default());
        let rows = collect(plan.unwrap(), Arc::default()).await;
        assert!(rows.unwrap_err().to_string().contains("a task stopped"));
    }
}
