//! `ANY` and `ALL` over a list.
//!
//! DataFusion's `ANY` is false where a NULL in the list leaves the answer unknown. All but its
//! `= ANY` evaluate their operands more than once.

use datafusion::logical_expr::Volatility;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

use super::walk::any_part_or_subquery;
use crate::Result;
use crate::error::unsupported;

pub(super) fn over_list(expr: &mut Expr, context: &dyn ContextProvider) -> Result<()> {
    match expr {
        Expr::AnyOp { right, .. } | Expr::AllOp { right, .. }
            if matches!(**right, Expr::Subquery(_)) => {}
        _ if !is_volatile(expr, context) => by_all(expr),
        Expr::AnyOp {
            compare_op: BinaryOperator::Eq,
            right,
            ..
        } if !can_hold_null(right) => {}
        _ => return unsupported("a volatile function in ANY or ALL over a list"),
    }
    Ok(())
}

pub(super) fn is_volatile(expr: &Expr, context: &dyn ContextProvider) -> bool {
    any_part_or_subquery(expr, |part| {
        matches!(part, Expr::Function(call)
            if context.get_function_meta(&call.name.to_string().to_lowercase())
                .is_some_and(|function| function.signature().volatility == Volatility::Volatile))
    })
}

/// Writes `x = ANY (list)` as `NOT x <> ALL (list)`, which DataFusion gets right.
fn by_all(expr: &mut Expr) {
    if let Expr::AnyOp {
        left,
        compare_op,
        right,
        ..
    } = expr
        && can_hold_null(right)
        && let Some(compare_op) = opposite(compare_op)
    {
        let none = Expr::AllOp {
            left: left.clone(),
            compare_op,
            right: right.clone(),
        };
        *expr = Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(none),
        };
    }
}

/// Lists of literals and parameters stay as they are, since they prune files.
fn can_hold_null(list: &Expr) -> bool {
    let is_value = |item: &Expr| matches!(item, Expr::Value(item) if item.value != Value::Null);
    match list {
        Expr::Value(_) => false,
        Expr::Array(list) => list.elem.is_empty() || !list.elem.iter().all(is_value),
        _ => true,
    }
}

fn opposite(comparison: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(Eq, NotEq), (Lt, GtEq), (Gt, LtEq)];
    (pairs.into_iter())
        .flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)])
        .find_map(|(one, other)| (one == *comparison).then_some(other))
}
