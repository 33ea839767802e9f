//! The texts of some JSON objects.

use std::io::{self, BufRead, Read};

use crate::read::cell::{Cell, Kind, MOST_ROW_BYTES, is_full};

/// Some rows of one file, each of them an object.
#[derive(Debug, Default)]
pub(crate) struct Objects {
    text: String,
    ends: Vec<usize>,
    lines: Vec<u64>,
}

impl Objects {
    pub(super) fn with_room(bytes: usize) -> Self {
        Self {
            text: String::with_capacity(bytes),
            ..Self::default()
        }
    }

    pub(crate) fn push(&mut self, object: &str, line: u64) {
        self.text.push_str(object);
        self.end_row(line);
    }

    fn end_row(&mut self, line: u64) {
        self.ends.push(self.text.len());
        self.lines.push(line);
    }

    /// Adds the next line of a text as a row, and returns whether there was one.
    pub(crate) fn read_line(&mut self, text: &mut impl BufRead, line: u64) -> io::Result<bool> {
        match text.take(MOST_ROW_BYTES as u64).read_line(&mut self.text)? {
            0 => return Ok(false),
            MOST_ROW_BYTES => return Err(io::Error::other("this line is over 256 MiB")),
            _ => self.end_row(line),
        }
        Ok(true)
    }

    /// Leaves out those that begin after this line.
    pub(crate) fn keep_up_to(&mut self, line: u64) {
        self.lines.retain(|&own| own <= line);
        self.ends.truncate(self.lines.len());
    }

    /// The text of each, with its line.
    pub(crate) fn objects(&self) -> impl Iterator<Item = (&str, u64)> {
        let mut start = 0;
        let texts =
            (self.ends.iter()).map(move |&end| &self.text[std::mem::replace(&mut start, end)..end]);
        texts.zip(self.lines.iter().copied())
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        self.objects().map(|(text, line)| Cell {
            text: text.into(),
            kind: Kind::Object,
            line,
        })
    }

    /// All of them, one after another.
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn lines(&self) -> &[u64] {
        &self.lines
    }

    pub(crate) fn is_full(&self) -> bool {
        is_full(self.lines.len(), self.text.len(), 0)
    }
}
