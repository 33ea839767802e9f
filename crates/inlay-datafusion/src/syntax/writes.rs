//! INSERT, UPDATE, DELETE and TRUNCATE, and what MERGE shares with them.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, ObjectName, With,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{
    Action, Change, Clause, Insert, Matching, NewRows, OnConflict, Overwrite, Path, Resolution,
    Returning, Statement, When, Write, WriteKind,
};
use super::build;
use super::literals::LiteralRows;
use super::merge::merge;
use super::words::{Parsed, Words, is_word};
use crate::Result;
use crate::error::unsupported;
use crate::syntax::operation::Operation;

/// A table, and what it is called in the statement.
pub(super) type Target = (ObjectName, Option<Ident>);

pub(super) fn write(parser: &mut Parser<'_>, with: Option<With>) -> Result<Option<Statement>> {
    let ((table, alias), kind) = if parser.takes("INSERT") {
        insert(parser)?
    } else if parser.takes("UPDATE") {
        let target = target(parser)?;
        parser.needs("SET")?;
        let action = Action::Update(assignments(parser)?);
        let change = filtered(parser, Operation::Update, &target, "FROM", action)?;
        (target, change)
    } else if parser.takes("DELETE") {
        parser.needs("FROM")?;
        let target = target(parser)?;
        let change = filtered(parser, Operation::Delete, &target, "USING", Action::Delete)?;
        (target, change)
    } else if parser.takes("TRUNCATE TABLE") || parser.takes("TRUNCATE") {
        let change = one_clause(Operation::Truncate, Action::Delete);
        ((parser.name()?, None), WriteKind::Change(Box::new(change)))
    } else if parser.takes("MERGE") {
        merge(parser)?
    } else {
        return Ok(None);
    };
    if let Some(clause) = parser.sees_any(&[
        "LIMIT",
        "ORDER BY",
        "OUTPUT",
        "ON CONFLICT",
        "ON DUPLICATE KEY",
    ]) {
        return unsupported(format!("{clause} in a write"));
    }
    let write = Box::new(Write { with, table, kind });
    Ok(Some(
        match parser.after("RETURNING", Parser::parse_projection)? {
            Some(items) => Statement::Returning(write, Returning { alias, items }),
            None => Statement::Write(write),
        },
    ))
}

fn insert(parser: &mut Parser<'_>) -> Result<(Target, WriteKind)> {
    let evolve_schema = parser.takes("WITH SCHEMA EVOLUTION");
    let either = [
        ("OR REPLACE", Resolution::Replace),
        ("OR IGNORE", Resolution::Nothing),
    ];
    let or = either.into_iter().find(|(words, _)| parser.takes(words));
    let overwrites = parser.takes("OVERWRITE");
    if !parser.takes("INTO") && !overwrites {
        return Ok(parser.wanted("INTO or OVERWRITE")?);
    }
    parser.takes("TABLE");
    let table = parser.name()?;
    let alias = parser.after("AS", Parser::parse_identifier)?;
    let partition = parser.after("PARTITION", |parser| parser.list(partition_column))?;
    let partition = partition.unwrap_or_default();
    let (columns, matching) = columns(parser)?;
    let mut overwrite = match overwrites {
        true if !partition.is_empty() && partition.iter().all(|(_, value)| value.is_some()) => {
            Overwrite::Static
        }
        true => Overwrite::Dynamic,
        false if parser.takes("REPLACE WHERE") => Overwrite::Where(Box::new(parser.parse_expr()?)),
        false => Overwrite::Nothing,
    };
    let rows = if columns.is_empty() && parser.takes("DEFAULT VALUES") {
        NewRows::Defaults
    } else if matching == Matching::ByName && parser.sees("VALUES") {
        return plan_err!("VALUES has no names to match; list the columns, or write a SELECT");
    } else if let Some(rows) = LiteralRows::take(parser) {
        NewRows::Literals(Arc::new(rows))
    } else {
        NewRows::Query(parser.parse_query()?)
    };
    let conflict = match (or, parser.after("ON CONFLICT", on_conflict)?) {
        (Some((words, _)), Some(_)) => {
            return plan_err!("INSERT {words} cannot have ON CONFLICT as well");
        }
        (or, on) => on.or(or.map(|(_, resolution)| (Vec::new(), resolution))),
    };
    match (conflict, &overwrite) {
        (Some((key, resolution)), Overwrite::Nothing) => {
            overwrite = Overwrite::Keys(Box::new(OnConflict {
                alias: alias.clone(),
                key,
                resolution,
            }));
        }
        (Some(_), _) => return plan_err!("an overwrite cannot resolve conflicts of keys as well"),
        (None, _) if alias.is_some() && !parser.sees("RETURNING") => {
            return unsupported("an alias in an INSERT without ON CONFLICT or RETURNING");
        }
        (None, _) => {}
    }
    let insert = Insert {
        columns,
        matching,
        evolve_schema,
        partition,
        overwrite,
        rows,
    };
    Ok(((table, alias), WriteKind::Insert(insert)))
}

fn partition_column(parser: &mut Parser<'_>) -> Parsed<(Ident, Option<Expr>)> {
    let column = parser.parse_identifier()?;
    let value = parser
        .consume_token(&Token::Eq)
        .then(|| parser.parse_expr());
    Ok((column, value.transpose()?))
}

/// `BY NAME` or `BY POSITION`, if one comes next.
pub(super) fn matching(parser: &mut Parser<'_>) -> Option<Matching> {
    let both = [
        ("BY NAME", Matching::ByName),
        ("BY POSITION", Matching::ByPosition),
    ];
    let found = both.into_iter().find(|(words, _)| parser.takes(words));
    found.map(|(_, matching)| matching)
}

/// The columns that an INSERT lists, and how it matches them.
fn columns(parser: &mut Parser<'_>) -> Result<(Vec<Ident>, Matching)> {
    let before = matching(parser);
    let after_parenthesis = &parser.peek_nth_token_ref(1).token;
    let starts_query = *after_parenthesis == Token::LParen
        || ["SELECT", "WITH", "VALUES", "FROM"]
            .iter()
            .any(|word| is_word(after_parenthesis, word));
    let has_columns = parser.peek_token_ref().token == Token::LParen && !starts_query;
    let columns = has_columns.then(|| parser.names()).transpose()?;
    match (columns, before.or_else(|| matching(parser))) {
        (Some(_), Some(Matching::ByName)) => {
            plan_err!("an INSERT has either a list of columns or BY NAME")
        }
        (Some(columns), _) => Ok((columns, Matching::ByPosition)),
        (None, written) => Ok((Vec::new(), written.unwrap_or(Matching::ByPosition))),
    }
}

/// The key and the resolution that follow `ON CONFLICT`.
fn on_conflict(parser: &mut Parser<'_>) -> Parsed<(Vec<Ident>, Resolution)> {
    let has_key = parser.peek_token_ref().token == Token::LParen;
    let key = has_key.then(|| parser.names()).transpose()?;
    let resolution = if parser.takes("DO NOTHING") {
        Resolution::Nothing
    } else if parser.takes("DO UPDATE SET") {
        let values = assignments(parser)?;
        let condition = parser.after("WHERE", Parser::parse_expr)?;
        Resolution::Update(values, condition.map(Box::new))
    } else {
        return parser.wanted("DO NOTHING or DO UPDATE SET");
    };
    Ok((key.unwrap_or_default(), resolution))
}

pub(super) fn target(parser: &mut Parser<'_>) -> Result<Target> {
    const FOLLOWING: [&str; 9] = [
        "SET",
        "USING",
        "WHERE",
        "LIMIT",
        "ORDER",
        "RETURNING",
        "OUTPUT",
        "JOIN",
        "FROM",
    ];
    let table = parser.name()?;
    if parser.sees("FOR") || parser.sees("TIMESTAMP AS OF") {
        return plan_err!(
            "a past version of a table cannot be written to; to write to a branch, name it as t.branch_NAME"
        );
    }
    let is_alias = matches!(parser.peek_token_ref().token, Token::Word(_))
        && parser.sees_any(&FOLLOWING).is_none();
    let alias = (parser.takes("AS") || is_alias).then(|| parser.parse_identifier());
    Ok((table, alias.transpose()?))
}

pub(super) fn assignments(parser: &mut Parser<'_>) -> Parsed<Vec<(Path, Expr)>> {
    let all = parser.items(|parser| {
        let paths = match parser.peek_token_ref().token {
            Token::LParen => parser.list(Parser::path)?,
            _ => vec![parser.path()?],
        };
        let is_row = parser.get_current_token().token == Token::RParen;
        let at = parser.expect_token(&Token::Eq)?.span.start;
        let values = match parser.parse_expr()? {
            value if is_row => values_of(value, paths.len())?,
            value => vec![value],
        };
        if values.len() != paths.len() {
            let (columns, values) = (paths.len(), values.len());
            return Err(ParserError::ParserError(format!(
                "SET names {columns} columns, but gives {values} values{at}"
            )));
        }
        Ok(paths.into_iter().zip(values))
    });
    Ok(all?.into_iter().flatten().collect())
}

/// The values in `(a, b)` or `ROW(a, b)`, or a subquery for each of so many columns of one.
fn values_of(row: Expr, columns: usize) -> Parsed<Vec<Expr>> {
    let value = |argument: &FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    Ok(match row {
        Expr::Tuple(values) => values,
        Expr::Subquery(query) if columns > 1 => build::each_column(&query, columns)?,
        Expr::Function(ref call)
            if call.name.to_string().eq_ignore_ascii_case("row")
                && let FunctionArguments::List(list) = &call.args
                && let Some(values) = list.args.iter().map(value).collect() =>
        {
            values
        }
        Expr::Nested(value) => vec![*value],
        value => vec![value],
    })
}

fn one_clause(operation: Operation, action: Action) -> Change {
    let clauses = vec![Clause {
        when: When::Matched,
        condition: None,
        action,
    }];
    Change {
        operation,
        alias: None,
        sources: Vec::new(),
        condition: None,
        shared_key: Vec::new(),
        clauses,
        evolve_schema: false,
    }
}

/// The other tables, after the word that brings them in, and the WHERE clause.
fn filtered(
    parser: &mut Parser<'_>,
    operation: Operation,
    (_, alias): &Target,
    others: &str,
    action: Action,
) -> Parsed<WriteKind> {
    let sources = parser.after(others, |parser| parser.items(Parser::parse_table_and_joins))?;
    let condition = parser.after("WHERE", Parser::parse_expr)?;
    Ok(WriteKind::Change(Box::new(Change {
        alias: alias.clone(),
        sources: sources.unwrap_or_default(),
        condition,
        ..one_clause(operation, action)
    })))
}
