//! Cuts CSV into records.
//!
//! `csv_core` takes any input. Around it, this notes which fields had quotes, allows spaces before
//! a quote, and refuses a stray quote, which would garble its field or swallow the rows after it.

use std::io::{self, BufRead};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

use crate::read::cell::MOST_ROW_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    /// The one on which it begins.
    pub(super) line: u64,
    text: String,
    /// Where each ends, and whether it had quotes.
    fields: Vec<(usize, bool)>,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    /// Each with whether it had quotes.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        let mut start = 0;
        self.fields.iter().map(move |&(end, is_quoted)| {
            (
                &self.text[std::mem::replace(&mut start, end)..end],
                is_quoted,
            )
        })
    }

    pub(super) fn trimmed(&self) -> impl Iterator<Item = &str> {
        self.fields().map(|(text, _)| text.trim_ascii())
    }

    pub(super) fn filled(&self) -> usize {
        self.trimmed().filter(|text| !text.is_empty()).count()
    }

    /// The number of its fields, without the empty ones at the end.
    pub(super) fn used(&self) -> usize {
        self.trimmed()
            .enumerate()
            .filter(|(_, text)| !text.is_empty())
            .last()
            .map_or(0, |(i, _)| i + 1)
    }
}

pub(super) struct Records<R> {
    text: R,
    dialect: Dialect,
    parser: Reader,
    lines: Lines,
    scratch: Vec<u8>,
}

/// Reader far a field in quotes has come.
#[derive(Clone, Copy)]
enum Quoting {
    Before,
    Inside,
    Escaped,
    Closed { spaces: usize },
    Broken,
}

impl Quoting {
    fn after(self, byte: u8, dialect: Dialect) -> Self {
        let is_quote = Some(byte) == dialect.quote;
        match self {
            Self::Inside if is_quote => Self::Closed { spaces: 0 },
            Self::Inside if Some(byte) == dialect.escape => Self::Escaped,
            Self::Before | Self::Inside | Self::Escaped => Self::Inside,
            Self::Closed { spaces: 0 } if is_quote => Self::Inside,
            Self::Closed { spaces } if byte == b' ' => Self::Closed { spaces: spaces + 1 },
            Self::Closed { .. } | Self::Broken => Self::Broken,
        }
    }
}

/// Counts line ends of all three kinds.
struct Lines {
    current: u64,
    last: u8,
}

impl Lines {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.current += u64::from(byte == b'\r' || byte == b'\n' && self.last != b'\r');
            self.last = byte;
        }
    }
}

impl<R: BufRead> Records<R> {
    pub(super) fn new(text: R, dialect: Dialect) -> Self {
        let mut parser = ReaderBuilder::new();
        parser
            .delimiter(dialect.delimiter)
            .quoting(dialect.quote.is_some())
            .quote(dialect.quote.unwrap_or(b'"'));
        parser.escape(
            dialect
                .escape
                .filter(|&escape| Some(escape) != dialect.quote),
        );
        let lines = Lines {
            current: 1,
            last: 0,
        };
        Self {
            text,
            dialect,
            parser: parser.build(),
            lines,
            scratch: vec![0; 1024],
        }
    }

    /// Gives the first line another number than 1.
    pub(super) fn starting_at(mut self, line: u64) -> Self {
        self.lines.current = line;
        self
    }

    pub(super) fn line(&self) -> u64 {
        self.lines.current
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.text.fill_buf()?.first().copied())
    }

    fn take(&mut self, byte: u8) {
        self.lines.pass(&[byte]);
        self.text.consume(1);
    }

    /// Passes over the lines before this one, whatever is in them.
    pub(super) fn skip_to(&mut self, line: u64) -> io::Result<()> {
        while let Some(byte) = self.peek()?.filter(|_| self.line() < line) {
            self.take(byte);
        }
        Ok(())
    }

    /// Returns whether there was one. An empty line is a record of one empty field.
    pub(super) fn read(&mut self, record: &mut Record) -> io::Result<bool> {
        if self.lines.last == b'\r' && self.peek()? == Some(b'\n') {
            self.take(b'\n');
        }
        record.line = self.line();
        record.fields.clear();
        let mut end = 0;
        match self.peek()? {
            None => return Ok(false),
            Some(byte @ (b'\r' | b'\n')) => {
                self.take(byte);
                record.fields.push((0, false));
            }
            Some(_) => while !self.read_field(&mut end, &mut record.fields)? {},
        }
        record.text.clear();
        record
            .text
            .push_str(str::from_utf8(&self.scratch[..end]).map_err(io::Error::other)?);
        Ok(true)
    }

    /// Returns whether the field ends its record.
    fn read_field(&mut self, end: &mut usize, fields: &mut Vec<(usize, bool)>) -> io::Result<bool> {
        let (start, mut first) = (*end, self.peek()?);
        while first == Some(b' ') && self.dialect.delimiter != b' ' {
            self.make_room(*end)?;
            (self.scratch[*end], *end) = (b' ', *end + 1);
            self.take(b' ');
            first = self.peek()?;
        }
        let is_quoted = first.is_some() && first == self.dialect.quote;
        if is_quoted {
            *end = start;
        } else if fields.is_empty() && matches!(first, None | Some(b'\r' | b'\n')) {
            // The parser has seen nothing of this line, and would pass over it.
            first.into_iter().for_each(|byte| self.take(byte));
            fields.push((*end, false));
            return Ok(true);
        }
        let mut quoting = Quoting::Before;
        loop {
            self.make_room(*end)?;
            let input = self.text.fill_buf()?;
            let (result, read, written) = self.parser.read_field(input, &mut self.scratch[*end..]);
            let ends_record = match result {
                ReadFieldResult::Field { record_end } => Some(record_end),
                ReadFieldResult::End => Some(true),
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => None,
            };
            let passed = &input[..read];
            if is_quoted {
                self.lines.pass(passed);
                let field = &passed[..read.saturating_sub(usize::from(ends_record.is_some()))];
                quoting = field
                    .iter()
                    .fold(quoting, |so_far, &byte| so_far.after(byte, self.dialect));
            } else {
                self.lines.pass(&passed[read.saturating_sub(1)..]);
            }
            self.text.consume(read);
            *end += written;
            let Some(ends_record) = ends_record else {
                continue;
            };
            if is_quoted {
                let Quoting::Closed { spaces } = quoting else {
                    return Err(io::Error::other(format!(
                        "field {} opens with a quote, but has a stray one or no last one; if quotes are plain text here, \
                         add the option quote '', and if \\\" is one, escape '\\'",
                        fields.len() + 1
                    )));
                };
                *end -= spaces;
            }
            fields.push((*end, is_quoted));
            return Ok(ends_record);
        }
    }

    fn make_room(&mut self, used: usize) -> io::Result<()> {
        if used == self.scratch.len() {
            if used >= MOST_ROW_BYTES {
                return Err(io::Error::other(
                    "this row is over 256 MiB; perhaps a quote is never closed",
                ));
            }
            self.scratch.resize(2 * used, 0);
        }
        Ok(())
    }
}
