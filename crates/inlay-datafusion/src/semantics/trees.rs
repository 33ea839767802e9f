//! Searches and replacements in plans and expressions, by functions that cannot fail.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::Result;

/// Replaces, from the leaves up, each part of a tree for which there is a `replacement`.
pub(super) fn replace_parts<T: TreeNode>(
    tree: T,
    mut replacement: impl FnMut(&T) -> Option<T>,
) -> Result<Transformed<T>> {
    tree.transform_up(|part| Ok(replacement(&part).map_or(Transformed::no(part), Transformed::yes)))
}

/// Whether any part of a tree passes a test. Subqueries are left out.
pub(crate) fn any_part<T: TreeNode>(tree: &T, mut test: impl FnMut(&T) -> bool) -> bool {
    matches!(tree.exists(|part| Ok(test(part))), Ok(true))
}

/// Whether any node of a plan or of its subqueries passes a test.
pub(crate) fn any_node(plan: &LogicalPlan, mut test: impl FnMut(&LogicalPlan) -> bool) -> bool {
    let walk = plan.apply_with_subqueries(|node| Ok(stop_if(test(node))));
    matches!(walk, Ok(TreeNodeRecursion::Stop))
}

/// Whether any part of the expressions of one node passes a test.
pub(crate) fn any_expression(node: &LogicalPlan, mut test: impl FnMut(&Expr) -> bool) -> bool {
    let walk = node.apply_expressions(|expr| Ok(stop_if(any_part(expr, &mut test))));
    matches!(walk, Ok(TreeNodeRecursion::Stop))
}

fn stop_if(is_found: bool) -> TreeNodeRecursion {
    match is_found {
        true => TreeNodeRecursion::Stop,
        false => TreeNodeRecursion::Continue,
    }
}
