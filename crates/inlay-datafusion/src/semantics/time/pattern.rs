//! PostgreSQL's and Java's patterns for dates and times.

use chrono::{Datelike, NaiveDate, NaiveTime, Timelike};
use datafusion::common::exec_err;

use crate::Result;

/// One part of a pattern. A number is filled with zeros to its width, and a word with spaces.
#[derive(Debug, Clone, Copy)]
pub(super) enum Piece {
    Text(char),
    DateNumber(fn(NaiveDate) -> i64, usize),
    TimeNumber(fn(NaiveTime) -> i64, usize),
    /// That many digits of the fraction of a second.
    Fraction(usize),
    /// The name of the month or the day, or AM or PM, by its specifier in `strftime`.
    Word(&'static str, Case, usize),
    /// The English ending of the number before it.
    Ordinal(Case),
    Offset(Offset),
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Case {
    Upper,
    Lower,
    Title,
}

/// A way to write the offset from UTC.
#[derive(Debug, Clone, Copy)]
pub(super) struct Offset {
    /// What stands between hours and minutes.
    pub(super) separator: &'static str,
    /// Whether the minutes are left out when they are zero.
    pub(super) is_short: bool,
    /// Whether UTC is `Z`.
    pub(super) has_z: bool,
}

use Piece::{DateNumber, Fraction, TimeNumber, Word};

const YEAR: fn(NaiveDate) -> i64 = |date| date.year().into();
const SHORT_YEAR: fn(NaiveDate) -> i64 = |date| date.year().rem_euclid(100).into();
const QUARTER: fn(NaiveDate) -> i64 = |date| (date.month0() / 3 + 1).into();
const MONTH: fn(NaiveDate) -> i64 = |date| date.month().into();
const DAY: fn(NaiveDate) -> i64 = |date| date.day().into();
const DAY_OF_YEAR: fn(NaiveDate) -> i64 = |date| date.ordinal().into();
const HOUR: fn(NaiveTime) -> i64 = |time| time.hour().into();
const HOUR_OF_12: fn(NaiveTime) -> i64 = |time| time.hour12().1.into();
const MINUTE: fn(NaiveTime) -> i64 = |time| time.minute().into();
const SECOND: fn(NaiveTime) -> i64 = |time| time.second().into();

const fn offset(separator: &'static str, is_short: bool, has_z: bool) -> Piece {
    Piece::Offset(Offset {
        separator,
        is_short,
        has_z,
    })
}

/// Each name, what it prints, and the specifier of `strptime` that reads it, if one does.
/// A name comes before those that it starts with.
#[rustfmt::skip]
const POSTGRES: &[(&str, Piece, &str)] = &[
    ("YYYY", DateNumber(YEAR, 4), "%Y"),
    ("YY", DateNumber(SHORT_YEAR, 2), "%y"),
    ("IYYY", DateNumber(|date| date.iso_week().year().into(), 4), ""),
    ("IW", DateNumber(|date| date.iso_week().week().into(), 2), ""),
    ("ID", DateNumber(|date| date.weekday().number_from_monday().into(), 1), ""),
    ("Q", DateNumber(QUARTER, 1), ""),
    ("MONTH", Word("%B", Case::Title, 9), "%B"),
    ("MON", Word("%b", Case::Title, 0), "%b"),
    ("MM", DateNumber(MONTH, 2), "%m"),
    ("WW", DateNumber(|date| (date.ordinal0() / 7 + 1).into(), 2), ""),
    ("W", DateNumber(|date| (date.day0() / 7 + 1).into(), 1), ""),
    ("DAY", Word("%A", Case::Title, 9), "%A"),
    ("DY", Word("%a", Case::Title, 0), "%a"),
    ("DDD", DateNumber(DAY_OF_YEAR, 3), "%j"),
    ("DD", DateNumber(DAY, 2), "%d"),
    ("D", DateNumber(|date| date.weekday().number_from_sunday().into(), 1), ""),
    ("HH24", TimeNumber(HOUR, 2), "%H"),
    ("HH12", TimeNumber(HOUR_OF_12, 2), "%I"),
    ("HH", TimeNumber(HOUR_OF_12, 2), "%I"),
    ("MI", TimeNumber(MINUTE, 2), "%M"),
    ("SSSSS", TimeNumber(|time| time.num_seconds_from_midnight().into(), 1), ""),
    ("SSSS", TimeNumber(|time| time.num_seconds_from_midnight().into(), 1), ""),
    ("SS", TimeNumber(SECOND, 2), "%S"),
    ("MS", Fraction(3), "%3f"),
    ("US", Fraction(6), "%6f"),
    ("FF1", Fraction(1), ""),
    ("FF2", Fraction(2), ""),
    ("FF3", Fraction(3), "%3f"),
    ("FF4", Fraction(4), ""),
    ("FF5", Fraction(5), ""),
    ("FF6", Fraction(6), "%6f"),
    ("AM", Word("%p", Case::Upper, 0), "%p"),
    ("PM", Word("%p", Case::Upper, 0), "%p"),
    ("TZH:TZM", offset(":", false, false), "%#z"),
    ("TZHTZM", offset("", false, false), "%#z"),
    ("OF", offset(":", true, false), "%#z"),
];

/// The pieces of one of PostgreSQL's patterns, for printing.
pub(super) fn postgres(pattern: &str) -> Result<Vec<Piece>> {
    let parts = postgres_parts(pattern)?.into_iter();
    Ok(parts.map(|(_, piece, _)| piece).collect())
}

/// The pattern of `strptime` that reads what one of PostgreSQL's does.
pub(crate) fn strptime(pattern: &str) -> Result<String> {
    let mut translated = String::new();
    for (name, piece, specifier) in postgres_parts(pattern)? {
        match piece {
            Piece::Text(text) => translated.push(text),
            // After a point, any number of digits is a fraction.
            Fraction(_) if translated.ends_with('.') => {
                translated.pop();
                translated.push_str("%.f");
            }
            _ if specifier.is_empty() => {
                return exec_err!("{name} in the pattern '{pattern}' cannot be read, only printed");
            }
            _ if translated.contains(specifier) => {
                return exec_err!("the pattern '{pattern}' has {name} twice; minutes are MI");
            }
            _ => translated.push_str(specifier),
        }
    }
    Ok(translated)
}

/// Like the rows of [`POSTGRES`], with each name as it is written.
fn postgres_parts(pattern: &str) -> Result<Vec<(&str, Piece, &'static str)>> {
    let (mut parts, mut rest) = (Vec::new(), pattern);
    let (mut is_quoted, mut is_filled) = (false, true);
    while let Some(first) = rest.chars().next() {
        let starts = |name: &str| {
            rest.get(..name.len())
                .filter(|it| it.eq_ignore_ascii_case(name))
        };
        let follows_number = matches!(parts.last(), Some((_, DateNumber(..) | TimeNumber(..), _)));
        let mut taken = first.len_utf8();
        if rest.starts_with("\\\"") {
            parts.push(("", Piece::Text('"'), ""));
            taken = 2;
        } else if first == '"' {
            is_quoted = !is_quoted;
        } else if is_quoted || !first.is_ascii_alphabetic() {
            parts.push(("", Piece::Text(first), ""));
        } else if starts("FM").is_some() {
            (is_filled, taken) = (false, 2);
        } else if let Some(written) = starts("TH").filter(|_| follows_number) {
            parts.push((written, Piece::Ordinal(case_of(written)), ""));
            taken = 2;
        } else {
            let mut names = POSTGRES.iter();
            let Some((written, piece, specifier)) =
                names.find_map(|&(name, piece, specifier)| Some((starts(name)?, piece, specifier)))
            else {
                return unknown(rest, pattern, '"');
            };
            let width = |width| if is_filled { width } else { 0 };
            let piece = match piece {
                DateNumber(number, own) => DateNumber(number, width(own)),
                TimeNumber(number, own) => TimeNumber(number, width(own)),
                Word(specifier, _, own) => Word(specifier, case_of(written), width(own)),
                other => other,
            };
            parts.push((written, piece, specifier));
            (is_filled, taken) = (true, written.len());
        }
        rest = &rest[taken..];
    }
    Ok(parts)
}

fn case_of(name: &str) -> Case {
    match name.as_bytes() {
        [b'a'..=b'z', ..] => Case::Lower,
        [_, b'a'..=b'z', ..] => Case::Title,
        _ => Case::Upper,
    }
}

/// The pieces of a pattern of Java's `DateTimeFormatter`.
pub(super) fn java(pattern: &str) -> Result<Vec<Piece>> {
    let (mut pieces, mut rest, mut is_quoted) = (Vec::new(), pattern, false);
    while let Some(letter) = rest.chars().next() {
        let mut taken = letter.len_utf8();
        if rest.starts_with("''") {
            pieces.push(Piece::Text('\''));
            taken = 2;
        } else if letter == '\'' {
            is_quoted = !is_quoted;
        } else if is_quoted || !(letter.is_ascii_alphabetic() || "[]".contains(letter)) {
            pieces.push(Piece::Text(letter));
        } else {
            taken = rest.len() - rest.trim_start_matches(letter).len();
            pieces.push(match (letter, taken) {
                ('y', 2) => DateNumber(SHORT_YEAR, 2),
                ('y', 1..=6) => DateNumber(YEAR, taken),
                ('Q' | 'q', 1..=2) => DateNumber(QUARTER, taken),
                ('M' | 'L', 1..=2) => DateNumber(MONTH, taken),
                ('M' | 'L', 3) => Word("%b", Case::Title, 0),
                ('M' | 'L', 4) => Word("%B", Case::Title, 0),
                ('d', 1..=2) => DateNumber(DAY, taken),
                ('D', 1..=3) => DateNumber(DAY_OF_YEAR, taken),
                ('E', 1..=3) => Word("%a", Case::Title, 0),
                ('E', 4) => Word("%A", Case::Title, 0),
                ('H', 1..=2) => TimeNumber(HOUR, taken),
                ('h', 1..=2) => TimeNumber(HOUR_OF_12, taken),
                ('k', 1..=2) => TimeNumber(|time| (HOUR(time) + 23) % 24 + 1, taken),
                ('K', 1..=2) => TimeNumber(|time| HOUR(time) % 12, taken),
                ('m', 1..=2) => TimeNumber(MINUTE, taken),
                ('s', 1..=2) => TimeNumber(SECOND, taken),
                ('S', 1..=9) => Fraction(taken),
                ('a', 1) => Word("%p", Case::Upper, 0),
                ('X' | 'x', 1..=2) => offset("", taken == 1, letter == 'X'),
                ('X' | 'x', 3) => offset(":", false, letter == 'X'),
                ('Z', 1..=3) => offset("", false, false),
                ('Z', 5) => offset(":", false, true),
                _ => return unknown(&rest[..taken], pattern, '\''),
            });
        }
        rest = &rest[taken..];
    }
    Ok(pieces)
}

fn unknown<T>(rest: &str, pattern: &str, quote: char) -> Result<T> {
    let letters = rest.split(|c: char| !c.is_ascii_alphabetic()).next();
    let letters = letters
        .filter(|letters| !letters.is_empty())
        .unwrap_or(rest);
    exec_err!(
        "{letters} in the pattern '{pattern}' is not supported; put text between {quote} and {quote}"
    )
}
