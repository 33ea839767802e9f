//! Footers, brought to one form whoever wrote them.
//!
//! [`standardise`] mends what old writers got wrong, so that no reader or splice has to know of it.
//! [`reader`] does that as it reads one, and [`schema`] gives fields other names and ids.

mod reader;
mod schema;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{SortOrder, Type as Physical};
use parquet::file::metadata::{
    ColumnChunkMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataOptions,
    ParquetMetaDataPushDecoder,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;

pub use self::reader::FooterReader;
pub use self::schema::{Label, arrow_metadata, is_plain_bytes, relabel};
use crate::bounds::Bounds;
use crate::chunk::statistics::statistics;
use crate::page::header::bloom_filter_size;
use crate::{Error, Result};

/// The least size of a bloom filter, and more than that of its header.
const BLOOM_HEADER_BYTES: u64 = 32;

/// A decoder for the footer of a file of this size, set to keep all that a splice needs.
pub fn footer_decoder(file_size: u64) -> Result<ParquetMetaDataPushDecoder> {
    let options = ParquetMetaDataOptions::new().with_encoding_stats_as_mask(false);
    Ok(ParquetMetaDataPushDecoder::try_new(file_size)?
        .with_page_index_policy(PageIndexPolicy::Optional)
        .with_metadata_options(Some(Arc::new(options))))
}

/// Checks that a footer stays within its file, and takes the oddities of old writers out of it.
///
/// Lists get the three-level layout, which has the same levels as the older ones. Bounds in an
/// order that is not the column's are dropped, and so are false column indexes and offsets of
/// dictionaries that are not there. Row groups are numbered by their places, and the file has
/// as many rows as they have.
pub fn standardise(footer: ParquetMetaData, file_size: u64) -> Result<ParquetMetaData> {
    let footer = match schema::is_standard(&footer)? && !miscounts_rows(&footer) {
        true => footer,
        false => relabel(&footer, None, &mut |_, _| {})?,
    };
    // Told to keep no statistics, parquet-java has called every page null, with a count of -1.
    let mut footer = footer.into_builder();
    let mut column_index = footer.take_column_index();
    for index in column_index.iter_mut().flatten().flatten() {
        if index
            .null_counts()
            .is_some_and(|counts| counts.iter().any(|&count| count < 0))
        {
            *index = ColumnIndexMetaData::NONE;
        }
    }
    map_chunks(footer.set_column_index(column_index).build(), |chunk| {
        let chunk = with_sound_bounds(with_real_dictionary(chunk)?)?;
        if chunk.file_path().is_some_and(|path| !path.is_empty()) {
            return Err(Error::Unsupported("a column in another file".into()));
        }
        let start = (chunk.dictionary_page_offset()).unwrap_or(chunk.data_page_offset());
        let bloom_filter = (chunk.bloom_filter_offset()).map(|at| {
            (
                at,
                chunk
                    .bloom_filter_length()
                    .map_or(BLOOM_HEADER_BYTES as i64, i64::from),
            )
        });
        let is_inside = |(start, size): (i64, i64)| {
            start >= 0 && size >= 0 && start as u64 + size as u64 <= file_size
        };
        if !is_inside((start, chunk.compressed_size())) || !bloom_filter.is_none_or(is_inside) {
            return Err(Error::damaged("a column chunk lies outside the file"));
        }
        Ok(chunk)
    })
}

/// Whether a footer's count of rows is not that of its row groups. Readers stop at a count of zero.
pub fn miscounts_rows(footer: &ParquetMetaData) -> bool {
    footer.file_metadata().num_rows() != rows_of_groups(footer)
}

fn rows_of_groups(footer: &ParquetMetaData) -> i64 {
    (footer.row_groups().iter().map(|group| group.num_rows())).fold(0, i64::saturating_add)
}

/// The headers of the bloom filters whose length the footer leaves out, as parquet-java's did.
pub fn unmeasured_bloom_filters(footer: &ParquetMetaData) -> Vec<Range<u64>> {
    let chunks = footer.row_groups().iter().flat_map(|group| group.columns());
    let starts = chunks.filter_map(unmeasured_bloom_filter);
    starts.map(|at| at..at + BLOOM_HEADER_BYTES).collect()
}

/// Fills in those lengths, given the bytes of [`unmeasured_bloom_filters`]. A splice then keeps them.
pub fn measure_bloom_filters(
    footer: ParquetMetaData,
    headers: &[Bytes],
) -> Result<ParquetMetaData> {
    let mut headers = headers.iter();
    map_chunks(footer, |chunk| {
        match unmeasured_bloom_filter(&chunk).and_then(|_| headers.next()) {
            Some(header) => {
                let size = i32::try_from(bloom_filter_size(header)?).ok();
                Ok(chunk.into_builder().set_bloom_filter_length(size).build()?)
            }
            None => Ok(chunk),
        }
    })
}

fn unmeasured_bloom_filter(chunk: &ColumnChunkMetaData) -> Option<u64> {
    let start = chunk.bloom_filter_offset().filter(|&at| at > 0)?;
    (chunk.bloom_filter_length().is_none()).then_some(start as u64)
}

fn map_chunks(
    footer: ParquetMetaData,
    mut map: impl FnMut(ColumnChunkMetaData) -> Result<ColumnChunkMetaData>,
) -> Result<ParquetMetaData> {
    let mut footer = footer.into_builder();
    for (place, group) in footer.take_row_groups().into_iter().enumerate() {
        // Readers number rows by a group's ordinal, which nothing else depends on or checks.
        let too_many = |_| Error::Unsupported("a file of over 32,768 row groups".into());
        let mut group = (group.into_builder()).set_ordinal(place.try_into().map_err(too_many)?);
        let chunks = group.take_columns().into_iter().map(&mut map);
        let group = group.set_column_metadata(chunks.collect::<Result<_>>()?);
        footer = footer.add_row_group(group.build()?);
    }
    Ok(footer.build())
}

fn with_real_dictionary(chunk: ColumnChunkMetaData) -> Result<ColumnChunkMetaData> {
    let data = chunk.data_page_offset();
    Ok(match chunk.dictionary_page_offset() {
        Some(at) if at <= 0 || at >= data && data > 0 => {
            (chunk.into_builder().set_dictionary_page_offset(None)).build()?
        }
        _ => chunk,
    })
}

/// Whether any bounds that a chunk has are in its column's order. The deprecated fields of
/// statistics compare bytes, and unsigned numbers, as signed.
pub fn has_sound_bounds(chunk: &ColumnChunkMetaData) -> bool {
    let is_signed = match chunk.column_type() {
        Physical::BOOLEAN => true,
        Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY | Physical::INT96 => false,
        _ => chunk.column_descr().sort_order() == SortOrder::SIGNED,
    };
    is_signed
        || (chunk.statistics())
            .is_none_or(|old| !old.is_min_max_deprecated() || old.min_bytes_opt().is_none())
}

fn with_sound_bounds(chunk: ColumnChunkMetaData) -> Result<ColumnChunkMetaData> {
    Ok(match chunk.statistics() {
        Some(old) if !has_sound_bounds(&chunk) => {
            let counts = statistics(chunk.column_type(), &Bounds::Unknown, old.null_count_opt());
            chunk.into_builder().set_statistics(counts).build()?
        }
        _ => chunk,
    })
}
