//! Aggregates, alone or over a window. These rewrites need arguments whose types are coerced.
//!
//! - Here: `FILTER`, `ORDER BY` and `DISTINCT` within a call.
//! - [`types`]: the aggregates that are worked out in another type.
//! - [`plain`]: those that run without DataFusion's shortcuts.

mod plain;
pub(super) mod types;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_nested::expr_fn::array_element;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, WindowFunctionDefinition};
use itertools::Itertools;

use super::risk::Risk;
use crate::Result;
use crate::error::unsupported;
use crate::semantics::risk::only_if;

/// Their results depend on no order, and DataFusion would take its keys for further arguments
/// (datafusion#25055).
const ORDERLESS: [&str; 10] = [
    "avg", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "count", "max", "min", "sum",
];

/// DataFusion would run them over their rows in reverse, to share a sort (datafusion#26440).
const LISTS: [&str; 2] = ["array_agg", "string_agg"];

/// They cannot take a value out again, as a frame moves on, if it is a float.
const STATISTICS: [&str; 9] = [
    "avg",
    "corr",
    "covar_pop",
    "covar_samp",
    "stddev",
    "stddev_pop",
    "sum",
    "var",
    "var_pop",
];

/// They cannot do that for any value.
const IRREVERSIBLE: [&str; 9] = [
    "arg_max", "arg_min", "bit_and", "bit_or", "bit_xor", "bool_and", "bool_or", "max_by", "min_by",
];

/// Takes an element of `array_agg(DISTINCT ...)`. DataFusion would ask `nth_value`, which counts repeats.
#[derive(Debug)]
pub(super) struct DistinctElements;

impl ExprPlanner for DistinctElements {
    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        _: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        Ok(match (&access.expr, &access.field_access) {
            (Expr::AggregateFunction(call), GetFieldAccess::ListIndex { key })
                if call.func.name() == "array_agg" && call.params.distinct =>
            {
                PlannerResult::Planned(array_element(access.expr.clone(), *key.clone()))
            }
            _ => PlannerResult::Original(access),
        })
    }
}

pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::AggregateFunction(call) => in_aggregate(call, schema)?,
        Expr::WindowFunction(call) => in_window(call, schema)?,
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

fn in_aggregate(call: &mut AggregateFunction, schema: &DFSchema) -> Result<bool> {
    let AggregateFunction { func, params } = call;
    let name = func.name();
    let ignores_distinct = ["corr", "covar", "nth_value", "regr_"];
    if params.distinct && ignores_distinct.iter().any(|of| name.starts_with(of)) {
        return unsupported(format!("DISTINCT in {name}"));
    }
    let keys = std::mem::take(&mut params.order_by);
    if !ORDERLESS.contains(&name) {
        params.order_by = keys.iter().unique_by(|key| &key.expr).cloned().collect();
    }
    let values =
        (params.args.iter_mut()).chain(params.order_by.iter_mut().map(|key| &mut key.expr));
    let changed = only_where(values, params.filter.as_deref(), schema)
        | (keys.len() != params.order_by.len());
    // In groups, `corr` cancels its own digits and `bit_xor` forgets DISTINCT.
    let needs_plain = name == "corr"
        || params.distinct && (name == "bit_xor" || LISTS.contains(&name) && !keys.is_empty());
    Ok((needs_plain && plain::replace(func, false)) | changed)
}

fn in_window(call: &mut WindowFunction, schema: &DFSchema) -> Result<bool> {
    let WindowFunction { fun, params } = call;
    let WindowFunctionDefinition::AggregateUDF(function) = fun else {
        let has_no_offset = |offset: &Expr| offset.get_type(schema).is_ok_and(|of| of.is_null());
        if ["lag", "lead"].contains(&fun.name()) && params.args.get(1).is_some_and(has_no_offset) {
            return unsupported(format!("NULL as the offset of {}", fun.name()));
        }
        return Ok(false);
    };
    let changed = only_where(&mut params.args, params.filter.as_deref(), schema);
    let (name, frame) = (function.name(), &params.window_frame);
    let moves = !frame.start_bound.is_unbounded() || !frame.end_bound.is_unbounded();
    let is_float = |value: &Expr| value.get_type(schema).is_ok_and(|of| of.is_floating());
    let recomputes = moves
        && !params.distinct
        && (IRREVERSIBLE.contains(&name)
            || STATISTICS.contains(&name) && params.args.iter().any(is_float));
    let needs_plain = recomputes || LISTS.contains(&name) && !params.order_by.is_empty();
    Ok((needs_plain && plain::replace(function, recomputes)) | changed)
}

/// DataFusion works out an argument for the rows that the FILTER leaves out too (datafusion#24444).
fn only_where<'a>(
    arguments: impl IntoIterator<Item = &'a mut Expr>,
    filter: Option<&Expr>,
    schema: &DFSchema,
) -> bool {
    let mut changed = false;
    for argument in arguments {
        if let Some(filter) = filter
            && argument.any_column_refs()
            && Risk::of(argument, schema) > Risk::None
        {
            *argument = only_if(filter.clone(), std::mem::take(argument));
            changed = true;
        }
    }
    changed
}
