//! Inlay's own entry point.
//!
//! [`Session`] keeps the open transaction, and gives any other statement one of its own.
//! [`execute`] carries a statement out, with [`define`], [`alter`], [`index`], [`export`], [`procedures`]
//! and [`show`]. [`zone`] sets the time zone, and shows results in it.

mod alter;
mod attach;
mod define;
mod execute;
mod export;
mod index;
mod procedures;
mod query_on_workers;
mod query_planner;
mod show;
mod zone;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{DataFusionError, ParamValues, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use inlay_iceberg::Transaction;
use inlay_iceberg::catalog::DEFAULT_NAMESPACE;
use tokio::sync::{Mutex, MutexGuard};

use self::execute::{Executed, execute};
use crate::error::{Lift, unsupported};
use crate::plan::Planner;
use crate::syntax::ast::Statement;
use crate::write::lower::node::count_row;
use crate::write::run::retry::autocommit;
use crate::{Progress, Result, Warehouse, WriteReport, syntax};

/// Runs Inlay's SQL in a DataFusion context, one statement at a time or in a transaction.
#[derive(Debug)]
pub struct Session {
    context: Context,
    warehouse: inlay_iceberg::Warehouse,
    open: Mutex<Open>,
}

/// What a statement gave.
pub enum Outcome {
    /// The rows of a query or a procedure. A query does its work as they are read.
    Rows(SendableRecordBatchStream),
    /// What a write did. Outside a transaction, it is committed.
    Written(WriteReport),
    /// The kind of any other statement, such as `CREATE TABLE`.
    Done(&'static str),
}

/// The state of the transaction that BEGIN starts.
#[derive(Debug, Default)]
enum Open {
    #[default]
    None,
    /// With whether one of its queries failed as its rows were read.
    Running(Transaction, Arc<AtomicBool>),
    /// A statement failed or was cancelled. Committing the rest would publish part of the work.
    Failed,
}

#[derive(Clone)]
struct Context(SessionContext);

impl Session {
    /// A session in a new context, whose default catalog is the warehouse.
    pub fn new(warehouse: Warehouse, config: SessionConfig) -> Result<Self> {
        Self::with_runtime(warehouse, config, Arc::default())
    }

    /// Like [`Session::new`], with your own memory pool and folder for spilling.
    pub fn with_runtime(
        warehouse: Warehouse,
        config: SessionConfig,
        runtime: Arc<RuntimeEnv>,
    ) -> Result<Self> {
        let config = config
            .with_information_schema(true)
            .with_create_default_catalog_and_schema(false)
            .with_default_catalog_and_schema(warehouse.0.name(), DEFAULT_NAMESPACE);
        Self::attach(
            &SessionContext::new_with_config_rt(config, runtime),
            warehouse,
        )
    }

    /// Adds the warehouse to your own context, as the catalog `inlay`.
    ///
    /// The context keeps its default catalog, tables, functions and planners. Its own `sql` can
    /// then read and write Inlay tables. For that, decimal literals become exact, `TIMESTAMP`
    /// becomes microseconds, and a few comparisons and subqueries are corrected, in all its queries.
    pub fn attach(context: &SessionContext, warehouse: Warehouse) -> Result<Self> {
        attach::attach(context, &warehouse.0)?;
        Ok(Self {
            context: Context(context.clone()),
            warehouse: warehouse.0,
            open: Mutex::default(),
        })
    }

    /// The DataFusion context. What runs there directly is no part of this session's transaction.
    pub fn context(&self) -> &SessionContext {
        &self.context.0
    }

    /// Runs one statement. A query is only planned; a write is done, and gives one row, `count`.
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.frame(self.execute(sql, None).await?)
    }

    /// Like [`Session::sql`], with values for `$1`, `$2` and so on, or for named parameters.
    pub async fn sql_with_parameters(
        &self,
        sql: &str,
        values: impl Into<ParamValues>,
    ) -> Result<DataFrame> {
        self.frame(self.execute(sql, Some(values.into())).await?)
    }

    /// Runs one statement, and tells what it did.
    ///
    /// Dropping the future cancels the statement and removes its files. A commit that has started
    /// goes on, and [`Warehouse::settle`] waits for it.
    pub async fn run(&self, sql: &str) -> Result<Outcome> {
        Ok(match self.execute(sql, None).await? {
            Executed::Rows(rows) => Outcome::Rows(self.stream(zone::shown(*rows)?).await?),
            Executed::Written(report) => Outcome::Written(report),
            Executed::Done(what) => Outcome::Done(what),
        })
    }

    /// Tells how far the latest statement has come, also while it runs.
    pub fn progress(&self) -> Progress {
        Progress::of(&self.context().copied_config())
    }

    /// Whether a BEGIN is still waiting for its COMMIT or ROLLBACK.
    pub async fn in_transaction(&self) -> bool {
        !matches!(*self.open.lock().await, Open::None)
    }

    /// Whether a statement of the open transaction failed, so that only ROLLBACK is left.
    pub async fn has_failed(&self) -> bool {
        matches!(*self.current().await, Open::Failed)
    }

    async fn current(&self) -> MutexGuard<'_, Open> {
        let mut open = self.open.lock().await;
        if matches!(&*open, Open::Running(_, failed) if failed.load(Ordering::Relaxed)) {
            *open = Open::Failed;
        }
        open
    }

    /// An error among the rows fails the open transaction.
    async fn stream(&self, rows: DataFrame) -> Result<SendableRecordBatchStream> {
        let failed = match &*self.open.lock().await {
            Open::Running(_, failed) => failed.clone(),
            _ => Arc::default(),
        };
        let note = move |_: &DataFusionError| failed.store(true, Ordering::Relaxed);
        let rows = rows.execute_stream().await.inspect_err(note.clone())?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            rows.schema(),
            rows.inspect_err(note),
        )))
    }

    fn frame(&self, executed: Executed) -> Result<DataFrame> {
        match executed {
            Executed::Rows(rows) => zone::shown(*rows),
            Executed::Written(report) => self.context().read_batch(count_row(report.rows)?),
            Executed::Done(_) => self.context().read_batches([]),
        }
    }

    async fn execute(&self, sql: &str, parameters: Option<ParamValues>) -> Result<Executed> {
        let mut open = self.current().await;
        self.progress().reset();
        let statement = syntax::parse(
            sql,
            self.context()
                .copied_config()
                .options()
                .sql_parser
                .recursion_limit
                .get(),
        );
        let is_in_transaction = !matches!(*open, Open::None);
        let run = |statement: Statement, transaction| {
            let mut planner = Planner::new(self.context().state(), transaction)
                .with_parameters(parameters.clone());
            planner.is_in_transaction = is_in_transaction;
            execute(self.context(), planner, statement, sql)
        };
        // Until it is put back, a failure or a cancellation leaves the transaction failed.
        let was = if matches!(*open, Open::None) {
            Open::None
        } else {
            std::mem::replace(&mut *open, Open::Failed)
        };
        match (was, statement) {
            (Open::None, Ok(Statement::Begin)) => {
                *open = Open::Running(self.warehouse.begin().await.lift()?, Arc::default());
                Ok(Executed::Done("BEGIN"))
            }
            (Open::None, Ok(Statement::Commit | Statement::Rollback)) => {
                plan_err!("there is no transaction to end")
            }
            (Open::None, statement) => {
                drop(open);
                let statement = statement?;
                autocommit(&self.warehouse, |transaction| {
                    run(statement.clone(), transaction)
                })
                .await
            }
            (was, Ok(Statement::Rollback)) => {
                *open = Open::None;
                if let Open::Running(transaction, _) = was {
                    transaction.rollback().await;
                }
                Ok(Executed::Done("ROLLBACK"))
            }
            (Open::Failed, Ok(Statement::Commit)) => {
                *open = Open::None;
                plan_err!("a statement of the transaction failed, so nothing was committed")
            }
            (Open::Failed, _) => {
                plan_err!("a statement of the transaction failed; end it with ROLLBACK")
            }
            (Open::Running(transaction, _), Ok(Statement::Commit)) => {
                *open = Open::None;
                transaction
                    .commit()
                    .await
                    .lift()
                    .map(|()| Executed::Done("COMMIT"))
            }
            (Open::Running(transaction, failed), statement) => {
                let result = match statement {
                    Ok(Statement::Foreign { is_setting: false }) => {
                        unsupported("this statement inside a transaction")
                    }
                    Ok(statement) => run(statement, transaction.clone()).await,
                    Err(error) => Err(error),
                };
                match result {
                    Ok(_) => *open = Open::Running(transaction, failed),
                    Err(_) => transaction.rollback().await,
                }
                result
            }
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.session_id())
    }
}

impl std::fmt::Debug for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rows(rows) => f.debug_tuple("Rows").field(&rows.schema()).finish(),
            Self::Written(report) => report.fmt(f),
            Self::Done(what) => f.write_str(what),
        }
    }
}
