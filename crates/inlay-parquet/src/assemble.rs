//! Gives chunks their places in a file, and writes the page index and the footer.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetColumnIndex, ParquetMetaDataBuilder, ParquetMetaDataWriter,
    ParquetOffsetIndex, RowGroupMetaData, SortingColumn,
};
use parquet::file::writer::TrackedWrite;

use crate::bounds::Bounds;
use crate::chunk::old::CREATED_BY_PREFIX;
use crate::padding::gaps;
use crate::rewritten::Rewritten;
use crate::{Chunk, ColumnSummary, Error, FileSummary, Layout, Result, Segment};

/// Turns row groups of [`Chunk`]s into the segments of a file, from first byte to last.
#[derive(Debug)]
pub struct Assembler {
    layout: Arc<Layout>,
    /// The first four bytes. Copied, they join the range after them, which spares an upload a part.
    pub(crate) magic: Segment,
    pub(crate) created_by: Option<String>,
    pub(crate) key_values: Option<Vec<KeyValue>>,
    /// The sort order that each row group had before the edits.
    pub(crate) sorting: Vec<Option<Vec<SortingColumn>>>,
    /// Present in a splice.
    pub(crate) rewritten: Option<Rewritten>,
    /// The size of the blocks that copies are lined up with.
    block: Option<NonZeroU32>,
    row_groups: Vec<RowGroupMetaData>,
    column_index: ParquetColumnIndex,
    /// Readers take a page index for the whole file or not at all.
    offset_index: Option<ParquetOffsetIndex>,
    bounds: Vec<Bounds>,
    summary: FileSummary,
}

impl Assembler {
    /// Starts a file whose chunks all come from [`Job::encode`](crate::Job::encode).
    pub fn new(layout: Arc<Layout>) -> Self {
        let columns = layout.leaves.iter().map(ColumnSummary::new);
        Self {
            created_by: Some(format!("{CREATED_BY_PREFIX}{}", env!("CARGO_PKG_VERSION"))),
            magic: Segment::Write(Bytes::from_static(b"PAR1")),
            key_values: None,
            sorting: Vec::new(),
            rewritten: None,
            block: None,
            row_groups: Vec::new(),
            column_index: Vec::new(),
            offset_index: Some(Vec::new()),
            bounds: vec![Bounds::Empty; layout.leaves.len()],
            summary: FileSummary {
                columns: columns.collect(),
                ..FileSummary::default()
            },
            layout,
        }
    }

    /// Leaves gaps between chunks, so that each long copy has the same offset within a block of this size
    /// as in the old file. A file system that can share blocks then needs no new space for it.
    pub fn align_copies(&mut self, block: NonZeroU32) {
        self.block = Some(block);
    }

    /// Adds an entry to the footer's own keys and values.
    pub fn add_key_value(&mut self, entry: KeyValue) {
        self.key_values.get_or_insert_default().push(entry);
    }

    /// Adds bytes that no reader looks at, after the last row group, and returns the next segments.
    pub fn attach(&mut self, name: &str, bytes: Bytes) -> Vec<Segment> {
        let mut out = self.begin();
        let start = self.summary.size;
        self.emit(Segment::Write(bytes), &mut out);
        self.add_key_value(crate::attachment::entry(name, start..self.summary.size));
        out
    }

    /// What is known of the row groups so far. It has no bounds yet.
    pub fn summary(&self) -> &FileSummary {
        &self.summary
    }

    /// The size of the file so far, in bytes.
    pub fn size(&self) -> u64 {
        self.summary.size
    }

    /// Whether an update changed a value in the row groups so far.
    pub fn has_updates(&self) -> bool {
        !self.summary.changed_rows.is_empty()
    }

    /// Adds the chunks of one row group, in the order of its jobs, and returns the next segments.
    pub fn push(&mut self, chunks: Vec<Chunk>) -> Result<Vec<Segment>> {
        let rows = chunks.first().map_or(0, |chunk| chunk.rows);
        let fits = |(chunk, leaf): (&Chunk, &crate::layout::Leaf)| {
            chunk.rows == rows && chunk.metadata.column_path() == leaf.descriptor.path()
        };
        if chunks.len() != self.layout.leaves.len()
            || !chunks.iter().zip(&self.layout.leaves).all(fits)
        {
            return Err(Error::Invalid(
                "these chunks do not make a row group".into(),
            ));
        }
        let mut out = self.begin();
        let ordinal = self.row_groups.len();
        let still_sorted = |by: &Vec<SortingColumn>| {
            by.iter()
                .all(|by| chunks[by.column_idx as usize].changed_rows.is_empty())
        };
        let sorting = self
            .sorting
            .get(ordinal)
            .cloned()
            .flatten()
            .filter(still_sorted);

        // Bloom filters follow the row group's last chunk.
        let pages = chunks.iter().map(|chunk| &chunk.segments[..]);
        let filters = chunks.iter().map(|chunk| chunk.bloom_filter.as_slice());
        let gaps = match self.block {
            Some(block) => gaps(pages.chain(filters), self.summary.size, block.get().into()),
            None => vec![0; 2 * chunks.len()],
        };
        let (before_chunks, before_filters) = gaps.split_at(chunks.len());
        let start = self.summary.size + gaps.first().unwrap_or(&0);
        let sizes = chunks.iter().map(|chunk| chunk.metadata.compressed_size());
        let mut bloom_offset = (self.summary.size + before_chunks.iter().sum::<u64>()) as i64;
        bloom_offset += sizes.sum::<i64>();
        let (mut columns, mut column_index, mut offset_index) = (vec![], vec![], vec![]);
        let mut bloom_filters = Vec::new();
        for (leaf, mut chunk) in chunks.into_iter().enumerate() {
            self.summarise(leaf, &chunk);
            self.skip(before_chunks[leaf], &mut out);
            let offset = self.summary.size as i64;
            for page in chunk
                .offset_index
                .iter_mut()
                .flat_map(|index| &mut index.page_locations)
            {
                page.offset += offset;
            }
            let dictionary_offset = chunk
                .metadata
                .dictionary_page_offset()
                .map(|at| at + offset);
            let data_offset = chunk.metadata.data_page_offset() + offset;
            let mut metadata = (chunk.metadata.into_builder())
                .set_dictionary_page_offset(dictionary_offset)
                .set_data_page_offset(data_offset);
            if let Some(filter) = chunk.bloom_filter {
                bloom_offset += before_filters[leaf] as i64;
                metadata = metadata
                    .set_bloom_filter_offset(Some(bloom_offset))
                    .set_bloom_filter_length(Some(filter.size() as i32));
                bloom_offset += filter.size() as i64;
                bloom_filters.push((before_filters[leaf], filter));
            }
            columns.push(metadata.build()?);
            column_index.push(chunk.column_index);
            offset_index.push(chunk.offset_index);
            chunk
                .segments
                .into_iter()
                .for_each(|segment| self.emit(segment, &mut out));
        }
        for (gap, filter) in bloom_filters {
            self.skip(gap, &mut out);
            self.emit(filter, &mut out);
        }

        let mut row_group = RowGroupMetaData::builder(self.layout.parquet.clone())
            .set_num_rows(rows as i64)
            .set_file_offset(start as i64)
            .set_sorting_columns(sorting)
            .set_total_byte_size(
                columns
                    .iter()
                    .map(|column| column.uncompressed_size())
                    .fold(0, i64::saturating_add),
            )
            .set_column_metadata(columns);
        if let Ok(ordinal) = i16::try_from(ordinal) {
            row_group = row_group.set_ordinal(ordinal);
        }
        self.row_groups.push(row_group.build()?);
        self.column_index.push(column_index);
        match (&mut self.offset_index, offset_index.into_iter().collect()) {
            (Some(all), Some(of_row_group)) => all.push(of_row_group),
            _ => self.offset_index = None,
        }
        self.summary.rows += rows as u64;
        self.summary.row_group_offsets.push(start);
        Ok(out)
    }

    /// Returns the last segments of the file, and its summary.
    pub fn finish(mut self) -> Result<(Vec<Segment>, FileSummary)> {
        let mut out = self.begin();
        if let Some(rewritten) = self.rewritten.take() {
            self.add_key_value(rewritten.entry());
        }
        let file = FileMetaData::new(
            1,
            self.summary.rows as i64,
            self.created_by.take(),
            self.key_values.take(),
            self.layout.parquet.clone(),
            None,
        );
        let column_index = std::mem::take(&mut self.column_index);
        let footer = ParquetMetaDataBuilder::new(file)
            .set_row_groups(std::mem::take(&mut self.row_groups))
            .set_column_index(self.offset_index.is_some().then_some(column_index))
            .set_offset_index(self.offset_index.take())
            .build();
        let mut tail = Tail {
            skip: self.summary.size,
            bytes: Vec::new(),
        };
        ParquetMetaDataWriter::new_with_tracked(tail.writer()?, &footer).finish()?;
        self.emit(Segment::Write(tail.bytes.into()), &mut out);

        for (column, bounds) in self.summary.columns.iter_mut().zip(self.bounds) {
            column.set_bounds(bounds);
        }
        Ok((out, self.summary))
    }

    fn begin(&mut self) -> Vec<Segment> {
        let mut out = Vec::new();
        if self.summary.size == 0 {
            self.emit(self.magic.clone(), &mut out);
        }
        out
    }

    fn skip(&mut self, gap: u64, out: &mut Vec<Segment>) {
        if gap > 0 {
            self.emit(Segment::Write(vec![0; gap as usize].into()), out);
        }
    }

    fn emit(&mut self, segment: Segment, out: &mut Vec<Segment>) {
        self.summary.size += segment.size();
        match segment {
            Segment::Copy(_) => self.summary.tally.bytes_copied += segment.size(),
            Segment::Write(_) => self.summary.tally.bytes_written += segment.size(),
        }
        segment.append_to(out);
    }

    fn summarise(&mut self, leaf: usize, chunk: &Chunk) {
        self.summary.columns[leaf].add(chunk);
        if let Some(rewritten) = &mut self.rewritten {
            rewritten.add(leaf, chunk, self.summary.rows);
        }
        if let Some(fallback) = chunk.fallback {
            let column = self.layout.arrow.field(self.layout.leaves[leaf].column);
            self.summary
                .fallbacks
                .insert(column.name().clone(), fallback);
        }
        let bounds = std::mem::replace(&mut self.bounds[leaf], Bounds::Unknown);
        self.bounds[leaf] = bounds.union(&chunk.bounds, self.layout.leaves[leaf].order);
        self.summary.tally += chunk.tally;
        self.summary.changed_rows |= &chunk.changed_rows;
    }
}

/// Keeps what is written after the first `skip` bytes.
///
/// The footer writer takes the offsets of the page index from a count of the bytes written before.
struct Tail {
    skip: u64,
    bytes: Vec<u8>,
}

impl Tail {
    fn writer(&mut self) -> parquet::errors::Result<TrackedWrite<&mut Self>> {
        let (mut left, filler) = (self.skip as usize, [0; 1 << 14]);
        let mut writer = TrackedWrite::new(self);
        while left > 0 {
            left -= writer.write(&filler[..left.min(filler.len())])?;
        }
        Ok(writer)
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let skipped = self.skip.min(bytes.len() as u64);
        self.skip -= skipped;
        self.bytes.extend_from_slice(&bytes[skipped as usize..]);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
