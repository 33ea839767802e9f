//! A computed column that has the name of a stored one, as in `lower(name) AS name, unnest(tags)`.
//!
//! DataFusion works it out before the `unnest`, keeps the stored column beside it, and then refuses
//! the two together. An item that has an `unnest` in it is worked out afterwards instead.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{Distinct, Expr, GroupByExpr, Ident, Select, SelectItem};

use super::call;
use super::walk::{Step, outside_subqueries};
use crate::plan::scope::{Meaning, Scope};
use crate::syntax::build::BESIDE;

/// Makes each such item of a bound SELECT depend on the first `unnest` of its list.
pub(super) fn before_redefinitions(select: &mut Select, scope: &Scope<'_>) {
    // These clauses would get a copy of the item, and with it the `unnest`.
    let is_copied = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        || select.having.is_some()
        || select.qualify.is_some()
        || matches!(select.distinct, Some(Distinct::On(_)));
    let (first, names) = unnest_and_names(&mut select.projection, scope);
    let Some(unnest) = first.filter(|_| !is_copied) else {
        return;
    };
    for (value, name) in select.projection.iter_mut().flat_map(named_values) {
        if names.contains(&name.value) && !is_unnest(value) {
            *value = call(BESIDE, [value.clone(), unnest.clone()]);
        }
    }
}

fn named_values(item: &mut SelectItem) -> Vec<(&mut Expr, &Ident)> {
    match item {
        SelectItem::ExprWithAlias { expr, alias } => vec![(expr, alias)],
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            (options.opt_replace.iter_mut())
                .flat_map(|replace| &mut replace.items)
                .map(|item| (&mut item.expr, &item.column_name))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn is_unnest(expr: &Expr) -> bool {
    matches!(expr, Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("unnest"))
}

/// The first `unnest` of a select list, and the names of the columns that it reads outside any.
fn unnest_and_names(
    items: &mut Vec<SelectItem>,
    scope: &Scope<'_>,
) -> (Option<Expr>, HashSet<String>) {
    let (mut first, mut names, mut depth) = (None, HashSet::new(), 0);
    outside_subqueries(items, |step| {
        let path = match step {
            Step::Enter(expr) if is_unnest(expr) => {
                first.get_or_insert_with(|| expr.clone());
                return depth += 1;
            }
            Step::Leave(expr) if is_unnest(expr) => return depth -= 1,
            Step::Enter(Expr::Identifier(name)) if depth == 0 => std::slice::from_ref(name),
            Step::Enter(Expr::CompoundIdentifier(path)) if depth == 0 => path,
            _ => return,
        };
        if let Ok(Some(Meaning::Column(_, mut spelled))) = scope.column(path) {
            names.extend(spelled.pop().map(|name| name.value));
        }
    });
    (first, names)
}
