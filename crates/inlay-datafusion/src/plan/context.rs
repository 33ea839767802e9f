//! What DataFusion's SQL planner may ask about: the session's functions, and the statement's tables.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{TableFunctionArgs, TableProvider};
use datafusion::common::file_options::file_type::FileType;
use datafusion::common::{DFSchema, TableReference, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, RelationPlanner, TypePlanner,
};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::var_provider::{VarType, is_system_variables};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF, lit,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;
use inlay_text::spelling;
use parking_lot::Mutex;

use super::apart::{Apart, Watched};
use super::files::READERS;
use super::mentions::OF_TABLES;
use super::parameters::{Parameter, as_literals_in};
use super::{Planner, transforms};
use crate::Result;
use crate::semantics::kernel::{FIRST, OPAQUE};
use crate::semantics::types::Types;
use crate::semantics::{self, time};
use crate::syntax::build::BESIDE;
use crate::write::run::replay::Replays;

/// A function that returns its argument, and so only changes the name of an expression.
pub(super) const APART: &str = "__inlay_apart";

const SERIES: [&str; 2] = ["range", "generate_series"];

pub(super) struct Context<'a> {
    pub(super) planner: &'a Planner,
    pub(super) state: &'a SessionState,
    pub(super) tables: HashMap<TableReference, Arc<dyn TableSource>>,
    /// Holds the tables of a WITH that comes before a write.
    pub(super) outer: PlannerContext,
    pub(super) apart: Arc<Apart>,
    relation_planners: Vec<Arc<dyn RelationPlanner>>,
    /// The tables that functions gave to a [probe](Self::probe), and those that the plan in work has taken.
    calls: Mutex<[Vec<Call>; 2]>,
}

/// A call of a table function, and its table.
type Call = (String, Arc<dyn TableProvider>);

impl<'a> Context<'a> {
    pub(super) fn new(planner: &'a Planner) -> Self {
        let (state, apart) = (&*planner.state, Arc::new(Apart::new(planner.clone())));
        let watched = |own: &Arc<_>| Arc::new(Watched(Arc::clone(own), apart.clone())) as _;
        Self {
            planner,
            state,
            tables: HashMap::new(),
            outer: PlannerContext::new(),
            relation_planners: state.relation_planners().iter().map(watched).collect(),
            apart,
            calls: Mutex::default(),
        }
    }

    pub(super) fn has_function(&self, name: &str) -> bool {
        self.get_function_meta(name).is_some()
            || self.get_aggregate_meta(name).is_some()
            || self.get_window_meta(name).is_some()
            || self.get_higher_order_meta(name).is_some()
            || name == "unnest"
    }

    fn planner(&self) -> SqlToRel<'_, Self> {
        let options = ParserOptions::from(&self.options().sql_parser);
        SqlToRel::new_with_options(self, options.with_collect_spans(true))
    }

    pub(super) fn plan_query(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        let (query, mut outer) = (ast::Statement::Query(query), self.outer.clone());
        let plan = (self.planner()).sql_statement_to_plan_with_context(query, &mut outer)?;
        self.marked(plan)
    }

    /// Plans a part of a query only to learn its columns. A later plan takes over the tables that
    /// functions gave it, since a call may consume something.
    pub(super) fn probe(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        self.calls.lock()[1].clear();
        let plan = self.plan_query(query);
        let [spare, taken] = &mut *self.calls.lock();
        spare.splice(..0, taken.drain(..));
        plan
    }

    pub(super) fn plan_statement(&self, statement: Statement) -> Result<LogicalPlan> {
        self.marked(self.planner().statement_to_plan(statement)?)
    }

    pub(super) fn plan_expr(&self, expr: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        let expr = (self.planner()).sql_to_expr(expr, schema, &mut self.outer.clone())?;
        let expr = self.apart.subqueries_in(expr)?;
        match self.apart.has_at_time_zone() {
            true => time::mark_written_in(expr),
            false => Ok(expr),
        }
    }

    fn marked(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let plan = self.apart.subqueries(self.apart.completed(plan)?)?;
        match self.apart.has_at_time_zone() {
            true => time::mark_written(plan),
            false => Ok(plan),
        }
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        self.tables
            .get(&name)
            .cloned()
            .ok_or_else(|| plan_datafusion_err!("there is no table {name}"))
    }

    fn get_table_function_source(
        &self,
        name: &str,
        args: Vec<Expr>,
    ) -> Result<Arc<dyn TableSource>> {
        let functions = self.state.table_functions();
        let function = functions
            .get(name)
            .or_else(|| functions.get(&name.to_lowercase()));
        let function = function.ok_or_else(|| {
            let known = functions
                .keys()
                .map(String::as_str)
                .chain(READERS.map(|(own, _)| own))
                .chain(OF_TABLES);
            plan_datafusion_err!(
                "there is no table function {name}{}",
                spelling::nearest_or_nothing(name, known)
            )
        })?;
        let context = SimplifyContext::builder()
            .with_config_options(self.state.config_options().clone())
            .with_query_execution_start_time(
                self.state.execution_props().query_execution_start_time,
            );
        let simplifier = ExprSimplifier::new(context.build());
        let args = args.into_iter().map(|arg| {
            let arg = semantics::coerce_constant(as_literals_in(arg)?, self.options())?;
            let constant = simplifier.simplify(arg)?;
            // The simplifier leaves what fails as it is, and does not tell why.
            if constant.as_literal().is_none()
                && let Ok(left) =
                    (self.state).create_physical_expr(constant.clone(), &DFSchema::empty())
            {
                left.evaluate(&RecordBatch::new_empty(Arc::new(Schema::empty())))?;
            }
            // These take no narrower number than a BIGINT.
            Ok(match constant.as_literal() {
                Some(number)
                    if number.data_type().is_integer()
                        && SERIES.iter().any(|of| of.eq_ignore_ascii_case(name)) =>
                {
                    lit(number.cast_to(&DataType::Int64)?)
                }
                _ => constant,
            })
        });
        let args = args.collect::<Result<Vec<_>>>()?;
        let (config, call) = (self.state.config(), format!("{name}({args:?})"));
        let probed = {
            let spare = &mut self.calls.lock()[0];
            spare.extract_if(.., |(own, _)| *own == call).next()
        };
        let table = match probed
            .map(|(_, table)| table)
            .or_else(|| Replays::earlier_table(config, &call))
        {
            Some(table) => table,
            None => {
                let args = TableFunctionArgs::new(&args, self.state);
                let table = function.create_table_provider_with_args(args)?;
                Replays::keep_table(config, call.clone(), &table)?;
                table
            }
        };
        self.calls.lock()[1].push((call, table.clone()));
        Ok(provider_as_source(table))
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        let table = CteWorkTable::new(name, schema);
        Ok(provider_as_source(Arc::new(table)))
    }

    fn get_file_type(&self, extension: &str) -> Result<Arc<dyn FileType>> {
        let format = self.state.get_file_format_factory(extension);
        format
            .map(format_as_file_type)
            .ok_or_else(|| plan_datafusion_err!("there is no file format {extension}"))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        self.state.expr_planners()
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(self.state.config().get_extension::<Types>()?)
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        match name {
            APART => Some(Arc::new(OPAQUE.into())),
            BESIDE => Some(Arc::new(FIRST.into())),
            _ if name.starts_with('$') => {
                Some(Parameter::function(name, self.planner.values.get(name)?))
            }
            _ => (self.state.scalar_functions().get(name).cloned())
                .or_else(|| transforms::function(name, self.planner.own_catalog())),
        }
    }

    fn get_higher_order_meta(&self, name: &str) -> Option<Arc<HigherOrderUDF>> {
        self.state.higher_order_functions().get(name).cloned()
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, names: &[String]) -> Option<DataType> {
        let kind = if is_system_variables(names) {
            VarType::System
        } else {
            VarType::UserDefined
        };
        let variables = self.state.execution_props().get_var_provider(kind)?;
        variables.get_type(names)
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        self.state
            .higher_order_functions()
            .keys()
            .cloned()
            .collect()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}
