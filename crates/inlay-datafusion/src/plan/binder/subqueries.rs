//! A subquery in a select list that has the name of another item, as in `count(*), (SELECT count(*) ...)`.

use datafusion::sql::sqlparser::ast::{Expr, Select, SelectItem, SetExpr};

use super::Binder;
use super::select::{aliases_in, column_name};
use crate::Result;
use crate::plan::scope::{Scope, exact};
use crate::syntax::build::query_of;

impl Binder<'_> {
    /// Gives the subqueries of a bound SELECT names of their own, if DataFusion refuses those that they have.
    pub(super) fn name_subqueries(&self, select: &mut Select, scope: &Scope<'_>) -> Result<()> {
        let names = Vec::from_iter(select.projection.iter().map(rough_name));
        let may_repeat = |place: &usize| {
            let is_like = |(other, name): (usize, &Option<_>)| {
                other != *place && (name.is_none() || *name == names[*place])
            };
            matches!(
                select.projection[*place],
                SelectItem::UnnamedExpr(Expr::Subquery(_))
            ) && names.iter().enumerate().any(is_like)
        };
        let places = Vec::from_iter((0..names.len()).filter(may_repeat));
        if places.is_empty()
            || self
                .columns_of(query_of(SetExpr::Select(Box::new(select.clone())))?, scope)
                .is_ok()
        {
            return Ok(());
        }
        let mut taken = aliases_in(&select.projection);
        for place in places {
            if let SelectItem::UnnamedExpr(expr) = select.projection[place].clone() {
                let name = names[place].as_deref().unwrap_or("subquery");
                let mut numbered = (1..).map(|number| format!("{name}_{number}"));
                let alias = exact(
                    &numbered
                        .find(|name| taken.insert(name.clone()))
                        .unwrap_or_default(),
                );
                select.projection[place] = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        Ok(())
    }
}

/// Equal for any two items that may get one name. It is absent for a `*`, which may have any.
fn rough_name(item: &SelectItem) -> Option<String> {
    let mut value = match item {
        SelectItem::ExprWithAlias { alias, .. } => return Some(alias.value.clone()),
        SelectItem::UnnamedExpr(value) => value,
        _ => return None,
    };
    while let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = value {
        value = inner;
    }
    Some(match value {
        Expr::Subquery(query) => rough_name(query.body.as_select()?.projection.first()?)?,
        Expr::Function(call) => call.name.to_string().to_lowercase(),
        other => column_name(other).map_or("value".to_owned(), |name| name.value.clone()),
    })
}
