//! DataFusion works out equal expressions once, and takes two timestamps with the same count for
//! equal although only one of them has a zone. That holds for two NULLs too.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Rewritten;
use crate::semantics::trees::{any_expression, any_node};

/// Guards that rule, which is given the whole plan.
pub(super) fn guard(plan: LogicalPlan, share: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let has_lookalikes = |node: &LogicalPlan| {
        let mut types = HashMap::new();
        any_expression(node, |part| match part {
            Expr::Literal(value, _) if let own @ DataType::Timestamp(..) = value.data_type() => {
                *types.entry(value.clone()).or_insert_with(|| own.clone()) != own
            }
            _ => false,
        })
    };
    match any_node(&plan, has_lookalikes) {
        true => Ok(Transformed::no(plan)),
        false => share(plan),
    }
}
