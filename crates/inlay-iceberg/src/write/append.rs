use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use iceberg::spec::Struct;
use inlay_parquet::{Assembler, Chunk, Job, Layout};

use super::Writer;
use super::metrics::{Placement, describe};
use crate::partition::Partitioner;
use crate::storage::NewFile;
use crate::task::{Task, spawn};
use crate::{LiveFile, Result, values};

/// The files that may be waiting for their sync at once.
const CLOSING_FILES: usize = 16;

/// A row group waits in memory in at most this many times the bytes that it aims for.
const MOST_COMPRESSION: f64 = 12.0;

/// Writes new rows into files of about the target size.
///
/// It keeps one file open, and closes it when the partition changes. So memory does not grow with
/// the number of partitions, but rows must come grouped by partition to make large files.
pub struct RowWriter {
    writer: Writer,
    layout: Arc<Layout>,
    partitioner: Partitioner,
    pub(crate) sort_order_id: Option<i32>,
    /// The rows that are in no file yet, if that is known. They then make files of one size.
    pub(crate) rows_to_come: Option<u64>,
    partition: Struct,
    waiting: Waiting,
    /// One row group is encoded while the rows of the next one come in.
    encoding: Option<(Task<Vec<Chunk>>, Struct, usize, f64)>,
    open: Option<OpenFile>,
    closing: VecDeque<Task<LiveFile>>,
    closed: Vec<LiveFile>,
    /// The bytes in memory for each byte in a file, as last seen.
    compression: f64,
    most_waiting_bytes: f64,
}

#[derive(Default)]
struct Waiting {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: f64,
}

struct OpenFile {
    location: String,
    partition: Struct,
    file: Box<dyn NewFile>,
    assembler: Assembler,
    rows: u64,
}

impl Writer {
    /// Starts to write new rows, which have the table's columns and follow its sort order.
    ///
    /// A row group is closed early if its rows take `most_bytes` of memory.
    pub fn rows(&self, most_bytes: Option<usize>) -> Result<RowWriter> {
        self.rows_in(self.0.layout.clone(), most_bytes)
    }

    /// Like [`Writer::rows`], for rows that may come from other files. They have the [`Table::stored_columns`](crate::Table::stored_columns).
    pub fn copied_rows(&self, most_bytes: Option<usize>) -> Result<RowWriter> {
        self.rows_in(self.0.layout_of_copies.clone(), most_bytes)
    }

    fn rows_in(&self, layout: Arc<Layout>, most_bytes: Option<usize>) -> Result<RowWriter> {
        let metadata = self.table().metadata();
        Ok(RowWriter {
            writer: self.clone(),
            layout,
            partitioner: Partitioner::new(
                metadata.default_partition_spec(),
                metadata.current_schema(),
            )?,
            sort_order_id: i32::try_from(metadata.default_sort_order_id()).ok(),
            rows_to_come: None,
            partition: Struct::empty(),
            waiting: Waiting::default(),
            encoding: None,
            open: None,
            closing: VecDeque::new(),
            closed: Vec::new(),
            compression: 4.0,
            most_waiting_bytes: most_bytes.unwrap_or(usize::MAX) as f64,
        })
    }
}

impl RowWriter {
    /// Adds rows.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (partition, mut rows) in self.partitioner.runs(batch.columns())? {
            if partition != self.partition {
                self.close_row_group().await?;
                self.partition = partition;
            }
            let row_bytes = bytes_per_row(&batch.slice(rows.start, rows.len()));
            while !rows.is_empty() {
                let room = self.room(row_bytes);
                let taken = room.min(rows.len());
                self.waiting.batches.push(batch.slice(rows.start, taken));
                self.waiting.rows += taken;
                self.waiting.bytes += taken as f64 * row_bytes;
                rows.start += taken;
                if taken == room {
                    self.close_row_group().await?;
                }
            }
        }
        Ok(())
    }

    /// The bytes of rows that it holds.
    pub fn memory_size(&self) -> usize {
        (self.waiting.bytes + self.encoding.as_ref().map_or(0.0, |(.., bytes)| *bytes)) as usize
    }

    /// Returns the files, once they are all durable.
    pub async fn finish(mut self) -> Result<Vec<LiveFile>> {
        self.close_row_group().await?;
        self.store_row_group().await?;
        self.close_file().await?;
        for closing in self.closing {
            self.closed.push(closing.await?);
        }
        Ok(self.closed)
    }

    fn row_group_bytes(&self) -> u64 {
        let settings = &self.writer.0.settings;
        // At least a few to a file, so that an error in one estimate hardly shows in the file's size.
        (settings.parquet.row_group_bytes as u64).min(settings.target_file_bytes.div_ceil(4))
    }

    /// The number of rows of this size that the row group still takes; at least one.
    fn room(&self, row_bytes: f64) -> usize {
        let wanted = self.row_group_bytes() as f64 * self.compression;
        let bytes = wanted.min(self.most_waiting_bytes) - self.waiting.bytes;
        let rows = self.writer.0.settings.parquet.row_group_rows - self.waiting.rows;
        rows.min((bytes / row_bytes) as usize).max(1)
    }

    /// Whether another row group would take the file further from the size that it should have.
    fn is_full(&self, open: &OpenFile) -> bool {
        let (size, mut target) = (
            open.assembler.size() as f64,
            self.writer.0.settings.target_file_bytes as f64,
        );
        if let Some(rows) = self.rows_to_come {
            let all = size * (1.0 + rows as f64 / open.rows as f64);
            let files = (all / target).round();
            if files <= 1.0 {
                return false;
            }
            target = all / files;
        }
        size >= target - (self.row_group_bytes() / 2) as f64
    }

    async fn close_row_group(&mut self) -> Result<()> {
        let Waiting {
            batches,
            rows,
            bytes,
        } = std::mem::take(&mut self.waiting);
        if rows > 0 {
            let task = self
                .writer
                .start(Job::encode(&self.layout, &batches)?, None, None);
            self.store_row_group().await?;
            self.encoding = Some((task, self.partition.clone(), rows, bytes));
        }
        Ok(())
    }

    async fn store_row_group(&mut self) -> Result<()> {
        let Some((task, partition, rows, bytes)) = self.encoding.take() else {
            return Ok(());
        };
        let chunks = task.await?;
        if self
            .open
            .as_ref()
            .is_some_and(|open| open.partition != partition || self.is_full(open))
        {
            self.close_file().await?;
        }
        let open = match &mut self.open {
            Some(open) => open,
            none => {
                let (location, file) = self.writer.create(false, None).await?;
                let assembler = Assembler::new(self.layout.clone());
                none.insert(OpenFile {
                    location,
                    partition,
                    file,
                    assembler,
                    rows: 0,
                })
            }
        };
        open.rows += rows as u64;
        self.rows_to_come = self
            .rows_to_come
            .map(|left| left.saturating_sub(rows as u64));
        let before = open.assembler.size();
        let segments = open.assembler.push(chunks)?;
        self.compression =
            (bytes / (open.assembler.size() - before) as f64).clamp(1.0, MOST_COMPRESSION);
        open.file.append(segments).await
    }

    async fn close_file(&mut self) -> Result<()> {
        let Some(OpenFile {
            location,
            partition,
            mut file,
            assembler,
            ..
        }) = self.open.take()
        else {
            return Ok(());
        };
        let (writer, sort_order_id) = (self.writer.clone(), self.sort_order_id);
        self.closing.push_back(spawn(async move {
            let (tail, summary) = assembler.finish()?;
            file.append(tail).await?;
            file.finish().await?;
            let metadata = writer.table().metadata();
            let spec_id = metadata.default_partition_spec_id();
            let place = Placement {
                location,
                spec_id,
                partition,
                sort_order_id,
                spliced_from: None,
            };
            describe(
                place,
                &summary,
                metadata.current_schema(),
                &writer.0.settings,
            )
        }));
        if self.closing.len() > CLOSING_FILES
            && let Some(oldest) = self.closing.pop_front()
        {
            self.closed.push(oldest.await?);
        }
        Ok(())
    }
}

fn bytes_per_row(batch: &RecordBatch) -> f64 {
    let bytes = batch
        .columns()
        .iter()
        .map(|column| values::size_of(column))
        .sum::<usize>();
    (bytes as f64 / batch.num_rows() as f64).max(1.0)
}
