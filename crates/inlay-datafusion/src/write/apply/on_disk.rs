//! The changes to a file that has too many for memory, in a temporary file from which single columns can be read.

use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::{internal_datafusion_err, resources_datafusion_err};
use datafusion::execution::{SpillFile, SpillWriter, TaskContext};
use roaring::RoaringTreemap;

use super::order::{merged, within};
use crate::Result;
use crate::memory::{compact, memory_size};
use crate::write::changes::ChangeColumns;

/// A read takes whole blocks, which have about this many bytes in all columns together.
const BLOCK_BYTES: usize = 2 << 20;

/// One change for each of some rows of a file.
pub(super) struct OnDisk {
    file: Arc<dyn SpillFile>,
    schema: SchemaRef,
    blocks: Vec<Block>,
    /// The positions of the rows.
    pub(super) rows: RoaringTreemap,
    /// The bytes of each column, when it is in memory.
    pub(super) sizes: Vec<usize>,
}

/// Some changes, in the order of their rows.
struct Block {
    rows: Range<u64>,
    /// Where each column starts in the file, as a stream of Arrow's.
    columns: Vec<u64>,
}

/// Makes an [`OnDisk`]. Its methods block.
pub(super) struct OnDiskWriter {
    changes: OnDisk,
    writer: Box<dyn SpillWriter>,
    size: u64,
    /// A row that has had several changes.
    repeated: Option<u64>,
}

impl OnDiskWriter {
    pub(super) fn new(schema: SchemaRef, context: &TaskContext) -> Result<Self> {
        let disk = &context.runtime_env().disk_manager;
        let file = disk.create_tmp_file("holding the changes to a data file")?;
        Ok(Self {
            writer: file.open_writer()?,
            changes: OnDisk {
                file,
                sizes: vec![0; schema.fields().len()],
                schema,
                blocks: Vec::new(),
                rows: RoaringTreemap::new(),
            },
            size: 0,
            repeated: None,
        })
    }

    /// Takes changes in any order. It keeps only the first of each row.
    pub(super) fn add(&mut self, changes: &RecordBatch) -> Result<()> {
        let (positions, seen) = (changes.positions(), &mut self.changes.rows);
        let is_first = BooleanArray::from(Vec::from_iter(
            positions.iter().map(|&row| seen.insert(row)),
        ));
        let repeat = (!is_first.values()).set_indices().next();
        self.repeated = self.repeated.or(repeat.map(|row| positions[row]));
        for batch in merged(&[filter_record_batch(changes, &is_first)?])? {
            let rows = batch.num_rows();
            let each = rows.div_ceil(1 + memory_size(&batch) / BLOCK_BYTES);
            for first in (0..rows).step_by(each) {
                self.write(&batch.slice(first, each.min(rows - first)))?;
            }
        }
        Ok(())
    }

    fn write(&mut self, changes: &RecordBatch) -> Result<()> {
        let (positions, mut columns) = (changes.positions(), Vec::new());
        for (place, total) in self.changes.sizes.iter_mut().enumerate() {
            let column = compact(&changes.project(&[place])?)?;
            let mut stream = StreamWriter::try_new(Vec::new(), column.schema_ref())?;
            stream.write(&column)?;
            let bytes = stream.into_inner()?;
            self.writer.write_all(&bytes)?;
            columns.push(self.size);
            self.size += bytes.len() as u64;
            *total += memory_size(&column);
        }
        let rows = positions[0]..positions[positions.len() - 1] + 1;
        self.changes.blocks.push(Block { rows, columns });
        Ok(())
    }

    /// Also returns a position that had more than one change.
    pub(super) fn finish(mut self) -> Result<(OnDisk, Option<u64>)> {
        self.writer.finish()?;
        Ok((self.changes, self.repeated))
    }
}

impl OnDisk {
    /// Reads some columns of the changes within a range of positions, in order. The first must be the [`HEAD`](crate::write::changes::HEAD).
    pub(super) fn read(&self, rows: &Range<u64>, columns: &[usize]) -> Result<Vec<RecordBatch>> {
        let no_path = || {
            resources_datafusion_err!(
                "the changes to a data file need temporary files on a local disk"
            )
        };
        let mut file = BufReader::new(File::open(self.file.path().ok_or_else(no_path)?)?);
        let (schema, mut batches) = (Arc::new(self.schema.project(columns)?), Vec::new());
        let overlaps = |block: &&Block| block.rows.start < rows.end && rows.start < block.rows.end;
        for block in self.blocks.iter().filter(overlaps) {
            let read = |&column: &usize| {
                file.seek(SeekFrom::Start(block.columns[column]))?;
                let batch = StreamReader::try_new(&mut file, None)?.next();
                let batch = batch.ok_or_else(|| internal_datafusion_err!("a block is empty"))?;
                Ok(batch?.column(0).clone())
            };
            let columns = columns.iter().map(read).collect::<Result<_>>()?;
            let batch = within(&RecordBatch::try_new(schema.clone(), columns)?, rows);
            // A slice would keep all of the block in memory.
            batches.extend(batch.map(|batch| compact(&batch)).transpose()?);
        }
        merged(&batches)
    }
}
