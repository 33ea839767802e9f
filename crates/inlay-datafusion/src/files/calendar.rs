//! The dates and times that Spark wrote in its legacy calendar, which is the Julian one before October 1582.
//!
//! Such a file has another number for each earlier day than Parquet and Avro give it.

use std::slice::Iter;
use std::sync::Arc;

use chrono::{Datelike, NaiveDate};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use datafusion::common::exec_err;

use crate::Result;

/// 15 October 1582, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// 1 January 1900. Before it, Spark's two calendars also differ in the offsets of time zones.
pub(super) const FIRST_PLAIN_DAY: i64 = -25_567;

/// What the metadata of a file says about its calendar.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Calendar {
    /// It holds for dates, and for times that have a zone. Those without were never in it.
    is_legacy: bool,
    is_int96_legacy: bool,
    is_utc: bool,
}

impl Calendar {
    /// `entry` looks up a key.
    pub(super) fn of<'a>(entry: impl Fn(&str) -> Option<&'a str>) -> Self {
        let entry = |key: &str| entry(&format!("org.apache.spark.{key}"));
        let mut numbers = entry("version")
            .into_iter()
            .flat_map(|text| text.split('.'));
        let mut number = || numbers.next()?.parse::<u32>().ok();
        let version = number().zip(number());
        let is_legacy = |key, since| entry(key).is_some() || version.is_some_and(|own| own < since);
        Self {
            is_legacy: is_legacy("legacyDateTime", (3, 0)),
            is_int96_legacy: is_legacy("legacyINT96", (3, 1)),
            is_utc: entry("timeZone")
                .is_none_or(|zone| ["UTC", "Etc/UTC", "GMT", "Z", "+00:00"].contains(&zone)),
        }
    }

    /// Whether the values of a column of dates or times are in the legacy calendar.
    pub(super) fn is_legacy(self, is_int96: bool) -> bool {
        if is_int96 {
            self.is_int96_legacy
        } else {
            self.is_legacy
        }
    }

    /// `are_int96` tells for the batch's columns that are not nested, and for those within the others.
    pub(super) fn rebased(self, batch: RecordBatch, are_int96: &[bool]) -> Result<RecordBatch> {
        if !self.is_legacy && !self.is_int96_legacy || batch.num_columns() == 0 {
            return Ok(batch);
        }
        let mut are_int96 = are_int96.iter();
        let columns = batch
            .columns()
            .iter()
            .map(|column| self.array(column, &mut are_int96));
        Ok(RecordBatch::try_new(
            batch.schema(),
            columns.collect::<Result<_>>()?,
        )?)
    }

    fn array(self, values: &ArrayRef, are_int96: &mut Iter<'_, bool>) -> Result<ArrayRef> {
        let is_int96 = !values.data_type().is_nested() && are_int96.next() == Some(&true);
        Ok(match values.data_type() {
            DataType::Date32 if self.is_legacy => {
                let days = values.as_primitive::<Date32Type>();
                Arc::new(days.unary::<_, Date32Type>(|day| gregorian(day.into()) as i32))
            }
            of_type @ DataType::Timestamp(
                unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond),
                zone,
            ) if self.is_legacy(is_int96) && (is_int96 || zone.is_some()) => {
                let day = if *unit == TimeUnit::Millisecond {
                    86_400_000
                } else {
                    86_400_000_000
                };
                let times = cast(values, &DataType::Int64)?;
                let times = times.as_primitive::<Int64Type>();
                if !self.is_utc
                    && times
                        .iter()
                        .flatten()
                        .any(|time| time < FIRST_PLAIN_DAY * day)
                {
                    return exec_err!(
                        "it has a time before 1900 in Spark's legacy calendar, whose meaning depends on Java's rules for its zone; \
                         have Spark write it with the rebase mode CORRECTED"
                    );
                }
                let moved = |time: i64| {
                    let days = time.div_euclid(day);
                    time.saturating_add((gregorian(days) - days).saturating_mul(day))
                };
                cast(&times.unary::<_, Int64Type>(moved), of_type)?
            }
            nested if nested.is_nested() => {
                let data = values.to_data();
                let children = (data.child_data().iter())
                    .map(|child| Ok(self.array(&make_array(child.clone()), are_int96)?.to_data()));
                let children = children.collect::<Result<_>>()?;
                make_array(data.into_builder().child_data(children).build()?)
            }
            _ => values.clone(),
        })
    }
}

/// The day that has the same year, month and day in the Gregorian calendar as this one in the Julian.
fn gregorian(day: i64) -> i64 {
    /// 1 March of the year 0 in the Julian calendar. From March on, a leap day is the last of its year.
    const START: i64 = -719_470;
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    let year = (4 * (day - START) + 3).div_euclid(1461);
    let since_march = day - START - (1461 * year).div_euclid(4);
    let march = i32::try_from(year)
        .ok()
        .and_then(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    march.map_or(day, |march| {
        i64::from(march.num_days_from_ce()) - 719_163 + since_march
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn days_keep_their_names() {
        // 1 January 1, 29 February 1000 (which only the Julian calendar has), 4 and 15 October 1582.
        let days = [-719_164, -354_221, -141_428, -141_427];
        assert_eq!(
            days.map(gregorian),
            [-719_162, -354_226, -141_438, -141_427]
        );
    }
}
