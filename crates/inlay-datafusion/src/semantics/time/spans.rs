//! The lengths and fields of spans: intervals, and differences of timestamps (Arrow's durations).

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float64Type, Int32Type, IntervalMonthDayNano,
    IntervalUnit, TimeUnit, i256,
};
use datafusion::common::cast::as_decimal256_array;
use datafusion::common::{exec_datafusion_err, exec_err};

use super::zone::{DAY_SECONDS, SECOND_NANOS, cast, rate, ticks};
use crate::Result;

pub(super) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub(super) const LENGTH: DataType = DataType::Decimal128(38, 0);
pub(super) const PACKED: DataType = DataType::Decimal256(76, 0);

pub(crate) fn is_span(of: &DataType) -> bool {
    matches!(of, DataType::Interval(_) | DataType::Duration(_))
}

pub(super) fn is_time_of_day(of: &DataType) -> bool {
    matches!(of, DataType::Time32(_) | DataType::Time64(_))
}

/// Arrow's cast also multiplies what lies under a NULL, where `min` leaves the greatest integer.
pub(super) fn nanos_of_day(times: &ArrayRef) -> Result<Int64Array> {
    match times.data_type() {
        DataType::Time64(TimeUnit::Microsecond) => {
            Ok(ticks(times)?.unary(|micros| micros.wrapping_mul(1000)))
        }
        _ => ticks(&cast(times, &DataType::Time64(TimeUnit::Nanosecond))?),
    }
}

/// A difference becomes days and a time, as in PostgreSQL. Arrow's cast makes it all nanoseconds,
/// and NULL beyond 292 years (datafusion#1360).
pub(super) fn intervals(spans: &ArrayRef) -> Result<IntervalMonthDayNanoArray> {
    let of = spans.data_type();
    if is_time_of_day(of) {
        let nanos = nanos_of_day(spans)?;
        return Ok(nanos.unary(|nanos| IntervalMonthDayNano::new(0, 0, nanos)));
    }
    if !matches!(of, DataType::Duration(_)) {
        return Ok(cast(spans, &INTERVAL)?.as_primitive().clone());
    }
    let (day, tick) = (DAY_SECONDS * rate(of), SECOND_NANOS / rate(of));
    ticks(spans)?.try_unary(|ticks| {
        let days = i32::try_from(ticks / day)
            .map_err(|_| exec_datafusion_err!("an interval is out of range"))?;
        Ok(IntervalMonthDayNano::new(0, days, ticks % day * tick))
    })
}

pub(super) fn of_days(counts: &ArrayRef) -> Result<ArrayRef> {
    let counts = cast(counts, &DataType::Int32)?;
    let counts = counts.as_primitive::<Int32Type>();
    let spans: IntervalMonthDayNanoArray =
        counts.unary(|days| IntervalMonthDayNano::new(0, days, 0));
    Ok(Arc::new(spans))
}

/// In nanoseconds, with 30 days in a month and 24 hours in a day.
pub(super) fn length(span: IntervalMonthDayNano) -> i128 {
    let days = i128::from(span.months) * 30 + i128::from(span.days);
    days * i128::from(DAY_SECONDS * SECOND_NANOS) + i128::from(span.nanoseconds)
}

pub(crate) fn lengths(spans: &ArrayRef) -> Result<ArrayRef> {
    let lengths = intervals(spans)?.unary::<_, Decimal128Type>(length);
    Ok(Arc::new(lengths.with_data_type(LENGTH)))
}

/// The length is the upper half of the number, and the interval's three fields are the lower.
pub(super) fn pack(spans: &ArrayRef) -> Result<ArrayRef> {
    let packed = intervals(spans)?.unary::<_, Decimal256Type>(|span| {
        let fields = u128::from(span.months as u32) << 96
            | u128::from(span.days as u32) << 64
            | u128::from(span.nanoseconds as u64);
        i256::from_parts(fields, length(span))
    });
    Ok(Arc::new(packed.with_data_type(PACKED)))
}

pub(super) fn unpack(packed: &ArrayRef) -> Result<ArrayRef> {
    let spans: IntervalMonthDayNanoArray = as_decimal256_array(packed)?.unary(|number| {
        let (fields, _) = number.to_parts();
        IntervalMonthDayNano::new((fields >> 96) as i32, (fields >> 64) as i32, fields as i64)
    });
    Ok(Arc::new(spans))
}

/// `date_part`. Each field leaves out the larger ones, except that milliseconds and less count
/// from the start of the minute.
pub(super) fn field(name: &str, spans: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    const MINUTE: i64 = 60 * SECOND_NANOS;
    let (name, spans) = (name.trim_matches(['\'', '"']), intervals(spans)?);
    let lower = name.to_lowercase();
    let singular = lower.strip_suffix('s').filter(|rest| rest.len() > 1);
    let field: fn(IntervalMonthDayNano) -> i64 = match singular.unwrap_or(&lower) {
        "epoch" => return Ok(Arc::new(spans.unary::<_, Float64Type>(epoch))),
        "year" | "yr" | "y" => |span| i64::from(span.months / 12),
        "quarter" | "qtr" => |span| i64::from(span.months % 12 / 3 + 1),
        "month" | "mon" => |span| i64::from(span.months % 12),
        "week" | "w" => |span| i64::from(span.days / 7),
        "day" | "d" => |span| i64::from(span.days),
        "hour" | "hr" | "h" => |span| span.nanoseconds / (60 * MINUTE),
        "minute" | "min" | "m" => |span| span.nanoseconds / MINUTE % 60,
        "second" | "sec" | "s" => |span| span.nanoseconds % MINUTE / SECOND_NANOS,
        "millisecond" | "msecond" | "msec" | "ms" => |span| span.nanoseconds % MINUTE / 1_000_000,
        "microsecond" | "usecond" | "usec" | "us" => |span| span.nanoseconds % MINUTE / 1000,
        "nanosecond" => |span| span.nanoseconds % MINUTE,
        _ => return exec_err!("an interval has no field '{name}'"),
    };
    let values: Int64Array = spans.unary(field);
    cast(&values, to)
}

/// Here alone a year has 365.25 days, as in PostgreSQL and DuckDB.
fn epoch(span: IntervalMonthDayNano) -> f64 {
    let days = f64::from(span.months / 12) * 365.25
        + f64::from(span.months % 12) * 30.0
        + f64::from(span.days);
    let micros = days * DAY_SECONDS as f64 * 1e6 + span.nanoseconds as f64 / 1e3;
    micros / 1e6
}
