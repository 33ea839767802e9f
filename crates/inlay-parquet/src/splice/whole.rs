//! The lower steps of the ladder: encode whole column chunks again.

use arrow::array::{ArrayRef, new_null_array};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use super::edits::GroupEdits;
use super::fetched::Fetched;
use super::patch::LeafEdits;
use crate::chunk::encode::encode_chunk;
use crate::column::cells::{Cells, RowMap};
use crate::column::shred::shred;
use crate::column::values::Values;
use crate::layout::Leaf;
use crate::page::decode::Decoded;
use crate::{Chunk, Error, Layout, Result, WriteOptions, conform};

const BATCH_ROWS: usize = 8192;

/// Reads a top-level column of one row group through Arrow, in the type that it has now.
pub(super) fn read_column(
    old: &ArrowReaderMetadata,
    row_group: usize,
    old_column: Option<usize>,
    layout: &Layout,
    column: usize,
    fetched: Fetched,
) -> Result<Vec<ArrayRef>> {
    let data_type = layout.arrow.field(column).data_type();
    let rows = old.metadata().row_group(row_group).num_rows() as usize;
    let Some(old_column) = old_column else {
        return Ok(vec![new_null_array(data_type, rows)]);
    };
    let pieces = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, old.clone())
        .with_projection(ProjectionMask::roots(old.parquet_schema(), [old_column]))
        .with_row_groups(vec![row_group])
        .with_batch_size(BATCH_ROWS)
        .build()?
        .map(|batch| conform(batch?.column(0), data_type))
        .collect::<Result<Vec<_>>>()?;
    if pieces.iter().map(|piece| piece.len()).sum::<usize>() != rows {
        return Err(Error::damaged(
            "the pages do not hold the rows that the footer says",
        ));
    }
    Ok(pieces)
}

pub(super) fn rewrite_column(
    layout: &Layout,
    column: usize,
    old: &[ArrayRef],
    edits: &GroupEdits,
) -> Result<Vec<Chunk>> {
    (layout.leaves[layout.leaves_of(column)].iter())
        .map(|leaf| {
            rewrite_chunk(
                leaf,
                shred(leaf, old)?,
                &LeafEdits::new(leaf, edits)?,
                &layout.options,
            )
        })
        .collect()
}

pub(super) fn rewrite_chunk(
    leaf: &Leaf,
    old: Cells<Values>,
    edits: &LeafEdits<'_>,
    options: &WriteOptions,
) -> Result<Chunk> {
    let (map, no_dictionary) = (RowMap::new(&old.levels, leaf), Values::new(leaf.width));
    let old = Decoded::Plain(old);
    let patch = edits.compare(&old, &map, 0, &no_dictionary);
    let mut cells = old.into_plain(&no_dictionary);
    if !patch.is_empty() {
        cells = patch.apply(leaf, &cells, &map, &patch.incoming);
    }
    let mut chunk = encode_chunk(leaf, cells, options)?;
    chunk.updated = patch.has_updates();
    chunk.tally.chunks_rewritten = 1;
    Ok(chunk)
}
