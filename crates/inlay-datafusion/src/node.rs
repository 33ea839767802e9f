//! What Inlay's nodes of physical plans have in common.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType,
};
use datafusion::physical_plan::{DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};

/// The methods of `ExecutionPlan` that are the same in every node without expressions.
///
/// After the node's name in EXPLAIN comes `leaf`, or the field that holds its one input.
macro_rules! node_methods {
    ($name:literal) => {
        fn name(&self) -> &str {
            $name
        }

        fn apply_expressions(
            &self,
            _: &mut dyn FnMut(
                &Arc<dyn datafusion::physical_expr::PhysicalExpr>,
            ) -> Result<datafusion::common::tree_node::TreeNodeRecursion>,
        ) -> Result<datafusion::common::tree_node::TreeNodeRecursion> {
            Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
        }
    };
    ($name:literal, leaf) => {
        node_methods!($name);

        fn children(&self) -> Vec<&Plan> {
            Vec::new()
        }

        fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
            Ok(self)
        }
    };
    ($name:literal, $input:tt) => {
        node_methods!($name);

        fn children(&self) -> Vec<&Plan> {
            vec![&self.$input]
        }
    };
}
pub(crate) use node_methods;

/// A physical plan.
pub type Plan = Arc<dyn ExecutionPlan>;

/// The properties of a node that gives its rows only when all its work is done.
pub(crate) fn final_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    let partitioning = Partitioning::UnknownPartitioning(partitions);
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        partitioning,
        EmissionType::Final,
        Boundedness::Bounded,
    ))
}

/// Starts a count that EXPLAIN ANALYZE shows for the whole node.
pub(crate) fn counter(metrics: &ExecutionPlanMetricsSet, name: &'static str) -> Count {
    let builder = MetricBuilder::new(metrics).with_type(MetricType::Summary);
    builder.global_counter(name)
}

/// What a node's line in EXPLAIN begins with. The tree format prints the name by itself.
pub(crate) fn heading(node: &dyn ExecutionPlan, format: DisplayFormatType) -> String {
    match format {
        DisplayFormatType::TreeRender => String::new(),
        _ => format!("{}: ", node.name()),
    }
}
