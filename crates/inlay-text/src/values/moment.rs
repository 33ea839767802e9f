//! Dates and times.

use chrono::format::{Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveDate, NaiveTime, Timelike};

use super::{Readings, Way};

const DAY_MICROS: i64 = 86_400_000_000;

/// With dots, the day comes first unless the user says otherwise. `%B` also takes a short name.
const CLEAR: [&str; 9] = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y-%m-%d",
    "%d.%m.%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
    "%a, %d %B %Y",
];
const DAY_FIRST: [&str; 2] = ["%d/%m/%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 2] = ["%m/%d/%Y", "%m-%d-%Y"];

/// What is also read once the user has given the order.
const IN_ORDER: [&[&str]; 2] = [
    &["%d/%m/%y", "%d-%m-%y", "%d.%m.%y", "%d-%B-%y", "%d %B %y"],
    &["%m.%d.%Y", "%m/%d/%y", "%m-%d-%y", "%m.%d.%y", "%d-%B-%y"],
];

/// What the user says about a file's dates. ISO 8601 is always read.
#[derive(Debug, Clone, Default)]
pub(crate) enum DateFormat {
    #[default]
    Any,
    Order(Way),
    Pattern(Vec<Item<'static>>),
}

impl DateFormat {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        Some(match text.to_lowercase().as_str() {
            "dmy" => Self::Order(Way::First),
            "mdy" => Self::Order(Way::Second),
            _ => {
                Self::Pattern(StrftimeItems::new(text).parse_to_owned().ok().filter(|_| {
                    text.contains('%') && !text.contains("%Z") && !text.contains("%s")
                })?)
            }
        })
    }

    pub(crate) fn order(&self) -> Option<Way> {
        if let Self::Order(way) = self {
            Some(*way)
        } else {
            None
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Moment {
    pub(crate) days: i32,
    /// In microseconds.
    pub(crate) time: Option<i64>,
    /// In seconds east of UTC.
    pub(crate) offset: Option<i32>,
}

impl Moment {
    /// With the day first, and with the month first.
    pub(crate) fn readings(text: &str, format: &DateFormat) -> Readings<Self> {
        if let DateFormat::Pattern(items) = format {
            let found = Self::by(items.iter().cloned(), text)
                .filter(|(year, _)| *year >= 100 || text.contains(&format!("{year:04}")));
            return [found.map(|(_, moment)| moment).or_else(|| Self::iso(text)); 2];
        }
        // `%Y` would take the 26 of 03/04/26 for a year, and so the 4000 of the account 4000.10.01.
        let by_any = |patterns: &[&str]| {
            let mut found = patterns
                .iter()
                .filter_map(|pattern| Self::by(StrftimeItems::new(pattern), text));
            found
                .find(|(year, _)| matches!(year, 1600..2300 | 9999))
                .map(|(_, moment)| moment)
        };
        if let Some(moment) = format
            .order()
            .and_then(|order| by_any(IN_ORDER[order as usize]))
        {
            return [Some(moment); 2];
        }
        let could_be =
            (8..60).contains(&text.len()) && text.bytes().filter(u8::is_ascii_digit).count() >= 5;
        if !could_be {
            return [None; 2];
        }
        if let Some(iso) = Self::iso(text) {
            return [Some(iso); 2];
        }
        match [by_any(&DAY_FIRST), by_any(&MONTH_FIRST)] {
            [None, None] => [by_any(&CLEAR); 2],
            either => either,
        }
    }

    /// `20260403`, which is a number unless a column's type says otherwise.
    pub(crate) fn compact(text: &str) -> Option<Self> {
        let date = NaiveDate::parse_from_str(text, "%Y%m%d")
            .ok()
            .filter(|_| text.len() == 8)?;
        Self::with_rest(date, "")
    }

    fn iso(text: &str) -> Option<Self> {
        let (date, rest) = text.split_at_checked(10)?;
        let [_, _, _, _, b'-', _, _, b'-', _, _] = date.as_bytes() else {
            return None;
        };
        let date = NaiveDate::from_ymd_opt(
            digits(&date[..4])? as i32,
            digits(&date[5..7])?,
            digits(&date[8..])?,
        )?;
        Self::with_rest(date, rest)
    }

    /// Also returns the year. A time may follow a pattern that has none.
    fn by<'a>(pattern: impl Iterator<Item = Item<'a>>, text: &str) -> Option<(i32, Self)> {
        let mut parsed = Parsed::new();
        let rest = parse_and_remainder(&mut parsed, text, pattern).ok()?;
        let date = parsed.to_naive_date().ok()?;
        let mut moment = Self::with_rest(date, rest)?;
        if parsed.hour_mod_12().is_some() {
            let _ = parsed.minute().is_none() && parsed.set_minute(0).is_ok();
            moment.time = Some(micros(
                parsed.to_naive_time().ok().filter(|_| rest.is_empty())?,
            ));
        }
        moment.offset = moment.offset.or(parsed.offset());
        Some((chrono::Datelike::year(&date), moment))
    }

    fn with_rest(date: NaiveDate, rest: &str) -> Option<Self> {
        let days = (date - NaiveDate::default()).num_days() as i32;
        if rest.is_empty() {
            return Some(Self {
                days,
                time: None,
                offset: None,
            });
        }
        let (time, zone) = clock(rest.strip_prefix(['T', 't', ' ', ','])?.trim_start())?;
        let offset = match zone.trim_start() {
            "" => None,
            "Z" | "z" | "UTC" | "GMT" => Some(0),
            zone => Some(offset(zone)?),
        };
        Some(Self {
            days,
            time: Some(time),
            offset,
        })
    }

    /// Since 1970, in UTC if it has an offset.
    pub(crate) fn micros(self) -> i64 {
        i64::from(self.days) * DAY_MICROS + self.time.unwrap_or(0)
            - i64::from(self.offset.unwrap_or(0)) * 1_000_000
    }
}

fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn micros(time: NaiveTime) -> i64 {
    i64::from(time.num_seconds_from_midnight()) * 1_000_000 + i64::from(time.nanosecond() / 1000)
}

/// In microseconds.
pub(crate) fn time_of_day(text: &str) -> Option<i64> {
    clock(text)
        .filter(|(_, rest)| rest.is_empty())
        .map(|(time, _)| time)
}

/// Reads `9:05`, `09:05:30.25` or `9:05 PM`, and returns what follows.
fn clock(text: &str) -> Option<(i64, &str)> {
    let (hour, rest) = text.split_once(':').filter(|(hour, _)| hour.len() <= 2)?;
    let (minute, mut rest) = rest.split_at_checked(2)?;
    let (mut hour, mut second, mut micro) = (digits(hour)?, 0, 0);
    if let Some(after) = rest.strip_prefix(':') {
        (second, rest) = (digits(after.get(..2)?)?, &after[2..]);
        if let Some(after) = rest.strip_prefix(['.', ',']) {
            let count = after.bytes().take_while(u8::is_ascii_digit).count();
            (micro, rest) = (
                digits(&after[..count.min(6)])? * 10u32.pow(6 - count.min(6) as u32),
                &after[count..],
            );
        }
    }
    if let Some((half, after)) = rest.trim_start().split_at_checked(2)
        && let Some(noon) = ["am", "pm"]
            .iter()
            .position(|word| half.eq_ignore_ascii_case(word))
    {
        (hour, rest) = (
            Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * noon as u32,
            after,
        );
    }
    Some((
        micros(NaiveTime::from_hms_micro_opt(
            hour,
            digits(minute)?,
            second,
            micro,
        )?),
        rest,
    ))
}

fn offset(zone: &str) -> Option<i32> {
    let (sign, rest) = zone.split_at_checked(1)?;
    let (hours, minutes) = rest.split_at_checked(2)?;
    let minutes = match minutes.strip_prefix(':').unwrap_or(minutes) {
        "" => 0,
        two => digits(two).filter(|minutes| two.len() == 2 && *minutes < 60)?,
    };
    let seconds = (digits(hours).filter(|hours| *hours < 24)? * 3600 + minutes * 60) as i32;
    [("+", seconds), ("-", -seconds)]
        .into_iter()
        .find(|(own, _)| *own == sign)
        .map(|(_, offset)| offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_has_a_reading_for_each_order() {
        let (april, march) = (Some("2026-04-03 00:00:00"), Some("2026-03-04 00:00:00"));
        for (text, expected) in [
            ("2026-04-03", [april; 2]),
            ("2026/4/3", [april; 2]),
            ("3.4.2026", [april; 2]),
            ("3 Apr 2026", [april; 2]),
            ("April 3, 2026", [april; 2]),
            ("03/04/2026", [april, march]),
            ("03-04-2026", [april, march]),
            ("4/13/2026 12:05 AM", [None, Some("2026-04-13 00:05:00")]),
            (
                "2026-04-03T05:30:00.1234567+0530",
                [Some("2026-04-03 00:00:00.123456"); 2],
            ),
            ("03/04/26", [None; 2]),
            ("2026-02-30", [None; 2]),
            ("2026-04-03 24:00", [None; 2]),
            ("2026-04-03 10:00 CET", [None; 2]),
        ] {
            let spelled = |moment: Moment| {
                Some(
                    chrono::DateTime::from_timestamp_micros(moment.micros())?
                        .naive_utc()
                        .to_string(),
                )
            };
            let found = Moment::readings(text, &DateFormat::Any).map(|moment| spelled(moment?));
            assert_eq!(
                found,
                expected.map(|text| text.map(str::to_owned)),
                "{text}"
            );
        }
    }
}
