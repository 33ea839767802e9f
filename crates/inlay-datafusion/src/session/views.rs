//! CREATE VIEW, and the properties of views.

use std::collections::HashMap;

use datafusion::arrow::datatypes::{FieldRef, Fields};
use datafusion::common::{internal_err, plan_err};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use inlay_iceberg::ViewDefinition;
use inlay_iceberg::catalog::Name;
use inlay_iceberg::types::COMMENT;
use itertools::Itertools;

use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::{Alter, CreateView, Existing};
use crate::{Result, syntax};

pub(super) async fn create(planner: &Planner, name: &ObjectName, view: CreateView) -> Result<()> {
    let (name, transaction) = (planner.name(name)?, &planner.transaction);
    if view.existing == Existing::Keep && transaction.kind(&name).lift()?.is_some() {
        return Ok(());
    }
    // It is planned as it will be read, so a lasting one cannot depend on this session, and none on itself.
    let namespace = (planner.lasting().own_schema(&ObjectName(Vec::new()))?)
        .unwrap_or_else(|| name.namespace.clone());
    planner.check_all_lasting(&view.query)?;
    let within_view = planner.within_view(&name, namespace.clone())?;
    let plan = within_view.query(view.query).await?;
    if !plan.get_parameter_names()?.is_empty() {
        return plan_err!(
            "a view cannot have parameters, and only a temporary one can read variables"
        );
    }
    let (mut sql, mut columns) = (view.sql, planner.columns_of(&plan)?);
    if !view.columns.is_empty() {
        sql = with_names(&sql, &columns, &view.columns)?;
        columns = columns.iter().zip(view.columns).map(renamed).collect();
    }
    let definition = ViewDefinition {
        sql,
        namespace,
        columns,
    };
    (transaction
        .create_view(&name, definition, view.existing == Existing::Replace)
        .await)
        .lift()?;
    match view.properties.is_empty() {
        true => Ok(()),
        false => alter(planner, &name, Alter::SetProperties(view.properties)).await,
    }
}

/// The text of a query that gives the columns of another under other names.
fn with_names(sql: &str, columns: &Fields, names: &[(Ident, Option<String>)]) -> Result<String> {
    if names.len() != columns.len() {
        return plan_err!(
            "the view has {} columns, but its query gives {}",
            names.len(),
            columns.len()
        );
    }
    let mut list = names.iter().map(|(name, _)| syntax::quoted(&name.value));
    let own = || columns.iter().map(|column| column.name());
    // By name where that is possible, since the columns of a `*` can move.
    Ok(
        if own().all_unique() && own().all(|name| syntax::quoted(name) == *name) {
            let mut items = own()
                .zip(list)
                .map(|(column, name)| format!("\"{column}\" AS {name}"));
            format!("SELECT {} FROM (\n{sql}\n) AS v", items.join(", "))
        } else {
            format!("SELECT * FROM (\n{sql}\n) AS v ({})", list.join(", "))
        },
    )
}

fn renamed((column, (name, comment)): (&FieldRef, (Ident, Option<String>))) -> FieldRef {
    let mut column = (**column).clone().with_name(name.value);
    (column.metadata_mut()).extend(comment.map(|text| (COMMENT.to_owned(), text)));
    column.into()
}

/// Sets or removes properties.
pub(super) async fn alter(planner: &Planner, name: &Name, change: Alter) -> Result<()> {
    let view = planner.transaction.view(name).await.lift()?;
    let (set, removed) = match change {
        Alter::SetProperties(set) => (set, Vec::new()),
        Alter::UnsetProperties { keys, if_exists } => {
            if let Some(key) = keys
                .iter()
                .find(|key| !if_exists && !view.properties().contains_key(*key))
            {
                return plan_err!("{name} has no property {key}");
            }
            (HashMap::new(), keys)
        }
        _ => return internal_err!("a change of a view is not one of its properties"),
    };
    (planner
        .transaction
        .change_view_properties(name, set, &removed)
        .await)
        .lift()
}
