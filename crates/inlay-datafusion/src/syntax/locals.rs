//! Variables and macros.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::ast::{Local, Macro};
use super::definitions::create_local;
use super::words::{Parsed, Words};
use crate::Result;
use crate::error::unsupported;

pub(super) fn local(parser: &mut Parser<'_>) -> Result<Option<Local>> {
    Ok(Some(if parser.takes("SET VARIABLE") {
        let name = parser.parse_identifier()?;
        if !parser.takes("TO") {
            parser.expect_token(&Token::Eq)?;
        }
        Local::SetVariable(name, Some(Box::new(parser.parse_expr()?)))
    } else if parser.takes("RESET VARIABLE") {
        Local::SetVariable(parser.parse_identifier()?, None)
    } else if let Some((existing, _)) = create_local(parser, "MACRO")? {
        Local::CreateMacro(parser.parse_identifier()?, existing, definition(parser)?)
    } else if parser.takes("DROP MACRO") {
        Local::DropMacro {
            if_exists: parser.takes("IF EXISTS"),
            name: parser.parse_identifier()?,
        }
    } else {
        return Ok(None);
    }))
}

fn definition(parser: &mut Parser<'_>) -> Result<Arc<Macro>> {
    let parameters = match parser.consume_tokens(&[Token::LParen, Token::RParen]) {
        true => Vec::new(),
        false => parser.list(parameter)?,
    };
    let names = parameters.iter().map(|(name, _)| name.value.to_lowercase());
    if let Some(name) = names.duplicates().next() {
        return plan_err!("the macro has two parameters called {name}");
    }
    parser.needs("AS")?;
    if parser.sees("TABLE") {
        return unsupported("a macro that gives a table (use a temporary view)");
    }
    let body = parser.parse_expr()?;
    Ok(Arc::new(Macro { parameters, body }))
}

fn parameter(parser: &mut Parser<'_>) -> Parsed<(Ident, Option<Expr>)> {
    let name = parser.parse_identifier()?;
    let has_default = parser.consume_token(&Token::Assignment) || parser.takes("DEFAULT");
    Ok((name, has_default.then(|| parser.parse_expr()).transpose()?))
}
