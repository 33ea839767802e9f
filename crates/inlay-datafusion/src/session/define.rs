//! CREATE, DROP and ALTER.

use datafusion::arrow::datatypes::Fields;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, Query};
use inlay_iceberg::ViewDefinition;
use inlay_iceberg::catalog::Kind;
use itertools::Itertools;

use super::alter::alter;
use super::index;
use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::{Definition, Existing};
use crate::{Result, syntax};

pub(super) fn is_ours(planner: &Planner, definition: &Definition) -> Result<bool> {
    use Definition as D;
    match definition {
        D::CreateSchema { name, .. } | D::DropSchema { name, .. } => {
            Ok(planner.own_schema(name)?.is_some())
        }
        D::CreateTable(name, _)
        | D::CreateView { name, .. }
        | D::CreateIndex { table: name, .. }
        | D::DropIndex { table: name, .. }
        | D::Drop { name, .. }
        | D::Alter { name, .. } => planner.is_own_target(name),
    }
}

/// Stages a definition, and returns the kind of statement.
pub(super) async fn define(planner: &Planner, definition: Definition) -> Result<&'static str> {
    let transaction = &planner.transaction;
    let schema = |name| Result::<_>::Ok(planner.own_schema(name)?.unwrap_or_default());
    let name_of = |name: &ObjectName, kind, if_exists| match if_exists {
        true => planner.name(name),
        false => planner.known_name(name, kind),
    };
    match definition {
        Definition::CreateSchema {
            name,
            if_not_exists,
        } => {
            let name = schema(&name)?;
            if name == INFORMATION_SCHEMA {
                return plan_err!("the name {name} is reserved");
            }
            if !(if_not_exists && transaction.has_namespace(&name).lift()?) {
                transaction.create_namespace(&name).lift()?;
            }
            Ok("CREATE SCHEMA")
        }
        Definition::DropSchema { name, if_exists } => {
            let name = schema(&name)?;
            if !if_exists || transaction.has_namespace(&name).lift()? {
                transaction.drop_namespace(&name).lift()?;
            }
            Ok("DROP SCHEMA")
        }
        Definition::CreateTable(name, table) => planner
            .create_table(&name, table, Fields::empty())
            .await
            .map(|_| "CREATE TABLE"),
        Definition::CreateView {
            name,
            existing,
            columns,
            query,
            sql,
        } => create_view(planner, &name, existing, &columns, query, sql)
            .await
            .map(|()| "CREATE VIEW"),
        Definition::CreateIndex {
            name,
            if_not_exists,
            table,
            columns,
        } => index::create(planner, &table, name, &columns, if_not_exists)
            .await
            .map(|()| "CREATE INDEX"),
        Definition::DropIndex {
            name,
            if_exists,
            table,
        } => index::drop(planner, &table, &name, if_exists)
            .await
            .map(|()| "DROP INDEX"),
        Definition::Drop {
            kind,
            name,
            if_exists,
            purge,
        } => {
            let name = name_of(&name, kind, if_exists)?;
            if !if_exists || transaction.kind(&name).lift()?.is_some() {
                match purge {
                    true => transaction.purge(&name).await.lift()?,
                    false => transaction.drop(&name, kind).await.lift()?,
                }
            }
            Ok(match kind {
                Kind::View => "DROP VIEW",
                Kind::Table => "DROP TABLE",
            })
        }
        Definition::Alter {
            kind,
            name,
            if_exists,
            changes,
        } => {
            let name = name_of(&name, kind, if_exists)?;
            match transaction.kind(&name).lift()? {
                None => {}
                Some(found) if found != kind => {
                    return plan_err!("{name} is a {found}, not a {kind}");
                }
                Some(_) => {
                    for change in changes {
                        alter(planner, &name, change).await?;
                    }
                }
            }
            Ok(match kind {
                Kind::View => "ALTER VIEW",
                Kind::Table => "ALTER TABLE",
            })
        }
    }
}

async fn create_view(
    planner: &Planner,
    name: &ObjectName,
    existing: Existing,
    names: &[Ident],
    query: Box<Query>,
    mut sql: String,
) -> Result<()> {
    let name = planner.name(name)?;
    if existing == Existing::Keep && planner.transaction.kind(&name).lift()?.is_some() {
        return Ok(());
    }
    // It is planned as it will be read, so it cannot depend on this session or on itself.
    let namespace = planner
        .own_schema(&ObjectName(Vec::new()))?
        .unwrap_or_else(|| name.namespace.clone());
    let within_view = planner.within_view(&name, namespace.clone())?;
    let plan = within_view.query(query).await?;
    if !plan.get_parameter_names()?.is_empty() {
        return plan_err!("a view cannot have parameters");
    }
    let mut columns = planner.columns_of(&plan)?;
    if !names.is_empty() {
        if names.len() != columns.len() {
            return plan_err!(
                "the view has {} columns, but its query gives {}",
                names.len(),
                columns.len()
            );
        }
        let mut list = names.iter().map(|name| syntax::quoted(&name.value));
        let own = || columns.iter().map(|column| column.name());
        // By name where that is possible, since the columns of a `*` can move.
        sql = if own().all_unique() && own().all(|name| syntax::quoted(name) == *name) {
            let mut items = own()
                .zip(list)
                .map(|(column, name)| format!("\"{column}\" AS {name}"));
            format!("SELECT {} FROM (\n{sql}\n) AS v", items.join(", "))
        } else {
            format!("SELECT * FROM (\n{sql}\n) AS v ({})", list.join(", "))
        };
        columns = columns
            .iter()
            .zip(names)
            .map(|(column, name)| (**column).clone().with_name(&name.value))
            .collect();
    }
    let definition = ViewDefinition {
        sql,
        namespace,
        columns,
    };
    planner
        .transaction
        .create_view(&name, definition, existing == Existing::Replace)
        .await
        .lift()
}
