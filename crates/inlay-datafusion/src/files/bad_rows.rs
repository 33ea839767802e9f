//! The bad rows of a load, from when they are met until they are written to their table.

use std::io::{self, Seek};
use std::iter::repeat_n;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::catalog::TableProvider;
use datafusion::common::internal_datafusion_err;
use datafusion::execution::TaskContext;
use futures::StreamExt;
use inlay_text::BadRow;
use parking_lot::Mutex;
use tempfile::{SpooledTempFile, spooled_tempfile};

use super::table::{Batches, FileRows, FileTable, Files};
use crate::Result;
use crate::task::pull;

/// More go to a temporary file, since every row of a large file may be bad.
const MOST_IN_MEMORY: usize = 8 << 20;

/// Rows with the columns `file`, `line`, `cause` and `text`.
pub(crate) struct BadRows(Mutex<Spool>);

struct Spool {
    /// Gone once they are read.
    rows: Option<StreamWriter<SpooledTempFile>>,
    count: u64,
    first: Option<String>,
}

fn schema() -> SchemaRef {
    let text = |name| Field::new(name, DataType::Utf8, true);
    let line = Field::new("line", DataType::Int64, true);
    Arc::new(Schema::new(vec![
        text("file"),
        line,
        text("cause"),
        text("text"),
    ]))
}

impl BadRows {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let rows = StreamWriter::try_new(spooled_tempfile(MOST_IN_MEMORY), &schema())?;
        Ok(Arc::new(Self(Mutex::new(Spool {
            rows: Some(rows),
            count: 0,
            first: None,
        }))))
    }

    pub(super) fn add(&self, file: &str, rows: &[BadRow]) -> Result<()> {
        let Some(BadRow { line, cause, .. }) = rows.first() else {
            return Ok(());
        };
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from_iter_values(repeat_n(file, rows.len()))),
            Arc::new(Int64Array::from_iter_values(
                rows.iter().map(|row| row.line as i64),
            )),
            Arc::new(StringArray::from_iter_values(
                rows.iter().map(|row| &row.cause),
            )),
            Arc::new(StringArray::from_iter_values(
                rows.iter().map(|row| &row.text),
            )),
        ];
        let mut spool = self.0.lock();
        spool.count += rows.len() as u64;
        (spool.first).get_or_insert_with(|| format!("{file}, line {line}: {cause}"));
        let writer = spool.rows.as_mut().ok_or_else(read_already)?;
        Ok(writer.write(&RecordBatch::try_new(schema(), columns)?)?)
    }

    /// Their number, and the place and the cause of the first, if there are any.
    pub(crate) fn summary(&self) -> Option<(u64, String)> {
        let spool = self.0.lock();
        Some((spool.count, spool.first.clone()?))
    }

    /// A table that can be read once.
    pub(crate) fn into_table(self: Arc<Self>) -> Arc<dyn TableProvider> {
        Arc::new(FileTable {
            files: self,
            name_column: None,
            bad_rows: None,
        })
    }
}

fn read_already() -> datafusion::common::DataFusionError {
    internal_datafusion_err!("the bad rows of a load were read already")
}

impl Files for BadRows {
    fn schema(&self) -> SchemaRef {
        schema()
    }

    fn read(self: Arc<Self>, columns: Vec<usize>, _: SchemaRef, _: &TaskContext) -> Batches {
        let open = move || {
            let writer = self.0.lock().rows.take().ok_or_else(read_already)?;
            let mut file = writer.into_inner()?;
            file.rewind()?;
            Ok(StreamReader::try_new(
                io::BufReader::new(file),
                Some(columns),
            )?)
        };
        let next = |reader: &mut StreamReader<_>| {
            Ok(reader
                .next()
                .transpose()?
                .map(|batch| FileRows::new("", batch)))
        };
        pull(open, next).boxed()
    }
}

impl std::fmt::Debug for BadRows {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} bad rows", self.0.lock().count)
    }
}
