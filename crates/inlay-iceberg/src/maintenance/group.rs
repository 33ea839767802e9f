//! Reads the live rows of some files and writes them anew, noting where the rows of each file go.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt32Type};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use crate::storage::Ledger;
use crate::task::spawn;
use crate::{CompactedGroup, LiveFile, Result, RowWriter, Table, Writer};

/// Files are opened ahead until they could hold this many bytes, since small ones mostly cost waiting.
const BYTES_AHEAD: u64 = 32 << 20;
const MOST_FILES_AHEAD: u64 = 16;

type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Files that are rewritten together.
#[derive(Debug, Clone)]
pub struct Group {
    table: Table,
    pub(super) sort_order_id: Option<i32>,
    pub(super) files: Vec<Arc<LiveFile>>,
}

/// Takes the rows of a [`Group`].
pub struct GroupWriter {
    rows: RowWriter,
    inputs: Vec<(Arc<LiveFile>, RoaringTreemap)>,
    written: u64,
}

impl Group {
    pub(super) fn new(table: Table, sort_order_id: Option<i32>, files: Vec<Arc<LiveFile>>) -> Self {
        Self {
            table,
            sort_order_id,
            files,
        }
    }

    /// The table, with the sort order and the target size of the new files.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The size of its files.
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size()).sum()
    }

    /// Whether its rows have to be sorted, by partition and by the table's order, before they are written.
    pub fn needs_sort(&self) -> bool {
        let is_sorted = matches!(&self.files[..], [only] if self.sort_order_id.is_some() && only.data.sort_order_id() == self.sort_order_id);
        !self.is_one_partition()
            || !is_sorted && !self.table.metadata.default_sort_order().is_unsorted()
    }

    fn is_one_partition(&self) -> bool {
        let spec = self.table.metadata.default_partition_spec();
        spec.is_unpartitioned() || self.files.iter().all(|file| file.spec_id == spec.spec_id())
    }

    /// Its rows. They have the table's stored columns, and then the number of their file.
    pub fn read(&self) -> Result<(SchemaRef, Batches)> {
        let columns = self.table.stored_columns()?;
        let fields = columns
            .iter()
            .map(|field| (**field).clone().with_nullable(true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.chain([Field::new(
            "__inlay_file",
            DataType::UInt32,
            false,
        )]))));
        let largest = self.files.iter().map(|file| file.size()).max();
        let ahead = (BYTES_AHEAD / largest.unwrap_or(1).max(1)).clamp(1, MOST_FILES_AHEAD);
        let (group, own) = (Arc::new(self.clone()), schema.clone());
        let files = futures::stream::iter(0..self.files.len())
            .map(move |number| spawn(group.clone().open(number, own.clone())));
        Ok((schema, files.buffered(ahead as usize).try_flatten().boxed()))
    }

    async fn open(self: Arc<Self>, number: usize, schema: SchemaRef) -> Result<Batches> {
        let (table, file) = (&self.table, &self.files[number]);
        let (deleted, mut first) = (table.deleted_rows(file).await?, 0);
        let batches = table
            .read_rows(file.clone(), table.stored_columns()?, None)
            .await?;
        let mut batches = batches.map(move |columns: Result<Vec<ArrayRef>>| {
            let mut columns = columns?;
            let positions = first..first + columns[0].len() as u64;
            first = positions.end;
            columns.push(Arc::new(UInt32Array::from_value(
                number as u32,
                columns[0].len(),
            )));
            let batch = RecordBatch::try_new(schema.clone(), columns)?;
            if deleted.count() == 0 {
                return Ok(batch);
            }
            let is_live = BooleanArray::from_iter(positions.map(|at| Some(!deleted.contains(at))));
            Ok(filter_record_batch(&batch, &is_live)?)
        });
        let start = batches.next().await;
        Ok(futures::stream::iter(start).chain(batches).boxed())
    }

    /// Starts the new files. See [`Writer::new`] and [`Writer::rows`].
    pub async fn writer(
        &self,
        ledger: Arc<Ledger>,
        threads: usize,
        most_bytes: Option<usize>,
    ) -> Result<GroupWriter> {
        let writer = Writer::new(self.table.clone(), ledger, threads)?;
        writer.table().check_copyable()?;
        let mut rows = writer.copied_rows(most_bytes)?;
        rows.sort_order_id = self.sort_order_id;
        if self.is_one_partition() {
            let mut live = 0;
            for file in &self.files {
                live += self.table.live_rows(file).await?;
            }
            rows.rows_to_come = Some(live);
        }
        let inputs = self
            .files
            .iter()
            .map(|file| (file.clone(), RoaringTreemap::new()));
        Ok(GroupWriter {
            rows,
            inputs: inputs.collect(),
            written: 0,
        })
    }
}

impl GroupWriter {
    /// Adds rows that begin with the columns of [`Group::read`].
    pub async fn write(&mut self, batch: &RecordBatch, schema: &Schema) -> Result<()> {
        let last = schema.fields().len() - 1;
        for run in batch
            .column(last)
            .as_primitive::<UInt32Type>()
            .values()
            .chunk_by(|a, b| a == b)
        {
            let (rows, end) = (
                &mut self.inputs[run[0] as usize].1,
                self.written + run.len() as u64,
            );
            match run.len() {
                1 => drop(rows.insert(self.written)),
                _ => drop(rows.insert_range(self.written..end)),
            }
            self.written = end;
        }
        if batch.num_rows() > 0 {
            self.rows
                .write(&batch.project(&Vec::from_iter(0..last))?)
                .await?;
        }
        Ok(())
    }

    /// The bytes of rows that it holds.
    pub fn memory_size(&self) -> usize {
        self.rows.memory_size()
    }

    /// Returns once the new files are durable, and hold every live row of the old ones.
    pub async fn finish(self, group: &Group) -> Result<CompactedGroup> {
        for (file, rows) in &self.inputs {
            let live = group.table.live_rows(file).await?;
            if rows.len() != live {
                return Err(crate::Error::damaged(
                    file.location(),
                    format!("it gave {} of its {live} rows", rows.len()),
                ));
            }
        }
        let outputs = self
            .rows
            .finish()
            .await?
            .into_iter()
            .map(Arc::new)
            .collect();
        Ok(CompactedGroup {
            inputs: self.inputs,
            outputs,
        })
    }
}
