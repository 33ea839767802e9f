//! What became of one file, as a row, so that it can come from any thread or machine.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::exec_err;
use inlay_iceberg::{LiveFile, RowMapping};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::placement::{from_bytes, to_bytes};

pub(crate) static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    Arc::new(Schema::new(vec![Field::new(
        "descriptor",
        DataType::LargeBinary,
        false,
    )]))
});

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Descriptor {
    /// The file that leaves the table, by its number in the scan.
    pub(crate) old: Option<u32>,
    pub(crate) new: Option<LiveFile>,
    pub(crate) mapping: RowMapping,
    /// The file whose rows were assigned the values that they had, by that number.
    pub(crate) unchanged: Option<u32>,
    /// The rows that count towards the statement's result.
    pub(crate) rows: u64,
    pub(crate) pages_copied: u64,
    pub(crate) pages_rewritten: u64,
    pub(crate) bytes_copied: u64,
    /// Each cause for which a column was not spliced page by page, with that column.
    pub(crate) fallbacks: Vec<(String, String)>,
    /// Whether it is the last of its task.
    pub(crate) is_last: bool,
}

/// The engine can take a stream that was cut for one that has ended.
pub(crate) fn check_all_came(found: usize, expected: usize) -> Result<()> {
    match found == expected {
        true => Ok(()),
        false => exec_err!(
            "the workers finished {found} of {expected} parts of the work, so nothing was committed"
        ),
    }
}

pub(crate) fn to_rows(descriptors: &[impl Serialize]) -> Result<RecordBatch> {
    let rows = descriptors
        .iter()
        .map(to_bytes)
        .collect::<Result<Vec<_>>>()?;
    Ok(RecordBatch::try_new(
        SCHEMA.clone(),
        vec![Arc::new(LargeBinaryArray::from_iter_values(rows))],
    )?)
}

pub(crate) fn from_rows<T: DeserializeOwned>(rows: &RecordBatch) -> Result<Vec<T>> {
    rows.column(0)
        .as_binary::<i64>()
        .iter()
        .flatten()
        .map(from_bytes)
        .collect()
}
