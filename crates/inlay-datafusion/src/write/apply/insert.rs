//! Writes new rows, grouped by partition and in the table's sort order.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array, new_empty_array};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{NullOrder, SortDirection};
use inlay_iceberg::partition::{Derived, Partitioner};
use inlay_iceberg::{LiveFile, Table, Writer};

use crate::Result;
use crate::error::Lift;
use crate::memory::sort::sorted;
use crate::memory::{Part, for_sorting};

/// Writes rows to new files, and returns those. With `has_lineage` they have its columns after the table's.
pub(super) async fn insert(
    writer: &Writer,
    rows: SendableRecordBatchStream,
    has_lineage: bool,
    context: Arc<TaskContext>,
) -> Result<Vec<LiveFile>> {
    let memory = MemoryConsumer::new("the row groups of new files").register(context.memory_pool());
    let columns: Vec<_> = (0..rows.schema().fields().len()).collect();
    let share = Part::RowGroup.share(&context);
    let mut files = if has_lineage {
        writer.copied_rows(share)
    } else {
        writer.rows(share)
    }
    .lift()?;
    let mut rows = in_table_order(writer.table(), rows, context)?;
    while let Some(batch) = rows.try_next().await? {
        files.write(&batch.project(&columns)?).await.lift()?;
        // The writer keeps to its share by itself, and could not spill.
        memory.resize(files.memory_size());
    }
    files.finish().await.lift()
}

/// The keys to sort by. A sort spills, so any number of partitions fits in the memory limit.
fn sort_keys(table: &Table) -> Result<Vec<(Derived, SortOptions)>> {
    let (metadata, schema) = (table.metadata(), table.metadata().current_schema());
    let partitioner = Partitioner::new(metadata.default_partition_spec(), schema).lift()?;
    let mut keys: Vec<_> = partitioner
        .fields()
        .iter()
        .map(|field| (field.clone(), SortOptions::default()))
        .collect();
    for key in &metadata.default_sort_order().fields {
        let options = SortOptions::new(
            key.direction == SortDirection::Descending,
            key.null_order == NullOrder::First,
        );
        keys.extend(
            Derived::new(schema, key.source_id, key.transform)
                .lift()?
                .map(|derived| (derived, options)),
        );
    }
    Ok(keys)
}

/// The rows sorted, with their keys as further columns. Rows with equal keys keep their order.
pub(crate) fn in_table_order(
    table: &Table,
    rows: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> Result<SendableRecordBatchStream> {
    let (keys, mut fields) = (sort_keys(table)?, rows.schema().fields().to_vec());
    if keys.is_empty() {
        return Ok(rows);
    }
    let mut ordering = Vec::new();
    let mut add_key = |fields: &mut Vec<_>, data_type, options| {
        let name = format!("__inlay_sort_{}", fields.len());
        ordering.push(PhysicalSortExpr::new(
            Arc::new(Column::new(&name, fields.len())),
            options,
        ));
        fields.push(Arc::new(Field::new(name, data_type, true)));
    };
    for (key, options) in &keys {
        let sample = key
            .evaluate(&new_empty_array(fields[key.column()].data_type()))
            .lift()?;
        add_key(&mut fields, sample.data_type().clone(), *options);
    }
    add_key(&mut fields, DataType::UInt64, SortOptions::default());

    let schema = Arc::new(Schema::new(fields));
    let (keyed_schema, mut seen) = (schema.clone(), 0);
    let keyed = rows.map(move |batch| {
        let batch = batch?;
        let derived = keys
            .iter()
            .map(|(key, _)| key.evaluate(batch.column(key.column())).lift());
        let arrival: ArrayRef = Arc::new(UInt64Array::from_iter_values(
            seen..seen + batch.num_rows() as u64,
        ));
        seen += batch.num_rows() as u64;
        let columns = batch
            .columns()
            .iter()
            .cloned()
            .map(Ok)
            .chain(derived)
            .chain([Ok(arrival)]);
        Ok(RecordBatch::try_new(
            keyed_schema.clone(),
            columns.collect::<Result<_>>()?,
        )?)
    });
    let keyed = Box::pin(RecordBatchStreamAdapter::new(schema, keyed));
    let ordering =
        LexOrdering::new(ordering).ok_or_else(|| internal_datafusion_err!("a sort has no key"))?;
    let context = for_sorting(Part::Sort, context);
    sorted(keyed, ordering, context, &Default::default())
}
