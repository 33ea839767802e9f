//! Where in a statement an error is.

use std::ops::Range;

use datafusion::common::{DataFusionError, Diagnostic, SchemaError, Span};
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{self, Location, Token, TokenWithSpan};
use inlay_text::spelling::nearest_or_nothing;

use crate::syntax::{self, KEYWORDS};

/// Ties an error to a name in the statement.
pub(crate) fn at(error: DataFusionError, span: tokenizer::Span) -> DataFusionError {
    match Span::try_from_sqlparser_span(span) {
        Some(span) => error.with_diagnostic(Diagnostic::new_error("", Some(span))),
        None => error,
    }
}

/// For an error in another text than the statement's, such as that of a view.
pub(crate) fn elsewhere(error: DataFusionError) -> DataFusionError {
    error.with_diagnostic(Diagnostic::new_error("", None))
}

/// The bytes of a statement that one of its errors is about, if that is known.
///
/// ```
/// # use datafusion::prelude::SessionConfig;
/// # use inlay_datafusion::{Session, Warehouse};
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let warehouse = Warehouse::open(&folder.path().to_string_lossy()).await?;
/// # let session = Session::new(warehouse, SessionConfig::new())?;
/// let sql = "SELECT * FROM ordres";
/// let error = session.sql(sql).await.unwrap_err();
/// let place = inlay_datafusion::error_position(&error, sql);
/// assert_eq!(place.map(|bytes| &sql[bytes]), Some("ordres"));
/// # Ok(())
/// # }
/// ```
pub fn error_position(error: &DataFusionError, sql: &str) -> Option<Range<usize>> {
    let mut chain = std::iter::successors(Some(error as &dyn std::error::Error), |&error| {
        error.source()
    });
    let diagnostic = chain.find_map(|error| error.downcast_ref::<DataFusionError>()?.diagnostic());
    let place = |at: datafusion::common::Location| Location::new(at.line, at.column);
    let span = match (diagnostic, error.find_root()) {
        (Some(found), _) if found.span.is_some() || found.message.is_empty() => found
            .span
            .map(|span| tokenizer::Span::new(place(span.start), place(span.end)))?,
        (_, DataFusionError::SchemaError(cause, _)) => match &**cause {
            SchemaError::FieldNotFound { field, .. }
            | SchemaError::AmbiguousReference { field } => {
                let is_it = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if word.value.eq_ignore_ascii_case(&field.name));
                syntax::tokens(sql).into_iter().find(is_it)?.span
            }
            _ => return None,
        },
        _ => return None,
    };
    let mut cursor = syntax::Cursor::new(sql);
    Some(cursor.seek(span.start)..cursor.seek(span.end))
}

/// Moves the position of a syntax error from its text to its span, and suggests a keyword.
pub(crate) fn of_syntax(error: DataFusionError, sql: &str) -> DataFusionError {
    let DataFusionError::SQL(cause, _) = error.find_root() else {
        return error;
    };
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = &**cause else {
        return error;
    };
    let tokens = syntax::tokens(sql);
    // The text is the only place where the parser keeps the position.
    let split = text.rsplit_once(" at Line: ").and_then(|(text, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        let start = Location::new(line.parse().ok()?, column.parse().ok()?);
        Some((text, start))
    });
    let last = tokens.last().filter(|_| text.ends_with("EOF"));
    let Some((text, start)) = split.or(last.map(|last| (text.as_str(), last.span.end))) else {
        return error;
    };
    let before = tokens.partition_point(|token| token.span.start <= start);
    let keyword = |token: &TokenWithSpan| match &token.token {
        Token::Word(word)
            if word.quote_style.is_none()
                && word.value.len() > 3
                && !KEYWORDS.contains(&word.value.to_uppercase().as_str()) =>
        {
            let question = nearest_or_nothing(&word.value, KEYWORDS.iter().copied());
            (!question.is_empty()).then_some((question, token.span))
        }
        _ => None,
    };
    // A misspelt keyword passes for an alias, and the word after it gets the blame.
    let is_table = |at: usize| {
        let leads = |word: &str| {
            ["FROM", "INTO", "JOIN", "TABLE", "UPDATE"].contains(&word.to_uppercase().as_str())
        };
        at > 0 && matches!(&tokens[at - 1].token, Token::Word(word) if leads(&word.value))
    };
    let suspect = (before.saturating_sub(2)..before)
        .filter(|&at| !is_table(at))
        .find_map(|at| keyword(&tokens[at]));
    let found = tokens[..before]
        .last()
        .map(|token| token.span)
        .filter(|span| span.start == start);
    let found = found.unwrap_or(tokenizer::Span::new(start, start));
    let (question, span) = suspect.unwrap_or((String::new(), found));
    let text = text.replace("found: EOF", "found the end of the statement");
    let error = ParserError::ParserError(format!("{text}{question}"));
    at(error.into(), span)
}
