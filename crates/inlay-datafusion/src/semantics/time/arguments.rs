//! Calls whose arguments DataFusion would coerce to a type that cannot hold them.
//!
//! Mostly that is nanoseconds, which only reach from 1677 to 2262 (datafusion#1360).

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::functions_nested::range::{gen_series_udf, range_udf};
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunction};
use datafusion::logical_expr::{ColumnarValue, Expr, cast, lit};
use inlay_iceberg::types::UTC;

use super::arithmetic::is_whole;
use super::at_time_zone::implicit_cast;
use super::function::{Arguments, TimeKernel, built_in_name};
use super::spans::INTERVAL;
use super::walk::Site;
use super::zone::{TIMESTAMP, Zone, label};
use super::{format, parse};

/// The call that replaces one, if any.
pub(super) fn in_call(call: &ScalarFunction, site: Site<'_>) -> Option<Expr> {
    if ["generate_series", "range"].contains(&call.name()) {
        return list_of_times(call, site);
    }
    let is_format = format::is_one(&call.func);
    let name = built_in_name(call).or(is_format.then_some("to_char"))?;
    let types = call.args.iter().map(|arg| site.type_of(arg));
    let types = types.collect::<Option<Vec<_>>>()?;
    let as_timestamp = |place: usize| {
        let mut args = call.args.clone();
        args[place] = cast(args[place].clone(), TIMESTAMP);
        Some(call.func.call(args))
    };
    let is_widened = |of: &DataType| of.is_string() || *of == DataType::Date32;
    match (name, &types[..]) {
        ("date_trunc", [_, of]) if is_widened(of) => as_timestamp(1),
        ("date_part", [_, of]) if of.is_string() => {
            let part = call.args[0].as_literal()?.try_as_str()??.to_lowercase();
            as_timestamp(1).filter(|_| !part.contains("nano"))
        }
        // A text would become a date, and lose its time.
        ("to_char", [of, _]) if of.is_string() => as_timestamp(0),
        (
            "date_bin",
            [
                _,
                DataType::Timestamp(unit, None),
                DataType::Timestamp(_, zone),
            ],
        ) => bin(&call.args, DataType::Timestamp(*unit, zone.clone()), site),
        ("date_bin", [_, of, ..]) if is_widened(of) => bin(&call.args, TIMESTAMP, site),
        ("date_bin", [_, of @ DataType::Timestamp(..), ..]) => bin(&call.args, of.clone(), site),
        ("to_timestamp", [of]) if of.is_numeric() => parsed(call, site),
        ("to_date", [_]) => None,
        (_, [text, patterns @ ..])
            if (name.starts_with("to_timestamp") || ["to_date", "to_unixtime"].contains(&name))
                && text.is_string()
                && patterns.iter().all(DataType::is_string) =>
        {
            parsed(call, site)
        }
        _ => None,
    }
}

fn bin(args: &[Expr], of: DataType, site: Site<'_>) -> Option<Expr> {
    let (stride, value, origin) = match args {
        [stride, value] => (stride, value, lit(ScalarValue::Null)),
        [stride, value, origin] => (stride, value, implicit_cast(origin.clone(), of.clone())),
        _ => return None,
    };
    let zone = site.zone.filter(|zone| zone.matters_to(&of));
    let mut args = vec![
        cast(stride.clone(), INTERVAL),
        implicit_cast(value.clone(), of),
        origin,
    ];
    args.extend(zone.map(Zone::literal));
    Some(TimeKernel::Bin.call(args))
}

/// `to_timestamp` gives nanoseconds, unless its pattern is PostgreSQL's or a constant needs more room.
fn parsed(call: &ScalarFunction, site: Site<'_>) -> Option<Expr> {
    let mut result = site.type_of(&Expr::ScalarFunction(call.clone()))?;
    let zone = site.zone.cloned().or_else(|| Zone::named(UTC).ok())?;
    let mut args = call.args.clone();
    args.insert(1, zone.literal());
    if let ("to_timestamp", DataType::Timestamp(_, label)) = (call.name(), &result) {
        let mut patterns = args[2..]
            .iter()
            .flat_map(|arg| arg.as_literal()?.try_as_str()?);
        let constants = args
            .iter()
            .map(|arg| Some(arg.as_literal()?.clone().into()));
        let fails = |values: Vec<ColumnarValue>| {
            let values = &values[..];
            parse::timestamps(&Arguments { values, rows: 1 }, &zone, &result).is_err()
        };
        if patterns.any(|pattern| !pattern.contains('%'))
            || constants.collect::<Option<_>>().is_some_and(fails)
        {
            result = DataType::Timestamp(TimeUnit::Microsecond, label.clone());
        }
    }
    Some(TimeKernel::Parse.returning(&result).call(args))
}

/// The functions that make a list cast to nanoseconds by themselves, with NULL for what does not
/// fit, and step through dates in whole days.
fn list_of_times(call: &ScalarFunction, site: Site<'_>) -> Option<Expr> {
    let [start, end, step] = &call.args[..] else {
        return None;
    };
    let of = site.type_of(start)?;
    let has_times = match of {
        DataType::Timestamp(..) => true,
        DataType::Date32 => !is_whole(step, &|nanos| nanos == 0),
        _ => false,
    };
    let zone = label(&of).map(|own| site.zone.map_or(own, Zone::name).into());
    let nanos = DataType::Timestamp(TimeUnit::Nanosecond, zone);
    let bound = |bound: &Expr| implicit_cast(bound.clone(), nanos.clone());
    (has_times && [gen_series_udf(), range_udf()].contains(&call.func))
        .then(|| call.func.call(vec![bound(start), bound(end), step.clone()]))
}

/// DataFusion casts the default of `lag` and `lead` as it runs, where no zone is known.
pub(super) fn in_window(call: &WindowFunction, site: Site<'_>) -> Option<Expr> {
    let ("lag" | "lead", [value, _, default]) = (call.fun.name(), &call.params.args[..]) else {
        return None;
    };
    let to = site
        .type_of(value)
        .filter(|of| matches!(of, DataType::Timestamp(..)))?;
    let mut call = (site.type_of(default)? != to).then(|| call.clone())?;
    call.params.args[2] = implicit_cast(default.clone(), to);
    Some(call.into())
}
