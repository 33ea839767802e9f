//! Spells `USING` and `NATURAL` out as `ON`.
//!
//! DataFusion takes either side's column for the shared key, and so loses the keys of the rows that
//! an outer join keeps without a partner (datafusion#22881).

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArguments, Ident, JoinConstraint, JoinOperator,
    ObjectName, TableFactor, TableWithJoins, Value,
};

use super::{Binder, call};
use crate::Result;
use crate::plan::names::parts;
use crate::plan::scope::{Relation, SharedKey};
use crate::syntax::build::binary;

/// Whose rows a join gives, with or without a partner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Keeps {
    /// An inner join.
    Pairs,
    Left,
    Right,
    Either,
    /// A semi or an anti join, which has no columns of the other side.
    OnlyLeft,
    OnlyRight,
}

macro_rules! constraint {
    ($operator:expr) => {{
        use JoinOperator as J;
        match $operator {
            J::Join(on) | J::Inner(on) => Some((on, Keeps::Pairs)),
            J::Left(on) | J::LeftOuter(on) => Some((on, Keeps::Left)),
            J::Right(on) | J::RightOuter(on) => Some((on, Keeps::Right)),
            J::FullOuter(on) => Some((on, Keeps::Either)),
            J::Semi(on) | J::LeftSemi(on) | J::Anti(on) | J::LeftAnti(on) => {
                Some((on, Keeps::OnlyLeft))
            }
            J::RightSemi(on) | J::RightAnti(on) => Some((on, Keeps::OnlyRight)),
            _ => None,
        }
    }};
}

/// Whether these tables have a join with `USING` or `NATURAL`.
pub(super) fn shares_keys(from: &TableWithJoins) -> bool {
    let within = |factor: &TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if shares_keys(table_with_joins));
    within(&from.relation)
        || from.joins.iter().any(|join| {
            within(&join.relation)
                || matches!(
                    constraint!(&join.join_operator),
                    Some((JoinConstraint::Using(_) | JoinConstraint::Natural, _))
                )
        })
}

/// Joins `relations[first..split]` to `relations[split..]`, and leaves what the join makes visible.
pub(super) fn join(
    operator: &mut JoinOperator,
    relations: &mut Vec<Relation>,
    first: usize,
    split: usize,
) -> Result<()> {
    let Some((constraint, keeps)) = constraint!(operator) else {
        return Ok(());
    };
    let (left, right) = relations[first..].split_at_mut(split - first);
    let names = match constraint {
        JoinConstraint::Using(names) => Some(names.iter().map(single).collect::<Result<_>>()?),
        JoinConstraint::Natural if has_unnamed(left) && has_unnamed(right) => {
            return plan_err!("give the computed columns of a NATURAL JOIN names, with AS");
        }
        JoinConstraint::Natural => Some(common_names(left, right)),
        JoinConstraint::On(_) | JoinConstraint::None => None,
    };
    if let Some(names) = names {
        let equalities = names.iter().map(|name| share(name, left, right, keeps));
        let all = (equalities.collect::<Result<Vec<_>>>()?.into_iter())
            .reduce(|a, b| binary(a, BinaryOperator::And, b));
        *constraint = JoinConstraint::On(all.unwrap_or(Expr::value(Value::Boolean(true))));
    }
    match keeps {
        Keeps::OnlyLeft => relations.truncate(split),
        Keeps::OnlyRight => drop(relations.drain(first..split)),
        Keeps::Pairs | Keeps::Left | Keeps::Right | Keeps::Either => {}
    }
    Ok(())
}

impl Binder<'_> {
    /// The condition of a MERGE that has `USING (key)`. The target is the first relation.
    pub(in crate::plan) fn on_shared_key(
        key: &[Ident],
        relations: &mut [Relation],
    ) -> Result<Option<Expr>> {
        let (target, source) = relations.split_at_mut(1);
        let equalities = key
            .iter()
            .map(|name| share(name, target, source, Keeps::Left));
        Ok((equalities.collect::<Result<Vec<_>>>()?.into_iter())
            .reduce(|a, b| binary(a, BinaryOperator::And, b)))
    }
}

fn single(name: &ObjectName) -> Result<Ident> {
    match <[Ident; 1]>::try_from(parts(name)?) {
        Ok([only]) => Ok(only),
        Err(_) => plan_err!("USING takes the names of columns without their tables, not {name}"),
    }
}

fn has_unnamed(side: &[Relation]) -> bool {
    side.iter()
        .flat_map(Relation::starred)
        .any(String::is_empty)
}

fn common_names(left: &[Relation], right: &[Relation]) -> Vec<Ident> {
    let of_right: Vec<_> = (right.iter().flat_map(Relation::starred))
        .map(|name| name.to_lowercase())
        .collect();
    (left.iter().flat_map(Relation::starred))
        .filter(|name| !name.is_empty() && of_right.contains(&name.to_lowercase()))
        .map(Ident::new)
        .collect()
}

/// Makes one column of the two with this name, and returns the condition that they are equal.
fn share(
    name: &Ident,
    left: &mut [Relation],
    right: &mut [Relation],
    keeps: Keeps,
) -> Result<Expr> {
    let (left, left_column) = owner(name, left, "left")?;
    let (right, right_column) = owner(name, right, "right")?;
    let (a, b) = (left.value_of(&left_column), right.value_of(&right_column));
    let equal = binary(a.clone(), BinaryOperator::Eq, b.clone());
    let is_plain = |side: &Relation, column: &str| {
        !matches!(
            side.shared.get(column),
            Some(SharedKey::Shown { is_own: false, .. })
        )
    };
    let (value, left_has_it, right_has_it) = match keeps {
        Keeps::Pairs => (a, true, true),
        Keeps::Left => (a, true, false),
        Keeps::Right => (b, false, true),
        Keeps::Either => (coalesce(a, b), false, false),
        Keeps::OnlyLeft | Keeps::OnlyRight => return Ok(equal),
    };
    let left_has_it = left_has_it && is_plain(left, &left_column);
    // Stored views and inserts by place rely on DataFusion's order: the table whose name sorts first.
    let sorts_first =
        (right.qualifier.len(), &right.qualifier) < (left.qualifier.len(), &left.qualifier);
    let is_right = right_has_it && is_plain(right, &right_column) && sorts_first;
    let (value, is_own) = (Box::new(value), is_right || left_has_it);
    let mut keys = [SharedKey::Shown { value, is_own }, SharedKey::Absorbed];
    keys.rotate_left(usize::from(is_right));
    let [of_left, of_right] = keys;
    left.shared.insert(left_column, of_left);
    right.shared.insert(right_column, of_right);
    Ok(equal)
}

/// One call for a whole chain of joins, since DataFusion copies the first argument of each.
fn coalesce(mut first: Expr, next: Expr) -> Expr {
    if let Expr::Function(call) = &mut first
        && let FunctionArguments::List(list) = &mut call.args
    {
        list.args.push(FunctionArg::Unnamed(next.into()));
        return first;
    }
    call("coalesce", [first, next])
}

/// The one relation of a side that has the column, and the column's spelling there.
fn owner<'a>(
    name: &Ident,
    relations: &'a mut [Relation],
    side: &str,
) -> Result<(&'a mut Relation, String)> {
    let mut found = None;
    for relation in relations {
        if let Some(column) = relation.unqualified(name)?.map(str::to_owned)
            && found.replace((relation, column)).is_some()
        {
            return plan_err!("the column {name} of USING is ambiguous: the {side} side has two");
        }
    }
    found.map_or_else(
        || plan_err!("the {side} side of the join has no column {name}, which USING names"),
        Ok,
    )
}
