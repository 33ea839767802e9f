//! The lower steps of the ladder: encode whole column chunks again.

use arrow::array::ArrayRef;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::File;
use super::edits::GroupEdits;
use super::patch::LeafEdits;
use crate::chunk::encode::encode_chunk;
use crate::column::cells::{Cells, RowMap};
use crate::column::shred::shred;
use crate::column::values::Values;
use crate::fetched::Fetched;
use crate::layout::Leaf;
use crate::page::decode::Decoded;
use crate::{Chunk, Fallback, Layout, Result, WriteOptions};

const BATCH_ROWS: usize = 8192;

/// Reads a top-level column of one row group through Arrow, in the type that it has now.
pub(super) fn read_column(
    file: &File,
    row_group: usize,
    old_column: Option<usize>,
    column: usize,
    fetched: Fetched,
) -> Result<Vec<ArrayRef>> {
    let (old, field) = (&file.old, file.layout.arrow.field(column));
    let first = file.chunk(row_group, 0)?;
    let Some(old_column) = old_column else {
        return Ok(vec![file.constants.column(field, first.rows)?]);
    };
    let pieces = ParquetRecordBatchReaderBuilder::new_with_metadata(fetched, old.clone())
        .with_projection(ProjectionMask::roots(old.parquet_schema(), [old_column]))
        .with_row_groups(vec![row_group])
        .with_batch_size(BATCH_ROWS)
        .build()?
        .map(|batch| file.constants.conform(batch?.column(0), field.data_type()))
        .collect::<Result<Vec<_>>>()?;
    first.check_rows(pieces.iter().map(|piece| piece.len()).sum())?;
    Ok(pieces)
}

pub(super) fn rewrite_column(
    layout: &Layout,
    column: usize,
    old: &[ArrayRef],
    edits: &GroupEdits,
    fallback: Fallback,
) -> Result<Vec<Chunk>> {
    let updates = edits.updates(layout, column)?;
    (layout.leaves[layout.leaves_of(column)].iter())
        .map(|leaf| {
            rewrite_chunk(
                leaf,
                shred(leaf, old)?,
                &LeafEdits::new(leaf, edits, &updates)?,
                &layout.options,
                fallback,
            )
        })
        .collect()
}

pub(super) fn rewrite_chunk(
    leaf: &Leaf,
    old: Cells<Values>,
    edits: &LeafEdits<'_>,
    options: &WriteOptions,
    fallback: Fallback,
) -> Result<Chunk> {
    let (map, no_dictionary) = (RowMap::new(&old.levels, leaf), Values::new(leaf.width));
    let old = Decoded::Plain(old);
    let patch = edits.compare(&old, &map, 0, &no_dictionary);
    let mut cells = old.into_plain(&no_dictionary);
    if !patch.is_empty() {
        cells = patch.apply(leaf, &cells, &map, &patch.incoming);
    }
    let mut chunk = encode_chunk(leaf, cells, options)?;
    chunk.changed_rows = patch.changed_rows();
    chunk.tally.chunks_rewritten = 1;
    chunk.fallback = Some(fallback);
    Ok(chunk)
}
