//! A session, and what its statements give.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use inlay_cli::{Connection, Settings, to_end_of_commit};
use inlay_datafusion::{ErrorKind, Response, Result, WriteReport, error_kind, error_message};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use tokio_util::sync::CancellationToken;

use crate::errors::{ProgrammingError, of_connecting, raise};
use crate::frame::{Frame, is_feeding};
use crate::parameters::scalar;
use crate::rows::Rows;
use crate::runtime::{Interrupted, ProcessBound, Watcher, wait, wait_for};
use crate::warnings;

/// The keywords of `connect`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    warehouse: Option<String>,
    named: Option<String>,
    catalog: Option<String>,
    catalog_name: Option<String>,
    properties: BTreeMap<String, String>,
    read_only: bool,
    must_exist: bool,
    threads: Option<u16>,
    memory_limit: Option<String>,
    workers: Vec<String>,
}

#[pyclass(frozen, module = "inlaydb._native")]
pub(crate) struct Session {
    connection: ProcessBound<Arc<Connection>>,
    /// As the last statement left it. The session itself cannot tell while another one runs.
    is_in_transaction: Arc<AtomicBool>,
}

/// What one statement gave.
#[pyclass(frozen, get_all, module = "inlaydb._native")]
pub(crate) struct Outcome {
    /// The kind of statement, unless it gives rows.
    verb: Option<&'static str>,
    /// The shell's line for a write.
    summary: Option<String>,
    counts: Option<Py<PyDict>>,
    rows: Option<Py<Rows>>,
    /// Each table that it committed to, with its new snapshot.
    commits: Vec<(String, Option<i64>)>,
}

#[pymethods]
impl Session {
    #[new]
    fn new(py: Python<'_>, keywords: Keywords) -> PyResult<Self> {
        warnings::keep();
        let own = Settings {
            location: keywords.warehouse,
            catalog: keywords.catalog,
            catalog_name: keywords.catalog_name,
            properties: keywords.properties,
            read_only: keywords.read_only,
            must_exist: keywords.must_exist,
            threads: keywords.threads,
            memory_limit: keywords.memory_limit,
            workers: keywords.workers,
        };
        let settings = match &keywords.named {
            Some(name) => own.over_named(name).map_err(of_connecting)?,
            None => own,
        };
        let connection = wait(py, async move { settings.connect().await })?;
        Ok(Self {
            connection: ProcessBound::new(Arc::new(connection.map_err(of_connecting)?)),
            is_in_transaction: Arc::default(),
        })
    }

    /// Runs one statement. `progress` is called with the bytes that are done, and all that are known.
    fn run(
        &self,
        py: Python<'_>,
        sql: String,
        parameters: BTreeMap<String, Bound<'_, PyAny>>,
        tables: BTreeMap<String, Bound<'_, Frame>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Outcome> {
        let connection = self.connection.get()?;
        let values = (parameters.into_iter()).map(|(name, value)| Ok((name, scalar(&value)?)));
        let values = values.collect::<PyResult<Vec<_>>>()?;
        let tables = Vec::from_iter(
            tables
                .iter()
                .map(|(name, of)| (name.clone(), of.get().table())),
        );
        let watcher = Watcher {
            progress: connection.session.progress(),
            callback: progress,
        };
        let is_in_transaction = self.is_in_transaction.clone();
        let origin = Arc::downgrade(&connection);
        let work = async move |token: CancellationToken| {
            let mut statement = connection.session.statement(&sql);
            for (name, value) in values {
                statement = statement.bind_named(name, value);
            }
            for (name, table) in tables {
                statement = statement.bind_table(name, table);
            }
            let response = {
                let mut running = pin!(statement.run());
                tokio::select! {
                    biased;
                    () = token.cancelled() => to_end_of_commit(&connection.warehouse, running, || ()).await,
                    response = &mut running => Some(response),
                }
            };
            is_in_transaction.store(connection.session.in_transaction().await, Ordering::Relaxed);
            response
        };
        match wait_for(py, work, || watcher.tell(py)) {
            Ok(response) => Outcome::of(py, response.map_err(raise)?, watcher, origin),
            Err(Interrupted { cause, late }) => {
                if let Some(note) = late.and_then(note_on) {
                    log::warn!(target: "inlay", "{note}");
                }
                Err(cause)
            }
        }
    }

    /// Fails where a statement could not run, or would wait for good.
    fn check_open(&self) -> PyResult<()> {
        match self.in_transaction()? && is_feeding() {
            true => Err(ProgrammingError::new_err(
                "the code that makes a stream cannot use a connection that is in a transaction",
            )),
            false => Ok(()),
        }
    }

    fn in_transaction(&self) -> PyResult<bool> {
        (self.connection.get()).map(|_| self.is_in_transaction.load(Ordering::Relaxed))
    }

    fn is_temporary(&self, py: Python<'_>, name: String) -> PyResult<bool> {
        let connection = self.connection.get()?;
        wait(
            py,
            async move { connection.session.is_temporary(&name).await },
        )?
        .map_err(raise)
    }

    /// Rolls back any transaction, and waits until its files are removed.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        let Some(connection) = self.connection.take() else {
            return Ok(());
        };
        wait(py, async move {
            // A statement on another thread may still have it.
            if let Some(connection) = Arc::into_inner(connection) {
                drop(connection.session);
                connection.warehouse.settle().await;
            }
        })
    }
}

/// What the caller must know of a statement that ended although it was interrupted.
fn note_on(late: Result<Response>) -> Option<String> {
    match late {
        Ok(response) => (!response.commits.is_empty())
            .then(|| "the statement was interrupted too late, and is committed".to_owned()),
        Err(error) => (error_kind(&error) == ErrorKind::Unknown).then(|| error_message(&error)),
    }
}

impl Outcome {
    fn of(
        py: Python<'_>,
        response: Response,
        watcher: Watcher,
        origin: Weak<Connection>,
    ) -> PyResult<Self> {
        let commits = response.commits.into_iter();
        let mut own = Self {
            verb: None,
            summary: None,
            counts: None,
            rows: None,
            commits: commits
                .map(|commit| (commit.table, commit.snapshot_id))
                .collect(),
        };
        match response.outcome {
            inlay_datafusion::Outcome::Rows(stream) => {
                own.rows = Some(Py::new(py, Rows::new(stream, watcher, origin))?);
            }
            inlay_datafusion::Outcome::Written(report) => {
                (own.verb, own.summary) = (Some(report.verb), Some(inlay_cli::summary(&report)));
                own.counts = Some(counts_of(py, &report)?.unbind());
            }
            inlay_datafusion::Outcome::Done(verb) => own.verb = Some(verb),
        }
        Ok(own)
    }
}

fn counts_of<'py>(py: Python<'py>, report: &WriteReport) -> PyResult<Bound<'py, PyDict>> {
    let counts = PyDict::new(py);
    macro_rules! copy {
        ($($field:ident),*) => { $(counts.set_item(stringify!($field), &report.$field)?;)* };
    }
    copy!(
        table,
        rows,
        files,
        pages_rewritten,
        pages_copied,
        files_deferred,
        rows_hidden
    );
    copy!(
        files_folded,
        events_skipped,
        bad_rows,
        files_loaded,
        files_skipped
    );
    Ok(counts)
}
