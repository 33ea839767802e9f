//! Rows of several values, as in `(a, b) IN (SELECT ...)`. They are spelled out before their names are bound.
//!
//! Such an IN is true if the subquery has an equal row. Otherwise it is unknown if it has one that
//! differs only where either has a NULL, and else false.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Query, SelectItem, UnaryOperator, Value,
    helpers::attached_token::AttachedToken,
};

use super::Binder;
use super::quantified::is_volatile;
use crate::Result;
use crate::error::unsupported;
use crate::syntax::build::{BESIDE, binary, call, number, numbered, select_where};

/// What matters about the value of a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    IsTrue,
    IsFalse,
    Value,
}

impl Binder<'_> {
    /// Spells out the rows in a condition, of which it only matters whether it is true. That takes fewer joins.
    pub(in crate::plan) fn rows_in_condition(
        &mut self,
        condition: &mut Option<Expr>,
    ) -> Result<()> {
        (condition.iter_mut()).try_for_each(|condition| self.rows(condition, Wanted::IsTrue))
    }

    pub(super) fn rows(&mut self, expr: &mut Expr, wanted: Wanted) -> Result<()> {
        use BinaryOperator::{And, Or};
        match expr {
            Expr::InSubquery {
                expr: row,
                subquery,
                negated,
            } if let Expr::Tuple(values) = &**row => {
                let (values, subquery, negated) = (values.clone(), subquery.clone(), *negated);
                let wanted = if negated { wanted.opposite() } else { wanted };
                if wanted != Wanted::IsTrue && is_volatile(expr, &self.context) {
                    return unsupported(
                        "a volatile function in NOT IN, or in the value of an IN, with a row",
                    );
                }
                self.count_copy()?;
                let test = RowInQuery { values, subquery };
                *expr = Expr::Nested(Box::new(match (wanted, negated) {
                    (Wanted::IsTrue, _) => test.has_equal(negated)?,
                    (Wanted::IsFalse, true) => test.is_false()?,
                    (Wanted::IsFalse, false) => not(test.is_false()?),
                    (Wanted::Value, _) => test.value(negated)?,
                }));
            }
            // DataFusion takes only names and literals in a row, which it makes a struct of.
            Expr::Tuple(values) if wanted == Wanted::Value && !values.iter().all(is_plain) => {
                *expr = call("struct", std::mem::take(values));
            }
            _ if wanted == Wanted::Value => {}
            Expr::Nested(inner) => self.rows(inner, wanted)?,
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.rows(expr, wanted.opposite())?,
            Expr::BinaryOp {
                left,
                op: And | Or,
                right,
            } => {
                self.rows(left, wanted)?;
                self.rows(right, wanted)?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Wanted {
    fn opposite(self) -> Self {
        match self {
            Self::IsTrue => Self::IsFalse,
            Self::IsFalse => Self::IsTrue,
            Self::Value => Self::Value,
        }
    }
}

fn is_plain(value: &Expr) -> bool {
    matches!(
        value,
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Value(_)
    )
}

struct RowInQuery {
    values: Vec<Expr>,
    subquery: Box<Query>,
}

impl RowInQuery {
    /// Whether the subquery has a row for which the condition holds. That is made of its columns.
    fn exists(&self, negated: bool, condition: impl FnOnce(Vec<Expr>) -> Expr) -> Result<Expr> {
        let (from, columns) = numbered(&self.subquery, self.values.len())?;
        let one = vec![SelectItem::UnnamedExpr(number(1))];
        let subquery = select_where(one, from, Some(condition(columns)))?;
        Ok(Expr::Exists { subquery, negated })
    }

    fn equalities(&self, columns: Vec<Expr>) -> impl Iterator<Item = Expr> {
        (columns.into_iter().zip(self.values.clone()))
            .map(|(column, value)| binary(column, BinaryOperator::Eq, nested(value)))
    }

    fn has_equal(&self, negated: bool) -> Result<Expr> {
        self.exists(negated, |columns| all(self.equalities(columns)))
    }

    /// The two tests that no row may be equal: one for a NULL in the subquery, and one for a NULL in the values.
    fn has_no_unknown(&self) -> Result<Expr> {
        let may_equal = |columns| {
            all(self
                .equalities(columns)
                .map(|equal| Expr::IsNotFalse(Box::new(nested(equal)))))
        };
        let with_null = self.exists(true, |columns| {
            all([has_null(&columns), may_equal(columns)])
        })?;
        let against_null = self.exists(true, |columns| {
            // As the key of a hash join, this spares the values without a NULL a loop over all rows.
            let always = call(BESIDE, [truth(true), columns[0].clone()]);
            all([
                binary(always, BinaryOperator::Eq, has_null(&self.values)),
                may_equal(columns),
            ])
        })?;
        Ok(all([with_null, against_null]))
    }

    fn is_false(&self) -> Result<Expr> {
        Ok(all([self.has_equal(true)?, self.has_no_unknown()?]))
    }

    fn value(&self, negated: bool) -> Result<Expr> {
        let when = |condition, value| CaseWhen {
            condition,
            result: truth(value != negated),
        };
        Ok(Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![
                when(self.has_equal(false)?, true),
                when(self.has_no_unknown()?, false),
            ],
            else_result: None,
        })
    }
}

fn truth(value: bool) -> Expr {
    Expr::value(Value::Boolean(value))
}

fn nested(value: Expr) -> Expr {
    Expr::Nested(Box::new(value))
}

fn not(value: Expr) -> Expr {
    let (op, expr) = (UnaryOperator::Not, Box::new(nested(value)));
    Expr::UnaryOp { op, expr }
}

fn all(terms: impl IntoIterator<Item = Expr>) -> Expr {
    (terms
        .into_iter()
        .reduce(|a, b| binary(a, BinaryOperator::And, b)))
    .unwrap_or(truth(true))
}

fn has_null(values: &[Expr]) -> Expr {
    let tests = values
        .iter()
        .map(|value| Expr::IsNull(Box::new(nested(value.clone()))));
    nested((tests.reduce(|a, b| binary(a, BinaryOperator::Or, b))).unwrap_or(truth(false)))
}
