//! DataFusion moves a projection into the branches of a union, and drops the branches that are empty,
//! as if each had the union's names for its columns. So each gets them.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use super::rules::Rewritten;
use crate::Result;

pub(super) fn in_node(mut node: LogicalPlan) -> Rewritten {
    let LogicalPlan::Union(union) = &mut node else {
        return Ok(Transformed::no(node));
    };
    let (names, mut changed) = (union.schema.columns(), false);
    for branch in &mut union.inputs {
        let own = branch.schema().columns();
        if own
            .iter()
            .zip(&names)
            .any(|(own, name)| own.name != name.name)
        {
            (*branch, changed) = (Arc::new(renamed(branch, &names)?), true);
        }
    }
    Ok(Transformed::new_transformed(node, changed))
}

/// Guards the rule that drops empty branches. It reads a last branch by the union's names, without
/// their tables, and a filter that moves down by such a name can find another table's column.
pub(super) fn guard(node: LogicalPlan, drop_empty: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let LogicalPlan::Union(union) = &node else {
        return drop_empty(node);
    };
    let is_empty = |branch: &LogicalPlan| matches!(branch, LogicalPlan::EmptyRelation(empty) if !empty.produce_one_row);
    let mut branches = union.inputs.iter().filter(|branch| !is_empty(branch));
    match (branches.next(), branches.next()) {
        (Some(last), None) => renamed(last, &union.schema.columns()).map(Transformed::yes),
        _ => drop_empty(node),
    }
}

fn renamed(branch: &Arc<LogicalPlan>, names: &[Column]) -> Result<LogicalPlan> {
    let columns = (branch.schema().columns().into_iter().zip(names))
        .map(|(own, name)| Expr::Column(own).alias_qualified(name.relation.clone(), &name.name));
    Projection::try_new(columns.collect(), branch.clone()).map(LogicalPlan::Projection)
}
