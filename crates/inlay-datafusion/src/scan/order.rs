//! Finds the scans whose order of rows does not matter.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use super::deletes::ApplyDeletesExec;
use crate::Result;
use crate::node::Plan;

/// Lets the nodes that feed a sum, a count or the like take rows out in the quicker way that mixes them up.
pub(crate) fn free_order_of_deletes(plan: Plan) -> Result<Plan> {
    fn visit(plan: Plan, is_free: bool) -> Result<Transformed<Plan>> {
        if let Some(node) = plan.downcast_ref::<ApplyDeletesExec>().filter(|_| is_free) {
            return Ok(Transformed::yes(Arc::new(node.in_any_order())));
        }
        let is_free = plan.fetch().is_none()
            && match plan.downcast_ref::<AggregateExec>() {
                Some(node) => {
                    let is_plain = |name| ["sum", "count", "min", "max", "avg"].contains(&name);
                    node.limit_options().is_none()
                        && node
                            .aggr_expr()
                            .iter()
                            .all(|call| is_plain(call.fun().name()))
                }
                None => {
                    is_free
                        && (plan.is::<ProjectionExec>()
                            || plan.is::<FilterExec>()
                            || plan.is::<RepartitionExec>())
                }
            };
        plan.map_children(|child| visit(child, is_free))
    }
    Ok(visit(plan, false)?.data)
}
