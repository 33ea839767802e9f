//! Encodes a whole column chunk from its values.

use parquet::basic::{Encoding, Type as Physical};

use super::Chunk;
use super::bloom::Filters;
use super::builder::{ChunkBuilder, Totals};
use crate::column::cells::Cells;
use crate::column::dictionary::Dictionary;
use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::page::encode::PageEncoder;
use crate::{Result, WriteOptions};

pub(crate) fn encode_chunk(
    leaf: &Leaf,
    cells: Cells<Values>,
    options: &WriteOptions,
) -> Result<Chunk> {
    let WriteOptions {
        compression: codec,
        page_rows,
        page_bytes,
        ..
    } = *options;
    let encoder = PageEncoder {
        leaf,
        codec,
        page_rows,
        page_bytes,
    };
    let mut chunk = ChunkBuilder::new(leaf, codec, Totals::new());
    let dictionary = match leaf.is_delta || options.plain_columns.contains(&leaf.field_id) {
        true => None,
        false => worthwhile_dictionary(leaf, &cells.values, options.dictionary_bytes),
    };

    let mut bloom_filter = None;
    if options.bloom_filters.contains(&leaf.field_id) && leaf.physical() != Physical::BOOLEAN {
        let values = dictionary
            .as_ref()
            .map_or(&cells.values, |(found, _)| found.values());
        bloom_filter = Some(Filters { leaf, options }.of(&[values])?);
    }

    match dictionary {
        Some((dictionary, indices)) => {
            let (values, cells) = (
                dictionary.values(),
                Cells {
                    levels: cells.levels,
                    values: indices,
                },
            );
            chunk.write_dictionary(encoder.dictionary(values, Encoding::PLAIN)?);
            chunk.write_pages(encoder.indexed(&cells, values, Encoding::RLE_DICTIONARY)?);
        }
        None => chunk.write_pages(encoder.plain(&cells)?),
    }
    chunk.finish(bloom_filter)
}

/// A dictionary pays when it fits the limit and holds at most half of the values' bytes.
fn worthwhile_dictionary(
    leaf: &Leaf,
    values: &Values,
    limit: usize,
) -> Option<(Dictionary, Vec<u32>)> {
    if leaf.physical() == Physical::BOOLEAN || values.count() == 0 {
        return None;
    }
    let mut dictionary = Dictionary::new(values.like());
    dictionary.prepare_for(values, values.count());
    let indices = dictionary.intern(values, limit.min(values.plain_size(0..values.count()) / 2))?;
    Some((dictionary, indices))
}
