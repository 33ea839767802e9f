//! DataFusion works out equal expressions once, and is wrong about two kinds of them.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Rewritten;
use crate::semantics::trees::{any_expression, any_node};

/// Guards that rule, which is given the whole plan.
pub(super) fn guard(plan: LogicalPlan, share: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    if any_node(&plan, has_lookalike_times) {
        return Ok(Transformed::no(plan));
    }
    if !any_node(&plan, |node| matches!(node, LogicalPlan::Window(_))) {
        return share(plan);
    }
    let shared = share(plan.clone())?;
    Ok(match any_node(&shared.data, has_stray_window_call) {
        true => Transformed::no(plan),
        false => shared,
    })
}

/// Two timestamps with the same count pass for equal although only one of them has a zone. So do two NULLs.
fn has_lookalike_times(node: &LogicalPlan) -> bool {
    let mut types = HashMap::new();
    any_expression(node, |part| match part {
        Expr::Literal(value, _) if let own @ DataType::Timestamp(..) = value.data_type() => {
            *types.entry(value.clone()).or_insert_with(|| own.clone()) != own
        }
        _ => false,
    })
}

/// Two calls of a window function that pass for equal are moved to a projection, which cannot run them.
///
/// They may differ in the order of operands, or in where PARTITION BY ends and ORDER BY begins.
fn has_stray_window_call(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::Projection(_))
        && any_expression(node, |part| matches!(part, Expr::WindowFunction(_)))
}
