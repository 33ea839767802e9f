//! The first step of the ladder: copy each page of a chunk, or encode it again.

use std::mem::discriminant;
use std::ops::Range;

use parquet::basic::Compression;
use parquet::bloom_filter::Sbbf;

use super::edits::GroupEdits;
use super::fetched::Fetched;
use super::patch::LeafEdits;
use super::survey::{Survey, Surveyed};
use super::whole::rewrite_chunk;
use crate::chunk::builder::ChunkBuilder;
use crate::chunk::encode::extend_bloom_filter;
use crate::chunk::old::{OldChunk, OldPage};
use crate::column::cells::{Cells, RowMap};
use crate::column::dictionary::Dictionary;
use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::page::decode::{Decoded, RawPage};
use crate::page::encode::PageEncoder;
use crate::page::summary::Summary;
use crate::{Chunk, Error, Result, Segment, WriteOptions};

/// The bytes that [`splice_chunk`] reads: the dictionary, the touched pages and the bloom filter.
pub(super) fn ranges(old: &OldChunk<'_>, leaf: &Leaf, edits: &GroupEdits) -> Vec<Range<u64>> {
    let mut wanted = vec![old.range.clone()];
    if let Some(pages) = old.indexed_pages() {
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

pub(super) fn splice_chunk(
    old: &OldChunk<'_>,
    leaf: &Leaf,
    group: &GroupEdits,
    fetched: &Fetched,
    options: &WriteOptions,
) -> Result<Chunk> {
    let edits = LeafEdits::new(leaf, group)?;
    let survey = match Survey::take(old, leaf, fetched)? {
        Surveyed::Pages(survey) => survey,
        Surveyed::Inseparable(cells) => return rewrite_chunk(leaf, cells, &edits, options),
    };
    // The footer names the codec but not its level.
    let codec = Some(options.compression)
        .filter(|codec| discriminant(codec) == discriminant(&old.metadata.compression()))
        .unwrap_or(old.metadata.compression());
    let old_entries = survey.dictionary.count();
    let mut splicer = PageSplicer {
        leaf,
        codec,
        edits: &edits,
        chunk: ChunkBuilder::new(leaf, codec, survey.totals),
        dictionary: Dictionary::new(survey.dictionary),
        dictionary_limit: options.dictionary_bytes,
        page_bytes: options.page_bytes,
        updated: false,
    };
    for (page, summary) in survey.pages {
        if group.touches(leaf.column, &page.rows) {
            splicer.edit(page, summary, fetched)?;
        } else {
            splicer.chunk.copy_page(page.range, summary);
        }
    }
    if let Some(range) = survey.dictionary_page {
        splicer.finish_dictionary(range, old_entries, fetched)?;
    }
    let bloom_filter = match old.bloom_filter() {
        // A filter cannot forget, but bits that are left over only let more through.
        Some(range) if splicer.updated => {
            let filter = Sbbf::from_bytes(&fetched.get(&range)?)?;
            Some(extend_bloom_filter(filter, &edits.new.values)?)
        }
        unchanged => unchanged.map(Segment::Copy),
    };
    Ok(Chunk {
        updated: splicer.updated,
        ..splicer.chunk.finish(bloom_filter)?
    })
}

struct PageSplicer<'a> {
    leaf: &'a Leaf,
    codec: Compression,
    edits: &'a LeafEdits<'a>,
    chunk: ChunkBuilder<'a>,
    dictionary: Dictionary,
    dictionary_limit: usize,
    page_bytes: usize,
    updated: bool,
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

    fn edit(&mut self, page: OldPage, summary: Summary, fetched: &Fetched) -> Result<()> {
        let leaf = self.leaf;
        let bytes = fetched.get(&page.range)?;
        let raw = RawPage::read(&bytes)?;
        if self.edits.deletes_all(&page.rows) {
            self.chunk
                .totals
                .remove(&raw.header, raw.uncompressed_size());
            return Ok(());
        }
        let old = raw.decode(leaf, self.codec, self.dictionary.values())?;
        let map = RowMap::new(old.levels(), leaf);
        if map.rows != page.rows.len() || old.starts_inside_a_row() {
            return Err(Error::damaged(
                "a page does not hold the rows that the page index says",
            ));
        }
        let patch = self
            .edits
            .compare(&old, &map, page.rows.start, self.dictionary.values());
        if patch.is_empty() {
            self.chunk.copy_page(page.range, summary);
            return Ok(());
        }

        // A chunk in which nothing is updated never searches its dictionary.
        if !self.updated && patch.has_updates() {
            self.dictionary.prepare_for(&self.edits.new.values);
            self.updated = true;
        }
        let encoder = self.encoder(raw.header.uncompressed_size);
        let pages = if let Decoded::Indexed(old) = &old
            && let Some(indices) = self.intern(&patch.incoming.values)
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

    /// A page of nulls can claim a dictionary encoding in a chunk that has no dictionary.
    fn intern(&mut self, values: &Values) -> Option<Vec<u32>> {
        let limit = if self.dictionary.values().count() == 0 {
            0
        } else {
            self.dictionary_limit
        };
        self.dictionary.intern(values, limit)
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
