//! COPY FROM and COPY TO.

use datafusion::sql::parser::{
    CopyToSource, CopyToStatement, DFParserBuilder, Statement as DataFusion,
};
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::ast::{Statement, Write, WriteKind};
use super::build::text;
use super::dialect::InlayDialect;
use super::words::{Parsed, Words};
use crate::Result;

/// The file of a COPY. Its path and the values of its options may have parameters.
#[derive(Debug, Clone)]
pub(crate) struct FileClause {
    pub(crate) path: Expr,
    /// `None` if the statement has DataFusion's own clauses in their place.
    pub(crate) options: Option<Vec<(String, Expr)>>,
}

/// What follows the table's name in a COPY FROM.
#[derive(Debug, Clone)]
pub(crate) struct Load {
    pub(crate) columns: Vec<Ident>,
    pub(crate) file: FileClause,
}

/// What follows the word COPY.
pub(super) fn copy(parser: &mut Parser<'_>) -> Result<Statement> {
    const DATAFUSIONS: &[&str] = &["STORED", "PARTITIONED", "OPTIONS"];
    let source = if parser.peek_token_ref().token == Token::LParen {
        CopyToSource::Query(parser.parse_parenthesized(Parser::parse_query)?)
    } else {
        let table = parser.name()?;
        if parser.peek_token_ref().token == Token::LParen || parser.sees("FROM") {
            let kind = WriteKind::Load(Box::new(load(parser)?));
            return Ok(Statement::Write(Box::new(Write {
                with: None,
                table,
                kind,
            })));
        }
        CopyToSource::Relation(table)
    };
    if parser.sees_any(DATAFUSIONS).is_some() {
        return with_clauses_of_datafusion(parser, source, None);
    }
    parser.needs("TO")?;
    let path = path(parser, Parser::parse_literal_string)?;
    if parser.sees_any(DATAFUSIONS).is_some() {
        return with_clauses_of_datafusion(parser, source, Some(path));
    }
    let copy = CopyToStatement {
        source,
        target: String::new(),
        partitioned_by: Vec::new(),
        stored_as: None,
        options: Vec::new(),
    };
    let options = Some(options(parser)?);
    Ok(Statement::Copy(
        copy,
        Box::new(FileClause { path, options }),
    ))
}

fn load(parser: &mut Parser<'_>) -> Parsed<Load> {
    let columns = match parser.sees("FROM") {
        true => Vec::new(),
        false => parser.list(Parser::parse_identifier)?,
    };
    parser.needs("FROM")?;
    let file = FileClause {
        path: path(parser, Parser::string)?,
        options: Some(options(parser)?),
    };
    Ok(Load { columns, file })
}

/// DataFusion's parser takes no parameter for a path. So it gets the rest of the statement, behind stand-ins for what is read.
fn with_clauses_of_datafusion(
    parser: &mut Parser<'_>,
    source: CopyToSource,
    path: Option<Expr>,
) -> Result<Statement> {
    let mut start = vec![Token::make_word("source", None)];
    if path.is_some() {
        start.extend([
            Token::make_keyword("TO"),
            Token::SingleQuotedString(String::new()),
        ]);
    }
    let mut tokens = Vec::from_iter(start.into_iter().map(TokenWithSpan::wrap));
    while !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
        tokens.push(parser.next_token());
    }
    let dialect = InlayDialect::default();
    let mut rest = DFParserBuilder::new(tokens)
        .with_dialect(&dialect)
        .build()?;
    let DataFusion::CopyTo(copy) = rest.parse_copy()? else {
        return Ok(Statement::Foreign { is_setting: false });
    };
    if rest.parser.peek_token_ref().token != Token::EOF {
        return Ok(rest.parser.wanted("end of statement")?);
    }
    let file = FileClause {
        path: path.unwrap_or_else(|| text(copy.target.clone())),
        options: None,
    };
    Ok(Statement::Copy(
        CopyToStatement { source, ..copy },
        Box::new(file),
    ))
}

/// An expression that begins with a string or a parameter, or else what `other` reads.
fn path<'a>(parser: &mut Parser<'a>, other: fn(&mut Parser<'a>) -> Parsed<String>) -> Parsed<Expr> {
    match parser.peek_token_ref().token {
        Token::SingleQuotedString(_) | Token::Placeholder(_) => parser.parse_expr(),
        _ => other(parser).map(text),
    }
}

/// `[WITH] (name [=] value, ...)`. A name alone is true.
fn options(parser: &mut Parser<'_>) -> Parsed<Vec<(String, Expr)>> {
    if !parser.takes("WITH") && parser.peek_token_ref().token != Token::LParen {
        return Ok(Vec::new());
    }
    parser.list(|parser| {
        let name = parser.parse_identifier()?.value;
        let _ = parser.consume_token(&Token::Eq) || parser.consume_token(&Token::RArrow);
        let value = match parser.peek_token().token {
            Token::Comma | Token::RParen => return Ok((name, text("true"))),
            Token::Placeholder(_) => return Ok((name, parser.parse_expr()?)),
            Token::SingleQuotedString(value)
            | Token::EscapedStringLiteral(value)
            | Token::Number(value, _) => value,
            Token::Word(word) => word.value,
            _ => return parser.wanted("the value of an option"),
        };
        parser.advance_token();
        Ok((name, text(value)))
    })
}
