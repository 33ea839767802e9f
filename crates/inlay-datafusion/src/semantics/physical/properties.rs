//! Drops what DataFusion wrongly believes about the order and the constants of some rows.
//!
//! It skips sorts and finishes groups early by those beliefs, also as a plan runs. So the node that
//! drops them stays in the plan.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinType, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::{
    PlainAggregateWindowExpr, SlidingAggregateWindowExpr, WindowExpr,
};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{HashJoinExec, NestedLoopJoinExec, SortMergeJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::statistics::ChildStats;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
    StatisticsArgs,
};

use super::Rule;
use crate::Result;
use crate::node::{Plan, node_methods};
use crate::semantics::trees::replace_parts;

/// Runs before sorts are placed.
pub(super) fn forget_false(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let forgotten = plan.transform_up(|node| {
        let children = node.children().into_iter().enumerate();
        let children = children.map(|(side, child)| match spoils_input(&node, side) {
            true => AnyOrderExec::over(child.clone()),
            false => child.clone(),
        });
        let node = replace_children_if_necessary(node.clone(), children.collect())?;
        Ok(Transformed::yes(match claims_false_order(&node)? {
            true => AnyOrderExec::over(node),
            false => node,
        }))
    });
    Ok(forgotten?.data)
}

/// DataFusion's rule that places sorts. It moves one below a join and drops it if its key is constant
/// there, which the join then forgets. It also swaps a key for one that a filter or a projection makes equal
/// to it, and then does not know that for the same order. Such a plan is made again, with no sort moved
/// below any of these.
pub(super) fn valid_sorts(rule: &Rule, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let sorted = rule.optimize(plan.clone(), config)?;
    if let Ok(valid) = SanityCheckPlan::new().optimize(sorted, config) {
        return Ok(valid);
    }
    let fenced = replace_parts(plan, |node| {
        let needs_fence =
            join_type(node).is_some() || node.is::<FilterExec>() || node.is::<ProjectionExec>();
        needs_fence.then(|| AnyOrderExec::over(node.clone()))
    });
    rule.optimize(fenced?.data, config)
}

fn join_type(node: &Plan) -> Option<JoinType> {
    let hash = node.downcast_ref().map(HashJoinExec::join_type);
    let nested = node.downcast_ref().map(NestedLoopJoinExec::join_type);
    let merge = node.downcast_ref().map(SortMergeJoinExec::join_type);
    hash.or(nested).copied().or(merge)
}

/// Whether a node puts NULL into the columns of an input, and yet passes on what it knew of them.
fn spoils_input(node: &Plan, side: usize) -> bool {
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        // datafusion#24421
        return aggregate.group_expr().has_grouping_set();
    }
    let is_padded = matches!(
        (join_type(node), side),
        (Some(JoinType::Full), _) | (Some(JoinType::Right), 0) | (Some(JoinType::Left), 1)
    );
    // Equal columns are still equal when both are NULL. Constants and computed values are not.
    let known = node.children()[side].equivalence_properties();
    is_padded
        && (!known.constants().is_empty()
            || (known.eq_group().iter().flat_map(|class| class.iter()))
                .any(|value| !value.is::<Column>()))
}

fn claims_false_order(node: &Plan) -> Result<bool> {
    // It finds an order common to its branches where each has a constant or an equal column of its own.
    if node.is::<UnionExec>() {
        return Ok(true);
    }
    // Grouping sets come out one after another, and a constant key is NULL in those that leave it out.
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        return Ok(aggregate.group_expr().has_grouping_set());
    }
    if join_type(node).is_some() {
        // It takes rows in the order of one side to be in that of the other next (datafusion#25052).
        let may_be_sorted = |part: &Plan| {
            Ok(part.output_ordering().is_some()
                || part.required_input_ordering().iter().any(Option::is_some))
        };
        let [left, right] = [0, 1].map(|side| node.children()[side].exists(may_be_sorted));
        return Ok(left? && right?);
    }
    // A running `min` or `max` is taken for sorted, with its first NULLs at the wrong end.
    let is_extreme = |call: &Arc<dyn WindowExpr>| {
        let any = call.as_any();
        let plain = (any.downcast_ref()).map(PlainAggregateWindowExpr::get_aggregate_expr);
        let sliding = (any.downcast_ref()).map(SlidingAggregateWindowExpr::get_aggregate_expr);
        let name = plain.or(sliding).map(|call| call.fun().name());
        !call.order_by().is_empty() && matches!(name, Some("min" | "max"))
    };
    let bounded = node.downcast_ref().map(BoundedWindowAggExec::window_expr);
    let calls = bounded.or(node.downcast_ref().map(WindowAggExec::window_expr));
    Ok(calls.is_some_and(|calls| calls.iter().any(is_extreme)))
}

/// Passes its input on, and tells nothing of its order or of its equal and constant columns.
#[derive(Debug)]
pub(crate) struct AnyOrderExec {
    input: Plan,
    properties: Arc<PlanProperties>,
}

impl AnyOrderExec {
    pub(crate) fn over(input: Plan) -> Plan {
        let nothing = EquivalenceProperties::new(input.schema());
        let properties =
            Arc::new(PlanProperties::clone(input.properties()).with_eq_properties(nothing));
        Arc::new(Self { input, properties })
    }
}

impl DisplayAs for AnyOrderExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AnyOrderExec")
    }
}

impl ExecutionPlan for AnyOrderExec {
    node_methods!("AnyOrderExec", input);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.swap_remove(0)))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.input.execute(partition, context)
    }
}
