//! The metadata tables, with the columns that Spark gives them. `pages` is Inlay's own.

mod files;
mod history;
mod pages;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Int32Array, Int64Array, ListArray, MapArray, RecordBatch,
    StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use itertools::Itertools;

use crate::error::invalid;
use crate::types::{UTC, map_type};
use crate::{Error, Result, Version};

/// The names of the metadata tables.
pub const METADATA_TABLES: [&str; 14] = [
    "snapshots",
    "history",
    "refs",
    "files",
    "delete_files",
    "manifests",
    "partitions",
    "pages",
    "data_files",
    "all_files",
    "all_data_files",
    "all_delete_files",
    "all_manifests",
    "metadata_log_entries",
];

/// The columns of a metadata table or of a struct within one, each made from all `rows`.
struct Columns<'a, T> {
    rows: &'a [T],
    made: Vec<(String, ArrayRef)>,
}

impl Version {
    /// The rows of one of the [`METADATA_TABLES`].
    pub async fn inspect(&self, metadata_table: &str) -> Result<RecordBatch> {
        let columns = match metadata_table {
            "snapshots" => history::snapshots(self.table())?,
            "history" => history::history(self.table())?,
            "refs" => history::refs(self.table())?,
            "metadata_log_entries" => history::metadata_log(self.table())?,
            "files" => files::files(self, files::live(self).await?)?,
            "data_files" => files::data_files(self, files::live(self).await?)?,
            "delete_files" => files::delete_files(self, files::live(self).await?)?,
            "all_files" => files::files(self, files::of_all_snapshots(self.table()).await?)?,
            "all_data_files" => {
                files::data_files(self, files::of_all_snapshots(self.table()).await?)?
            }
            "all_delete_files" => {
                files::delete_files(self, files::of_all_snapshots(self.table()).await?)?
            }
            "manifests" => files::manifests(self).await?,
            "all_manifests" => files::all_manifests(self.table()).await?,
            "partitions" => files::partitions(self).await?,
            "pages" => pages::pages(self).await?,
            other => {
                return Err(invalid!("there is no metadata table {other}"));
            }
        };
        Ok(columns.into())
    }
}

impl<'a, T> Columns<'a, T> {
    fn of(rows: &'a [T]) -> Self {
        let made = Vec::new();
        Self { rows, made }
    }

    fn array(mut self, name: &str, values: ArrayRef) -> Self {
        self.made.push((name.to_owned(), values));
        self
    }

    fn column<A: Array + FromIterator<V> + 'static, V>(
        self,
        name: &str,
        of: impl Fn(&'a T) -> V,
    ) -> Self {
        let values = A::from_iter(self.rows.iter().map(of));
        self.array(name, Arc::new(values))
    }

    fn int<V: Into<Option<i32>>>(self, name: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.column::<Int32Array, _>(name, |row| of(row).into())
    }

    fn long<V: Into<Option<i64>>>(self, name: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.column::<Int64Array, _>(name, |row| of(row).into())
    }

    fn flag<V: Into<Option<bool>>>(self, name: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.column::<BooleanArray, _>(name, |row| of(row).into())
    }

    fn text<V: AsRef<str>>(self, name: &str, of: impl Fn(&'a T) -> V) -> Self {
        self.column::<StringArray, _>(name, |row| Some(of(row)))
    }

    /// Takes milliseconds since 1970.
    fn time<V: Into<Option<i64>>>(self, name: &str, of: impl Fn(&'a T) -> V) -> Self {
        let micros = |row| of(row).into()?.checked_mul(1000);
        let times = TimestampMicrosecondArray::from_iter(self.rows.iter().map(micros));
        self.array(name, Arc::new(times.with_timezone(UTC)))
    }

    /// Adds a struct, unless it has no fields.
    fn record(self, name: &str, fields: Self) -> Result<Self> {
        Ok(match fields.made.is_empty() {
            true => self,
            false => self.array(name, Arc::new(fields.finish()?)),
        })
    }

    fn finish(self) -> Result<StructArray> {
        let (fields, arrays): (Vec<_>, _) = (self.made.into_iter())
            .map(|(name, values)| (Field::new(name, values.data_type().clone(), true), values))
            .unzip();
        Ok(StructArray::try_new(fields.into(), arrays, None)?)
    }
}

/// One list for each row, whose elements `build` makes from the items of all rows.
fn lists<T, A: Array + 'static>(
    rows: impl Iterator<Item = Vec<T>>,
    build: impl FnOnce(Vec<T>) -> Result<A>,
) -> Result<ArrayRef> {
    let (offsets, items) = flatten(rows);
    let values = Arc::new(build(items)?);
    let element = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    Ok(Arc::new(ListArray::try_new(
        element, offsets, values, None,
    )?))
}

/// One map for each row, in the order of its keys. `build` makes the keys and the values of all rows.
fn maps<'a, K: Ord + 'a, V: 'a>(
    rows: impl Iterator<Item = &'a HashMap<K, V>>,
    build: impl for<'p> FnOnce(Columns<'p, (&'a K, &'a V)>) -> Columns<'p, (&'a K, &'a V)>,
) -> Result<ArrayRef> {
    let sorted = |map: &'a HashMap<K, V>| map.iter().sorted_by_key(|pair| pair.0).collect();
    let (offsets, pairs) = flatten(rows.map(sorted));
    let (fields, arrays, _) = build(Columns::of(&pairs)).finish()?.into_parts();
    if let DataType::Map(entries, sorted) = map_type((*fields[0]).clone(), (*fields[1]).clone())
        && let DataType::Struct(fields) = entries.data_type()
    {
        let pairs = StructArray::try_new(fields.clone(), arrays, None)?;
        return Ok(Arc::new(MapArray::try_new(
            entries, offsets, pairs, None, sorted,
        )?));
    }
    Err(Error::internal("a map type is not one"))
}

fn flatten<T>(rows: impl Iterator<Item = Vec<T>>) -> (OffsetBuffer<i32>, Vec<T>) {
    let rows: Vec<_> = rows.collect();
    (
        OffsetBuffer::from_lengths(rows.iter().map(Vec::len)),
        rows.into_iter().flatten().collect(),
    )
}
