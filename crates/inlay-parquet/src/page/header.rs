//! Page headers, in Thrift's compact protocol.

use parquet::basic::Encoding;

use super::input::{Input, write_varint};
use super::thrift::{FALSE, I32, STRUCT, TRUE, next_field, skip};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) encoding: Encoding,
    /// The cells of a data page, or the values of a dictionary.
    pub(crate) cells: usize,
    pub(crate) uncompressed_size: usize,
    pub(crate) compressed_size: usize,
    pub(crate) crc: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Dictionary,
    /// The flags tell which levels are in the deprecated BIT_PACKED encoding, not RLE.
    DataV1 {
        packed_repetition: bool,
        packed_definition: bool,
    },
    DataV2 {
        repetition_bytes: usize,
        definition_bytes: usize,
        compressed: bool,
    },
}

const RLE: i64 = 3;
const BIT_PACKED: i64 = 4;

/// A struct's integers and booleans by field id, and the last struct directly inside it.
#[derive(Default)]
struct Fields {
    numbers: [Option<i64>; 9],
    inner: Option<Box<Fields>>,
}

impl Header {
    /// Reads the header at the start of `bytes`, and returns it with its length.
    pub(crate) fn read(bytes: &[u8]) -> Result<(Self, usize)> {
        let mut input = Input(bytes);
        let page = read_struct(&mut input, true)?;
        let inner = (page.inner.as_ref()).ok_or_else(|| Error::damaged("a page has no header"))?;
        let (kind, encoding_field) = match page.size(1)? {
            0 => {
                let packed = |id: usize| inner.numbers[id] == Some(BIT_PACKED);
                (
                    Kind::DataV1 {
                        packed_repetition: packed(4),
                        packed_definition: packed(3),
                    },
                    2,
                )
            }
            2 => (Kind::Dictionary, 2),
            3 => {
                let kind = Kind::DataV2 {
                    repetition_bytes: inner.size(6)?,
                    definition_bytes: inner.size(5)?,
                    compressed: inner.numbers[7] != Some(0),
                };
                (kind, 4)
            }
            other => return Err(Error::Unsupported(format!("page type {other}"))),
        };
        let code = inner.size(encoding_field)?;
        let encoding = (Encoding::VARIANTS
            .iter()
            .find(|known| **known as usize == code))
        .ok_or_else(|| Error::Unsupported(format!("encoding {code}")))?;
        let header = Self {
            kind,
            encoding: *encoding,
            cells: inner.size(1)?,
            uncompressed_size: page.size(2)?,
            compressed_size: page.size(3)?,
            crc: page.numbers[4].map(|crc| crc as u32),
        };
        Ok((header, bytes.len() - input.0.len()))
    }

    /// Writes the header of a dictionary page, or of a v1 data page with RLE levels.
    pub(crate) fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        let size = |size: usize| match i32::try_from(size) {
            Ok(size) => Ok(i64::from(size)),
            Err(_) => Err(Error::Invalid(
                "a value is too large for a Parquet page".into(),
            )),
        };
        let write_numbers = |numbers: &[i64], out: &mut Vec<u8>| {
            for number in numbers {
                out.push(1 << 4 | I32);
                write_varint(((number << 1) ^ (number >> 63)) as u64, out);
            }
        };
        let inner = [size(self.cells)?, self.encoding as i64, RLE, RLE];
        let (page_type, inner_id, inner) = match self.kind {
            Kind::Dictionary => (2, 7, &inner[..2]),
            _ => (0, 5, &inner[..]),
        };
        let mut outer = vec![
            page_type,
            size(self.uncompressed_size)?,
            size(self.compressed_size)?,
        ];
        outer.extend(self.crc.map(|crc| i64::from(crc as i32)));
        write_numbers(&outer, out);
        out.push((inner_id - outer.len() as u8) << 4 | STRUCT);
        write_numbers(inner, out);
        out.extend([0, 0]);
        Ok(())
    }
}

/// The size of the bloom filter whose header is at the start of `bytes`, that header included.
pub(crate) fn bloom_filter_size(bytes: &[u8]) -> Result<usize> {
    let mut input = Input(bytes);
    Ok(read_struct(&mut input, false)?.size(1)? + bytes.len() - input.0.len())
}

impl Fields {
    fn size(&self, id: usize) -> Result<usize> {
        (self.numbers[id].filter(|&size| (0..=i64::from(i32::MAX)).contains(&size)))
            .map(|size| size as usize)
            .ok_or_else(|| Error::damaged("a page header lacks a size, or has a negative one"))
    }
}

fn read_struct(input: &mut Input<'_>, is_page: bool) -> Result<Fields> {
    let (mut fields, mut id) = (Fields::default(), 0);
    while let Some(of_type) = next_field(input, &mut id)? {
        let number = match of_type {
            TRUE => Some(1),
            FALSE => Some(0),
            I32 => Some(input.zigzag()?),
            STRUCT if is_page && (5..=8).contains(&id) => {
                fields.inner = Some(Box::new(read_struct(input, false)?));
                None
            }
            other => skip(input, other).map(|()| None)?,
        };
        if let Some(slot) = usize::try_from(id)
            .ok()
            .and_then(|id| fields.numbers.get_mut(id))
        {
            *slot = number;
        }
    }
    Ok(fields)
}
