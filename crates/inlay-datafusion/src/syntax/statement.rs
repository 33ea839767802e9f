//! Tells statements apart by their first words, and parses the small ones.

use std::str::FromStr;

use datafusion::common::format::{ExplainFormat, ExplainStatementOptions};
use datafusion::sql::parser::{DFParser, Statement as DataFusion};
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, ObjectName, Query, SelectItem, SetExpr, TableFactor, TableWithJoins, With,
};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use inlay_iceberg::catalog::Kind;

use super::ast::{ColumnDefinition, Show, SortKey, Statement};
use super::dialect::InlayDialect;
use super::words::{Parsed, Words};
use super::{Cursor, alter, apply, copy, definitions, limits, locals, respell, writes};
use crate::error::unsupported;
use crate::{Result, error_message};

pub(super) fn statement(outer: &mut DFParser<'_>, sql: &str) -> Result<Statement> {
    if outer.parser.takes("EXPLAIN") {
        let options = explain_options(outer)?;
        if outer.parser.sees("EXPLAIN") {
            return unsupported("EXPLAIN of an EXPLAIN");
        }
        let explained = Box::new(statement(outer, sql)?);
        return Ok(Statement::Explain(options, explained));
    }
    if outer.parser.takes("COPY") {
        return copy::copy(&mut outer.parser);
    }
    let parser = &mut outer.parser;
    let with = parser.maybe_parse(with_before_write)?;
    if parser.takes_any(&["APPLY CHANGES", "AUTO CDC"]) {
        parser.needs("INTO")?;
        return Ok(Statement::Apply(Box::new(apply::apply(parser, with)?)));
    }
    if let Some(write) = writes::write(parser, with)? {
        return Ok(write);
    }
    if let Some(local) = locals::local(parser)? {
        return Ok(Statement::Local(local));
    }
    if let Some(statement) = definitions::definition(parser, sql)? {
        return Ok(statement);
    }
    if let Some(statement) = alter::alter(parser, sql)? {
        return Ok(statement);
    }
    if let Some(statement) = control(parser, sql)? {
        return Ok(statement);
    }
    if let Some(statement) = super::snapshot_property::statement(parser)? {
        return Ok(statement);
    }
    if let Some(show) = show(parser)? {
        return Ok(Statement::Show(show));
    }
    if let Some(words) = parser.sees_any(&["CREATE UNIQUE INDEX", "SAVEPOINT"]) {
        return unsupported(words);
    }
    if parser.sees("SET spark") && parser.peek_nth_token_ref(2).token == Token::Period {
        parser.advance_token();
        let advice = "to write to a branch, name it as t.branch_NAME";
        return match parser.property_key()?.as_str() {
            key @ "spark.wap.branch" => unsupported(format!("the setting {key} ({advice})")),
            key => unsupported(format!("the setting {key}")),
        };
    }
    let is_setting = parser.sees_any(&["SET", "RESET", "SHOW"]).is_some();
    Ok(match outer.parse_statement()? {
        DataFusion::Statement(statement) => match *statement {
            ast::Statement::Query(query) => Statement::Query(query),
            _ => Statement::Foreign { is_setting },
        },
        _ => Statement::Foreign { is_setting },
    })
}

fn explain_options(outer: &mut DFParser<'_>) -> Result<ExplainStatementOptions> {
    let parser = &mut outer.parser;
    let is_option = |word| super::words::is_word(&parser.peek_nth_token_ref(1).token, word);
    if parser.peek_token_ref().token == Token::LParen
        && ["ANALYZE", "VERBOSE", "FORMAT"].into_iter().any(is_option)
    {
        return ExplainStatementOptions::from_utility_options(&parser.parse_utility_options()?);
    }
    let (analyze, verbose) = (parser.takes("ANALYZE"), parser.takes("VERBOSE"));
    let format = outer
        .parse_explain_format()?
        .map(|format| ExplainFormat::from_str(&format))
        .transpose()?;
    Ok(ExplainStatementOptions {
        analyze,
        verbose,
        format,
        ..Default::default()
    })
}

fn with_before_write(parser: &mut Parser<'_>) -> Parsed<With> {
    parser.needs("WITH")?;
    let recursive = parser.takes("RECURSIVE");
    let cte_tables = parser.items(Parser::parse_cte)?;
    let verb = parser.sees_any(&["INSERT", "UPDATE", "DELETE", "MERGE", "APPLY", "AUTO CDC"]);
    if verb.is_none() {
        return parser.wanted("a write");
    }
    Ok(With {
        with_token: AttachedToken::empty(),
        recursive,
        cte_tables,
    })
}

fn control(parser: &mut Parser<'_>, sql: &str) -> Parsed<Option<Statement>> {
    let mut takes = |verb: &str| {
        parser.takes_any(&[
            &format!("{verb} TRANSACTION"),
            &format!("{verb} WORK"),
            verb,
        ])
    };
    Ok(Some(if takes("BEGIN") || takes("START TRANSACTION") {
        Statement::Begin
    } else if takes("COMMIT") {
        Statement::Commit
    } else if takes("ROLLBACK") {
        Statement::Rollback
    } else if parser.takes("USE") {
        parser.takes_any(&["SCHEMA", "NAMESPACE", "DATABASE"]);
        Statement::Use(parser.name()?)
    } else if parser.takes("ASSERT") {
        let condition = Box::new(parser.parse_expr()?);
        let message = parser.after("AS", Parser::string)?;
        Statement::Assert { condition, message }
    } else if parser.takes("CALL") {
        let procedure = parser.name()?;
        let none = parser.consume_tokens(&[Token::LParen, Token::RParen]);
        Statement::Call {
            procedure,
            arguments: if none {
                Vec::new()
            } else {
                parser.list(argument)?
            },
        }
    } else if parser.takes("OPTIMIZE") {
        parser.takes("TABLE");
        let table = text_argument("table", parser.name()?.to_string());
        compaction_of(parser, vec![table], sql)?
    } else {
        return Ok(None);
    }))
}

type Argument = (Option<Ident>, Expr);

pub(super) fn text_argument(name: &str, value: String) -> Argument {
    let value = Expr::value(ast::Value::SingleQuotedString(value));
    (Some(Ident::new(name)), value)
}

pub(super) fn procedure(name: &str, arguments: Vec<Argument>) -> Statement {
    Statement::Call {
        procedure: ["system", name].map(Ident::new).to_vec().into(),
        arguments,
    }
}

/// The call that an OPTIMIZE stands for, with the WHERE that may come next.
pub(super) fn compaction_of(
    parser: &mut Parser<'_>,
    mut arguments: Vec<Argument>,
    sql: &str,
) -> Parsed<Statement> {
    if parser.takes("WHERE") {
        let mut cursor = Cursor::new(sql);
        let start = cursor.seek(parser.peek_token_ref().span.start);
        parser.parse_expr()?;
        let next = parser.peek_token_ref().span.start;
        let end = cursor.seek(next.max(parser.get_current_token().span.end));
        arguments.push(text_argument("where", sql[start..end].to_owned()));
    }
    Ok(procedure("rewrite_data_files", arguments))
}

fn argument(parser: &mut Parser<'_>) -> Parsed<Argument> {
    let mut name = None;
    if parser.peek_nth_token_ref(1).token == Token::RArrow {
        name = Some(parser.parse_identifier()?);
        parser.advance_token();
    }
    Ok((name, parser.parse_expr()?))
}

fn show(parser: &mut Parser<'_>) -> Parsed<Option<Show>> {
    let schema = |parser: &mut Parser<'_>| {
        (parser.takes("IN") || parser.takes("FROM"))
            .then(|| parser.name())
            .transpose()
    };
    let is_named = matches!(parser.peek_nth_token_ref(2).token, Token::Word(_));
    if is_named
        && parser
            .sees_any(&["DESCRIBE EXTENDED", "DESC EXTENDED", "DESCRIBE FORMATTED"])
            .is_some()
    {
        let advice = "DESCRIBE EXTENDED is not supported; use SHOW CREATE TABLE";
        return Err(ParserError::ParserError(advice.into()));
    }
    let show = if parser.takes_any(&["SHOW SCHEMAS", "SHOW NAMESPACES", "SHOW DATABASES"]) {
        Show::Schemas
    } else if parser.takes_any(&["SHOW CREATE TABLE", "SHOW CREATE VIEW"]) {
        Show::Create(parser.name()?)
    } else if parser.takes_any(&[
        "DESCRIBE TABLE",
        "DESCRIBE",
        "DESC",
        "SHOW COLUMNS FROM",
        "SHOW COLUMNS IN",
    ]) {
        Show::Columns(
            match parser.sees_any(&["SELECT", "WITH", "VALUES", "FROM"]) {
                Some(_) => parser.parse_query()?,
                None => all_of(parser.parse_table_factor()?)?,
            },
        )
    } else if parser.takes_any(&["SHOW INDEXES", "SHOW INDEX"]) {
        if !parser.takes("IN") && !parser.takes("ON") {
            parser.needs("FROM")?;
        }
        Show::Indexes(parser.name()?)
    } else if parser.takes("SHOW FUNCTIONS") {
        Show::Functions(parser.after("LIKE", Parser::string)?)
    } else if parser.takes("SHOW PROCEDURES") {
        Show::Procedures
    } else if parser.takes("SHOW TABLES") {
        Show::Tables(None, schema(parser)?)
    } else if parser.takes("SHOW VIEWS") {
        Show::Tables(Some(Kind::View), schema(parser)?)
    } else if parser.takes("SHOW TBLPROPERTIES") {
        Show::Properties(parser.name()?)
    } else {
        return Ok(None);
    };
    Ok(Some(show))
}

/// `SELECT * FROM` a relation.
pub(crate) fn all_of(relation: TableFactor) -> Parsed<Box<Query>> {
    let joins = Vec::new();
    select(None, vec![TableWithJoins { relation, joins }])
}

/// A SELECT of one value, or else of `*`.
pub(crate) fn select(value: Option<Expr>, from: Vec<TableWithJoins>) -> Parsed<Box<Query>> {
    // The parser fills in the two dozen clauses that are absent.
    let mut query = Parser::new(&InlayDialect::default())
        .try_with_sql("SELECT *")?
        .parse_query()?;

    if let SetExpr::Select(select) = &mut *query.body {
        select.from = from;
        if let Some(value) = value {
            select.projection = vec![SelectItem::UnnamedExpr(value)];
        }
    }
    Ok(query)
}

/// Parses all of a string, such as the argument of a procedure.
pub(super) fn whole<T>(text: &str, parse: impl FnOnce(&mut Parser<'_>) -> Parsed<T>) -> Parsed<T> {
    let tokens = Tokenizer::new(&InlayDialect::default(), text).tokenize_with_location()?;
    let tokens = limits::check_depth(tokens)
        .map_err(|cause| ParserError::ParserError(error_message(&cause)))?;
    let tokens = respell::numbers(tokens)?;
    let dialect = InlayDialect::for_tokens(tokens.len());
    // Places in this text are not places in the statement.
    let mut parser =
        Parser::new(&dialect).with_tokens(tokens.into_iter().map(|token| token.token).collect());
    let parsed = parse(&mut parser)?;
    dialect.check_effort()?;
    parser.expect_token(&Token::EOF).map(|_| parsed)
}

pub(crate) fn name_in(text: &str) -> Parsed<ObjectName> {
    whole(text, |parser| parser.name())
}

pub(crate) fn columns_in(text: &str) -> Result<Vec<ColumnDefinition>> {
    whole(text, |parser| {
        parser.items(definitions::column).map_err(|cause| {
            ParserError::ParserError(format!("in '{text}': {}", error_message(&cause)))
        })
    })
    .map_err(Into::into)
}

pub(crate) fn sort_keys_in(text: &str) -> Parsed<Vec<SortKey>> {
    whole(text, |parser| parser.items(alter::sort_key))
}

/// `SELECT * FROM table WHERE condition`
pub(crate) fn rows_where(table: &str, condition: &str) -> Parsed<Box<Query>> {
    let mut query = all_of(whole(table, |parser| parser.parse_table_factor())?)?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.selection = Some(whole(condition, |parser| parser.parse_expr())?);
    }
    Ok(query)
}
