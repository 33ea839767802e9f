//! Arrow's types as Inlay and the libraries of Python each want them.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast_with_options;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::format::DEFAULT_CAST_OPTIONS;
use inlay_iceberg::types::{UTC, as_uuid, is_uuid};

/// For a column of a frame. DuckDB can send a boolean as a byte.
pub(crate) fn imported(field: &FieldRef) -> FieldRef {
    retyped(field, &|own| match own.data_type() {
        DataType::Int8 if own.extension_type_name() == Some("arrow.bool8") => DataType::Boolean,
        DataType::ListView(item) | DataType::LargeListView(item) => DataType::List(item.clone()),
        other => other.clone(),
    })
}

/// For a result. With `is_plain` it has no view types.
pub(crate) fn exported(schema: &Schema, is_plain: bool) -> Schema {
    let of_type = |own: &Field| match own.data_type() {
        DataType::Utf8View if is_plain => DataType::Utf8,
        DataType::BinaryView if is_plain => DataType::Binary,
        DataType::Timestamp(unit, Some(zone)) if **zone == *UTC => {
            DataType::Timestamp(*unit, Some("UTC".into()))
        }
        other => other.clone(),
    };
    Schema::new(Vec::from_iter(
        schema.fields().iter().map(|field| retyped(field, &of_type)),
    ))
}

/// At every depth. Of the metadata only the mark of a UUID stays, since field ids mean nothing outside their table.
fn retyped(field: &FieldRef, of_type: &dyn Fn(&Field) -> DataType) -> FieldRef {
    let within = |field: &FieldRef| retyped(field, of_type);
    let new = match of_type(field) {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(within).collect()),
        DataType::List(item) => DataType::List(within(&item)),
        DataType::LargeList(item) => DataType::LargeList(within(&item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(within(&item), size),
        DataType::Map(entries, is_sorted) => DataType::Map(within(&entries), is_sorted),
        flat => flat,
    };
    let new = Field::new(field.name(), new, field.is_nullable());
    Arc::new(if is_uuid(field) { as_uuid(new) } else { new })
}

/// The rows under such a schema. Only the values whose layout changes are copied.
pub(crate) fn fitted(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let columns = (batch.columns().iter().zip(schema.fields()))
        .map(|(values, to)| cast_with_options(values, to.data_type(), &DEFAULT_CAST_OPTIONS));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_, _>>()?, &options)
}
