//! Finds the pages of an old chunk by their headers alone.

use std::ops::Range;

use super::old::OldChunk;
use crate::column::cells::Cells;
use crate::column::values::Values;
use crate::layout::Leaf;
use crate::page::decode::RawPage;
use crate::page::header::Kind;
use crate::{Error, Result};

/// A page, and where in the file it lies.
pub(crate) type Placed<'a> = (Range<u64>, RawPage<'a>);

#[derive(Debug)]
pub(crate) struct Pages<'a> {
    pub(crate) dictionary: Option<Placed<'a>>,
    /// Those that hold cells. Together they hold as many as the footer says.
    pub(crate) data: Vec<Placed<'a>>,
}

impl OldChunk<'_> {
    /// `bytes` are those of the whole chunk.
    pub(crate) fn walk<'a>(&self, bytes: &'a [u8]) -> Result<Pages<'a>> {
        let (mut dictionary, mut data) = (None, Vec::new());
        let (mut at, mut cells_left) = (0, self.cells());
        while cells_left > 0 {
            let page = RawPage::read(&bytes[at..])?;
            let start = self.range.start + at as u64;
            let (range, is_first) = (start..start + page.size() as u64, at == 0);
            at += page.size();
            if is_first && page.header.kind == Kind::Dictionary {
                dictionary = Some((range, page));
            } else if page.header.cells > 0 {
                cells_left = (cells_left.checked_sub(page.header.cells)).ok_or_else(|| {
                    Error::damaged("the pages hold more values than the footer says")
                })?;
                data.push((range, page));
            }
        }
        Ok(Pages { dictionary, data })
    }

    /// Decodes every page, given the bytes of the whole chunk.
    pub(crate) fn decode(&self, leaf: &Leaf, bytes: &[u8]) -> Result<Cells<Values>> {
        let (pages, codec) = (self.walk(bytes)?, self.metadata.compression());
        let dictionary = match &pages.dictionary {
            Some((_, page)) => page.decode_dictionary(leaf, codec)?.0,
            None => Values::new(leaf.width),
        };
        let mut all = Cells::new(Values::new(leaf.width));
        for (_, page) in pages.data {
            let cells = page
                .decode(leaf, codec, &dictionary)?
                .into_plain(&dictionary);
            all.extend_from(&cells, cells.all());
        }
        self.check_rows(all.levels.count_rows(leaf))?;
        if all.levels.repetition.first() > Some(&0) {
            return Err(Error::damaged("a column chunk begins inside a row"));
        }
        Ok(all)
    }

    pub(crate) fn check_rows(&self, found: usize) -> Result<()> {
        if found != self.rows {
            return Err(Error::damaged(
                "the pages do not hold the rows that the footer says",
            ));
        }
        Ok(())
    }
}
