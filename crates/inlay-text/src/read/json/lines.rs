//! JSON with one row on each line, where a row that is not JSON does no harm to the next.

use std::borrow::Cow;

use memchr::memchr;
use serde_json::value::RawValue;

use super::split::is_gap;
use super::{JsonRows, NULL, Objects, with_floats_quoted, without_position};
use crate::Result;
use crate::read::cell::MOST_ROW_BYTES;

impl JsonRows {
    /// Takes each line for one row, whatever is in it, unless the start of the file speaks against that.
    pub(crate) fn by_line_if_possible(mut self) -> Result<Self> {
        self.read_more()?;
        let start = self.buffer.trim_ascii_start();
        let line = &start[..memchr(b'\n', start).unwrap_or(start.len())];
        let mut values = serde_json::Deserializer::from_slice(start).into_iter::<&RawValue>();
        let is_otherwise = matches!(values.next(), Some(Ok(first)) if match line.get(first.get().len()..) {
            Some(rest) => rest.iter().find(|&&byte| !is_gap(&[byte])) == Some(&b'{'),
            None => true,
        });
        self.is_by_line = !opens_document(line, start) && !is_otherwise;
        // Where rows are not lines, nothing tells where a broken one ends. It must then fail the file.
        self.defers = false;
        Ok(self)
    }

    pub(super) fn fill_by_line(&mut self, rows: &mut Objects) -> Result<()> {
        while !rows.is_full() {
            let length = match memchr(b'\n', &self.buffer[self.taken..]) {
                Some(end) => end + 1,
                None if self.buffer.len() - self.taken > MOST_ROW_BYTES => {
                    return Err(self
                        .file
                        .malformed_at(self.line, "this line is over 256 MiB"));
                }
                None if self.read_more()? => continue,
                None if self.buffer.is_empty() => break,
                None => self.buffer.len(),
            };
            let line = &self.buffer[self.taken..][..length];
            match line.strip_prefix(b"\x1e").unwrap_or(line).trim_ascii() {
                [] => {}
                NULL => self.warn_of_null(),
                row => rows.push(&String::from_utf8_lossy(row), self.line),
            }
            (self.line, self.taken) = (self.line + 1, self.taken + length);
        }
        Ok(())
    }
}

/// Whether JSON with this first line is an array of rows, or is indented. Any other such line is a bad row.
fn opens_document(line: &[u8], start: &[u8]) -> bool {
    let next = start
        .get(1..)
        .and_then(|rest| rest.trim_ascii_start().first());
    matches!(
        (line.trim_ascii(), next),
        ([b'[', ..], Some(b'{' | b']' | b'n')) | (b"{", Some(b'"' | b'}'))
    )
}

/// The object that a line is, or else what is wrong with it.
pub(super) fn object_of(line: &str) -> Result<Cow<'_, str>, String> {
    let text = line.trim_end_matches([',', ' ']);
    match serde_json::from_str::<&RawValue>(text) {
        Ok(_) if text.starts_with('{') => Ok(text.into()),
        Ok(_) => Err("a row must be a JSON object".into()),
        Err(cause) => match with_floats_quoted(text.as_bytes()) {
            Some(quoted) => Ok(object_of(&String::from_utf8_lossy(&quoted))?
                .into_owned()
                .into()),
            None => Err(format!("this is not JSON: {}", without_position(&cause))),
        },
    }
}
