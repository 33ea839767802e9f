//! SHOW and DESCRIBE.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::common::plan_datafusion_err;
use datafusion::sql::sqlparser::ast::ObjectName;
use iceberg::spec::{NullOrder, SortDirection, Transform};
use inlay_iceberg::Table;
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::types::{Form, arrow_schema};

use super::{index, procedures};
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::semantics::types::sql_type;
use crate::syntax::ast::Show;
use crate::syntax::quoted;

pub(super) async fn show(planner: &Planner, what: Show) -> Result<RecordBatch> {
    let transaction = &planner.transaction;
    match what {
        Show::Schemas => rows(
            ["schema_name"],
            transaction
                .namespaces(true)
                .lift()?
                .into_iter()
                .map(|name| [name]),
        ),
        Show::Procedures => rows(["procedure_name", "parameters"], procedures::signatures()),
        Show::Tables(only, schema) => {
            let schema = schema.unwrap_or(ObjectName(Vec::new()));
            planner.existing_schema(&schema)?;
            let elsewhere = || {
                plan_datafusion_err!(
                    "SHOW lists the catalog {}; see information_schema for others",
                    transaction.warehouse().name()
                )
            };
            let schema = planner.own_schema(&schema)?.ok_or_else(elsewhere)?;
            let listed = transaction
                .list(&schema)
                .lift()?
                .into_iter()
                .filter(|(_, kind)| only.is_none_or(|only| only == *kind));
            rows(
                ["schema_name", "table_name", "kind"],
                listed.map(|(name, kind)| [schema.clone(), name, kind.to_string()]),
            )
        }
        Show::Columns(query) => {
            let plan = planner.analysed(&planner.query(query).await?)?;
            let columns = plan.schema().fields().iter();
            let columns = columns.map(|field| {
                [
                    field.name().clone(),
                    sql_type(field),
                    if field.is_nullable() { "YES" } else { "NO" }.into(),
                ]
            });
            rows(["column_name", "data_type", "is_nullable"], columns)
        }
        Show::Properties(name) => {
            let table = transaction
                .table(&planner.known_name(&name, Kind::Table)?)
                .await
                .lift()?;
            rows(
                ["key", "value"],
                properties(&table)
                    .into_iter()
                    .map(|(key, value)| [key.clone(), value.clone()]),
            )
        }
        Show::Indexes(name) => index::show(planner, &name).await,
        Show::Create(name) => {
            let name = planner.known_name(&name, Kind::Table)?;
            let text = match transaction.kind(&name).lift()? {
                Some(Kind::View) => format!(
                    "CREATE VIEW {} AS\n{}",
                    full(&name),
                    transaction.view(&name).await.lift()?.sql().lift()?
                ),
                _ => create_table(&transaction.table(&name).await.lift()?)?,
            };
            rows(["statement"], [[text]])
        }
    }
}

fn rows<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().collect();
    let column = |i: usize| {
        Arc::new(StringArray::from_iter_values(
            rows.iter().map(|row| &row[i]),
        )) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter(
        names
            .into_iter()
            .enumerate()
            .map(|(i, name)| (name, column(i))),
    )?)
}

fn properties(table: &Table) -> BTreeMap<&String, &String> {
    table.metadata().properties().iter().collect()
}

fn full(name: &Name) -> String {
    format!("{}.{}", quoted(&name.namespace), quoted(&name.name))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// The statements that would make an empty table like this one.
fn create_table(table: &Table) -> Result<String> {
    let (metadata, schema) = (table.metadata(), table.metadata().current_schema());
    let arrow = arrow_schema(schema, Form::Queried).lift()?;
    let columns = arrow
        .fields()
        .iter()
        .zip(schema.as_struct().fields())
        .map(|(field, iceberg)| {
            let required = if iceberg.required { " NOT NULL" } else { "" };
            let comment = iceberg
                .doc
                .as_deref()
                .map(|doc| format!(" COMMENT {}", string(doc)))
                .unwrap_or_default();
            format!(
                "  {} {}{required}{comment}",
                quoted(field.name()),
                sql_type(field)
            )
        });
    let mut lines = vec![format!(
        "CREATE TABLE {} (\n{}\n)\nUSING iceberg",
        full(table.name()),
        columns.collect::<Vec<_>>().join(",\n")
    )];

    let term = |source_id, transform| {
        let name = schema.name_by_field_id(source_id).unwrap_or_default();
        let is_top_level = schema.as_struct().field_by_id(source_id).is_some();
        let column = if is_top_level {
            quoted(name)
        } else {
            name.split('.').map(quoted).collect::<Vec<_>>().join(".")
        };
        match transform {
            Transform::Identity => column,
            Transform::Bucket(count) => format!("bucket({count}, {column})"),
            Transform::Truncate(width) => format!("truncate({width}, {column})"),
            other => format!("{other}s({column})"),
        }
    };
    let fields = metadata
        .default_partition_spec()
        .fields()
        .iter()
        .filter(|field| field.transform != Transform::Void);
    let fields: Vec<_> = fields
        .map(|field| term(field.source_id, field.transform))
        .collect();
    lines.extend((!fields.is_empty()).then(|| format!("PARTITIONED BY ({})", fields.join(", "))));
    let pairs: Vec<_> = properties(table)
        .into_iter()
        .filter(|(key, _)| !inlay_iceberg::is_record(key))
        .map(|(key, value)| format!("  {} = {}", string(key), string(value)))
        .collect();
    lines.extend((!pairs.is_empty()).then(|| format!("TBLPROPERTIES (\n{}\n)", pairs.join(",\n"))));

    let keys = metadata.default_sort_order().fields.iter().map(|key| {
        let order = match (key.direction, key.null_order) {
            (SortDirection::Ascending, NullOrder::First) => "",
            (SortDirection::Ascending, NullOrder::Last) => " NULLS LAST",
            (SortDirection::Descending, NullOrder::First) => " DESC NULLS FIRST",
            (SortDirection::Descending, NullOrder::Last) => " DESC",
        };
        format!("{}{order}", term(key.source_id, key.transform))
    });
    let (name, keys) = (full(table.name()), keys.collect::<Vec<_>>().join(", "));
    let mut statements = vec![lines.join("\n")];
    if !keys.is_empty() {
        statements.push(format!("ALTER TABLE {name} WRITE ORDERED BY {keys}"));
    }
    for index in table.indexes() {
        let (own, columns) = (quoted(&index.name), index::columns(table, &index));
        statements.push(format!("CREATE INDEX {own} ON {name} ({columns})"));
    }
    Ok(statements.join(";\n"))
}
