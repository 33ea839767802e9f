use std::ops::Range;

use parquet::basic::{Compression, Encoding, PageType};
use parquet::file::metadata::{ColumnChunkMetaData, OffsetIndexBuilder, PageEncodingStats};
use roaring::RoaringTreemap;

use super::statistics::{column_index, statistics, sum_histograms};
use super::{Chunk, Nans};
use crate::bounds::Bounds;
use crate::layout::Leaf;
use crate::page::encode::NewPage;
use crate::page::header::{Header, Kind};
use crate::page::summary::Summary;
use crate::{Result, Segment, Tally};

/// Lines up copied and new pages, and describes the chunk that they make.
#[derive(Debug)]
pub(crate) struct ChunkBuilder<'a> {
    leaf: &'a Leaf,
    codec: Compression,
    pub(crate) totals: Totals,
    dictionary: Option<Segment>,
    pages: Vec<Segment>,
    summaries: Vec<Summary>,
    pub(crate) tally: Tally,
}

/// Sums over page headers. Those of copied pages are not read, so a splice starts from the old
/// footer's sums, takes out the pages that it replaces and adds their successors.
#[derive(Debug, Clone)]
pub(crate) struct Totals {
    cells: i64,
    uncompressed_size: i64,
    /// The pages by type and encoding, unless the old footer does not tell.
    pages: Option<Vec<PageEncodingStats>>,
    /// Every encoding that may be in use.
    encodings: Vec<Encoding>,
}

impl<'a> ChunkBuilder<'a> {
    pub(crate) fn new(leaf: &'a Leaf, codec: Compression, totals: Totals) -> Self {
        let (pages, summaries, tally) = Default::default();
        Self {
            leaf,
            codec,
            totals,
            dictionary: None,
            pages,
            summaries,
            tally,
        }
    }

    pub(crate) fn copy_dictionary(&mut self, range: Range<u64>) {
        self.dictionary = Some(Segment::Copy(range));
    }

    pub(crate) fn write_dictionary(&mut self, page: NewPage) {
        self.totals.add(&page.header, page.uncompressed_size());
        self.dictionary = Some(Segment::Write(page.bytes));
    }

    pub(crate) fn copy_page(&mut self, range: Range<u64>, summary: Summary) {
        self.tally.pages_copied += 1;
        self.pages.push(Segment::Copy(range));
        self.summaries.push(summary);
    }

    pub(crate) fn write_pages(&mut self, pages: Vec<(NewPage, Summary)>) {
        for (page, summary) in pages {
            self.tally.pages_rewritten += 1;
            self.totals.add(&page.header, page.uncompressed_size());
            self.pages.push(Segment::Write(page.bytes));
            self.summaries.push(summary);
        }
    }

    pub(crate) fn finish(self, bloom_filter: Option<Segment>) -> Result<Chunk> {
        let Self {
            leaf,
            summaries,
            totals,
            ..
        } = self;
        let data_offset = self.dictionary.as_ref().map_or(0, Segment::size) as i64;
        let value_bytes: Option<i64> = summaries.iter().map(|page| page.value_bytes).sum();

        let mut offset_index = OffsetIndexBuilder::new();
        let mut size = data_offset;
        for (page, summary) in self.pages.iter().zip(&summaries) {
            offset_index.append_offset_and_size(size, page.size() as i32);
            offset_index.append_row_count(summary.rows as i64);
            offset_index
                .append_unencoded_byte_array_data_bytes(value_bytes.and(summary.value_bytes));
            size += page.size() as i64;
        }

        let bounds = summaries.iter().fold(Bounds::Empty, |all, page| {
            all.union(&page.bounds, leaf.order)
        });
        let nulls = summaries.iter().map(|page| page.nulls).sum();
        let repetition = sum_histograms(summaries.iter().map(|page| &page.repetition_histogram));
        let definition = sum_histograms(summaries.iter().map(|page| &page.definition_histogram));
        let mut metadata = ColumnChunkMetaData::builder(leaf.descriptor.clone())
            .set_compression(self.codec)
            .set_encodings(totals.encodings())
            .set_num_values(totals.cells)
            .set_total_compressed_size(size)
            .set_total_uncompressed_size(totals.uncompressed_size)
            .set_dictionary_page_offset(self.dictionary.is_some().then_some(0))
            .set_data_page_offset(data_offset)
            .set_statistics(statistics(leaf.physical(), &bounds, Some(nulls)))
            .set_unencoded_byte_array_data_bytes(value_bytes)
            .set_repetition_level_histogram(repetition)
            .set_definition_level_histogram(definition);
        if let Some(pages) = totals.pages {
            metadata = metadata.set_page_encoding_stats(pages);
        }

        let nans = |page: &Summary| {
            page.nans.map_or(Nans::UNSEEN, |seen| Nans {
                seen,
                complete: true,
            })
        };
        Ok(Chunk {
            segments: self.dictionary.into_iter().chain(self.pages).collect(),
            rows: summaries.iter().map(|page| page.rows).sum(),
            metadata: metadata.build()?,
            column_index: column_index(leaf, &summaries)?,
            offset_index: Some(offset_index.build()),
            bloom_filter,
            bounds,
            nans: summaries.iter().map(nans).fold(Nans::NONE, Nans::and),
            changed_rows: RoaringTreemap::new(),
            tally: self.tally,
            fallback: None,
        })
    }
}

impl Totals {
    pub(crate) fn new() -> Self {
        Self {
            cells: 0,
            uncompressed_size: 0,
            pages: Some(Vec::new()),
            encodings: Vec::new(),
        }
    }

    pub(crate) fn of(old: &ColumnChunkMetaData) -> Self {
        Self {
            cells: old.num_values(),
            uncompressed_size: old.uncompressed_size(),
            pages: old.page_encoding_stats().cloned(),
            encodings: old.encodings().collect(),
        }
    }

    #[expect(deprecated, reason = "old files use it")]
    pub(crate) fn add(&mut self, header: &Header, uncompressed_size: usize) {
        self.encodings.push(header.encoding);
        if let Kind::DataV1 {
            packed_repetition,
            packed_definition,
        } = header.kind
            && (packed_repetition || packed_definition)
        {
            self.encodings.push(Encoding::BIT_PACKED);
        }
        self.count(header, uncompressed_size, 1);
    }

    pub(crate) fn remove(&mut self, header: &Header, uncompressed_size: usize) {
        self.count(header, uncompressed_size, -1);
    }

    /// Whether these are no more cells than the other's, and no more pages of any kind.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        let is_listed = |ours: &PageEncodingStats| {
            other.pages.iter().flatten().any(|theirs| {
                (theirs.page_type, theirs.encoding) == (ours.page_type, ours.encoding)
                    && theirs.count >= ours.count
            })
        };
        self.cells <= other.cells && self.pages.iter().flatten().all(is_listed)
    }

    fn count(&mut self, header: &Header, uncompressed_size: usize, count: i32) {
        let (page_type, cells) = match header.kind {
            Kind::Dictionary => (PageType::DICTIONARY_PAGE, 0),
            Kind::DataV1 { .. } => (PageType::DATA_PAGE, header.cells),
            Kind::DataV2 { .. } => (PageType::DATA_PAGE_V2, header.cells),
        };
        self.cells = self.cells.saturating_add(i64::from(count) * cells as i64);
        self.uncompressed_size =
            (self.uncompressed_size).saturating_add(i64::from(count) * uncompressed_size as i64);
        let Some(pages) = &mut self.pages else { return };
        let encoding = header.encoding;
        match pages
            .iter_mut()
            .find(|p| (p.page_type, p.encoding) == (page_type, encoding))
        {
            Some(entry) => entry.count = entry.count.saturating_add(count),
            None => pages.push(PageEncodingStats {
                page_type,
                encoding,
                count,
            }),
        }
        pages.retain(|entry| entry.count != 0);
        // The old footer did not list this page. No count is safer than a false one.
        if pages.iter().any(|entry| entry.count < 0) {
            self.pages = None;
        }
    }

    #[expect(deprecated, reason = "old files use it")]
    fn encodings(&self) -> Vec<Encoding> {
        let in_use = |encoding: &Encoding| {
            *encoding == Encoding::BIT_PACKED
                || (self.pages.as_ref()).is_none_or(|p| p.iter().any(|p| p.encoding == *encoding))
        };
        self.encodings
            .iter()
            .copied()
            .filter(in_use)
            .chain([Encoding::RLE])
            .collect()
    }
}
