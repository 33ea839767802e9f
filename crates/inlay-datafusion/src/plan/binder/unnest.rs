//! A computed column that has the name of a stored one, as in `lower(name) AS name, unnest(tags)`.
//!
//! DataFusion works it out before the `unnest`, keeps the stored column beside it, and then refuses
//! the two together. An item that has an `unnest` in it is worked out afterwards instead.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, Query, Select, SelectItem, Visit, Visitor,
};

use super::call;
use crate::plan::context::BESIDE;
use crate::plan::scope::{Meaning, Scope};

/// Makes each such item of a bound SELECT depend on the first `unnest` of its list.
pub(super) fn before_redefinitions(select: &mut Select, scope: &Scope<'_>) {
    // These clauses would get a copy of the item, and with it the `unnest`.
    let is_copied = !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        || select.having.is_some()
        || select.qualify.is_some()
        || matches!(select.distinct, Some(Distinct::On(_)));
    let mut list = List {
        scope,
        unnest: None,
        names: HashSet::new(),
        depth: 0,
    };
    let ControlFlow::Continue(()) = select.projection.visit(&mut list);
    let Some(unnest) = list.unnest.filter(|_| !is_copied) else {
        return;
    };
    for (value, name) in select.projection.iter_mut().flat_map(named_values) {
        if list.names.contains(&name.value) && !is_unnest(value) {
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

/// What a select list has, outside its subqueries.
struct List<'a> {
    scope: &'a Scope<'a>,
    unnest: Option<Expr>,
    /// Those of the columns that it reads outside an `unnest`.
    names: HashSet<String>,
    /// How deep the walk is in subqueries and `unnest`s.
    depth: usize,
}

impl List<'_> {
    fn reads(&mut self, path: &[Ident]) {
        if let Ok(Some(Meaning::Column(_, mut spelled))) = self.scope.column(path) {
            self.names.extend(spelled.pop().map(|name| name.value));
        }
    }
}

impl Visitor for List<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        match expr {
            _ if self.depth > 0 => {}
            Expr::Identifier(name) => self.reads(std::slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => self.reads(path),
            _ if is_unnest(expr) && self.unnest.is_none() => self.unnest = Some(expr.clone()),
            _ => {}
        }
        self.depth += usize::from(is_unnest(expr));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Infallible> {
        self.depth -= usize::from(is_unnest(expr));
        ControlFlow::Continue(())
    }
}
