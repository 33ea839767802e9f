//! What became of one file, as a row, so that it can come from any thread or machine.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, RecordBatch, UInt32Array, UInt64Array,
};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type, UInt64Type};
use inlay_iceberg::{LiveFile, Table};

use crate::Result;
use crate::error::Lift;

pub(super) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let counts = ["rows", "pages_copied", "pages_rewritten", "bytes_copied"]
        .map(|name| Field::new(name, DataType::UInt64, false));
    let files = [
        Field::new("old_file", DataType::UInt32, true),
        Field::new("new_file", DataType::Binary, true),
    ];
    Arc::new(Schema::new(
        files.into_iter().chain(counts).collect::<Vec<_>>(),
    ))
});

#[derive(Debug, Default)]
pub(super) struct Descriptor {
    /// The file that leaves the table, by its number in the scan.
    pub(super) old: Option<u32>,
    pub(super) new: Option<LiveFile>,
    /// The rows that count towards the statement's result.
    pub(super) rows: u64,
    pub(super) pages_copied: u64,
    pub(super) pages_rewritten: u64,
    pub(super) bytes_copied: u64,
}

pub(super) fn to_rows(descriptors: &[Descriptor], table: &Table) -> Result<RecordBatch> {
    let new = descriptors.iter().map(|one| {
        one.new
            .as_ref()
            .map(|file| file.to_bytes(table))
            .transpose()
    });
    let counts = |of: fn(&Descriptor) -> u64| {
        Arc::new(UInt64Array::from_iter_values(descriptors.iter().map(of))) as ArrayRef
    };
    let columns: Vec<ArrayRef> = vec![
        Arc::new(
            descriptors
                .iter()
                .map(|one| one.old)
                .collect::<UInt32Array>(),
        ),
        Arc::new(new.collect::<Result<BinaryArray, _>>().lift()?),
        counts(|one| one.rows),
        counts(|one| one.pages_copied),
        counts(|one| one.pages_rewritten),
        counts(|one| one.bytes_copied),
    ];
    Ok(RecordBatch::try_new(SCHEMA.clone(), columns)?)
}

pub(super) fn from_rows(rows: &RecordBatch, table: &Table) -> Result<Vec<Descriptor>> {
    let (old, new) = (
        rows.column(0).as_primitive::<UInt32Type>(),
        rows.column(1).as_binary::<i32>(),
    );
    (0..rows.num_rows())
        .map(|row| {
            let count = |column: usize| rows.column(column).as_primitive::<UInt64Type>().value(row);
            Ok(Descriptor {
                old: old.is_valid(row).then(|| old.value(row)),
                new: new
                    .is_valid(row)
                    .then(|| LiveFile::from_bytes(new.value(row), table))
                    .transpose()
                    .lift()?,
                rows: count(2),
                pages_copied: count(3),
                pages_rewritten: count(4),
                bytes_copied: count(5),
            })
        })
        .collect()
}
