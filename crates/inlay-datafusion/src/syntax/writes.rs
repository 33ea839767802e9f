//! INSERT, UPDATE, DELETE, TRUNCATE and MERGE.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, TableWithJoins, With};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{Action, Change, Clause, Overwrite, Path, When, Write, WriteKind};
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
        (
            table,
            filtered(parser, Operation::Update, alias, "FROM", action)?,
        )
    } else if parser.takes("DELETE") {
        parser.needs("FROM")?;
        let (table, alias) = target(parser)?;
        (
            table,
            filtered(parser, Operation::Delete, alias, "USING", Action::Delete)?,
        )
    } else if parser.takes("TRUNCATE TABLE") || parser.takes("TRUNCATE") {
        (
            parser.name()?,
            WriteKind::Change(Box::new(one_clause(Operation::Truncate, Action::Delete))),
        )
    } else if parser.takes("MERGE") {
        merge(parser)?
    } else {
        return Ok(None);
    };
    for clause in [
        "LIMIT",
        "ORDER BY",
        "RETURNING",
        "OUTPUT",
        "ON CONFLICT",
        "ON DUPLICATE KEY",
    ] {
        if parser.sees(clause) {
            return unsupported(format!("{clause} in a write"));
        }
    }
    Ok(Some(Write { with, table, kind }))
}

fn insert(parser: &mut Parser<'_>) -> Result<(ObjectName, WriteKind)> {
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
    Ok((
        table,
        WriteKind::Insert {
            columns,
            overwrite,
            rows: parser.parse_query()?,
        },
    ))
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
        && !FOLLOWING.iter().any(|word| parser.sees(word));
    Ok((
        table,
        (parser.takes("AS") || is_alias)
            .then(|| parser.parse_identifier())
            .transpose()?,
    ))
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
    let sources = if parser.takes(others) {
        parser.items(Parser::parse_table_and_joins)?
    } else {
        Vec::new()
    };
    let condition = parser
        .takes("WHERE")
        .then(|| parser.parse_expr())
        .transpose()?;
    Ok(WriteKind::Change(Box::new(Change {
        alias,
        sources,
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
        if clauses
            .iter()
            .any(|earlier| earlier.when == next.when && earlier.condition.is_none())
        {
            return plan_err!(
                "a WHEN clause can never apply, since an earlier one of its kind has no condition"
            );
        }
        clauses.push(next);
    }
    Ok((
        table,
        WriteKind::Change(Box::new(Change {
            operation: Operation::Merge,
            alias,
            sources,
            condition,
            clauses,
            evolve_schema,
        })),
    ))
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
    let condition = parser
        .takes("AND")
        .then(|| parser.parse_expr())
        .transpose()?;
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
