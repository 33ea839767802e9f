//! Reads the footer and the page index of any writer's file.

use std::ops::Range;

use bytes::Bytes;
use parquet::DecodeResult;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataPushDecoder};

use super::{footer_decoder, standardise};
use crate::page::input::Input;
use crate::page::thrift::{I32, LIST, STRUCT, list_length, next_field, skip};
use crate::{Error, Result};

/// One read of this many bytes usually holds both the footer and the page index.
const TAIL_BYTES: u64 = 256 << 10;

/// The way from a footer to the metadata of its column chunks, by Thrift's field ids.
const TO_CHUNKS: [i64; 3] = [4, 1, 3];
const BLOOM_FILTER_LENGTH: i64 = 15;

/// Asks for bytes until it has a footer, which it returns [standardised](standardise).
#[derive(Debug)]
pub struct FooterReader {
    size: u64,
    ranges: Vec<Range<u64>>,
    decoder: Option<ParquetMetaDataPushDecoder>,
}

impl FooterReader {
    /// A reader for a file of this size.
    pub fn new(size: u64) -> Self {
        let tail = size.saturating_sub(TAIL_BYTES)..size;
        Self {
            size,
            ranges: vec![tail],
            decoder: None,
        }
    }

    /// The ranges of the file that [`FooterReader::push`] needs next.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// Takes their bytes. Returns `None` if it needs more.
    pub fn push(&mut self, bytes: Vec<Bytes>) -> Result<Option<ParquetMetaData>> {
        let decoded = match &mut self.decoder {
            Some(decoder) => {
                decoder.push_ranges(self.ranges.clone(), bytes)?;
                decoder.try_decode()?
            }
            None => {
                let tail = bytes.into_iter().next().unwrap_or_default();
                let length = footer_length(&tail)?;
                let Some(start) = tail.len().checked_sub(length) else {
                    let start = (self.size.checked_sub(length as u64))
                        .ok_or_else(|| Error::damaged("the footer is longer than the file"))?;
                    self.ranges[0].start = start;
                    return Ok(None);
                };
                self.start(tail.clone()).or_else(|error| {
                    let mut mended = tail.to_vec();
                    match hide_private_fields(&mut mended[start..]) {
                        Ok(true) => self.start(mended.into()),
                        _ => Err(error),
                    }
                })?
            }
        };
        match decoded {
            DecodeResult::Data(footer) => standardise(footer, self.size).map(Some),
            DecodeResult::NeedsData(ranges)
                if ranges
                    .iter()
                    .all(|range| range.start <= range.end && range.end <= self.size) =>
            {
                self.ranges = ranges;
                Ok(None)
            }
            _ => Err(Error::damaged("the page index lies outside the file")),
        }
    }

    fn start(&mut self, tail: Bytes) -> Result<DecodeResult<ParquetMetaData>> {
        let decoder = self.decoder.insert(footer_decoder(self.size)?);
        decoder.push_range(self.ranges[0].clone(), tail)?;
        Ok(decoder.try_decode()?)
    }
}

/// A plain footer ends in a zero. That of a file with encrypted columns ends in a signature.
fn footer_length(tail: &[u8]) -> Result<usize> {
    match *tail {
        [.., 0, a, b, c, d, b'P', b'A', b'R', b'1'] => {
            Ok(u32::from_le_bytes([a, b, c, d]) as usize + 8)
        }
        [.., b'P', b'A', b'R', b'1' | b'E'] => Err(Error::Unsupported(
            "a file that is encrypted, or whose footer is damaged,".into(),
        )),
        _ => Err(Error::damaged("it does not end as Parquet does")),
    }
}

/// Dremio put fields of its own under ids that the format has given away since. Other readers skip
/// them for their types, and the `parquet` crate does once they have higher ids.
fn hide_private_fields(footer: &mut [u8]) -> Result<bool> {
    fn find(input: &mut Input<'_>, path: &[i64], found: &mut Vec<usize>) -> Result<()> {
        let mut id = 0;
        while let (left, Some(of_type)) = (input.0.len(), next_field(input, &mut id)?) {
            match path {
                [next, below @ ..] if id == *next && of_type == STRUCT => {
                    find(input, below, found)?
                }
                [next, below @ ..] if id == *next && of_type == LIST => {
                    (0..list_length(input)?.0).try_for_each(|_| find(input, below, found))?;
                }
                _ => {
                    found.extend(
                        (path.is_empty() && id == BLOOM_FILTER_LENGTH && of_type != I32)
                            .then_some(left),
                    );
                    skip(input, of_type)?;
                }
            }
        }
        Ok(())
    }
    let mut from_end = Vec::new();
    find(&mut Input(footer), &TO_CHUNKS, &mut from_end)?;
    for left in &from_end {
        footer[footer.len() - left] |= 0xf0;
    }
    Ok(!from_end.is_empty())
}
