//! Where DataFusion would damage a value or lose a row, and what Inlay does instead.
//!
//! [`install`] puts it all into a session. In the order in which a statement meets it:
//!
//! As the SQL is planned:
//! - [`types`]: the SQL types of Iceberg, with timestamps in microseconds.
//! - [`retyped`]: `ceil`, `floor` and `nvl` with types that lose nothing.
//! - [`relations`]: clauses after a table's name that DataFusion would ignore.
//! - [`ctes`]: a WITH that could give other rows each time runs once.
//!
//! Before DataFusion coerces types:
//! - [`plain_sql`]: the faults of its parser and of `USING`, in an embedder's `ctx.sql`.
//! - [`sort_keys`]: a constant within a key of ORDER BY stays one.
//! - [`expansion`]: a function that stands for another expression becomes that.
//! - [`volatile`]: `random()` is evaluated once for each row.
//! - [`coercion`] and [`numbers`]: comparisons, casts and quotients that keep range and digits.
//! - [`uuids`]: what is made of UUIDs is one too.
//! - [`lists`] and [`subqueries`]: IN by three-valued logic, and subqueries outside a filter.
//! - [`quantifiers`]: `ANY` and `ALL` outside a filter.
//! - [`correlation`]: the correlated subqueries that would come out wrong.
//! - [`outer_types`]: the types of the columns that they read from outside.
//!
//! After that:
//! - [`arithmetic`]: overflow is an error, and quotients are rounded.
//! - [`aggregates`] and [`functions`]: the calls that DataFusion gets wrong.
//! - [`correlated_keys`]: what a correlated subquery is joined on.
//! - [`unions`]: the names of their branches' columns.
//! - [`floats`]: -0.0 and NaN.
//! - [`fields`]: the fields of a NULL struct.
//!
//! [`time`] mends dates, intervals and time zones at each of these steps.
//! Then [`logical`] and [`physical`] guard the two optimisers, with [`finish`] between them.
//! [`convert`] and [`store`] make a value one of a column's type, [`kernel`] makes functions,
//! [`rules`] makes rules, [`trees`] searches plans, and [`risk`] tells which expressions can fail.

mod aggregates;
mod arithmetic;
mod coercion;
pub(crate) mod convert;
mod correlated_keys;
pub(crate) mod correlation;
pub(crate) mod ctes;
pub(crate) mod expansion;
mod fields;
pub(crate) mod floats;
mod functions;
pub(crate) mod kernel;
mod lists;
mod logical;
mod numbers;
mod outer_types;
pub(crate) mod physical;
mod plain_sql;
mod quantifiers;
mod relations;
mod retyped;
pub(crate) mod risk;
mod rules;
mod sort_keys;
pub(crate) mod store;
mod subqueries;
pub(crate) mod time;
pub(crate) mod trees;
pub(crate) mod types;
mod unions;
pub(crate) mod uuids;
mod volatile;

use std::cell::Cell;
use std::iter::zip;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, ScalarUDF, Union};
use datafusion::optimizer::analyzer::resolve_grouping_function::ResolveGroupingFunction;
use datafusion::optimizer::{Analyzer, Optimizer};
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use inlay_iceberg::types::is_uuid;

pub(crate) use self::logical::sealed::TRY;
use self::rules::{Analysis, analysis};
use self::types::Types;
use crate::Result;

/// The state with these semantics. `first` sees each plan as its SQL meant it, before any correction.
pub(crate) fn install(state: SessionState, first: Analysis) -> SessionStateBuilder {
    let before: [Analysis; 6] = [
        analysis("inlay_plain_sql", plain_sql::mend),
        first,
        analysis("inlay_constants_in_keys", sort_keys::restore_constants),
        // It finds the arguments of `grouping` among the keys only while both are as written.
        Arc::new(ResolveGroupingFunction::new()),
        analysis("inlay_time_types", time::choose_types),
        analysis("inlay_corrections", before_coercion),
    ];
    let after = [
        analysis("inlay_exact_operations", after_coercion),
        analysis("inlay_time_kernels", time::choose_kernels),
    ];
    let analyzer = Analyzer {
        function_rewrites: state.analyzer().function_rewrites.clone(),
        rules: [&before[..], &state.analyzer().rules, &after].concat(),
    };
    let optimizer = Optimizer::with_rules(logical::guarded(state.optimizers()));
    let physical = PhysicalOptimizer::with_rules(physical::guarded(state.physical_optimizers()));
    let relations = [state.relation_planners(), &[Arc::new(relations::Relations)]].concat();
    let session_id = state.session_id().to_owned();

    let mut builder = SessionStateBuilder::new_from_existing(state);
    time::install(&mut builder);
    let planners = builder.expr_planners().get_or_insert_default();
    planners.insert(0, Arc::new(aggregates::DistinctElements));
    retyped::replace(builder.scalar_functions().get_or_insert_default());
    let types = Arc::new(Types(builder.type_planner().take()));
    if let Some(config) = builder.config() {
        let options = config.options_mut();
        let parser = &mut options.sql_parser;
        (parser.parse_float_as_decimal, parser.collect_spans) = (true, true);
        // An outer LIMIT or `array_agg` sees the order of a subquery, as in other engines.
        parser.enable_subquery_sort_elimination = false;
        // It fails a grouping over a cast whose nullability the two planners judge differently.
        options.execution.skip_physical_aggregate_schema_check = true;
        // A state does not give its type planner away, and our own planning needs it.
        config.set_extension(types.clone());
    }
    *builder.analyzer() = Some(analyzer);
    *builder.optimizer() = Some(optimizer);
    *builder.physical_optimizers() = Some(physical);
    builder
        .with_session_id(session_id)
        .with_type_planner(types)
        .with_relation_planners(relations)
}

/// The functions without settings that these rewrites put into a plan.
pub(crate) fn own_functions() -> impl Iterator<Item = ScalarUDF> {
    let kernels = [
        arithmetic::ADD,
        arithmetic::SUBTRACT,
        arithmetic::MULTIPLY,
        arithmetic::DIVIDE,
        fields::WITH_NULL_FIELDS,
        floats::CANONICAL,
        floats::ONE_NAN,
        floats::RANK,
        floats::FROM_RANK,
        functions::EMPTY_WHERE_NULL,
        kernel::FIRST,
        kernel::OPAQUE,
        logical::sorts::SORT_KEY,
        subqueries::OR_NULL,
        numbers::NOT_ZERO,
        subqueries::ONLY_VALUE,
        time::units::DIVIDED,
        time::units::MONTHS_BETWEEN,
        time::units::OF_PARTS,
        time::units::TIMES,
        time::units::UNITS_BETWEEN,
        uuids::MARKED,
        uuids::TRY_PARSE,
        uuids::UNMARKED,
    ];
    kernels.into_iter().map(ScalarUDF::from)
}

/// Runs before DataFusion's type coercion, and leaves it nothing to get wrong.
fn before_coercion(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let plan = volatile::evaluate_once(ctes::group(plan)?)?;
    let of_expression = |expr: Expr, schema: &DFSchema| {
        let has_uuids = uuids::may_occur(&expr, schema);
        expr.transform_up(|part| Ok(lists::rows(part)))?
            .transform_data(|expr| expr.transform_up(|part| Ok(lists::without_null(part))))?
            .transform_data(|expr| {
                expr.transform_up(|part| {
                    numbers::in_expression(part, schema)?
                        .transform_data(|part| coercion::in_expression(part, schema))?
                        .transform_data(|part| match has_uuids {
                            true => uuids::in_expression(part, schema),
                            false => Ok(Transformed::no(part)),
                        })
                })
            })
    };
    let typed = rewrite_around(plan, coercion::in_node, of_expression, uuids::above_node)?;
    outer_types::foreseen(subqueries::make_sound(typed)?, options)
}

/// Replaces the operations that are wrong for the types that their operands turned out to have.
fn after_coercion(plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
    let keys = Cell::new(1);
    let of_node = |node| {
        (fields::in_node(node)?.transform_data(floats::in_node)?)
            .transform_data(unions::in_node)?
            .transform_data(|node| correlated_keys::in_node(node, &keys))
    };
    let exact = rewrite(plan, of_node, |expr, schema| {
        expr.transform_up(|part| {
            arithmetic::in_expression(part, schema)?
                .transform_data(|part| fields::in_expression(part, schema))?
                .transform_data(|part| functions::in_expression(part, schema))?
                .transform_data(|part| aggregates::in_expression(part, schema))?
                .transform_data(|part| floats::in_expression(part, schema))?
                .transform_data(|part| floats::in_calculation(part, schema))
        })
    })?;
    let widened = exact.transform_up_with_subqueries(aggregates::types::in_node)?;
    Ok(widened.data)
}

/// Corrects the argument of a table function, which is evaluated before any analyzer rule runs.
pub(crate) fn coerce_constant(constant: Expr, options: &ConfigOptions) -> Result<Expr> {
    let coerced = time::coerce_constant(constant, options)?;
    let checked = coerced.transform_up(|part| arithmetic::in_expression(part, &DFSchema::empty()));
    Ok(checked?.data)
}

/// The rewrites of an optimised plan that another pass of the optimiser would undo.
pub(crate) fn finish(optimised: LogicalPlan) -> Result<LogicalPlan> {
    let finished = optimised.transform_up_with_subqueries(|node| {
        let schema = merge_schema(&node.inputs());
        logical::joins::with_all_keys(node)?
            .transform_data(logical::filters::in_join)?
            .transform_data(logical::sorts::with_flat_keys)?
            .transform_data(|node| map_named(node, |expr| floats::in_lists(expr, &schema)))?
            .transform_data(logical::sorts::with_known_order)
    });
    ctes::rows::share(finished?.data)
}

/// Rewrites a plan from its leaves up: each node, then each of its whole expressions, given the
/// columns that these can see. Expressions keep their names.
fn rewrite(
    plan: LogicalPlan,
    of_node: impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
    of_expression: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    rewrite_around(plan, of_node, of_expression, |node| {
        Ok(Transformed::no(node))
    })
}

/// The same, and then each node once more, when its columns have their new types.
fn rewrite_around(
    plan: LogicalPlan,
    of_node: impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
    of_expression: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
    afterwards: impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
) -> Result<LogicalPlan> {
    let mut changed = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let mut node = of_node(node)?.transform_data(|node| {
            let schema = merge_schema(&node.inputs());
            map_named(node, |expr| with_lambdas(expr, &schema, &of_expression))
        })?;
        changed |= node.transformed;
        if changed {
            node = Transformed::yes(recompute_schema(node.data)?);
        }
        let node = node.transform_data(&afterwards)?;
        changed |= node.transformed;
        Ok(node)
    });
    Ok(rewritten?.data)
}

/// Rewrites an expression. The variable of a lambda follows its list, whose type a rewrite may change.
fn with_lambdas(
    expr: Expr,
    schema: &DFSchema,
    rewrite: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<Transformed<Expr>> {
    if !trees::any_part(&expr, |part| matches!(part, Expr::Lambda(_))) {
        return rewrite(expr, schema);
    }
    let first = rewrite(expr.resolve_lambda_variables(schema)?.data, schema)?.data;
    let resolved = first.resolve_lambda_variables(schema)?;
    Ok(Transformed::yes(match resolved.transformed {
        true => rewrite(resolved.data, schema)?.data,
        false => resolved.data,
    }))
}

/// Rewrites the expressions of one node, which keep their names, as do the keys of a grouping set.
fn map_named(
    node: LogicalPlan,
    map: impl Fn(Expr) -> Result<Transformed<Expr>>,
) -> Result<Transformed<LogicalPlan>> {
    let names = NamePreserver::new(&node);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        let new = map(expr)?;
        Ok(match new.transformed {
            true => Transformed::yes(name.restore(new.data)),
            false => Transformed::no(new.data),
        })
    };
    node.map_expressions(|expr| match &expr {
        Expr::GroupingSet(_) => expr.map_children(named),
        // Its arguments must stay equal to keys, names and all.
        Expr::AggregateFunction(call) if call.func.name() == "grouping" => {
            let name = names.save(&expr);
            Ok(expr
                .map_children(named)?
                .update_data(|expr| name.restore(expr)))
        }
        _ => named(expr),
    })
}

/// Adds columns to the input of a node whose expressions already read them, and hides them above it.
fn with_columns_below(node: LogicalPlan, mut new: Vec<Expr>) -> Result<LogicalPlan> {
    let schema = node.schema().clone();
    let widened = node.map_children(|input| {
        let columns = input.schema().columns().into_iter().map(Expr::Column);
        let all = Projection::try_new(columns.chain(new.drain(..)).collect(), Arc::new(input))?;
        Ok(Transformed::yes(LogicalPlan::Projection(all)))
    });
    Ok(match widened?.data.recompute_schema()? {
        node @ (LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_)) => node,
        node => LogicalPlan::Projection(Projection::new_from_schema(Arc::new(node), schema)),
    })
}

/// A union's own method keeps its old types for as long as it has as many columns.
fn recompute_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    let is_retyped = |union: &Union| {
        let mut fields = zip(union.inputs[0].schema().fields(), union.schema.fields());
        fields.any(|(now, old)| now.data_type() != old.data_type() || is_uuid(now) != is_uuid(old))
    };
    match node {
        LogicalPlan::Union(union) if is_retyped(&union) => {
            Union::try_new_with_loose_types(union.inputs).map(LogicalPlan::Union)
        }
        other => other.recompute_schema(),
    }
}
