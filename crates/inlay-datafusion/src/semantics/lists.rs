//! IN lists and row values, by three-valued logic.
//!
//! DataFusion compares rows as structs, whose NULL fields are equal, and less than any value.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit, not};

pub(super) fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

pub(super) fn literal(expr: &Expr) -> Option<&ScalarValue> {
    match expr {
        Expr::Literal(value, _) => Some(value),
        Expr::Cast(cast) => literal(&cast.expr),
        _ => None,
    }
}

/// Spells out comparisons of rows, such as `(a, b) IN ((1, 2))` or `(a, b) < (1, 2)`.
pub(super) fn rows(expr: Expr) -> Transformed<Expr> {
    let spelled = match &expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            compared(left, *op, right).map(|test| (test, false))
        }
        Expr::Between(range) => compared(&range.expr, Operator::GtEq, &range.low)
            .zip(compared(&range.expr, Operator::LtEq, &range.high))
            .map(|(from, to)| (from.and(to), range.negated)),
        Expr::InList(within) => {
            let equals = |item| compared(&within.expr, Operator::Eq, item);
            let each: Option<_> = within.list.iter().map(equals).collect();
            each.and_then(any).map(|any| (any, within.negated))
        }
        _ => None,
    };
    spelled.map_or(Transformed::no(expr), |(test, negated)| {
        Transformed::yes(if negated { not(test) } else { test })
    })
}

/// A comparison of two rows, as comparisons of their values. The first pair that differs decides.
fn compared(left: &Expr, op: Operator, right: &Expr) -> Option<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let mut pairs = match (left, right) {
        (Expr::ScalarFunction(a), Expr::ScalarFunction(b))
            if [a.name(), b.name()] == ["struct"; 2] && a.args.len() == b.args.len() =>
        {
            a.args.iter().zip(&b.args)
        }
        _ => return None,
    };
    let test = |(a, b): (&Expr, &Expr), op| {
        compared(a, op, b).unwrap_or_else(|| binary_expr(a.clone(), op, b.clone()))
    };
    let strictly = match op {
        Eq => return pairs.map(|pair| test(pair, Eq)).reduce(Expr::and),
        NotEq => return compared(left, Eq, right).map(not),
        Lt | LtEq => Lt,
        Gt | GtEq => Gt,
        _ => return None,
    };
    let last = test(pairs.next_back()?, op);
    Some(pairs.rfold(last, |rest, pair| {
        test(pair, strictly).or(test(pair, Eq).and(rest))
    }))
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
    let mut within = match expr {
        Expr::InList(within) if within.list.iter().any(is_null) => within,
        other => return Transformed::no(other),
    };
    within.list.retain(|item| !is_null(item));
    let found = match within.list.is_empty() {
        true => unknown(),
        false => within.expr.in_list(within.list, false).or(unknown()),
    };
    Transformed::yes(if within.negated { not(found) } else { found })
}
