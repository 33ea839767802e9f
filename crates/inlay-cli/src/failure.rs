//! Why the shell stops, as a message and an exit code.

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use inlay_datafusion::{ErrorKind, error_kind, error_message, error_position};

use crate::excerpt::excerpt;
use crate::style::Style;

/// What went wrong, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
    /// Shows the place in the statement.
    excerpt: Option<String>,
    /// What else the user has to know, such as which input was not applied.
    note: Option<String>,
}

/// Schedulers decide by these numbers whether to retry, so they never change.
#[derive(Clone, Copy, Debug)]
enum Exit {
    Failed = 1,
    Usage = 2,
    Conflict = 3,
    OutcomeUnknown = 4,
    Interrupted = 130,
    Terminated = 143,
}

impl Failure {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self::with_exit(Exit::Failed, message)
    }

    /// The command line names something that cannot be used. Nothing has run.
    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::with_exit(Exit::Usage, message)
    }

    pub(crate) fn interrupted() -> Self {
        Self::with_exit(Exit::Interrupted, "interrupted")
    }

    /// By SIGTERM.
    pub(crate) fn terminated() -> Self {
        Self::with_exit(Exit::Terminated, "interrupted by SIGTERM")
    }

    fn with_exit(exit: Exit, message: impl Into<String>) -> Self {
        Self {
            exit,
            message: message.into(),
            excerpt: None,
            note: None,
        }
    }

    /// Names where the failed statement begins.
    pub(crate) fn at(self, file: &str, line: usize) -> Self {
        Self {
            message: format!("{file}:{line}: {}", self.message),
            ..self
        }
    }

    /// The failure of a statement that begins on this line of its script.
    pub(crate) fn of_statement(error: DataFusionError, sql: &str, line: usize) -> Self {
        let excerpt = error_position(&error, sql)
            .and_then(|place| excerpt(sql, line, place, Style::of(std::io::stderr())));
        Self {
            excerpt,
            ..error.into()
        }
    }

    pub(crate) fn with_note(self, note: Option<String>) -> Self {
        Self { note, ..self }
    }

    /// What is shown below the message.
    pub(crate) fn details(&self) -> impl Iterator<Item = &String> {
        self.excerpt.iter().chain(&self.note)
    }

    pub(crate) fn note(&self) -> Option<&str> {
        self.note.as_deref()
    }

    /// Whether it is a setting that cannot be used, and nothing has run.
    pub fn is_usage(&self) -> bool {
        matches!(self.exit, Exit::Usage)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self.exit, Exit::Conflict)
    }

    pub(crate) fn is_interruption(&self) -> bool {
        matches!(self.exit, Exit::Interrupted)
    }

    /// An interruption can come during the upkeep that follows a commit.
    pub(crate) fn may_have_committed(&self) -> bool {
        matches!(
            self.exit,
            Exit::OutcomeUnknown | Exit::Interrupted | Exit::Terminated
        )
    }

    /// The exit code.
    pub(crate) fn code(&self) -> u8 {
        self.exit as u8
    }
}

impl From<DataFusionError> for Failure {
    fn from(error: DataFusionError) -> Self {
        let exit = match error_kind(&error) {
            ErrorKind::Conflict => Exit::Conflict,
            ErrorKind::Unknown => Exit::OutcomeUnknown,
            _ => Exit::Failed,
        };
        Self::with_exit(exit, error_message(&error))
    }
}

impl From<ArrowError> for Failure {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}
