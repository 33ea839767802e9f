//! Inlay's own entry point.
//!
//! - [`Session`] keeps the open transaction, and gives any other statement one of its own.
//! - [`statement`] is its builder of a statement with parameters.
//! - [`attach`] adds Inlay to a context, with the [`query_planner`], which may run a [query on workers](query_on_workers).
//! - [`execute`] carries one statement out, with [`define`], [`views`], [`drop`](mod@drop), [`alter`], [`refs`], [`index`], [`export`], [`procedures`] and [`show`].
//! - [`unstaged`] creates a table from a query where a catalog needs two commits for that.
//! - [`read_only`] refuses those that would change a warehouse which is open only to be read.
//! - [`zone`] sets the time zone, and shows results in it.

mod alter;
mod attach;
mod define;
mod drop;
mod execute;
mod export;
mod index;
mod procedures;
mod query_on_workers;
mod query_planner;
mod read_only;
mod refs;
mod show;
mod snapshot_property;
mod statement;
mod unstaged;
mod views;
mod zone;

pub use self::statement::{Response, StatementBuilder};

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{DataFusionError, ParamValues, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt, TryStreamExt};
use inlay_iceberg::catalog::DEFAULT_NAMESPACE;
use inlay_iceberg::{Transaction, Warnings};
use tokio::sync::{Mutex, MutexGuard};

use self::execute::{Executed, execute};
use crate::error::{Lift, unsupported};
use crate::placement::Workers;
use crate::plan::Planner;
use crate::plan::locals::{Given, Locals};
use crate::plan::temporary::TemporaryWork;
use crate::syntax::ast::Statement;
use crate::write::lower::node::count_row;
use crate::write::run::replay::Replays;
use crate::write::run::retry::{autocommit, blame_expiry};
use crate::{Progress, Result, Warehouse, WriteReport, syntax};

/// Runs Inlay's SQL in a DataFusion context, one statement at a time or in a transaction.
///
/// A session has one transaction, so give each concurrent task its own, on a clone of the [`Warehouse`].
///
/// # Conflicts
///
/// Outside a transaction, a write that conflicts with another writer **runs again** on the new state.
/// Tables and files are read again, and your scalar functions are called again. Your catalogs and table
/// functions are asked only once, and a source such as a stream is read only once: its rows are kept.
///
/// After `BEGIN`, nothing runs twice. `COMMIT` fails with [`ErrorKind::Conflict`](crate::ErrorKind)
/// instead, and you run the whole transaction again.
///
/// ```
/// # use datafusion::prelude::SessionConfig;
/// # use inlay_datafusion::{Session, Warehouse};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
/// # let session = Session::new(warehouse, SessionConfig::new())?;
/// session.sql("CREATE TABLE stock AS SELECT 'tea' AS sku, 5 AS units").await?;
///
/// session.sql("BEGIN").await?;
/// session.sql("UPDATE stock SET units = units - 1").await?;
/// session.sql("INSERT INTO stock VALUES ('rice', 9)").await?;
/// assert!(session.in_transaction().await && !session.has_failed().await);
/// session.sql("COMMIT").await?;
/// # Ok(())
/// # }
/// ```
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
    Running(Running),
    /// A statement failed or was cancelled. Committing the rest would publish part of the work.
    Failed,
}

#[derive(Debug)]
struct Running {
    transaction: Transaction,
    temporary: TemporaryWork,
    /// Whether one of its queries failed as its rows were read.
    has_failed: Arc<AtomicBool>,
}

#[derive(Clone)]
struct Context(SessionContext);

impl Session {
    /// A session in a new context, whose default catalog is the warehouse.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// use datafusion::prelude::SessionConfig;
    /// use inlay_datafusion::{Session, Warehouse};
    ///
    /// let session = Session::new(warehouse, SessionConfig::new().with_target_partitions(4))?;
    /// session.sql("CREATE TABLE stock (sku STRING, units BIGINT)").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn new(warehouse: Warehouse, config: SessionConfig) -> Result<Self> {
        Self::with_runtime(warehouse, config, Arc::default())
    }

    /// Like [`Session::new`], with your own memory pool and folder for spilling.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// use datafusion::execution::runtime_env::RuntimeEnvBuilder;
    /// use datafusion::prelude::SessionConfig;
    /// use inlay_datafusion::{Session, Warehouse};
    ///
    /// let runtime = RuntimeEnvBuilder::new().with_memory_limit(1 << 30, 1.0).build_arc()?;
    /// let session = Session::with_runtime(warehouse, SessionConfig::new(), runtime)?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn with_runtime(
        warehouse: Warehouse,
        config: SessionConfig,
        runtime: Arc<RuntimeEnv>,
    ) -> Result<Self> {
        let config = attach::with_shared_joins(config)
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
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// use datafusion::prelude::SessionContext;
    /// use inlay_datafusion::{Session, Warehouse};
    ///
    /// let ctx = SessionContext::new();
    /// let inlay = Session::attach(&ctx, warehouse)?;
    /// inlay.sql("CREATE TABLE inlay.default.stock AS SELECT 'tea' AS sku").await?;
    /// assert_eq!(ctx.table("inlay.default.stock").await?.count().await?, 1);
    /// # Ok(())
    /// # }
    /// ```
    pub fn attach(context: &SessionContext, mut warehouse: Warehouse) -> Result<Self> {
        // Those of other sessions on the same warehouse are theirs alone.
        warehouse.0.snapshot_properties = Default::default();
        attach::attach(context, &warehouse.0)?;
        let state = context.state_ref();
        if state.read().config().get_extension::<Locals>().is_none() {
            (state.write().config_mut()).set_extension(Arc::<Locals>::default());
        }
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
    ///
    /// A write may run more than once before it commits: see [Conflicts](Session#conflicts).
    ///
    /// ```
    /// # use datafusion::prelude::SessionConfig;
    /// # use inlay_datafusion::{Session, Warehouse};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// # let session = Session::new(warehouse, SessionConfig::new())?;
    /// session.sql("CREATE TABLE numbers AS SELECT value AS n FROM range(10)").await?;
    /// let even = session.sql("SELECT n FROM numbers WHERE n % 2 = 0").await?;
    /// assert_eq!(even.count().await?, 5);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn sql(&self, sql: &str) -> Result<DataFrame> {
        self.frame(self.execute(sql, Given::default()).await?.0)
    }

    /// Like [`Session::sql`], with values for `$1`, `$2` and so on, or for named parameters.
    ///
    /// ```
    /// # use datafusion::prelude::SessionConfig;
    /// # use inlay_datafusion::{Session, Warehouse};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// # let session = Session::new(warehouse, SessionConfig::new())?;
    /// use datafusion::scalar::ScalarValue;
    ///
    /// let query = "SELECT * FROM range(10) WHERE value < $1";
    /// let rows = session.sql_with_parameters(query, vec![ScalarValue::from(3)]).await?;
    /// assert_eq!(rows.count().await?, 3);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn sql_with_parameters(
        &self,
        sql: &str,
        values: impl Into<ParamValues>,
    ) -> Result<DataFrame> {
        let given = Given {
            parameters: Some(values.into()),
            ..Given::default()
        };
        self.frame(self.execute(sql, given).await?.0)
    }

    /// Runs one statement, and tells what it did.
    ///
    /// Dropping the future cancels the statement and removes its files. A commit that has started
    /// goes on, and [`Warehouse::settle`] waits for it.
    ///
    /// ```
    /// # use datafusion::prelude::SessionConfig;
    /// # use inlay_datafusion::{Session, Warehouse};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// # let session = Session::new(warehouse, SessionConfig::new())?;
    /// use inlay_datafusion::Outcome;
    ///
    /// session.run("CREATE TABLE numbers AS SELECT value AS n FROM range(100000)").await?;
    /// let Outcome::Written(report) = session.run("UPDATE numbers SET n = -1 WHERE n = 7").await? else {
    ///     unreachable!("an UPDATE is a write");
    /// };
    /// assert_eq!((report.rows, report.pages_rewritten), (1, 1));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn run(&self, sql: &str) -> Result<Outcome> {
        Ok(self.statement(sql).run().await?.outcome)
    }

    /// Starts a statement that takes parameters, and returns its warnings with its outcome.
    ///
    /// [`StatementBuilder`] has an example.
    pub fn statement<'a>(&'a self, sql: &'a str) -> StatementBuilder<'a> {
        StatementBuilder::new(self, sql)
    }

    /// Tells how far the latest statement has come, also while it runs.
    ///
    /// ```
    /// # use datafusion::prelude::SessionConfig;
    /// # use inlay_datafusion::{Session, Warehouse};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// # let session = Session::new(warehouse, SessionConfig::new())?;
    /// // Hand this to the task that draws a bar.
    /// let progress = session.progress();
    /// session.sql("CREATE TABLE numbers AS SELECT value AS n FROM range(1000)").await?;
    /// session.sql("DELETE FROM numbers WHERE n = 7").await?;
    /// let (done, total) = progress.bytes();
    /// assert!(0 < done && done <= total);
    /// # Ok(())
    /// # }
    /// ```
    pub fn progress(&self) -> Progress {
        Progress::of(&self.context().copied_config())
    }

    /// Whether a name, as SQL writes it, means one of the session's temporary tables or views.
    pub async fn is_temporary(&self, name: &str) -> Result<bool> {
        let (transaction, temporary) = match &*self.open.lock().await {
            Open::Running(own) => (own.transaction.clone(), own.temporary.clone()),
            _ => (
                self.warehouse.begin_lazily().await.lift()?,
                Default::default(),
            ),
        };
        let state = self.context().state();
        (temporary.begin(&state, transaction.warehouse(), false)).await?;
        let planner = Planner::new(state, transaction).in_session(None, temporary);
        Ok(planner.home_of(&syntax::name_in(name)?)?.is_temporary())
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
        if matches!(&*open, Open::Running(running) if running.has_failed.load(Ordering::Relaxed)) {
            *open = Open::Failed;
        }
        open
    }

    /// An error among the rows fails the open transaction.
    async fn stream(&self, rows: DataFrame) -> Result<SendableRecordBatchStream> {
        let open = match &*self.open.lock().await {
            Open::Running(of) => Some((of.transaction.clone(), of.has_failed.clone())),
            _ => None,
        };
        let Some((transaction, failed)) = open else {
            return rows.execute_stream().await;
        };
        let fail = move |error: DataFusionError| {
            failed.store(true, Ordering::Relaxed);
            let transaction = transaction.clone();
            async move { blame_expiry(&transaction, error).await }
        };
        match rows.execute_stream().await {
            Ok(rows) => Ok(Box::pin(RecordBatchStreamAdapter::new(
                rows.schema(),
                rows.or_else(move |error| fail(error).map(Err)),
            ))),
            Err(error) => Err(fail(error).await),
        }
    }

    fn frame(&self, executed: Executed) -> Result<DataFrame> {
        match executed {
            Executed::Rows(rows) => zone::shown(*rows),
            Executed::Written(report) => self.context().read_batch(count_row(report.rows)?),
            Executed::Done(_) => self.context().read_batches([]),
        }
    }

    /// Also returns the list that takes the statement's warnings.
    ///
    /// The future is boxed so that its depth does not count towards the recursion limit of a user's crate.
    fn execute<'a>(
        &'a self,
        sql: &'a str,
        given: Given,
    ) -> BoxFuture<'a, Result<(Executed, Warnings)>> {
        async move {
            let open = self.current().await;
            let warnings = match &*open {
                Open::Running(running) => running.transaction.warehouse().warnings().clone(),
                Open::None | Open::Failed => Warnings::kept(),
            };
            // A transaction has one list, which may still hold those of its last statement.
            warnings.take();
            let executed = self.execute_in(open, sql, given, &warnings).await?;
            Ok((executed, warnings))
        }
        .boxed()
    }

    async fn execute_in(
        &self,
        mut open: MutexGuard<'_, Open>,
        sql: &str,
        Given { parameters, tables }: Given,
        warnings: &Warnings,
    ) -> Result<Executed> {
        self.progress().reset();

        let warehouse = self.warehouse.clone().with_warnings(warnings.clone());
        let (is_in_transaction, replays) =
            (!matches!(*open, Open::None), Arc::<Replays>::default());
        // All attempts have one state, and so one `now()`.
        let mut state = self.context().state();
        state.config_mut().set_extension(Arc::new(warnings.clone()));
        state.config_mut().set_extension(Arc::new(tables));
        let statement = syntax::parse(sql, state.config_options().sql_parser.recursion_limit.get());
        let run = |statement: Statement, transaction: Transaction, temporary: TemporaryWork| {
            let (mut state, parameters) = (state.clone(), parameters.clone());
            if !is_in_transaction && statement.may_run_again() {
                state = replays.next_attempt(state);
            }
            async move {
                temporary
                    .begin(&state, transaction.warehouse(), false)
                    .await?;
                // Their files are only on this machine.
                if temporary.is_named_in(sql) {
                    Workers::take_from(&mut state);
                }
                let mut planner =
                    Planner::new(state, transaction).in_session(parameters, temporary);
                planner.is_in_transaction = is_in_transaction;
                Box::pin(execute(self.context(), planner, statement, sql)).await
            }
        };
        // Until it is put back, a failure or a cancellation leaves the transaction failed.
        let was = if matches!(*open, Open::None) {
            Open::None
        } else {
            std::mem::replace(&mut *open, Open::Failed)
        };
        match (was, statement) {
            (Open::None, Ok(Statement::Begin)) => {
                *open = Open::Running(Running {
                    transaction: warehouse.begin().await.lift()?,
                    temporary: TemporaryWork::default(),
                    has_failed: Arc::default(),
                });
                Ok(Executed::Done("BEGIN"))
            }
            (Open::None, Ok(Statement::Commit | Statement::Rollback)) => {
                plan_err!("there is no transaction to end")
            }
            (Open::None, statement) => {
                drop(open);
                let statement = statement?;
                let is_lazy = matches!(
                    statement,
                    Statement::Query(_) | Statement::Write(_) | Statement::Returning(..)
                );
                let attempts = autocommit(&warehouse, is_lazy, |transaction| {
                    let temporary = TemporaryWork::default();
                    run(statement.clone(), transaction, temporary.clone())
                        .map_ok(|executed| (executed, temporary))
                });
                let (executed, temporary) = attempts.await?;
                temporary.commit().await.map(|()| executed)
            }
            (was, Ok(Statement::Rollback)) => {
                *open = Open::None;
                if let Open::Running(running) = was {
                    running.transaction.rollback().await;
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
            (Open::Running(running), Ok(Statement::Commit)) => {
                *open = Open::None;
                running.transaction.commit_with_upkeep().await.lift()?;
                (running.temporary.commit().await).map(|()| Executed::Done("COMMIT"))
            }
            (Open::Running(running), statement) => {
                let transaction = running.transaction.clone();
                let result = match statement {
                    Ok(Statement::Foreign { is_setting: false }) => {
                        unsupported("this statement inside a transaction")
                    }
                    Ok(statement) => {
                        run(statement, transaction.clone(), running.temporary.clone()).await
                    }
                    Err(error) => Err(error),
                };
                match result {
                    Ok(executed) => {
                        *open = Open::Running(running);
                        Ok(executed)
                    }
                    Err(error) => {
                        transaction.rollback().await;
                        Err(Box::pin(blame_expiry(&transaction, error)).await)
                    }
                }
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
