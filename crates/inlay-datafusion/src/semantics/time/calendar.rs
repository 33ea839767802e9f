//! Adds intervals to timestamps and rounds them down, in their own unit and so in any year.
//!
//! DataFusion rounds in nanoseconds, and toward 1970 (datafusion#25815, #25498, #25430).

use chrono::{Datelike, Months, NaiveDate};
use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::datatypes::{Date32Type, IntervalMonthDayNano};
use datafusion::common::exec_err;

use super::spans::{intervals, length};
use super::zone::{DAY_SECONDS, SECOND_NANOS, Zone, collect_ticks, map_ticks, rate, ticks};
use crate::Result;

const DAY_NANOS: i64 = DAY_SECONDS * SECOND_NANOS;

pub(super) fn add(instants: &ArrayRef, spans: &ArrayRef, zone: &Zone) -> Result<ArrayRef> {
    let (of, spans) = (instants.data_type(), intervals(spans)?);
    let instants = ticks(instants)?;
    let sums = instants.iter().zip(&spans);
    let sums = sums.map(|(instant, span)| Some(add_one(instant?, span?, zone, rate(of))));
    collect_ticks(sums, of)
}

/// Months and days move the wall clock of the zone. The rest is time that passes.
pub(super) fn add_one(
    mut instant: i64,
    span: IntervalMonthDayNano,
    zone: &Zone,
    rate: i64,
) -> Option<i64> {
    if span.months != 0 {
        let clock = add_months(zone.clock(instant, rate)?, span.months, rate)?;
        instant = zone.instant(clock, rate)?;
    }
    if span.days != 0 {
        let days = i64::from(span.days).checked_mul(DAY_SECONDS * rate)?;
        instant = zone.instant(zone.clock(instant, rate)?.checked_add(days)?, rate)?;
    }
    instant.checked_add(span.nanoseconds / (SECOND_NANOS / rate))
}

/// `date_trunc`. With a zone, the values are instants and the units are those of its clocks.
pub(super) fn truncate(unit: &str, values: &ArrayRef, zone: Option<Zone>) -> Result<ArrayRef> {
    let (months, nanos) = match unit.to_lowercase().as_str() {
        "microsecond" => (0, 1000),
        "millisecond" => (0, 1_000_000),
        "second" => (0, SECOND_NANOS),
        "minute" => (0, 60 * SECOND_NANOS),
        "hour" => (0, 3600 * SECOND_NANOS),
        "day" => (0, DAY_NANOS),
        "week" => (0, 7 * DAY_NANOS),
        "month" => (1, 0),
        "quarter" => (3, 0),
        "year" => (12, 0),
        _ => {
            return exec_err!(
                "date_trunc has no unit '{unit}'. There are microsecond, millisecond, second, minute, hour, day, week, month, quarter, year"
            );
        }
    };
    let rate = rate(values.data_type());
    let step = (nanos / (SECOND_NANOS / rate)).max(1);
    let monday = 4 * DAY_SECONDS * rate;
    let floor = |clock: i64| match months {
        0 => clock.checked_sub(clock.checked_sub(monday)?.rem_euclid(step)),
        _ => {
            let date = date(clock, rate)?;
            let month = date.month() - date.month0() % months;
            midnight(NaiveDate::from_ymd_opt(date.year(), month, 1)?, rate)
        }
    };
    let is_days = nanos % DAY_NANOS == 0;
    map_ticks(values, values.data_type(), |value| {
        on_clock(value, zone.as_ref(), rate, is_days, floor)
    })
}

/// `date_bin`. Origins have the type of the values, or the type NULL if none was given.
///
/// From an origin, a stride without months is a fixed time, as in PostgreSQL. Other bins follow
/// the clocks of the zone.
pub(super) fn bin(
    strides: &ArrayRef,
    values: &ArrayRef,
    origins: &ArrayRef,
    zone: Option<Zone>,
) -> Result<ArrayRef> {
    let (of, strides) = (values.data_type(), intervals(strides)?);
    let is_usable = |stride: IntervalMonthDayNano| {
        length(stride) > 0 && (stride.months == 0 || (stride.days, stride.nanoseconds) == (0, 0))
    };
    if !strides.iter().flatten().all(is_usable) {
        return exec_err!("the stride of date_bin must be positive, and not mix months with less");
    }
    let (has_origin, rate) = (!origins.data_type().is_null(), rate(of));
    let tick = i128::from(SECOND_NANOS / rate);
    let bin = |stride: IntervalMonthDayNano, value: i64, origin: Option<i64>| {
        let zone = zone.as_ref().filter(|_| stride.months != 0 || !has_origin);
        let origin = match (origin, zone) {
            (Some(origin), Some(zone)) => zone.clock(origin, rate)?,
            _ => origin.unwrap_or(0),
        };
        on_clock(value, zone, rate, stride.nanoseconds == 0, |clock| {
            if stride.months != 0 {
                return bin_of_months(clock, origin, stride.months, rate);
            }
            let past = ((i128::from(clock) - i128::from(origin)) * tick).rem_euclid(length(stride));
            clock.checked_sub(i64::try_from((past + tick - 1) / tick).ok()?)
        })
    };
    let (values, origins) = (ticks(values)?, ticks(origins)?);
    let rows = strides.iter().zip(&values).zip(&origins);
    let rows = rows.map(|((stride, value), origin)| {
        let origin = if has_origin { Some(origin?) } else { None };
        Some(bin(stride?, value?, origin))
    });
    collect_ticks(rows, of)
}

fn bin_of_months(clock: i64, origin: i64, stride: i32, rate: i64) -> Option<i64> {
    let month = |clock| date(clock, rate).map(|date| date.year() * 12 + date.month0() as i32);
    let months = (month(clock)? - month(origin)?).div_euclid(stride) * stride;
    let start = add_months(origin, months, rate).filter(|start| *start <= clock);
    start.or_else(|| add_months(origin, months.checked_sub(stride)?, rate))
}

/// Rounds an instant down on the clocks of a zone. Less than a day keeps the instant's offset,
/// so the two hours that look alike in autumn stay apart.
fn on_clock(
    instant: i64,
    zone: Option<&Zone>,
    rate: i64,
    is_days: bool,
    floor: impl Fn(i64) -> Option<i64>,
) -> Option<i64> {
    let Some(zone) = zone else {
        return floor(instant);
    };
    let clock = zone.clock(instant, rate)?;
    match is_days {
        true => zone.instant(floor(clock)?, rate),
        false => instant.checked_sub(clock - floor(clock)?),
    }
}

pub(super) fn add_months(clock: i64, months: i32, rate: i64) -> Option<i64> {
    let (date, count) = (date(clock, rate)?, Months::new(months.unsigned_abs()));
    let moved = match months < 0 {
        true => date.checked_sub_months(count),
        false => date.checked_add_months(count),
    };
    midnight(moved?, rate)?.checked_add(clock.rem_euclid(DAY_SECONDS * rate))
}

fn date(clock: i64, rate: i64) -> Option<NaiveDate> {
    Date32Type::to_naive_date_opt(clock.div_euclid(DAY_SECONDS * rate).try_into().ok()?)
}

fn midnight(date: NaiveDate, rate: i64) -> Option<i64> {
    i64::from(Date32Type::from_naive_date(date)).checked_mul(DAY_SECONDS * rate)
}
