//! Rows from Python, which come through the Arrow C stream interface and are not copied.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::ffi_stream::ArrowArrayStreamReader;
use arrow_pyarrow::FromPyArrow;
use datafusion::arrow::array::{RecordBatch, RecordBatchReader};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::{exec_err, internal_err, plan_err};
use datafusion::datasource::MemTable;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use inlay_datafusion::Result;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::errors::{DataError, raise};
use crate::types::{fitted, imported};

/// A frame is often one batch, which could neither be shared among threads nor be spilled in parts.
const BATCH_ROWS: usize = 8192;

thread_local! {
    static IS_FEEDING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is getting the rows of a stream for a statement, which waits for them.
pub(crate) fn is_feeding() -> bool {
    IS_FEEDING.get()
}

#[pyclass(frozen, module = "inlaydb._native")]
pub(crate) struct Frame(Arc<dyn TableProvider>);

#[pymethods]
impl Frame {
    /// One that `is_whole` is in memory, and can be read any number of times. Any other is read as it is needed, once.
    #[new]
    fn new(py: Python<'_>, frame: &Bound<'_, PyAny>, is_whole: bool) -> PyResult<Self> {
        let reader = ArrowArrayStreamReader::from_pyarrow_bound(frame)?;
        let is_period = |field: &&Arc<Field>| field.extension_type_name() == Some("pandas.period");
        if let Some(field) = reader.schema().fields().iter().find(is_period) {
            let name = field.name();
            return Err(DataError::new_err(format!(
                "Iceberg has no type for the periods in column {name}; use to_timestamp()"
            )));
        }
        let source = Source::new(reader);
        let table = py.detach(|| match is_whole {
            true => catch_unwind(AssertUnwindSafe(|| source.into_memory()))
                .unwrap_or_else(|_| internal_err!("Arrow cannot take this frame")),
            false => source.into_stream(),
        });
        table.map(Self).map_err(raise)
    }

    #[getter]
    fn columns(&self) -> Vec<String> {
        let schema = self.0.schema();
        Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()))
    }

    /// One with the same columns, and no rows.
    fn emptied(&self) -> PyResult<Self> {
        let table = MemTable::try_new(self.0.schema(), vec![Vec::new()]);
        Ok(Self(Arc::new(table.map_err(raise)?)))
    }
}

impl Frame {
    pub(crate) fn table(&self) -> Arc<dyn TableProvider> {
        self.0.clone()
    }
}

struct Source {
    reader: ArrowArrayStreamReader,
    /// The places of the columns that count.
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Source {
    fn new(reader: ArrowArrayStreamReader) -> Self {
        let all = reader.schema();
        // pandas adds an index that has no name, unless it still counts from 0.
        let is_own = |place: &usize| {
            !all.metadata().contains_key("pandas")
                || !all.field(*place).name().starts_with("__index_level_")
        };
        let columns = Vec::from_iter((0..all.fields().len()).filter(is_own));
        let plain = |place: &usize| imported(&all.fields()[*place]);
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(plain))));
        Self {
            reader,
            columns,
            schema,
        }
    }

    /// Gives each batch to `take`, for as long as that returns true.
    fn read(self, mut take: impl FnMut(RecordBatch) -> bool) -> Result<()> {
        for batch in self.reader {
            let batch = batch.map_err(|cause| match cause {
                ArrowError::CDataInterface(text) => DataFusionError::External(text.into()),
                other => other.into(),
            })?;
            let batch = fitted(&batch.project(&self.columns)?, &self.schema)?;
            let rows = batch.num_rows();
            let starts = (0..rows).step_by(BATCH_ROWS);
            let mut pieces = starts.map(|start| batch.slice(start, BATCH_ROWS.min(rows - start)));
            if !pieces.all(&mut take) {
                break;
            }
        }
        Ok(())
    }

    fn check_names(&self) -> Result<()> {
        let fields = self.schema.fields();
        let is_repeated = |(place, field): &(usize, &Arc<Field>)| {
            fields
                .find(field.name())
                .is_some_and(|(first, _)| first < *place)
        };
        match fields.iter().enumerate().find(is_repeated) {
            Some((_, field)) => plan_err!("the frame has two columns named {}", field.name()),
            None => Ok(()),
        }
    }

    fn into_memory(self) -> Result<Arc<dyn TableProvider>> {
        self.check_names()?;
        let (schema, mut batches) = (self.schema.clone(), Vec::new());
        self.read(|batch| {
            batches.push(batch);
            true
        })?;
        Ok(Arc::new(MemTable::try_new(schema, vec![batches])?))
    }

    fn into_stream(self) -> Result<Arc<dyn TableProvider>> {
        self.check_names()?;
        let schema = self.schema.clone();
        let once = Arc::new(Once(schema.clone(), Mutex::new(Some(self))));
        Ok(Arc::new(StreamingTable::try_new(schema, vec![once])?))
    }
}

/// Fails when it is read again, where the stream would seem to be empty.
struct Once(SchemaRef, Mutex<Option<Source>>);

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut builder = RecordBatchReceiverStreamBuilder::new(self.0.clone(), 2);
        let (source, sender) = (self.1.lock().take(), builder.tx());
        // The stream may run Python, and so wait for the GIL.
        builder.spawn_blocking(move || match source {
            Some(source) => {
                IS_FEEDING.set(true);
                let read = source.read(|batch| sender.blocking_send(Ok(batch)).is_ok());
                IS_FEEDING.set(false);
                read
            }
            None => exec_err!(
                "the statement needs the rows of a stream twice; pass a frame that is in memory, or copy the stream into a temporary table"
            ),
        });
        builder.build()
    }
}

impl std::fmt::Debug for Once {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a stream from Python")
    }
}
