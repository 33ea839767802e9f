//! Checksums over all bytes of a run's pages. Parquet's own leave out the headers of pages, and
//! under a false encoding a page decodes to other numbers.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parquet::file::metadata::{KeyValue, ParquetMetaData};

use crate::storage::Io;
use crate::{Error, Result};

const BLOCK_BYTES: u64 = 16 << 10;

/// The entry of the footer with the CRC-32 of each block.
const KEY: &str = "inlay.block-crcs";

pub(super) fn checksums(body: &[u8]) -> KeyValue {
    let blocks = body.chunks(BLOCK_BYTES as usize);
    let crcs: Vec<_> = blocks
        .flat_map(|block| crc32fast::hash(block).to_le_bytes())
        .collect();
    KeyValue::new(KEY.into(), BASE64_STANDARD.encode(crcs))
}

/// Reads the whole blocks around these ranges of a file's first `body_size` bytes, and checks them.
pub(super) async fn read(
    io: &Io,
    location: &str,
    footer: &ParquetMetaData,
    body_size: u64,
    ranges: &[Range<u64>],
) -> Result<Vec<Bytes>> {
    let mut pairs = footer
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten();
    let text = pairs
        .find(|pair| pair.key == KEY)
        .and_then(|pair| pair.value.as_ref());
    let crcs = text
        .and_then(|text| BASE64_STANDARD.decode(text).ok())
        .unwrap_or_default();
    let around = |range: &Range<u64>| {
        range.start - range.start % BLOCK_BYTES
            ..range.end.next_multiple_of(BLOCK_BYTES).min(body_size)
    };
    let wide: Vec<_> = ranges.iter().map(around).collect();
    let parts = io.storage().read_ranges(location, &wide).await?;
    let checked = |((bytes, wide), range): ((Bytes, &Range<u64>), &Range<u64>)| {
        let mut expected = crcs
            .as_chunks()
            .0
            .iter()
            .skip((wide.start / BLOCK_BYTES) as usize);
        let is_whole = |block| expected.next() == Some(&crc32fast::hash(block).to_le_bytes());
        if range.end > wide.end || !bytes.chunks(BLOCK_BYTES as usize).all(is_whole) {
            return Err(Error::lost(location, "a checksum does not match"));
        }
        Ok(bytes.slice((range.start - wide.start) as usize..(range.end - wide.start) as usize))
    };
    parts
        .into_iter()
        .zip(&wide)
        .zip(ranges)
        .map(checked)
        .collect()
}
