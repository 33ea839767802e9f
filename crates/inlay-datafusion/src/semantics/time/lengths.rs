//! Compares, sorts and groups intervals by their length.
//!
//! Arrow compares the months, then the days, then the rest, so that one day would be longer than
//! any number of hours. Differences of timestamps that meet no interval are right as they are.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::functions_aggregate::expr_fn::min;
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, LogicalPlan, Projection, Subquery, Window, when,
};

use super::function::TimeKernel;
use super::spans::{INTERVAL, PACKED};
use crate::Result;
use crate::semantics::coercion::{is_comparison, with_columns};

pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::BinaryExpr(binary) if is_comparison(binary.op) => {
            measure([&mut *binary.left, &mut *binary.right], schema)
        }
        Expr::Between(range) => measure(
            [&mut *range.expr, &mut *range.low, &mut *range.high],
            schema,
        ),
        Expr::InList(within) if is_interval(&within.expr, schema) => {
            measure(within.list.iter_mut().chain([&mut *within.expr]), schema)
        }
        Expr::InSubquery(within) => with_subquery(&mut within.expr, &mut within.subquery, schema)?,
        Expr::SetComparison(all) => with_subquery(&mut all.expr, &mut all.subquery, schema)?,
        Expr::Case(case) => {
            let whens = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            let value = case.expr.as_deref_mut();
            value.is_some_and(|value| measure(whens.chain([value]), schema))
        }
        Expr::AggregateFunction(call) => {
            let is_counted = call.params.distinct && call.func.name() == "count";
            let counted = call.params.args.iter_mut().filter(|_| is_counted);
            let keys = call.params.order_by.iter_mut().map(|sort| &mut sort.expr);
            measure(keys.chain(counted), schema)
        }
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("greatest" | "least", [first, ..]) if is_interval(first, schema) => {
                let packed = call.func.call(call.args.iter().map(pack).collect());
                return Ok(Transformed::yes(TimeKernel::Unpack.call(vec![packed])));
            }
            ("nullif", [value, other]) if is_interval(value, schema) => {
                let differs = length(value).eq(length(other)).is_not_true();
                return Ok(Transformed::yes(when(differs, value.clone()).end()?));
            }
            _ => false,
        },
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

pub(super) fn in_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let has_intervals = |plan: &LogicalPlan| {
        let mut fields = plan.schema().fields().iter();
        fields.any(|field| *field.data_type() == INTERVAL)
    };
    let new = match &node {
        _ if !has_intervals(&node) => None,
        LogicalPlan::Aggregate(of) => grouped(&of.input, &of.group_expr, &of.aggr_expr)?,
        LogicalPlan::Distinct(Distinct::All(input)) => {
            let columns = input.schema().columns().into_iter().map(Expr::Column);
            grouped(input, &columns.collect::<Vec<_>>(), &[])?
        }
        LogicalPlan::Window(window) => {
            let calls = with_packed_extremes(&window.window_expr, window.input.schema());
            let changed = calls != window.window_expr;
            let new = changed.then(|| Window::try_new(calls, window.input.clone()));
            new.transpose()?.map(LogicalPlan::Window)
        }
        _ => None,
    };
    if let Some(new) = new {
        return unpacked(new, node.schema()).map(Transformed::yes);
    }
    let changed = match &mut node {
        LogicalPlan::Sort(sort) => {
            let keys = sort.expr.iter_mut().map(|key| &mut key.expr);
            measure(keys, sort.input.schema())
        }
        LogicalPlan::Join(join) if !join.on.is_empty() => {
            let schema = merge_schema(&[&join.left, &join.right]);
            let keys = join.on.iter_mut().flat_map(|(left, right)| [left, right]);
            measure(keys, &schema)
        }
        LogicalPlan::Distinct(Distinct::On(distinct)) => {
            let sorted = distinct.sort_expr.iter_mut().flatten();
            let keys = sorted.map(|key| &mut key.expr).chain(&mut distinct.on_expr);
            measure(keys, distinct.input.schema())
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(node, changed))
}

fn is_interval(value: &Expr, schema: &DFSchema) -> bool {
    matches!(value.get_type(schema), Ok(DataType::Interval(_)))
}

fn length(value: &Expr) -> Expr {
    TimeKernel::Length.call(vec![value.clone().unalias()])
}

fn pack(value: &Expr) -> Expr {
    TimeKernel::Pack.call(vec![value.clone().unalias()])
}

/// Replaces each interval by its length, and returns whether there was one.
fn measure<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for value in values {
        if is_interval(value, schema) {
            (*value, changed) = (length(value), true);
        }
    }
    changed
}

fn with_subquery(value: &mut Expr, subquery: &mut Subquery, schema: &DFSchema) -> Result<bool> {
    let changed = measure([value], schema);
    if changed {
        let columns = subquery.subquery.schema().columns().into_iter();
        let lengths = columns.map(|column| Some(length(&Expr::Column(column))));
        subquery.subquery = with_columns(&subquery.subquery, lengths.collect())?;
    }
    Ok(changed)
}

/// An aggregation that groups by lengths, with one of each group's intervals under the key's name.
/// `None` if it would be the same.
fn grouped(input: &Arc<LogicalPlan>, keys: &[Expr], calls: &[Expr]) -> Result<Option<LogicalPlan>> {
    if let [sets @ Expr::GroupingSet(_)] = keys
        && let Some((input, sets)) = with_alike_members(input, sets)?
    {
        let calls = with_packed_extremes(calls, input.schema());
        let groups = Aggregate::try_new(input, vec![sets], calls)?;
        return Ok(Some(LogicalPlan::Aggregate(groups)));
    }
    let mut new_calls = with_packed_extremes(calls, input.schema());
    let mut new_keys = keys.to_vec();
    for (place, key) in new_keys.iter_mut().enumerate() {
        if key.get_type(input.schema()).is_ok_and(|of| of == INTERVAL) {
            let (qualifier, name) = key.qualified_name();
            new_calls.push(min(pack(key)).alias_qualified(qualifier, name));
            *key = length(key).alias(format!("__length_{place}"));
        }
    }
    let new = (new_calls != calls).then(|| Aggregate::try_new(input.clone(), new_keys, new_calls));
    Ok(new.transpose()?.map(LogicalPlan::Aggregate))
}

/// Grouping sets leave a key out of some rows, so an aggregate cannot stand in for it. Here a
/// window first gives all intervals of one length the same value. `None` if no key is an interval.
fn with_alike_members(
    input: &Arc<LogicalPlan>,
    sets: &Expr,
) -> Result<Option<(Arc<LogicalPlan>, Expr)>> {
    let mut input = input.clone();
    let sets = sets.clone().map_children(|key| {
        if key.get_type(input.schema())? != INTERVAL {
            return Ok(Transformed::no(key));
        }
        let (qualifier, name) = key.qualified_name();
        let alike = format!("__alike_{name}");
        if !input.schema().has_column_with_unqualified_name(&alike) {
            let mut least = WindowFunction::new(min_udaf(), vec![pack(&key)]);
            least.params.partition_by = vec![length(&key)];
            let window = Window::try_new(vec![Expr::from(least).alias(&alike)], input.clone())?;
            input = Arc::new(LogicalPlan::Window(window));
        }
        let alike = TimeKernel::Unpack.call(vec![Expr::Column(Column::from_name(alike))]);
        Ok(Transformed::yes(alike.alias_qualified(qualifier, name)))
    })?;
    Ok(sets.transformed.then_some((input, sets.data)))
}

/// The calls, of which `min` and `max` take and give packed intervals.
fn with_packed_extremes(calls: &[Expr], schema: &DFSchema) -> Vec<Expr> {
    let is_extreme = |name: &str| ["min", "max"].contains(&name);
    let packed = |old: &Expr| {
        let mut new = old.clone().unalias_nested().data;
        let args = match &mut new {
            Expr::AggregateFunction(call) if is_extreme(call.func.name()) => &mut call.params.args,
            Expr::WindowFunction(call) if is_extreme(call.fun.name()) => &mut call.params.args,
            _ => return None,
        };
        let is_packable = |value: &&mut Expr| value.get_type(schema).is_ok_and(|of| of == INTERVAL);
        let value = args.first_mut().filter(is_packable)?;
        *value = pack(value);
        let (qualifier, name) = old.qualified_name();
        Some(new.alias_qualified(qualifier, name))
    };
    let packed_or_same = |call: &Expr| packed(call).unwrap_or_else(|| call.clone());
    calls.iter().map(packed_or_same).collect()
}

/// The columns of `wanted`, from a plan in which some of them are packed.
fn unpacked(plan: LogicalPlan, wanted: &DFSchema) -> Result<LogicalPlan> {
    let columns = wanted.iter().map(|(qualifier, field)| {
        let column = Expr::Column(Column::from((qualifier, field)));
        let is_packed = *field.data_type() == INTERVAL && column.get_type(plan.schema())? == PACKED;
        Ok(match is_packed {
            true => TimeKernel::Unpack
                .call(vec![column])
                .alias_qualified(qualifier.cloned(), field.name()),
            false => column,
        })
    });
    let columns = columns.collect::<Result<_>>()?;
    Projection::try_new(columns, Arc::new(plan)).map(LogicalPlan::Projection)
}
