//! `printf`. That of `datafusion-spark` prints the decimal 1.50 as 150, and takes no integer for `%f`.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, ArrayRef, StringViewArray, StringViewBuilder};
use datafusion::common::{exec_datafusion_err, exec_err};
use itertools::Itertools;
use regex::Regex;

use super::{regexes, text_field, texts};
use crate::Result;
use crate::semantics::kernel::{Kernel, on_arrays};

/// `(pattern, values...)`. The values are strings, since the text of a number has all its digits.
pub(super) const PRINTF: Kernel =
    Kernel::of_call("printf", text_field, |call| on_arrays(&call, print));

enum Piece<'a> {
    Text(&'a str),
    Value(Style<'a>),
}

/// What `%2$-8.2f` says.
struct Style<'a> {
    /// Which value it prints, from 0.
    place: usize,
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    kind: &'a str,
}

fn print(args: &[ArrayRef]) -> Result<ArrayRef> {
    let columns: Vec<StringViewArray> = args.iter().map(texts).try_collect()?;
    let (mut printed, mut latest, mut pieces) = (StringViewBuilder::new(), None, Vec::new());
    let mut text = String::new();
    for row in 0..args[0].len() {
        if columns.iter().any(|column| column.is_null(row)) {
            printed.append_null();
            continue;
        }
        let pattern = columns[0].value(row);
        if latest.replace(pattern) != Some(pattern) {
            pieces = parse(pattern, columns.len() - 1)?;
        }
        text.clear();
        for piece in &pieces {
            match piece {
                Piece::Text(own) => text.push_str(own),
                Piece::Value(style) => {
                    text.push_str(&style.apply(columns[style.place + 1].value(row))?)
                }
            }
        }
        printed.append_value(&text);
    }
    Ok(Arc::new(printed.finish()))
}

fn parse(pattern: &str, values: usize) -> Result<Vec<Piece<'_>>> {
    static STYLE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(
            r"^(?:([1-9][0-9]{0,3})\$)?([-+ 0,]*)([0-9]{0,4})(?:\.([0-9]{1,3}))?([sdifeExXo])",
        )
    });
    let style = STYLE.as_ref().map_err(regexes::invalid)?;
    let (mut pieces, mut rest, mut unnumbered) = (Vec::new(), pattern, 0..);
    while let Some((before, after)) = rest.split_once('%') {
        pieces.push(Piece::Text(before));
        if let Some(after) = after.strip_prefix('%') {
            pieces.push(Piece::Text("%"));
            rest = after;
            continue;
        }
        let Some(parts) = style.captures(after) else {
            return exec_err!(
                "the pattern '{pattern}' has a % that is none of %s, %d, %f, %e, %x, %o and %%"
            );
        };
        let part = |group: usize| parts.get(group).map_or("", |found| found.as_str());
        let numbered = part(1).parse::<usize>().ok().map(|number| number - 1);
        let Some(place) = (numbered.or_else(|| unnumbered.next())).filter(|place| *place < values)
        else {
            return exec_err!("the pattern '{pattern}' needs more than {values} values");
        };
        pieces.push(Piece::Value(Style {
            place,
            flags: part(2),
            width: part(3).parse().unwrap_or(0),
            precision: part(4).parse().ok(),
            kind: part(5),
        }));
        rest = &after[part(0).len()..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

impl Style<'_> {
    fn apply(&self, value: &str) -> Result<String> {
        let width = self.width;
        let text = match self.kind {
            "s" => value
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect(),
            kind => (self.number(value))
                .ok_or_else(|| exec_datafusion_err!("%{kind} cannot print '{value}'"))?,
        };
        Ok(match self.flags.contains('-') {
            true => format!("{text:<width$}"),
            false => format!("{text:>width$}"),
        })
    }

    fn number(&self, value: &str) -> Option<String> {
        let (digits, precision) = (value.trim_start_matches('-'), self.precision.unwrap_or(6));
        let float = || digits.parse::<f64>().ok();
        let body = match self.kind {
            "x" => return Some(self.signed("", &format!("{:x}", value.parse::<i64>().ok()?))),
            "X" => return Some(self.signed("", &format!("{:X}", value.parse::<i64>().ok()?))),
            "o" => return Some(self.signed("", &format!("{:o}", value.parse::<i64>().ok()?))),
            "d" | "i" => digits.parse::<u128>().ok()?.to_string(),
            _ if !float()?.is_finite() => return Some(value.to_owned()),
            "f" if digits.contains(['e', 'E']) => rounded(&float()?.to_string(), precision)?,
            "f" => rounded(digits, precision)?,
            letter => {
                let text = format!("{:.precision$e}", float()?);
                let (start, exponent) = text.split_once('e')?;
                format!("{start}{letter}{:+03}", exponent.parse::<i32>().ok()?)
            }
        };
        let mut signs = ["+", " "]
            .into_iter()
            .filter(|sign| self.flags.contains(sign));
        let sign = if value.starts_with('-') {
            "-"
        } else {
            signs.next().unwrap_or("")
        };
        Some(match self.flags.contains(',') {
            true => self.signed(sign, &grouped(&body)),
            false => self.signed(sign, &body),
        })
    }

    /// Zeros fill the room between the sign and the digits.
    fn signed(&self, sign: &str, digits: &str) -> String {
        let has_zeros = self.flags.contains('0') && !self.flags.contains('-');
        let width = if has_zeros {
            self.width.saturating_sub(sign.len())
        } else {
            0
        };
        format!("{sign}{digits:0>width$}")
    }
}

/// Digits with so many after the point. A half is rounded up, as `round` does.
fn rounded(number: &str, precision: usize) -> Option<String> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits = format!("0{whole}{fraction:0<width$}", width = precision + 1).into_bytes();
    digits.iter().all(u8::is_ascii_digit).then_some(())?;
    let kept = 1 + whole.len() + precision;
    let rounds_up = digits[kept] >= b'5';
    digits.truncate(kept);
    if rounds_up {
        let last = digits.iter().rposition(|digit| *digit != b'9')?;
        digits[last] += 1;
        digits[last + 1..].fill(b'0');
    }
    let (whole, fraction) = str::from_utf8(&digits).ok()?.split_at(kept - precision);
    let point = if precision > 0 { "." } else { "" };
    Some(format!(
        "{:0>1}{point}{fraction}",
        whole.trim_start_matches('0')
    ))
}

/// Puts a comma between the thousands.
fn grouped(number: &str) -> String {
    let mut grouped = number.to_owned();
    let whole = (number.find(|next: char| !next.is_ascii_digit())).unwrap_or(number.len());
    for place in (1..whole)
        .rev()
        .filter(|place| (whole - place).is_multiple_of(3))
    {
        grouped.insert(place, ',');
    }
    grouped
}
