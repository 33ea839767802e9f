//! The constants within the keys of an ORDER BY.
//!
//! DataFusion puts a selected column in the place of any part of a key that equals it. Beside a
//! selected `'month'`, the key `date_trunc('month', day)` then has no constant unit, and fails.

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::Result;

/// Puts those constants back, before anything asks for the type of a key.
#[derive(Debug)]
pub(super) struct ConstantsInKeys;

impl AnalyzerRule for ConstantsInKeys {
    fn name(&self) -> &str {
        "inlay_constants_in_keys"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let restored = plan.transform_up_with_subqueries(|node| {
            let LogicalPlan::Sort(sort) = &node else {
                return Ok(Transformed::no(node));
            };
            let input = sort.input.clone();
            let restore = |part: Expr| {
                Ok(match part.try_as_col().and_then(|c| constant(&input, c)) {
                    Some(constant) => Transformed::yes(constant),
                    None => Transformed::no(part),
                })
            };
            node.map_expressions(|key| key.map_children(|part| part.transform_up(restore)))
        });
        Ok(restored?.data)
    }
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
