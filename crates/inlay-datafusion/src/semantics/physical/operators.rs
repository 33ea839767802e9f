//! Keeps two operators away from the input that they get wrong.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CaseExpr, CastExpr};
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::sanity_checker::SanityCheckPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::SortMergeJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};

use super::{Plan, Rule};
use crate::Result;

const MOST_MERGED_LEVELS: usize = 14;

/// DataFusion's rule that narrows the inputs of joins, unless the plan has a sort-merge join with a
/// condition. That condition would go on reading the old places (datafusion#24593).
///
/// The rule is also undone if it makes the plan forget why a sort was not needed, such as that a
/// column is constant. And it does not run if it could merge too many casts and CASEs into one
/// expression, whose cost doubles with each of them.
pub(super) fn safe_projections(rule: &Rule, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let has_condition = |join: &SortMergeJoinExec| join.filter().is_some();
    if plan.exists(|node| Ok(node.downcast_ref().is_some_and(has_condition)))?
        || stacked_levels(&plan).1 > MOST_MERGED_LEVELS
    {
        return Ok(plan);
    }
    let narrow = rule.optimize(plan.clone(), config)?;
    let checked = SanityCheckPlan::new().optimize(narrow, config);
    Ok(checked.unwrap_or(plan))
}

/// The levels of casts and CASEs in the projections at the top of a plan, and in its highest such stack.
fn stacked_levels(plan: &Plan) -> (usize, usize) {
    let below: Vec<_> = plan.children().into_iter().map(stacked_levels).collect();
    let mut top = match below[..] {
        [(top, _)] if !plan.is::<AggregateExec>() => top,
        _ => 0,
    };
    if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let items = projection.expr().iter();
        top += items.map(|item| levels(&item.expr)).max().unwrap_or(0);
    }
    (top, below.iter().fold(top, |most, own| most.max(own.1)))
}

fn levels(expr: &Arc<dyn PhysicalExpr>) -> usize {
    let own = usize::from(expr.is::<CastExpr>() || expr.is::<CaseExpr>());
    own + expr.children().into_iter().map(levels).max().unwrap_or(0)
}

/// A streaming window ends the RANGE frame of a NULL key at the end of a batch, if the frame ends
/// before its row (datafusion#25860). Such a window reads each partition whole instead.
pub(super) fn whole_ranges(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let ends_early = |call: &Arc<dyn WindowExpr>| {
        let frame = call.get_window_frame();
        frame.units == WindowFrameUnits::Range
            && matches!(frame.end_bound, WindowFrameBound::Preceding(_))
    };
    let whole = plan.transform_up(|node| match node.downcast_ref::<BoundedWindowAggExec>() {
        Some(window)
            if window.input_order_mode == InputOrderMode::Sorted
                && window.window_expr().iter().any(ends_early) =>
        {
            let (calls, input) = (window.window_expr().to_vec(), window.input().clone());
            let is_split = input.output_partitioning().partition_count() > 1;
            let whole = WindowAggExec::try_new(calls, input, is_split)?;
            Ok(Transformed::yes(Arc::new(whole) as Plan))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(whole?.data)
}
