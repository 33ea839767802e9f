//! INSERT, UPDATE, DELETE, TRUNCATE and MERGE.

use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, TableWithJoins, With};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{
    Action, Change, Clause, NewRows, OnConflict, Overwrite, Path, Resolution, When, Write,
    WriteKind,
};
use super::literals::LiteralRows;
use super::words::{Parsed, Words, is_word};
use crate::Result;
use crate::error::unsupported;
use crate::syntax::operation::Operation;

pub(super) fn write(parser: &mut Parser<'_>, with: Option<With>) -> Result<Option<Write>> {
    let (table, kind) = if parser.takes("INSERT") {
        insert(parser)?
    } else if parser.takes("UPDATE") {
        let (table, alias) = target(parser)?;
        parser.needs("SET")?;
        let action = Action::Update(assignments(parser)?);
        let change = filtered(parser, Operation::Update, alias, "FROM", action)?;
        (table, change)
    } else if parser.takes("DELETE") {
        parser.needs("FROM")?;
        let (table, alias) = target(parser)?;
        let change = filtered(parser, Operation::Delete, alias, "USING", Action::Delete)?;
        (table, change)
    } else if parser.takes("TRUNCATE TABLE") || parser.takes("TRUNCATE") {
        let change = one_clause(Operation::Truncate, Action::Delete);
        (parser.name()?, WriteKind::Change(Box::new(change)))
    } else if parser.takes("MERGE") {
        merge(parser)?
    } else {
        return Ok(None);
    };
    if let Some(clause) = parser.sees_any(&[
        "LIMIT",
        "ORDER BY",
        "RETURNING",
        "OUTPUT",
        "ON CONFLICT",
        "ON DUPLICATE KEY",
    ]) {
        return unsupported(format!("{clause} in a write"));
    }
    Ok(Some(Write { with, table, kind }))
}

fn insert(parser: &mut Parser<'_>) -> Result<(ObjectName, WriteKind)> {
    let either = [
        ("OR REPLACE", Resolution::Replace),
        ("OR IGNORE", Resolution::Nothing),
    ];
    let or = either.into_iter().find(|(words, _)| parser.takes(words));
    let mut overwrite = if parser.takes("OVERWRITE") {
        Overwrite::Dynamic
    } else {
        Overwrite::Nothing
    };
    if !parser.takes("INTO") && matches!(overwrite, Overwrite::Nothing) {
        return Ok(parser.wanted("INTO or OVERWRITE")?);
    }
    parser.takes("TABLE");
    let table = parser.name()?;
    let alias = parser.after("AS", Parser::parse_identifier)?;
    if matches!(overwrite, Overwrite::Dynamic) && parser.takes("PARTITION") {
        overwrite = Overwrite::Static(parser.list(|parser| {
            let column = parser.parse_identifier()?;
            parser.expect_token(&Token::Eq)?;
            Ok((column, parser.parse_expr()?))
        })?);
    }
    let after_parenthesis = &parser.peek_nth_token_ref(1).token;
    let starts_query = *after_parenthesis == Token::LParen
        || ["SELECT", "WITH", "VALUES"]
            .iter()
            .any(|word| is_word(after_parenthesis, word));
    let has_columns = parser.peek_token_ref().token == Token::LParen && !starts_query;
    let columns = if has_columns {
        parser.list(Parser::parse_identifier)?
    } else {
        Vec::new()
    };
    if matches!(overwrite, Overwrite::Nothing) && parser.takes("REPLACE WHERE") {
        overwrite = Overwrite::Where(Box::new(parser.parse_expr()?));
    }
    let rows = match LiteralRows::take(parser) {
        Some(rows) => NewRows::Literals(Arc::new(rows)),
        None => NewRows::Query(parser.parse_query()?),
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
                alias,
                key,
                resolution,
            }));
        }
        (Some(_), _) => return plan_err!("an overwrite cannot resolve conflicts of keys as well"),
        (None, _) if alias.is_some() => {
            return unsupported("an alias in an INSERT without ON CONFLICT");
        }
        (None, _) => {}
    }
    let insert = WriteKind::Insert {
        columns,
        overwrite,
        rows,
    };
    Ok((table, insert))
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

fn target(parser: &mut Parser<'_>) -> Result<(ObjectName, Option<Ident>)> {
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

fn assignments(parser: &mut Parser<'_>) -> Parsed<Vec<(Path, Expr)>> {
    parser.items(|parser| {
        let path = parser.path()?;
        parser.expect_token(&Token::Eq)?;
        Ok((path, parser.parse_expr()?))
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
        clauses,
        evolve_schema: false,
    }
}

/// The other tables, after the word that brings them in, and the WHERE clause.
fn filtered(
    parser: &mut Parser<'_>,
    operation: Operation,
    alias: Option<Ident>,
    others: &str,
    action: Action,
) -> Parsed<WriteKind> {
    let sources = parser.after(others, |parser| parser.items(Parser::parse_table_and_joins))?;
    let condition = parser.after("WHERE", Parser::parse_expr)?;
    Ok(WriteKind::Change(Box::new(Change {
        alias,
        sources: sources.unwrap_or_default(),
        condition,
        ..one_clause(operation, action)
    })))
}

fn merge(parser: &mut Parser<'_>) -> Result<(ObjectName, WriteKind)> {
    let evolve_schema = parser.takes("WITH SCHEMA EVOLUTION");
    parser.takes("INTO");
    let (table, alias) = target(parser)?;
    parser.needs("USING")?;
    let sources = vec![TableWithJoins {
        relation: parser.parse_table_factor()?,
        joins: Vec::new(),
    }];
    parser.needs("ON")?;
    let (condition, mut clauses) = (Some(parser.parse_expr()?), Vec::<Clause>::new());
    while clauses.is_empty() || parser.sees("WHEN") {
        let next = clause(parser)?;
        let hides_it = |earlier: &Clause| earlier.when == next.when && earlier.condition.is_none();
        if clauses.iter().any(hides_it) {
            return plan_err!(
                "a WHEN clause can never apply, since an earlier one of its kind has no condition"
            );
        }
        clauses.push(next);
    }
    let change = Change {
        operation: Operation::Merge,
        alias,
        sources,
        condition,
        clauses,
        evolve_schema,
    };
    Ok((table, WriteKind::Change(Box::new(change))))
}

fn clause(parser: &mut Parser<'_>) -> Parsed<Clause> {
    parser.needs("WHEN")?;
    let when = if parser.takes("NOT MATCHED BY SOURCE") {
        When::NotMatchedBySource
    } else if parser.takes("NOT MATCHED BY TARGET") || parser.takes("NOT MATCHED") {
        When::NotMatched
    } else {
        parser.needs("MATCHED").map(|()| When::Matched)?
    };
    let condition = parser.after("AND", Parser::parse_expr)?;
    parser.needs("THEN")?;
    let action = if when == When::NotMatched {
        parser.needs("INSERT")?;
        if parser.consume_token(&Token::Mul) {
            Action::InsertAll
        } else {
            let columns = if parser.sees("VALUES") {
                Vec::new()
            } else {
                parser.list(Parser::path)?
            };
            parser.needs("VALUES")?;
            Action::Insert(columns, parser.list(Parser::parse_expr)?)
        }
    } else if parser.takes("UPDATE SET") {
        if when == When::Matched && parser.consume_token(&Token::Mul) {
            Action::UpdateAll
        } else {
            Action::Update(assignments(parser)?)
        }
    } else if parser.takes("DELETE") {
        Action::Delete
    } else {
        return parser.wanted("UPDATE SET or DELETE");
    };
    Ok(Clause {
        when,
        condition,
        action,
    })
}
