//! Evaluates each `random()` or `uuid()` once for each row (datafusion#24678).
//!
//! DataFusion writes `BETWEEN`, `coalesce` and more with copies of their operands, and moves a
//! filter without columns below the joins and groups that make its rows. Neither does harm once the
//! call is a column of its own.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ident};

use super::with_columns_below;
use crate::Result;
use crate::error::unsupported;

pub(super) fn evaluate_once(plan: LogicalPlan) -> Result<LogicalPlan> {
    // DataFusion looks for the condition of another catalog's UPDATE or DELETE in a fixed shape.
    if matches!(plan, LogicalPlan::Dml(_)) {
        return Ok(plan);
    }
    let mut count = 0;
    Ok((plan.transform_up_with_subqueries(|node| in_node(node, &mut count))?).data)
}

/// `count` numbers the new columns. A call with arguments stays, since a CASE may be guarding it.
fn in_node(node: LogicalPlan, count: &mut usize) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan as P;
    match node {
        P::Filter(_) | P::Window(_) | P::Sort(_) | P::Projection(_) | P::Aggregate(_) => {}
        P::Join(ref join) if join.filter.as_ref().is_some_and(tests_call_twice) => {
            return unsupported("a volatile function before BETWEEN in the ON of a join");
        }
        _ => return Ok(Transformed::no(node)),
    }
    let is_call = |expr: &Expr| {
        matches!(expr, Expr::ScalarFunction(call) if call.args.is_empty()) && expr.is_volatile()
    };
    let (names, mut calls) = (NamePreserver::new(&node), Vec::new());
    let is_projection = matches!(node, P::Projection(_));
    let node = node.map_expressions(|expr| {
        if !expr.is_volatile()
            || matches!(expr, Expr::GroupingSet(_))
            || is_projection && is_call(&expr.clone().unalias())
        {
            return Ok(Transformed::no(expr));
        }
        let name = names.save(&expr);
        let replaced = expr.transform_down(|part| match part {
            Expr::Lambda(_) => Ok(Transformed::new(part, false, TreeNodeRecursion::Jump)),
            _ if is_call(&part) => {
                *count += 1;
                let column = format!("__inlay_volatile_{count}");
                calls.push(part.alias(&column));
                Ok(Transformed::yes(ident(column)))
            }
            _ => Ok(Transformed::no(part)),
        });
        Ok(Transformed::yes(name.restore(replaced?.data)))
    })?;
    if calls.is_empty() {
        return Ok(node);
    }
    with_columns_below(node.data, calls).map(Transformed::yes)
}

/// No column can stand for a call that is made for each pair of a join's rows.
fn tests_call_twice(condition: &Expr) -> bool {
    let is_it = |part: &Expr| Ok(matches!(part, Expr::Between(test) if test.expr.is_volatile()));
    matches!(condition.exists(is_it), Ok(true))
}
