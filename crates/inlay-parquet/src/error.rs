use arrow::error::ArrowError;
use parquet::errors::ParquetError;

/// The result of anything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be written or spliced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The rows, edits or options are wrong. Correct them and try again.
    #[error("{0}")]
    Invalid(String),
    /// The old file is not valid Parquet, or a checksum does not match.
    #[error("damaged Parquet file: {0}")]
    Damaged(String),
    /// The old file or the schema is valid, but uses something that this crate lacks.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The `parquet` crate refused the file.
    #[error(transparent)]
    Parquet(#[from] ParquetError),
    /// The caller's [`NewValues`](crate::NewValues) could not be loaded.
    #[error(transparent)]
    Values(Box<dyn std::error::Error + Send + Sync>),
    /// An Arrow kernel failed.
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl Error {
    pub(crate) fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }

    pub(crate) fn in_column(self, column: &str) -> Self {
        match self {
            Self::Damaged(cause) => Self::Damaged(format!("{cause}, in column {column}")),
            other => other,
        }
    }
}
