//! Rows of JSON that are cut at line breaks, and are parsed only on the thread that takes them.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use memchr::{memchr, memchr2_iter};
use serde_json::value::RawValue;

use super::lines::object_of;
use super::split::{is_gap, split};
use super::{JsonRows, Objects};
use crate::read::columns::Columns;
use crate::{File, Options, Result};

#[derive(Debug)]
pub(crate) struct JsonBlock {
    pub(super) file: Arc<dyn File>,
    /// Each is a valid object, or has the length that [`unparsed_row`] gave, unless they are by line.
    pub(super) rows: Objects,
    /// Whether each is a line, with anything in it.
    pub(super) is_by_line: bool,
}

impl JsonBlock {
    pub(crate) fn lines(&self) -> &[u64] {
        self.rows.lines()
    }

    /// A block of some of its rows.
    pub(crate) fn piece(&self, range: Range<usize>) -> Self {
        let mut rows = Objects::default();
        let own = self.rows.objects().take(range.end).skip(range.start);
        own.for_each(|(text, line)| rows.push(text, line));
        Self {
            file: self.file.clone(),
            rows,
            is_by_line: self.is_by_line,
        }
    }

    pub(crate) fn first_row(&self) -> &str {
        self.rows.objects().next().map_or("", |(text, _)| text)
    }

    /// Works on the rows by `quick` if they split into columns and it gives a result, and else by `general`.
    ///
    /// Fails if a row is not JSON.
    pub(crate) fn work<T>(
        &self,
        options: &Options,
        quick: impl Fn(&Columns<'_>) -> Option<T>,
        general: impl FnOnce(&Objects) -> Result<T>,
    ) -> Result<T> {
        if !options.takes_shortcuts() && !self.is_by_line {
            return general(&self.rows);
        }
        if let Some(columns) = split(&self.rows, options) {
            return quick(&columns).map_or_else(|| general(&self.parsed()?), Ok);
        }
        // They may split once Python's floats have their quotes.
        let rows = self.parsed()?;
        let result = split(&rows, options).and_then(|columns| quick(&columns));
        result.map_or_else(|| general(&rows), Ok)
    }

    /// The rows as valid objects, or the first fault in them.
    pub(super) fn parsed(&self) -> Result<Objects> {
        let mut parsed = Objects::default();
        for (text, line) in self.rows.objects() {
            if self.is_by_line {
                let object = object_of(text).map_err(|cause| self.file.malformed_at(line, cause));
                parsed.push(&object?, line);
                continue;
            }
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
            if let Some(Ok(object)) = values.next()
                && is_gap(&text.as_bytes()[object.get().len()..])
            {
                parsed.push(object.get(), line);
                continue;
            }
            // The brace that opens the next row may be where this one turns out to be wrong.
            let text = Box::new(Cursor::new(format!("{text}{{}}")));
            let mut rows = JsonRows::new(self.file.clone(), text, false);
            rows.line = line;
            if let Some((object, _)) = rows.next_objects()?.objects().next() {
                parsed.push(object, line);
            }
        }
        Ok(parsed)
    }
}

/// The length of the row that a text begins with, up to the brace that opens one on the next line.
///
/// That much is one object, or is no JSON however the file goes on. No string has a line break, and
/// within a value, `{` follows `}` only after a comma in an array.
pub(super) fn unparsed_row(text: &[u8]) -> Option<usize> {
    let is_inner = |at: usize| {
        matches!(
            text[at..],
            [b'}', b'}', ..] | [b'}', b',', b'"', ..] | [b'}', b',', b' ', b'"', ..]
        )
    };
    let end = memchr2_iter(b'}', b'\n', text).find(|&at| !is_inner(at))?;
    let rest = match text[end..].strip_prefix(b"}")? {
        [b',', rest @ ..] if memchr(b'[', &text[..end]).is_none() => rest,
        rest => rest,
    };
    let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) = rest else {
        return None;
    };
    let indent = rest.iter().position(|byte| !b" \t".contains(byte))?;
    (rest[indent] == b'{').then_some(text.len() - rest.len() + indent)
}
