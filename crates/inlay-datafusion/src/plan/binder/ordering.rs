//! An ORDER BY of a table's column, beside another value that is selected under that column's name.
//!
//! DataFusion would add `t.id` to a select list that has an `id`, and then refuse the two together.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, OrderByKind, Query, SelectItem, SetExpr, TableFactor, TableWithJoins,
    visit_expressions,
};

use super::select::aliases_in;
use crate::plan::scope::exact;
use crate::{Result, syntax};

/// Selects each such key under a name of its own, and leaves it out again in a query around this one.
pub(super) fn with_hidden_keys(query: &mut Query) -> Result<()> {
    let (SetExpr::Select(select), Some(OrderByKind::Expressions(keys))) = (
        &mut *query.body,
        query.order_by.as_mut().map(|order| &mut order.kind),
    ) else {
        return Ok(());
    };
    let (aliases, mut hidden) = (aliases_in(&select.projection), Vec::new());
    let is_shadowed = |part: &Expr| match part {
        Expr::CompoundIdentifier(parts)
            if parts
                .last()
                .is_some_and(|last| aliases.contains(&last.value)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };

    let is_selected = |key: &Expr, items: &[SelectItem]| {
        items.iter().any(|item| matches!(item, SelectItem::ExprWithAlias { expr, .. } | SelectItem::UnnamedExpr(expr) if expr == key))
    };
    let names_alias = |part: &Expr| match part {
        Expr::Identifier(name) if aliases.contains(&name.value) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    for key in keys.iter_mut().filter(|_| select.distinct.is_none()) {
        if visit_expressions(&key.expr, is_shadowed).is_break()
            && visit_expressions(&key.expr, names_alias).is_continue()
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
    let joins = Vec::new();
    *query = *syntax::select(None, None, vec![TableWithJoins { relation, joins }])?;
    if let SetExpr::Select(select) = &mut *query.body
        && let [SelectItem::Wildcard(options)] = &mut select.projection[..]
    {
        options.opt_exclude = Some(ExcludeSelectItem::Multiple(hidden));
    }
    Ok(())
}
