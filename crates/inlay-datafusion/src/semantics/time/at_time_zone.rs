//! `AT TIME ZONE`, which turns an instant into a wall clock and a wall clock into an instant.
//!
//! DataFusion plans it as a cast to nanoseconds with that zone, which leaves an instant an instant
//! (datafusion#25175). So every other cast to such a type gets a name for its field.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Values, cast, lit};
use inlay_iceberg::types::UTC;

use super::function::Kernel;
use super::walk::Site;
use super::zone::{TIMESTAMP, Zone, has_offset, holds, label};
use crate::Result;
use crate::error::unsupported;

/// The function that a cast stands for, if it was written as `AT TIME ZONE`.
pub(super) fn in_cast(written: &Cast, site: Site<'_>) -> Result<Option<Expr>> {
    let (Some(zone), Some(from)) = (zone_of(written), site.type_of(&written.expr)) else {
        return Ok(None);
    };
    let (value, zone) = (*written.expr.clone(), Zone::named(zone)?.literal());
    let instant = |unit| DataType::Timestamp(unit, Some(UTC.into()));
    let text = value.as_literal().and_then(|text| text.try_as_str()?);
    let operand = match from {
        DataType::Timestamp(unit, None) if is_instant(&value) => {
            implicit_cast(value, instant(unit))
        }
        DataType::Timestamp(..) => value,
        DataType::Date32 | DataType::Date64 | DataType::Null => cast(value, TIMESTAMP),
        _ if text.is_some_and(has_offset) => cast(value, instant(TimeUnit::Microsecond)),
        _ if from.is_string() => {
            let parse = Kernel::Cast.returning(&instant(TimeUnit::Microsecond));
            return Ok(Some(parse.call(vec![value, zone])));
        }
        _ => return Ok(None),
    };
    Ok(Some(Kernel::AtTimeZone.call(vec![operand, zone])))
}

fn zone_of(cast: &Cast) -> Option<&str> {
    zone_of_nanoseconds(cast.field.data_type()).filter(|_| cast.field.name().is_empty())
}

fn zone_of_nanoseconds(of: &DataType) -> Option<&str> {
    label(of).filter(|_| matches!(of, DataType::Timestamp(TimeUnit::Nanosecond, _)))
}

/// These functions give instants, but until a zone is set their type does not say so.
fn is_instant(value: &Expr) -> bool {
    match value {
        Expr::Alias(alias) => is_instant(&alias.expr),
        Expr::BinaryExpr(sum) => is_instant(&sum.left) || is_instant(&sum.right),
        Expr::ScalarFunction(call) => match call.name() {
            "now" | "from_unixtime" => true,
            "date_trunc" | "date_bin" => call.args.get(1).is_some_and(is_instant),
            name => name.starts_with("to_timestamp"),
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

/// Marks the casts that DataFusion's planner adds: to the columns of a write's target, to those of
/// a recursive query, and to the common type of a column of VALUES.
pub(super) fn mark_planner_casts(plan: LogicalPlan) -> Result<LogicalPlan> {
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
        LogicalPlan::Values(Values { schema, mut values }) => {
            for (index, field) in schema.fields().iter().enumerate() {
                if let Some(zone) = zone_of_nanoseconds(field.data_type())
                    && is_common_type(zone, values.iter().map(|row| &row[index]))
                {
                    for row in &mut values {
                        row[index] = mark(row[index].clone())?.data;
                    }
                }
            }
            Ok(Transformed::yes(LogicalPlan::Values(Values {
                schema,
                values,
            })))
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
    let types: Vec<_> = written
        .flat_map(|cell| cell.get_type(&DFSchema::empty()))
        .collect();
    types.iter().any(|of| *of != types[0]) && types.iter().any(|of| label(of) == Some(zone))
}

/// Gives a column of VALUES the type of its cells, if they are no longer in nanoseconds.
pub(super) fn retype_values(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Values(Values { schema, mut values }) = node else {
        return Ok(Transformed::no(node));
    };
    let (nothing, mut fields) = (DFSchema::empty(), schema.fields().to_vec());
    for (index, field) in fields.iter_mut().enumerate() {
        let is_nanos = |of: &DataType| matches!(of, DataType::Timestamp(TimeUnit::Nanosecond, _));
        if !holds(field.data_type(), &is_nanos) {
            continue;
        }
        let cells = values.iter().map(|row| &row[index]);
        let types = cells.filter(|cell| !is_null(cell));
        let types: Vec<_> = types.flat_map(|cell| cell.get_type(&nothing)).collect();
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
    let changed = fields[..] != schema.fields()[..];
    let schema = match changed {
        true => Arc::new(DFSchema::from_unqualified_fields(
            fields.into(),
            Default::default(),
        )?),
        false => schema,
    };
    let node = LogicalPlan::Values(Values { schema, values });
    Ok(Transformed::new_transformed(node, changed))
}

fn is_null(cell: &Expr) -> bool {
    cell.as_literal().is_some_and(ScalarValue::is_null)
}
