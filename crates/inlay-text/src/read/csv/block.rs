//! Some records of a CSV file, and the values in them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::layout::Layout;
use super::records::{Original, Record};
use crate::read::cell::{Kind, is_full};
use crate::read::columns::Columns;
use crate::{File, Options, Result};

/// How the records of one file become values.
#[derive(Debug)]
pub(super) struct Rules {
    pub(super) file: Arc<dyn File>,
    pub(super) options: Arc<Options>,
    pub(super) layout: Layout,
}

#[derive(Debug)]
pub(crate) struct CsvBlock {
    rules: Arc<Rules>,
    text: String,
    /// Those of the records that came split, as in a [`Record`].
    fields: Vec<(usize, bool)>,
    /// Where each record ends in `text`, and in `fields`.
    ends: Vec<(usize, usize)>,
    lines: Vec<u64>,
    /// By row.
    originals: BTreeMap<usize, Original>,
}

impl CsvBlock {
    pub(super) fn new(rules: Arc<Rules>, room: usize) -> Self {
        Self {
            rules,
            text: String::with_capacity(room),
            fields: Vec::new(),
            ends: Vec::new(),
            lines: Vec::new(),
            originals: BTreeMap::new(),
        }
    }

    pub(super) fn push(&mut self, record: &Record) {
        self.text.push_str(&record.text);
        self.fields.extend(&record.fields);
        self.ends.push((self.text.len(), self.fields.len()));
        let row = self.lines.len();
        (self.originals).extend(record.original.clone().map(|original| (row, original)));
        self.lines.push(record.line);
    }

    fn record(&self, row: usize) -> Record {
        let (start, end) = (
            row.checked_sub(1).map_or((0, 0), |above| self.ends[above]),
            self.ends[row],
        );
        Record {
            line: self.lines[row],
            text: self.text[start.0..end.0].into(),
            fields: self.fields[start.1..end.1].into(),
            original: self.originals.get(&row).cloned(),
        }
    }

    /// A block of some of its rows.
    pub(crate) fn piece(&self, rows: Range<usize>) -> Self {
        let mut piece = Self::new(self.rules.clone(), 0);
        rows.for_each(|row| piece.push(&self.record(row)));
        piece
    }

    /// As the file has it, if rows are sifted.
    pub(crate) fn first_row(&self) -> &str {
        let unsplit = &self.text[..self.ends.first().map_or(0, |end| end.0)];
        self.originals.get(&0).map_or(unsplit, |of| &of.text)
    }

    pub(crate) fn lines(&self) -> &[u64] {
        &self.lines
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(super) fn is_full(&self) -> bool {
        let (rows, width) = (self.lines.len(), self.rules.layout.names.len());
        is_full(rows, self.text.len(), rows * width)
    }

    /// Splits the records. Fails if one has too few fields, or too many.
    pub(crate) fn columns(&self) -> Result<Columns<'_>> {
        let Rules {
            file,
            options,
            layout,
        } = &*self.rules;
        for (&row, original) in &self.originals {
            if let Some(fault) = &original.fault {
                return Err(file.malformed_at(self.lines[row], fault));
            }
        }
        let rows = (&*self.text, &*self.lines);
        let mut columns = Columns::new(&layout.names, rows, Kind::Field, options);
        let mut start = (0, 0);
        for (row, &end) in self.ends.iter().enumerate() {
            let (text, fields) = (&self.text[start.0..end.0], &self.fields[start.1..end.1]);
            let found = match fields {
                [] => self.rules.split(text, row, &mut columns),
                _ => {
                    let wanted = Record::parts(text, fields).take(layout.names.len());
                    for (place, (text, is_quoted)) in wanted.enumerate() {
                        self.rules
                            .set(&mut columns, (place, row), text.into(), is_quoted);
                    }
                    fields.len()
                }
            };
            if found > layout.names.len() || found < layout.names.len() && !options.pads_rows {
                self.rules.check_width(self.record(row))?;
            }
            start = end;
        }
        Ok(columns)
    }
}

impl Rules {
    /// Sets the values of an unsplit record, and returns the number of its fields.
    fn split<'a>(&self, text: &'a str, row: usize, columns: &mut Columns<'a>) -> usize {
        let (dialect, width) = (self.layout.dialect, self.layout.names.len());
        let (bytes, mut start, mut place) = (text.as_bytes(), 0, 0);
        while start <= bytes.len() {
            let ends = |next| next == dialect.delimiter;
            let length = if place < width
                && let Some(length) = columns.set_number((place, row), &bytes[start..], ends)
            {
                length
            } else {
                let (field, is_quoted, length) = dialect.first_field(&text[start..]);
                if place < width {
                    self.set(columns, (place, row), field, is_quoted);
                }
                length
            };
            (start, place) = (start + length + 1, place + 1);
        }
        place
    }

    fn set<'a>(
        &self,
        columns: &mut Columns<'a>,
        at: (usize, usize),
        field: Cow<'a, str>,
        is_quoted: bool,
    ) {
        let text = match field {
            Cow::Borrowed(field) => self.text_of(field, is_quoted),
            Cow::Owned(field) => {
                (self.text_of(&field, is_quoted)).map(|text| text.into_owned().into())
            }
        };
        match text {
            None => {}
            Some(Cow::Borrowed(text))
                if self.options.takes_shortcuts()
                    && columns.set_number(at, text.as_bytes(), |_| false).is_some() => {}
            Some(text) => columns.set_text(at, text, Kind::Field),
        }
    }

    /// What a field stands for, unless that is NULL.
    fn text_of<'a>(&self, text: &'a str, is_quoted: bool) -> Option<Cow<'a, str>> {
        if is_quoted && !self.layout.quotes_all {
            return Some(text.into());
        }
        let text = if self.options.keeps_spaces || is_quoted {
            text
        } else {
            text.trim_ascii()
        };
        // Where `\N` is NULL and tabs are escaped, a blank is the empty string.
        let is_escaped =
            self.options.escape == Some(b'\\') && self.layout.dialect.delimiter == b'\t';
        if text.is_empty() && !is_escaped
            || text == "\\N"
            || Some(text) == self.options.null.as_deref()
        {
            return None;
        }
        Some(match self.options.escape {
            Some(b'\\') if !is_quoted && text.contains('\\') => unescaped(text).into(),
            _ => text.into(),
        })
    }

    /// Refuses a record that is short, or that has a value beyond the last column.
    fn check_width(&self, record: Record) -> Result<()> {
        let record = record.split(self.layout.dialect);
        let (wanted, found) = (self.layout.names.len(), record.len());
        let advice = if found < wanted {
            "pad_rows true fills short rows with NULL, and footer N leaves out the last N"
        } else if record.used() > wanted {
            "a value with the delimiter in it needs quotes; the options delimiter and skip may help"
        } else {
            return Ok(());
        };
        let first = self.layout.first_line;
        let cause =
            format_args!("this row has {found} fields, but line {first} has {wanted}; {advice}");
        Err(self.file.malformed_at(record.line, cause))
    }
}

/// As in PostgreSQL's text format, and the shell's TSV.
fn unescaped(text: &str) -> String {
    let mut characters = text.chars();
    let next = || match characters.next()? {
        '\\' => Some(match characters.next().unwrap_or('\\') {
            't' => '\t',
            'n' => '\n',
            'r' => '\r',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
