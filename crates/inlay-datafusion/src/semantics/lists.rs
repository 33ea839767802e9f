//! IN lists and row values, by three-valued logic.
//!
//! DataFusion compares rows as structs, whose NULL fields are equal.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit, not};

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    match expr {
        Expr::Literal(value, _) => Some(value),
        Expr::Cast(cast) => literal(&cast.expr),
        _ => None,
    }
}

/// Spells out comparisons of rows, such as `(a, b) IN ((1, 2))`.
pub(super) fn rows(expr: Expr) -> Transformed<Expr> {
    let equal = |a: &Expr, b: &Expr| match (a, b) {
        (Expr::ScalarFunction(a), Expr::ScalarFunction(b))
            if [a.name(), b.name()] == ["struct"; 2] && a.args.len() == b.args.len() =>
        {
            a.args
                .iter()
                .zip(&b.args)
                .map(|(a, b)| a.clone().eq(b.clone()))
                .reduce(Expr::and)
        }
        _ => None,
    };
    let spelled = match &expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Eq | Operator::NotEq),
            right,
        }) => equal(left, right).map(|equal| (equal, *op == Operator::NotEq)),
        Expr::InList(InList {
            expr,
            list,
            negated,
        }) => {
            let each: Option<Vec<_>> = list.iter().map(|item| equal(expr, item)).collect();
            each.and_then(any).map(|any| (any, *negated))
        }
        _ => None,
    };
    spelled.map_or(Transformed::no(expr), |(test, negated)| {
        Transformed::yes(if negated { not(test) } else { test })
    })
}

/// A balanced tree, since a long chain would be as deep as the list is long.
fn any(mut tests: Vec<Expr>) -> Option<Expr> {
    match tests.len() {
        0 | 1 => tests.pop(),
        count => Some(any(tests.split_off(count / 2))?.or(any(tests)?)),
    }
}

/// Takes NULL out of a list, where pruning would not expect it.
pub(super) fn without_null(expr: Expr) -> Transformed<Expr> {
    let is_null = |item: &Expr| literal(item).is_some_and(ScalarValue::is_null);
    let InList {
        expr: value,
        mut list,
        negated,
    } = match expr {
        Expr::InList(within) if within.list.iter().any(is_null) => within,
        other => return Transformed::no(other),
    };
    list.retain(|item| !is_null(item));
    let found = match list.is_empty() {
        true => unknown(),
        false => value.in_list(list, false).or(unknown()),
    };
    Transformed::yes(if negated { not(found) } else { found })
}
