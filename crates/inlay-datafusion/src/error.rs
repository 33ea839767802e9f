//! Inlay's errors travel inside DataFusion's. These functions get them out again.

use std::error::Error as StdError;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use inlay_iceberg::Error;

/// The result of anything in this crate that can fail.
pub type Result<T, E = DataFusionError> = std::result::Result<T, E>;

/// Marks the error of a file that a worker found lost.
const LOST: &str = "a file is lost";

/// What the caller should do about an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The statement or its data is wrong, and nothing changed. Correct it.
    Invalid,
    /// Another writer got in the way, and nothing changed. Run the transaction again.
    Conflict,
    /// The commit may or may not have been applied. Look at the table before running it again.
    Unknown,
    /// Storage, the catalog, memory or Inlay itself failed, and nothing changed.
    Other,
}

/// Tells what kind of error this is.
pub fn error_kind(error: &DataFusionError) -> ErrorKind {
    use DataFusionError as D;
    match (own(error), error.find_root()) {
        (Some(Error::Conflict(_)), _) => ErrorKind::Conflict,
        (Some(Error::Unknown(_)), _) => ErrorKind::Unknown,
        (Some(Error::Invalid(_) | Error::Unsupported(_)), _) => ErrorKind::Invalid,
        (Some(_), _) => ErrorKind::Other,
        (None, D::ArrowError(cause, _)) if matches!(**cause, ArrowError::IoError(..)) => {
            ErrorKind::Other
        }
        (None, D::SQL(..) | D::Plan(_) | D::SchemaError(..) | D::NotImplemented(_)) => {
            ErrorKind::Invalid
        }
        (None, D::Execution(_) | D::Configuration(_) | D::ArrowError(..)) => ErrorKind::Invalid,
        (None, _) => ErrorKind::Other,
    }
}

/// The cause of an error, without the names of the layers that it passed on its way up.
pub fn error_message(error: &DataFusionError) -> String {
    match (own(error), error.find_root()) {
        (Some(own), _) => own.to_string(),
        (None, DataFusionError::SQL(cause, _)) => match &**cause {
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => {
                format!("syntax error: {text}")
            }
            ParserError::RecursionLimitExceeded => "the statement is nested too deeply".to_owned(),
        },
        (None, root @ DataFusionError::Internal(_)) => root.strip_backtrace(),
        (None, root) => root.message().into_owned(),
    }
}

/// Whether a Parquet reader could not make sense of a file, and said so without its name.
pub(crate) fn is_damage(error: &DataFusionError) -> bool {
    own(error).is_none()
        && match error.find_root() {
            DataFusionError::ArrowError(cause, _) => matches!(**cause, ArrowError::ParquetError(_)),
            root => matches!(root, DataFusionError::ParquetError(_)),
        }
}

pub(crate) fn is_lost(error: &DataFusionError) -> bool {
    own(error).is_some_and(Error::is_lost)
        || causes(error).any(|cause| matches!(cause.downcast_ref(), Some(DataFusionError::Context(mark, _)) if mark == LOST))
}

/// An error of the same kind and with the same message, in the types that can be sent to another machine.
pub fn portable_error(error: DataFusionError) -> DataFusionError {
    match own(&error) {
        Some(own @ (Error::Invalid(_) | Error::Unsupported(_))) => {
            DataFusionError::Execution(own.to_string())
        }
        Some(own) if own.is_lost() => {
            DataFusionError::External(own.to_string().into()).context(LOST)
        }
        Some(own) => DataFusionError::External(own.to_string().into()),
        None => error,
    }
}

fn causes(error: &DataFusionError) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &dyn StdError), |&error| error.source())
}

fn own(error: &DataFusionError) -> Option<&Error> {
    causes(error).find_map(|error| error.downcast_ref())
}

/// Carries the errors of the crates below in DataFusion's.
pub(crate) trait Lift<T> {
    fn lift(self) -> Result<T>;
}

impl<T, E: Into<Error>> Lift<T> for std::result::Result<T, E> {
    fn lift(self) -> Result<T> {
        self.map_err(|error| DataFusionError::External(Box::new(error.into())))
    }
}

/// Refuses something that is valid SQL, by name.
pub(crate) fn unsupported<T>(what: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(what.into())).lift()
}

/// Carries an error of the reader of text.
pub(crate) fn of_text(error: inlay_text::Error) -> DataFusionError {
    match error {
        inlay_text::Error::Invalid(message) => DataFusionError::Plan(message),
        other => DataFusionError::Execution(other.to_string()),
    }
}
