//! CREATE, DROP and ALTER.

use datafusion::arrow::datatypes::Fields;
use datafusion::catalog::information_schema::INFORMATION_SCHEMA;
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::ObjectName;
use inlay_iceberg::catalog::Kind;

use super::alter::alter;
use super::{drop, index, views};
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::syntax::ast::{Alter, Definition};

pub(super) fn is_ours(planner: &Planner, definition: &Definition) -> Result<bool> {
    use Definition as D;
    match definition {
        D::CreateSchema { name, .. } | D::DropSchema { name, .. } => {
            Ok(planner.own_schema(name)?.is_some())
        }
        D::CreateTable(name, _)
        | D::CreateView(name, _)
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
        Definition::DropSchema {
            name,
            if_exists,
            cascade,
        } => {
            let name = schema(&name)?;
            if !if_exists || transaction.has_namespace(&name).lift()? {
                drop::schema(planner, &name, cascade).await?;
            }
            Ok("DROP SCHEMA")
        }
        Definition::CreateTable(name, table) => planner
            .create_table(&name, table, Fields::empty())
            .await
            .map(|_| "CREATE TABLE"),
        Definition::CreateView(name, view) => views::create(planner, &name, view)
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
            dependents,
        } => {
            let name = name_of(&name, kind, if_exists)?;
            if !if_exists || transaction.kind(&name).lift()?.is_some() {
                drop::views_on(planner, &name, dependents).await?;
                match purge || planner.is_temporary() && kind == Kind::Table {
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
                        match (kind, change) {
                            (
                                Kind::View,
                                change @ (Alter::SetProperties(_) | Alter::UnsetProperties { .. }),
                            ) => views::alter(planner, &name, change).await?,
                            (_, change) => alter(planner, &name, change).await?,
                        }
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
