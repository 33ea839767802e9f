//! The metadata tables, with the columns that Spark gives them. `pages` is Inlay's own.

mod files;
mod history;
mod pages;

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, Int32Array, Int64Array, ListArray, MapArray, RecordBatch, StringArray,
    StructArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};

use crate::types::map_type;
use crate::{Error, Result, Version};

/// The names of the metadata tables.
pub const METADATA_TABLES: [&str; 7] = [
    "snapshots",
    "history",
    "refs",
    "files",
    "manifests",
    "partitions",
    "pages",
];

type Columns = Vec<(String, ArrayRef)>;

impl Version {
    /// The rows of one of the [`METADATA_TABLES`].
    pub async fn inspect(&self, metadata_table: &str) -> Result<RecordBatch> {
        let columns = match metadata_table {
            "snapshots" => history::snapshots(self.table())?,
            "history" => history::history(self.table()),
            "refs" => history::refs(self.table()),
            "files" => files::files(self).await?,
            "manifests" => files::manifests(self).await?,
            "partitions" => files::partitions(self).await?,
            "pages" => pages::pages(self).await?,
            other => {
                return Err(Error::Invalid(format!(
                    "there is no metadata table {other}"
                )));
            }
        };
        Ok(record(columns)?.into())
    }
}

fn named<const N: usize>(columns: [(&str, ArrayRef); N]) -> Columns {
    columns
        .into_iter()
        .map(|(name, values)| (name.to_owned(), values))
        .collect()
}

fn ints<T: Into<Option<i32>>>(values: impl Iterator<Item = T>) -> ArrayRef {
    Arc::new(values.map(Into::into).collect::<Int32Array>())
}

fn longs<T: Into<Option<i64>>>(values: impl Iterator<Item = T>) -> ArrayRef {
    Arc::new(values.map(Into::into).collect::<Int64Array>())
}

fn texts(values: impl Iterator<Item = impl AsRef<str>>) -> ArrayRef {
    Arc::new(values.map(Some).collect::<StringArray>())
}

fn times<T: Into<Option<i64>>>(millis: impl Iterator<Item = T>) -> ArrayRef {
    let micros = millis.map(|millis| millis.into()?.checked_mul(1000));
    Arc::new(
        micros
            .collect::<arrow::array::TimestampMicrosecondArray>()
            .with_timezone(crate::types::UTC),
    )
}

fn record(columns: Columns) -> Result<StructArray> {
    let fields = columns
        .iter()
        .map(|(name, values)| Field::new(name, values.data_type().clone(), true));
    Ok(StructArray::try_new(
        fields.collect(),
        columns.iter().map(|(_, values)| values.clone()).collect(),
        None,
    )?)
}

/// One list for each row, whose elements `build` makes from the items of all rows.
fn lists<T>(
    rows: impl Iterator<Item = Vec<T>>,
    build: impl FnOnce(&[T]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let (offsets, items) = flatten(rows);
    let values = build(&items)?;
    let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        element, offsets, values, None,
    )?))
}

/// Like [`lists`], with keys and values.
fn maps<T>(
    rows: impl Iterator<Item = Vec<T>>,
    build: impl FnOnce(&[T]) -> [ArrayRef; 2],
) -> Result<ArrayRef> {
    let (offsets, items) = flatten(rows);
    let pair = build(&items);
    let [key, value] = pair
        .each_ref()
        .map(|values| Field::new("", values.data_type().clone(), true));
    if let DataType::Map(entries, sorted) = map_type(key, value)
        && let DataType::Struct(fields) = entries.data_type()
    {
        let pairs = StructArray::try_new(fields.clone(), pair.into(), None)?;
        return Ok(Arc::new(MapArray::try_new(
            entries, offsets, pairs, None, sorted,
        )?));
    }
    Err(Error::Internal("a map type is not one".into()))
}

fn flatten<T>(rows: impl Iterator<Item = Vec<T>>) -> (OffsetBuffer<i32>, Vec<T>) {
    let rows: Vec<_> = rows.collect();
    (
        OffsetBuffer::from_lengths(rows.iter().map(Vec::len)),
        rows.into_iter().flatten().collect(),
    )
}
