//! Checks page headers against the footer.
//!
//! A page's CRC leaves out its header, and under a false count or encoding an intact page decodes
//! to other values. The footers of our own files say enough to tell. Those of other writers are
//! not held to it, since some are careless about what no reader needs.

use std::ops::Range;

use parquet::basic::PageType;
use parquet::file::metadata::ParquetMetaData;

use crate::chunk::builder::Totals;
use crate::chunk::old::{OldChunk, written_by_us};
use crate::layout::width;
use crate::page::decode::RawPage;
use crate::page::header::{Header, Kind};
use crate::{Error, Result};

/// What to read so that [`check_headers`] can vouch for the pages in `wanted`.
///
/// That is their whole chunk if only its totals tell, and otherwise `wanted` itself.
pub fn range_to_check(footer: &ParquetMetaData, wanted: &Range<u64>) -> Range<u64> {
    let has_one_encoding = |chunk: &OldChunk<'_>| {
        let pages = chunk.metadata.page_encoding_stats().into_iter().flatten();
        let data = pages.filter(|pages| pages.page_type != PageType::DICTIONARY_PAGE);
        data.count() == 1
    };
    match chunk_around(footer, wanted) {
        Some(chunk) if !has_one_encoding(&chunk) || chunk.indexed_cells(0).is_none() => chunk.range,
        _ => wanted.clone(),
    }
}

/// Checks the headers of the whole pages that were read from `range`. Any other bytes pass.
pub fn check_headers(footer: &ParquetMetaData, range: &Range<u64>, bytes: &[u8]) -> Result<()> {
    let Some(chunk) = chunk_around(footer, range) else {
        return Ok(());
    };
    match agree(&chunk, range, bytes) {
        Ok(true) => Ok(()),
        _ => Err(
            Error::damaged("the header of a page contradicts the footer")
                .in_column(&chunk.metadata.column_path().string()),
        ),
    }
}

fn chunk_around<'a>(footer: &'a ParquetMetaData, range: &Range<u64>) -> Option<OldChunk<'a>> {
    let has_begun = |offset: Option<i64>| offset.is_some_and(|at| at as u64 <= range.start);
    let groups = Some(footer.row_groups()).filter(|_| written_by_us(footer))?;
    let group = groups.partition_point(|group| has_begun(group.file_offset()));
    let column = groups[group.checked_sub(1)?]
        .columns()
        .partition_point(|chunk| {
            has_begun(
                chunk
                    .dictionary_page_offset()
                    .or(Some(chunk.data_page_offset())),
            )
        });
    let chunk = OldChunk::new(footer, group - 1, column.checked_sub(1)?).ok()?;
    (range.end <= chunk.range.end).then_some(chunk)
}

/// Too few strings fail when they are looked up, and too many are never looked up.
fn fits_dictionary(chunk: &OldChunk<'_>, header: &Header) -> bool {
    match width(chunk.metadata.column_descr()) {
        Some(width) => header.cells.checked_mul(width) == Some(header.uncompressed_size),
        None => (1..=header.uncompressed_size / 4).contains(&header.cells),
    }
}

fn agree(chunk: &OldChunk<'_>, range: &Range<u64>, bytes: &[u8]) -> Result<bool> {
    let (listed, mut found, mut at) = (Totals::of(chunk.metadata), Totals::new(), 0);
    while at < bytes.len() {
        let page = RawPage::read(&bytes[at..])?;
        let (header, offset) = (&page.header, range.start + at as u64);
        let fits = match (header.kind, chunk.page_at(offset)) {
            (Kind::Dictionary, None) => fits_dictionary(chunk, header),
            (Kind::DataV1 { .. }, Some((number, size))) => {
                size == page.size()
                    && chunk
                        .indexed_cells(number)
                        .is_none_or(|n| n == header.cells)
            }
            _ => false,
        };
        let mut as_we_write_it = Vec::new();
        header.write(&mut as_we_write_it)?;
        if !fits || header.crc.is_none() || !bytes[at..].starts_with(&as_we_write_it) {
            return Ok(false);
        }
        found.add(header, page.uncompressed_size());
        at += page.size();
    }
    Ok(found.is_within(&listed) && (*range != chunk.range || listed.is_within(&found)))
}
