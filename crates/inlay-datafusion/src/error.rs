//! Inlay's errors travel inside DataFusion's. These functions get them out again.

use std::error::Error as StdError;

use DataFusionError as D;
use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use inlay_iceberg::{Error, ErrorCause};

/// The result of anything in this crate that can fail.
pub type Result<T, E = DataFusionError> = std::result::Result<T, E>;

/// An error from a worker has lost its type, so its cause comes along as a context with this before it.
const CAUSE: &str = "inlay.cause=";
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

/// Tells what the caller should do about an error. [`error_cause`] tells more exactly why it arose.
///
/// See there for an example.
pub fn error_kind(error: &DataFusionError) -> ErrorKind {
    use DataFusionError as D;
    match (own(error), error.find_root()) {
        (Some(Error::Conflict(_)), _) => ErrorKind::Conflict,
        (Some(Error::Unknown(_)), _) => ErrorKind::Unknown,
        (Some(Error::Invalid(_) | Error::Data(_) | Error::Unsupported(_)), _) => ErrorKind::Invalid,
        (Some(_), _) => ErrorKind::Other,
        (None, D::External(cause)) => cause
            .downcast_ref()
            .map_or(ErrorKind::Other, |own: &Failure| own.kind),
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

/// Tells why an error arose. That is decided where it arises, and never by its text.
///
/// Look at [`error_kind`] before running a statement again: an outage can leave a commit's outcome unknown.
///
/// ```
/// # use datafusion::prelude::SessionConfig;
/// use inlay_datafusion::{ErrorCause, ErrorKind, error_cause, error_kind, error_message};
/// # use inlay_datafusion::{Session, Warehouse};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
/// # let session = Session::new(warehouse, SessionConfig::new())?;
/// session.sql("CREATE TABLE stock (sku STRING NOT NULL)").await?;
/// let error = session.sql("INSERT INTO stock VALUES (NULL)").await.unwrap_err();
///
/// assert_eq!(error_kind(&error), ErrorKind::Invalid);
/// assert_eq!(error_cause(&error), ErrorCause::Data);
/// assert!(error_message(&error).contains("column sku is required"));
/// # Ok(())
/// # }
/// ```
pub fn error_cause(error: &DataFusionError) -> ErrorCause {
    let sent = marks(error).find_map(|mark| serde_json::from_str(mark.strip_prefix(CAUSE)?).ok());
    let known = sent.or(own(error).map(Error::why));
    known.unwrap_or_else(|| match error.find_root() {
        D::External(cause) if let Some(Failure { cause, .. }) = cause.downcast_ref() => *cause,
        D::External(cause) if cause.is::<std::io::Error>() => ErrorCause::External,
        _ if let Some(cause) = ErrorCause::of_storage(error) => cause,
        D::SQL(..)
        | D::Plan(_)
        | D::SchemaError(..)
        | D::NotImplemented(_)
        | D::Configuration(_) => ErrorCause::Statement,
        D::Execution(_) | D::ArrowError(..) | D::ParquetError(_) | D::IoError(_) => {
            ErrorCause::Data
        }
        D::ResourcesExhausted(_) => ErrorCause::Memory,
        D::External(_) => ErrorCause::External,
        _ => ErrorCause::Bug,
    })
}

/// The message of an error, without the names of the layers that it passed on its way up.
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

/// Whether a file of a table is missing or damaged, which an expiry under the statement can explain.
pub(crate) fn is_lost(error: &DataFusionError) -> bool {
    own(error).is_some_and(Error::is_lost) || marks(error).any(|mark| mark == LOST)
}

/// An error of the same kind, cause and message, in the types that can be sent to another machine.
pub fn portable_error(error: DataFusionError) -> DataFusionError {
    let (cause, is_lost) = (error_cause(&error), is_lost(&error));
    let plain = match own(&error).map(Error::to_string) {
        Some(text) if error_kind(&error) == ErrorKind::Invalid => DataFusionError::Execution(text),
        Some(text) => DataFusionError::External(text.into()),
        None => error,
    };
    let plain = if is_lost { plain.context(LOST) } else { plain };
    // These come through with their variants, which tell the cause.
    match cause {
        ErrorCause::Data | ErrorCause::Statement | ErrorCause::Memory
            if error_cause(&plain) == cause =>
        {
            plain
        }
        _ => plain.context(format!("{CAUSE}{}", serde_json::json!(cause))),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Failure {
    kind: ErrorKind,
    cause: ErrorCause,
    message: String,
}

/// An error of the kind [`ErrorKind::Other`], for a failure outside the warehouse.
pub fn failure(cause: ErrorCause, message: String) -> DataFusionError {
    let kind = ErrorKind::Other;
    DataFusionError::External(Box::new(Failure {
        kind,
        cause,
        message,
    }))
}

/// Whether an error has been put into words by [`failure`] already.
pub(crate) fn is_failure(error: &DataFusionError) -> bool {
    causes(error).any(|cause| cause.is::<Failure>())
}

/// The error of a file that a statement names, in other words. It blames the storage if that
/// failed, and else the file. A path that is refused is the statement's to correct.
pub(crate) fn blamed(error: &(dyn StdError + 'static), message: String) -> DataFusionError {
    let (kind, cause) = match ErrorCause::of_storage(error) {
        None => return DataFusionError::Execution(message),
        Some(ErrorCause::Access) => (ErrorKind::Invalid, ErrorCause::Access),
        Some(cause) => (ErrorKind::Other, cause),
    };
    DataFusionError::External(Box::new(Failure {
        kind,
        cause,
        message,
    }))
}

fn marks(error: &DataFusionError) -> impl Iterator<Item = &str> {
    causes(error).filter_map(|cause| match cause.downcast_ref()? {
        DataFusionError::Context(mark, _) => Some(mark.as_str()),
        _ => None,
    })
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
        inlay_text::Error::Malformed(message) => DataFusionError::Execution(message),
        inlay_text::Error::BadRow { .. } => DataFusionError::Execution(error.to_string()),
        inlay_text::Error::Unreadable { .. } => blamed(&error, error.to_string()),
    }
}
