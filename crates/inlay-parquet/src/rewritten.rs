//! A spliced file's record of the pages that the splice encoded.
//!
//! It is one entry of the footer. After `1:`, the version, it has a list for each leaf column, with
//! semicolons between them. A list has ranges of the file's rows, as `0-20000`, with commas between them.

use std::ops::Range;

use parquet::file::metadata::{KeyValue, ParquetMetaData};

use crate::{Chunk, Segment};

pub(crate) const KEY: &str = "inlay.rewritten-rows";

/// By leaf column.
#[derive(Debug, Default)]
pub(crate) struct Rewritten(Vec<Vec<Range<u64>>>);

/// One data page of a spliced file.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SplicedPage {
    /// The dotted path of its leaf column.
    pub column: String,
    /// Its rows in the file.
    pub rows: Range<u64>,
    /// Its size in bytes.
    pub size: u64,
    /// Whether the splice encoded it, and did not copy it.
    pub is_rewritten: bool,
}

impl Rewritten {
    /// `first_row` is that of the chunk's row group.
    pub(crate) fn add(&mut self, leaf: usize, chunk: &Chunk, first_row: u64) {
        self.0.resize(self.0.len().max(leaf + 1), Vec::new());
        let pages = chunk
            .offset_index
            .as_ref()
            .map_or(&[][..], |index| index.page_locations());
        let (mut segments, mut start) = (chunk.segments.iter().peekable(), 0);
        for (i, page) in pages.iter().enumerate() {
            while let Some(before) =
                segments.next_if(|segment| start + segment.size() <= page.offset as u64)
            {
                start += before.size();
            }
            if let Some(Segment::Write(_)) = segments.peek() {
                let end = pages
                    .get(i + 1)
                    .map_or(chunk.rows as u64, |next| next.first_row_index as u64);
                let rows = first_row + page.first_row_index as u64..first_row + end;
                match self.0[leaf].last_mut() {
                    Some(last) if last.end == rows.start => last.end = rows.end,
                    _ => self.0[leaf].push(rows),
                }
            }
        }
    }

    pub(crate) fn entry(&self) -> KeyValue {
        let list = |ranges: &Vec<Range<u64>>| {
            ranges
                .iter()
                .map(|rows| format!("{}-{}", rows.start, rows.end))
                .collect::<Vec<_>>()
                .join(",")
        };
        KeyValue::new(
            KEY.to_owned(),
            format!(
                "1:{}",
                self.0.iter().map(list).collect::<Vec<_>>().join(";")
            ),
        )
    }

    fn of(footer: &ParquetMetaData) -> Option<Self> {
        let entry = footer
            .file_metadata()
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == KEY)?;
        let range = |text: &str| {
            text.split_once('-')
                .and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?))
        };
        let lists = entry.value.as_ref()?.strip_prefix("1:")?.split(';');
        lists
            .map(|list| list.split_terminator(',').map(range).collect())
            .collect::<Option<_>>()
            .map(Self)
    }
}

/// Whether a splice made a file, which may then have bytes of the file before it.
pub fn is_spliced(footer: &ParquetMetaData) -> bool {
    let entries = footer.file_metadata().key_value_metadata();
    entries.into_iter().flatten().any(|entry| entry.key == KEY)
}

/// The pages of a file by column, or `None` if it has no record of a splice.
///
/// Without a page index, a column chunk counts as one page.
pub fn spliced_pages(footer: &ParquetMetaData) -> Option<Vec<SplicedPage>> {
    let (Rewritten(lists), mut found) = (Rewritten::of(footer)?, Vec::new());
    for (leaf, rewritten) in lists.iter().enumerate() {
        let mut first_row = 0u64;
        for (number, group) in footer.row_groups().iter().enumerate() {
            let chunk = group.columns().get(leaf)?;
            let index = footer
                .offset_index()
                .and_then(|index| index.get(number)?.get(leaf));
            let pages: Vec<_> = index.map_or(vec![(0, chunk.compressed_size())], |index| {
                index
                    .page_locations()
                    .iter()
                    .map(|page| (page.first_row_index, page.compressed_page_size.into()))
                    .collect()
            });
            let row = move |within: i64| first_row.saturating_add(within as u64);
            for (i, &(start, size)) in pages.iter().enumerate() {
                let rows =
                    row(start)..row(pages.get(i + 1).map_or(group.num_rows(), |next| next.0));
                let is_rewritten = rewritten.iter().any(|range| range.contains(&rows.start));
                found.push(SplicedPage {
                    column: chunk.column_path().string(),
                    rows,
                    size: size as u64,
                    is_rewritten,
                });
            }
            first_row = row(group.num_rows());
        }
    }
    Some(found)
}
