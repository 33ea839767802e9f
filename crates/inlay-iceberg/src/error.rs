use std::error::Error as StdError;
use std::io;

use io::ErrorKind::{
    InvalidData, IsADirectory, NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem,
    UnexpectedEof,
};
use object_store::Error as Store;
use parquet::errors::ParquetError;
use serde::{Deserialize, Serialize};

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type Cause = Box<dyn StdError + Send + Sync>;

/// Why something failed, which tells what would help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorCause {
    /// The statement or an option is wrong, or asks for something that Inlay lacks. Correct it.
    Statement,
    /// A value or a file to load does not fit, or an ASSERT failed. Correct the data.
    Data,
    /// Another writer got in the way. Run the transaction again.
    Conflict,
    /// Storage, the catalog or a worker did not answer or failed, or a disk is full. It may work later.
    Outage,
    /// One of those refused. Correct the credentials, the rights or the address.
    Access,
    /// A file of a table is missing or corrupt. Restore it, or roll the table back.
    Damage,
    /// The memory limit is too small. Raise it, or do less at once.
    Memory,
    /// Code that the embedding program supplied failed with an error of its own.
    External,
    /// A fault in Inlay or DataFusion. Report it.
    Bug,
}

impl ErrorCause {
    /// Tells an outage from a refusal, if there is an error of a disk or a store among the sources of this one.
    pub fn of_storage(error: &(dyn StdError + 'static)) -> Option<Self> {
        let is_refusal = |error: &(dyn StdError + 'static)| match error.downcast_ref::<io::Error>()
        {
            // A decoder reports bad bytes in this way.
            Some(disk) if [InvalidData, UnexpectedEof].contains(&disk.kind()) => None,
            Some(disk) => Some(
                [
                    IsADirectory,
                    NotADirectory,
                    NotFound,
                    PermissionDenied,
                    ReadOnlyFilesystem,
                ]
                .contains(&disk.kind())
                    || disk.get_ref().and_then(|inner| Self::of_storage(inner))
                        == Some(Self::Access),
            ),
            None => error.downcast_ref().map(|store| {
                matches!(
                    store,
                    Store::NotFound { .. }
                        | Store::PermissionDenied { .. }
                        | Store::Unauthenticated { .. }
                )
            }),
        };
        let sources = std::iter::successors(Some(error), |&error| error.source());
        let is_refusal = sources.filter_map(is_refusal).max()?;
        Some(if is_refusal {
            Self::Access
        } else {
            Self::Outage
        })
    }
}

/// What went wrong. Only after [`Error::Unknown`] may anything have changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is wrong. Correct it.
    #[error("{0}")]
    Invalid(String),
    /// The rows do not fit the table. Correct them.
    #[error("{0}")]
    Data(String),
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
        /// Whether that is its fault, or its storage's.
        why: ErrorCause,
        /// What went wrong with it.
        cause: Cause,
    },
    /// The catalog could not be reached, or refused.
    #[error("catalog: {1}")]
    Catalog(ErrorCause, Cause),
    /// A fault in Inlay itself.
    #[error("internal error: {0}")]
    Internal(Cause),
}

/// An [`Error::Invalid`], with the arguments of `format!`.
macro_rules! invalid {
    ($($text:tt)*) => { $crate::Error::Invalid(format!($($text)*)) };
}
pub(crate) use invalid;

/// A fault of a file that trying again will not mend.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Lost(String);

/// A catalog's answer that the user lacks a right.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Forbidden(String);

impl Error {
    /// Why it happened.
    pub fn why(&self) -> ErrorCause {
        match self {
            Self::Invalid(_) | Self::Unsupported(_) => ErrorCause::Statement,
            Self::Data(_) => ErrorCause::Data,
            Self::Conflict(_) => ErrorCause::Conflict,
            Self::Unknown(_) => ErrorCause::Outage,
            Self::File { why, .. } | Self::Catalog(why, _) => *why,
            Self::Internal(_) => ErrorCause::Bug,
        }
    }

    pub(crate) fn forbidden(cause: String) -> Self {
        Self::Catalog(ErrorCause::Access, Forbidden(cause).into())
    }

    /// Whether the catalog refused because the user lacks a right.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Catalog(_, cause) if cause.is::<Forbidden>())
    }

    pub(crate) fn internal(cause: impl Into<Cause>) -> Self {
        Self::Internal(cause.into())
    }

    /// The file is not there, or is damaged.
    pub(crate) fn lost(location: &str, cause: impl ToString) -> Self {
        Self::damaged(location, Lost(cause.to_string()))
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

    /// Ties a failure to the file, the folder or the table that it concerns.
    pub fn at(location: &str, why: ErrorCause, cause: impl Into<Cause>) -> Self {
        let (location, cause) = (location.to_owned(), cause.into());
        Self::File {
            location,
            why,
            cause,
        }
    }

    /// The storage could not read or write a file.
    pub fn file(location: &str, cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        let why = ErrorCause::of_storage(&*cause).unwrap_or(ErrorCause::Outage);
        Self::at(location, why, cause)
    }

    /// A location or a setting of its storage cannot be used.
    pub(crate) fn unusable(location: &str, cause: impl Into<Cause>) -> Self {
        Self::at(location, ErrorCause::Access, cause)
    }

    /// The bytes of a file arrived, and are wrong.
    pub fn damaged(location: &str, cause: impl Into<Cause>) -> Self {
        Self::at(location, ErrorCause::Damage, cause)
    }

    /// A failure of a Parquet reader. One that it only passed on stays as it was.
    pub(crate) fn of_reader(location: &str, cause: ParquetError) -> Self {
        match cause {
            ParquetError::External(cause) => match cause.downcast() {
                Ok(own) => *own,
                Err(cause) => Self::damaged(location, cause),
            },
            other => Self::damaged(location, other),
        }
    }

    /// Blames the file for a failure of the splicer, unless the edits were at fault.
    pub(crate) fn parquet(location: &str, cause: inlay_parquet::Error) -> Self {
        match cause {
            inlay_parquet::Error::Invalid(_) | inlay_parquet::Error::Values(_) => cause.into(),
            inlay_parquet::Error::Unsupported(_) => {
                Self::at(location, ErrorCause::Statement, cause)
            }
            _ => Self::damaged(location, cause),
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
            inlay_parquet::Error::Values(cause) => match cause.downcast() {
                Ok(own) => *own,
                Err(cause) => Self::Internal(cause),
            },
            other => Self::Data(other.to_string()),
        }
    }
}

impl From<arrow::error::ArrowError> for Error {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Data(error.to_string())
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
