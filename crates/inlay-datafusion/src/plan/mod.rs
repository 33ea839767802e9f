//! From a parsed statement to a logical plan.
//!
//! [`tables`] finds what each table name stands for, in one state of the catalog. The [`binder`]
//! then walks the statement with a [`scope`], and gives every name its exact spelling. What is left
//! is SQL that DataFusion's planner understands, through [`context`]. [`insert`], [`upsert`],
//! [`change`] and [`apply`] build writes from such pieces. What is nested too deeply is planned [`apart`].
//!
//! - [`locals`] has a session's variables and macros, [`temporary`] its own tables, and [`parameters`] plans a `$name`.
//! - [`returning`] plans that clause of a write.
//! - [`laterals`] makes a join to the elements of a list fit to run.
//! - [`transforms`] has the functions of the schema `system`.

mod apart;
mod apply;
mod binder;
pub(crate) mod catalog;
mod change;
mod context;
pub(crate) mod create;
mod files;
mod insert;
mod laterals;
mod literals;
pub(crate) mod locals;
mod mentions;
mod names;
mod parameters;
mod returning;
pub(crate) mod scope;
mod tables;
pub(crate) mod temporary;
mod transforms;
mod upsert;

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;
use datafusion::common::format::ExplainStatementOptions;
use datafusion::common::{ParamValues, ScalarValue, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::collect;
use datafusion::sql::parser::{
    CopyToSource, CopyToStatement, ExplainStatement, Statement as DataFusion,
};
use datafusion::sql::sqlparser::ast::{self, Query};
use futures::FutureExt;
use futures::future::BoxFuture;
use inlay_iceberg::Transaction;

use self::binder::Binder;
use self::locals::{Locals, Macros, Values};
use self::mentions::Mentions;
use self::scope::Scope;
pub(crate) use self::tables::millis;
use self::temporary::{Home, TemporaryWork};
use crate::syntax::ast::{Write, WriteKind};
use crate::{Result, syntax};

/// Plans the parts of one statement, all against the state of one transaction.
#[derive(Debug, Clone)]
pub(crate) struct Planner {
    pub(crate) state: Arc<SessionState>,
    pub(crate) transaction: Transaction,
    /// Whether the transaction is the user's, and goes on after the statement.
    pub(crate) is_in_transaction: bool,
    /// Where a name without a catalog or a schema is looked for.
    catalog: String,
    pub(crate) namespace: String,
    values: Arc<Values>,
    macros: Arc<Macros>,
    pub(crate) temporary: TemporaryWork,
    /// Present while the transaction is that of the temporary tables. It has the one of all others.
    lasting: Option<Home>,
    /// The names in the statement's RETURNING, if it has one.
    returned_names: Option<Arc<BTreeSet<String>>>,
    /// Whether it plans a view for the catalog provider. See `IcebergTable::is_unpinned`.
    is_unpinned: bool,
    /// The views whose text is being planned, outermost first.
    views: Vec<inlay_iceberg::catalog::Name>,
    /// The columns of the table that the rows go to. They tell how to read events that have no schema.
    target_columns: Option<Fields>,
    /// Whether a file is the very source of an APPLY CHANGES. Text is then read as the types of those columns.
    reads_batch: bool,
}

impl Planner {
    pub(crate) fn new(state: SessionState, transaction: Transaction) -> Self {
        let defaults = &state.config_options().catalog;
        let catalog = defaults.default_catalog.clone();
        let namespace = defaults.default_schema.clone();
        Self {
            state: Arc::new(state),
            transaction,
            is_in_transaction: false,
            catalog,
            namespace,
            values: Arc::default(),
            macros: Arc::default(),
            temporary: TemporaryWork::default(),
            lasting: None,
            returned_names: None,
            is_unpinned: false,
            views: Vec::new(),
            target_columns: None,
            reads_batch: false,
        }
    }

    /// Lets it use the parameters of a statement, and the variables, macros and temporary tables of its session.
    pub(crate) fn in_session(
        self,
        parameters: Option<ParamValues>,
        temporary: TemporaryWork,
    ) -> Self {
        let locals = self.state.config().get_extension::<Locals>();
        let locals = locals.unwrap_or_default();
        Self {
            values: Arc::new(Values::new(parameters, &locals)),
            macros: locals.macros(),
            temporary,
            ..self
        }
    }

    pub(crate) fn unpinned(self) -> Self {
        Self {
            is_unpinned: true,
            ..self
        }
    }

    pub(crate) fn query(&self, mut query: Box<Query>) -> BoxFuture<'_, Result<LogicalPlan>> {
        async move {
            let mut binder = Binder::new(self, Mentions::default().of(&query)).await;
            binder.query(&mut query, &Scope::default())?;
            self.bind_parameters(binder.context.plan_query(query)?)
        }
        .boxed()
    }

    /// Evaluates an expression that refers to no row. It may hold subqueries.
    pub(crate) async fn constant(&self, value: ast::Expr) -> Result<ScalarValue> {
        let plan = self.query(syntax::select(Some(value), Vec::new())?).await?;
        self.only_value(&plan).await
    }

    async fn only_value(&self, plan: &LogicalPlan) -> Result<ScalarValue> {
        let plan = self.state.create_physical_plan(plan).await?;
        let rows = collect(plan, self.state.task_ctx()).await?;
        match rows.iter().find(|batch| batch.num_rows() > 0) {
            Some(batch) => ScalarValue::try_from_array(batch.column(0), 0),
            None => plan_err!("an expression has no value"),
        }
    }

    /// Plans a write, and stages any definition that comes with it. `None` if there is nothing to do.
    pub(crate) async fn write(&self, write: Write) -> Result<Option<crate::write::lower::Write>> {
        let Write { with, table, kind } = write;
        match kind {
            WriteKind::Create(definition, query) => {
                self.create_table_as(&table, definition, query).await
            }
            WriteKind::Insert(insert) => self.insert(with, &table, insert).await.map(Some),
            WriteKind::Load(load) => self.load(&table, &load).await.map(Some),
            WriteKind::Change(change) => {
                let planner = self.writing_to(&self.target(&table).await?);
                planner.change(with, &table, *change).await.map(Some)
            }
        }
    }

    /// The query of a COPY TO.
    pub(crate) fn copied(source: CopyToSource) -> Result<Box<Query>> {
        Ok(match source {
            CopyToSource::Query(query) => query,
            CopyToSource::Relation(name) => syntax::all_of(mentions::table_named(name))?,
        })
    }

    /// A COPY TO that DataFusion writes.
    pub(crate) async fn copy(&self, mut copy: CopyToStatement) -> Result<LogicalPlan> {
        let mut query = Self::copied(copy.source)?;
        let mut binder = Binder::new(self, Mentions::default().of(&query)).await;
        binder.query(&mut query, &Scope::default())?;
        copy.source = CopyToSource::Query(query);
        copy.target = crate::files::url_of(&copy.target)?.into();
        self.bind_parameters(binder.context.plan_statement(DataFusion::CopyTo(copy))?)
    }

    /// Puts a plan under EXPLAIN, with DataFusion's own reading of the options.
    pub(crate) fn explain(
        &self,
        options: ExplainStatementOptions,
        plan: LogicalPlan,
    ) -> Result<LogicalPlan> {
        let null = ast::Expr::value(ast::Value::Null);
        let stand_in = ast::Statement::Query(syntax::select(Some(null), Vec::new())?);
        let statement = Box::new(DataFusion::Statement(Box::new(stand_in)));
        let context = context::Context::new(self);
        let statement = DataFusion::Explain(ExplainStatement { options, statement });
        Ok(match context.plan_statement(statement)? {
            LogicalPlan::Explain(mut explain) => {
                explain.stringified_plans.clear();
                explain.plan = Arc::new(plan);
                LogicalPlan::Explain(explain)
            }
            analyze => analyze.with_new_exprs(Vec::new(), vec![plan])?,
        })
    }

    /// The binder has put in the values that it knows. This fails on any other `$name`, unless the caller gave none at all.
    pub(crate) fn bind_parameters(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        match self.values.parameters() {
            Some(values) => plan.with_param_values(values.clone()),
            None => Ok(plan),
        }
    }

    /// The types of a plan's columns are only final once they are coerced.
    pub(crate) fn analysed(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let (analyzer, options) = (self.state.analyzer(), self.state.config_options());
        analyzer.execute_and_check(plan.clone(), options, |_, _| {})
    }
}
