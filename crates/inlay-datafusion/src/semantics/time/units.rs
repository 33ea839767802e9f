//! Counts in units of time: multiples of an interval, and the units between two timestamps.

use std::sync::Arc;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, Float64Array, IntervalMonthDayNanoArray};
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNano};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::{Expr, lit};

use super::calendar::add_months;
use super::spans::{INTERVAL, intervals, length};
use super::zone::{DAY_SECONDS, SECOND_NANOS, TIMESTAMP, cast, collect_ticks, out_of_range, ticks};
use crate::Result;
use crate::semantics::kernel::{Kernel, nullable, on_arrays};

const MICROS: i64 = 1_000_000;

/// A unit of the calendar or of the clock.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Unit {
    /// As `date_trunc` knows it.
    pub(crate) name: &'static str,
    length: IntervalMonthDayNano,
}

/// The name, the abbreviations, and the months, days and nanoseconds.
const UNITS: [(&str, &str, i32, i32, i64); 10] = [
    ("year", "y yy yyyy yr yrs", 12, 0, 0),
    ("quarter", "q qtr qtrs", 3, 0, 0),
    ("month", "mm mon mons", 1, 0, 0),
    ("week", "w wk", 0, 7, 0),
    ("day", "d dd", 0, 1, 0),
    ("hour", "h hh hr hrs", 0, 0, 3600 * SECOND_NANOS),
    ("minute", "m mi min mins", 0, 0, 60 * SECOND_NANOS),
    ("second", "s sec secs", 0, 0, SECOND_NANOS),
    ("millisecond", "ms msec", 0, 0, 1_000_000),
    ("microsecond", "us usec", 0, 0, 1000),
];

impl Unit {
    /// By its name, its plural or an abbreviation, in any letter case.
    pub(crate) fn named(written: &str) -> Option<Self> {
        let written = written.to_lowercase();
        let singular = written.strip_suffix('s').unwrap_or(&written);
        let &(name, _, months, days, nanos) = UNITS.iter().find(|(name, short, ..)| {
            *name == singular || short.split(' ').any(|short| short == written)
        })?;
        let length = IntervalMonthDayNano::new(months, days, nanos);
        Some(Self { name, length })
    }

    /// Whether it is shorter than a day, and so is time that passes whatever the clocks show.
    pub(crate) fn is_elapsed(self) -> bool {
        self.length.nanoseconds != 0
    }

    pub(crate) fn interval(self) -> Expr {
        lit(ScalarValue::IntervalMonthDayNano(Some(self.length)))
    }
}

/// `(interval, number)`
pub(crate) const TIMES: Kernel = Kernel::of_call(
    "multiply_interval",
    |_| nullable(INTERVAL),
    |call| on_arrays(&call, |args| multiply(&args[0], &args[1])),
);

/// `(interval, number)`
pub(crate) const DIVIDED: Kernel = Kernel::of_conversion(
    "divide_interval",
    |_| nullable(INTERVAL),
    |call| on_arrays(&call, |args| divide(&args[0], &args[1])),
);

/// `(unit as an interval, start, end)`: the whole units between two timestamps in microseconds.
pub(crate) const UNITS_BETWEEN: Kernel = Kernel::of_call(
    "units_between",
    |_| nullable(DataType::Int64),
    |call| on_arrays(&call, |args| units_between(&args[0], &args[1], &args[2])),
);

/// `(end, start)`, both in microseconds.
pub(crate) const MONTHS_BETWEEN: Kernel = Kernel::of_call(
    "months_between",
    |_| nullable(DataType::Float64),
    |call| on_arrays(&call, |args| months_between(&args[0], &args[1])),
);

/// `(year, month, day, hour, minute, seconds)`
pub(crate) const OF_PARTS: Kernel = Kernel::of_conversion(
    "make_timestamp",
    |_| nullable(TIMESTAMP),
    |call| on_arrays(&call, of_parts),
);

fn too_long() -> ArrowError {
    ArrowError::ArithmeticOverflow("an interval is out of range".into())
}

/// An integer multiplies each of the three parts exactly.
pub(crate) fn multiply(spans: &ArrayRef, factors: &ArrayRef) -> Result<ArrayRef> {
    if !factors.data_type().is_integer() {
        return scale(spans, factors, |part, factor| Ok(part * factor));
    }
    let product = |span: IntervalMonthDayNano, factor: i64| {
        let small = |part: i32| i32::try_from(i64::from(part).checked_mul(factor)?).ok();
        Some(IntervalMonthDayNano::new(
            small(span.months)?,
            small(span.days)?,
            span.nanoseconds.checked_mul(factor)?,
        ))
    };
    let products: IntervalMonthDayNanoArray =
        try_binary(&intervals(spans)?, &ticks(factors)?, |span, factor| {
            product(span, factor).ok_or_else(too_long)
        })?;
    Ok(Arc::new(products))
}

fn divide(spans: &ArrayRef, divisors: &ArrayRef) -> Result<ArrayRef> {
    scale(spans, divisors, |part, divisor| match divisor == 0.0 {
        true => Err(ArrowError::DivideByZero),
        false => Ok(part / divisor),
    })
}

/// As in PostgreSQL, a fraction of a month becomes days, and a fraction of a day becomes time.
fn scale(
    spans: &ArrayRef,
    numbers: &ArrayRef,
    operation: impl Fn(f64, f64) -> Result<f64, ArrowError>,
) -> Result<ArrayRef> {
    const DAY_MICROS: f64 = (DAY_SECONDS * MICROS) as f64;
    let numbers = cast(numbers, &DataType::Float64)?;
    let one = |span: IntervalMonthDayNano, number: f64| {
        let months = operation(span.months.into(), number)?;
        let days = operation(span.days.into(), number)?;
        let carried = (months.fract() * 30e6).round() / 1e6;
        let rest = ((days.fract() + carried.fract()) * DAY_MICROS).round();
        let days = days.trunc() + carried.trunc() + (rest / DAY_MICROS).trunc();
        let micros = operation(span.nanoseconds as f64 / 1e3, number)? + rest % DAY_MICROS;
        let fits = [months, days].iter().all(|part| part.abs() < 2f64.powi(31));
        let nanos = (micros.round() as i64).checked_mul(1000);
        let nanos = nanos.filter(|_| fits).ok_or_else(too_long)?;
        Ok(IntervalMonthDayNano::new(months as i32, days as i32, nanos))
    };
    let numbers = numbers.as_primitive::<Float64Type>();
    let scaled: IntervalMonthDayNanoArray = try_binary(&intervals(spans)?, numbers, one)?;
    Ok(Arc::new(scaled))
}

fn clock(micros: i64) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(micros)?.naive_utc())
}

fn month_number(time: NaiveDateTime) -> i32 {
    time.year() * 12 + time.month0() as i32
}

/// The most months that can be added to the earlier time without passing the later one.
fn whole_months(start: i64, end: i64) -> Option<i64> {
    if start > end {
        return Some(-whole_months(end, start)?);
    }
    let months = month_number(clock(end)?) - month_number(clock(start)?);
    Some(i64::from(months) - i64::from(add_months(start, months, MICROS)? > end))
}

fn units_between(units: &ArrayRef, starts: &ArrayRef, ends: &ArrayRef) -> Result<ArrayRef> {
    let (units, starts, ends) = (intervals(units)?, ticks(starts)?, ticks(ends)?);
    let count = |unit: IntervalMonthDayNano, start: i64, end: i64| match unit.months {
        0 => ((i128::from(end) - i128::from(start)) * 1000)
            .checked_div(length(unit))
            .and_then(|count| count.try_into().ok()),
        months => Some(whole_months(start, end)? / i64::from(months)),
    };
    let rows = units.iter().zip(&starts).zip(&ends);
    let counts = rows.map(|((unit, start), end)| Some(count(unit?, start?, end?)));
    collect_ticks(counts, &DataType::Int64)
}

/// The same day of two months, or the last of each, gives a whole number. Otherwise a month has 31 days.
fn months_between(ends: &ArrayRef, starts: &ArrayRef) -> Result<ArrayRef> {
    let months = |end: NaiveDateTime, start: NaiveDateTime| {
        let whole = f64::from(month_number(end) - month_number(start));
        let is_last = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
        if end.day() == start.day() || is_last(end) && is_last(start) {
            return whole;
        }
        let days = |time: NaiveDateTime| {
            f64::from(time.day()) + f64::from(time.num_seconds_from_midnight()) / DAY_SECONDS as f64
        };
        ((whole + (days(end) - days(start)) / 31.0) * 1e8).round() / 1e8
    };
    let (ends, starts) = (ticks(ends)?, ticks(starts)?);
    let rows = ends.iter().zip(&starts).map(|(end, start)| {
        let times = end.zip(start).map(|(end, start)| {
            (clock(end).zip(clock(start))).ok_or_else(|| out_of_range(&TIMESTAMP))
        });
        Ok(times.transpose()?.map(|(end, start)| months(end, start)))
    });
    Ok(Arc::new(rows.collect::<Result<Float64Array>>()?))
}

fn of_parts(args: &[ArrayRef]) -> Result<ArrayRef> {
    let whole = args[..5].iter().map(|part| cast(part, &DataType::Int64));
    let whole = whole.collect::<Result<Vec<_>>>()?;
    let seconds = cast(&args[5], &DataType::Float64)?;
    let one = |row: usize, seconds: f64| {
        let [year, month, day, hour, minute] =
            std::array::from_fn(|place| whole[place].as_primitive::<Int64Type>().value(row));
        let micros = || {
            let small = |part: i64| u32::try_from(part).ok();
            let date = NaiveDate::from_ymd_opt(year.try_into().ok()?, small(month)?, small(day)?)?;
            let start = date.and_hms_opt(small(hour)?, small(minute)?, 0)?.and_utc();
            let is_second = (0.0..=60.0).contains(&seconds);
            is_second.then(|| start.timestamp_micros() + (seconds * 1e6).round() as i64)
        };
        micros().ok_or_else(|| {
            exec_datafusion_err!(
                "there is no time {year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{seconds:02}"
            )
        })
    };
    let rows = seconds.as_primitive::<Float64Type>().iter().enumerate();
    let rows = rows.map(|(row, seconds)| {
        let seconds = seconds.filter(|_| whole.iter().all(|part| part.is_valid(row)));
        seconds.map(|seconds| one(row, seconds)).transpose()
    });
    let micros: Vec<_> = rows.collect::<Result<_>>()?;
    collect_ticks(
        micros.into_iter().map(|micros| micros.map(Some)),
        &TIMESTAMP,
    )
}
