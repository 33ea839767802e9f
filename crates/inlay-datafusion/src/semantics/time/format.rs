//! `to_char` and `date_format`.
//!
//! DataFusion has one function under both names. It only knows the patterns of `strftime`, and
//! gives any other back as it is.

use std::fmt::{self, Write};
use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime, Timelike};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, exec_datafusion_err, exec_err};
use datafusion::functions::datetime::to_char;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::function::{Arguments, is_built_in};
use super::pattern::{self, Case, Offset, Piece};
use super::spans::nanos_of_day;
use super::zone::{SECOND_NANOS, TIMESTAMP, Zone, cast, label, out_of_range, rate, ticks};
use crate::Result;

pub(super) fn functions() -> [ScalarUDF; 2] {
    [postgres_format(), java_format()]
}

/// `to_char`
pub(crate) fn postgres_format() -> ScalarUDF {
    let (dialect, strftime) = (Dialect::Postgres, to_char());
    Format { dialect, strftime }.into()
}

/// `date_format`
pub(crate) fn java_format() -> ScalarUDF {
    let (dialect, strftime) = (Dialect::Java, to_char());
    Format { dialect, strftime }.into()
}

pub(super) fn is_one(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Format>().is_some()
}

/// Replaces DataFusion's function among those of a session.
pub(super) fn replace(registered: &mut Vec<Arc<ScalarUDF>>) {
    registered.retain(|function| !(function.name() == "to_char" && is_built_in(function)));
    for own in functions() {
        if !registered.iter().any(|other| other.name() == own.name()) {
            registered.push(Arc::new(own));
        }
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Dialect {
    Postgres,
    Java,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Format {
    dialect: Dialect,
    /// DataFusion's function, for the patterns that it knows.
    strftime: Arc<ScalarUDF>,
}

impl ScalarUDFImpl for Format {
    fn name(&self) -> &str {
        match self.dialect {
            Dialect::Postgres => "to_char",
            Dialect::Java => "date_format",
        }
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.strftime.documentation()
    }

    fn signature(&self) -> &Signature {
        self.strftime.signature()
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Arguments::apply(&call, |args| {
            let (values, patterns) = (args.array(0)?, cast(&args.array(1)?, &DataType::Utf8)?);
            let (patterns, mut texts) = (patterns.as_string::<i32>(), StringBuilder::new());
            let pattern = |row| patterns.is_valid(row).then(|| patterns.value(row));
            let mut start = 0;
            // Each run of rows with one pattern is printed at once.
            while start < values.len() {
                let rows = (start..values.len()).take_while(|&row| pattern(row) == pattern(start));
                let run = values.slice(start, rows.count());
                match pattern(start) {
                    Some(pattern) => self.print(&run, pattern, &call, &mut texts)?,
                    None => texts.append_nulls(run.len()),
                }
                start += run.len();
            }
            Ok(Arc::new(texts.finish()))
        })
    }
}

impl Format {
    fn print(
        &self,
        values: &ArrayRef,
        pattern: &str,
        call: &ScalarFunctionArgs,
        out: &mut StringBuilder,
    ) -> Result<()> {
        let is_difference = matches!(values.data_type(), DataType::Duration(_));
        if is_difference && !["pretty", "iso8601"].contains(&pattern.to_lowercase().as_str()) {
            return exec_err!(
                "the pattern of a difference of timestamps is 'pretty' or 'iso8601', not '{pattern}'"
            );
        }
        if is_difference || pattern.contains('%') {
            let texts = self.strftime.invoke_with_args(ScalarFunctionArgs {
                args: vec![values.clone().into(), ScalarValue::from(pattern).into()],
                number_rows: values.len(),
                ..call.clone()
            })?;
            out.extend(texts.to_array(values.len())?.as_string::<i32>());
            return Ok(());
        }
        let pieces = match self.dialect {
            Dialect::Postgres => pattern::postgres(pattern)?,
            Dialect::Java => pattern::java(pattern)?,
        };
        let values = as_timestamps(values, &pieces, pattern)?;
        let (of, rate) = (values.data_type(), rate(values.data_type()));
        let zone = label(of).map(Zone::named).transpose()?;
        let local = |value: i64| {
            let clock = zone
                .as_ref()
                .map_or(Some(value), |zone| zone.clock(value, rate))?;
            let nanos = clock.rem_euclid(rate) * (SECOND_NANOS / rate);
            let time = DateTime::from_timestamp(clock.div_euclid(rate), nanos as u32)?;
            Some((time.naive_utc(), (clock - value) / rate))
        };
        for value in &ticks(&values)? {
            let Some(value) = value else {
                out.append_null();
                continue;
            };
            let (time, offset) = local(value).ok_or_else(|| out_of_range(of))?;
            write(&pieces, time, offset, out)
                .map_err(|_| exec_datafusion_err!("{time} cannot be printed as '{pattern}'"))?;
            out.append_value("");
        }
        Ok(())
    }
}

fn as_timestamps(values: &ArrayRef, pieces: &[Piece], pattern: &str) -> Result<ArrayRef> {
    let needs_date = |piece: &Piece| match piece {
        Piece::Word(specifier, ..) => *specifier != "%p",
        other => matches!(other, Piece::DateNumber(..)),
    };
    match values.data_type() {
        DataType::Timestamp(..) => Ok(values.clone()),
        DataType::Time32(_) | DataType::Time64(_) if pieces.iter().any(needs_date) => {
            exec_err!("the pattern '{pattern}' has parts of a date, which a TIME lacks")
        }
        DataType::Time32(_) | DataType::Time64(_) => {
            let nanos = nanos_of_day(values)?;
            cast(&nanos, &DataType::Timestamp(TimeUnit::Nanosecond, None))
        }
        _ => cast(values, &TIMESTAMP),
    }
}

/// `offset` is in seconds east of UTC.
fn write(pieces: &[Piece], time: NaiveDateTime, offset: i64, out: &mut impl Write) -> fmt::Result {
    let in_case = |word: &str, case| match case {
        Case::Upper => word.to_uppercase(),
        Case::Lower => word.to_lowercase(),
        Case::Title => word.to_owned(),
    };
    let mut number = 0;
    for piece in pieces {
        match *piece {
            Piece::Text(text) => out.write_char(text)?,
            Piece::DateNumber(of, width) => {
                number = of(time.date());
                write!(out, "{number:0width$}")?;
            }
            Piece::TimeNumber(of, width) => {
                number = of(time.time());
                write!(out, "{number:0width$}")?;
            }
            Piece::Fraction(digits) => {
                let fraction = time.nanosecond() / 10u32.pow(9 - digits as u32);
                write!(out, "{fraction:0digits$}")?;
            }
            Piece::Word(specifier, case, width) => {
                let word = in_case(&time.format(specifier).to_string(), case);
                write!(out, "{word:width$}")?;
            }
            Piece::Ordinal(case) => {
                let ending = match (number / 10 % 10, number % 10) {
                    (1, _) => "th",
                    (_, 1) => "st",
                    (_, 2) => "nd",
                    (_, 3) => "rd",
                    _ => "th",
                };
                out.write_str(&in_case(ending, case))?;
            }
            Piece::Offset(Offset { has_z: true, .. }) if offset == 0 => out.write_char('Z')?,
            Piece::Offset(style) => {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60);
                write!(out, "{sign}{:02}", minutes / 60)?;
                if !style.is_short || minutes % 60 != 0 {
                    write!(out, "{}{:02}", style.separator, minutes % 60)?;
                }
            }
        }
    }
    Ok(())
}
