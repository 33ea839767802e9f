//! DataFusion notes which columns are unique, and drops the keys of groups and sorts that these
//! decide. Its notes outlive an `unnest`, which repeats rows (datafusion#23626), and take NULL for
//! unique. They gain little on tables without declared keys, so they go before anything reads them.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, FunctionalDependencies};
use datafusion::logical_expr::{Distinct, LogicalPlan};

use super::Rewritten;

/// Forgets them in a relation that has an `unnest`, before the SQL planner picks a window's frame by them.
pub(in crate::semantics) fn forget(relation: LogicalPlan) -> Rewritten {
    let is_unnest = |node: &LogicalPlan| Ok(matches!(node, LogicalPlan::Unnest(_)));
    match !relation.schema().functional_dependencies().is_empty() && relation.exists(is_unnest)? {
        true => relation.transform_up(in_node),
        false => Ok(Transformed::no(relation)),
    }
}

/// Comes before each rule that would read them, since rules make them anew.
pub(super) fn in_node(mut node: LogicalPlan) -> Rewritten {
    use LogicalPlan as P;
    let schema = match &mut node {
        P::Aggregate(node) => &mut node.schema,
        P::Distinct(Distinct::On(node)) => &mut node.schema,
        P::EmptyRelation(node) => &mut node.schema,
        P::Join(node) => &mut node.schema,
        P::Projection(node) => &mut node.schema,
        P::SubqueryAlias(node) => &mut node.schema,
        P::TableScan(node) => &mut node.projected_schema,
        P::Union(node) => &mut node.schema,
        P::Unnest(node) => &mut node.schema,
        P::Window(node) => &mut node.schema,
        _ => return Ok(Transformed::no(node)),
    };
    if schema.functional_dependencies().is_empty() {
        return Ok(Transformed::no(node));
    }
    let none = FunctionalDependencies::empty();
    *schema = Arc::new(DFSchema::clone(schema).with_functional_dependencies(none)?);
    Ok(Transformed::yes(node))
}
