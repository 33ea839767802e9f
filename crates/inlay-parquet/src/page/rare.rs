//! Reads the delta, byte-stream-split and RLE encodings of values.
//!
//! The `parquet` crate's decoders panic on damaged pages, and allocate by the counts in them.

use parquet::basic::{Encoding, Type as Physical};

use super::hybrid;
use super::input::Input;
use crate::column::values::Values;
use crate::layout::Leaf;
use crate::{Error, Result};

/// Decodes `count` values, of which there must be some.
pub(super) fn decode(
    leaf: &Leaf,
    encoding: Encoding,
    bytes: &[u8],
    count: usize,
) -> Result<Values> {
    use Physical::{BOOLEAN, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY, INT32, INT64};
    let (mut input, mut values) = (Input(bytes), Values::new(leaf.width));
    match (encoding, leaf.physical(), leaf.width) {
        (Encoding::RLE, BOOLEAN, _) => {
            let bits = hybrid::decode::<u8>(input.prefixed()?, 1, count)?;
            values.extend_words(count, bits.into_iter().map(|bit| [bit & 1]));
        }
        (Encoding::DELTA_BINARY_PACKED, INT32, _) => {
            let numbers = deltas(&mut input, count)?.into_iter();
            values.extend_words(count, numbers.map(|n| (n as i32).to_le_bytes()));
        }
        (Encoding::DELTA_BINARY_PACKED, INT64, _) => {
            let numbers = deltas(&mut input, count)?.into_iter();
            values.extend_words(count, numbers.map(i64::to_le_bytes));
        }
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, BYTE_ARRAY, _) => {
            for length in deltas(&mut input, count)? {
                values.push(input.take(length as u32 as usize)?);
            }
        }
        (Encoding::DELTA_BYTE_ARRAY, BYTE_ARRAY | FIXED_LEN_BYTE_ARRAY, width) => {
            let (prefixes, mut value) = (deltas(&mut input, count)?, Vec::new());
            for (prefix, suffix) in prefixes.into_iter().zip(deltas(&mut input, count)?) {
                let (prefix, before) = (prefix as u32 as usize, value.len());
                value.truncate(prefix);
                value.extend_from_slice(input.take(suffix as u32 as usize)?);
                if prefix > before || width.is_some_and(|width| width != value.len()) {
                    return Err(Error::damaged("a value has an impossible length"));
                }
                values.push(&value);
            }
        }
        (Encoding::BYTE_STREAM_SPLIT, physical, Some(width)) if physical != BOOLEAN => {
            let streams = input.take(count.saturating_mul(width))?;
            // The length of a stream follows from that of the page, so no byte may be left over.
            if !input.0.is_empty() {
                return Err(Error::damaged(
                    "a page holds more values than its levels call for",
                ));
            }
            let byte = |i: usize| streams[i % width * count + i / width];
            values = Values::fixed(width, (0..streams.len()).map(byte).collect());
        }
        (_, physical, _) => {
            let cause = format!("values of type {physical} cannot be in the encoding {encoding}");
            return Err(Error::damaged(cause));
        }
    }
    Ok(values)
}

/// DELTA_BINARY_PACKED. Sums wrap around, so the low bits are right for 32-bit numbers too.
fn deltas(input: &mut Input<'_>, count: usize) -> Result<Vec<i64>> {
    let (block, miniblocks, total) = (input.varint()?, input.varint()?, input.varint()?);
    let per_miniblock = block.checked_div(miniblocks).unwrap_or(0) as usize;
    if total != count as u64 || per_miniblock == 0 || !per_miniblock.is_multiple_of(8) {
        return Err(Error::damaged("the header of some deltas is impossible"));
    }
    let mut last = input.zigzag()?;
    let mut numbers = vec![last];
    while numbers.len() < count {
        let least = input.zigzag()?;
        for &width in input.take(miniblocks as usize)? {
            let (wanted, width) = (per_miniblock.min(count - numbers.len()), usize::from(width));
            if wanted == 0 {
                break;
            }
            // Some writers leave out the padding of the last miniblock.
            let packed =
                input.take((per_miniblock / 8).saturating_mul(width).min(input.0.len()))?;
            if width > 64 || packed.len() < (wanted * width).div_ceil(8) {
                return Err(Error::damaged("some deltas are cut short"));
            }
            numbers.extend((0..wanted).map(|i| {
                let (bit, bytes) = (i * width, &packed[i * width / 8..]);
                let word = (bytes.iter().take(9).rev()).fold(0, |w, &b| w << 8 | u128::from(b));
                let delta = (word >> (bit % 8) & ((1 << width) - 1)) as i64;
                last = last.wrapping_add(least).wrapping_add(delta);
                last
            }));
        }
    }
    Ok(numbers)
}
