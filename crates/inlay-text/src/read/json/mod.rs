//! Cuts JSON into rows: objects one after another, on any number of lines, or in arrays.
//!
//! - [`block`] takes rows that have a line each without parsing them, and [`split`] makes columns of those.
//! - [`lines`] cuts at every line break, so that a read can go on after a row that is not JSON.
//! - [`objects`] holds the texts of rows.

mod block;
mod lines;
mod objects;
mod split;

use std::sync::Arc;

use serde_json::value::RawValue;

use self::block::unparsed_row;
use super::cell::{BARE_NAN, MOST_ROW_BYTES, room_after};
use super::file::read_up_to;
use crate::{Bytes, Error, File, Result};

pub(super) use self::block::JsonBlock;
pub(super) use self::objects::Objects;

const NULL: &[u8] = b"null";

pub(super) struct JsonRows {
    file: Arc<dyn File>,
    bytes: Bytes,
    buffer: Vec<u8>,
    taken: usize,
    line: u64,
    is_in_array: bool,
    /// Whether a row that is only `null` is still to be warned of.
    warns: bool,
    /// Whether a row that has a line to itself is left for the block to parse.
    defers: bool,
    /// Whether each line is taken for a row.
    is_by_line: bool,
    /// For the text of the next block.
    room: usize,
}

impl JsonRows {
    pub(super) fn new(file: Arc<dyn File>, bytes: Bytes, warns: bool) -> Self {
        Self {
            line: file.first_line(),
            file,
            bytes,
            buffer: Vec::new(),
            taken: 0,
            is_in_array: false,
            warns,
            defers: false,
            is_by_line: false,
            room: 0,
        }
    }

    pub(super) fn deferring(self, defers: bool) -> Self {
        Self { defers, ..self }
    }

    pub(super) fn next_block(&mut self) -> Result<JsonBlock> {
        let mut block = JsonBlock {
            file: self.file.clone(),
            rows: Objects::with_room(self.room),
            is_by_line: self.is_by_line,
        };
        let filled = match self.is_by_line {
            true => self.fill_by_line(&mut block.rows),
            false => self.fill(&mut block.rows),
        };
        self.room = room_after(block.rows.text().len());
        match filled {
            Ok(()) => Ok(block),
            Err(fault) if self.is_by_line => Err(fault),
            // A fault of an earlier row comes first.
            Err(fault) => block.parsed().and(Err(fault)),
        }
    }

    /// The next rows. They are valid, unless this is [deferring](Self::deferring).
    pub(super) fn next_objects(&mut self) -> Result<Objects> {
        let mut rows = Objects::default();
        self.fill(&mut rows).map(|()| rows)
    }

    fn fill(&mut self, rows: &mut Objects) -> Result<()> {
        while !rows.is_full() && self.find_object()? {
            let rest = &self.buffer[self.taken..];
            if self.defers
                && let Some(length) = unparsed_row(rest)
                && let Ok(row) = str::from_utf8(&rest[..length])
            {
                rows.push(row, self.line);
                (self.line, self.taken) = (self.line + 1, self.taken + length);
                continue;
            }
            match serde_json::Deserializer::from_slice(rest)
                .into_iter::<&RawValue>()
                .next()
            {
                Some(Ok(object)) => {
                    rows.push(object.get(), self.line);
                    self.line += object.get().matches('\n').count() as u64;
                    self.taken += object.get().len();
                }
                Some(Err(cause))
                    if !cause.is_eof()
                        && let Some(quoted) = with_floats_quoted(rest) =>
                {
                    (self.buffer, self.taken) = (quoted, 0);
                }
                Some(Err(cause)) if !cause.is_eof() && !is_at_end(&cause, rest) => {
                    return Err(self.invalid(&cause));
                }
                _ if rest.len() > MOST_ROW_BYTES => {
                    return Err(self
                        .file
                        .malformed_at(self.line, "this object is over 256 MiB"));
                }
                unfinished => {
                    let cause = unfinished
                        .and_then(Result::err)
                        .filter(|cause| !cause.is_eof());
                    if !self.read_more()? {
                        let cut = || {
                            self.file
                                .malformed_at(self.line, "the file ends inside this object")
                        };
                        return Err(cause.map_or_else(cut, |cause| self.invalid(&cause)));
                    }
                }
            }
        }
        Ok(())
    }

    fn invalid(&self, cause: &serde_json::Error) -> Error {
        let line = self.line + cause.line().saturating_sub(1) as u64;
        let text = without_position(cause);
        self.file
            .malformed_at(line, format_args!("this is not JSON: {text}"))
    }

    /// Passes over what stands between rows, and returns whether there is another.
    fn find_object(&mut self) -> Result<bool> {
        loop {
            if self.buffer.len() - self.taken < NULL.len() {
                self.read_more()?;
            }
            match self.buffer.get(self.taken) {
                None if self.is_in_array => {
                    return Err(self
                        .file
                        .malformed_at(self.line, "the file ends inside its array"));
                }
                None => return Ok(false),
                Some(b'{') => return Ok(true),
                Some(b'[') if !self.is_in_array => self.is_in_array = true,
                Some(b']') if self.is_in_array => self.is_in_array = false,
                Some(b'\n') => self.line += 1,
                Some(b' ' | b'\t' | b'\r' | b',' | 0x1e) => {}
                Some(_) if self.buffer[self.taken..].starts_with(NULL) => {
                    self.warn_of_null();
                    self.taken += NULL.len() - 1;
                }
                Some(_) => {
                    let rest = String::from_utf8_lossy(&self.buffer[self.taken..]);
                    let found: String = rest
                        .chars()
                        .take(20)
                        .take_while(|c| !c.is_control())
                        .collect();
                    let cause =
                        format_args!("a row must be a JSON object, but this begins with '{found}'");
                    return Err(self.file.malformed_at(self.line, cause));
                }
            }
            self.taken += 1;
        }
    }

    fn warn_of_null(&mut self) {
        if std::mem::take(&mut self.warns) {
            let line = self.line;
            self.file.warn(format_args!(
                "left out each row that is only null, the first on line {line}"
            ));
        }
    }

    /// Doubles what is left, so that a large object is parsed only a few times.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let wanted = self.buffer.len().max(1 << 20);
        let read = read_up_to(&mut self.bytes, wanted, &mut self.buffer);
        let lines = || self.buffer.iter().filter(|&&byte| byte == b'\n').count() as u64;
        Ok(read.map_err(|cause| self.file.failed_read(self.line + lines(), cause))? > 0)
    }
}

/// The parser's own line is that within one object.
pub(super) fn without_position(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    text.split(" at line ").next().unwrap_or_default().into()
}

/// Whether JSON that starts so has an object on each line, and is neither indented nor an array.
pub(super) fn is_one_per_line(start: &[u8]) -> bool {
    let mut lines = start.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
    let first = lines.find(|line| !line.is_empty() && *line != NULL);
    first.is_none_or(|line| line != b"{" && !line.starts_with(b"["))
}

/// Python writes these without quotes, which is not JSON.
const FLOATS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// Gives `None` if the text has none of the [`FLOATS`] outside its strings.
fn with_floats_quoted(text: &[u8]) -> Option<Vec<u8>> {
    let (mut quoted, mut rest, mut is_in_string) = (Vec::with_capacity(text.len()), text, false);
    while let Some(&byte) = rest.first() {
        let float = FLOATS
            .iter()
            .find(|float| !is_in_string && rest.starts_with(float));
        let length = float.map_or(1 + usize::from(byte == b'\\'), |float| float.len());
        let (part, after) = rest.split_at(length.min(rest.len()));
        match float {
            Some(&b"NaN") => quoted.extend(BARE_NAN.bytes()),
            Some(_) => quoted.extend([b"\"", part, b"\""].concat()),
            None => quoted.extend(part),
        }
        (rest, is_in_string) = (after, is_in_string != (byte == b'"'));
    }
    (quoted.len() > text.len()).then_some(quoted)
}

/// A value that the end of the buffer cuts, as in `1.` or `Infin`, looks invalid and not unfinished.
fn is_at_end(cause: &serde_json::Error, text: &[u8]) -> bool {
    let line = text
        .split_inclusive(|&byte| byte == b'\n')
        .take(cause.line().saturating_sub(1));
    line.map(<[u8]>::len).sum::<usize>() + cause.column() + FLOATS[2].len() >= text.len()
}
