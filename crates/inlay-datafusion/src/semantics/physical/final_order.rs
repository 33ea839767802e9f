//! Keeps a sorted result on one thread while it is computed on further.
//!
//! DataFusion holds to an ORDER BY only up to the sort. For a projection or a filter above it, such
//! as the one that shows instants in the session's zone, it deals the batches out among threads.

use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::{ExecutionPlanProperties, Partitioning};

use super::Plan;
use super::properties::AnyOrderExec;
use crate::Result;

/// Runs last, when the sorts of subqueries are in sight again.
pub(super) fn undealt(node: Plan) -> Result<Plan> {
    if let Some(dealer) = node.downcast_ref::<RepartitionExec>() {
        let input = dealer.input();
        let breaks_order = matches!(dealer.partitioning(), Partitioning::RoundRobinBatch(_))
            && input.output_partitioning().partition_count() == 1
            && is_sorted(input);
        return Ok(if breaks_order { input } else { &node }.clone());
    }
    if !keeps_order(&node) && !node.is::<CoalescePartitionsExec>() {
        return Ok(node);
    }
    let mut children: Vec<_> = node.children().into_iter().cloned().collect();
    children[0] = undealt(children[0].clone())?;
    replace_children_if_necessary(node, children)
}

/// Whether a node passes on the rows of its first input in their order, and adds none.
fn keeps_order(node: &Plan) -> bool {
    node.maintains_input_order() == [true]
        || node.is::<ScalarSubqueryExec>()
        || node.is::<AnyOrderExec>()
}

/// Whether the rows are sorted, be it by columns that they no longer have.
fn is_sorted(node: &Plan) -> bool {
    node.output_ordering().is_some() || (keeps_order(node) && is_sorted(node.children()[0]))
}
