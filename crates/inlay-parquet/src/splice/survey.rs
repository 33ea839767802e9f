//! Learns where the pages of an old chunk lie and what they hold.

use std::ops::Range;

use crate::Result;
use crate::chunk::builder::Totals;
use crate::chunk::old::{OldChunk, OldPage};
use crate::column::values::Values;
use crate::fetched::Fetched;
use crate::layout::Leaf;
use crate::page::decode::{Decoded, RawPage};
use crate::page::summary::Summary;

#[derive(Debug)]
pub(super) struct Survey {
    pub(super) dictionary_page: Option<Range<u64>>,
    pub(super) dictionary: Values,
    /// False if bytes follow its last value. They may be values that a damaged count leaves out.
    pub(super) can_grow: bool,
    pub(super) pages: Vec<(OldPage, Summary)>,
    pub(super) totals: Totals,
}

impl Survey {
    /// Asks the page index. Without one, walks the page headers and decodes every page.
    ///
    /// Returns `None` if a row spans two pages, so that the chunk cannot be cut between them.
    pub(super) fn take(old: &OldChunk<'_>, leaf: &Leaf, fetched: &Fetched) -> Result<Option<Self>> {
        let Some(pages) = old.indexed_pages() else {
            return Self::walk(old, leaf, fetched);
        };
        let mut survey = Self::new(leaf, Totals::of(old.metadata));
        let before = old.range.start..pages[0].range.start;
        if !before.is_empty() {
            let bytes = fetched.get(&before)?;
            survey.set_dictionary(old, leaf, before, &RawPage::read(&bytes)?)?;
        }
        for (i, page) in pages.into_iter().enumerate() {
            let summary = old.summary(leaf, i, page.rows.len());
            survey.pages.push((page, summary));
        }
        Ok(Some(survey))
    }

    fn new(leaf: &Leaf, totals: Totals) -> Self {
        Self {
            dictionary_page: None,
            dictionary: Values::new(leaf.width),
            can_grow: false,
            pages: Vec::new(),
            totals,
        }
    }

    fn set_dictionary(
        &mut self,
        old: &OldChunk<'_>,
        leaf: &Leaf,
        range: Range<u64>,
        page: &RawPage<'_>,
    ) -> Result<()> {
        (self.dictionary, self.can_grow) =
            page.decode_dictionary(leaf, old.metadata.compression())?;
        self.dictionary_page = Some(range);
        Ok(())
    }

    fn walk(old: &OldChunk<'_>, leaf: &Leaf, fetched: &Fetched) -> Result<Option<Self>> {
        let bytes = fetched.get(&old.range)?;
        let (pages, mut survey, mut row) = (old.walk(&bytes)?, Self::new(leaf, Totals::new()), 0);
        if let Some((range, page)) = pages.dictionary {
            survey.set_dictionary(old, leaf, range, &page)?;
            survey.totals.add(&page.header, page.uncompressed_size());
        }
        for (range, page) in pages.data {
            let summary = match page.decode(leaf, old.metadata.compression(), &survey.dictionary)? {
                decoded if decoded.starts_inside_a_row() => return Ok(None),
                Decoded::Plain(cells) => Summary::of_values(leaf, &cells, &cells.all()),
                Decoded::Indexed(cells) => {
                    Summary::of_indices(leaf, &cells, &cells.all(), &survey.dictionary)
                }
            };
            let rows = row..row + summary.rows;
            row = rows.end;
            survey.pages.push((OldPage { range, rows }, summary));
            survey.totals.add(&page.header, page.uncompressed_size());
        }
        old.check_rows(row)?;
        Ok(Some(survey))
    }
}
