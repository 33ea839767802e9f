//! Decodes every page of a file, and compares all that describes it with what it holds.

use std::ops::{AddAssign, Range};
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::page_index::offset_index::PageLocation;

use super::check_headers;
use crate::bounds::{Bounds, Order};
use crate::chunk::old::{OldChunk, page_range};
use crate::chunk::walk::Pages;
use crate::column::cells::Cells;
use crate::column::values::{Store, Values};
use crate::fetched::Fetched;
use crate::layout::{Leaf, is_unsigned};
use crate::page::codec::is_usable;
use crate::{Error, Result};

/// The check of one column chunk. Like a [`Job`](crate::Job), it asks for bytes and runs anywhere.
#[derive(Debug)]
pub struct Audit {
    footer: Arc<ParquetMetaData>,
    row_group: usize,
    column: usize,
    ranges: Vec<Range<u64>>,
}

/// What an audit found in order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Audited {
    /// The data pages.
    pub pages: u64,
    /// Those that have a CRC. Damage to any other page shows only if it breaks the page.
    pub pages_with_checksum: u64,
}

impl AddAssign for Audited {
    fn add_assign(&mut self, other: Self) {
        self.pages += other.pages;
        self.pages_with_checksum += other.pages_with_checksum;
    }
}

impl Audit {
    /// The checks of all chunks of a file.
    pub fn of(footer: &Arc<ParquetMetaData>) -> Result<Vec<Self>> {
        let mut audits = Vec::new();
        for (row_group, group) in footer.row_groups().iter().enumerate() {
            for column in (0..group.num_columns()).filter(|_| group.num_rows() != 0) {
                let chunk = OldChunk::new(footer, row_group, column)?;
                audits.push(Self {
                    footer: footer.clone(),
                    row_group,
                    column,
                    ranges: [chunk.range.clone()]
                        .into_iter()
                        .chain(chunk.bloom_filter())
                        .collect(),
                });
            }
        }
        Ok(audits)
    }

    /// The ranges of the file that [`Audit::run`] needs.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// Checks CRCs, counts, bounds, the page index and the bloom filter. The error names the fault.
    pub fn run(self, bytes: Vec<Bytes>) -> Result<Audited> {
        let fetched = Fetched::new(self.ranges, bytes)?;
        let chunk = OldChunk::new(&self.footer, self.row_group, self.column)?;
        let leaf = Leaf::of_file(&self.footer, self.column)?;
        let bytes = fetched.get(&chunk.range)?;
        check_headers(&self.footer, &chunk.range, &bytes)?;
        let audit = || {
            let pages = chunk.walk(&bytes)?;
            (pages.dictionary.iter().chain(&pages.data)).try_for_each(|(_, page)| page.verify())?;
            if is_usable(chunk.metadata.compression()) {
                let filter = chunk.bloom_filter().map(|range| fetched.get(&range));
                check_values(&chunk, &leaf, &pages, filter.transpose()?)?;
            }
            let with_checksum = pages
                .data
                .iter()
                .filter(|(_, page)| page.header.crc.is_some());
            Ok(Audited {
                pages: pages.data.len() as u64,
                pages_with_checksum: with_checksum.count() as u64,
            })
        };
        audit().map_err(|error: Error| error.in_column(&leaf.name()))
    }
}

fn require(holds: bool, fault: &str) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Error::damaged(fault))
}

fn check_values(
    chunk: &OldChunk<'_>,
    leaf: &Leaf,
    pages: &Pages<'_>,
    bloom_filter: Option<Bytes>,
) -> Result<()> {
    let codec = chunk.metadata.compression();
    let dictionary = match &pages.dictionary {
        Some((_, page)) => page.decode_dictionary(leaf, codec)?.0,
        None => Values::new(leaf.width),
    };
    let bloom_filter = bloom_filter
        .map(|bytes| Sbbf::from_bytes(&bytes))
        .transpose()?;
    let (bounds, mut rows, mut nulls) = (chunk.bounds(leaf), 0, 0);
    for (number, (range, page)) in pages.data.iter().enumerate() {
        let cells = page
            .decode(leaf, codec, &dictionary)?
            .into_plain(&dictionary);
        let values = &cells.values;
        if let Bounds::Known { min, max } = &bounds {
            let holds = are_within(leaf, values, &min.value, &max.value);
            require(holds, "a value is outside the bounds of its chunk")?;
        }
        if let Some(filter) = bloom_filter
            .as_ref()
            .filter(|_| leaf.physical() != Physical::BOOLEAN)
        {
            let holds = (0..values.count()).all(|i| filter.check(values.get(i)));
            require(holds, "a bloom filter lacks a value")?;
        }
        if let Some(locations) = chunk.locations() {
            let is_there = |at: &PageLocation| {
                (
                    at.offset as u64,
                    at.compressed_page_size as usize,
                    at.first_row_index as usize,
                ) == (range.start, page.size(), rows)
            };
            let holds = locations.len() == pages.data.len() && is_there(&locations[number]);
            require(holds, "the offset index does not lead to a page")?;
            check_column_index(chunk, leaf, number, &cells)?;
        }
        rows += cells.levels.count_rows(leaf);
        nulls += (cells.levels.cells - values.count()) as u64;
    }
    // Inside a list, writers disagree on whether an empty one counts as a null.
    let counted = (chunk.metadata.statistics()).and_then(|found| found.null_count_opt());
    let holds = leaf.max_repetition > 0 || counted.is_none_or(|counted| counted == nulls);
    require(holds, "a chunk's count of nulls is false")?;
    chunk.check_rows(rows)
}

fn check_column_index(
    chunk: &OldChunk<'_>,
    leaf: &Leaf,
    page: usize,
    cells: &Cells<Values>,
) -> Result<()> {
    let (index, values) = (chunk.column_index, &cells.values);
    let Some(order) = index.get_boundary_order() else {
        return Ok(());
    };
    require(
        index.num_pages() > page as u64,
        "the column index lacks a page",
    )?;
    if leaf.max_repetition == 0 {
        let nulls = (cells.levels.cells - values.count()) as i64;
        let counted = index.null_counts().and_then(|counts| counts.get(page));
        let holds = counted.is_none_or(|&counted| counted == nulls)
            && !(index.is_null_page(page) && values.count() > 0);
        require(holds, "a page's count of nulls is false")?;
    }
    let Some((min, max)) = page_range(index, page) else {
        return Ok(());
    };
    require(
        are_within(leaf, values, min, max),
        "a value is outside the bounds of its page",
    )?;
    let before = (0..page).rev().find_map(|page| page_range(index, page));
    let holds = before.is_none_or(|(low, high)| match order {
        BoundaryOrder::ASCENDING => !is_below(leaf, min, low) && !is_below(leaf, max, high),
        BoundaryOrder::DESCENDING => !is_below(leaf, low, min) && !is_below(leaf, high, max),
        BoundaryOrder::UNORDERED => true,
    });
    require(
        holds,
        "the pages are not in the order that the column index says",
    )
}

fn are_within(leaf: &Leaf, values: &Values, min: &[u8], max: &[u8]) -> bool {
    let mut values = (0..values.count()).map(|i| values.get(i));
    values.all(|value| !is_below(leaf, value, min) && !is_below(leaf, max, value))
}

/// False for NaN, for two zeros, and for types whose order is not one of ours.
fn is_below(leaf: &Leaf, a: &[u8], b: &[u8]) -> bool {
    let is_zero =
        |value: &[u8]| matches!(value, [low @ .., 0 | 0x80] if low.iter().all(|&b| b == 0));
    let is_float = matches!(leaf.order, Order::Float | Order::Double);
    leaf.order.compare(a, b).is_lt()
        && !(is_float && (is_zero(a) && is_zero(b) || leaf.order.is_nan(a) || leaf.order.is_nan(b)))
        && !is_unsigned(leaf.descriptor.self_type())
        && leaf.physical() != Physical::INT96
}
