//! The hybrid of run-length encoding and bit packing, for levels and dictionary indices.

use super::input::{Input, write_varint};
use crate::{Error, Result};

/// The most values in one packed run. It keeps the run's header to one byte, as other writers do.
const MAX_PACKED: usize = 63 * 8;

/// A level or a dictionary index.
pub(super) trait Code: Copy + Default + Eq + Into<u32> {
    fn from_bits(bits: u32) -> Self;
}

impl Code for u8 {
    fn from_bits(bits: u32) -> Self {
        bits as u8
    }
}

impl Code for u32 {
    fn from_bits(bits: u32) -> Self {
        bits
    }
}

pub(super) fn bit_width(max: u32) -> usize {
    (32 - max.leading_zeros()) as usize
}

/// The values of one run.
enum Run<'a> {
    Repeated(u32),
    /// The bytes go on to the end of the input, so that a wide load seldom needs padding.
    Packed(&'a [u8]),
}

/// Calls `visit` with the place, the length and the values of each run, up to `count` values in all.
#[inline(always)]
fn for_each_run<'a>(
    bytes: &'a [u8],
    width: usize,
    count: usize,
    mut visit: impl FnMut(usize, usize, Run<'a>),
) -> Result<()> {
    let (mut input, mut start) = (Input(bytes), 0);
    while start < count {
        let (header, wanted) = (input.varint()? as usize, count - start);
        let (length, run) = if header & 1 == 0 {
            let (word, size) = (word_at(input.0, 0), width.div_ceil(8));
            input.take(size)?;
            let value = (word & !(u64::MAX << (8 * size))) as u32;
            (wanted.min(header >> 1), Run::Repeated(value))
        } else {
            let (length, packed) = ((header >> 1).saturating_mul(8).min(wanted), input.0);
            // Some writers leave out the padding of the last group.
            input.take((length * width).div_ceil(8))?;
            (length, Run::Packed(packed))
        };
        visit(start, length, run);
        start += length;
    }
    Ok(())
}

fn too_wide() -> Error {
    Error::damaged("a bit width is over 32")
}

pub(super) fn decode<T: Code>(bytes: &[u8], width: usize, count: usize) -> Result<Vec<T>> {
    let unpack = unpacker::<T>(width).ok_or_else(too_wide)?;
    // `count` comes from the file, so memory is only taken as runs turn out to be there.
    let mut out = Vec::with_capacity(count.min(1 << 16) + 8);
    for_each_run(bytes, width, count, |start, length, run| match run {
        Run::Repeated(value) => out.resize(start + length, T::from_bits(value)),
        Run::Packed(packed) => {
            out.resize(start + length.next_multiple_of(8), T::default());
            unpack(packed, out[start..].as_chunks_mut().0);
        }
    })?;
    out.truncate(count);
    Ok(out)
}

/// Puts in the stead of each of some ascending places the value that is there. Other values stay packed.
pub(super) fn decode_at(bytes: &[u8], width: usize, places: &mut [u32]) -> Result<()> {
    let mask = (1u64
        << Some(width)
            .filter(|&width| width <= 32)
            .ok_or_else(too_wide)?)
        - 1;
    let count = places.last().map_or(0, |&last| last as usize + 1);
    let mut next = 0;
    for_each_run(bytes, width, count, |start, length, run| {
        while let Some(place) = places
            .get_mut(next)
            .filter(|at| (**at as usize) < start + length)
        {
            *place = match run {
                Run::Repeated(value) => value,
                Run::Packed(packed) => {
                    let bit = (*place as usize - start) * width;
                    (word_at(packed, bit / 8) >> (bit % 8) & mask) as u32
                }
            };
            next += 1;
        }
    })
}

/// Decodes values of one bit each into words, which have at least one bit more.
pub(super) fn decode_bits(bytes: &[u8], count: usize) -> Result<Vec<u64>> {
    // A piece of 56 bits may begin at any bit of a word, and then reaches into the next.
    const PIECE: usize = 56;
    let (mut words, mut highest) = (Vec::new(), 0);
    for_each_run(bytes, 1, count, |start, length, run| {
        if words.len() < (start + length) / 64 + 2 {
            words.resize((start + length) / 64 + 512, 0);
        }
        let mut done = 0;
        while done < length {
            let bits = match run {
                Run::Repeated(value) => {
                    highest = value.max(highest);
                    u64::from(value).wrapping_neg()
                }
                Run::Packed(packed) => word_at(packed, done / 8),
            };
            let (bits, at) = (bits & !(u64::MAX << PIECE.min(length - done)), start + done);
            let placed = u128::from(bits) << (at % 64);
            words[at / 64] |= placed as u64;
            words[at / 64 + 1] |= (placed >> 64) as u64;
            done += PIECE;
        }
    })?;
    words.truncate(count / 64 + 1);
    match highest {
        0 | 1 => Ok(words),
        _ => Err(Error::damaged("a level is above the column's maximum")),
    }
}

/// The eight bytes from this one on, with zeros for any that are missing.
#[inline]
fn word_at(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or_default();
    match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => (rest.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

type Unpack<T> = fn(&[u8], &mut [[T; 8]]);

fn unpacker<T: Code>(width: usize) -> Option<Unpack<T>> {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => Some(unpack::<T, $width> as Unpack<T>),)*
                _ => None,
            }
        };
    }
    by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32)
}

/// Unpacks groups of eight. With a constant width, each value is one load, one shift and one mask.
fn unpack<T: Code, const WIDTH: usize>(packed: &[u8], groups: &mut [[T; 8]]) {
    for (i, group) in groups.iter_mut().enumerate() {
        let rest = packed.get(i * WIDTH..).unwrap_or_default();
        let mut padded;
        let window: &[u8; 40] = match rest.first_chunk() {
            Some(window) => window,
            None => {
                padded = [0; 40];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (j, slot) in group.iter_mut().enumerate() {
            let bit = j * WIDTH;
            let word = window[bit / 8..]
                .first_chunk()
                .map_or(0, |w| u64::from_le_bytes(*w));
            *slot = T::from_bits(((word >> (bit % 8)) & ((1u64 << WIDTH) - 1)) as u32);
        }
    }
}

pub(super) fn encode<T: Code>(values: &[T], width: usize, out: &mut Vec<u8>) {
    // A run that saves only a few bytes costs more to decode than it is worth.
    let shortest_run = (64 / width.max(1)).max(8);
    let (mut packed_from, mut start) = (0, 0);
    // Packed values come in eights, so a run can only start after a whole group.
    while let Some(window) = values.get(start..start + shortest_run) {
        let value = window[0];
        if window[shortest_run - 1] != value
            || window.iter().fold(false, |any, &v| any | (v != value))
        {
            start += 8;
            continue;
        }
        let length = values[start..]
            .iter()
            .take_while(|&&next| next == value)
            .count();
        pack(&values[packed_from..start], width, out);
        write_varint((length as u64) << 1, out);
        out.extend_from_slice(&value.into().to_le_bytes()[..width.div_ceil(8)]);
        start += length;
        packed_from = start;
    }
    pack(&values[packed_from..], width, out);
}

fn pack<T: Code>(values: &[T], width: usize, out: &mut Vec<u8>) {
    for run in values.chunks(MAX_PACKED) {
        let groups = run.len().div_ceil(8);
        write_varint((groups as u64) << 1 | 1, out);
        let end = out.len() + groups * width;
        let (mut word, mut bits) = (0u64, 0);
        for &value in run {
            word |= u64::from(value.into()) << bits;
            bits += width;
            if bits >= 32 {
                out.extend_from_slice(&(word as u32).to_le_bytes());
                (word, bits) = (word >> 32, bits - 32);
            }
        }
        out.extend_from_slice(&word.to_le_bytes());
        out.resize(end, 0);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn packs_the_example_of_the_specification() {
        let mut bytes = Vec::new();
        encode(&[0u8, 1, 2, 3, 4, 5, 6, 7], 3, &mut bytes);
        assert_eq!(bytes, [0b11, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn every_width_survives_a_round_trip() {
        let mut rng = StdRng::seed_from_u64(1);
        for width in 1..=32 {
            let mut values = Vec::new();
            for _ in 0..300 {
                let run = if rng.random_bool(0.1) {
                    rng.random_range(1..100)
                } else {
                    1
                };
                values.extend(std::iter::repeat_n(
                    rng.random::<u32>() >> (32 - width),
                    run,
                ));
            }
            let mut bytes = Vec::new();
            encode(&values, width, &mut bytes);
            assert_eq!(decode::<u32>(&bytes, width, values.len()).unwrap(), values);
            assert!(decode::<u32>(&bytes[..bytes.len() / 2], width, values.len()).is_err());

            let mut places = Vec::from_iter((0..values.len() as u32).filter(|_| rng.random()));
            let picked = Vec::from_iter(places.iter().map(|&place| values[place as usize]));
            decode_at(&bytes, width, &mut places).unwrap();
            assert_eq!(places, picked);
            if width == 1 {
                let words = decode_bits(&bytes, values.len()).unwrap();
                let bits = (0..=values.len()).map(|i| (words[i / 64] >> (i % 64) & 1) as u32);
                assert_eq!(Vec::from_iter(bits), [values, vec![0]].concat());
            }
        }
    }
}
