//! One session of Inlay, as a database that `sqllogictest` can drive.

use std::future::{Ready, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionConfig;
use futures::TryStreamExt;
use inlay_datafusion::{Outcome, Session, Warehouse, display_rows};
use sqllogictest::{AsyncDB, ColumnType, DBOutput, MakeConnection};

use crate::failure::Failure;
use crate::resources::Resources;

/// Fixed, so that plans and file counts do not depend on the machine's cores.
const TARGET_PARTITIONS: usize = 4;

/// Whether the record being run expects rows.
///
/// A write answers `statement count` with its count and `query` with a row that holds the count,
/// but `sqllogictest` hands a connection only the SQL.
#[derive(Clone, Default)]
pub(super) struct ExpectsRows(Arc<AtomicBool>);

impl ExpectsRows {
    pub(super) fn set(&self, expects_rows: bool) {
        self.0.store(expects_rows, Ordering::Relaxed);
    }

    fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Opens a session on the file's warehouse for each `connection` that the file names.
pub(super) struct Connector {
    pub(super) warehouse: Warehouse,
    pub(super) expects_rows: ExpectsRows,
    #[cfg(feature = "distributed")]
    pub(super) workers: crate::workers::WorkersOption,
}

impl Connector {
    fn connect(&self) -> Result<Connection, Failure> {
        let config = SessionConfig::new().with_target_partitions(TARGET_PARTITIONS);
        let (config, runtime) = Resources::default().apply(config)?;
        let session = Session::with_runtime(self.warehouse.clone(), config, runtime)?;
        // The tables of a test are too small to go to the workers by themselves.
        #[cfg(feature = "distributed")]
        if self.workers.is_given() {
            crate::workers::attach(&self.workers.workers, &session)?;
            let state = session.context().state_ref();
            let mut state = state.write();
            let options = state.config_mut().options_mut();
            options.set("inlay.distribute", "always")?;
        }
        Ok(Connection {
            session,
            expects_rows: self.expects_rows.clone(),
        })
    }
}

impl MakeConnection for Connector {
    type Conn = Connection;
    type MakeFuture = Ready<Result<Connection, Failure>>;

    fn make(&mut self) -> Self::MakeFuture {
        ready(self.connect())
    }
}

pub(super) struct Connection {
    session: Session,
    expects_rows: ExpectsRows,
}

#[async_trait]
impl AsyncDB for Connection {
    type Error = Failure;
    type ColumnType = TypeLetter;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<TypeLetter>, Failure> {
        let outcome = self.session.run(sql).await?;
        Ok(match outcome {
            Outcome::Rows(stream) => collect(stream).await?,
            Outcome::Written(report) if self.expects_rows.get() => DBOutput::Rows {
                types: vec![TypeLetter::of(&DataType::UInt64)],
                rows: vec![vec![report.rows.to_string()]],
            },
            Outcome::Written(report) => DBOutput::StatementComplete(report.rows),
            Outcome::Done(_) => DBOutput::StatementComplete(0),
        })
    }

    async fn shutdown(&mut self) {
        // A session holds nothing that dropping it does not release.
    }

    async fn sleep(duration: Duration) {
        tokio::time::sleep(duration).await;
    }
}

async fn collect(mut stream: SendableRecordBatchStream) -> Result<DBOutput<TypeLetter>, Failure> {
    let schema = stream.schema();
    let types = schema
        .fields()
        .iter()
        .map(|field| TypeLetter::of(field.data_type()))
        .collect();
    let mut rows = Vec::new();
    while let Some(batch) = stream.try_next().await? {
        rows.extend(display_rows(&batch)?.into_iter().flat_map(result_lines));
    }
    Ok(DBOutput::Rows { types, rows })
}

/// The format has one row on a line and ends a result at a blank line, so a row that holds line
/// breaks, such as a plan, becomes several rows.
fn result_lines(mut row: Vec<String>) -> Vec<Vec<String>> {
    for value in &mut row {
        if value.trim().is_empty() {
            *value = "(empty)".to_owned();
        }
    }
    if !row.iter().any(|value| value.contains('\n')) {
        return vec![row];
    }
    row.join(" ")
        .lines()
        .filter(|line| !line.trim().is_empty())
        .map(|line| vec![line.to_owned()])
        .collect()
}

/// A letter after `query`, with the meanings that DataFusion's own test files give them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct TypeLetter(char);

impl TypeLetter {
    fn of(data_type: &DataType) -> Self {
        Self(match data_type {
            DataType::Boolean => 'B',
            DataType::Timestamp(..) => 'P',
            DataType::Date32 | DataType::Date64 | DataType::Time32(_) | DataType::Time64(_) => 'D',
            other if other.is_integer() => 'I',
            other if other.is_numeric() => 'R',
            other if other.is_string() => 'T',
            _ => '?',
        })
    }
}

impl ColumnType for TypeLetter {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}
