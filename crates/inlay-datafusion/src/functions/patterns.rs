//! Other engines' patterns, as those that chrono and [`printf`](super::printf) know.

use std::sync::{Arc, LazyLock};

use chrono::format::{Item, StrftimeItems};
use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::common::plan_err;
use itertools::Itertools;
use regex::Regex;

use super::{text_field, texts};
use crate::Result;
use crate::semantics::kernel::{Kernel, map_values};

pub(super) static KERNELS: &[Kernel] = &[PRINTING, READING];

/// A pattern of DuckDB's `strftime`, as chrono's.
pub(super) const PRINTING: Kernel = Kernel::of_call("strftime_pattern", text_field, |call| {
    map_values(&call.args[0], |patterns| each(patterns, for_printing))
});

/// A pattern of DuckDB's `strptime`, as chrono's.
pub(super) const READING: Kernel = Kernel::of_call("strptime_pattern", text_field, |call| {
    map_values(&call.args[0], |patterns| each(patterns, for_reading))
});

fn each(patterns: &ArrayRef, translate: fn(&str) -> Result<String>) -> Result<ArrayRef> {
    let patterns = texts(patterns)?;
    let translated = patterns.iter().map(|one| one.map(translate).transpose());
    Ok(Arc::new(translated.collect::<Result<StringViewArray>>()?))
}

/// `%g`, `%f` and `%n` are milliseconds, microseconds and nanoseconds, as in DuckDB.
fn for_printing(pattern: &str) -> Result<String> {
    let parts = pattern
        .split("%%")
        .map(|part| (part.replace("%g", "%3f").replace("%f", "%6f")).replace("%n", "%9f"));
    let translated = parts.format("%%").to_string();
    if !pattern.contains('%') || StrftimeItems::new(&translated).contains(&Item::Error) {
        return plan_err!("'{pattern}' is not a pattern such as '%Y-%m-%d %H:%M:%S'");
    }
    Ok(translated)
}

/// After a point, a fraction may have any number of digits. An offset may lack its minutes, or be `Z`.
pub(super) fn for_reading(pattern: &str) -> Result<String> {
    let fractions = [".%3f", ".%6f", ".%9f"].into_iter();
    let pattern = fractions.fold(for_printing(pattern)?, |all, one| all.replace(one, "%.f"));
    Ok(pattern
        .split("%%")
        .map(|part| part.replace("%z", "%#z"))
        .join("%%"))
}

/// Whether a `%` pattern reads an instant, and not a local time.
pub(super) fn has_zone(pattern: &str) -> bool {
    let has = |part: &str| {
        ["%z", "%:z", "%#z", "%Z", "%s", "%+"]
            .iter()
            .any(|one| part.contains(one))
    };
    pattern.split("%%").any(has)
}

/// One of Java's patterns, as a `%` pattern that reads the same texts.
pub(super) fn of_java(pattern: &str) -> Result<String> {
    let (mut translated, mut is_quoted) = (String::new(), false);
    for (count, letter) in pattern.chars().dedup_with_count() {
        let specifier = match (letter, count) {
            ('\'', _) => {
                translated.push_str(&"'".repeat(count / 2));
                is_quoted ^= count % 2 == 1;
                continue;
            }
            ('%', _) => &"%%".repeat(count),
            _ if is_quoted || !letter.is_ascii_alphabetic() => &letter.to_string().repeat(count),
            ('y' | 'u', 2) => "%y",
            ('y' | 'u', _) => "%Y",
            ('M' | 'L', ..=2) => "%m",
            ('M' | 'L', 3) => "%b",
            ('M' | 'L', 4) => "%B",
            ('d', ..=2) => "%d",
            ('D', ..=3) => "%j",
            ('E', ..=4) => "%A",
            ('H', ..=2) => "%H",
            ('h', ..=2) => "%I",
            ('a', 1) => "%p",
            ('m', ..=2) => "%M",
            ('s', ..=2) => "%S",
            ('S', _) if translated.ends_with('.') => {
                translated.pop();
                "%.f"
            }
            ('S', 3 | 6 | 9) => &format!("%{count}f"),
            ('X' | 'x' | 'Z', ..=3) => "%#z",
            _ => {
                let part = letter.to_string().repeat(count);
                return plan_err!("the part {part} of the pattern '{pattern}' cannot be parsed");
            }
        };
        translated.push_str(specifier);
    }
    if is_quoted || !translated.contains('%') {
        return plan_err!("'{pattern}' is not a pattern such as 'yyyy-MM-dd HH:mm:ss'");
    }
    Ok(translated)
}

/// One of MySQL's patterns, as chrono's. They differ in a few letters.
pub(super) fn of_mysql(pattern: &str) -> Result<String> {
    let (mut translated, mut letters) = (String::new(), pattern.chars());
    while let Some(next) = letters.next() {
        translated.push(next);
        if next == '%' {
            translated.push(match letters.next() {
                Some('i') => 'M',
                Some('s') => 'S',
                Some('M') => 'B',
                Some('W') => 'A',
                Some('c') => 'm',
                Some('h') => 'I',
                Some(same) if "%abdefHIjklmprSTYy".contains(same) => same,
                _ => return plan_err!("the pattern '{pattern}' has a % that cannot be parsed"),
            });
        }
    }
    for_reading(&translated)
}

/// A pattern of DuckDB's `format` as one of `printf`. `None` if it has no `{}`, and so already is one.
pub(super) fn of_braces(pattern: &str) -> Result<Option<String>> {
    static PARTS: LazyLock<Result<[Regex; 2], regex::Error>> = LazyLock::new(|| {
        Ok([
            Regex::new(r"\{\{|\}\}|%|\{(\d{0,3})(?::([^{}]*))?\}")?,
            Regex::new(r"^([<>]?)([+ ]?0?)(\d{0,3})(,?)(\.\d{1,2})?([dfeEsxXo]?)$")?,
        ])
    });
    let [parts, style] = PARTS.as_ref().map_err(super::regexes::invalid)?;
    if !(parts.captures_iter(pattern)).any(|part| part.get(1).is_some()) {
        return Ok(None);
    }
    let (mut translated, mut done) = (String::new(), 0);
    for part in parts.captures_iter(pattern) {
        let whole = part.get_match();
        translated.push_str(&pattern[done..whole.start()]);
        done = whole.end();
        let Some(place) = part.get(1) else {
            translated.push_str(match whole.as_str() {
                "%" => "%%",
                braces => &braces[1..],
            });
            continue;
        };
        let Some(style) = style.captures(part.get(2).map_or("", |style| style.as_str())) else {
            return plan_err!(
                "format does not know {}; printf has more forms",
                whole.as_str()
            );
        };
        let [side, flags, width, comma, digits, kind] =
            std::array::from_fn(|group| style.get(group + 1).map_or("", |found| found.as_str()));
        let place =
            (place.as_str().parse::<usize>()).map_or(String::new(), |n| format!("{}$", n + 1));
        let side = if side == "<" { "-" } else { "" };
        let kind = match kind {
            "" if !flags.is_empty() || !comma.is_empty() => "d",
            "" => "s",
            given => given,
        };
        translated.push_str(&format!(
            "%{place}{side}{flags}{comma}{width}{digits}{kind}"
        ));
    }
    Ok(Some(translated + &pattern[done..]))
}
