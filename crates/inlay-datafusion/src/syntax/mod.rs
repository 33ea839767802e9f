//! From text to [`ast::Statement`].
//!
//! Queries, expressions and types are sqlparser's. The statements around them are parsed here, word
//! by word, so a clause that Inlay does not know is a syntax error and cannot be ignored.

mod alter;
mod apply;
pub(crate) mod ast;
pub(crate) mod build;
pub(crate) mod copy;
mod definitions;
mod dialect;
mod keywords;
mod limits;
pub(crate) mod literals;
mod locals;
mod merge;
pub(crate) mod operation;
pub(crate) mod position;
mod precedence;
pub(crate) mod refs;
mod respell;
mod script;
mod snapshot_property;
mod statement;
mod trino;
mod types;
mod words;
mod writes;

use datafusion::common::plan_err;
use datafusion::sql::parser::DFParserBuilder;
use datafusion::sql::sqlparser::parser::ParserError;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use self::ast::Statement;
use self::dialect::InlayDialect;
use self::words::is_blank;
use crate::Result;

pub use self::keywords::KEYWORDS;
pub(crate) use self::script::Cursor;
pub use self::script::{ScriptStatement, split_statements};
pub(crate) use self::statement::{all_of, columns_in, name_in, rows_where, select, sort_keys_in};

/// Parses exactly one statement.
pub(crate) fn parse(sql: &str, recursion_limit: usize) -> Result<Statement> {
    limits::check_size(sql)?;
    parse_text(sql, recursion_limit).map_err(|error| position::of_syntax(error, sql))
}

/// The tokens up to any fault, without blanks and comments.
pub(crate) fn tokens(sql: &str) -> Vec<TokenWithSpan> {
    let mut tokens = Vec::new();
    drop(
        Tokenizer::new(&InlayDialect::default(), sql).tokenize_with_location_into_buf(&mut tokens),
    );
    tokens.retain(|token| !is_blank(token));
    tokens
}

fn parse_text(sql: &str, recursion_limit: usize) -> Result<Statement> {
    let tokens = Tokenizer::new(&InlayDialect::default(), sql)
        .tokenize_with_location()
        .map_err(ParserError::from)?;
    let tokens = respell::all(numbered(limits::check_depth(tokens)?)?)?;
    let dialect = InlayDialect::for_tokens(tokens.len());
    let mut parser = DFParserBuilder::new(tokens)
        .with_dialect(&dialect)
        .with_recursion_limit(recursion_limit.max(limits::PARSER_DEPTH))
        .build()?;
    let statement = statement::statement(&mut parser, sql)?;
    dialect.check_effort()?;
    let mut ended = false;
    while parser.parser.consume_token(&Token::SemiColon) {
        ended = true;
    }
    match parser.parser.peek_token() {
        next if next.token == Token::EOF => Ok(statement),
        _ if ended => {
            plan_err!("this is more than one statement; split_statements takes a script apart")
        }
        next => Ok(parser.parser.expected("end of statement", next)?),
    }
}

/// Makes `$1` of the first `?`, and so on.
fn numbered(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut marks, mut has_numbers) = (0, false);
    for token in &mut tokens {
        match &mut token.token {
            Token::Placeholder(name) if name == "?" => {
                marks += 1;
                *name = format!("${marks}");
            }
            Token::Placeholder(name) => has_numbers |= name[1..].parse::<usize>().is_ok(),
            _ => {}
        }
    }
    match marks > 0 && has_numbers {
        true => plan_err!("a statement cannot have both ? and numbered parameters such as $1"),
        false => Ok(tokens),
    }
}

/// How many values a statement takes by their place: one for each `?`, or up to its highest `$1`, `$2` and so on.
///
/// ```
/// assert_eq!(inlay_datafusion::count_parameters("SELECT ?, '?', $day, ?")?, 2);
/// # Ok::<(), datafusion::error::DataFusionError>(())
/// ```
pub fn count_parameters(sql: &str) -> Result<usize> {
    limits::check_size(sql)?;
    let number = |token: TokenWithSpan| match token.token {
        Token::Placeholder(name) => name[1..].parse().ok(),
        _ => None,
    };
    let numbers = numbered(tokens(sql))?.into_iter().filter_map(number);
    Ok(numbers.max().unwrap_or(0))
}

/// A name as one identifier of SQL. It is in quotes unless it is a plain word, which also matches in another letter case.
///
/// ```
/// use inlay_datafusion::quoted;
///
/// assert_eq!([quoted("orders"), quoted("order"), quoted("a b")], ["orders", "\"order\"", "\"a b\""]);
/// ```
pub fn quoted(name: &str) -> String {
    const RESERVED: [&str; 15] = [
        "CHECK",
        "CONSTRAINT",
        "FALSE",
        "FOREIGN",
        "FROM",
        "GROUP",
        "IF",
        "NULL",
        "ORDER",
        "PRIMARY",
        "SELECT",
        "TABLE",
        "TRUE",
        "UNIQUE",
        "WHERE",
    ];
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_reserved = RESERVED.iter().any(|word| word.eq_ignore_ascii_case(name));
    if is_plain && !is_reserved {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}
