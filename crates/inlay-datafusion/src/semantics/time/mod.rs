//! Dates, timestamps, intervals and time zones, as PostgreSQL has them.
//!
//! A `TIMESTAMPTZ` keeps the label UTC throughout a plan, so filters reach the scans as they are.
//! Each operation that needs a wall clock is given the session's zone as an argument.
//!
//! Before DataFusion's type coercion, [`choose_types`] applies:
//!
//! - [`expansion`]: the functions that stand for other expressions, which may depend on those types.
//! - [`arithmetic`]: the types of sums and differences. It also serves the SQL planner.
//! - [`at_time_zone`]: `AT TIME ZONE`, which DataFusion plans as a cast.
//! - [`arguments`]: calls whose arguments would be coerced to nanoseconds, which end in 2262.
//! - [`frames`]: the keys of `RANGE` frames.
//!
//! After it, when every cast is explicit, [`choose_kernels`] applies:
//!
//! - [`operations`]: casts, sums and calls that depend on the zone, or that Arrow gets wrong.
//! - [`lengths`]: comparing, sorting and grouping intervals by their length.
//!
//! Both go through a plan with [`walk`], and put a [`function`] into it. Those are computed by:
//!
//! - [`zone`]: instants as wall clocks, and back.
//! - [`calendar`]: adding intervals, `date_trunc` and `date_bin`.
//! - [`spans`]: the lengths and fields of intervals and differences.
//! - [`parse`]: `to_timestamp` and `to_date`.
//! - [`units`]: multiples of intervals, and the units between two timestamps.
//!
//! [`install`] replaces these in a session:
//!
//! - [`mod@format`]: `to_char` and `date_format`, whose patterns are read by [`pattern`].
//! - [`series`]: the table functions `generate_series` and `range`.

mod arguments;
mod arithmetic;
mod at_time_zone;
mod calendar;
mod format;
mod frames;
mod function;
mod lengths;
mod operations;
mod parse;
mod pattern;
mod series;
mod spans;
pub(crate) mod units;
mod walk;
mod zone;

use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;

use self::walk::{Site, walk};
use super::expansion;
use crate::Result;

pub(crate) use self::at_time_zone::{mark_written, mark_written_in};
pub(crate) use self::format::{java_format, postgres_format};
pub(crate) use self::function::{at_zone, function_named, is_cast_in_zone, parsed_in_utc};
pub(crate) use self::operations::shown_in_zone;
pub(crate) use self::pattern::strptime;
pub(crate) use self::spans::is_span;
pub(crate) use self::spans::lengths as span_lengths;
pub(crate) use self::zone::{TIMESTAMP, Zone, cast, without_offsets};

/// Adds the planner of sums and differences to a session, and replaces some of its functions.
/// A function that is not DataFusion's own stays.
pub(crate) fn install(builder: &mut SessionStateBuilder) {
    let planners = builder.expr_planners().get_or_insert_default();
    planners.push(Arc::new(arithmetic::Planner));
    format::replace(builder.scalar_functions().get_or_insert_default());
    series::replace(builder.table_functions().get_or_insert_default());
}

/// Gives expressions their right types. It must run before every rule that adds a cast.
pub(super) fn choose_types(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let of_node = |node| at_time_zone::retype_values(node)?.transform_data(frames::in_node);
    let plan = at_time_zone::mark_probable(plan)?;
    walk(plan, options, choose_type, &of_node)
}

/// Replaces operations, and keeps their types. It must run after DataFusion's type coercion.
pub(super) fn choose_kernels(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    walk(plan, options, choose_kernel, &lengths::in_node)
}

/// Applies both rules, and DataFusion's coercion between them, to an expression without columns.
pub(super) fn coerce_constant(constant: Expr, options: &ConfigOptions) -> Result<Expr> {
    let (schema, zone) = (&DFSchema::empty(), Zone::of_session(options)?);
    let site = Site {
        schema,
        zone: zone.as_ref(),
    };
    let constant = mark_written_in(constant)?;
    let typed = constant.transform_up(|part| choose_type(part, site))?.data;
    let coerced = ExprSimplifier::new(SimplifyContext::builder().build()).coerce(typed, schema)?;
    Ok(coerced.transform_up(|part| choose_kernel(part, site))?.data)
}

fn choose_type(expr: Expr, site: Site<'_>) -> Result<Transformed<Expr>> {
    let new = match &expr {
        Expr::BinaryExpr(binary) => arithmetic::retyped(binary, site.schema),
        Expr::Cast(cast) => at_time_zone::in_cast(cast, site)?,
        Expr::WindowFunction(call) => arguments::in_window(call, site),
        Expr::ScalarFunction(call) => match expansion::expanded(call, site.schema)? {
            Some(expansion) => Some(choose_new_types(expansion, &call.args, site)?),
            None => arguments::in_call(call, site),
        },
        _ => None,
    };
    Ok(new.map_or(Transformed::no(expr), Transformed::yes))
}

/// Applies [`choose_type`] to the parts of an expansion, except the arguments that already have theirs.
fn choose_new_types(expr: Expr, args: &[Expr], site: Site<'_>) -> Result<Expr> {
    if args.contains(&expr) {
        return Ok(expr);
    }
    let inner = expr.map_children(|part| choose_new_types(part, args, site).map(Transformed::yes));
    Ok(choose_type(inner?.data, site)?.data)
}

fn choose_kernel(expr: Expr, site: Site<'_>) -> Result<Transformed<Expr>> {
    match operations::replacement(&expr, site) {
        Some(new) => Ok(Transformed::yes(new)),
        None => lengths::in_expression(expr, site.schema),
    }
}
