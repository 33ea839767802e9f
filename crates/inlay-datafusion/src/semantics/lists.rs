//! IN lists and row values, by three-valued logic.
//!
//! DataFusion merges two lists over one expression as sets, which forgets NULL on either side. It
//! compares rows as structs, whose NULL fields are equal, and finds a float in a list by its bits.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit, not};

use crate::Result;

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

/// Rewrites the lists of one whole expression.
pub(super) fn lists(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let mut tested = Vec::new();
    expr.apply(|part| {
        if let Expr::InList(within) = part {
            tested.push(within.expr.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    expr.transform_up(|part| {
        let Expr::InList(InList {
            expr: value,
            mut list,
            negated,
        }) = part
        else {
            return Ok(Transformed::no(part));
        };
        let is_zero = |item: &Expr| {
            literal(item).is_some_and(|item| {
                ScalarValue::new_zero(&item.data_type()).is_ok_and(|zero| *item == zero)
            })
        };
        let other_zero = value
            .get_type(schema)
            .ok()
            .filter(|of| of.is_floating() && list.iter().any(is_zero));
        let other_zero = other_zero
            .map(|of| ScalarValue::from(-0.0f64).cast_to(&of))
            .transpose()?;
        let has_null = list
            .extract_if(.., |item| literal(item).is_some_and(ScalarValue::is_null))
            .count()
            > 0;
        let is_paired =
            tested.iter().filter(|other| **other == value).count() > 1 && !value.is_volatile();
        let changed = has_null || is_paired || other_zero.is_some();
        list.extend(other_zero.map(lit));
        if !has_null && !is_paired {
            return Ok(Transformed::new_transformed(
                value.in_list(list, negated),
                changed,
            ));
        }
        let unsure = if has_null {
            unknown()
        } else {
            value.clone().is_null().and(unknown())
        };
        let found = if list.is_empty() {
            unsure
        } else {
            value.in_list(list, false).or(unsure)
        };
        Ok(Transformed::yes(if negated { not(found) } else { found }))
    })
}
