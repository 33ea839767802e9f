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

pub(super) fn decode<T: Code>(bytes: &[u8], width: usize, count: usize) -> Result<Vec<T>> {
    let unpack = unpacker::<T>(width).ok_or_else(|| Error::damaged("a bit width is over 32"))?;
    let mut input = Input(bytes);
    // `count` comes from the file, so memory is only taken as runs turn out to be there.
    let mut out = Vec::with_capacity(count.min(1 << 16) + 8);
    while out.len() < count {
        let header = input.varint()? as usize;
        let (start, wanted) = (out.len(), count - out.len());
        if header & 1 == 0 {
            let value = input.take(width.div_ceil(8))?;
            let value = value
                .iter()
                .rev()
                .fold(0, |sum, &byte| sum << 8 | u32::from(byte));
            out.resize(start + wanted.min(header >> 1), T::from_bits(value));
        } else {
            let values = (header >> 1).saturating_mul(8).min(wanted);
            // Some writers leave out the padding of the last group.
            let packed = input.0;
            input.take((values * width).div_ceil(8))?;
            out.resize(start + values.next_multiple_of(8), T::default());
            unpack(packed, out[start..].as_chunks_mut().0);
        }
    }
    out.truncate(count);
    Ok(out)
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
        }
    }
}
