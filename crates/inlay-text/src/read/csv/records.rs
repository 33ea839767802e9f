//! Cuts CSV into records.
//!
//! `csv_core` takes any input. Around it, this notes which fields had quotes, allows spaces before
//! a quote, and refuses a stray quote, which would garble its field or swallow the rows after it.
//!
//! Most records need no parser to tell where they end. Those can be left unsplit, for another thread.

use std::borrow::Cow;
use std::io::{self, BufRead};

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use memchr::{memchr, memchr2, memchr3};

use super::tape::Tape;
use crate::read::cell::MOST_ROW_BYTES;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    pub(super) quote: Option<u8>,
    pub(super) escape: Option<u8>,
}

impl Dialect {
    /// Whether its characters can be told from each other, from spaces, and from those of a number.
    fn is_usual(self) -> bool {
        let is_in_numbers = |byte: u8| byte.is_ascii_digit() || b".-".contains(&byte);
        let is_odd = |quote| is_in_numbers(quote) || quote == b' ' || quote == self.delimiter;
        !is_in_numbers(self.delimiter) && !self.quote.is_some_and(is_odd)
    }

    /// The length of the record that a text begins with, and whether it has fields in quotes.
    ///
    /// Gives `None` if it has no line break after it, or an escape, or anything around its quotes.
    fn first_record(self, text: &[u8]) -> Option<(usize, bool)> {
        let (quote, mut at, mut has_quotes) = (self.quote.unwrap_or(b'\n'), 0, false);
        loop {
            at += memchr3(b'\r', b'\n', quote, &text[at..])?;
            match text[..=at] {
                [.., b'\r' | b'\n'] => return Some((at, has_quotes)),
                [.., before, _] if before != self.delimiter => {
                    at += Some(1).filter(|_| before != b' ')?;
                    continue;
                }
                _ => has_quotes = true,
            }
            // The second of two quotes opens the field again.
            while text[at] == quote {
                at += 1 + memchr2(quote, self.escape.unwrap_or(quote), &text[at + 1..])?;
                at += Some(1).filter(|_| text[at] == quote && at + 1 < text.len())?;
            }
            if ![self.delimiter, b'\r', b'\n'].contains(&text[at]) {
                return None;
            }
        }
    }

    /// The first field of the rest of an unsplit record, whether it has quotes, and its length there.
    pub(super) fn first_field(self, rest: &str) -> (Cow<'_, str>, bool, usize) {
        let bytes = rest.as_bytes();
        let Some(quote) = self.quote.filter(|quote| bytes.first() == Some(quote)) else {
            let end = memchr(self.delimiter, bytes).unwrap_or(bytes.len());
            return (rest[..end].into(), false, end);
        };
        let (mut field, mut start) = (Cow::Borrowed(""), 1);
        loop {
            let end = memchr(quote, &bytes[start..]).map_or(bytes.len(), |at| start + at);
            if bytes.get(end + 1) != Some(&quote) {
                return match start {
                    1 => (rest[start..end].into(), true, end + 1),
                    _ => (field + &rest[start..end], true, end + 1),
                };
            }
            field.to_mut().push_str(&rest[start..=end]);
            start = end + 2;
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Record {
    /// The one on which it begins.
    pub(super) line: u64,
    /// Its fields one after another, or else all that the file has for it.
    pub(super) text: String,
    /// Where each ends, and whether it had quotes. There are none while it is unsplit.
    pub(super) fields: Vec<(usize, bool)>,
    /// Kept for a record that came split, if rows are sifted.
    pub(super) original: Option<Original>,
}

/// What a bad row has to tell beyond its fields.
#[derive(Debug, Clone)]
pub(super) struct Original {
    /// All that the file has for it.
    pub(super) text: String,
    /// Why it has no fields, if so.
    pub(super) fault: Option<String>,
}

impl Record {
    pub(super) fn has_fault(&self) -> bool {
        self.original.as_ref().is_some_and(|of| of.fault.is_some())
    }

    /// Such a record has a value.
    pub(super) fn is_unsplit(&self) -> bool {
        self.fields.is_empty()
    }

    pub(super) fn split(mut self, dialect: Dialect) -> Self {
        if self.is_unsplit() {
            let (whole, mut start) = (std::mem::take(&mut self.text), 0);
            while let Some(rest) = whole.get(start..) {
                let (field, is_quoted, length) = dialect.first_field(rest);
                self.text.push_str(&field);
                self.fields.push((self.text.len(), is_quoted));
                start += length + 1;
            }
        }
        self
    }

    pub(super) fn len(&self) -> usize {
        self.fields.len()
    }

    /// Each with whether it had quotes.
    pub(super) fn fields(&self) -> impl Iterator<Item = (&str, bool)> {
        Self::parts(&self.text, &self.fields)
    }

    /// The fields of the record that has these parts.
    pub(super) fn parts<'a>(
        text: &'a str,
        fields: &[(usize, bool)],
    ) -> impl Iterator<Item = (&'a str, bool)> {
        let mut start = 0;
        (fields.iter()).map(move |&(end, is_quoted)| {
            (&text[std::mem::replace(&mut start, end)..end], is_quoted)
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
    text: Tape<R>,
    dialect: Dialect,
    parser: Reader,
    lines: Lines,
    scratch: Vec<u8>,
    /// Whether a record may be left unsplit.
    defers: bool,
    /// The parser drops a byte order mark from the first text that it gets, which must be at the top.
    has_parsed: bool,
    /// Where in the recording the field with a stray quote begins, once one has been met.
    stray: Option<usize>,
}

/// How far a field in quotes has come.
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
            text: Tape::new(text),
            dialect,
            parser: parser.build(),
            lines,
            scratch: vec![0; 1024],
            defers: false,
            has_parsed: false,
            stray: None,
        }
    }

    /// Gives the first line another number than 1.
    pub(super) fn starting_at(mut self, line: u64) -> Self {
        self.lines.current = line;
        self
    }

    pub(super) fn deferring(mut self, defers: bool) -> Self {
        self.defers = defers && self.dialect.is_usual();
        self
    }

    /// Has each record keep its [`Original`], and makes a stray quote the fault of that record alone.
    pub(super) fn sifting(mut self, sifts: bool) -> Self {
        self.text.recorded = sifts.then(Vec::new);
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
        record.text.clear();
        record.fields.clear();
        record.original = None;
        self.text.recorded.iter_mut().for_each(Vec::clear);
        let (mut end, mut fault) = (0, None);
        match self.peek()? {
            None => return Ok(false),
            Some(byte @ (b'\r' | b'\n')) => {
                self.take(byte);
                record.fields.push((0, false));
            }
            Some(_) if self.defers && self.has_parsed && self.read_unsplit(&mut record.text)? => {
                return Ok(true);
            }
            Some(_) => {
                if let Err(cause) = self.read_fields(&mut end, &mut record.fields) {
                    let Some(start) = self.stray.take() else {
                        return Err(cause);
                    };
                    self.end_with_line_of(start, record.line)?;
                    (end, record.fields, fault) = (0, vec![(0, false)], Some(cause.to_string()));
                }
            }
        }
        record.original = self.text.recorded.as_ref().map(|bytes| Original {
            text: String::from_utf8_lossy(bytes)
                .trim_end_matches(['\r', '\n'])
                .into(),
            fault,
        });
        record
            .text
            .push_str(str::from_utf8(&self.scratch[..end]).map_err(io::Error::other)?);
        Ok(true)
    }

    fn read_fields(&mut self, end: &mut usize, fields: &mut Vec<(usize, bool)>) -> io::Result<()> {
        while !self.read_field(end, fields)? {}
        Ok(())
    }

    /// Ends a record with the line on which one of its fields begins. Any rows that the field has swallowed are read again.
    fn end_with_line_of(&mut self, field: usize, first_line: u64) -> io::Result<()> {
        self.text.rewind_to(field);
        self.lines = Lines {
            current: first_line,
            last: 0,
        };
        self.lines.pass(self.text.recording());
        self.parser.reset();
        while let Some(byte) = self.peek()? {
            self.take(byte);
            if b"\r\n".contains(&byte) {
                break;
            }
        }
        Ok(())
    }

    /// Takes the next record as it is, if it has a value, is all in the buffer, and needs no parser.
    fn read_unsplit(&mut self, into: &mut String) -> io::Result<bool> {
        let (text, dialect) = (self.text.fill_buf()?, self.dialect);
        let Some((length, has_quotes)) = dialect.first_record(text) else {
            return Ok(false);
        };
        let record = &text[..length];
        let is_of_a_value = |&byte: &u8| {
            !byte.is_ascii_whitespace() && byte != dialect.delimiter && Some(byte) != dialect.quote
        };
        let (true, Ok(whole)) = (record.iter().any(is_of_a_value), str::from_utf8(record)) else {
            return Ok(false);
        };
        into.push_str(whole);
        let has_breaks = has_quotes && memchr2(b'\r', b'\n', record).is_some();
        (self.lines).pass(&text[if has_breaks { 0 } else { length - 1 }..=length]);
        self.text.consume(length + 1);
        Ok(true)
    }

    /// Returns whether the field ends its record.
    fn read_field(&mut self, end: &mut usize, fields: &mut Vec<(usize, bool)>) -> io::Result<bool> {
        let (start, mut first) = (*end, self.peek()?);
        let on_tape = self.text.recorded.as_ref().map(Vec::len);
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
        self.has_parsed = true;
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
                // The byte before a line feed tells whether that begins a line break.
                self.lines.pass(&passed[read.saturating_sub(2)..]);
            }
            self.text.consume(read);
            *end += written;
            let Some(ends_record) = ends_record else {
                continue;
            };
            if is_quoted {
                let Quoting::Closed { spaces } = quoting else {
                    self.stray = on_tape;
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
