//! Rows of several values, as in `(a, b) IN (SELECT ...)`. They are spelled out before their names are bound.
//!
//! Such an IN is true if the subquery has an equal row. Otherwise it is unknown if it has one that
//! differs only where either has a NULL, and else false.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Query, SelectItem, UnaryOperator, Value,
    helpers::attached_token::AttachedToken,
};
use itertools::Itertools;

use super::Binder;
use super::quantified::is_volatile;
use crate::Result;
use crate::error::unsupported;
use crate::syntax::build::{BESIDE, binary, call, number, numbered, select_where};

/// The most values in a row whose IN may have to be unknown outside a filter. Each triples the subqueries.
const MOST_VALUES: usize = 3;

/// What matters about the value of a condition.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    IsTrue,
    IsFalse,
    Value,
}

impl Binder<'_> {
    /// Spells out the rows in a WHERE. There a subquery can have any condition, and a NULL counts as false.
    pub(in crate::plan) fn rows_in_filter(&mut self, condition: &mut Option<Expr>) -> Result<()> {
        (condition.iter_mut()).try_for_each(|condition| self.rows(condition, Wanted::IsTrue, true))
    }

    /// The same in any other condition.
    pub(in crate::plan) fn rows_in_condition(
        &mut self,
        condition: &mut Option<Expr>,
    ) -> Result<()> {
        (condition.iter_mut()).try_for_each(|condition| self.rows(condition, Wanted::IsTrue, false))
    }

    pub(super) fn rows(&mut self, expr: &mut Expr, wanted: Wanted, is_filter: bool) -> Result<()> {
        use BinaryOperator::{And, Or};
        match expr {
            Expr::InSubquery {
                expr: row,
                subquery,
                negated,
            } if let Expr::Tuple(values) = &**row
                && !gives_one_value(subquery) =>
            {
                let (values, subquery, negated) = (values.clone(), subquery.clone(), *negated);
                let wanted = if negated { wanted.opposite() } else { wanted };
                if wanted != Wanted::IsTrue && is_volatile(expr, &self.context) {
                    return unsupported(
                        "a volatile function in NOT IN, or in the value of an IN, with a row",
                    );
                }
                self.count_copy()?;
                let test = RowInQuery { values, subquery };
                *expr = nested(match (wanted, is_filter, negated) {
                    (Wanted::IsTrue, ..) => test.has_equal(negated)?,
                    (Wanted::IsFalse, true, true) => test.is_false()?,
                    (Wanted::IsFalse, true, false) => not(test.is_false()?),
                    _ => test.value(negated)?,
                });
            }
            // DataFusion takes only names and literals in a row, which it makes a struct of.
            Expr::Tuple(values) if wanted == Wanted::Value && !values.iter().all(is_plain) => {
                *expr = call("struct", std::mem::take(values));
            }
            Expr::Case {
                operand: None,
                conditions,
                ..
            } if wanted == Wanted::Value => {
                for branch in conditions {
                    self.rows(&mut branch.condition, Wanted::IsTrue, false)?;
                }
            }
            _ if wanted == Wanted::Value => {}
            Expr::Nested(inner) => self.rows(inner, wanted, is_filter)?,
            Expr::UnaryOp {
                op: UnaryOperator::Not,
                expr,
            } => self.rows(expr, wanted.opposite(), is_filter)?,
            Expr::BinaryOp {
                left,
                op: And | Or,
                right,
            } => {
                self.rows(left, wanted, is_filter)?;
                self.rows(right, wanted, is_filter)?;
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

/// Such a subquery can only match a row as a struct, which DataFusion compares itself.
fn gives_one_value(subquery: &Query) -> bool {
    let items = subquery
        .body
        .as_select()
        .map(|select| &select.projection[..]);
    matches!(
        items,
        Some([SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. }])
    )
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

    /// Outside a filter, a subquery can only compare with `=`. So there is one for each way in which a row may be equal.
    fn has_unknown(&self) -> Result<Expr> {
        #[derive(Clone, Copy)]
        enum Pair {
            Equal,
            NullInRow,
            NullValue,
        }
        if self.values.len() > MOST_VALUES {
            return unsupported(
                "outside WHERE, NOT IN or the value of an IN with a row of over three values (use EXISTS)",
            );
        }
        let each = self
            .values
            .iter()
            .map(|_| [Pair::Equal, Pair::NullInRow, Pair::NullValue]);
        let ways = each.multi_cartesian_product().skip(1).map(|way| {
            let of_row = self.exists(false, |columns| {
                let tests = way
                    .iter()
                    .zip(self.equalities(columns.clone()))
                    .zip(columns);
                all(tests.filter_map(|((pair, equal), column)| match pair {
                    Pair::Equal => Some(equal),
                    Pair::NullInRow => Some(has_null(&[column])),
                    Pair::NullValue => None,
                }))
            })?;
            let nulls = way
                .iter()
                .zip(self.values.chunks(1))
                .filter(|(pair, _)| matches!(pair, Pair::NullValue));
            Ok(nested(all(nulls
                .map(|(_, value)| has_null(value))
                .chain([of_row]))))
        });
        Ok(any(ways.collect::<Result<Vec<_>>>()?))
    }

    fn value(&self, negated: bool) -> Result<Expr> {
        let when = |condition, result| CaseWhen { condition, result };
        Ok(Expr::Case {
            case_token: AttachedToken::empty(),
            end_token: AttachedToken::empty(),
            operand: None,
            conditions: vec![
                when(self.has_equal(false)?, truth(!negated)),
                when(self.has_unknown()?, Expr::value(Value::Null)),
            ],
            else_result: Some(Box::new(truth(negated))),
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

fn any(terms: impl IntoIterator<Item = Expr>) -> Expr {
    nested(
        (terms
            .into_iter()
            .reduce(|a, b| binary(a, BinaryOperator::Or, b)))
        .unwrap_or(truth(false)),
    )
}

fn has_null(values: &[Expr]) -> Expr {
    any(values
        .iter()
        .map(|value| Expr::IsNull(Box::new(nested(value.clone())))))
}
