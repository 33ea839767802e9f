//! The columns that a `*` gives, leaves out and replaces.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, Ident, ObjectName, ObjectNamePart, ReplaceSelectElement,
    ReplaceSelectItem, WildcardAdditionalOptions,
};

use crate::Result;
use crate::plan::names::parts;
use crate::plan::scope::{Relation, SharedKey, exact, find};

/// Spells the columns that the options of a `*` name, and makes it leave out the hidden ones.
pub(super) fn bind(
    mut options: WildcardAdditionalOptions,
    relations: &[Relation],
    columns: &mut Vec<String>,
) -> Result<WildcardAdditionalOptions> {
    let all = || relations.iter().flat_map(|relation| &relation.columns);
    let spell = |name: &Ident| {
        Result::<_>::Ok(find(name, all().map(String::as_str))?.map_or_else(|| name.clone(), exact))
    };
    let mut left_out = Vec::new();
    for mut name in take_excluded(&mut options) {
        if let Some(ObjectNamePart::Identifier(last)) = name.0.last_mut() {
            *last = spell(last)?;
        }
        left_out.push(name);
    }
    let replaced = options.opt_replace.iter_mut();
    for replaced in replaced.flat_map(|replace| &mut replace.items) {
        replaced.column_name = spell(&replaced.column_name)?;
    }
    let is_left_out = |column: &String| {
        let mut names = left_out.iter().filter_map(|name| name.0.last()?.as_ident());
        names.any(|name| name.value == *column)
    };
    columns.extend(all().filter(|column| !is_left_out(column)).cloned());
    let hidden = relations.iter().flat_map(|relation| &relation.hidden);
    left_out.extend(hidden.map(|name| ObjectName::from(exact(name))));
    options.opt_exclude = (!left_out.is_empty()).then_some(ExcludeSelectItem::Multiple(left_out));
    Ok(options)
}

/// The options of one `*` for each table, which together mean what `options` do for all of them.
///
/// A key that tables share stands once.
pub(super) fn for_each_table(
    mut options: WildcardAdditionalOptions,
    relations: &[Relation],
) -> Result<Vec<WildcardAdditionalOptions>> {
    check_names(&options, relations)?;
    let excluded = take_excluded(&mut options);
    let replaced = (options.opt_replace.take()).map_or(Vec::new(), |replace| replace.items);
    let each = relations.iter().map(|relation| {
        let mut left_out: Vec<_> = (excluded.iter())
            .filter_map(|name| column(relation, name))
            .collect();
        let mut items: Vec<_> = (replaced.iter())
            .filter(|item| column(relation, &named(item)).is_some())
            .cloned()
            .collect();
        let absorbed = (relation.columns.iter()).filter(|name| relation.is_absorbed(name));
        left_out.extend(absorbed.cloned());
        for (name, value) in replaced_keys(relation) {
            if (items.iter()).all(|item| column(relation, &named(item)).as_ref() != Some(name)) {
                items.push(Box::new(ReplaceSelectElement {
                    expr: value.clone(),
                    column_name: exact(name),
                    as_keyword: true,
                }));
            }
        }
        let left_out = left_out.iter().map(|name| vec![exact(name)].into());
        WildcardAdditionalOptions {
            opt_exclude: Some(ExcludeSelectItem::Multiple(left_out.collect())),
            opt_replace: (!items.is_empty()).then_some(ReplaceSelectItem { items }),
            ..options.clone()
        }
    });
    Ok(each.collect())
}

/// Fails if a `*` is to leave out or replace a column that it does not give.
pub(super) fn check_names(
    options: &WildcardAdditionalOptions,
    relations: &[Relation],
) -> Result<()> {
    let replaced = options
        .opt_replace
        .iter()
        .flat_map(|replace| &replace.items);
    let mut names =
        (take_excluded(&mut options.clone()).into_iter()).chain(replaced.map(|item| named(item)));
    match names.find(|name| {
        relations
            .iter()
            .all(|relation| column(relation, name).is_none())
    }) {
        Some(name) => plan_err!("there is no column {name} for * to leave out or replace"),
        None => Ok(()),
    }
}

fn column(relation: &Relation, name: &ObjectName) -> Option<String> {
    let written = parts(name).ok()?;
    let (last, table) = written.split_last()?;
    let found = relation.unqualified(last).ok()??;
    relation.answers_to(table).then(|| found.to_owned())
}

fn named(item: &ReplaceSelectElement) -> ObjectName {
    ObjectName::from(vec![item.column_name.clone()])
}

/// The shared keys that stand in the place of a column which does not have their values.
pub(super) fn replaced_keys(relation: &Relation) -> impl Iterator<Item = (&String, &Expr)> {
    (relation.columns.iter()).filter_map(|name| match relation.shared.get(name)? {
        SharedKey::Shown { value, is_own } if !is_own => Some((name, &**value)),
        _ => None,
    })
}

/// Takes out the names after `EXCLUDE` and after `EXCEPT`.
fn take_excluded(options: &mut WildcardAdditionalOptions) -> Vec<ObjectName> {
    let mut names = match options.opt_exclude.take() {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    if let Some(except) = options.opt_except.take() {
        names.push(except.first_element.into());
        names.extend(except.additional_elements.into_iter().map(ObjectName::from));
    }
    names
}
