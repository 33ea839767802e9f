//! `to_timestamp` and its relatives, `to_date` and `to_unixtime`.
//!
//! DataFusion reads every text by way of nanoseconds, drops an hour that has no minutes, and gives
//! the year 2262 for any float beyond it.

use chrono::format::{Parsed, StrftimeItems, parse};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, TimeUnit};
use datafusion::common::exec_datafusion_err;
use inlay_iceberg::types::UTC;

use super::function::Arguments;
use super::pattern::strptime;
use super::zone::{SECOND_NANOS, Zone, cast, collect_ticks, has_offset, out_of_range, rate};
use crate::Result;

/// Reads the first argument: seconds since 1970, or a text. That is in ISO 8601, or in the first
/// pattern that fits of those from the third argument on. Without an offset it is a time in `zone`.
pub(super) fn timestamps(args: &Arguments<'_>, zone: &Zone, to: &DataType) -> Result<ArrayRef> {
    let unit = match to {
        DataType::Timestamp(unit, _) => *unit,
        _ => TimeUnit::Second,
    };
    let (values, of) = (args.array(0)?, DataType::Timestamp(unit, Some(UTC.into())));
    let instants = match values.data_type().is_numeric() {
        true => from_seconds(&values, &of)?,
        false => from_texts(&cast(&values, &DataType::Utf8View)?, args, zone, &of)?,
    };
    zone.cast(&instants, to, false)
}

fn from_seconds(seconds: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let rate = rate(to);
    if seconds.data_type().is_floating() {
        let seconds = cast(seconds, &DataType::Float64)?;
        let rows = seconds.as_primitive::<Float64Type>().iter().map(|seconds| {
            let ticks = seconds? * rate as f64;
            Some((ticks.abs() < i64::MAX as f64).then_some(ticks as i64))
        });
        return collect_ticks(rows, to);
    }
    let nanos = cast(seconds, &DataType::Decimal128(38, 9))?;
    let rows = nanos.as_primitive::<Decimal128Type>().iter();
    let tick = i128::from(SECOND_NANOS / rate);
    collect_ticks(
        rows.map(|nanos| Some(nanos?.div_euclid(tick).try_into().ok())),
        to,
    )
}

fn from_texts(
    texts: &ArrayRef,
    args: &Arguments<'_>,
    zone: &Zone,
    to: &DataType,
) -> Result<ArrayRef> {
    let patterns =
        (2..args.values.len()).map(|place| cast(&args.array(place)?, &DataType::Utf8View));
    let patterns = patterns.collect::<Result<Vec<_>>>()?;
    // For each column of patterns, its latest pattern as it is written and as `strptime` has it.
    let mut latest = vec![("", String::new()); patterns.len()];
    let mut read = |row: usize, text: &str| {
        if patterns.is_empty() {
            return iso(text, zone).map(Some);
        }
        let mut failure = None;
        for (column, (written, translated)) in patterns.iter().zip(&mut latest) {
            if column.is_null(row) {
                continue;
            }
            let pattern = column.as_string_view().value(row);
            if pattern != *written {
                *written = pattern;
                *translated = match pattern.contains('%') {
                    true => pattern.to_owned(),
                    false => strptime(pattern)?,
                };
            }
            match by_pattern(text, translated, zone) {
                Ok(instant) => return Ok(Some(instant)),
                Err(cause) => failure = Some((pattern, cause)),
            }
        }
        failure.map_or(Ok(None), |(pattern, cause)| {
            Err(exec_datafusion_err!(
                "'{text}' does not fit the pattern '{pattern}': {cause}"
            ))
        })
    };
    let tick = i128::from(SECOND_NANOS / rate(to));
    let rows = texts
        .as_string_view()
        .iter()
        .enumerate()
        .map(|(row, text)| {
            let nanos = text.map_or(Ok(None), |text| read(row, text))?;
            let ticks = nanos.map(|nanos| i64::try_from(nanos.div_euclid(tick)));
            ticks.transpose().map_err(|_| out_of_range(to))
        });
    cast(&rows.collect::<Result<Int64Array>>()?, to)
}

/// In nanoseconds since 1970.
fn iso(text: &str, zone: &Zone) -> Result<i128> {
    let time = string_to_datetime(&chrono::Utc, text)?;
    let seconds = match has_offset(text) {
        true => Some(time.timestamp()),
        false => zone.instant(time.timestamp(), 1),
    };
    let seconds = seconds.ok_or_else(|| exec_datafusion_err!("'{text}' is out of range"))?;
    Ok(nanos(seconds, time.timestamp_subsec_nanos()))
}

/// In nanoseconds since 1970. A pattern may end in ` %Z`, for the name of a zone.
fn by_pattern(text: &str, pattern: &str, zone: &Zone) -> Result<i128, Box<dyn std::error::Error>> {
    if let Some(pattern) = pattern.trim_end().strip_suffix(" %Z") {
        let (text, name) = text.trim_end().rsplit_once(' ').ok_or("it names no zone")?;
        let zone = Zone::named(name).map_err(|_| format!("there is no time zone '{name}'"))?;
        return by_pattern(text, pattern, &zone);
    }
    if pattern.contains("%Z") {
        return Err("%Z can only stand at the end, after a space".into());
    }
    let mut fields = Parsed::new();
    parse(&mut fields, text, StrftimeItems::new(pattern))?;
    if fields.timestamp().is_none() {
        fill(&mut fields)?;
    }
    let offset = fields.offset().or(fields.timestamp().map(|_| 0));
    let clock = fields
        .to_naive_datetime_with_offset(offset.unwrap_or(0))?
        .and_utc();
    let seconds = match offset {
        Some(offset) => clock.timestamp() - i64::from(offset),
        None => zone
            .instant(clock.timestamp(), 1)
            .ok_or("it is out of range")?,
    };
    Ok(nanos(seconds, clock.timestamp_subsec_nanos()))
}

/// Gives the fields that a pattern lacks their first values. A field that is set keeps its own.
fn fill(fields: &mut Parsed) -> chrono::ParseResult<()> {
    if fields.to_naive_date().is_err() && fields.day().is_none() && fields.ordinal().is_none() {
        if fields.month().is_none() {
            fields.set_month(1)?;
        }
        fields.set_day(1)?;
    }
    if fields.hour_div_12().is_none() {
        fields.set_ampm(false)?;
    }
    if fields.hour_mod_12().is_none() {
        fields.set_hour12(12)?;
    }
    if fields.minute().is_none() {
        fields.set_minute(0)?;
    }
    Ok(())
}

fn nanos(seconds: i64, fraction: u32) -> i128 {
    i128::from(seconds) * i128::from(SECOND_NANOS) + i128::from(fraction)
}
