//! Learns where the pages of an old chunk lie and what they hold.

use std::ops::Range;

use super::fetched::Fetched;
use crate::chunk::builder::Totals;
use crate::chunk::old::{OldChunk, OldPage};
use crate::column::cells::Cells;
use crate::column::values::Values;
use crate::layout::Leaf;
use crate::page::decode::{Decoded, RawPage};
use crate::page::header::Kind;
use crate::page::summary::Summary;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Survey {
    pub(super) dictionary_page: Option<Range<u64>>,
    pub(super) dictionary: Values,
    pub(super) pages: Vec<(OldPage, Summary)>,
    pub(super) totals: Totals,
}

#[derive(Debug)]
pub(super) enum Surveyed {
    Pages(Survey),
    /// A row spans two pages, so the chunk cannot be cut between them. These are all its cells.
    Inseparable(Cells<Values>),
}

impl Survey {
    /// Asks the page index. Without one, walks the page headers and decodes every page.
    pub(super) fn take(old: &OldChunk<'_>, leaf: &Leaf, fetched: &Fetched) -> Result<Surveyed> {
        let Some(pages) = old.indexed_pages() else {
            return Self::walk(old, leaf, fetched);
        };
        let dictionary_page = Some(old.range.start..pages[0].range.start).filter(|r| !r.is_empty());
        let dictionary = match &dictionary_page {
            Some(range) => RawPage::read(&fetched.get(range)?)?
                .decode_dictionary(leaf, old.metadata.compression())?,
            None => Values::new(leaf.width),
        };
        let pages = (pages.into_iter().enumerate())
            .map(|(i, page)| {
                let summary = old.summary(leaf, i, page.rows.len());
                (page, summary)
            })
            .collect();
        Ok(Surveyed::Pages(Self {
            dictionary_page,
            dictionary,
            pages,
            totals: Totals::of(old.metadata),
        }))
    }

    fn walk(old: &OldChunk<'_>, leaf: &Leaf, fetched: &Fetched) -> Result<Surveyed> {
        let (bytes, codec) = (fetched.get(&old.range)?, old.metadata.compression());
        let mut survey = Self {
            dictionary_page: None,
            dictionary: Values::new(leaf.width),
            pages: Vec::new(),
            totals: Totals::new(),
        };
        let mut data_pages = Vec::new();
        let (mut at, mut row, mut can_be_cut) = (0, 0, true);
        let mut cells_left = usize::try_from(old.metadata.num_values()).unwrap_or_default();
        while cells_left > 0 {
            let raw = RawPage::read(&bytes[at..])?;
            let range = old.range.start + at as u64..old.range.start + (at + raw.size()) as u64;
            let is_dictionary = at == 0 && raw.header.kind == Kind::Dictionary;
            at += raw.size();
            if is_dictionary {
                survey.dictionary = raw.decode_dictionary(leaf, codec)?;
                survey.dictionary_page = Some(range);
                survey.totals.add(&raw.header, raw.uncompressed_size());
            } else if raw.header.cells > 0 {
                cells_left = (cells_left.checked_sub(raw.header.cells)).ok_or_else(|| {
                    Error::damaged("the pages hold more values than the footer says")
                })?;
                let decoded = raw.decode(leaf, codec, &survey.dictionary)?;
                can_be_cut &= !decoded.starts_inside_a_row();
                let summary = match &decoded {
                    Decoded::Plain(cells) => Summary::of_values(leaf, cells, &cells.all()),
                    Decoded::Indexed(cells) => {
                        Summary::of_indices(leaf, cells, &cells.all(), &survey.dictionary)
                    }
                };
                let rows = row..row + summary.rows;
                row = rows.end;
                survey.pages.push((OldPage { range, rows }, summary));
                survey.totals.add(&raw.header, raw.uncompressed_size());
                data_pages.push(raw);
            }
        }
        if row != old.rows {
            return Err(Error::damaged(
                "the pages do not hold the rows that the footer says",
            ));
        }
        if can_be_cut {
            return Ok(Surveyed::Pages(survey));
        }
        let mut all = Cells::new(Values::new(leaf.width));
        for raw in data_pages {
            let cells = raw
                .decode(leaf, codec, &survey.dictionary)?
                .into_plain(&survey.dictionary);
            all.extend_from(&cells, cells.all());
        }
        Ok(Surveyed::Inseparable(all))
    }
}
