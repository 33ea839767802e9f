//! What the old footer and page index say about one column chunk.

use std::ops::Range;

use parquet::basic::PageType;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::{Chunk, Nans};
use crate::assemble::CREATED_BY_PREFIX;
use crate::column::bounds::{Bound, Bounds, Order};
use crate::layout::Leaf;
use crate::page::summary::Summary;
use crate::{Error, Result, Segment, Tally};

#[derive(Debug)]
pub(crate) struct OldChunk<'a> {
    pub(crate) metadata: &'a ColumnChunkMetaData,
    pub(crate) range: Range<u64>,
    pub(crate) rows: usize,
    offset_index: Option<&'a OffsetIndexMetaData>,
    column_index: &'a ColumnIndexMetaData,
    written_by_us: bool,
}

/// A data page of the old file.
#[derive(Debug)]
pub(crate) struct OldPage {
    pub(crate) range: Range<u64>,
    /// Its rows, counted from the start of the row group.
    pub(crate) rows: Range<usize>,
}

impl<'a> OldChunk<'a> {
    pub(crate) fn new(
        footer: &'a ParquetMetaData,
        row_group: usize,
        column: usize,
    ) -> Result<Self> {
        let group = footer.row_group(row_group);
        let metadata = group.column(column);
        // Writers give 0 for a page that is absent, and some never give the dictionary's offset.
        let offsets = [
            metadata.dictionary_page_offset(),
            Some(metadata.data_page_offset()),
        ];
        let start = offsets
            .into_iter()
            .flatten()
            .filter(|&offset| offset > 0)
            .min();
        let (Some(start), size @ 1..) = (start, metadata.compressed_size()) else {
            return Err(Error::damaged("a column chunk has no place in the file"));
        };
        let created_by = footer.file_metadata().created_by().unwrap_or_default();
        Ok(Self {
            metadata,
            range: start as u64..start as u64 + size as u64,
            rows: group.num_rows() as usize,
            offset_index: footer
                .offset_index()
                .and_then(|all| all.get(row_group)?.get(column)),
            column_index: (footer
                .column_index()
                .and_then(|all| all.get(row_group)?.get(column)))
            .unwrap_or(&ColumnIndexMetaData::NONE),
            written_by_us: created_by.starts_with(CREATED_BY_PREFIX),
        })
    }

    /// The data pages, if the page index tells enough to copy any of them without reading it.
    pub(crate) fn indexed_pages(&self) -> Option<Vec<OldPage>> {
        let locations = self.offset_index?.page_locations();
        let nulls = self.column_index.null_counts()?;
        if nulls.len() != locations.len()
            || nulls.iter().any(|&count| count < 0)
            || self.column_index.num_pages() != locations.len() as u64
        {
            return None;
        }
        let ends = locations
            .iter()
            .skip(1)
            .map(|page| page.first_row_index as usize);
        let pages: Vec<_> = (locations.iter().zip(ends.chain([self.rows])))
            .map(|(page, end)| {
                let start = page.offset as u64;
                let range = start..start.saturating_add(page.compressed_page_size as u64);
                OldPage {
                    range,
                    rows: page.first_row_index as usize..end,
                }
            })
            .collect();
        let (first, last) = (pages.first()?, pages.last()?);
        let tiles = pages
            .windows(2)
            .all(|pair| pair[0].range.end == pair[1].range.start)
            && pages
                .iter()
                .all(|page| !page.rows.is_empty() && !page.range.is_empty())
            && (first.rows.start, last.range.end) == (0, self.range.end)
            && first.range.start >= self.range.start;
        tiles.then_some(pages)
    }

    /// What the page index says of one of the [`indexed_pages`](Self::indexed_pages).
    pub(crate) fn summary(&self, leaf: &Leaf, page: usize, rows: usize) -> Summary {
        let index = self.column_index;
        let chunk = self.bounds(leaf);
        let bound = |value: &[u8], of_chunk: Option<&Bound>| {
            let exact = match of_chunk {
                Some(of_chunk) if of_chunk.value == value => of_chunk.exact,
                _ => self.written_by_us && leaf.order.is_uncut(value),
            };
            Bound {
                value: value.to_vec(),
                exact,
            }
        };
        let (chunk_min, chunk_max) = match &chunk {
            Bounds::Known { min, max } => (Some(min), Some(max)),
            _ => (None, None),
        };
        let histogram = |counts: Option<&[i64]>, max: u8| {
            counts
                .filter(|c| max > 0 && c.len() == usize::from(max) + 1)
                .map(<[i64]>::to_vec)
        };
        let definition_histogram =
            histogram(index.definition_level_histogram(page), leaf.max_definition);
        let nulls = index.null_count(page).unwrap_or_default() as u64;
        // Some writers call a page null if it has as many nulls as rows, which is wrong for lists.
        let has_no_value = match &definition_histogram {
            Some(counts) => counts.last() == Some(&0),
            None => leaf.max_repetition == 0 && nulls == rows as u64,
        };
        let bounds = match page_range(index, page) {
            Some((min, max)) => known(bound(min, chunk_min), bound(max, chunk_max), leaf.order),
            None if has_no_value => Bounds::Empty,
            None => Bounds::Unknown,
        };
        let value_bytes = self
            .offset_index
            .and_then(|i| i.unencoded_byte_array_data_bytes());
        Summary {
            rows,
            nulls,
            bounds,
            nans: None,
            repetition_histogram: histogram(
                index.repetition_level_histogram(page),
                leaf.max_repetition,
            ),
            definition_histogram,
            value_bytes: value_bytes.and_then(|bytes| bytes.get(page).copied()),
        }
    }

    /// A filter of unknown length is left out of the new file, which costs speed and never a row.
    pub(crate) fn bloom_filter(&self) -> Option<Range<u64>> {
        let start = u64::try_from(self.metadata.bloom_filter_offset()?).ok()?;
        Some(start..start + u64::try_from(self.metadata.bloom_filter_length()?).ok()?)
    }

    fn bounds(&self, leaf: &Leaf) -> Bounds {
        let Some(statistics) = self.metadata.statistics() else {
            return Bounds::Unknown;
        };
        // The deprecated fields compare bytes as signed numbers.
        let is_number = matches!(
            leaf.order,
            Order::Int32 | Order::Int64 | Order::Float | Order::Double
        );
        let usable = is_number || !statistics.is_min_max_deprecated();
        match (statistics.min_bytes_opt(), statistics.max_bytes_opt()) {
            (Some(min), Some(max)) if usable => known(
                Bound {
                    value: min.to_vec(),
                    exact: statistics.min_is_exact(),
                },
                Bound {
                    value: max.to_vec(),
                    exact: statistics.max_is_exact(),
                },
                leaf.order,
            ),
            _ if statistics.null_count_opt() == Some(self.metadata.num_values() as u64) => {
                Bounds::Empty
            }
            _ => Bounds::Unknown,
        }
    }
}

impl Chunk {
    /// The old chunk as it is, under the name that `leaf` has now.
    pub(crate) fn copied(old: &OldChunk<'_>, leaf: &Leaf) -> Result<Self> {
        let (from, start) = (old.metadata, old.range.start as i64);
        let data_offset = (from.data_page_offset() - start).max(0);
        let mut metadata = ColumnChunkMetaData::builder(leaf.descriptor.clone())
            .set_compression(from.compression())
            .set_encodings_mask(*from.encodings_mask())
            .set_num_values(from.num_values())
            .set_total_compressed_size(from.compressed_size())
            .set_total_uncompressed_size(from.uncompressed_size())
            .set_dictionary_page_offset(
                from.dictionary_page_offset()
                    .filter(|&at| at == start)
                    .map(|_| 0),
            )
            .set_data_page_offset(data_offset)
            .set_unencoded_byte_array_data_bytes(from.unencoded_byte_array_data_bytes())
            .set_repetition_level_histogram(from.repetition_level_histogram().cloned())
            .set_definition_level_histogram(from.definition_level_histogram().cloned());
        if let Some(statistics) = from.statistics() {
            metadata = metadata.set_statistics(statistics.clone());
        }
        let mut pages_copied = 1;
        if let Some(pages) = from.page_encoding_stats() {
            metadata = metadata.set_page_encoding_stats(pages.clone());
            let data = pages
                .iter()
                .filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
            pages_copied = data.map(|pages| pages.count.max(0) as u64).sum();
        }
        let mut offset_index = old.offset_index.cloned();
        if let Some(index) = &mut offset_index {
            index
                .page_locations
                .iter_mut()
                .for_each(|page| page.offset -= start);
            pages_copied = index.page_locations.len() as u64;
        }
        Ok(Self {
            segments: vec![Segment::Copy(old.range.clone())],
            rows: old.rows,
            metadata: metadata.build()?,
            column_index: old.column_index.clone(),
            offset_index,
            bloom_filter: old.bloom_filter().map(Segment::Copy),
            bounds: old.bounds(leaf),
            nans: Nans::UNSEEN,
            updated: false,
            tally: Tally {
                pages_copied,
                ..Tally::default()
            },
        })
    }
}

/// Old writers let NaN into bounds, which then say nothing.
fn known(min: Bound, max: Bound, order: Order) -> Bounds {
    if order.is_nan(&min.value) || order.is_nan(&max.value) {
        return Bounds::Unknown;
    }
    Bounds::Known { min, max }
}

fn page_range(index: &ColumnIndexMetaData, page: usize) -> Option<(&[u8], &[u8])> {
    macro_rules! of {
        ($index:expr) => {
            Some((
                $index.min_value(page)?.as_bytes(),
                $index.max_value(page)?.as_bytes(),
            ))
        };
    }
    match index {
        ColumnIndexMetaData::BOOLEAN(index) => of!(index),
        ColumnIndexMetaData::INT32(index) => of!(index),
        ColumnIndexMetaData::INT64(index) => of!(index),
        ColumnIndexMetaData::FLOAT(index) => of!(index),
        ColumnIndexMetaData::DOUBLE(index) => of!(index),
        ColumnIndexMetaData::BYTE_ARRAY(index)
        | ColumnIndexMetaData::FIXED_LEN_BYTE_ARRAY(index) => of!(index),
        ColumnIndexMetaData::INT96(_) | ColumnIndexMetaData::NONE => None,
    }
}
