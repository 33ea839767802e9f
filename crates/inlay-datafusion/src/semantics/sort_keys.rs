//! The constants within the keys of an ORDER BY.
//!
//! DataFusion puts a selected column in the place of any part of a key that equals it. Beside a
//! selected `'month'`, the key `date_trunc('month', day)` then has no constant unit, and fails.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};

use super::trees::replace_parts;
use crate::Result;

/// Puts those constants back, before anything asks for the type of a key.
pub(super) fn restore_constants(plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    let restored = plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Sort(sort) = &node else {
            return Ok(Transformed::no(node));
        };
        let input = sort.input.clone();
        let restore = |part: &Expr| constant(&input, part.try_as_col()?);
        node.map_expressions(|key| key.map_children(|part| replace_parts(part, restore)))
    });
    Ok(restored?.data)
}

fn constant(selected: &LogicalPlan, column: &Column) -> Option<Expr> {
    match selected {
        LogicalPlan::Distinct(Distinct::All(input)) => constant(input, column),
        LogicalPlan::Projection(list) => {
            let value = list.expr[list.schema.maybe_index_of_column(column)?].clone();
            Some(value.unalias()).filter(|value| value.as_literal().is_some())
        }
        _ => None,
    }
}
