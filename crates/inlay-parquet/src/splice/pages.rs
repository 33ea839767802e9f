//! The first step of the ladder: copy each page of a chunk, or encode it again.

use std::mem::discriminant;
use std::ops::Range;

use parquet::basic::Compression;
use roaring::RoaringTreemap;

use super::edits::GroupEdits;
use super::patch::LeafEdits;
use super::survey::Survey;
use super::updates::{Update, overlapping};
use super::whole::rewrite_chunk;
use crate::chunk::bloom::Filters;
use crate::chunk::builder::ChunkBuilder;
use crate::chunk::old::{OldChunk, OldPage};
use crate::column::cells::{Cells, RowMap};
use crate::column::dictionary::Dictionary;
use crate::column::values::Store;
use crate::fetched::Fetched;
use crate::layout::Leaf;
use crate::page::decode::{Decoded, RawPage};
use crate::page::encode::PageEncoder;
use crate::page::lookup::Lookup;
use crate::page::summary::Summary;
use crate::{Chunk, Error, Fallback, Layout, Result, Segment, WriteOptions};

/// The updates that a job loads at a time take about this much memory.
const SECTION_BYTES: usize = 4 << 20;

/// The bytes that [`splice_chunk`] reads: the dictionary, the touched pages and the bloom filter.
pub(super) fn ranges(
    old: &OldChunk<'_>,
    leaf: &Leaf,
    edits: &GroupEdits,
    options: &WriteOptions,
) -> Vec<Range<u64>> {
    let mut wanted = vec![old.range.clone()];
    if let Some(pages) = old.indexed_pages()
        && !may_renew_filter(old, edits.updated_rows(leaf.column))
        && !(options.erase_removed && remembers(old, pages[0].range.start > old.range.start))
    {
        wanted[0].end = pages[0].range.start;
        for page in pages
            .into_iter()
            .filter(|page| edits.touches(leaf.column, &page.rows))
        {
            match wanted.last_mut() {
                Some(last) if last.end == page.range.start => last.end = page.range.end,
                _ => wanted.push(page.range),
            }
        }
    }
    wanted.extend(old.bloom_filter());
    wanted.retain(|range| !range.is_empty());
    wanted
}

/// Making a bloom filter anew takes all pages. A few new values are not worth them, unless the
/// filter has under a byte for each value, as one that was made for a few distinct ones.
fn may_renew_filter(old: &OldChunk<'_>, updated_rows: usize) -> bool {
    let is_small = |filter: Range<u64>| filter.end - filter.start < old.cells() as u64;
    updated_rows > 0
        && (old.bloom_filter())
            .is_some_and(|filter| is_small(filter) || updated_rows * 100 >= old.rows)
}

/// Whether a value stays somewhere in a chunk after the pages that held it are encoded again.
fn remembers(old: &OldChunk<'_>, has_dictionary: bool) -> bool {
    has_dictionary || old.bloom_filter().is_some()
}

pub(super) fn splice_chunk(
    old: &OldChunk<'_>,
    leaf: &Leaf,
    group: &GroupEdits,
    fetched: &Fetched,
    layout: &Layout,
) -> Result<Chunk> {
    let options = &layout.options;
    let shredded = || LeafEdits::new(leaf, group, &group.updates(layout, leaf.column)?);
    let whole = |fallback| {
        let cells = old.decode(leaf, &fetched.get(&old.range)?)?;
        rewrite_chunk(leaf, cells, &shredded()?, options, fallback)
    };
    let Some(survey) = Survey::take(old, leaf, fetched)? else {
        return whole(Fallback::RowSpansPages);
    };
    // The footer names the codec but not its level.
    let codec = Some(options.compression)
        .filter(|codec| discriminant(codec) == discriminant(&old.metadata.compression()))
        .unwrap_or(old.metadata.compression());
    let old_entries = survey.dictionary.count();
    let mut splicer = PageSplicer {
        leaf,
        codec,
        group,
        section: Section::default(),
        chunk: ChunkBuilder::new(leaf, codec, survey.totals),
        dictionary: Dictionary::new(survey.dictionary),
        dictionary_limit: if survey.can_grow && old_entries > 0 {
            options.dictionary_bytes
        } else {
            0
        },
        most_cells: old.cells(),
        page_bytes: options.page_bytes,
        changed_rows: RoaringTreemap::new(),
    };
    for pages in sections(survey.pages, |rows| group.load_size(leaf.column, rows)) {
        let rows = group.in_file(&(pages[0].0.rows.start..pages[pages.len() - 1].0.rows.end));
        splicer.section = Section::default();
        splicer.section.updates = group.updates_in(layout, leaf.column, &rows)?;
        for (page, summary) in pages {
            if group.touches(leaf.column, &page.rows) {
                splicer.edit(page, summary, fetched)?;
            } else {
                splicer.chunk.copy_page(page.range, summary);
            }
        }
    }
    let has_updates = !splicer.changed_rows.is_empty();
    let has_changed = has_updates || !group.deletes().is_empty();
    if options.erase_removed && has_changed && remembers(old, survey.dictionary_page.is_some()) {
        return whole(Fallback::Erasure);
    }
    if let Some(range) = survey.dictionary_page {
        splicer.finish_dictionary(range, old_entries, fetched)?;
    }
    let bloom_filter = match old.bloom_filter() {
        Some(range) if has_updates => {
            let kept = || Ok(old.decode(leaf, &fetched.get(&old.range)?)?.values);
            let kept = may_renew_filter(old, group.updated_rows(leaf.column)).then_some(kept);
            let filters = Filters { leaf, options };
            Some(filters.extended(&fetched.get(&range)?, &shredded()?.new.values, kept)?)
        }
        unchanged => unchanged.map(Segment::Copy),
    };
    Ok(Chunk {
        changed_rows: splicer.changed_rows,
        ..splicer.chunk.finish(bloom_filter)?
    })
}

fn other_rows() -> Error {
    Error::damaged("a page does not hold the rows that the page index says")
}

/// Cuts the pages into sections, whose updates are loaded together. None of them is empty.
fn sections(
    pages: Vec<(OldPage, Summary)>,
    load_size: impl Fn(&Range<usize>) -> usize,
) -> Vec<Vec<(OldPage, Summary)>> {
    let (mut sections, mut size) = (Vec::<Vec<_>>::new(), 0);
    for page in pages {
        let own = load_size(&page.0.rows);
        size += own;
        match sections.last_mut() {
            Some(last) if size <= SECTION_BYTES => last.push(page),
            _ => {
                sections.push(vec![page]);
                size = own;
            }
        }
    }
    sections
}

/// The updates of some neighbouring pages.
#[derive(Default)]
struct Section<'a> {
    updates: Vec<Update>,
    /// Made of them at the first page that does not have its values already.
    edits: Option<LeafEdits<'a>>,
    is_dictionary_prepared: bool,
}

struct PageSplicer<'a> {
    leaf: &'a Leaf,
    codec: Compression,
    group: &'a GroupEdits,
    section: Section<'a>,
    chunk: ChunkBuilder<'a>,
    dictionary: Dictionary,
    /// Zero if there is no dictionary to grow. A page of nulls can claim one all the same.
    dictionary_limit: usize,
    most_cells: usize,
    page_bytes: usize,
    changed_rows: RoaringTreemap,
}

impl<'a> PageSplicer<'a> {
    /// A page stays one page unless it grows to twice the limit, or twice what it was.
    fn encoder(&self, old_size: usize) -> PageEncoder<'a> {
        let page_bytes = self.page_bytes.max(old_size).saturating_mul(2);
        PageEncoder {
            leaf: self.leaf,
            codec: self.codec,
            page_rows: usize::MAX,
            page_bytes,
        }
    }

    /// Whether a quick look shows that the updates would leave a page as it is.
    fn has_its_values(&self, page: &RawPage<'_>, rows: &Range<usize>) -> Result<bool> {
        let Some(page) = Lookup::new(page, self.leaf, self.codec, self.dictionary.values())? else {
            return Ok(false);
        };
        let rows = self.group.in_file(rows);
        let updates = overlapping(&self.section.updates, &rows).iter();
        let mut updates = updates.filter_map(|update| update.within(&rows));
        Ok(updates.all(|update| page.holds(rows.start, &update.rows, &update.values)))
    }

    fn edit(&mut self, page: OldPage, summary: Summary, fetched: &Fetched) -> Result<()> {
        let leaf = self.leaf;
        let bytes = fetched.get(&page.range)?;
        let raw = RawPage::read(&bytes)?;
        let most_cells = if leaf.max_repetition > 0 {
            self.most_cells
        } else {
            page.rows.len()
        };
        if !(page.rows.len()..=most_cells).contains(&raw.header.cells) {
            return Err(other_rows());
        }
        let deletes = self.group.count_deletes(&page.rows);
        if deletes == page.rows.len() {
            self.chunk
                .totals
                .remove(&raw.header, raw.uncompressed_size());
            return Ok(());
        }
        // In a column of which one page has changed, the next mostly does too.
        if deletes == 0 && self.changed_rows.is_empty() && self.has_its_values(&raw, &page.rows)? {
            self.chunk.copy_page(page.range, summary);
            return Ok(());
        }
        let encoder = self.encoder(raw.header.uncompressed_size);
        let edits = match &mut self.section.edits {
            Some(edits) => edits,
            none => none.insert(LeafEdits::new(leaf, self.group, &self.section.updates)?),
        };
        let old = raw.decode(leaf, self.codec, self.dictionary.values())?;
        let map = RowMap::new(old.levels(), leaf);
        if map.rows != page.rows.len() || old.starts_inside_a_row() {
            return Err(other_rows());
        }
        let patch = edits.compare(&old, &map, page.rows.start, self.dictionary.values());
        if patch.is_empty() {
            self.chunk.copy_page(page.range, summary);
            return Ok(());
        }

        // A chunk in which nothing is updated never searches its dictionary.
        if !self.section.is_dictionary_prepared && patch.has_updates() {
            self.section.is_dictionary_prepared = true;
            let in_all = self.group.updated_rows(leaf.column);
            self.dictionary.prepare_for(&edits.new.values, in_all);
        }
        self.changed_rows |= patch.changed_rows();
        let pages = if let Decoded::Indexed(old) = &old
            && let Some(indices) = self
                .dictionary
                .intern(&patch.incoming.values, self.dictionary_limit)
        {
            let incoming = Cells {
                levels: patch.incoming.levels.clone(),
                values: indices,
            };
            let cells = patch.apply(leaf, old, &map, &incoming);
            encoder.indexed(&cells, self.dictionary.values(), raw.header.encoding)?
        } else {
            let old = old.into_plain(self.dictionary.values());
            encoder.plain(&patch.apply(leaf, &old, &map, &patch.incoming))?
        };
        self.chunk
            .totals
            .remove(&raw.header, raw.uncompressed_size());
        self.chunk.write_pages(pages);
        Ok(())
    }

    fn finish_dictionary(
        &mut self,
        range: Range<u64>,
        old_entries: usize,
        fetched: &Fetched,
    ) -> Result<()> {
        let values = self.dictionary.values();
        if values.count() == old_entries {
            self.chunk.copy_dictionary(range);
            return Ok(());
        }
        let bytes = fetched.get(&range)?;
        let old = RawPage::read(&bytes)?;
        let page = self.encoder(0).dictionary(values, old.header.encoding)?;
        self.chunk
            .totals
            .remove(&old.header, old.uncompressed_size());
        self.chunk.write_dictionary(page);
        self.chunk.tally.dictionaries_rewritten += 1;
        Ok(())
    }
}
