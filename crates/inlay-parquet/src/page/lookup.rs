//! Tells whether some rows of a page have given numbers already, without decoding the other rows.
//!
//! An upsert assigns every column and changes few, so most pages that it touches end here.

use arrow::array::Array;
use parquet::basic::{Compression, Encoding, Type as Physical};

use super::decode::RawPage;
use super::header::Kind;
use super::input::Input;
use super::{codec, hybrid};
use crate::Result;
use crate::column::cells::RowMap;
use crate::column::values::Values;
use crate::layout::Leaf;

/// A data page of a top-level column of numbers, decompressed.
pub(crate) struct Lookup<'a> {
    leaf: &'a Leaf,
    /// Present if the page has indices into it.
    dictionary: Option<&'a Values>,
    map: RowMap,
    body: Vec<u8>,
    values_at: usize,
}

impl<'a> Lookup<'a> {
    /// Returns `None` for any other kind of column or page.
    pub(crate) fn new(
        page: &RawPage<'_>,
        leaf: &'a Leaf,
        codec: Compression,
        dictionary: &'a Values,
    ) -> Result<Option<Self>> {
        use Physical::{DOUBLE, FLOAT, INT32, INT64};
        let header = &page.header;
        let dictionary = match header.encoding {
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => Some(dictionary),
            Encoding::PLAIN => None,
            _ => return Ok(None),
        };
        let has_hybrid_levels = matches!(
            header.kind,
            Kind::DataV1 {
                packed_definition: false,
                ..
            }
        );
        if !has_hybrid_levels
            || leaf.path.len() != 1
            || !matches!(leaf.physical(), INT32 | INT64 | FLOAT | DOUBLE)
        {
            return Ok(None);
        }
        page.verify()?;
        let body = codec::decompress(codec, page.body, header.uncompressed_size)?;
        let mut input = Input(&body);
        let has_value = match leaf.max_definition {
            0 => Vec::new(),
            _ => hybrid::decode_bits(input.prefixed()?, header.cells)?,
        };
        Ok(Some(Self {
            leaf,
            dictionary,
            map: RowMap::of_flat(header.cells, has_value),
            values_at: body.len() - input.0.len(),
            body,
        }))
    }

    /// Whether the rows at these ascending positions are known to have these values, bit for bit.
    /// The page's first row is at `first`.
    pub(crate) fn holds(&self, first: u64, rows: &[u64], values: &dyn Array) -> bool {
        // The place among the page's values, and among the given ones, of each that is not NULL.
        let (mut old, mut new) = (vec![0; rows.len() + 1], vec![0; rows.len() + 1]);
        let (mut count, mut differs, nulls) = (0, false, values.nulls());
        for (given, position) in rows.iter().enumerate() {
            let row = (position - first) as usize;
            let has_value = nulls.is_none_or(|nulls| nulls.is_valid(given));
            differs |= has_value != self.map.has_value(row);
            (old[count], new[count]) = (self.map.values_before(row) as u32, given as u32);
            count += usize::from(has_value);
        }
        if differs || count == 0 {
            return !differs;
        }
        let (old, new, mut stored) = (
            &mut old[..count],
            &new[..count],
            &self.body[self.values_at..],
        );
        if let Some(dictionary) = self.dictionary {
            let Some((&width, indices)) = stored.split_first() else {
                return false;
            };
            if hybrid::decode_at(indices, width.into(), old).is_err() {
                return false;
            }
            stored = dictionary.all_bytes();
        }
        let data = values.to_data();
        let are_equal = match (self.leaf.width, values.data_type().primitive_width()) {
            (Some(4), Some(4)) => are_equal::<4, 4>,
            (Some(8), Some(8)) => are_equal::<8, 8>,
            // These are decimals.
            (Some(4), Some(8)) => are_equal::<4, 8>,
            (Some(4), Some(16)) => are_equal::<4, 16>,
            (Some(8), Some(16)) => are_equal::<8, 16>,
            _ => return false,
        };
        data.offset() == 0 && are_equal(stored, old, &data.buffers()[0], new)
    }
}

/// Compares words of `OLD` bytes with words of `NEW` bytes, at the places that are paired.
fn are_equal<const OLD: usize, const NEW: usize>(
    stored: &[u8],
    old: &[u32],
    given: &[u8],
    new: &[u32],
) -> bool {
    let (stored, given) = (stored.as_chunks::<OLD>().0, given.as_chunks::<NEW>().0);
    let widened = |word: &[u8; OLD]| {
        let mut wide = [(word[OLD - 1] as i8 >> 7) as u8; NEW];
        wide[..OLD].copy_from_slice(word);
        wide
    };
    let is_equal = |(&old, &new): (&u32, &u32)| {
        (stored.get(old as usize)).is_some_and(|word| widened(word) == given[new as usize])
    };
    cfg!(target_endian = "little") && old.iter().zip(new).all(is_equal)
}
