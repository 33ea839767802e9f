//! Cuts an endless input into batches of whole rows, each of which is then read as a file.

use std::sync::Arc;

use bytes::Bytes;

use super::cell::MOST_ROW_BYTES;
use super::csv::RecordEnds;
use super::json::is_one_per_line;
use super::line_batch::{LineBatch, Shared};
use crate::values::is_typed;
use crate::{Error, Result};

/// A batch is full at this size, however few rows it has.
const MOST_BATCH_BYTES: usize = 64 << 20;

/// Cuts CSV or JSON that arrives piece by piece into batches of whole rows.
///
/// A row is a line, a CSV record with line breaks in its quotes, or an indented JSON object.
/// Blank lines, a header and a bare `null` go along with rows, and do not count.
///
/// ```
/// # use inlay_text::LineBatcher;
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let mut batcher = LineBatcher::new(Some(1));
/// batcher.push(b"id,note\n1,\"two\nlines\"\n2,pl");
/// assert_eq!(batcher.take()?.map(|batch| batch.lines()), Some(1..=3));
/// assert!(batcher.take()?.is_none() && batcher.is_within_row());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct LineBatcher {
    most_rows: u64,
    /// All that is in no batch yet.
    pending: Vec<u8>,
    /// The number of its first line.
    line: u64,
    /// The end of its last line that was looked at.
    seen: Place,
    /// The end of its last whole row.
    whole: Place,
    /// How far it is known to have no further line break.
    searched: usize,
    rows: u64,
    kind: Option<Kind>,
    /// Whether CSV has had a row other than a comment, which may have been its header.
    is_below_top: bool,
    has_ended: bool,
    shared: Arc<Shared>,
}

#[derive(Debug, Clone, Copy, Default)]
struct Place {
    bytes: usize,
    lines: u64,
}

#[derive(Debug)]
enum Kind {
    JsonLines,
    IndentedJson,
    Csv(RecordEnds),
}

impl LineBatcher {
    /// A batch is full at this number of rows, and in any case at 64 MiB.
    pub fn new(most_rows: Option<u64>) -> Self {
        Self {
            most_rows: most_rows.unwrap_or(u64::MAX).max(1),
            pending: Vec::new(),
            line: 1,
            seen: Place::default(),
            whole: Place::default(),
            searched: 0,
            rows: 0,
            kind: None,
            is_below_top: false,
            has_ended: false,
            shared: Arc::default(),
        }
    }

    /// Changes the number of rows at which a batch is full.
    pub fn set_most_rows(&mut self, most_rows: Option<u64>) {
        self.most_rows = most_rows.unwrap_or(u64::MAX).max(1);
        self.look();
    }

    /// Takes the next bytes of the input.
    pub fn push(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        self.look();
    }

    /// Notes the end of the input, which also ends its last row.
    pub fn end(&mut self) {
        self.has_ended = true;
        self.look();
        // What looked like a header may be the only row.
        if self.line == 1 && matches!(self.kind, Some(Kind::Csv(_))) {
            self.rows = self.rows.max(1);
        }
    }

    /// Whether the next batch would have a row.
    pub fn has_rows(&self) -> bool {
        self.rows > 0
    }

    /// Whether the next batch has room for no more.
    pub fn is_full(&self) -> bool {
        self.rows >= self.most_rows
            || self.whole.bytes >= MOST_BATCH_BYTES
            || self.fault().is_some()
    }

    /// Whether the input so far stops in the middle of a row. A full batch hides the rows after it.
    pub fn is_within_row(&self) -> bool {
        match self.is_full() {
            true => !self.has_ended && !self.pending.ends_with(b"\n"),
            false => self.whole.bytes < self.pending.len(),
        }
    }

    /// The next batch, full or not, if there is a row for it. Fails if the input cannot be cut.
    pub fn take(&mut self) -> Result<Option<LineBatch>> {
        if !self.has_rows() && self.whole.bytes < MOST_BATCH_BYTES {
            let line = self.line + self.whole.lines;
            let fault = self.fault().map(|cause| format!("line {line} {cause}"));
            return fault.map(Error::Malformed).map_or(Ok(None), Err);
        }
        let batch = self.cut(self.whole);
        let start = &batch.bytes[..batch.bytes.len().min(1 << 20)];
        (self.shared.start).get_or_init(|| Bytes::copy_from_slice(start));
        self.look();
        Ok(Some(batch))
    }

    /// All that no batch has taken, if that has a row or a part of one.
    pub fn rest(&mut self) -> Option<LineBatch> {
        let lines = self.pending.split_inclusive(|&byte| byte == b'\n').count() as u64;
        let bytes = self.pending.len();
        (self.has_rows() || self.whole.bytes < bytes).then(|| self.cut(Place { bytes, lines }))
    }

    fn cut(&mut self, end: Place) -> LineBatch {
        let rest = self.pending.split_off(end.bytes);
        let batch = LineBatch {
            bytes: std::mem::replace(&mut self.pending, rest).into(),
            lines: self.line..=self.line + end.lines - 1,
            shared: self.shared.clone(),
        };
        self.line += end.lines;
        (self.seen, self.whole, self.searched, self.rows) = Default::default();
        if let Some(Kind::Csv(ends)) = &mut self.kind {
            *ends = RecordEnds::default();
        }
        batch
    }

    fn fault(&self) -> Option<&'static str> {
        let is_binary = |start: &[u8]| {
            let marks: [&[u8]; 6] = [
                b"\x1f\x8b",
                b"\x28\xb5\x2f\xfd",
                b"PAR1",
                b"Obj\x01",
                b"\xff\xfe",
                b"\xfe\xff",
            ];
            marks.iter().any(|mark| start.starts_with(mark))
        };
        let start = &self.pending[..if self.line == 1 {
            self.pending.len().min(256)
        } else {
            0
        }];
        if is_binary(start) {
            Some(
                "is compressed, binary or UTF-16, and only lines of CSV or JSON can be cut into batches",
            )
        } else if start
            .trim_ascii_start()
            .strip_prefix(b"[")
            .is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'{', ..]))
        {
            Some("begins an array, which cannot be cut into batches; send one object on each line")
        } else if self.pending.len() - self.whole.bytes > MOST_ROW_BYTES {
            Some("begins a row of over 256 MiB; perhaps a quote is never closed")
        } else {
            None
        }
    }

    /// Finds the ends of rows, until the batch is full.
    fn look(&mut self) {
        if let Some(Kind::Csv(ends)) = &mut self.kind
            && let Some((_, layout, _)) = self.shared.layouts.lock().first()
            && ends.learn(layout)
        {
            (self.seen, self.whole, self.searched, self.rows) = Default::default();
        }
        while !self.is_full() && self.whole.bytes < self.pending.len() {
            let mut unseen = &self.pending[self.searched..];
            self.searched += std::io::BufRead::skip_until(&mut unseen, b'\n').unwrap_or(0);
            let line = &self.pending[self.seen.bytes..self.searched];
            let is_last = self.has_ended && self.searched == self.pending.len();
            if !line.ends_with(b"\n") && !is_last {
                return;
            }
            let row = &self.pending[self.whole.bytes..self.searched];
            let row = row
                .strip_prefix(b"\xef\xbb\xbf")
                .unwrap_or(row)
                .trim_ascii();
            let (is_first, is_tombstone) = (self.kind.is_none(), row == b"null");
            if is_first && !row.is_empty() {
                self.kind = Some(match row.starts_with(b"{") || is_tombstone {
                    true if is_one_per_line(row) => Kind::JsonLines,
                    true => Kind::IndentedJson,
                    false => Kind::Csv(RecordEnds::default()),
                });
            }
            let (is_whole, counts) = match &mut self.kind {
                None => (true, false),
                Some(Kind::JsonLines) => (true, !is_tombstone),
                Some(Kind::IndentedJson) => (
                    row.is_empty() || is_tombstone || line.starts_with(b"}"),
                    !is_tombstone,
                ),
                Some(Kind::Csv(ends)) => {
                    // The first batch has to reach below the header, and so below any comments above that.
                    let is_at_top = self.line == 1 && !self.is_below_top;
                    let is_comment = row.is_empty() || row.starts_with(b"#");
                    let is_whole = ends.ends_with(line);
                    self.is_below_top |= is_whole && !is_comment;
                    (is_whole, !is_at_top || !is_comment && has_typed(row))
                }
            };
            self.seen = Place {
                bytes: self.searched,
                lines: self.seen.lines + u64::from(!line.is_empty()),
            };
            if is_whole || is_last {
                self.rows += u64::from(counts && !row.is_empty());
                self.whole = self.seen;
            }
        }
    }
}

/// Whether a line has a number or a date, and so is hardly a header.
fn has_typed(line: &[u8]) -> bool {
    let text = String::from_utf8_lossy(line);
    (text.split([',', ';', '\t', '|'])).any(|field| is_typed(field.trim_matches([' ', '"'])))
}
