//! Instants as wall clocks, and back.

use std::sync::Arc;

use chrono::{DateTime, Datelike, LocalResult, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, StringViewArray,
};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datafusion::common::{DataFusionError, exec_datafusion_err, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, lit};
use inlay_iceberg::types::UTC;

use crate::Result;
use crate::semantics::types::map_children;

pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(super) const SECOND_NANOS: i64 = 1_000_000_000;
pub(super) const DAY_SECONDS: i64 = 86_400;

/// A zone of the IANA database, or a fixed offset.
///
/// Its methods count in ticks since 1970, of which there are `rate` in a second. They give `None`
/// for a time that is out of range.
#[derive(Debug, Clone)]
pub(crate) struct Zone {
    name: Arc<str>,
    rules: Tz,
}

impl Zone {
    pub(crate) fn named(name: &str) -> Result<Self> {
        let name = if is_utc(name) && name != UTC {
            "UTC"
        } else {
            name
        };
        let rules = name.parse().map_err(|_| {
            plan_datafusion_err!(
                "there is no time zone '{name}'; give a name such as 'Europe/Oslo', or an offset such as '+02:00'"
            )
        })?;
        let name = name.into();
        Ok(Self { name, rules })
    }

    /// The zone that `SET TimeZone` chose, if any.
    pub(crate) fn of_session(options: &ConfigOptions) -> Result<Option<Self>> {
        let name = options.execution.time_zone.as_deref();
        name.map(Self::named).transpose()
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The zone as the argument of a function.
    pub(super) fn literal(&self) -> Expr {
        lit(self.name())
    }

    /// What the clocks of the zone show at an instant.
    pub(crate) fn clock(&self, instant: i64, rate: i64) -> Option<i64> {
        let utc = DateTime::from_timestamp(instant.div_euclid(rate), 0)?.naive_utc();
        let offset = self
            .rules
            .offset_from_utc_datetime(&within_rules(utc)?)
            .fix();
        instant.checked_add(i64::from(offset.local_minus_utc()) * rate)
    }

    /// The instant at which the clocks of the zone show a time. As in PostgreSQL, a time that they
    /// show twice is the later one, and a time that they skip has the offset from before the gap.
    pub(crate) fn instant(&self, clock: i64, rate: i64) -> Option<i64> {
        let local = within_rules(DateTime::from_timestamp(clock.div_euclid(rate), 0)?.naive_utc())?;
        let offset = match self.rules.offset_from_local_datetime(&local) {
            LocalResult::Single(offset) | LocalResult::Ambiguous(_, offset) => offset,
            LocalResult::None => self
                .rules
                .offset_from_utc_datetime(&local.checked_sub_signed(TimeDelta::days(1))?),
        };
        clock.checked_sub(i64::from(offset.fix().local_minus_utc()) * rate)
    }

    /// Casts values that are not nested, with this zone between instants and all that has no zone.
    /// With `safe`, a text that is no time becomes NULL.
    pub(crate) fn cast(&self, values: &ArrayRef, to: &DataType, safe: bool) -> Result<ArrayRef> {
        let options = CastOptions {
            safe,
            ..CastOptions::default()
        };
        let from = values.data_type();
        let prepared = match (from, to) {
            (text, DataType::Date32) if text.is_string() => without_offsets(values)?,
            (text, DataType::Timestamp(unit, None)) if text.is_string() => {
                let instants = DataType::Timestamp(*unit, Some(UTC.into()));
                let instants = cast_with_options(values, &instants, &options)?;
                let texts = cast(values, &DataType::Utf8View)?;
                let offsets = BooleanArray::from_unary(texts.as_string_view(), has_offset);
                let in_zone = self.cast(&instants, to, safe)?;
                zip(&offsets, &in_zone, &cast(&instants, to)?)?
            }
            _ if !crosses_zones(from, to) => values.clone(),
            (_, text) if text.is_string() => cast(values, &self.relabel(from))?,
            (DataType::Timestamp(unit, Some(_)), _) => {
                let (clocks, rate) = (DataType::Timestamp(*unit, None), rate(from));
                map_ticks(values, &clocks, |instant| self.clock(instant, rate))?
            }
            (_, DataType::Timestamp(unit, _)) => {
                let clocks = DataType::Timestamp(*unit, None);
                let clocks = ticks(&cast_with_options(values, &clocks, &options)?)?;
                let texts = from.is_string().then(|| cast(values, &DataType::Utf8View));
                let (texts, rate) = (texts.transpose()?, rate(to));
                let instants = clocks.iter().enumerate().map(|(row, clock)| {
                    clock.map(|clock| match &texts {
                        Some(texts) if has_offset(texts.as_string_view().value(row)) => Some(clock),
                        _ => self.instant(clock, rate),
                    })
                });
                collect_ticks(instants, to)?
            }
            _ => values.clone(),
        };
        Ok(cast_with_options(&prepared, to, &options)?)
    }

    /// A type in which every instant, at any depth, has this zone as its label.
    pub(super) fn relabel(&self, of: &DataType) -> DataType {
        let inner = |field: &Field| (field.clone()).with_data_type(self.relabel(field.data_type()));
        match of {
            DataType::Timestamp(unit, Some(_)) => {
                DataType::Timestamp(*unit, Some(self.name.clone()))
            }
            other => map_children(other, inner),
        }
    }

    /// Whether Arrow, which goes by labels, would treat the instants in a type differently.
    pub(super) fn matters_to(&self, of: &DataType) -> bool {
        holds(of, &|part| {
            label(part).is_some_and(|label| !(is_utc(label) && is_utc(&self.name)))
        })
    }
}

/// Arrow's rules for daylight saving end with 2099. A later day has the offsets of the same day of
/// the year, and of the week, before then.
fn within_rules(time: NaiveDateTime) -> Option<NaiveDateTime> {
    const LAST_YEAR: i32 = 2099;
    if time.year() <= LAST_YEAR {
        return Some(time);
    }
    let earlier = (LAST_YEAR - 28..=LAST_YEAR).filter_map(|year| time.with_year(year));
    earlier
        .rev()
        .find(|other| other.weekday() == time.weekday())
}

/// Whether a type, or one within it, passes a test.
pub(super) fn holds(of: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    match of {
        DataType::List(inner) | DataType::LargeList(inner) | DataType::Map(inner, _) => {
            holds(inner.data_type(), test)
        }
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), test)),
        _ => test(of),
    }
}

/// Whether a cast goes between an instant and a wall clock, a date, a time or a text.
pub(super) fn crosses_zones(from: &DataType, to: &DataType) -> bool {
    let is_local = |of: &DataType| label(of).is_none() && (of.is_temporal() || of.is_string());
    label(from).is_some() && is_local(to) || is_local(from) && label(to).is_some()
}

/// Cuts each timestamp that has an offset down to its date. Arrow would give the date in UTC.
pub(crate) fn without_offsets(texts: &ArrayRef) -> Result<ArrayRef> {
    let texts = cast(texts, &DataType::Utf8View)?;
    let dates = texts.as_string_view().iter().map(|text| {
        let is_instant = |text: &&str| has_offset(text) && string_to_datetime(&Utc, text).is_ok();
        text.filter(is_instant)
            .and_then(|text| text.get(.."YYYY-MM-DD".len()))
            .or(text)
    });
    Ok(Arc::new(dates.collect::<StringViewArray>()))
}

/// The zone in the type of an instant.
pub(super) fn label(of: &DataType) -> Option<&str> {
    match of {
        DataType::Timestamp(_, zone) => zone.as_deref(),
        _ => None,
    }
}

pub(super) fn is_utc(name: &str) -> bool {
    let names = [UTC, "+00", "UTC", "Etc/UTC", "GMT", "Z"];
    names.iter().any(|utc| utc.eq_ignore_ascii_case(name))
}

/// Whether a timestamp in ISO 8601 ends in an offset or a zone.
pub(super) fn has_offset(text: &str) -> bool {
    let mut time = text.bytes().skip("YYYY-MM-DDT".len());
    time.any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.' | b' '))
}

/// The ticks in a second, for a type of timestamps or durations.
pub(super) fn rate(of: &DataType) -> i64 {
    match of {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => match unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => SECOND_NANOS,
        },
        _ => 1,
    }
}

/// A cast that fails rather than gives NULL.
pub(crate) fn cast(values: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let options = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(cast_with_options(values, to, &options)?)
}

pub(super) fn ticks(values: &dyn Array) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive().clone())
}

/// Changes each timestamp that is not NULL. `None` means that the result is out of range.
pub(super) fn map_ticks(
    values: &dyn Array,
    to: &DataType,
    change: impl Fn(i64) -> Option<i64>,
) -> Result<ArrayRef> {
    let checked = |ticks| change(ticks).ok_or_else(|| out_of_range(to));
    cast(&ticks(values)?.try_unary::<_, Int64Type, _>(checked)?, to)
}

/// Makes timestamps of ticks. The outer `None` is NULL, and the inner one is out of range.
pub(super) fn collect_ticks(
    rows: impl Iterator<Item = Option<Option<i64>>>,
    to: &DataType,
) -> Result<ArrayRef> {
    let checked = |ticks: Option<i64>| ticks.ok_or_else(|| out_of_range(to));
    let rows = rows.map(|row| row.map(checked).transpose());
    cast(&rows.collect::<Result<Int64Array>>()?, to)
}

pub(super) fn out_of_range(of: &DataType) -> DataFusionError {
    match of {
        DataType::Timestamp(TimeUnit::Nanosecond, _) => exec_datafusion_err!(
            "a timestamp is out of the range of nanoseconds, which is 1677 to 2262; a cast to TIMESTAMP and to_timestamp_micros have no such limit"
        ),
        _ => exec_datafusion_err!("a timestamp is out of range"),
    }
}
