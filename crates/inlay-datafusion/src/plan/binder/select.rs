//! The names within a SELECT, and the columns that it gives.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, ObjectNamePart, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};

use super::{Binder, ignored};
use crate::Result;
use crate::error::unsupported;
use crate::plan::scope::{Relation, Scope, exact, find};
use crate::plan::tables::parts;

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
        let (mut scope, mut from) = (Scope::within(outer), std::mem::take(&mut select.from));
        self.from(&mut from, &mut scope)?;
        for item in &mut select.projection {
            if let SelectItem::ExprWithAlias { alias, .. } = item {
                *alias = exact(&alias.value);
            }
        }
        // WHERE and the select list cannot see the list's own names, so there these hide nothing.
        let (mut items, mut selection) = (
            std::mem::take(&mut select.projection),
            select.selection.take(),
        );
        self.expressions(&mut items, &scope)?;
        self.expressions(&mut selection, &scope)?;
        name_repeats(&mut items);
        let (mut columns, mut bound) = (Vec::new(), Vec::new());
        for item in items {
            expand(item, &scope, &mut columns, &mut bound)?;
        }
        scope.aliases.clone_from(&columns);
        self.expressions(select, &scope)?;
        (select.from, select.projection, select.selection) = (from, bound, selection);
        Ok((columns, scope.relations))
    }
}

/// DataFusion refuses two items with one name, as `NULL, NULL` or `a, CAST(a AS INT)` have.
fn name_repeats(items: &mut [SelectItem]) {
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
        let repeats = seen
            .entry(name.clone())
            .and_modify(|repeats| *repeats += 1)
            .or_insert(0);
        if *repeats > 0 {
            let name = column_name(named).map_or(name, |column| column.value.clone());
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
    let has_hidden = scope
        .relations
        .iter()
        .any(|relation| !relation.hidden.is_empty());
    let qualifier = |relation: &Relation| {
        Of(relation
            .qualifier
            .iter()
            .map(|part| exact(part))
            .collect::<Vec<_>>()
            .into())
    };
    match item {
        // DataFusion cannot leave out a name that two tables have, so each table gets a `*` of its own.
        SelectItem::Wildcard(options) if has_hidden && scope.relations.len() > 1 => {
            if options != WildcardAdditionalOptions::default()
                || scope
                    .relations
                    .iter()
                    .any(|relation| relation.qualifier.is_empty())
            {
                return unsupported(
                    "this form of * over several tables, in a statement that uses _file or _pos,",
                );
            }
            for relation in &scope.relations {
                let options = wildcard(options.clone(), std::slice::from_ref(relation), columns)?;
                items.push(SelectItem::QualifiedWildcard(qualifier(relation), options));
            }
        }
        SelectItem::Wildcard(options) => items.push(SelectItem::Wildcard(wildcard(
            options,
            &scope.relations,
            columns,
        )?)),
        SelectItem::QualifiedWildcard(Of(name), options) => {
            items.push(match scope.relation(&parts(&name)?) {
                Some(relation) => SelectItem::QualifiedWildcard(
                    qualifier(relation),
                    wildcard(options, std::slice::from_ref(relation), columns)?,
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

fn column_name(expr: &Expr) -> Option<&Ident> {
    match expr {
        Expr::Identifier(name) => Some(name),
        Expr::CompoundIdentifier(parts) => parts.last(),
        Expr::Nested(inner) => column_name(inner),
        _ => None,
    }
}

/// Spells the columns that the options of a `*` name, and makes it leave out the hidden ones.
fn wildcard(
    mut options: WildcardAdditionalOptions,
    relations: &[Relation],
    columns: &mut Vec<String>,
) -> Result<WildcardAdditionalOptions> {
    let all = || relations.iter().flat_map(|relation| &relation.columns);
    let spell = |name: &Ident| {
        Result::<_>::Ok(find(name, all().map(String::as_str))?.map_or_else(|| name.clone(), exact))
    };
    let excluded = match options.opt_exclude.take() {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    let excepted = options.opt_except.take().into_iter().flat_map(|except| {
        [except.first_element]
            .into_iter()
            .chain(except.additional_elements)
    });
    let mut left_out = Vec::new();
    for mut name in excluded
        .into_iter()
        .chain(excepted.map(|name| ObjectName::from(vec![name])))
    {
        if let Some(ObjectNamePart::Identifier(last)) = name.0.last_mut() {
            *last = spell(last)?;
        }
        left_out.push(name);
    }
    for replaced in options
        .opt_replace
        .iter_mut()
        .flat_map(|replace| &mut replace.items)
    {
        replaced.column_name = spell(&replaced.column_name)?;
    }
    let is_left_out = |column: &String| {
        left_out.iter().any(|name| {
            name.0
                .last()
                .and_then(ObjectNamePart::as_ident)
                .is_some_and(|last| last.value == *column)
        })
    };
    columns.extend(all().filter(|column| !is_left_out(column)).cloned());
    left_out.extend(
        relations
            .iter()
            .flat_map(|relation| &relation.hidden)
            .map(|hidden| ObjectName::from(vec![exact(hidden)])),
    );
    options.opt_exclude = (!left_out.is_empty()).then_some(ExcludeSelectItem::Multiple(left_out));
    Ok(options)
}
