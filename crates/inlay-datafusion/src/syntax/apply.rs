//! APPLY CHANGES INTO.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, TableFactor, With};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{ApplyChanges, Columns};
use super::dialect::InlayDialect;
use super::limits::PARSER_DEPTH;
use super::words::{Parsed, Words};
use crate::Result;
use crate::error::unsupported;

const CLAUSES: [&str; 8] = [
    "KEYS",
    "IGNORE NULL UPDATES",
    "APPLY AS DELETE WHEN",
    "APPLY AS TRUNCATE WHEN",
    "SEQUENCE BY",
    "COLUMNS",
    "STORED AS",
    "TRACK HISTORY",
];

/// What follows `APPLY CHANGES INTO`. Its clauses may come in any order.
pub(super) fn apply(parser: &mut Parser<'_>, with: Option<With>) -> Result<ApplyChanges> {
    let table = parser.name()?;
    parser.needs("FROM")?;
    let mut apply = ApplyChanges {
        with,
        table,
        source: source(parser)?,
        keys: Vec::new(),
        ignores_nulls: false,
        delete_when: None,
        truncate_when: None,
        sequence: Vec::new(),
        columns: Columns::Except(Vec::new()),
        keeps_history: false,
    };
    let mut seen = Vec::new();
    while let Some(clause) = parser.sees_any(&CLAUSES) {
        if seen.contains(&clause) {
            return plan_err!("APPLY CHANGES has {clause} twice");
        }
        seen.push(clause);
        parser.takes(clause);
        match clause {
            "KEYS" => apply.keys = parser.names()?,
            "IGNORE NULL UPDATES" => apply.ignores_nulls = true,
            "APPLY AS DELETE WHEN" => apply.delete_when = Some(parser.parse_expr()?),
            "APPLY AS TRUNCATE WHEN" => apply.truncate_when = Some(parser.parse_expr()?),
            "SEQUENCE BY" => apply.sequence = sequence(parser)?,
            "COLUMNS" => apply.columns = columns(parser)?,
            "STORED AS" => apply.keeps_history = is_type_2(parser)?,
            other => return unsupported(format!("{other} in APPLY CHANGES")),
        }
    }
    Ok(apply)
}

/// The source is parsed apart from the clauses, whose first word the parser would take for an alias.
fn source(parser: &mut Parser<'_>) -> Parsed<TableFactor> {
    let (mut tokens, mut depth, mut is_in_name) = (Vec::new(), 0usize, true);
    while !matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon)
        && (depth > 0 || is_in_name || parser.sees_any(&CLAUSES).is_none())
    {
        let token = parser.next_token();
        match token.token {
            Token::LParen => depth += 1,
            Token::RParen => depth = depth.saturating_sub(1),
            _ => {}
        }
        is_in_name = token.token == Token::Period;
        tokens.push(token);
    }
    let dialect = InlayDialect::for_tokens(tokens.len());
    let mut own = (Parser::new(&dialect).with_recursion_limit(PARSER_DEPTH))
        .with_tokens_with_locations(tokens);
    let source = own.parse_table_factor()?;
    dialect.check_effort()?;
    match own.peek_token_ref().token {
        Token::EOF => Ok(source),
        _ => own.wanted("KEYS, APPLY AS, SEQUENCE BY or another clause of APPLY CHANGES"),
    }
}

/// `a, b`, `(a, b)` or `STRUCT(a, b)`.
fn sequence(parser: &mut Parser<'_>) -> Parsed<Vec<Expr>> {
    let parts = parser.items(Parser::parse_expr)?.into_iter();
    let parts = parts.flat_map(|part| match part {
        Expr::Tuple(values) | Expr::Struct { values, .. } => values,
        one => vec![one],
    });
    Ok(parts.collect())
}

fn columns(parser: &mut Parser<'_>) -> Parsed<Columns> {
    if !parser.consume_token(&Token::Mul) {
        return parser.names().map(Columns::Only);
    }
    match parser.takes_any(&["EXCEPT", "EXCLUDE"]) {
        true => parser.names().map(Columns::Except),
        false => Ok(Columns::Except(Vec::new())),
    }
}

fn is_type_2(parser: &mut Parser<'_>) -> Parsed<bool> {
    parser.needs("SCD TYPE")?;
    let number = parser.peek_token_ref().token.to_string();
    match &*number {
        "1" | "2" => parser.parse_literal_uint().map(|number| number == 2),
        _ => parser.wanted("1 or 2"),
    }
}
