use std::io;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An option does not fit the file. Correct the option.
    #[error("{0}")]
    Invalid(String),
    /// The file's contents are wrong. Correct the file, or say by an option how to read it.
    #[error("{0}")]
    Malformed(String),
    /// One row is wrong, and the rest of its file may be right.
    #[error("{file}, line {line}{}: {cause}", column.as_ref().map_or(String::new(), |name| format!(", column {name}")))]
    BadRow {
        /// The name of the file.
        file: String,
        /// The line of the fault.
        line: u64,
        /// The column, if the fault is in one value.
        column: Option<String>,
        /// What is wrong.
        cause: String,
    },
    /// The bytes of the file did not arrive. Nothing is known to be wrong with them.
    #[error("{place}: {source}")]
    Unreadable {
        /// The file, and perhaps a line of it.
        place: String,
        /// What its storage said.
        source: io::Error,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct FromStorage(io::Error);

/// Marks a failure of the storage, so that it is not taken for a fault of the file's contents
/// once it has passed through a decompressor or a decoder.
pub fn unreadable(cause: io::Error) -> io::Error {
    io::Error::other(FromStorage(cause))
}

impl Error {
    /// The failure of a read. It blames the contents, unless it was marked as [`unreadable`].
    pub fn of_read(place: String, cause: io::Error) -> Self {
        match cause.downcast() {
            Ok(FromStorage(source)) => Self::Unreadable { place, source },
            Err(cause) => Self::Malformed(format!("{place}: {cause}")),
        }
    }
}
