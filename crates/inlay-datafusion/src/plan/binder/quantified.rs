//! `ANY` over a list. DataFusion gives false where a NULL in the list leaves the answer unknown.

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, UnaryOperator, Value};

/// Writes `x = ANY (list)` as `NOT x <> ALL (list)`, which DataFusion gets right.
pub(super) fn any_of_list(expr: &mut Expr) {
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
        Expr::Subquery(_) | Expr::Value(_) => false,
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
