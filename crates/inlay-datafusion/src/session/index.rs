//! CREATE INDEX, DROP INDEX and SHOW INDEXES.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Ident, ObjectName};
use inlay_iceberg::{Index, IndexStatus, Table};
use itertools::Itertools;

use super::alter::lookup;
use crate::Result;
use crate::error::Lift;
use crate::memory::Part;
use crate::plan::Planner;
use crate::plan::scope::find_by;
use crate::syntax::quoted;

pub(super) async fn create(
    planner: &Planner,
    table: &ObjectName,
    name: Option<Ident>,
    columns: &[Ident],
    if_not_exists: bool,
) -> Result<()> {
    let table = planner.known_table(table).await?;
    let (mut names, mut ids) = (Vec::new(), Vec::new());
    for column in columns {
        let schema = table.metadata().current_schema();
        let field = lookup(schema, std::slice::from_ref(column))?
            .ok_or_else(|| plan_datafusion_err!("{} has no column {column}", table.name()))?;
        names.push(field.name.clone());
        ids.push(field.id);
    }
    let transaction = &planner.transaction;
    transaction.limit_index_memory(Part::Index.share(&planner.state.task_ctx()));
    let name = name.unwrap_or_else(|| Ident::new(format!("{}_idx", names.join("_"))));
    match named(&table, &name)? {
        Some(_) if if_not_exists => Ok(()),
        Some(old) => plan_err!("{} already has an index {}", table.name(), old.name),
        None => (transaction
            .create_index(table.name(), &name.value, ids)
            .await)
            .lift(),
    }
}

pub(super) async fn drop(
    planner: &Planner,
    table: &ObjectName,
    name: &Ident,
    if_exists: bool,
) -> Result<()> {
    let table = planner.known_table(table).await?;
    match named(&table, name)? {
        Some(index) => planner
            .transaction
            .drop_index(table.name(), &index)
            .await
            .lift(),
        None if if_exists => Ok(()),
        None => plan_err!(
            "{} has no index {name}; SHOW INDEXES lists them",
            table.name()
        ),
    }
}

pub(super) async fn show(planner: &Planner, table: &ObjectName) -> Result<RecordBatch> {
    let table = planner.known_table(table).await?;
    let (indexes, mut statuses) = (table.indexes(), Vec::new());
    for index in &indexes {
        statuses.push(table.current().index_status(index).await.lift()?);
    }
    let texts = |of: &dyn Fn(&Index) -> String| {
        Arc::new(StringArray::from_iter_values(indexes.iter().map(of))) as ArrayRef
    };
    let counts = |of: fn(&IndexStatus) -> u64| {
        Arc::new(Int64Array::from_iter_values(
            statuses.iter().map(|s| of(s) as i64),
        )) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("name", texts(&|index| index.name.clone())),
        ("columns", texts(&|index| columns(&table, index))),
        ("keys", counts(|status| status.keys)),
        ("bytes", counts(|status| status.bytes)),
        ("files_covered", counts(|status| status.files_covered)),
        ("files", counts(|status| status.files)),
    ])?)
}

/// The columns of an index, as CREATE INDEX takes them.
pub(super) fn columns(table: &Table, index: &Index) -> String {
    let schema = table.metadata().current_schema();
    let name = |id: &i32| {
        schema
            .name_by_field_id(*id)
            .map_or("(dropped)".into(), quoted)
    };
    index.field_ids.iter().map(name).join(", ")
}

fn named(table: &Table, name: &Ident) -> Result<Option<Index>> {
    Ok(find_by(name, &table.indexes(), |index| &index.name)?.cloned())
}
