//! Numbers with either decimal mark, and with marks between their thousands.

use std::fmt::Write;

use super::{Readings, Way};

/// No-break spaces and apostrophes, which only ever group digits.
const GROUPERS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Number<'a> {
    is_negative: bool,
    /// With any marks between its thousands.
    whole: &'a str,
    fraction: &'a str,
    exponent: Option<i32>,
    /// `01234`, `+4712`, `912 345 678` and `1E5` are postcodes, telephone numbers and the like, unless a column's type says otherwise.
    pub(crate) is_code: bool,
}

impl<'a> Number<'a> {
    pub(crate) fn readings(text: &'a str) -> Readings<Self> {
        // This spares most words and dates the parser.
        if let [b'A'..=b'z', ..] | [_, _, _, _, b'-', _, _, b'-', ..] = text.as_bytes() {
            return [None; 2];
        }
        let point = Self::parse(text, Way::POINT);
        [
            point,
            if text.contains(['.', ',']) {
                Self::parse(text, Way::COMMA)
            } else {
                point
            },
        ]
    }

    pub(crate) fn parse(text: &'a str, way: Way) -> Option<Self> {
        let (mark, thousands) = if way == Way::POINT {
            (b'.', ',')
        } else {
            (b',', '.')
        };
        let (is_negative, rest) = match text.strip_prefix(['-', '\u{2212}']) {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let at = |text: &'a str, is_it: &dyn Fn(u8) -> bool| {
            text.bytes()
                .position(is_it)
                .map(|i| (&text[..i], &text[i + 1..]))
        };
        let (rest, exponent) = match at(rest, &|byte| byte | 0x20 == b'e') {
            Some((rest, exponent)) => (
                rest,
                Some(
                    exponent
                        .parse::<i32>()
                        .ok()
                        .filter(|power| (-400..=308).contains(power))?,
                ),
            ),
            None => (rest, None),
        };
        let (whole, fraction) = at(rest, &|byte| byte == mark).unwrap_or((rest, ""));
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let is_grouped = || {
            let grouper = whole
                .chars()
                .find(|c| !c.is_ascii_digit())
                .filter(|c| *c == thousands || *c == ' ' || GROUPERS.contains(c));
            let mut groups = whole.split(grouper.unwrap_or(thousands));
            let first = groups.next().unwrap_or_default();
            (1..=3).contains(&first.len())
                && is_digits(first)
                && !first.starts_with('0')
                && groups.all(|group| group.len() == 3 && is_digits(group))
        };
        // `1.` numbers the items of a list.
        let has_digits = if whole.len() == rest.len() {
            !whole.is_empty()
        } else {
            !fraction.is_empty()
        };
        (has_digits && is_digits(fraction) && (is_digits(whole) || is_grouped())).then(|| Self {
            is_negative,
            whole,
            fraction,
            exponent,
            is_code: whole.len() > 1 && whole.starts_with('0')
                || fraction.is_empty()
                    && (text.starts_with('+')
                        || whole.contains(' ')
                        || exponent.is_some() && is_bare_power(text)),
        })
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = u8> + Clone {
        self.whole
            .bytes()
            .filter(u8::is_ascii_digit)
            .chain(self.fraction.bytes())
            .map(|digit| digit - b'0')
    }

    pub(crate) fn whole_digits(&self) -> usize {
        self.whole.bytes().filter(u8::is_ascii_digit).count()
    }

    pub(crate) fn scale(&self) -> usize {
        self.fraction.len()
    }

    pub(crate) fn has_exponent(&self) -> bool {
        self.exponent.is_some()
    }

    /// It times ten to the power of `scale`, rounded half away from zero, and whether that is exact.
    pub(crate) fn scaled(&self, scale: i8) -> Option<(i128, bool)> {
        let kept =
            self.whole_digits() as i64 + i64::from(self.exponent.unwrap_or(0)) + i64::from(scale);
        let mut digits = self.digits();
        let mut value = 0i128;
        for _ in 0..kept {
            value = value
                .checked_mul(10)?
                .checked_add(digits.next().unwrap_or(0).into())?;
        }
        let is_exact = digits.clone().all(|digit| digit == 0);
        value = value.checked_add((kept >= 0 && digits.next() >= Some(5)).into())?;
        Some((if self.is_negative { -value } else { value }, is_exact))
    }

    /// As Rust's own parsers take it.
    pub(crate) fn plain(&self) -> String {
        let mut plain = String::with_capacity(self.whole.len() + self.fraction.len() + 9);
        plain.push_str(if self.is_negative { "-0" } else { "0" });
        plain.extend(self.whole.chars().filter(char::is_ascii_digit));
        plain.extend([".", self.fraction]);
        if let Some(exponent) = self.exponent {
            plain.extend(["e", &exponent.to_string()]);
        }
        plain
    }

    /// Whether a DOUBLE gives back all its digits.
    pub(crate) fn fits_double(&self) -> bool {
        if self.whole.len() + self.fraction.len() <= 15 {
            return true;
        }
        let mut text = self.plain();
        let Ok(double) = text.parse::<f64>() else {
            return false;
        };
        text.clear();
        let _ = write!(text, "{double:e}");
        let shortest = text.bytes().take_while(|&byte| byte != b'e');
        let mut own = self.digits().skip_while(|&digit| digit == 0);
        (shortest.filter(u8::is_ascii_digit)).all(|digit| own.next().unwrap_or(0) == digit - b'0')
            && own.all(|digit| digit == 0)
    }
}

/// Programs write `1e5`, `1E+5` or `1.0E5`.
fn is_bare_power(text: &str) -> bool {
    text.split_once('E')
        .is_some_and(|(_, power)| !power.starts_with(['+', '-']))
}

pub(crate) fn special_float(text: &str) -> Option<f64> {
    let is_word = text.len() <= 9 && text.ends_with(|c: char| c.is_ascii_alphabetic());
    is_word
        .then(|| text.parse().ok())?
        .map(|value: f64| if value.is_nan() { f64::NAN } else { value })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_a_reading_for_each_decimal_mark() {
        for (text, expected) in [
            ("12", [Some(1200), Some(1200)]),
            ("-12.5", [Some(-1250), None]),
            ("12,5", [None, Some(1250)]),
            ("1,234", [Some(123_400), Some(123)]),
            ("0,125", [None, Some(13)]),
            ("1.234,5", [None, Some(123_450)]),
            ("1\u{a0}234.5", [Some(123_450), None]),
            ("\u{2212}.005", [Some(-1), None]),
            ("1.5e2", [Some(15_000), None]),
            ("9e-4", [Some(0), Some(0)]),
            ("1,23,456", [None, None]),
            ("1.", [None, None]),
            ("-", [None, None]),
            ("1e", [None, None]),
        ] {
            let cents = Number::readings(text).map(|number| Some(number?.scaled(2)?.0));
            assert_eq!(cents, expected, "{text}");
        }
    }

    #[test]
    fn a_long_number_fits_a_double_if_it_is_printed_back() {
        for (text, fits) in [
            ("765.2577733199598", true),
            ("765.25777331995981", false),
            ("-0.000000000000000012500", true),
            ("0.0000000000000000", true),
            ("9,007,199,254,740,992", true),
            ("9007199254740993", false),
            ("100000000000000000000", true),
            ("1.2345678901234568e-300", true),
            ("1.0000000000000000e-400", false),
            ("10.000000000000000e308", false),
        ] {
            let number = Number::parse(text, Way::POINT).unwrap();
            assert_eq!(number.fits_double(), fits, "{text}");
        }
    }
}
