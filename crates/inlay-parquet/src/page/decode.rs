use parquet::basic::{Compression, Encoding};

use super::header::{Header, Kind};
use super::input::Input;
use super::{codec, hybrid, plain, rare};
use crate::column::cells::{Cells, Levels};
use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::{Error, Result};

/// A page as it lies in a file.
#[derive(Debug)]
pub(crate) struct RawPage<'a> {
    pub(crate) header: Header,
    header_size: usize,
    pub(super) body: &'a [u8],
}

/// The cells of a data page. Dictionary indices stay indices, since most are only copied.
#[derive(Debug)]
pub(crate) enum Decoded {
    Plain(Cells<Values>),
    Indexed(Cells<Vec<u32>>),
}

impl<'a> RawPage<'a> {
    /// Finds the page at the start of `bytes`.
    pub(crate) fn read(bytes: &'a [u8]) -> Result<Self> {
        let (header, header_size) = Header::read(bytes)?;
        let body = Input(&bytes[header_size..]).take(header.compressed_size)?;
        Ok(Self {
            header,
            header_size,
            body,
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.header_size + self.body.len()
    }

    pub(crate) fn uncompressed_size(&self) -> usize {
        self.header_size + self.header.uncompressed_size
    }

    /// Returns the values, and whether they fill the page.
    pub(crate) fn decode_dictionary(
        &self,
        leaf: &Leaf,
        codec: Compression,
    ) -> Result<(Values, bool)> {
        self.verify()?;
        if self.header.kind != Kind::Dictionary {
            return Err(Error::damaged(
                "a data page stands where the dictionary should be",
            ));
        }
        let body = codec::decompress(codec, self.body, self.header.uncompressed_size)?;
        let values = plain::decode(leaf, &body, self.header.cells)?;
        let fills = values.plain_size(0..values.count()) == body.len();
        Ok((values, fills))
    }

    /// Decodes a data page. Every index of the result is within `dictionary`.
    ///
    /// A few bytes can stand for any number of cells, so check that number against the footer first.
    pub(crate) fn decode(
        &self,
        leaf: &Leaf,
        codec: Compression,
        dictionary: &Values,
    ) -> Result<Decoded> {
        self.verify()?;
        let (levels, body, values_at) = self.decode_levels(leaf, codec)?;
        let (bytes, count) = (&body[values_at..], levels.count_values(leaf));
        let values = match self.header.encoding {
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                let values = decode_indices(bytes, count, dictionary.count())?;
                return Ok(Decoded::Indexed(Cells { levels, values }));
            }
            _ if count == 0 => Values::new(leaf.width),
            Encoding::PLAIN => plain::decode(leaf, bytes, count)?,
            other => rare::decode(leaf, other, bytes, count)?,
        };
        Ok(Decoded::Plain(Cells { levels, values }))
    }

    /// Comes before any decoding, so that damage is never encoded again under a fresh checksum.
    pub(crate) fn verify(&self) -> Result<()> {
        match self.header.crc {
            Some(crc) if crc != crc32fast::hash(self.body) => {
                Err(Error::damaged("the checksum of a page does not match"))
            }
            _ => Ok(()),
        }
    }

    /// Returns the levels, the decompressed body, and where in it the values start.
    fn decode_levels(&self, leaf: &Leaf, codec: Compression) -> Result<(Levels, Vec<u8>, usize)> {
        let Header {
            cells,
            uncompressed_size,
            ..
        } = self.header;
        match self.header.kind {
            Kind::DataV1 {
                packed_repetition,
                packed_definition,
            } => {
                let body = codec::decompress(codec, self.body, uncompressed_size)?;
                let mut input = Input(&body);
                let mut next = |max, packed| match max {
                    0 => Ok(Vec::new()),
                    _ if packed => decode_packed_levels(&mut input, max, cells),
                    _ => decode_levels(input.prefixed()?, max, cells),
                };
                let repetition = next(leaf.max_repetition, packed_repetition)?;
                let definition = next(leaf.max_definition, packed_definition)?;
                let values_at = body.len() - input.0.len();
                Ok((
                    Levels {
                        cells,
                        repetition,
                        definition,
                    },
                    body,
                    values_at,
                ))
            }
            Kind::DataV2 {
                repetition_bytes,
                definition_bytes,
                compressed,
            } => {
                let mut input = Input(self.body);
                let mut next = |max, bytes| decode_levels(input.take(bytes)?, max, cells);
                let repetition = next(leaf.max_repetition, repetition_bytes)?;
                let definition = next(leaf.max_definition, definition_bytes)?;
                let codec = if compressed {
                    codec
                } else {
                    Compression::UNCOMPRESSED
                };
                let size = uncompressed_size.saturating_sub(repetition_bytes + definition_bytes);
                let body = codec::decompress(codec, input.0, size)?;
                Ok((
                    Levels {
                        cells,
                        repetition,
                        definition,
                    },
                    body,
                    0,
                ))
            }
            Kind::Dictionary => Err(Error::damaged("a column chunk has a second dictionary")),
        }
    }
}

impl Decoded {
    pub(crate) fn levels(&self) -> &Levels {
        match self {
            Self::Plain(cells) => &cells.levels,
            Self::Indexed(cells) => &cells.levels,
        }
    }

    pub(crate) fn starts_inside_a_row(&self) -> bool {
        self.levels()
            .repetition
            .first()
            .is_some_and(|&level| level > 0)
    }

    pub(crate) fn into_plain(self, dictionary: &Values) -> Cells<Values> {
        match self {
            Self::Plain(cells) => cells,
            Self::Indexed(Cells { levels, values }) => Cells {
                levels,
                values: dictionary.gather(&values),
            },
        }
    }
}

fn decode_levels(bytes: &[u8], max: u8, cells: usize) -> Result<Vec<u8>> {
    match max {
        0 => Ok(Vec::new()),
        _ => within(
            hybrid::decode(bytes, hybrid::bit_width(max.into()), cells)?,
            max,
        ),
    }
}

/// The deprecated BIT_PACKED encoding, which fills each byte from its highest bit.
fn decode_packed_levels(input: &mut Input<'_>, max: u8, cells: usize) -> Result<Vec<u8>> {
    let width = hybrid::bit_width(max.into());
    let bytes = input.take((cells * width).div_ceil(8))?;
    let bit = |i: usize| bytes[i / 8] >> (7 - i % 8) & 1;
    let level = |cell| (0..width).fold(0, |level, i| level << 1 | bit(cell * width + i));
    within((0..cells).map(level).collect(), max)
}

fn within(levels: Vec<u8>, max: u8) -> Result<Vec<u8>> {
    if levels.iter().fold(0, |highest, &level| level.max(highest)) > max {
        return Err(Error::damaged("a level is above the column's maximum"));
    }
    Ok(levels)
}

fn decode_indices(bytes: &[u8], count: usize, dictionary_size: usize) -> Result<Vec<u32>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    let mut input = Input(bytes);
    let width = input.byte()?;
    let indices = hybrid::decode::<u32>(input.0, width.into(), count)?;
    let size = u32::try_from(dictionary_size).unwrap_or(u32::MAX);
    if indices
        .iter()
        .fold(false, |outside, &index| outside | (index >= size))
    {
        return Err(Error::damaged(
            "an index points past the end of the dictionary",
        ));
    }
    Ok(indices)
}
