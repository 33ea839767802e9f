//! The names within a SELECT, and the columns that it gives.

use std::collections::{HashMap, HashSet};

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};

use super::walk::{Step, outside_subqueries};
use super::{Binder, ignored, lateral, star, unnest, windows};
use crate::Result;
use crate::error::unsupported;
use crate::plan::names::parts;
use crate::plan::scope::{Relation, Scope, exact, exact_name, find};

impl Binder<'_> {
    pub(super) fn select(
        &mut self,
        select: &mut Select,
        outer: &Scope<'_>,
    ) -> Result<(Vec<String>, Vec<Relation>)> {
        ignored::in_select(select)?;
        // DataFusion would give `FROM t` rows without columns.
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            select.flavor = SelectFlavor::Standard;
            select.projection = vec![SelectItem::Wildcard(WildcardAdditionalOptions::default())];
        }
        lateral::views_as_joins(select)?;
        let (mut scope, mut from) = (Scope::within(outer), std::mem::take(&mut select.from));
        self.from(&mut from, &mut scope)?;
        windows::complete_all(&mut select.named_window)?;
        scope.windows.clone_from(&select.named_window);
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                *alias = exact(&alias.value);
            }
        }
        // WHERE and the select list cannot see the list's own names, so there these hide nothing.
        let mut items = std::mem::take(&mut select.projection);
        let mut selection = select.selection.take();
        let mut seen = HashSet::new();
        for item in &mut items {
            let name = match item {
                SelectItem::UnnamedExpr(expr) if self.macro_called_by(expr).is_some() => {
                    Some(exact(&expr.to_string())).filter(|name| seen.insert(name.clone()))
                }
                SelectItem::UnnamedExpr(expr) => column_name(expr).cloned(),
                _ => None,
            };
            self.expressions(item, &scope)?;
            // The key of a FULL JOIN has become an expression, and a column may have another name. Both keep the written one.
            if let (SelectItem::UnnamedExpr(expr), Some(name)) = (&*item, name)
                && column_name(expr)
                    .is_none_or(|own| own.value.to_lowercase() != name.value.to_lowercase())
            {
                let known = scope.relations.iter().flat_map(Relation::starred);
                let alias = exact(find(&name, known.map(String::as_str))?.unwrap_or(&name.value));
                let expr = expr.clone();
                *item = SelectItem::ExprWithAlias { expr, alias };
            }
        }
        self.rows_in_filter(&mut selection)?;
        self.expressions(&mut selection, &scope)?;
        let mut items = self.with_fields_of_stars(items, &from, &scope)?;
        name_repeats(&mut items, &scope);
        let (mut columns, mut bound, mut fields) = (Vec::new(), Vec::new(), HashMap::new());
        for item in items {
            let field_name = self.name_of_field(&item, &from, &scope);
            expand(item, &scope, &mut columns, &mut bound)?;
            if let (Some((name, value)), Some(column)) = (field_name, columns.last_mut()) {
                column.clone_from(&name);
                fields.insert(exact(&name), value);
            }
        }
        scope.aliases.clone_from(&columns);
        self.rows_in_filter(&mut select.having)?;
        self.expressions(select, &scope)?;
        // Only an alias can stand for its item in GROUP BY.
        outside_subqueries(&mut select.group_by, |step| {
            if let Step::Leave(key) = step
                && let Expr::Identifier(name) = key
                && let Some(value) = fields.get(name)
            {
                key.clone_from(value);
            }
        });
        (select.from, select.projection, select.selection) = (from, bound, selection);
        unnest::before_redefinitions(select, &scope);
        self.name_subqueries(select, &scope)?;
        Ok((columns, scope.relations))
    }
}

/// The names that a select list gives with AS.
pub(super) fn aliases_in(items: &[SelectItem]) -> HashSet<String> {
    let names = items.iter().flat_map(|item| match item {
        SelectItem::ExprWithAlias { alias, .. } => vec![alias],
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            let replaced = options
                .opt_replace
                .iter()
                .flat_map(|replace| &replace.items);
            replaced.map(|item| &item.column_name).collect()
        }
        _ => Vec::new(),
    });
    names.map(|name| name.value.clone()).collect()
}

/// DataFusion refuses two items with one name, as `NULL, NULL`, `a, CAST(a AS INT)` or
/// `1 AS a, t.a` have.
fn name_repeats(items: &mut [SelectItem], scope: &Scope<'_>) {
    let mut aliases = aliases_in(items);
    if (items.iter()).any(|item| matches!(item, SelectItem::Wildcard(_))) {
        let keys = scope.relations.iter().flat_map(star::replaced_keys);
        aliases.extend(keys.map(|(name, _)| name.clone()));
    }
    let mut seen = HashMap::new();
    for item in items {
        let SelectItem::UnnamedExpr(expr) = item else {
            continue;
        };
        let mut named = &*expr;
        while let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = named {
            named = inner;
        }
        let name = named.to_string();
        let is_an_alias = matches!(&*expr, Expr::CompoundIdentifier(parts) if scope.relation(&parts[..parts.len() - 1]).is_some())
            && column_name(expr).is_some_and(|column| aliases.contains(&column.value));
        let repeats = seen
            .entry(name.clone())
            .and_modify(|repeats| *repeats += 1)
            .or_insert(usize::from(is_an_alias));
        if *repeats > 0 {
            let name = column_name(named).map_or(name, |column| column.value.clone());
            while !aliases.insert(format!("{name}_{repeats}")) {
                *repeats += 1;
            }
            *item = SelectItem::ExprWithAlias {
                expr: expr.clone(),
                alias: exact(&format!("{name}_{repeats}")),
            };
        }
    }
}

/// Adds an item to the select list, and the names that it gives to `columns`.
fn expand(
    item: SelectItem,
    scope: &Scope<'_>,
    columns: &mut Vec<String>,
    items: &mut Vec<SelectItem>,
) -> Result<()> {
    use SelectItemQualifiedWildcardKind::ObjectName as Of;
    let leaves_out =
        |relation: &Relation| !relation.hidden.is_empty() || !relation.shared.is_empty();
    let qualifier = |relation: &Relation| Of(exact_name(&relation.qualifier));
    match item {
        // DataFusion cannot leave out a name that two tables have, so each table gets a `*` of its own.
        SelectItem::Wildcard(options)
            if scope.relations.len() > 1 && scope.relations.iter().any(leaves_out) =>
        {
            if (scope.relations.iter()).any(|relation| relation.qualifier.is_empty()) {
                return unsupported(
                    "* over a subquery without a name, in a statement that uses _file or _pos,",
                );
            }
            let each = star::for_each_table(options, &scope.relations)?;
            for (relation, options) in scope.relations.iter().zip(each) {
                let options = star::bind(options, std::slice::from_ref(relation), columns)?;
                items.push(SelectItem::QualifiedWildcard(qualifier(relation), options));
            }
        }
        SelectItem::Wildcard(options) => {
            let options = star::bind(options, &scope.relations, columns)?;
            items.push(SelectItem::Wildcard(options));
        }
        SelectItem::QualifiedWildcard(Of(name), options) => {
            items.push(match scope.relation(&parts(&name)?) {
                Some(relation) => SelectItem::QualifiedWildcard(
                    qualifier(relation),
                    star::bind(options, std::slice::from_ref(relation), columns)?,
                ),
                None => SelectItem::QualifiedWildcard(Of(name), options),
            })
        }
        other => {
            let name = match &other {
                SelectItem::ExprWithAlias { alias, .. } => Some(alias),
                SelectItem::UnnamedExpr(expr) => column_name(expr),
                _ => None,
            };
            columns.push(name.map(|name| name.value.clone()).unwrap_or_default());
            items.push(other);
        }
    }
    Ok(())
}

pub(super) fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}
