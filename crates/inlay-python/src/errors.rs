//! Which of the exceptions in `inlaydb/_errors.py` an error becomes.

use datafusion::error::DataFusionError;
use inlay_cli::Failure;
use inlay_datafusion::{ErrorCause, ErrorKind, error_cause, error_kind, error_message};
use pyo3::{PyErr, import_exception};

import_exception!(inlaydb._errors, ConflictError);
import_exception!(inlaydb._errors, DataError);
import_exception!(inlaydb._errors, InterfaceError);
import_exception!(inlaydb._errors, InternalError);
import_exception!(inlaydb._errors, OperationalError);
import_exception!(inlaydb._errors, ProgrammingError);
import_exception!(inlaydb._errors, UnknownOutcomeError);

pub(crate) fn raised(error: &DataFusionError) -> PyErr {
    let message = error_message(error);
    match (error_kind(error), error_cause(error)) {
        (ErrorKind::Conflict, _) => ConflictError::new_err(message),
        (ErrorKind::Unknown, _) => UnknownOutcomeError::new_err(message),
        (_, ErrorCause::Statement) => ProgrammingError::new_err(message),
        (_, ErrorCause::Data) => DataError::new_err(message),
        (_, ErrorCause::Bug) => InternalError::new_err(message),
        _ => OperationalError::new_err(message),
    }
}

/// For `map_err`.
pub(crate) fn raise(error: impl Into<DataFusionError>) -> PyErr {
    raised(&error.into())
}

pub(crate) fn of_connecting(failure: Failure) -> PyErr {
    match failure.is_usage() {
        true => ProgrammingError::new_err(failure.to_string()),
        false => OperationalError::new_err(failure.to_string()),
    }
}
