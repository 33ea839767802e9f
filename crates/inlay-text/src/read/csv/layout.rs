//! Finds the delimiter and the header in the start of a CSV file.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use csv_nose::Sniffer;

use super::records::{Dialect, Record, Records};
use crate::values::is_typed;
use crate::{Options, Target, TextFormat, place_of};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";

/// No text has it, so that a file of one column may have commas in its values.
const NO_DELIMITER: u8 = 0x1f;

const SAMPLE_ROWS: usize = 200;
const MOST_TITLE_ROWS: usize = 30;

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(super) dialect: Dialect,
    /// The line of the header, or else of the first row.
    pub(super) first_line: u64,
    /// The text above that line which was passed over unasked.
    pub(super) title: Option<String>,
    pub(crate) has_header: bool,
    /// Unique, and none if the file is empty.
    pub(crate) names: Vec<String>,
    /// If so, `""` is how the file spells NULL.
    pub(super) quotes_all: bool,
}

impl Layout {
    /// Files that have the same one most likely come from one program.
    pub(crate) fn style(&self) -> (u8, &[String]) {
        (self.dialect.delimiter, &self.names)
    }

    pub(crate) fn has_semicolons(&self) -> bool {
        self.dialect.delimiter == b';'
    }

    /// `is_all` tells whether the sample is the whole file.
    pub(super) fn sniff(
        sample: &[u8],
        is_all: bool,
        format: TextFormat,
        options: &Options,
        target: Option<&Target>,
    ) -> Self {
        // Excel's way of naming the delimiter.
        let hinted = match sample.strip_prefix(b"sep=") {
            Some([delimiter, b'\r' | b'\n', ..]) if delimiter.is_ascii() => Some(*delimiter),
            _ => None,
        };
        let from = options
            .skip
            .unwrap_or(u64::from(hinted.is_some()))
            .saturating_add(1);
        let given = options.delimiter.or(hinted);
        let candidates =
            given.map_or_else(|| candidates(sample, format), |delimiter| vec![delimiter]);
        let try_with = |delimiter| {
            let mut dialect = Dialect {
                delimiter,
                quote: options.quote.unwrap_or(Some(b'"')),
                escape: options.escape,
            };
            let (mut rows, is_sound) = rows_in(sample, is_all, dialect, from);
            // Most writers of TSV know no quotes, and a lone one may stand for inches or "ditto".
            if delimiter == b'\t' && options.quote.is_none() {
                let plain = rows_in(
                    sample,
                    is_all,
                    Dialect {
                        quote: None,
                        ..dialect
                    },
                    from,
                )
                .0;
                let is_even = plain
                    .iter()
                    .all(|row| row.len() > 1 && row.len() == plain[0].len());
                if !is_sound
                    || is_even
                        && plain
                            .iter()
                            .flat_map(Record::trimmed)
                            .any(|text| text == "\"")
                {
                    (dialect.quote, rows) = (None, plain);
                }
            }
            let (layout, fitting) = Self::of_rows(&rows, dialect, from, options, target);
            (layout, (fitting, Reverse(strays(&rows))))
        };
        let one_column = try_with(NO_DELIMITER).0;
        if let (Some(target), [name], None) = (target, &one_column.names[..], given)
            && target.columns.len() == 1
            && !name.contains(DELIMITERS.map(char::from))
            && place_of(name, &target.columns).is_some()
        {
            return one_column;
        }
        // Of those that do equally well, the last of the reversed list is the first.
        let best = candidates
            .iter()
            .rev()
            .map(|&delimiter| try_with(delimiter))
            .max_by_key(|(_, score)| *score);
        match best {
            Some((layout, (fitting, _))) if fitting > 0 || given.is_some() => layout,
            _ => one_column,
        }
    }

    /// Also returns how many rows have the header's width, or none if it is one column.
    fn of_rows(
        rows: &[Record],
        dialect: Dialect,
        from: u64,
        options: &Options,
        target: Option<&Target>,
    ) -> (Self, usize) {
        let names_a_column =
            |name: &str| target.is_some_and(|target| place_of(name, &target.columns).is_some());
        let known = target
            .filter(|_| options.header != Some(false))
            .and_then(|_| {
                let is_header = |row: &Record| {
                    2 * row.trimmed().filter(|name| names_a_column(name)).count() > row.filled()
                };
                rows.iter()
                    .take(if options.skip.is_some() {
                        1
                    } else {
                        MOST_TITLE_ROWS
                    })
                    .position(|row| is_header(row) && row.len() >= usual(rows, Record::used))
            });
        let start = known.unwrap_or_else(|| {
            if options.skip.is_some() || options.header == Some(false) {
                0
            } else {
                after_title(rows)
            }
        });
        let (above, rows) = rows.split_at(start);
        let has_header = options.header.unwrap_or(
            known.is_some()
                || rows.first().is_some_and(|first| {
                    !is_data(first, rows.get(1)) || first.trimmed().any(names_a_column)
                }),
        );
        let first = rows.first().cloned().unwrap_or_default();
        let width = rows
            .iter()
            .map(Record::used)
            .max()
            .unwrap_or(0)
            .min(first.len());
        let width = if has_header {
            width
        } else {
            width.max(target.map_or(first.len(), |target| target.columns.len().min(first.len())))
        };
        let layout = Self {
            dialect,
            first_line: first.line.max(from),
            title: above.first().map(|title| {
                title
                    .trimmed()
                    .collect::<Vec<_>>()
                    .join(" ")
                    .trim()
                    .to_owned()
            }),
            has_header,
            names: unique(
                first
                    .trimmed()
                    .take(width)
                    .map(|name| if has_header { name } else { "" }),
            ),
            quotes_all: rows
                .iter()
                .flat_map(Record::fields)
                .all(|(_, is_quoted)| is_quoted),
        };
        let fitting = rows.iter().filter(|row| row.len() == first.len()).count();
        // `name` above `Smith, John` is no title above a table.
        let is_prose = |row: &Record| {
            !has_typed(row) && row.fields().skip(1).all(|(text, _)| text.starts_with(' '))
        };
        let is_one_column = first.len() < 2
            || matches!(above, [only] if only.len() == 1) && rows.iter().all(is_prose);
        (layout, if is_one_column { 0 } else { fitting })
    }
}

/// The fields that have another delimiter in them, as `Apfel;1` has and the number `1,50` has not.
fn strays(rows: &[Record]) -> usize {
    let is_stray = |(text, is_quoted): &(&str, bool)| {
        !is_quoted && text.contains(DELIMITERS.map(char::from)) && !is_typed(text.trim_ascii())
    };
    rows.iter()
        .flat_map(Record::fields)
        .filter(is_stray)
        .count()
}

/// The likeliest first.
fn candidates(sample: &[u8], format: TextFormat) -> Vec<u8> {
    let sniffed = Sniffer::new().sniff_bytes(&sample[..sample.len().min(8 << 10)]);
    let sniffed = sniffed
        .ok()
        .map(|found| found.dialect.delimiter)
        .filter(|found| DELIMITERS.contains(found));
    let mut all: Vec<_> = (format == TextFormat::Tsv)
        .then_some(b'\t')
        .into_iter()
        .chain(sniffed)
        .chain(DELIMITERS)
        .collect();
    let mut seen = HashSet::new();
    all.retain(|delimiter| seen.insert(*delimiter));
    all
}

/// The first rows that are not empty, and whether their quotes were sound.
fn rows_in(sample: &[u8], is_all: bool, dialect: Dialect, from: u64) -> (Vec<Record>, bool) {
    let (mut rest, mut rows, mut row) = (sample, Vec::new(), Record::default());
    let mut records = Records::new(&mut rest, dialect);
    let mut more = records.skip_to(from).map(|()| true);
    while matches!(more, Ok(true)) && rows.len() < SAMPLE_ROWS {
        more = records.read(&mut row);
        rows.extend((matches!(more, Ok(true)) && row.filled() > 0).then(|| row.clone()));
    }
    drop(records);
    let is_cut = !is_all && rest.is_empty();
    if is_cut && more.is_ok() && rows.len() > 1 {
        rows.pop();
    }
    (rows, more.is_ok() || is_cut)
}

/// The measure that most rows have. Of two as common, it is the larger.
fn usual(rows: &[Record], measure: fn(&Record) -> usize) -> usize {
    let mut counts = HashMap::<usize, usize>::new();
    rows.iter()
        .for_each(|row| *counts.entry(measure(row)).or_default() += 1);
    counts
        .into_iter()
        .max_by_key(|&(value, count)| (count, value))
        .map_or(0, |(value, _)| value)
}

fn has_typed(row: &Record) -> bool {
    row.trimmed().any(is_typed)
}

/// The place of the first row of the table, below any title, comments or names of groups of columns.
fn after_title(rows: &[Record]) -> usize {
    let width = usual(rows, Record::len);
    let used = rows
        .iter()
        .filter(|row| row.len() <= width)
        .map(Record::used)
        .max()
        .unwrap_or(0);
    let is_title = |&i: &usize| {
        let (row, first) = (&rows[i], rows[i].trimmed().next().unwrap_or_default());
        let is_sparse = 2 * row.filled() <= used && !first.is_empty();
        let is_comment = first.starts_with('#') && row.len() != width;
        // R and pandas leave the first name out.
        let has_gaps = row.filled() + usize::from(first.is_empty()) < used;
        let preamble = rows[i + 1..]
            .iter()
            .take_while(|row| row.len() < width)
            .count();
        let is_above_header = has_gaps
            && matches!(&rows[i + 1 + preamble..], [header, data, ..] if header.filled() == used && !has_typed(header) && has_typed(data));
        is_sparse || is_comment || is_above_header
    };
    let start = (0..rows.len().min(MOST_TITLE_ROWS)).find(|i| !is_title(i));
    // Above rows of data, a line that is not full is a row too, or a header with gaps.
    let is_header =
        |&i: &usize| !is_data(&rows[i], rows.get(i + 1)) && rows[i].filled() + 1 >= used.min(width);
    let is_below_comments = |&i: &usize| {
        rows[..i].iter().all(|row| {
            row.trimmed()
                .next()
                .is_some_and(|first| first.starts_with('#'))
        })
    };
    start
        .filter(|i| is_header(i) || is_below_comments(i))
        .unwrap_or(0)
}

/// Whether a first row has numbers or dates wherever the next has. Years are names of columns.
fn is_data(first: &Record, next: Option<&Record>) -> bool {
    let is_year = |text: &str| {
        text.parse()
            .is_ok_and(|year: u32| (1900..2100).contains(&year))
    };
    let are_years = |row: &Record| {
        let typed: Vec<_> = row.trimmed().filter(|text| is_typed(text)).collect();
        typed.len() > 1 && typed.iter().all(|text| is_year(text))
    };
    let is_null = |text: &str| {
        text.is_empty()
            || ["\\N", "NULL", "NA", "N/A", "NaN"]
                .iter()
                .any(|null| text.eq_ignore_ascii_case(null))
    };
    let mut pairs = first
        .trimmed()
        .zip(next.into_iter().flat_map(Record::trimmed));
    has_typed(first)
        && (!are_years(first) || next.is_some_and(are_years))
        && pairs.all(|(above, below)| !is_typed(below) || is_null(above) || is_typed(above))
}

fn unique<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = HashSet::new();
    let named = names.enumerate().map(|(i, name)| {
        let name = if name.is_empty() {
            format!("column{}", i + 1)
        } else {
            name.to_owned()
        };
        let mut spellings = [name.clone()]
            .into_iter()
            .chain((1..).map(|count| format!("{name}_{count}")));
        spellings
            .find(|spelling| taken.insert(spelling.to_lowercase()))
            .unwrap_or_default()
    });
    named.collect()
}
