//! CREATE and DROP.

use std::collections::HashMap;

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident, LimitClause, Query, TableFactor, Value};
use datafusion::sql::sqlparser::dialect::Precedence;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use iceberg::spec::Transform;
use inlay_iceberg::catalog::Kind;

use super::ast::{
    ColumnDefinition, CreateTable, CreateView, Definition, Dependents, Existing, Key, Statement,
    Term, Write, WriteKind,
};
use super::script::Cursor;
use super::types::data_type;
use super::words::{Parsed, Words};
use super::{precedence, statement, trino};
use crate::Result;
use crate::error::unsupported;

pub(super) fn definition(parser: &mut Parser<'_>, sql: &str) -> Result<Option<Statement>> {
    let definition = if parser.takes_any(&["CREATE SCHEMA", "CREATE NAMESPACE", "CREATE DATABASE"])
    {
        Definition::CreateSchema {
            if_not_exists: parser.takes("IF NOT EXISTS"),
            name: parser.name()?,
        }
    } else if parser.takes_any(&["DROP SCHEMA", "DROP NAMESPACE", "DROP DATABASE"]) {
        Definition::DropSchema {
            if_exists: parser.takes("IF EXISTS"),
            name: parser.name()?,
            cascade: dependents(parser) == Dependents::Cascade,
        }
    } else if let Some((existing, is_temporary)) = create_local(parser, "TABLE")? {
        let table = CreateTable {
            is_temporary,
            ..CreateTable::new(existing)
        };
        return create_table(parser, table).map(Some);
    } else if parser.takes("REPLACE TABLE") {
        let table = CreateTable {
            must_exist: true,
            ..CreateTable::new(Existing::Replace)
        };
        return create_table(parser, table).map(Some);
    } else if let Some(kind) = create_local(parser, "VIEW")? {
        Definition::CreateView(parser.name()?, create_view(parser, kind, sql)?)
    } else if parser.takes("CREATE INDEX") {
        Definition::CreateIndex {
            if_not_exists: parser.takes("IF NOT EXISTS"),
            name: (!parser.sees("ON"))
                .then(|| parser.parse_identifier())
                .transpose()?,
            table: parser.needs("ON").and_then(|()| parser.name())?,
            columns: parser.list(Parser::parse_identifier)?,
        }
    } else if parser.takes("DROP INDEX") {
        Definition::DropIndex {
            if_exists: parser.takes("IF EXISTS"),
            name: parser.parse_identifier()?,
            table: parser.needs("ON").and_then(|()| parser.name())?,
        }
    } else if let Some(kind) = table_or_view(parser, "DROP") {
        Definition::Drop {
            kind,
            if_exists: parser.takes("IF EXISTS"),
            name: parser.name()?,
            purge: kind == Kind::Table && parser.takes("PURGE"),
            dependents: dependents(parser),
        }
    } else {
        return Ok(None);
    };
    match parser.sees_any(&["PURGE", "CASCADE"]) {
        Some(word) => unsupported(format!("DROP with {word}")),
        None => Ok(Some(Statement::Define(definition))),
    }
}

/// Takes the verb and `TABLE` or `VIEW`, if they come next.
pub(super) fn table_or_view(parser: &mut Parser<'_>, verb: &str) -> Option<Kind> {
    let mut kinds = [Kind::Table, Kind::View].into_iter();
    kinds.find(|kind| parser.takes(&format!("{verb} {kind}")))
}

fn dependents(parser: &mut Parser<'_>) -> Dependents {
    match (parser.takes("CASCADE"), parser.takes("RESTRICT")) {
        (_, true) => Dependents::Restrict,
        (true, _) => Dependents::Cascade,
        _ => Dependents::Leave,
    }
}

/// Takes `CREATE [OR REPLACE] noun [IF NOT EXISTS]`, if that comes next.
pub(super) fn create(parser: &mut Parser<'_>, noun: &str) -> Result<Option<Existing>> {
    let replace = parser.takes(&format!("CREATE OR REPLACE {noun}"));
    if !replace && !parser.takes(&format!("CREATE {noun}")) {
        return Ok(None);
    }
    match (replace, parser.takes("IF NOT EXISTS")) {
        (true, true) => plan_err!("OR REPLACE and IF NOT EXISTS contradict each other"),
        (true, false) => Ok(Some(Existing::Replace)),
        (false, true) => Ok(Some(Existing::Keep)),
        (false, false) => Ok(Some(Existing::Fail)),
    }
}

/// The same, and whether `TEMPORARY` stands before the noun.
pub(super) fn create_local(
    parser: &mut Parser<'_>,
    noun: &str,
) -> Result<Option<(Existing, bool)>> {
    for kind in ["", "TEMP ", "TEMPORARY ", "LOCAL TEMPORARY "] {
        if let Some(existing) = create(parser, &format!("{kind}{noun}"))? {
            return Ok(Some((existing, !kind.is_empty())));
        }
    }
    Ok(None)
}

/// Takes `TBLPROPERTIES (...)` or `COMMENT '...'`, if one comes next.
fn described(parser: &mut Parser<'_>, properties: &mut HashMap<String, String>) -> Parsed<bool> {
    if parser.takes("TBLPROPERTIES") {
        properties.extend(parser.properties()?);
    } else if parser.takes("COMMENT") {
        properties.insert("comment".into(), parser.string()?);
    } else {
        return Ok(false);
    }
    Ok(true)
}

fn create_view(
    parser: &mut Parser<'_>,
    (existing, is_temporary): (Existing, bool),
    sql: &str,
) -> Result<CreateView> {
    let column = |parser: &mut Parser<'_>| {
        Ok((
            parser.parse_identifier()?,
            parser.after("COMMENT", Parser::string)?,
        ))
    };
    let columns = match parser.peek_token_ref().token {
        Token::LParen => parser.list(column)?,
        _ => Vec::new(),
    };
    let mut properties = HashMap::new();
    while described(parser, &mut properties)? {}
    parser.needs("AS")?;
    let (mut cursor, start) = (Cursor::new(sql), parser.peek_token_ref().span.start);
    let (query, next) = (parser.parse_query()?, parser.peek_token_ref());
    let text = cursor.seek(start)..match next.token {
        Token::EOF => sql.len(),
        _ => cursor.seek(next.span.start),
    };
    Ok(CreateView {
        existing,
        is_temporary,
        columns,
        properties,
        query,
        sql: sql[text].trim_end().to_owned(),
    })
}

fn create_table(parser: &mut Parser<'_>, mut table: CreateTable) -> Result<Statement> {
    let name = parser.name()?;
    if parser.peek_token_ref().token == Token::LParen {
        if matches!(
            parser.peek_nth_token_ref(2).token,
            Token::Comma | Token::RParen
        ) {
            table.names = parser.names()?;
        } else {
            parser.advance_token();
            parser.items(|parser| element(parser, &mut table))?;
            parser.expect_token(&Token::RParen)?;
        }
    }
    if parser.takes("USING") && !parser.takes("ICEBERG") {
        return unsupported(format!(
            "USING {} (every table is an Iceberg table)",
            parser.peek_token_ref()
        ));
    }
    loop {
        if table.partitioning.is_empty() && parser.takes("PARTITIONED BY") {
            table.partitioning = parser.list(named_term)?;
        } else if described(parser, &mut table.properties)? {
        } else if parser.takes("WITH") {
            parser.expect_token(&Token::LParen)?;
            parser.items(|parser| trino::property(parser, &mut table))?;
            parser.expect_token(&Token::RParen)?;
        } else if let Some(clause) =
            parser.sees_any(&["LOCATION", "CLUSTERED BY", "LIKE", "ON COMMIT"])
        {
            return unsupported(format!("{clause} in CREATE TABLE"));
        } else if parser.takes("AS") {
            let mut query = parser.parse_query()?;
            if !parser.takes("WITH DATA") && parser.takes("WITH NO DATA") {
                query = without_rows(query)?;
            }
            return Ok(Statement::Write(Box::new(Write {
                with: None,
                table: name,
                kind: WriteKind::Create(table, query),
            })));
        } else if !table.names.is_empty() {
            return Ok(parser.wanted("AS and a query, since the columns have no types")?);
        } else if table.columns.is_empty() {
            return Ok(parser.wanted("a list of columns, or AS and a query")?);
        } else {
            return Ok(Statement::Define(Definition::CreateTable(name, table)));
        }
    }
}

fn without_rows(subquery: Box<Query>) -> Parsed<Box<Query>> {
    let mut query = statement::all_of(TableFactor::Derived {
        lateral: false,
        subquery,
        alias: None,
        sample: None,
    })?;
    query.limit_clause = Some(LimitClause::LimitOffset {
        limit: Some(Expr::value(Value::Number("0".into(), false))),
        offset: None,
        limit_by: Vec::new(),
    });
    Ok(query)
}

/// A column or the primary key, in the parentheses of CREATE TABLE.
fn element(parser: &mut Parser<'_>, table: &mut CreateTable) -> Result<()> {
    // A comma may follow the last one.
    if !table.columns.is_empty() && parser.peek_token_ref().token == Token::RParen {
        return Ok(());
    }
    let key = if parser.takes("PRIMARY KEY") {
        Some(key(parser)?)
    } else {
        let (column, key) = column_and_key(parser)?;
        table.columns.push(column);
        key
    };
    match key.and_then(|key| table.key.replace(key)) {
        Some(_) => plan_err!(
            "a table has one primary key; write PRIMARY KEY (a, b) for one of several columns"
        ),
        None => Ok(()),
    }
}

/// What follows `PRIMARY KEY` or `IDENTIFIER FIELDS`.
pub(super) fn key(parser: &mut Parser<'_>) -> Parsed<Key> {
    Ok(Key {
        columns: parser.names()?,
        says_unenforced: parser.takes("NOT ENFORCED"),
    })
}

pub(super) fn column(parser: &mut Parser<'_>) -> Result<ColumnDefinition> {
    match column_and_key(parser)? {
        (column, None) => Ok(column),
        _ => unsupported("PRIMARY KEY outside CREATE TABLE (use SET IDENTIFIER FIELDS)"),
    }
}

fn column_and_key(parser: &mut Parser<'_>) -> Result<(ColumnDefinition, Option<Key>)> {
    let refuse = |parser: &Parser<'_>, clauses: &[&str]| match parser.sees_any(clauses) {
        Some(clause) => unsupported(format!("{clause} in a table's definition")),
        None => Ok(()),
    };
    refuse(
        parser,
        &[
            "PRIMARY KEY",
            "FOREIGN KEY",
            "CONSTRAINT",
            "UNIQUE",
            "CHECK",
        ],
    )?;
    let path = parser.path()?;
    if parser.sees("AS") {
        return unsupported("a generated column");
    }
    let mut column = ColumnDefinition {
        path,
        data_type: data_type(parser)?,
        required: false,
        default: None,
        comment: None,
    };
    let mut key = None;
    loop {
        refuse(
            parser,
            &[
                "REFERENCES",
                "CONSTRAINT",
                "UNIQUE",
                "CHECK",
                "GENERATED",
                "COLLATE",
            ],
        )?;
        if parser.takes("NOT NULL") {
            column.required = true;
        } else if key.is_none() && parser.takes("PRIMARY KEY") {
            column.required = true;
            let name = column
                .path
                .iter()
                .map(|part| Ident::with_quote('"', &part.value));
            key = Some(Key {
                columns: name.collect(),
                says_unenforced: parser.takes("NOT ENFORCED"),
            });
        } else if column.default.is_none() && parser.takes("DEFAULT") {
            // A whole expression would take a NOT NULL after it for a test of the value.
            let below_tests = precedence::value(Precedence::Like);
            column.default = Some(Box::new(parser.parse_subexpr(below_tests)?));
        } else if parser.takes("COMMENT") {
            column.comment = Some(parser.string()?);
        } else if column.required || !parser.takes("NULL") {
            return Ok((column, key));
        }
    }
}

pub(super) fn named_term(parser: &mut Parser<'_>) -> Parsed<Term> {
    let term = term(parser)?;
    let name = parser.after("AS", Parser::parse_identifier)?;
    Ok(Term { name, ..term })
}

pub(super) fn term(parser: &mut Parser<'_>) -> Parsed<Term> {
    const TRANSFORMS: &str = "a column, or one of year, month, day, hour, bucket and truncate";
    if parser.peek_nth_token_ref(1).token != Token::LParen {
        return Ok(Term {
            column: parser.path()?,
            transform: Transform::Identity,
            name: None,
        });
    }
    let function = parser.peek_token_ref().token.to_string().to_lowercase();
    type Sized = fn(u32) -> Transform;
    let (plain, sized): (_, Option<Sized>) = match function.trim_end_matches('s') {
        "identity" => (Transform::Identity, None),
        "year" => (Transform::Year, None),
        "month" => (Transform::Month, None),
        "day" | "date" => (Transform::Day, None),
        "hour" => (Transform::Hour, None),
        "bucket" => (Transform::Unknown, Some(Transform::Bucket)),
        "truncate" => (Transform::Unknown, Some(Transform::Truncate)),
        _ => return parser.wanted(TRANSFORMS),
    };
    parser.advance_token();
    parser.advance_token();
    let size =
        |parser: &mut Parser<'_>| match parser.peek_token_ref().token.to_string().parse::<i32>() {
            Ok(size @ 1..) => parser.parse_literal_uint().map(|_| size as u32),
            _ => parser.wanted("a whole number from 1 to 2147483647"),
        };
    let (column, transform) = match sized {
        None => (parser.path()?, plain),
        // Trino has the column first, and Spark the number.
        Some(sized) if matches!(parser.peek_token_ref().token, Token::Word(_)) => {
            let column = parser.path()?;
            parser.expect_token(&Token::Comma)?;
            (column, sized(size(parser)?))
        }
        Some(sized) => {
            let transform = sized(size(parser)?);
            parser.expect_token(&Token::Comma)?;
            (parser.path()?, transform)
        }
    };
    parser.expect_token(&Token::RParen)?;
    Ok(Term {
        column,
        transform,
        name: None,
    })
}
