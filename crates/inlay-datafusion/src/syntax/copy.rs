//! COPY FROM and COPY TO.

use datafusion::sql::parser::{CopyToSource, CopyToStatement, DFParser, Statement as DataFusion};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{FileOptions, Statement, Write, WriteKind};
use super::words::{Parsed, Words};
use crate::Result;

/// What follows the word COPY.
pub(super) fn copy(outer: &mut DFParser<'_>) -> Result<Statement> {
    let start = outer.parser.peek_token_ref().span;
    if let Some(statement) = own(&mut outer.parser)? {
        return Ok(statement);
    }
    while outer.parser.peek_token_ref().span != start {
        outer.parser.prev_token();
    }
    Ok(match outer.parse_copy()? {
        DataFusion::CopyTo(copy) => Statement::Copy(copy, None),
        _ => Statement::Foreign { is_setting: false },
    })
}

/// `None` if the statement has DataFusion's own clauses.
fn own(parser: &mut Parser<'_>) -> Parsed<Option<Statement>> {
    const DATAFUSIONS: &[&str] = &["STORED", "PARTITIONED", "OPTIONS"];
    let source = if parser.peek_token_ref().token == Token::LParen {
        CopyToSource::Query(parser.parse_parenthesized(Parser::parse_query)?)
    } else {
        let table = parser.name()?;
        let has_columns = parser.peek_token_ref().token == Token::LParen;
        if has_columns || parser.sees("FROM") {
            let columns = has_columns
                .then(|| parser.list(Parser::parse_identifier))
                .transpose()?
                .unwrap_or_default();
            parser.needs("FROM")?;
            let kind = WriteKind::Load {
                columns,
                path: parser.string()?,
                options: options(parser)?,
            };
            return Ok(Some(Statement::Write(Box::new(Write {
                with: None,
                table,
                kind,
            }))));
        }
        CopyToSource::Relation(table)
    };
    if parser.sees_any(DATAFUSIONS).is_some() {
        return Ok(None);
    }
    parser.needs("TO")?;
    let target = parser.parse_literal_string()?;
    if parser.sees_any(DATAFUSIONS).is_some() {
        return Ok(None);
    }
    let copy = CopyToStatement {
        source,
        target,
        partitioned_by: Vec::new(),
        stored_as: None,
        options: Vec::new(),
    };
    Ok(Some(Statement::Copy(copy, Some(options(parser)?))))
}

/// `[WITH] (name [=] value, ...)`. A name alone is true.
fn options(parser: &mut Parser<'_>) -> Parsed<FileOptions> {
    if !parser.takes("WITH") && parser.peek_token_ref().token != Token::LParen {
        return Ok(Vec::new());
    }
    parser.list(|parser| {
        let name = parser.parse_identifier()?.value;
        let _ = parser.consume_token(&Token::Eq) || parser.consume_token(&Token::RArrow);
        let value = match parser.peek_token().token {
            Token::Comma | Token::RParen => return Ok((name, "true".to_owned())),
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::Number(text, _) => text,
            Token::Word(word) => word.value,
            _ => return parser.wanted("the value of an option"),
        };
        parser.advance_token();
        Ok((name, value))
    })
}
