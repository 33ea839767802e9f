//! The keys of an ORDER BY whose names mean one thing in the select list, and another in its tables.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, Ident, OrderBy, OrderByKind, Query, SelectItem, SetExpr,
    TableFactor,
};

use super::select::aliases_in;
use super::walk::{any_part_or_subquery, with_parts_changed};
use crate::plan::scope::{Scope, exact};
use crate::{Result, syntax};

/// Writes `t.id` for a key `id` that is selected as `t.id`. If two tables have an `id`, DataFusion
/// would take that of an outer query.
pub(super) fn with_tables(order: &mut OrderBy, items: &[SelectItem], scope: &Scope<'_>) {
    let OrderByKind::Expressions(keys) = &mut order.kind else {
        return;
    };
    for key in keys {
        let Expr::Identifier(name) = &key.expr else {
            continue;
        };
        let values = items.iter().filter_map(|item| match item {
            SelectItem::UnnamedExpr(expr) => Some(expr),
            SelectItem::ExprWithAlias { expr, alias } if alias.value == name.value => Some(expr),
            _ => None,
        });
        let mut selected = values.filter(|value| {
            matches!(value, Expr::CompoundIdentifier(parts) if parts.split_last().is_some_and(|(last, table)| {
                last.value == name.value && scope.relation(table).is_some()
            }))
        });
        if let (Some(column), None) = (selected.next(), selected.next()) {
            key.expr = column.clone();
        }
    }
}

/// DataFusion would add the key `t.id` to a select list that has an `id`, and then refuse the two
/// together. This selects it under a name of its own, and leaves it out again in a query around.
pub(super) fn with_hidden_keys(query: &mut Query) -> Result<()> {
    let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) = (
        &mut *query.body,
        query.order_by.as_mut().map(|order| &mut order.kind),
    ) else {
        return Ok(());
    };
    let (aliases, mut hidden) = (aliases_in(&select.projection), Vec::new());
    let is_alias = |name: &Ident| aliases.contains(&name.value);
    let is_shadowed = |part: &Expr| match part {
        Expr::CompoundIdentifier(parts) => parts[1..].iter().any(is_alias),
        _ => false,
    };
    let is_selected = |key: &Expr, items: &[SelectItem]| {
        items.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) if expr == key))
    };
    let names_alias = |part: &Expr| matches!(part, Expr::Identifier(name) if is_alias(name));
    for key in keys.iter_mut().filter(|_| select.distinct.is_none()) {
        let names = with_whole_names(&key.expr);
        if any_part_or_subquery(&names, is_shadowed)
            && !any_part_or_subquery(&names, names_alias)
            && !is_selected(&key.expr, &select.projection)
        {
            let alias = exact(&format!("__inlay_order_{}", hidden.len()));
            let expr = std::mem::replace(&mut key.expr, Expr::Identifier(alias.clone()));
            hidden.push(vec![alias.clone()].into());
            select
                .projection
                .push(SelectItem::ExprWithAlias { expr, alias });
        }
    }
    if hidden.is_empty() {
        return Ok(());
    }
    let relation = TableFactor::Derived {
        lateral: false,
        subquery: Box::new(query.clone()),
        alias: None,
        sample: None,
    };
    *query = *syntax::all_of(relation)?;
    if let SetExpr::Select(select) = &mut *query.body
        && let [SelectItem::Wildcard(options)] = &mut select.projection[..]
    {
        options.opt_exclude = Some(ExcludeSelectItem::Multiple(hidden));
    }
    Ok(())
}

/// Makes one name of the `t.l` in `t.l[1]`, which the parser takes for two.
fn with_whole_names(key: &Expr) -> Expr {
    with_parts_changed(key, |part| {
        if let Expr::CompoundFieldAccess { root, access_chain } = part
            && let Expr::Identifier(first) = &**root
        {
            let mut parts = vec![first.clone()];
            while let Some(AccessExpr::Dot(Expr::Identifier(name))) = access_chain.first() {
                parts.push(name.clone());
                access_chain.remove(0);
            }
            if parts.len() > 1 {
                **root = Expr::CompoundIdentifier(parts);
            }
        }
    })
}
