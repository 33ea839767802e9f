//! `AT TIME ZONE`, which turns an instant into a wall clock and a wall clock into an instant.
//!
//! DataFusion plans it as a cast to nanoseconds with that zone, which leaves an instant an instant
//! (datafusion#25175). So the field of such a cast gets a name that tells whether it was written so.
//! A DataFrame's cast looks the same, and is told by the lack of any trace of SQL text in its plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Values, cast, lit};
use inlay_iceberg::types::UTC;

use super::function::TimeKernel;
use super::walk::Site;
use super::zone::{TIMESTAMP, Zone, has_offset, holds, label};
use crate::Result;
use crate::error::unsupported;
use crate::semantics::coercion::values_with_fields;
use crate::semantics::trees::{any_expression, any_node};

const WRITTEN_AS_SUCH: &str = "at time zone";

/// The function that a cast stands for, if it was written as `AT TIME ZONE`.
pub(super) fn in_cast(written: &Cast, site: Site<'_>) -> Result<Option<Expr>> {
    let zone = zone_of_nanoseconds(written.field.data_type())
        .filter(|_| written.field.name() == WRITTEN_AS_SUCH);
    let Some((zone, from)) = zone.and_then(|zone| Some((zone, site.type_of(&written.expr)?)))
    else {
        return Ok(None);
    };
    let (value, zone) = (*written.expr.clone(), Zone::named(zone)?.literal());
    let instant = |unit| DataType::Timestamp(unit, Some(UTC.into()));
    let text = value.as_literal().and_then(|text| text.try_as_str()?);
    let operand = match from {
        DataType::Timestamp(unit, None) if is_instant(&value, site) => {
            implicit_cast(value, instant(unit))
        }
        DataType::Timestamp(..) => value,
        DataType::Date32 | DataType::Date64 | DataType::Null => cast(value, TIMESTAMP),
        _ if text.is_some_and(has_offset) => cast(value, instant(TimeUnit::Microsecond)),
        _ if from.is_string() => {
            let parse = TimeKernel::Cast.returning(&instant(TimeUnit::Microsecond));
            return Ok(Some(parse.call(vec![value, zone])));
        }
        _ => return Ok(None),
    };
    Ok(Some(TimeKernel::AtTimeZone.call(vec![operand, zone])))
}

fn zone_of(cast: &Cast) -> Option<&str> {
    zone_of_nanoseconds(cast.field.data_type()).filter(|_| cast.field.name().is_empty())
}

fn zone_of_nanoseconds(of: &DataType) -> Option<&str> {
    label(of).filter(|_| matches!(of, DataType::Timestamp(TimeUnit::Nanosecond, _)))
}

/// These functions give instants, but until a zone is set their type does not say so.
fn is_instant(value: &Expr, site: Site<'_>) -> bool {
    const INSTANTS: [&str; 3] = ["now", "from_unixtime", "to_timestamp"];
    let gives_instant = |name: &str| INSTANTS.iter().any(|own| name.starts_with(own));
    let within = |part: &Expr| is_instant(part, site);
    matches!(site.type_of(value), Some(DataType::Timestamp(..)))
        && match value {
            Expr::Alias(alias) => within(&alias.expr),
            Expr::BinaryExpr(sum) => within(&sum.left) || within(&sum.right),
            Expr::Case(case) => (case.when_then_expr.iter().map(|(_, then)| then))
                .chain(&case.else_expr)
                .any(|then| within(then)),
            // Above a grouping, a key or an aggregate is a column that is named after its expression.
            Expr::Column(column) => {
                let name = column
                    .name
                    .trim_start_matches("min(")
                    .trim_start_matches("max(");
                column.relation.is_none() && name.contains('(') && gives_instant(name)
            }
            Expr::ScalarFunction(call) => match call.name() {
                "date_trunc" | "date_bin" => call.args.get(1).is_some_and(within),
                "coalesce" | "nvl" | "nullif" | "greatest" | "least" => {
                    call.args.iter().any(within)
                }
                name => gives_instant(name),
            },
            _ => false,
        }
}

/// A cast that is never taken for `AT TIME ZONE`.
pub(super) fn implicit_cast(value: Expr, to: DataType) -> Expr {
    let name = zone_of_nanoseconds(&to).map_or("", |_| "implicit");
    let field = Arc::new(Field::new(name, to, true));
    Expr::Cast(Cast::new_from_field(Box::new(value), field))
}

/// The same cast, if it could be taken for `AT TIME ZONE` when its plan is analysed (again).
pub(super) fn marked(cast: &Cast) -> Option<Expr> {
    zone_of(cast).map(|_| implicit_cast(*cast.expr.clone(), cast.field.data_type().clone()))
}

/// Marks each `AT TIME ZONE` of a plan that Inlay has just planned from SQL.
pub(crate) fn mark_written(plan: LogicalPlan) -> Result<LogicalPlan> {
    mark_casts(plan, true)
}

/// The same for one expression.
pub(crate) fn mark_written_in(expr: Expr) -> Result<Expr> {
    Ok(expr.transform_up(|part| mark_cast(part, true))?.data)
}

/// The same for any plan. Those of a plain `ctx.sql` have columns that know their place in the text.
pub(super) fn mark_probable(plan: LogicalPlan) -> Result<LogicalPlan> {
    let is_cast = |part: &Expr| matches!(part, Expr::Cast(cast) if zone_of(cast).is_some());
    if !any_node(&plan, |node| any_expression(node, is_cast)) {
        return Ok(plan);
    }
    let is_text = |part: &Expr| matches!(part, Expr::Column(c) if c.spans().first().is_some());
    let has_text = any_node(&plan, |node| any_expression(node, is_text));
    mark_casts(plan, has_text)
}

fn mark_casts(plan: LogicalPlan, is_sql: bool) -> Result<LogicalPlan> {
    let marked = mark_planner_casts(plan)?.transform_up(|node| {
        node.map_expressions(|expr| expr.transform_up(|part| mark_cast(part, is_sql)))
    });
    Ok(marked?.data)
}

/// SQL without a column leaves no trace, but it does not give a ready timestamp either.
fn mark_cast(mut expr: Expr, is_sql: bool) -> Result<Transformed<Expr>> {
    let is_ready =
        |value: &Expr| matches!(value, Expr::Literal(value, _) if value.data_type().is_temporal());
    let changed = match &mut expr {
        Expr::Cast(cast)
            if zone_of(cast).is_some()
                && (is_sql || !cast.expr.any_column_refs() && !is_ready(&cast.expr)) =>
        {
            cast.field = Arc::new(Field::clone(&cast.field).with_name(WRITTEN_AS_SUCH));
            true
        }
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => {
            subquery.subquery = Arc::new(mark_casts((*subquery.subquery).clone(), is_sql)?);
            true
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// Marks the casts that DataFusion's planner adds: to the columns of a write's target, to those of
/// a recursive query, and to the common type of a column of VALUES.
fn mark_planner_casts(plan: LogicalPlan) -> Result<LogicalPlan> {
    fn mark(expr: Expr) -> Result<Transformed<Expr>> {
        Ok(match &expr {
            Expr::Alias(_) => expr.map_children(mark)?,
            Expr::Cast(cast) => marked(cast).map_or(Transformed::no(expr), Transformed::yes),
            _ => Transformed::no(expr),
        })
    }

    let marked = plan.transform_down_with_subqueries(|node| match node {
        LogicalPlan::Dml(_) => node.map_children(|rows| {
            rows.map_expressions(mark)?.transform_data(|rows| {
                rows.map_children(|input| match input {
                    LogicalPlan::Values(_) => input.map_expressions(mark),
                    _ => Ok(Transformed::no(input)),
                })
            })
        }),
        LogicalPlan::RecursiveQuery(mut query)
            if matches!(*query.recursive_term, LogicalPlan::Projection(_)) =>
        {
            let term = Arc::unwrap_or_clone(query.recursive_term);
            query.recursive_term = Arc::new(term.map_expressions(mark)?.data);
            Ok(Transformed::yes(LogicalPlan::RecursiveQuery(query)))
        }
        LogicalPlan::Values(mut rows) => {
            let Values { schema, values } = &mut rows;
            for (index, field) in schema.fields().iter().enumerate() {
                if let Some(zone) = zone_of_nanoseconds(field.data_type())
                    && is_common_type(zone, values.iter().map(|row| &row[index]))
                {
                    for row in values.iter_mut() {
                        row[index] = mark(row[index].clone())?.data;
                    }
                }
            }
            Ok(Transformed::yes(LogicalPlan::Values(rows)))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(marked?.data)
}

/// Whether cells of several types were cast to a zone that one of them brought.
fn is_common_type<'a>(zone: &str, cells: impl Iterator<Item = &'a Expr>) -> bool {
    let written = cells.filter(|cell| !is_null(cell)).map(|cell| match cell {
        Expr::Cast(cast) if zone_of(cast).is_some() => &cast.expr,
        other => other,
    });
    let types = types_of(written);
    types.iter().any(|of| *of != types[0]) && types.iter().any(|of| label(of) == Some(zone))
}

/// Gives a column of VALUES the type of its cells, if they are no longer in nanoseconds.
pub(super) fn retype_values(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Values(Values { schema, mut values }) = node else {
        return Ok(Transformed::no(node));
    };
    let mut fields = schema.fields().to_vec();
    for (index, field) in fields.iter_mut().enumerate() {
        let is_nanos = |of: &DataType| matches!(of, DataType::Timestamp(TimeUnit::Nanosecond, _));
        if !holds(field.data_type(), &is_nanos) {
            continue;
        }
        let cells = values.iter().map(|row| &row[index]);
        let types = types_of(cells.filter(|cell| !is_null(cell)));
        let Some(new) = types.iter().find(|of| *of != field.data_type()) else {
            continue;
        };
        if types
            .iter()
            .any(|of| label(of).is_some() != label(new).is_some())
        {
            return unsupported(
                "AT TIME ZONE beside other zones or types in a column of VALUES (cast each value)",
            );
        }
        *field = Arc::new((**field).clone().with_data_type(new.clone()));
        for row in &mut values {
            let cell = std::mem::replace(&mut row[index], lit(ScalarValue::Null));
            row[index] = implicit_cast(cell, new.clone());
        }
    }
    values_with_fields(Values { schema, values }, fields)
}

fn types_of<'a>(cells: impl Iterator<Item = &'a Expr>) -> Vec<DataType> {
    let nothing = DFSchema::empty();
    cells.flat_map(|cell| cell.get_type(&nothing)).collect()
}

fn is_null(cell: &Expr) -> bool {
    cell.as_literal().is_some_and(ScalarValue::is_null)
}
