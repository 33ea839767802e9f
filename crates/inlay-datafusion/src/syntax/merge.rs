//! MERGE.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::TableWithJoins;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::ast::{Action, Change, Clause, Matching, When, WriteKind};
use super::operation::Operation;
use super::words::{Parsed, Words};
use super::writes::{Target, assignments, matching, target};
use crate::Result;
use crate::error::unsupported;

pub(super) fn merge(parser: &mut Parser<'_>) -> Result<(Target, WriteKind)> {
    let evolve_schema = parser.takes("WITH SCHEMA EVOLUTION");
    parser.takes("INTO");
    let (table, alias) = target(parser)?;
    parser.needs("USING")?;
    let sources = vec![TableWithJoins {
        relation: parser.parse_table_factor()?,
        joins: Vec::new(),
    }];
    let (condition, shared_key) = if parser.takes("USING") {
        (None, parser.list(Parser::parse_identifier)?)
    } else {
        parser.needs("ON")?;
        (Some(parser.parse_expr()?), Vec::new())
    };
    let mut clauses = Vec::<Clause>::new();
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
        alias: alias.clone(),
        sources,
        condition,
        shared_key,
        clauses,
        evolve_schema,
    };
    Ok(((table, alias), WriteKind::Change(Box::new(change))))
}

fn clause(parser: &mut Parser<'_>) -> Result<Clause> {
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
    let action = if parser.takes("DO NOTHING") {
        Action::Nothing
    } else if parser.sees("ERROR") {
        return unsupported("ERROR in a MERGE (use ASSERT before it)");
    } else if when == When::NotMatched {
        parser.needs("INSERT")?;
        insert(parser)?
    } else if parser.takes("UPDATE") {
        update(parser, when)?
    } else if parser.takes("DELETE") {
        Action::Delete
    } else {
        parser.wanted("UPDATE, DELETE or DO NOTHING")?
    };
    Ok(Clause {
        when,
        condition,
        action,
    })
}

/// How an action that has no values of its own takes those of the source.
fn bare(parser: &mut Parser<'_>) -> Option<Matching> {
    let is_over = parser.sees_any(&["WHEN", "RETURNING"]).is_some()
        || matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon);
    matching(parser).or(is_over.then_some(Matching::ByPosition))
}

fn insert(parser: &mut Parser<'_>) -> Parsed<Action> {
    Ok(if let Some(matching) = bare(parser) {
        Action::InsertFrom(matching)
    } else if parser.takes("ROW") {
        Action::InsertFrom(Matching::ByPosition)
    } else if parser.consume_token(&Token::Mul) {
        Action::InsertAll
    } else if parser.takes("DEFAULT VALUES") {
        Action::InsertDefaults
    } else {
        let columns = (!parser.sees("VALUES")).then(|| parser.list(Parser::path));
        let columns = columns.transpose()?.unwrap_or_default();
        parser.needs("VALUES")?;
        Action::Insert(columns, parser.list(Parser::parse_expr)?)
    })
}

fn update(parser: &mut Parser<'_>, when: When) -> Parsed<Action> {
    if when == When::Matched
        && let Some(matching) = bare(parser)
    {
        return Ok(Action::UpdateFrom(matching));
    }
    parser.needs("SET")?;
    match when == When::Matched && parser.consume_token(&Token::Mul) {
        true => Ok(Action::UpdateAll),
        false => assignments(parser).map(Action::Update),
    }
}
