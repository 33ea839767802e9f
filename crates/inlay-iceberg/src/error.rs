use std::error::Error as StdError;

use parquet::errors::ParquetError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn StdError + Send + Sync>;

/// What went wrong. Only after [`Error::Unknown`] may anything have changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong. Correct it.
    #[error("{0}")]
    Invalid(String),
    /// The request or the table needs something that Inlay lacks.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// Another writer changed what this one read or replaced. Start again from the new state.
    #[error("commit conflict: {0}")]
    Conflict(String),
    /// The commit may or may not have been applied. Look before trying again.
    #[error("the outcome of the commit is unknown: {0}")]
    Unknown(String),
    /// A file could not be read, understood or written.
    #[error("{location}: {cause}")]
    File {
        /// Where the file is.
        location: String,
        /// What went wrong with it.
        cause: Cause,
    },
    /// The catalog could not be reached, or refused.
    #[error("catalog: {0}")]
    Catalog(Cause),
    /// A fault in Inlay itself.
    #[error("internal error: {0}")]
    Internal(Cause),
}

/// A fault of a file that trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Lost(String);

/// A catalog's answer that the user lacks a right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Forbidden(String);

impl Error {
    pub(crate) fn forbidden(cause: String) -> Self {
        Self::Catalog(Forbidden(cause).into())
    }

    /// Whether the catalog refused because the user lacks a right.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Catalog(cause) if cause.is::<Forbidden>())
    }

    /// The file is not there, or is damaged.
    pub(crate) fn lost(location: &str, cause: impl ToString) -> Self {
        Self::file(location, Lost(cause.to_string()))
    }

    /// Whether a file is not there, or is damaged.
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::File { cause, .. } if cause.is::<Lost>())
    }

    /// Takes a lost file for one with nothing in it.
    pub(crate) fn unless_lost<T: Default>(self) -> Result<T> {
        if self.is_lost() {
            Ok(T::default())
        } else {
            Err(self)
        }
    }

    /// Ties a failure to the file that it concerns.
    pub fn file(location: &str, cause: impl Into<Cause>) -> Self {
        Self::File {
            location: location.to_owned(),
            cause: cause.into(),
        }
    }

    /// A failure of a Parquet reader. One that it only passed on stays as it was.
    pub(crate) fn of_reader(location: &str, cause: ParquetError) -> Self {
        match cause {
            ParquetError::External(cause) => match cause.downcast() {
                Ok(own) => *own,
                Err(cause) => Self::file(location, cause),
            },
            other => Self::file(location, other),
        }
    }

    /// Blames the file for a failure of the splicer, unless the edits were at fault.
    pub(crate) fn parquet(location: &str, cause: inlay_parquet::Error) -> Self {
        match cause {
            inlay_parquet::Error::Invalid(_) => cause.into(),
            _ => Self::file(location, cause),
        }
    }
}

impl From<iceberg::Error> for Error {
    fn from(error: iceberg::Error) -> Self {
        match error.source() {
            Some(cause) => Self::Invalid(format!("{}: {cause}", error.message())),
            None => Self::Invalid(error.message().to_owned()),
        }
    }
}

impl From<inlay_parquet::Error> for Error {
    fn from(error: inlay_parquet::Error) -> Self {
        match error {
            inlay_parquet::Error::Unsupported(what) => Self::Unsupported(what),
            other => Self::Invalid(other.to_string()),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<iceberg::spec::DataFileBuilderError> for Error {
    fn from(error: iceberg::spec::DataFileBuilderError) -> Self {
        Self::Internal(error.into())
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Internal(error.into())
    }
}
