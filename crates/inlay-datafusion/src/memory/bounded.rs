//! Makes a plan that is ready to run keep to the memory limit.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::memory_pool::MemoryPool;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::prelude::SessionConfig;

use super::budget::Budget;
use super::stand_in::{Method, StandIn};
use super::streams::reads_only_streams;
use super::widths::Widths;
use crate::Result;
use crate::node::Plan;

/// Gives the widths of a leaf that knows them.
pub(crate) type LeafWidths<'a> = &'a dyn Fn(&Plan) -> Option<Widths>;

/// The same plan, in which sorts and hash joins spill, and batches of wide rows have fewer of them.
///
/// It has the same nodes to anyone who looks. Without a limit it is left alone.
pub(crate) fn bounded(
    plan: Plan,
    pool: &dyn MemoryPool,
    config: &SessionConfig,
    leaves: LeafWidths<'_>,
) -> Result<Plan> {
    let Some(budget) = Budget::new(pool, config) else {
        return Ok(plan);
    };
    let usual = config.batch_size();
    let plan = with_widths(plan, leaves, |mut node, row_bytes| {
        let rows = budget.batch_rows(row_bytes, usual);
        let method = method(&node, row_bytes, budget);
        if let Some(filter) = node.downcast_ref::<FilterExec>()
            && rows < filter.batch_size()
        {
            node = Arc::new(filter.with_batch_size(rows)?);
        }
        if rows == usual && matches!(method, Method::Own) {
            return Ok(node);
        }
        // The inputs need stand-ins too, which undo what this one changes in the context.
        let fed = node.map_children(|input| {
            let input = StandIn::of(input, usual).giving_at_most(rows);
            Ok(Transformed::yes(Arc::new(input) as Plan))
        });
        Ok(Arc::new(
            StandIn::of(fed?.data, usual).running(method, rows),
        ))
    })?;
    Ok(match plan.children().is_empty() {
        true => plan,
        false => Arc::new(StandIn::of(plan, usual).at_root()),
    })
}

/// The rows in a batch that suit the widest node of a plan.
pub(crate) fn fewest_batch_rows(
    plan: Plan,
    pool: &dyn MemoryPool,
    config: &SessionConfig,
    leaves: LeafWidths<'_>,
) -> Result<usize> {
    let mut rows = config.batch_size();
    if let Some(budget) = Budget::new(pool, config) {
        with_widths(plan, leaves, |node, row_bytes| {
            rows = budget.batch_rows(row_bytes, rows);
            Ok(node)
        })?;
    }
    Ok(rows)
}

/// Replaces each node after its inputs, given the bytes of its rows.
fn with_widths(
    plan: Plan,
    leaves: LeafWidths<'_>,
    mut replace: impl FnMut(Plan, usize) -> Result<Plan>,
) -> Result<Plan> {
    // For each node on the way down, the widths of those of its inputs that are done.
    let open = RefCell::new(vec![Vec::new()]);
    let enter = |node: Plan| {
        open.borrow_mut().push(Vec::new());
        // Its inputs are planned anew for each of what may be thousands of small rounds.
        Ok(match node.is::<RecursiveQueryExec>() {
            true => Transformed::new(node, false, TreeNodeRecursion::Jump),
            false => Transformed::no(node),
        })
    };
    let leave = |node: Plan| {
        let mut open = open.borrow_mut();
        let inputs = open.pop().unwrap_or_default();
        let widths = leaves(&node).map_or_else(|| Widths::of_node(&node, &inputs), Ok)?;
        let node = replace(node, widths.row_bytes())?;
        if let Some(siblings) = open.last_mut() {
            siblings.push(widths);
        }
        Ok(Transformed::yes(node))
    };
    Ok(plan.transform_down_up(enter, leave)?.data)
}

fn method(node: &Plan, row_bytes: usize, budget: Budget) -> Method {
    let is_small = |rows: usize| rows.saturating_mul(row_bytes) <= budget.least_bytes();
    let mut inputs = node.children().into_iter();
    if inputs.any(|input| input.boundedness().is_unbounded()) {
        Method::Own
    } else if node.is::<SortExec>() && !node.fetch().is_some_and(is_small) {
        Method::Sort
    } else if node.is::<SortPreservingMergeExec>() {
        Method::Uncounted
    } else if let Some(join) = node.downcast_ref::<HashJoinExec>()
        // A write has already cut its source into parts that fit.
        && !reads_only_streams(join.left())
    {
        Method::Join
    } else {
        Method::Own
    }
}
