//! Dates, timestamps and intervals.
//!
//! No function here reads the session's zone. Each stands for casts and calls that already do.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::datetime::{self, expr_fn::date_part, expr_fn::date_trunc};
use datafusion::functions::math;
use datafusion::logical_expr::{Expr, cast, lit, try_cast};
use datafusion_spark::function::datetime::next_day;
use inlay_iceberg::types::UTC;

use super::patterns::{self, PRINTING, READING};
use crate::Result;
use crate::semantics::TRY;
use crate::semantics::expansion::{Call, Definition, define};
use crate::semantics::time::units::{MONTHS_BETWEEN, OF_PARTS, TIMES, UNITS_BETWEEN, Unit};
use crate::semantics::time::{
    self, TIMESTAMP, Zone, at_zone, is_span, java_format, parsed_in_utc, postgres_format,
};

pub(super) static DEFINITIONS: &[Definition] = &[
    define(
        "year quarter month week day hour minute second",
        "time",
        "That part of a date, a time, a timestamp or an interval, as extract gives it.",
        |call| part(call, call.name),
    ),
    define(
        "millisecond microsecond",
        "time",
        "The milliseconds or microseconds since the start of the minute.",
        |call| part(call, call.name),
    ),
    define(
        "dayofmonth day_of_month",
        "time",
        "The day of the month.",
        |call| part(call, "day"),
    ),
    define(
        "dayofyear day_of_year",
        "time",
        "The day of the year, from 1.",
        |call| part(call, "doy"),
    ),
    define(
        "dayofweek",
        "time",
        "The day of the week, from 0 for Sunday to 6.",
        |call| part(call, "dow"),
    ),
    define(
        "isodow day_of_week dayofweekiso",
        "time",
        "The day of the week, from 1 for Monday to 7.",
        |call| part(call, "isodow"),
    ),
    define(
        "weekofyear week_of_year weekiso",
        "time",
        "The ISO week, from 1 to 53.",
        |call| part(call, "week"),
    ),
    define(
        "isoyear year_of_week yearofweekiso",
        "time",
        "The year that the ISO week belongs to.",
        |call| part(call, "isoyear"),
    ),
    define("decade", "time", "The year, divided by 10.", |call| {
        Ok(part(call, "year")? / lit(10))
    }),
    define(
        "century",
        "time",
        "The century, of which the 21st began in 2001.",
        |call| Ok((date_part(lit("year"), moment(call, 0)?) + lit(99)) / lit(100)),
    ),
    define(
        "dayname",
        "time",
        "The full English name of the day.",
        |call| name(call, "%A"),
    ),
    define(
        "monthname",
        "time",
        "The full English name of the month.",
        |call| name(call, "%B"),
    ),
    define("date", "time", "The value cast to DATE.", |call| {
        date(call, 0)
    }),
    define(
        "timestamp",
        "time",
        "The value cast to TIMESTAMP.",
        |call| clock(call, 0),
    ),
    define(
        "last_day last_day_of_month",
        "time",
        "The last day of the month.",
        |call| {
            let to_last = IntervalMonthDayNano::new(1, -1, 0);
            let first = cast(date_trunc(lit("month"), clock(call, 0)?), DataType::Date32);
            Ok(first + lit(ScalarValue::IntervalMonthDayNano(Some(to_last))))
        },
    ),
    define(
        "trunc",
        "date, unit | number [, digits]",
        "The first day of the year, quarter, month or week. For a number, it cuts digits off.",
        |call| match call.literal(1).and_then(Unit::named) {
            Some(unit) => Ok(cast(
                date_trunc(lit(unit.name), clock(call, 0)?),
                DataType::Date32,
            )),
            None => Ok(math::trunc().call(call.args.to_vec())),
        },
    ),
    define(
        "next_day",
        "time, weekday",
        "The first later date that is such a day, as 'Mon' or 'Monday'. It is NULL for any other name.",
        |call| Ok(next_day().call(vec![date(call, 0)?, cast(call.text(1)?, DataType::Utf8)])),
    ),
    define(
        "time_bucket",
        "interval, time",
        "The start of the interval that the time is in. They count from Monday 3 January 2000, and months from 1 January.",
        bucket,
    ),
    define(
        "date_add dateadd timestampadd",
        "unit, count, time | time, amount",
        "The time plus so many units. With two arguments, a date plus days, or a time plus an interval.",
        |call| match call.has(2) {
            true => plus_units(call, 2, unit(call)?, call.integer(1)?),
            false => shifted(call, |time, by| time + by),
        },
    ),
    define(
        "date_sub",
        "time, amount | unit, start, end",
        "A date minus days, or a time minus an interval. With a unit and two times, the whole units between them.",
        |call| match call.has(2) {
            true => whole_units(call),
            false => shifted(call, |time, by| time - by),
        },
    ),
    define(
        "add_months",
        "time, months",
        "The time so many months later, on the last day of a month that is too short.",
        |call| plus_units(call, 0, unit_named("month")?, call.integer(1)?),
    ),
    define(
        "date_diff datediff",
        "unit, start, end | end, start",
        "How many boundaries of the unit lie between two times. With two arguments, the days from the second to the first.",
        |call| match call.has(2) {
            true => boundaries(call),
            false => Ok(date(call, 0)? - date(call, 1)?),
        },
    ),
    define(
        "timestampdiff",
        "unit, start, end",
        "The whole units between two times.",
        whole_units,
    ),
    define(
        "months_between",
        "end, start",
        "The months from the second time to the first, with a fraction in 31sts.",
        |call| Ok(MONTHS_BETWEEN.call([clock(call, 0)?, clock(call, 1)?])),
    ),
    define(
        "to_years to_months to_weeks to_days to_hours to_minutes to_seconds to_milliseconds to_microseconds",
        "count",
        "An interval of so many units.",
        |call| Ok(TIMES.call([unit_named(&call.name[3..])?.interval(), call.number(0)?])),
    ),
    define(
        "make_interval",
        "years [, months, weeks, days, hours, minutes, seconds]",
        "An interval of these parts.",
        |call| {
            let names = ["year", "month", "week", "day", "hour", "minute", "second"];
            let term = |place: usize| -> Result<Expr> {
                Ok(TIMES.call([unit_named(names[place])?.interval(), call.number(place)?]))
            };
            (1..call.args.len()).try_fold(term(0)?, |sum, place| Ok(sum + term(place)?))
        },
    ),
    define(
        "date_from_parts",
        "year, month, day",
        "The date of these parts, as make_date.",
        |call| Ok(datetime::make_date().call(call.args.to_vec())),
    ),
    define(
        "make_timestamp timestamp_from_parts",
        "year, month, day, hour, minute, seconds | microseconds",
        "The TIMESTAMP of six parts. With one argument, that of the microseconds since 1970.",
        |call| match call.args.len() {
            1 => since_1970(call, TimeUnit::Microsecond, TIMESTAMP),
            _ => {
                let parts = (0..5)
                    .map(|place| call.integer(place))
                    .chain([call.number(5)]);
                Ok(OF_PARTS.call(parts.collect::<Result<Vec<_>>>()?))
            }
        },
    ),
    define(
        "epoch",
        "time",
        "The seconds since 1970, or those in an interval, as a DOUBLE.",
        |call| part(call, "epoch"),
    ),
    define(
        "epoch_ms",
        "time",
        "The milliseconds since 1970. Given such a number, its TIMESTAMP.",
        |call| match call.type_of(0).is_integer() {
            true => since_1970(call, TimeUnit::Millisecond, TIMESTAMP),
            false => Ok(ticks(
                cast(moment(call, 0)?, like(call, &[0])),
                "millisecond",
                1000,
            )),
        },
    ),
    define("epoch_us", "time", "The microseconds since 1970.", |call| {
        Ok(cast(
            cast(moment(call, 0)?, like(call, &[0])),
            DataType::Int64,
        ))
    }),
    define(
        "unix_timestamp to_unix_timestamp",
        "[time [, pattern]]",
        "The whole seconds from 1970 to now, to a time, or to a text in one of Java's patterns.",
        |call| {
            let time = match call.args.len() {
                0 => {
                    let now = datetime::now(&ConfigOptions::default()).call(Vec::new());
                    return Ok(cast(now, DataType::Int64) / lit(1_000_000_000i64));
                }
                1 => moment(call, 0)?,
                _ => parsed_as_java(call)?,
            };
            Ok(ticks(cast(time, instant()), "second", 1_000_000))
        },
    ),
    define(
        "unix_seconds unix_millis unix_micros",
        "time",
        "The whole seconds, milliseconds or microseconds from 1970 to an instant.",
        |call| {
            let time = cast(moment(call, 0)?, instant());
            Ok(match call.name {
                "unix_seconds" => ticks(time, "second", 1_000_000),
                "unix_millis" => ticks(time, "millisecond", 1000),
                _ => cast(time, DataType::Int64),
            })
        },
    ),
    define("unix_date", "time", "The days since 1970.", |call| {
        Ok(cast(date(call, 0)?, DataType::Int32))
    }),
    define(
        "date_from_unix_date",
        "days",
        "The date that is so many days after 1970.",
        |call| Ok(lit(ScalarValue::Date32(Some(0))) + call.integer(0)?),
    ),
    define(
        "timestamp_seconds timestamp_millis timestamp_micros",
        "count",
        "The TIMESTAMPTZ that is so many seconds, milliseconds or microseconds after 1970.",
        |call| match call.name {
            "timestamp_seconds" => since_1970(call, TimeUnit::Second, instant()),
            "timestamp_millis" => since_1970(call, TimeUnit::Millisecond, instant()),
            _ => since_1970(call, TimeUnit::Microsecond, instant()),
        },
    ),
    define(
        "timezone",
        "zone, time",
        "The time AT TIME ZONE the zone.",
        |call| {
            Ok(at_zone(
                cast(moment(call, 1)?, like(call, &[1])),
                &zone(call, 0)?,
            ))
        },
    ),
    define(
        "from_utc_timestamp",
        "time, zone",
        "The local time in the zone, of a time in UTC.",
        |call| {
            Ok(at_zone(
                instant_in(call, 0, &Zone::named(UTC)?)?,
                &zone(call, 1)?,
            ))
        },
    ),
    define(
        "to_utc_timestamp",
        "time, zone",
        "The time in UTC, of a local time in the zone.",
        |call| {
            Ok(at_zone(
                instant_in(call, 0, &zone(call, 1)?)?,
                &Zone::named(UTC)?,
            ))
        },
    ),
    define(
        "convert_timezone",
        "from, to, time | to, time",
        "The local time in the second zone, of a local time in the first. Without the first zone, the session's is taken.",
        |call| match call.has(2) {
            true => Ok(at_zone(
                instant_in(call, 2, &zone(call, 0)?)?,
                &zone(call, 1)?,
            )),
            false => Ok(at_zone(cast(moment(call, 1)?, instant()), &zone(call, 0)?)),
        },
    ),
    define(
        "strftime",
        "time, pattern",
        "The time as text, by a % pattern. The arguments may come in either order.",
        |call| {
            let is_swapped = call.type_of(0).is_string() && call.type_of(1).is_temporal();
            let (time, pattern) = if is_swapped { (1, 0) } else { (0, 1) };
            let time = cast(moment(call, time)?, like(call, &[time]));
            Ok(postgres_format().call(vec![time, PRINTING.call([call.text(pattern)?])]))
        },
    ),
    define(
        "format_datetime",
        "time, pattern",
        "The time as text, by one of Java's patterns, as date_format.",
        |call| Ok(java_format().call(vec![moment(call, 0)?, call.text(1)?])),
    ),
    define(
        "strptime",
        "text, pattern",
        "The TIMESTAMP in a text, by a % pattern. It is a TIMESTAMPTZ if a constant pattern has an offset.",
        strptime,
    ),
    define(
        "try_strptime",
        "text, pattern",
        "As strptime, but NULL if the text does not fit.",
        |call| Ok(TRY.call([strptime(call)?])),
    ),
    define(
        "parse_datetime",
        "text, pattern",
        "As strptime, by one of Java's patterns.",
        parsed_as_java,
    ),
    define(
        "date_parse",
        "text, pattern",
        "As strptime, by one of MySQL's patterns, in which %i is the minute.",
        |call| parsed(call, lit(patterns::of_mysql(call.constant(1)?)?), None),
    ),
    define(
        "from_iso8601_date",
        "text",
        "The text cast to DATE.",
        |call| date(call, 0),
    ),
    define(
        "from_iso8601_timestamp",
        "text",
        "The text cast to TIMESTAMPTZ.",
        |call| Ok(cast(call.text(0)?, instant())),
    ),
    define(
        "try_to_date",
        "text [, pattern]",
        "As to_date, but NULL if the text does not fit.",
        |call| match call.has(1) {
            true => Ok(TRY.call([datetime::to_date().call(with_pattern(call)?)])),
            false => Ok(try_cast(moment_or_text(call, 0)?, DataType::Date32)),
        },
    ),
    define(
        "try_to_timestamp",
        "text [, pattern]",
        "The TIMESTAMP in a text, by a pattern of to_timestamp, or NULL if the text does not fit.",
        |call| match call.has(1) {
            true => {
                let function = datetime::to_timestamp_micros(&ConfigOptions::default());
                Ok(TRY.call([function.call(with_pattern(call)?)]))
            }
            false => Ok(try_cast(moment_or_text(call, 0)?, TIMESTAMP)),
        },
    ),
];

fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

fn is_instant(of: &DataType) -> bool {
    matches!(of, DataType::Timestamp(_, Some(_)))
}

/// TIMESTAMPTZ if one of these arguments is one, and otherwise TIMESTAMP.
fn like(call: &Call<'_>, places: &[usize]) -> DataType {
    match places.iter().any(|&place| is_instant(call.type_of(place))) {
        true => instant(),
        false => TIMESTAMP,
    }
}

fn moment_or_text(call: &Call<'_>, place: usize) -> Result<Expr> {
    use DataType::{Date32, Date64, Timestamp};
    let fits = |of: &DataType| of.is_string() || matches!(of, Date32 | Date64 | Timestamp(..));
    call.typed(place, "a date or a timestamp", fits, TIMESTAMP)
}

/// An argument that is a date or a timestamp. A string is read as a TIMESTAMP.
fn moment(call: &Call<'_>, place: usize) -> Result<Expr> {
    match call.type_of(place).is_string() {
        true => clock(call, place),
        false => moment_or_text(call, place),
    }
}

/// An argument as the local time.
fn clock(call: &Call<'_>, place: usize) -> Result<Expr> {
    Ok(cast(moment_or_text(call, place)?, TIMESTAMP))
}

fn date(call: &Call<'_>, place: usize) -> Result<Expr> {
    Ok(cast(moment_or_text(call, place)?, DataType::Date32))
}

fn zone(call: &Call<'_>, place: usize) -> Result<Zone> {
    Zone::named(call.constant(place)?)
}

/// An argument as an instant. If it is none yet, it is a local time in `zone`.
fn instant_in(call: &Call<'_>, place: usize, zone: &Zone) -> Result<Expr> {
    Ok(match is_instant(call.type_of(place)) {
        true => cast(call.any(place), instant()),
        false => at_zone(clock(call, place)?, zone),
    })
}

fn part(call: &Call<'_>, name: &str) -> Result<Expr> {
    let time = match call.type_of(0).is_temporal() {
        true => call.any(0),
        false => moment(call, 0)?,
    };
    Ok(date_part(lit(name), time))
}

fn name(call: &Call<'_>, pattern: &str) -> Result<Expr> {
    Ok(postgres_format().call(vec![clock(call, 0)?, lit(pattern)]))
}

fn unit_named(name: &str) -> Result<Unit> {
    match Unit::named(name) {
        Some(unit) => Ok(unit),
        None => plan_err!(
            "there is no unit '{name}'. There are microsecond, millisecond, second, minute, hour, day, week, month, quarter, year"
        ),
    }
}

/// The unit that is the first argument.
fn unit(call: &Call<'_>) -> Result<Unit> {
    match call.literal(0) {
        Some(name) => unit_named(name),
        None => call.refuse(0, "must be a constant unit, such as 'day'"),
    }
}

/// A date stays one if the unit is a day or more.
fn plus_units(call: &Call<'_>, place: usize, unit: Unit, count: Expr) -> Result<Expr> {
    let sum =
        cast(moment(call, place)?, like(call, &[place])) + TIMES.call([unit.interval(), count]);
    Ok(match call.type_of(place) {
        DataType::Date32 if !unit.is_elapsed() => cast(sum, DataType::Date32),
        _ => sum,
    })
}

fn shifted(call: &Call<'_>, operation: fn(Expr, Expr) -> Expr) -> Result<Expr> {
    if is_span(call.type_of(1)) {
        return Ok(operation(moment(call, 0)?, call.any(1)));
    }
    let wanted = "a number of days or an interval";
    let days = match call.type_of(1).is_string() {
        true => call.integer(1)?,
        false => call.typed(1, wanted, DataType::is_integer, DataType::Int32)?,
    };
    Ok(operation(date(call, 0)?, days))
}

/// A date stays one, as in DuckDB.
fn bucket(call: &Call<'_>) -> Result<Expr> {
    let Some(ScalarValue::IntervalMonthDayNano(Some(stride))) = call.args[0].as_literal() else {
        return call.refuse(0, "must be a constant interval");
    };
    let origin = if stride.months == 0 {
        "2000-01-03"
    } else {
        "2000-01-01"
    };
    let args = vec![call.any(0), clock(call, 1)?, cast(lit(origin), TIMESTAMP)];
    let start = datetime::date_bin().call(args);
    Ok(match call.type_of(1) {
        DataType::Date32 => cast(start, DataType::Date32),
        _ => cast(start, like(call, &[1])),
    })
}

/// The second and third arguments, as the unit counts them: days and more are those of the local calendar.
fn ends(call: &Call<'_>, unit: Unit) -> Result<[Expr; 2]> {
    let of = match unit.is_elapsed() {
        true => like(call, &[1, 2]),
        false => TIMESTAMP,
    };
    let is_time = |place| {
        matches!(
            call.type_of(place),
            DataType::Time32(_) | DataType::Time64(_)
        )
    };
    let end = |place| -> Result<Expr> {
        let time = match is_time(1) && is_time(2) {
            true => lit(ScalarValue::Date32(Some(0))) + call.any(place),
            false => moment_or_text(call, place)?,
        };
        Ok(cast(time, of.clone()))
    };
    Ok([end(1)?, end(2)?])
}

fn whole_units(call: &Call<'_>) -> Result<Expr> {
    let unit = unit(call)?;
    let [start, end] = ends(call, unit)?;
    Ok(UNITS_BETWEEN.call([unit.interval(), start, end]))
}

/// A week is seven days here, as in DuckDB, Spark and Trino.
fn boundaries(call: &Call<'_>) -> Result<Expr> {
    let unit = unit(call)?;
    let step = if unit.name == "week" {
        "day"
    } else {
        unit.name
    };
    let [start, end] = ends(call, unit)?.map(|time| date_trunc(lit(step), time));
    Ok(UNITS_BETWEEN.call([unit.interval(), start, end]))
}

/// The whole units since 1970 of a timestamp in microseconds, rounded down.
fn ticks(time: Expr, unit: &str, micros: i64) -> Expr {
    cast(date_trunc(lit(unit), time), DataType::Int64) / lit(micros)
}

fn since_1970(call: &Call<'_>, unit: TimeUnit, to: DataType) -> Result<Expr> {
    let label = is_instant(&to).then(|| UTC.into());
    let steps = [DataType::Int64, DataType::Timestamp(unit, label), to];
    Ok(steps.into_iter().fold(call.integer(0)?, cast))
}

fn parsed(call: &Call<'_>, pattern: Expr, constant: Option<&str>) -> Result<Expr> {
    let of = match constant.is_some_and(patterns::has_zone) {
        true => instant(),
        false => TIMESTAMP,
    };
    Ok(parsed_in_utc(call.text(0)?, pattern, &of))
}

fn strptime(call: &Call<'_>) -> Result<Expr> {
    call.literal(1).map(patterns::for_reading).transpose()?;
    parsed(call, READING.call([call.text(1)?]), call.literal(1))
}

fn parsed_as_java(call: &Call<'_>) -> Result<Expr> {
    let pattern = patterns::of_java(call.constant(1)?)?;
    parsed(call, lit(&pattern), Some(&pattern))
}

/// The arguments of a `try_` function. A fault of its pattern must not pass for one of each text.
fn with_pattern(call: &Call<'_>) -> Result<Vec<Expr>> {
    if let Some(pattern) = call.literal(1).filter(|pattern| !pattern.contains('%')) {
        time::strptime(pattern)?;
    }
    Ok(vec![call.text(0)?, call.text(1)?])
}
