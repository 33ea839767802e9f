//! What the old footer and page index say about one column chunk.

use std::ops::Range;

use parquet::basic::PageType;
use parquet::data_type::AsBytes;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::page_index::offset_index::{OffsetIndexMetaData, PageLocation};
use roaring::RoaringTreemap;

use super::{Chunk, Nans};
use crate::bounds::{Bound, Bounds, Order};
use crate::layout::Leaf;
use crate::page::summary::Summary;
use crate::{Error, Result, Segment, Tally};

#[derive(Debug)]
pub(crate) struct OldChunk<'a> {
    pub(crate) metadata: &'a ColumnChunkMetaData,
    pub(crate) range: Range<u64>,
    pub(crate) rows: usize,
    offset_index: Option<&'a OffsetIndexMetaData>,
    pub(crate) column_index: &'a ColumnIndexMetaData,
    written_by_us: bool,
    /// Whether its writer is known to begin every page that has a page index with a new row.
    keeps_rows_whole: bool,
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
        let metadata = (group.columns().get(column))
            .ok_or_else(|| Error::damaged("a row group lacks a column"))?;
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
        if !(0..=metadata.num_values()).contains(&group.num_rows()) {
            return Err(Error::damaged("a column chunk has fewer values than rows"));
        }
        let range = start as u64..start as u64 + size as u64;
        let offset_index = (footer.offset_index()).and_then(|all| all.get(row_group)?.get(column));
        let mut pages = offset_index
            .into_iter()
            .flat_map(|index| index.page_locations());
        if !pages.all(|page| range.contains(&(page.offset as u64))) {
            return Err(Error::damaged(
                "the offset index leads out of a column chunk",
            ));
        }
        let created_by = footer.file_metadata().created_by().unwrap_or_default();
        Ok(Self {
            metadata,
            range,
            rows: group.num_rows() as usize,
            offset_index,
            column_index: (footer
                .column_index()
                .and_then(|all| all.get(row_group)?.get(column)))
            .unwrap_or(&ColumnIndexMetaData::NONE),
            written_by_us: written_by_us(footer),
            keeps_rows_whole: written_by_us(footer) || created_by.starts_with("parquet-mr"),
        })
    }

    pub(crate) fn cells(&self) -> usize {
        self.metadata.num_values() as usize
    }

    pub(crate) fn locations(&self) -> Option<&[PageLocation]> {
        Some(self.offset_index?.page_locations())
    }

    /// The number and the size of the data page that the offset index has at this offset.
    pub(crate) fn page_at(&self, offset: u64) -> Option<(usize, usize)> {
        let pages = self.locations()?;
        let number = pages
            .binary_search_by_key(&offset, |page| page.offset as u64)
            .ok()?;
        Some((number, pages[number].compressed_page_size as usize))
    }

    /// The cells of a data page, if the page index tells.
    pub(crate) fn indexed_cells(&self, page: usize) -> Option<usize> {
        let pages = self.locations()?;
        let cells = if self.metadata.column_descr().max_rep_level() == 0 {
            let end = pages
                .get(page + 1)
                .map_or(self.rows as i64, |next| next.first_row_index);
            end.checked_sub(pages.get(page)?.first_row_index)?
        } else {
            let index =
                Some(self.column_index).filter(|index| index.get_boundary_order().is_some())?;
            let counts = (index.num_pages() > page as u64)
                .then(|| index.repetition_level_histogram(page))??;
            counts
                .iter()
                .try_fold(0i64, |sum, count| sum.checked_add(*count))?
        };
        cells.try_into().ok()
    }

    /// The data pages, if the page index tells enough to copy any of them without reading it.
    pub(crate) fn indexed_pages(&self) -> Option<Vec<OldPage>> {
        if self.metadata.column_descr().max_rep_level() > 0 && !self.keeps_rows_whole {
            return None;
        }
        let locations = self.locations()?;
        let nulls = self.column_index.null_counts()?;
        if nulls.len() != locations.len()
            || nulls.iter().any(|&count| count as usize > self.cells())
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

    /// A filter that was not measured is left out of the new file, which costs speed and never a row.
    pub(crate) fn bloom_filter(&self) -> Option<Range<u64>> {
        let start = u64::try_from(self.metadata.bloom_filter_offset()?).ok()?;
        Some(start..start + u64::try_from(self.metadata.bloom_filter_length()?).ok()?)
    }

    pub(crate) fn bounds(&self, leaf: &Leaf) -> Bounds {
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
        let data_offset = from.data_page_offset().clamp(start, old.range.end as i64) - start;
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
            changed_rows: RoaringTreemap::new(),
            fallback: None,
            tally: Tally {
                pages_copied,
                ..Tally::default()
            },
        })
    }
}

/// Begins the `created_by` of each file that this crate writes from rows.
pub(crate) const CREATED_BY_PREFIX: &str = "inlay version ";

pub(crate) fn written_by_us(footer: &ParquetMetaData) -> bool {
    (footer.file_metadata().created_by()).is_some_and(|name| name.starts_with(CREATED_BY_PREFIX))
}

/// Old writers let NaN into bounds, which then say nothing.
fn known(min: Bound, max: Bound, order: Order) -> Bounds {
    if order.is_nan(&min.value) || order.is_nan(&max.value) {
        return Bounds::Unknown;
    }
    Bounds::Known { min, max }
}

pub(crate) fn page_range(index: &ColumnIndexMetaData, page: usize) -> Option<(&[u8], &[u8])> {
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
