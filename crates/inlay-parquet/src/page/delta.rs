//! Writes the DELTA_BINARY_PACKED encoding, in which a run of consecutive numbers takes almost no room.

use super::input::write_varint;

const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

/// Takes 64-bit numbers in their PLAIN bytes.
pub(super) fn encode(values: &[[u8; 8]], out: &mut Vec<u8>) {
    let number = |i: usize| i64::from_le_bytes(values[i]);
    for count in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        write_varint(count as u64, out);
    }
    write_zigzag(if values.is_empty() { 0 } else { number(0) }, out);

    let mut deltas = Vec::with_capacity(BLOCK);
    for start in (1..values.len()).step_by(BLOCK) {
        let block = start..values.len().min(start + BLOCK);
        deltas.clear();
        deltas.extend(block.map(|i| number(i).wrapping_sub(number(i - 1))));
        let least = deltas.iter().copied().min().unwrap_or_default();
        let excess = |delta: &i64| delta.wrapping_sub(least) as u64;

        let mut widths = [0; BLOCK / MINIBLOCK];
        for (width, miniblock) in widths.iter_mut().zip(deltas.chunks(MINIBLOCK)) {
            let bits = miniblock.iter().map(excess).fold(0, |all, one| all | one);
            *width = (u64::BITS - bits.leading_zeros()) as u8;
        }
        write_zigzag(least, out);
        out.extend(widths);
        for (width, miniblock) in widths.into_iter().zip(deltas.chunks(MINIBLOCK)) {
            if width > 0 {
                pack(miniblock.iter().map(excess), width.into(), out);
            }
        }
    }
}

/// Writes one miniblock, padded with zeros to its full length.
fn pack(numbers: impl Iterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (mut waiting, mut bits) = (0u128, 0);
    for number in numbers.chain(std::iter::repeat(0)).take(MINIBLOCK) {
        waiting |= u128::from(number) << bits;
        bits += width;
        while bits >= 8 {
            out.push(waiting as u8);
            (waiting, bits) = (waiting >> 8, bits - 8);
        }
    }
}

fn write_zigzag(value: i64, out: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 63)) as u64, out);
}
