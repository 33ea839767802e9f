//! The PLAIN encoding.

use std::ops::Range;

use parquet::basic::Type as Physical;

use super::input::Input;
use crate::Result;
use crate::column::values::Values;
use crate::layout::Leaf;

pub(super) fn decode(leaf: &Leaf, bytes: &[u8], count: usize) -> Result<Values> {
    let mut input = Input(bytes);
    Ok(match leaf.width {
        _ if leaf.physical() == Physical::BOOLEAN => {
            let bits = input.take(count.div_ceil(8))?;
            Values::fixed(1, (0..count).map(|i| bits[i / 8] >> (i % 8) & 1).collect())
        }
        Some(width) => Values::fixed(width, input.take(count.saturating_mul(width))?.to_vec()),
        None => {
            let mut values = Values::new(None);
            for _ in 0..count {
                values.push(input.prefixed()?);
            }
            values
        }
    })
}

pub(super) fn encode(leaf: &Leaf, values: &Values, range: Range<usize>, out: &mut Vec<u8>) {
    match leaf.width {
        _ if leaf.physical() == Physical::BOOLEAN => {
            let pack = |eight: &[u8]| eight.iter().rev().fold(0, |byte, bit| byte << 1 | bit);
            out.extend(values.bytes(range).chunks(8).map(pack));
        }
        Some(_) => out.extend_from_slice(values.bytes(range)),
        None => {
            for value in range.map(|i| values.get(i)) {
                out.extend_from_slice(&(value.len() as u32).to_le_bytes());
                out.extend_from_slice(value);
            }
        }
    }
}
