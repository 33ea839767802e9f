//! Casts, sums and calls that depend on the session's zone, or that Arrow gets wrong.
//!
//! Arrow goes by the label in a type, and fails where a zone's clocks skip or repeat a time.
//! It knows nothing of the session's zone (datafusion#25094, #25161, #24636).
//! While no zone is set, an instant that has a label of its own keeps it.

use datafusion::arrow::datatypes::{DataType, FieldRef, TimeUnit};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, LogicalPlan, LogicalPlanBuilder, Operator, TryCast, lit,
};
use inlay_iceberg::types::UTC;

use super::at_time_zone::{implicit_cast, marked};
use super::format;
use super::function::{TimeKernel, built_in_name};
use super::spans::{INTERVAL, is_span};
use super::walk::Site;
use super::zone::{Zone, crosses_zones, has_offset, holds, is_utc, label};
use crate::Result;
use crate::semantics::store::{column_of_converter, converter};

/// What replaces an expression whose types are coerced, if anything. It has the same type.
pub(super) fn replacement(expr: &Expr, site: Site<'_>) -> Option<Expr> {
    match expr {
        Expr::Cast(cast @ Cast { expr, field }) => {
            in_cast(TimeKernel::Cast, expr, field, site).or_else(|| marked(cast))
        }
        Expr::TryCast(TryCast { expr, field }) => in_cast(TimeKernel::TryCast, expr, field, site),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            // In a long sum of numbers, only the type on the right is cheap to find.
            _ if !matches!(op, Operator::Plus | Operator::Minus)
                || !site.type_of(right)?.is_temporal() =>
            {
                None
            }
            Operator::Plus => sum(left, *op, right, site).or_else(|| sum(right, *op, left, site)),
            _ => sum(left, *op, right, site),
        },
        Expr::ScalarFunction(call) => match built_in_name(call) {
            Some(name) => in_date_function(name, call, &site.type_of(expr)?, site),
            None => in_other_function(call, expr, site),
        },
        _ => None,
    }
}

/// A query whose instants are labelled with a zone, and so are printed in it.
pub(crate) fn shown_in_zone(query: LogicalPlan, zone: &Zone) -> Result<LogicalPlan> {
    // Which timestamps are instants is only known once the plan is analysed.
    let is_timestamp = |of: &DataType| matches!(of, DataType::Timestamp(..));
    let has_timestamps = |field: &FieldRef| holds(field.data_type(), &is_timestamp);
    let schema = query.schema().clone();
    if !schema.fields().iter().any(has_timestamps) {
        return Ok(query);
    }
    let columns = schema.columns().into_iter().zip(schema.fields());
    let columns = columns.map(|(column, field)| match has_timestamps(field) {
        true => TimeKernel::Show
            .call(vec![Expr::Column(column.clone()), zone.literal()])
            .alias_qualified(column.relation, column.name),
        false => Expr::Column(column),
    });
    LogicalPlanBuilder::from(query).project(columns)?.build()
}

fn in_cast(kernel: TimeKernel, value: &Expr, field: &FieldRef, site: Site<'_>) -> Option<Expr> {
    let (from, to) = (site.type_of(value)?, field.data_type());
    let zone = zone_between(&from, to, site);
    let (function, zone) = match (&from, to) {
        (DataType::Duration(_), _) if *to == INTERVAL => {
            return Some(TimeKernel::ToInterval.call(vec![value.clone()]));
        }
        (text, DataType::Date32) if text.is_string() => return date_of_text(kernel, value),
        // Arrow cuts toward 1970, and so rounds earlier times up.
        (
            DataType::Timestamp(from_unit, _),
            DataType::Timestamp(unit @ (TimeUnit::Second | TimeUnit::Millisecond), _),
        ) if from_unit > unit && kernel == TimeKernel::Cast => {
            let whole = truncated(value, *unit);
            return Some(match zone {
                Some(zone) => kernel.returning(to).call(vec![whole, zone.literal()]),
                None => implicit_cast(whole, to.clone()),
            });
        }
        // DataFusion takes the times of sorted timestamps to be sorted (datafusion#25506).
        (DataType::Timestamp(_, own), DataType::Time32(_) | DataType::Time64(_)) => {
            let own = || lit(own.as_deref().unwrap_or(UTC));
            (kernel.returning(to), zone.map_or_else(own, Zone::literal))
        }
        _ if from.is_nested() && to.is_nested() => (converter(field, None), zone?.literal()),
        _ if from.is_nested() => {
            let shown = TimeKernel::Show.call(vec![value.clone(), zone?.literal()]);
            return Some(implicit_cast(shown, to.clone()));
        }
        _ => (kernel.returning(to), zone?.literal()),
    };
    Some(function.call(vec![value.clone(), zone]))
}

/// The date as it is written, unless it is a constant that Arrow reads that way too.
fn date_of_text(kernel: TimeKernel, text: &Expr) -> Option<Expr> {
    let constant = text.as_literal().and_then(|text| text.try_as_str()?);
    let function = || kernel.returning(&DataType::Date32);
    constant
        .is_none_or(has_offset)
        .then(|| function().call(vec![text.clone(), lit(UTC)]))
}

fn truncated(value: &Expr, unit: TimeUnit) -> Expr {
    let unit = match unit {
        TimeUnit::Second => "second",
        _ => "millisecond",
    };
    TimeKernel::Truncate.call(vec![lit(unit), value.clone()])
}

/// The session's zone, if a conversion may depend on it.
fn zone_between<'a>(from: &DataType, to: &DataType, site: Site<'a>) -> Option<&'a Zone> {
    let may_cross = crosses_zones(from, to) || from.is_nested() && from != to;
    let is_text_to_clock = from.is_string() && matches!(to, DataType::Timestamp(_, None));
    site.zone.filter(|zone| match is_text_to_clock {
        // The text may have an offset.
        true => !is_utc(zone.name()),
        false => may_cross && (zone.matters_to(from) || zone.matters_to(to)),
    })
}

/// The zone whose calendar holds for an instant, unless both it and the label are UTC.
fn calendar_of(of: &DataType, site: Site<'_>) -> Option<Zone> {
    let own = label(of)?;
    let zone = site.zone.cloned().or_else(|| Zone::named(own).ok())?;
    zone.matters_to(of).then_some(zone)
}

fn sum(instant: &Expr, op: Operator, span: &Expr, site: Site<'_>) -> Option<Expr> {
    if !matches!(site.type_of(span)?, DataType::Interval(_)) {
        return None;
    }
    let zone = calendar_of(&site.type_of(instant)?, site)?;
    let span = match op {
        Operator::Minus => Expr::Negative(Box::new(span.clone())),
        _ => span.clone(),
    };
    Some(TimeKernel::Add.call(vec![instant.clone(), span, zone.literal()]))
}

fn in_date_function(
    name: &str,
    call: &ScalarFunction,
    result: &DataType,
    site: Site<'_>,
) -> Option<Expr> {
    let (value, before) = call.args.split_last()?;
    let of = site.type_of(value)?;
    let in_zone = |value: Expr, to: &DataType| {
        let zone = zone_between(&site.type_of(&value)?, to, site)?;
        let cast = TimeKernel::Cast.returning(to);
        Some(cast.call(vec![value, zone.literal()]))
    };
    let with_value = |new: Expr| call.func.call([before, &[new]].concat());
    let seconds = DataType::Timestamp(TimeUnit::Second, Some(UTC.into()));
    match (name, &of) {
        ("date_part", span) if is_span(span) => {
            Some(TimeKernel::Field.returning(result).call(call.args.clone()))
        }
        ("date_part", _) if *result == DataType::Float64 => None,
        ("date_part" | "to_local_time" | "to_date" | "to_time", DataType::Timestamp(unit, _)) => {
            in_zone(value.clone(), &DataType::Timestamp(*unit, None)).map(with_value)
        }
        ("date_trunc", DataType::Timestamp(..)) => {
            let zone = calendar_of(&of, site).map(|zone| zone.literal());
            Some(TimeKernel::Truncate.call(call.args.iter().cloned().chain(zone).collect()))
        }
        ("from_unixtime", DataType::Int64) => {
            in_zone(call.func.call(vec![value.clone(), lit(UTC)]), result)
        }
        ("to_unixtime", DataType::Timestamp(..)) => {
            let whole = truncated(value, TimeUnit::Second);
            let instant = in_zone(whole.clone(), &seconds).unwrap_or(whole);
            Some(with_value(instant))
        }
        ("to_unixtime", DataType::Date32) => in_zone(value.clone(), &seconds).map(with_value),
        ("to_date", text) if text.is_string() => date_of_text(TimeKernel::Cast, value),
        (_, DataType::Timestamp(..)) if name.starts_with("to_timestamp") => {
            in_zone(value.clone(), result)
        }
        _ => None,
    }
}

/// Conversions to a column's type get the zone, and functions that print see it as the label.
fn in_other_function(call: &ScalarFunction, whole: &Expr, site: Site<'_>) -> Option<Expr> {
    let zone = site.zone?;
    if let (Some(_), [value]) = (column_of_converter(&call.func), &call.args[..]) {
        let zone = zone_between(&site.type_of(value)?, &site.type_of(whole)?, site)?;
        return Some(call.func.call(vec![value.clone(), zone.literal()]));
    }
    let needs_label = |arg: &Expr| {
        site.type_of(arg)
            .is_some_and(|of| zone.matters_to(&of) && zone.relabel(&of) != of)
    };
    let prints = format::is_one(&call.func) || call.name() == "array_to_string";
    let shown = call.args.iter().map(|arg| match needs_label(arg) {
        true => TimeKernel::Show.call(vec![arg.clone(), zone.literal()]),
        false => arg.clone(),
    });
    (prints && call.args.iter().any(needs_label)).then(|| call.func.call(shown.collect()))
}
