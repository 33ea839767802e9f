//! The bytes that a file's values take in memory, as its footer tells them.

use std::collections::HashMap;

use arrow::datatypes::Fields;
use inlay_parquet::field_id;
use parquet::basic::Type as Physical;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::{LiveFile, Result, Table};

const MOST_BATCH_ROWS: usize = 8192;
const MOST_BATCH_BYTES: usize = 2 << 20;

impl Table {
    /// About how many bytes a value of each top-level column of a file takes in memory, by field id.
    ///
    /// It is the average of the row group in which the column is widest.
    pub async fn value_bytes(&self, file: &LiveFile) -> Result<HashMap<i32, usize>> {
        Ok(value_bytes(&*self.footer(file).await?))
    }
}

/// The rows in a batch of these columns.
pub(super) fn batch_rows(footer: &ParquetMetaData, columns: &Fields) -> usize {
    let widths = value_bytes(footer);
    let widths = columns
        .iter()
        .filter_map(|field| widths.get(&field_id(field)?));
    let row_bytes = widths.fold(1, |all: usize, bytes| all.saturating_add(*bytes));
    (MOST_BATCH_BYTES / row_bytes).clamp(1, MOST_BATCH_ROWS)
}

fn value_bytes(footer: &ParquetMetaData) -> HashMap<i32, usize> {
    let schema = footer.file_metadata().schema_descr();
    let roots = schema.root_schema().get_fields();
    let mut widest = vec![0; roots.len()];
    for group in footer.row_groups() {
        let mut bytes = vec![0_i64; roots.len()];
        for (leaf, chunk) in (0..schema.num_columns()).zip(group.columns()) {
            let root = &mut bytes[schema.get_column_root_idx(leaf)];
            *root = root.saturating_add(decoded_bytes(chunk));
        }
        for (widest, bytes) in widest.iter_mut().zip(bytes) {
            *widest = (bytes / group.num_rows().max(1)).max(*widest);
        }
    }
    let columns = roots.iter().map(|root| root.get_basic_info()).zip(widest);
    let with_ids = columns.filter(|(root, _)| root.has_id());
    with_ids
        .map(|(root, bytes)| (root.id(), bytes as usize))
        .collect()
}

fn decoded_bytes(chunk: &ColumnChunkMetaData) -> i64 {
    let values = |each: i64| chunk.num_values().saturating_mul(each);
    match chunk.column_type() {
        Physical::BOOLEAN => values(1),
        Physical::INT32 | Physical::FLOAT => values(4),
        Physical::INT64 | Physical::INT96 | Physical::DOUBLE => values(8),
        Physical::FIXED_LEN_BYTE_ARRAY => values(chunk.column_descr().type_length().into()),
        // Older writers give only the encoded size, in which a value of a dictionary counts once.
        Physical::BYTE_ARRAY => (chunk.unencoded_byte_array_data_bytes())
            .unwrap_or(chunk.uncompressed_size())
            .saturating_add(values(16)),
    }
}
