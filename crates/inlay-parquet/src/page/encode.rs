use bytes::Bytes;
use parquet::basic::{Compression, Encoding};

use super::header::{Header, Kind};
use super::summary::Summary;
use super::{codec, delta, hybrid, plain};
use crate::Result;
use crate::column::cells::{Cells, Levels, RowMap, Span};
use crate::column::values::{Store, Values};
use crate::layout::Leaf;

/// A page with its header and checksum.
#[derive(Debug)]
pub(crate) struct NewPage {
    pub(crate) bytes: Bytes,
    pub(crate) header: Header,
}

/// Encodes the pages of one column chunk.
#[derive(Debug)]
pub(crate) struct PageEncoder<'a> {
    pub(crate) leaf: &'a Leaf,
    pub(crate) codec: Compression,
    pub(crate) page_rows: usize,
    pub(crate) page_bytes: usize,
}

impl NewPage {
    pub(crate) fn uncompressed_size(&self) -> usize {
        self.bytes.len() - self.header.compressed_size + self.header.uncompressed_size
    }
}

impl PageEncoder<'_> {
    pub(crate) fn dictionary(&self, values: &Values, encoding: Encoding) -> Result<NewPage> {
        let mut body = Vec::new();
        plain::encode(self.leaf, values, 0..values.count(), &mut body);
        self.seal(Kind::Dictionary, encoding, values.count(), body)
    }

    pub(crate) fn plain(&self, cells: &Cells<Values>) -> Result<Vec<(NewPage, Summary)>> {
        let Cells { levels, values } = cells;
        let spans = self.paginate(cells, |span| values.plain_size(span.values.clone()));
        (spans.into_iter())
            .map(|span| {
                let mut body = self.encode_levels(levels, &span);
                // Some readers take no deltas of nothing, as in a page of nulls.
                let encoding = if self.leaf.is_delta && !span.values.is_empty() {
                    delta::encode(&values.words()[span.values.clone()], &mut body);
                    Encoding::DELTA_BINARY_PACKED
                } else {
                    plain::encode(self.leaf, values, span.values.clone(), &mut body);
                    Encoding::PLAIN
                };
                let page = self.seal(V1, encoding, span.cells.len(), body)?;
                Ok((page, Summary::of_values(self.leaf, cells, &span)))
            })
            .collect()
    }

    pub(crate) fn indexed(
        &self,
        cells: &Cells<Vec<u32>>,
        dictionary: &Values,
        encoding: Encoding,
    ) -> Result<Vec<(NewPage, Summary)>> {
        let most_bits = hybrid::bit_width(dictionary.count() as u32);
        let spans = self.paginate(cells, |span| span.values.len() * most_bits / 8);
        (spans.into_iter())
            .map(|span| {
                let indices = &cells.values[span.values.clone()];
                let width = hybrid::bit_width(indices.iter().fold(1, |all, index| all | index));
                let mut body = self.encode_levels(&cells.levels, &span);
                body.push(width as u8);
                hybrid::encode(indices, width, &mut body);
                let page = self.seal(V1, encoding, span.cells.len(), body)?;
                Ok((
                    page,
                    Summary::of_indices(self.leaf, cells, &span, dictionary),
                ))
            })
            .collect()
    }

    /// Cuts between rows, as late as the limits allow. A row over the size limit is its own page.
    fn paginate<S: Store>(&self, cells: &Cells<S>, size: impl Fn(&Span) -> usize) -> Vec<Span> {
        let map = RowMap::new(&cells.levels, self.leaf);
        let mut spans = Vec::new();
        let mut start = 0;
        while start < map.rows {
            let (mut fits, mut most) = (1, self.page_rows.min(map.rows - start));
            while fits < most {
                let rows = (fits + most).div_ceil(2);
                if size(&map.span(start..start + rows)) <= self.page_bytes {
                    fits = rows;
                } else {
                    most = rows - 1;
                }
            }
            spans.push(map.span(start..start + fits));
            start += fits;
        }
        spans
    }

    fn encode_levels(&self, levels: &Levels, span: &Span) -> Vec<u8> {
        let mut body = Vec::new();
        for (levels, max) in [
            (levels.repetition(&span.cells), self.leaf.max_repetition),
            (levels.definition(&span.cells), self.leaf.max_definition),
        ] {
            if max > 0 {
                let mut encoded = Vec::new();
                hybrid::encode(levels, hybrid::bit_width(max.into()), &mut encoded);
                body.extend_from_slice(&(encoded.len() as u32).to_le_bytes());
                body.append(&mut encoded);
            }
        }
        body
    }

    fn seal(&self, kind: Kind, encoding: Encoding, cells: usize, body: Vec<u8>) -> Result<NewPage> {
        let uncompressed_size = body.len();
        let body = codec::compress(self.codec, body)?;
        let (compressed_size, crc) = (body.len(), Some(crc32fast::hash(&body)));
        let header = Header {
            kind,
            encoding,
            cells,
            uncompressed_size,
            compressed_size,
            crc,
        };
        let mut bytes = Vec::with_capacity(body.len() + 48);
        header.write(&mut bytes)?;
        bytes.extend_from_slice(&body);
        Ok(NewPage {
            bytes: bytes.into(),
            header,
        })
    }
}

const V1: Kind = Kind::DataV1 {
    packed_repetition: false,
    packed_definition: false,
};
