//! DataFusion tells the keys of a grouping by their names, and a cast has the name of its operand.

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;

use super::Rewritten;

pub(super) fn has_namesakes(keys: &[Expr]) -> bool {
    let mut names = keys.iter().map(|key| key.schema_name().to_string());
    !names.all_unique()
}

/// Guards the rule that drops a key which follows from the others, and selects it by its name.
pub(super) fn guard(node: LogicalPlan, drop_keys: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    match &node {
        LogicalPlan::Aggregate(groups) if has_namesakes(&groups.group_expr) => {
            Ok(Transformed::no(node))
        }
        _ => drop_keys(node),
    }
}
