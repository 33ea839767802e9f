//! DataFusion works out equal expressions once, and takes two timestamps with the same count for
//! equal although only one of them has a zone. That holds for two NULLs too.

use std::collections::HashMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Rewritten;

/// Guards that rule, which is given the whole plan.
pub(super) fn guard(plan: LogicalPlan, share: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let walk = plan.apply_with_subqueries(|node| {
        let mut types = HashMap::new();
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::Literal(value, _) = part
                    && let own @ DataType::Timestamp(..) = value.data_type()
                    && *types.entry(value.clone()).or_insert_with(|| own.clone()) != own
                {
                    return Ok(TreeNodeRecursion::Stop);
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })
    });
    match walk? {
        TreeNodeRecursion::Stop => Ok(Transformed::no(plan)),
        _ => share(plan),
    }
}
