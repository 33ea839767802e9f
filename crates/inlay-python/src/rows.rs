//! The result of a query, which is computed as it is read.
//!
//! Each reader has a place of its own. Batches are kept for later readers, up to a size or else on request.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::execution::SendableRecordBatchStream;
use futures::StreamExt;
use inlay_cli::Connection;
use inlay_datafusion::display_rows;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::errors::{InterfaceError, OperationalError, raise, raised};
use crate::runtime::{ProcessBound, Watcher, wait_for};
use crate::types::{exported, fitted};
use crate::values::tuples;

const KEPT_BYTES: usize = 64 << 20;

/// Its name, its type in SQL, its precision and scale, and whether it may be NULL.
type Column = (String, String, Option<u8>, Option<i8>, bool);

#[pyclass(frozen, module = "inlaydb._native")]
pub(crate) struct Rows {
    schema: SchemaRef,
    batches: ProcessBound<Arc<Mutex<Batches>>>,
    watcher: Watcher,
    connection: Weak<Connection>,
}

struct Batches {
    /// Until it has ended.
    stream: Option<SendableRecordBatchStream>,
    /// What ended it. Each reader gets that too, or it would take a part for the whole.
    failure: Option<DataFusionError>,
    kept: VecDeque<RecordBatch>,
    kept_bytes: usize,
    /// The number of batches before those that are kept.
    dropped: usize,
}

impl Batches {
    /// Reads on until batch number `place` is there, or the end.
    async fn read_to(&mut self, place: usize, keeps_all: bool) {
        while self.dropped + self.kept.len() <= place
            && let Some(stream) = &mut self.stream
        {
            match stream.next().await {
                Some(Ok(batch)) if batch.num_rows() == 0 => {}
                Some(Ok(batch)) => self.keep(batch, keeps_all),
                end => (self.stream, self.failure) = (None, end.and_then(Result::err)),
            }
            // A stream that is always ready would hide a cancellation.
            tokio::task::consume_budget().await;
        }
    }

    fn keep(&mut self, batch: RecordBatch, keeps_all: bool) {
        while !keeps_all
            && self.kept_bytes > KEPT_BYTES
            && let Some(oldest) = self.kept.pop_front()
        {
            self.kept_bytes -= size_of(&oldest);
            self.dropped += 1;
        }
        self.kept_bytes += size_of(&batch);
        self.kept.push_back(batch);
    }

    fn get(&self, place: usize) -> PyResult<Option<RecordBatch>> {
        let Some(at) = place.checked_sub(self.dropped) else {
            return Err(InterfaceError::new_err(
                "the first rows of this large result were streamed and are gone; run the query again, or call to_arrow() first",
            ));
        };
        match (self.kept.get(at), &self.failure) {
            (None, Some(failure)) => Err(raised(failure)),
            (batch, _) => Ok(batch.cloned()),
        }
    }
}

/// A slice counts only its own rows.
fn size_of(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| {
        (column.to_data().get_slice_memory_size()).unwrap_or(column.get_array_memory_size())
    };
    batch.columns().iter().map(size).sum()
}

impl Rows {
    pub(crate) fn new(
        stream: SendableRecordBatchStream,
        watcher: Watcher,
        connection: Weak<Connection>,
    ) -> Self {
        let schema = stream.schema();
        let batches = Batches {
            stream: Some(stream),
            failure: None,
            kept: VecDeque::new(),
            kept_bytes: 0,
            dropped: 0,
        };
        Self {
            schema,
            batches: ProcessBound::new(Arc::new(Mutex::new(batches))),
            watcher,
            connection,
        }
    }

    /// Reads up to batch number `until`, and gives that with the number `place`.
    fn read(
        &self,
        py: Python<'_>,
        [place, until]: [usize; 2],
        keeps_all: bool,
    ) -> PyResult<Option<RecordBatch>> {
        let batches = self.batches.get()?;
        let work = async move {
            let mut batches = batches.lock().await;
            // Nothing more is read for a reader that has lost its place.
            if place >= batches.dropped {
                batches.read_to(until, keeps_all).await;
            }
            batches
                .get(place)
                .and_then(|batch| batches.get(until).map(|_| batch))
        };
        let work = |token: CancellationToken| token.run_until_cancelled_owned(work);
        wait_for(py, work, || self.watcher.tell(py))?.map_err(|error| self.explained(py, error))
    }

    /// A file that went with its connection would otherwise look like a lost one.
    fn explained(&self, py: Python<'_>, error: PyErr) -> PyErr {
        if self.connection.strong_count() > 0 || !error.is_instance_of::<OperationalError>(py) {
            return error;
        }
        OperationalError::new_err(format!(
            "{}; the connection is closed, which removes temporary and uncommitted tables, so read their rows before that",
            error.value(py)
        ))
    }

    /// Up to so many of the first rows.
    fn head(&self, py: Python<'_>, rows: usize) -> PyResult<RecordBatch> {
        let (mut first, mut missing) = (Vec::new(), rows);
        while missing > 0
            && let Some(batch) = self.read(py, [first.len(); 2], true)?
        {
            first.push(batch.slice(0, missing.min(batch.num_rows())));
            missing = missing.saturating_sub(batch.num_rows());
        }
        concat_batches(&self.schema, &first).map_err(raise)
    }
}

#[pymethods]
impl Rows {
    #[getter]
    fn columns(&self) -> Vec<Column> {
        let column = |field: &FieldRef| {
            let (precision, scale) = match field.data_type() {
                DataType::Decimal128(precision, scale) => (Some(*precision), Some(*scale)),
                _ => (None, None),
            };
            let of_type = inlay_datafusion::sql_type(field);
            (
                field.name().clone(),
                of_type,
                precision,
                scale,
                field.is_nullable(),
            )
        };
        self.schema.fields().iter().map(column).collect()
    }

    /// Reads and keeps all that is left. It fails if the batch with this number is gone.
    fn load(&self, py: Python<'_>, place: usize) -> PyResult<()> {
        self.read(py, [place, usize::MAX], true).map(drop)
    }

    /// Reads all batches, and keeps few.
    fn drain(&self, py: Python<'_>) -> PyResult<()> {
        let mut place = 0;
        while self.read(py, [place; 2], false)?.is_some() {
            place += 1;
        }
        Ok(())
    }

    /// The rows of the batch with this number, or `None` after the last.
    fn tuples<'py>(
        &self,
        py: Python<'py>,
        place: usize,
    ) -> PyResult<Option<Vec<Bound<'py, PyTuple>>>> {
        let batch = self.read(py, [place; 2], false)?;
        batch.map(|batch| tuples(py, &batch)).transpose()
    }

    /// The first rows, with each value as the shell shows it.
    fn cells(&self, py: Python<'_>, rows: usize) -> PyResult<Vec<Vec<String>>> {
        display_rows(&self.head(py, rows)?).map_err(raise)
    }

    /// The first rows in the shell's box.
    fn boxed(&self, py: Python<'_>, rows: usize, width: usize) -> PyResult<String> {
        inlay_cli::boxed(&self.head(py, rows)?, width).map_err(raise)
    }

    fn arrow_schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&exported(&self.schema, false)).map_err(raise)?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    /// All rows. With `is_plain`, strings and bytes are copied out of Arrow's view types. The stream keeps `owner` alive.
    fn arrow_stream<'py>(
        this: Bound<'py, Self>,
        is_plain: bool,
        owner: Py<PyAny>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let py = this.py();
        this.get().batches.get()?;
        let reader = Reader {
            schema: Arc::new(exported(&this.get().schema, is_plain)),
            rows: this.unbind(),
            _owner: owner,
            place: 0,
        };
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

/// Another library calls it, on any thread, and with or without the GIL.
struct Reader {
    rows: Py<Rows>,
    _owner: Py<PyAny>,
    schema: SchemaRef,
    place: usize,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let read = |py: Python<'_>| {
            let batch = self.rows.get().read(py, [self.place; 2], false);
            // The interface passes the message as a string of C.
            batch.map_err(|cause| cause.to_string().replace('\0', " "))
        };
        let batch = Python::try_attach(read).unwrap_or(Err("Python is shutting down".into()));
        self.place += usize::from(batch.is_ok());
        let batch = batch.map_err(|cause| ArrowError::ExternalError(cause.into()));
        batch.transpose().map(|batch| fitted(&batch?, &self.schema))
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
