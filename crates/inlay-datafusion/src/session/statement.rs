//! One statement with its parameters, and all that it gives.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;

use super::execute::Executed;
use super::{Outcome, Session, zone};
use crate::plan::locals::{Given, GivenTables};
use crate::{Commit, Result, StandardInput, WriteReport};

/// A statement that has not run yet. [`Session::statement`] makes one.
///
/// A parameter is always a value, and never becomes part of the SQL text.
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
/// let response = session
///     .statement("UPDATE stock SET units = units + $1 WHERE sku = $sku")
///     .bind(20)
///     .bind_named("sku", "tea")
///     .run()
///     .await?;
///
/// assert_eq!(response.report().map(|report| report.rows), Some(1));
/// assert!(response.warnings.is_empty());
/// assert_eq!(response.commits[0].table, "default.stock");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
#[must_use = "a statement does nothing until it is run"]
pub struct StatementBuilder<'a> {
    session: &'a Session,
    sql: &'a str,
    /// By the name after the `$`.
    parameters: HashMap<String, ScalarValue>,
    numbered: usize,
    tables: GivenTables,
}

/// All that a statement gave.
#[derive(Debug)]
#[non_exhaustive]
pub struct Response {
    /// Its rows, or the report of a write.
    pub outcome: Outcome,
    /// What its user should know although it succeeded, such as that rows of a file were left out.
    ///
    /// They go to the `log` crate too. Only that gets the warnings which arise later, as the rows
    /// of a query are read, and those of a store, such as a failed renewal of credentials.
    pub warnings: Vec<String>,
    /// What it committed, in order, with any upkeep after its own commit. In a transaction, only `COMMIT` has any.
    pub commits: Vec<Commit>,
}

impl<'a> StatementBuilder<'a> {
    pub(super) fn new(session: &'a Session, sql: &'a str) -> Self {
        Self {
            session,
            sql,
            parameters: HashMap::new(),
            numbered: 0,
            tables: GivenTables::default(),
        }
    }

    /// Gives the next numbered parameter its value: `$1` at the first call, then `$2`, and so on.
    ///
    /// In a statement with question marks, `$1` is the first of those.
    pub fn bind(mut self, value: impl Into<ScalarValue>) -> Self {
        self.numbered += 1;
        (self.parameters).insert(self.numbered.to_string(), value.into());
        self
    }

    /// Gives the parameter `$name` its value. Leave out the `$` here.
    pub fn bind_named(mut self, name: impl Into<String>, value: impl Into<ScalarValue>) -> Self {
        self.parameters.insert(name.into(), value.into());
        self
    }

    /// Has this statement read `table` where it names `name` without a schema. The target of a write is never meant.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use datafusion::prelude::SessionConfig;
    /// # use inlay_datafusion::{Session, Warehouse};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
    /// # let session = Session::new(warehouse, SessionConfig::new())?;
    /// use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
    /// use datafusion::datasource::MemTable;
    ///
    /// let skus: ArrayRef = Arc::new(StringArray::from(vec!["tea", "rice"]));
    /// let rows = RecordBatch::try_from_iter([("sku", skus)])?;
    /// let new = Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?);
    /// let statement = session.statement("CREATE TABLE stock AS FROM new");
    /// let response = statement.bind_table("new", new).run().await?;
    /// assert_eq!(response.report().map(|report| report.rows), Some(2));
    /// # Ok(())
    /// # }
    /// ```
    pub fn bind_table(mut self, name: impl Into<String>, table: Arc<dyn TableProvider>) -> Self {
        self.tables.0.insert(name.into(), table);
        self
    }

    /// Runs the statement, as [`Session::run`] does.
    pub async fn run(self) -> Result<Response> {
        let parameters = (!self.parameters.is_empty()).then(|| self.parameters.into());
        let tables = self.tables;
        let given = Given { parameters, tables };
        let (executed, warnings) = self.session.execute(self.sql, given).await?;
        let outcome = match executed {
            Executed::Rows(rows) => Outcome::Rows(self.session.stream(zone::shown(*rows)?).await?),
            Executed::Written(report) => Outcome::Written(report),
            Executed::Done(what) => Outcome::Done(what),
        };
        Ok(Response {
            outcome,
            warnings: warnings.take(),
            commits: warnings.take_commits(),
        })
    }
}

impl Session {
    /// Says what the path `'-'` stands for from now on. Until then, a statement that names it fails.
    ///
    /// [`StandardInput`] has an example.
    pub fn set_standard_input(&self, input: StandardInput) {
        let state = self.context().state_ref();
        state.write().config_mut().set_extension(Arc::new(input));
    }
}

impl Response {
    /// What the statement wrote, if it was a write.
    pub fn report(&self) -> Option<&WriteReport> {
        match &self.outcome {
            Outcome::Written(report) => Some(report),
            Outcome::Rows(_) | Outcome::Done(_) => None,
        }
    }
}
