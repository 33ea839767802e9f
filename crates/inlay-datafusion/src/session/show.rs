//! SHOW and DESCRIBE.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{JoinType, plan_datafusion_err};
use datafusion::prelude::{SessionContext, ident, lit};
use datafusion::sql::sqlparser::ast::ObjectName;
use iceberg::spec::{NullOrder, SortDirection, Transform};
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::types::{Form, arrow_schema, is_uuid};
use inlay_iceberg::{Table, Transaction, View, write_default};
use itertools::Itertools;

use super::{index, procedures};
use crate::Result;
use crate::error::Lift;
use crate::plan::Planner;
use crate::plan::temporary::TEMPORARY;
use crate::scan::provider::IcebergTable;
use crate::semantics::types::spelled;
use crate::syntax::ast::Show;
use crate::syntax::quoted;

pub(super) async fn show(planner: &Planner, what: Show) -> Result<RecordBatch> {
    let transaction = &planner.transaction;
    match what {
        Show::Schemas => {
            let names = transaction.namespaces(true).lift()?;
            rows(["schema_name"], names.into_iter().map(|name| [name]))
        }
        Show::Functions(pattern) => functions(planner, pattern).await,
        Show::Procedures => rows(["procedure_name", "parameters"], procedures::signatures()),
        Show::Tables(only, schema) => {
            if let Some(catalog) = &schema
                && catalog
                    .to_string()
                    .eq_ignore_ascii_case(planner.own_catalog())
                && planner.existing_schema(catalog).is_err()
            {
                let schemas = transaction.namespaces(true).lift()?;
                return tables(
                    schemas.into_iter().map(|schema| (transaction, schema)),
                    only,
                );
            }
            let temporary = planner.temporary.transaction().filter(|_| schema.is_none());
            let schema = schema.unwrap_or(ObjectName(Vec::new()));
            planner.existing_schema(&schema)?;
            let elsewhere = || {
                plan_datafusion_err!(
                    "SHOW lists the catalog {}; see information_schema for others",
                    planner.own_catalog()
                )
            };
            let schema = planner.own_schema(&schema)?.ok_or_else(elsewhere)?;
            let temporary = temporary.map(|own| (own, TEMPORARY.to_owned()));
            tables([(transaction, schema)].into_iter().chain(temporary), only)
        }
        Show::Columns(query) => {
            let plan = planner.analysed(&planner.query(query).await?)?;
            let shows_nanos = IcebergTable::all_in(&plan)?
                .iter()
                .any(|of| of.version.table().has_lineage());
            let columns = plan.schema().fields().iter();
            let columns = columns.map(|field| {
                let is_nullable = if field.is_nullable() { "YES" } else { "NO" };
                [
                    field.name().clone(),
                    spelled(field, shows_nanos),
                    is_nullable.into(),
                ]
            });
            rows(["column_name", "data_type", "is_nullable"], columns)
        }
        Show::Properties(name) => {
            let name = planner.known_name(&name, Kind::Table)?;
            let all = match transaction.kind(&name).lift()? {
                Some(Kind::View) => transaction.view(&name).await.lift()?.properties().clone(),
                _ => (transaction
                    .table(&name)
                    .await
                    .lift()?
                    .metadata()
                    .properties())
                .clone(),
            };
            rows(["key", "value"], all.into_iter().sorted().map(Into::into))
        }
        Show::Indexes(name) => index::show(planner, &name).await,
        Show::Create(name) => {
            let name = planner.known_name(&name, Kind::Table)?;
            let text = match transaction.kind(&name).lift()? {
                Some(Kind::View) => create_view(&name, &transaction.view(&name).await.lift()?)?,
                _ => create_table(&transaction.table(&name).await.lift()?)?,
            };
            rows(["statement"], [[text]])
        }
    }
}

/// DataFusion's list, which has a row for each signature, and a row for each function that it leaves out.
async fn functions(planner: &Planner, pattern: Option<String>) -> Result<RecordBatch> {
    const NAME: &str = "function_name";
    let mut state = (*planner.state).clone();
    state.config_mut().options_mut().catalog.information_schema = true;
    let context = SessionContext::new_with_state(state);
    let typed = context.sql("SHOW FUNCTIONS").await?.cache().await?;
    let all = rows(
        [NAME, "function_type", "description"],
        crate::functions::listing(&planner.state),
    )?;
    let names = typed.clone().select([ident(NAME).alias("typed")])?;
    let others =
        (context.read_batch(all)?).join(names, JoinType::LeftAnti, &[NAME], &["typed"], None)?;
    let wanted = ident(NAME).like(lit(pattern.unwrap_or("%".into())));
    let found = (typed.union_by_name(others)?.filter(wanted)?).sort_by(vec![ident(NAME)])?;
    let (schema, batches) = (found.schema().inner().clone(), found.collect().await?);
    Ok(concat_batches(
        batches.first().map_or(&schema, RecordBatch::schema_ref),
        &batches,
    )?)
}

fn tables<'a>(
    schemas: impl Iterator<Item = (&'a Transaction, String)>,
    only: Option<Kind>,
) -> Result<RecordBatch> {
    let mut all = Vec::new();
    for (transaction, schema) in schemas {
        let mut listed = transaction.list(&schema).lift()?;
        listed.retain(|_, kind| only.is_none_or(|only| only == *kind));
        all.extend(
            (listed.into_iter()).map(|(name, kind)| [schema.clone(), name, kind.to_string()]),
        );
    }
    rows(["schema_name", "table_name", "kind"], all)
}

fn create_view(name: &Name, view: &View) -> Result<String> {
    let (columns, mut head) = (view.schema().as_struct().fields(), full(name));
    if columns.iter().any(|column| column.doc.is_some()) {
        let mut columns = columns.iter().map(|column| match &column.doc {
            Some(doc) => format!("{} COMMENT {}", quoted(&column.name), string(doc)),
            None => quoted(&column.name),
        });
        head += &format!(" ({})", columns.join(", "));
    }
    if !view.properties().is_empty() {
        let pairs = view.properties().iter().sorted();
        let mut pairs = pairs.map(|(key, value)| format!("{} = {}", string(key), string(value)));
        head += &format!(" TBLPROPERTIES ({})", pairs.join(", "));
    }
    Ok(format!("CREATE VIEW {head} AS\n{}", view.sql().lift()?))
}

fn rows<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().collect();
    let columns = names.into_iter().enumerate().map(|(i, name)| {
        let values = StringArray::from_iter_values(rows.iter().map(|row| &row[i]));
        (name, Arc::new(values) as ArrayRef)
    });
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn properties(table: &Table) -> impl Iterator<Item = (&String, &String)> {
    table.metadata().properties().iter().sorted()
}

fn full(name: &Name) -> String {
    format!("{}.{}", quoted(&name.namespace), quoted(&name.name))
}

fn string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn default_clause(value: &ArrayRef, column: &Field) -> Result<String> {
    let text = array_value_to_string(value, 0)?;
    let literal = match value.data_type() {
        _ if is_uuid(column) => {
            string(&uuid::Uuid::parse_str(&text).map_or(text, |id| id.to_string()))
        }
        DataType::Binary | DataType::FixedSizeBinary(_) => format!("X'{text}'"),
        of_type if of_type.is_numeric() || *of_type == DataType::Boolean => text,
        _ => string(&text),
    };
    Ok(format!(" DEFAULT {literal}"))
}

/// The statements that would make an empty table like this one.
fn create_table(table: &Table) -> Result<String> {
    let (metadata, schema) = (table.metadata(), table.metadata().current_schema());
    let arrow = arrow_schema(schema, Form::Queried).lift()?;
    let name = full(table.name());
    let columns = arrow.fields().iter().zip(schema.as_struct().fields());
    let columns = columns.map(|(field, iceberg)| {
        let default = write_default(iceberg)
            .lift()?
            .filter(|_| iceberg.field_type.is_primitive());
        let default = default.map_or(Ok(String::new()), |value| default_clause(&value, field))?;
        let required = if iceberg.required { " NOT NULL" } else { "" };
        let comment = (iceberg.doc.as_deref())
            .map_or(String::new(), |doc| format!(" COMMENT {}", string(doc)));
        let (name, of_type) = (quoted(field.name()), spelled(field, true));
        Ok(format!("  {name} {of_type}{required}{default}{comment}"))
    });
    let key = table.current().primary_key().into_iter();
    let key = key
        .map(|place| quoted(arrow.field(place).name()))
        .join(", ");
    let key = (!key.is_empty()).then(|| Ok(format!("  PRIMARY KEY ({key}) NOT ENFORCED")));
    let columns = columns.chain(key).collect::<Result<Vec<_>>>()?.join(",\n");
    let mut lines = vec![format!(
        "CREATE TABLE {name} (\n{columns}\n)\nUSING iceberg"
    )];

    let term = |source_id, transform| {
        let name = schema.name_by_field_id(source_id).unwrap_or_default();
        let is_top_level = schema.as_struct().field_by_id(source_id).is_some();
        let column = if is_top_level {
            quoted(name)
        } else {
            name.split('.').map(quoted).join(".")
        };
        match transform {
            Transform::Identity => column,
            Transform::Bucket(count) => format!("bucket({count}, {column})"),
            Transform::Truncate(width) => format!("truncate({width}, {column})"),
            other => format!("{other}s({column})"),
        }
    };
    let fields = (metadata.default_partition_spec().fields().iter())
        .filter(|field| field.transform != Transform::Void)
        .map(|field| term(field.source_id, field.transform))
        .join(", ");
    lines.extend((!fields.is_empty()).then(|| format!("PARTITIONED BY ({fields})")));
    let format = table.has_lineage().then_some(("format-version", "3"));
    let pairs = properties(table).map(|(key, value)| (key.as_str(), value.as_str()));
    let pairs = format
        .into_iter()
        .chain(pairs)
        .filter(|(key, _)| !inlay_iceberg::is_record(key))
        .map(|(key, value)| format!("  {} = {}", string(key), string(value)))
        .join(",\n");
    lines.extend((!pairs.is_empty()).then(|| format!("TBLPROPERTIES (\n{pairs}\n)")));

    let mut keys = metadata.default_sort_order().fields.iter().map(|key| {
        let order = match (key.direction, key.null_order) {
            (SortDirection::Ascending, NullOrder::First) => "",
            (SortDirection::Ascending, NullOrder::Last) => " NULLS LAST",
            (SortDirection::Descending, NullOrder::First) => " DESC NULLS FIRST",
            (SortDirection::Descending, NullOrder::Last) => " DESC",
        };
        format!("{}{order}", term(key.source_id, key.transform))
    });
    let keys = keys.join(", ");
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
