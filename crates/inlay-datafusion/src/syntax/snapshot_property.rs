//! `SET inlay.snapshot-property.NAME = value` and its RESET. No other setting has hyphens or capitals in its name.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::Statement;
use super::words::{Parsed, Words};

const PREFIX: &str = "inlay.snapshot-property";

pub(super) fn statement(parser: &mut Parser<'_>) -> Parsed<Option<Statement>> {
    let Some(verb) = parser.sees_any(&["SET", "RESET"]) else {
        return Ok(None);
    };
    let found = parser.maybe_parse(|parser| {
        parser.advance_token();
        let name = name(parser);
        match name.split_at_checked(PREFIX.len()) {
            Some((start, "")) if start.eq_ignore_ascii_case(PREFIX) => Ok(String::new()),
            Some((start, rest)) if start.eq_ignore_ascii_case(PREFIX) && rest.starts_with('.') => {
                Ok(rest[1..].to_owned())
            }
            _ => parser.wanted(PREFIX),
        }
    })?;
    let Some(key) = found else {
        return Ok(None);
    };
    if verb == "RESET" {
        return Ok(Some(Statement::SnapshotProperty(key, None)));
    }
    if !parser.takes("TO") {
        parser.expect_token(&Token::Eq)?;
    }
    let value = Box::new(parser.parse_expr()?);
    Ok(Some(Statement::SnapshotProperty(key, Some(value))))
}

/// The words, numbers, dots and hyphens up to the next blank. Any part may be in quotes.
fn name(parser: &mut Parser<'_>) -> String {
    let mut name = String::new();
    loop {
        let next = parser.peek_token_ref();
        if !name.is_empty() && next.span.start != parser.get_current_token().span.end {
            return name;
        }
        match &next.token {
            Token::Word(word) => name.push_str(&word.value),
            Token::Number(text, false) | Token::SingleQuotedString(text) => name.push_str(text),
            Token::Period => name.push('.'),
            Token::Minus => name.push('-'),
            _ => return name,
        }
        parser.advance_token();
    }
}
