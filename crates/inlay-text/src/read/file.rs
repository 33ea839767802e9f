//! What the reader needs of a file.

use std::fmt::{Arguments, Debug, Display};
use std::io::{self, BufRead, BufReader, Cursor, Read};

use arrow::array::ArrayRef;
use arrow::datatypes::Field;

use crate::{Error, LineBatch};

/// The contents of a file, from its start.
pub type Bytes = Box<dyn BufRead + Send>;

/// A file that can be read more than once.
pub trait File: Debug + Send + Sync {
    /// Its name in messages.
    fn name(&self) -> &str;

    /// Opens it. A failure of its storage, now or later, must be marked as [`unreadable`](crate::unreadable).
    fn bytes(&self) -> io::Result<Bytes>;

    /// Takes a warning about the file, which does not name it.
    fn warn(&self, warning: Arguments<'_>);

    /// The batch that it is, if it is one of an endless input.
    fn batch(&self) -> Option<&LineBatch> {
        None
    }

    /// Whether a column has one value for all its rows that is kept outside it, as in a folder's name.
    fn has_constant(&self, _column: &str) -> bool {
        false
    }

    /// That value for some rows, or the reason why the column cannot take it.
    fn constant(&self, _column: &Field, _rows: usize) -> Option<Result<ArrayRef, String>> {
        None
    }
}

impl dyn File + '_ {
    /// The lines of a batch are counted from the start of its input.
    pub(crate) fn first_line(&self) -> u64 {
        self.batch().map_or(1, |batch| *batch.lines().start())
    }

    /// The table of the first event that an earlier batch had under this option, or else `own`.
    pub(crate) fn first_table(&self, option: &str, own: &str) -> String {
        let Some(batch) = self.batch() else {
            return own.into();
        };
        let mut tables = batch.shared.tables.lock();
        tables.entry(option.into()).or_insert(own.into()).clone()
    }

    /// Whether no earlier batch of its input has asked about this subject.
    pub(crate) fn is_news(&self, subject: String) -> bool {
        (self.batch()).is_none_or(|batch| batch.shared.told.lock().insert(subject))
    }

    pub(crate) fn malformed(&self, cause: impl Display) -> Error {
        Error::Malformed(format!("{}: {cause}", self.name()))
    }

    pub(crate) fn malformed_at(&self, line: u64, cause: impl Display) -> Error {
        Error::BadRow {
            file: self.name().into(),
            line,
            column: None,
            cause: cause.to_string(),
        }
    }

    pub(crate) fn failed_read(&self, line: u64, cause: io::Error) -> Error {
        Error::of_read(format!("{}, line {line}", self.name()), cause)
    }
}

/// Returns up to `count` bytes from the start of a file, and all of its contents again.
pub fn peek(mut bytes: Bytes, count: u64) -> io::Result<(bytes::Bytes, Bytes)> {
    let mut start = Vec::new();
    if let Err(cause) = bytes.by_ref().take(count).read_to_end(&mut start) {
        if start.is_empty() {
            return Err(cause);
        }
        // Whoever reads up to the fault can tell its line.
        bytes = Box::new(BufReader::new(Failing(Some(cause))));
    }
    let start = bytes::Bytes::from(start);
    Ok((start.clone(), Box::new(Cursor::new(start).chain(bytes))))
}

/// Appends `count` bytes, or all that are left, and returns their number.
///
/// `read_to_end` would fill the room with zeros first.
pub(super) fn read_up_to(bytes: &mut Bytes, count: usize, into: &mut Vec<u8>) -> io::Result<usize> {
    let mut taken = 0;
    while taken < count {
        let next = match bytes.fill_buf() {
            Ok([]) => break,
            Ok(next) => &next[..next.len().min(count - taken)],
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            Err(cause) => return Err(cause),
        };
        let length = next.len();
        into.extend_from_slice(next);
        bytes.consume(length);
        taken += length;
    }
    Ok(taken)
}

struct Failing(Option<io::Error>);

impl Read for Failing {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.0.take().unwrap_or(io::ErrorKind::Other.into()))
    }
}
