//! The terms of a join's condition that set a column of the target equal to a value of the source.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, binary_expr};

use super::{JoinKey, Target};
use crate::semantics::correlation::has_subquery;

/// The two sides of a join.
pub(super) struct Sides<'a> {
    pub(super) target: &'a Target,
    pub(super) source: &'a DFSchema,
}

impl Sides<'_> {
    /// The keys of a condition, each with the source's value, and an equivalent condition to join by.
    ///
    /// DataFusion hashes by keys of only one kind, and knows only one spelling of each. So if some
    /// keys match NULL, all are spelled with IS NOT DISTINCT FROM.
    pub(super) fn keys_and_condition(&self, condition: &Expr) -> (Vec<(JoinKey, Expr)>, Expr) {
        let respelled = |term: &Expr| match either_equal_or_null(term) {
            Some(equality) if self.is_exact_key(&equality) => with_operator(&equality),
            _ => term.clone(),
        };
        let terms = Vec::from_iter(split_conjunction(condition).into_iter().map(respelled));
        let is_equality =
            |term: &Expr| matches!(term, Expr::BinaryExpr(of) if of.op == Operator::Eq);
        let keys = Vec::from_iter(terms.iter().filter_map(|term| self.key(term)));
        if !keys.iter().any(|(key, _)| key.matches_null) {
            return (keys, condition.clone());
        }
        let can_mix = (terms.iter()).all(|term| !is_equality(term) || self.is_exact_key(term));
        let terms = terms.into_iter().map(|term| match self.key(&term) {
            Some((key, _)) if can_mix && !key.matches_null => {
                with_operator(&term).and(self.target.column(key.column).is_not_null())
            }
            _ => term,
        });
        (
            keys,
            conjunction(terms).unwrap_or_else(|| condition.clone()),
        )
    }

    fn key(&self, term: &Expr) -> Option<(JoinKey, Expr)> {
        let Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Eq | Operator::IsNotDistinctFrom),
            right,
        }) = term
        else {
            return None;
        };
        let (schema, matches_null) = (self.target.scan.schema(), *op != Operator::Eq);
        [(left, right), (right, left)]
            .into_iter()
            .find_map(|(column, value)| {
                let column = schema.maybe_index_of_column(column.try_as_col()?)?;
                let key = JoinKey {
                    column,
                    matches_null,
                };
                (column < self.target.table.columns.fields().len()
                    && is_plain_function_of(value, self.source))
                .then(|| (key, (**value).clone()))
            })
    }

    /// Whether a term is a key whose sides `=` and IS NOT DISTINCT FROM are known to compare alike.
    fn is_exact_key(&self, term: &Expr) -> bool {
        self.key(term).is_some_and(|(key, value)| {
            let column = self.target.table.columns.field(key.column).data_type();
            value.get_type(self.source).is_ok_and(|value| {
                value.is_integer() && column.is_integer()
                    || same_values(&value, column) && !column.is_floating() && !column.is_nested()
            })
        })
    }
}

/// The same comparison with IS NOT DISTINCT FROM.
fn with_operator(comparison: &Expr) -> Expr {
    match comparison.clone() {
        Expr::BinaryExpr(of) => binary_expr(*of.left, Operator::IsNotDistinctFrom, *of.right),
        other => other,
    }
}

/// The `a = b` of `a = b OR (a IS NULL AND b IS NULL)`, in any order.
fn either_equal_or_null(term: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Or,
        right,
    }) = term
    else {
        return None;
    };
    [(left, right), (right, left)]
        .into_iter()
        .find_map(|(equality, nulls)| {
            let Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) = &**equality
            else {
                return None;
            };
            let [a, b] = [left, right].map(|side| side.clone().is_null());
            let tests = split_conjunction(nulls);
            (tests == [&a, &b] || tests == [&b, &a]).then(|| (**equality).clone())
        })
}

/// Whether a value of one type is stored as it is in a column of the other.
pub(in crate::write) fn same_values(a: &DataType, b: &DataType) -> bool {
    a == b || a.is_string() && b.is_string()
}

/// Whether an expression uses these columns and no others, and gives the same result each time.
pub(super) fn is_plain_function_of(expr: &Expr, schema: &DFSchema) -> bool {
    let columns = expr.column_refs();
    !columns.is_empty()
        && columns.iter().all(|column| schema.has_column(column))
        && !expr.is_volatile()
        && !has_subquery(expr)
}
