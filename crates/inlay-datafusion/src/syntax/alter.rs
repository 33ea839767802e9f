//! ALTER TABLE, ALTER VIEW and COMMENT ON.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use inlay_iceberg::catalog::Kind;

use super::ast::{Alter, Definition, Path, Place, SortKey, Statement};
use super::definitions::{column, key, named_term, table_or_view, term};
use super::types::data_type;
use super::words::{Parsed, Words};
use super::{refs, trino};
use crate::Result;
use crate::error::unsupported;

pub(super) fn alter(parser: &mut Parser<'_>, sql: &str) -> Result<Option<Statement>> {
    if parser.takes("COMMENT ON") {
        return comment(parser).map(Some);
    }
    let Some(kind) = table_or_view(parser, "ALTER") else {
        return Ok(None);
    };
    let (if_exists, name) = (parser.takes("IF EXISTS"), parser.name()?);
    let changes = if parser.takes("RENAME TO") {
        vec![Alter::RenameTo(parser.name()?)]
    } else if let Some(change) = properties(parser)? {
        vec![change]
    } else if kind == Kind::View {
        parser.wanted("RENAME TO, SET TBLPROPERTIES or UNSET TBLPROPERTIES")?
    } else if !if_exists && parser.takes("EXECUTE") {
        return trino::execute(parser, &name, sql).map(Some);
    } else if parser.takes("SET PROPERTIES") {
        trino::set_properties(parser)?
    } else if parser.takes("WRITE") {
        order_and_distribution(parser)?
    } else if let Some(clause) = refs::clause(parser)? {
        vec![Alter::Ref(clause)]
    } else if let Some(change) = layout(parser)? {
        vec![change]
    } else {
        columns(parser)?
    };
    Ok(Some(Statement::Define(Definition::Alter {
        kind,
        name,
        if_exists,
        changes,
    })))
}

/// What follows `COMMENT ON`.
fn comment(parser: &mut Parser<'_>) -> Result<Statement> {
    let Some(noun) = parser.sees_any(&["TABLE", "VIEW", "COLUMN"]) else {
        return Ok(parser.wanted("TABLE, VIEW or COLUMN")?);
    };
    parser.advance_token();
    let mut name = parser.path()?;
    parser.needs("IS")?;
    let text = (!parser.takes("NULL"))
        .then(|| parser.string())
        .transpose()?;
    let change = match (noun, text) {
        ("COLUMN", _) if name.len() < 2 => {
            return plan_err!("COMMENT ON COLUMN needs the table's name before the column's");
        }
        ("COLUMN", text) => {
            Alter::Comment(name.split_off(name.len() - 1), text.unwrap_or_default())
        }
        (_, Some(text)) => Alter::SetProperties([("comment".into(), text)].into()),
        (_, None) => Alter::UnsetProperties {
            keys: vec!["comment".into()],
            if_exists: true,
        },
    };
    Ok(Statement::Define(Definition::Alter {
        kind: if noun == "VIEW" {
            Kind::View
        } else {
            Kind::Table
        },
        name: name.into(),
        if_exists: false,
        changes: vec![change],
    }))
}

fn properties(parser: &mut Parser<'_>) -> Parsed<Option<Alter>> {
    Ok(Some(if parser.takes("SET TBLPROPERTIES") {
        Alter::SetProperties(parser.properties()?)
    } else if parser.takes("UNSET TBLPROPERTIES") {
        Alter::UnsetProperties {
            if_exists: parser.takes("IF EXISTS"),
            keys: parser.list(Parser::property_key)?,
        }
    } else {
        return Ok(None);
    }))
}

/// What follows `WRITE`. Inlay sorts each writer's own rows, so every order is a local one.
fn order_and_distribution(parser: &mut Parser<'_>) -> Parsed<Vec<Alter>> {
    let mut is_distributed = parser.takes("DISTRIBUTED BY PARTITION");
    let keys = if parser.takes_any(&["ORDERED BY", "LOCALLY ORDERED BY"]) {
        match parser.peek_token_ref().token {
            Token::LParen => parser.list(sort_key)?,
            _ => parser.items(sort_key)?,
        }
    } else if parser.takes("UNORDERED") || is_distributed {
        Vec::new()
    } else {
        return parser.wanted("ORDERED BY, UNORDERED or DISTRIBUTED BY PARTITION");
    };
    is_distributed |= !is_distributed && parser.takes("DISTRIBUTED BY PARTITION");
    let by_partition = [("write.distribution-mode".into(), "hash".into())];
    let distribution = is_distributed.then(|| Alter::SetProperties(by_partition.into()));
    Ok([Alter::OrderBy(keys)]
        .into_iter()
        .chain(distribution)
        .collect())
}

fn layout(parser: &mut Parser<'_>) -> Parsed<Option<Alter>> {
    Ok(Some(if parser.takes("SWAP WITH") {
        Alter::SwapWith(parser.name()?)
    } else if parser.takes("ADD PARTITION FIELD") {
        Alter::Partitioning {
            drop: None,
            add: Some(named_term(parser)?),
        }
    } else if parser.takes("DROP PARTITION FIELD") {
        Alter::Partitioning {
            drop: Some(term(parser)?),
            add: None,
        }
    } else if parser.takes("REPLACE PARTITION FIELD") {
        let drop = Some(term(parser)?);
        parser.needs("WITH")?;
        Alter::Partitioning {
            drop,
            add: Some(named_term(parser)?),
        }
    } else if parser.takes("SET IDENTIFIER FIELDS") {
        Alter::SetKey(key(parser)?)
    } else if parser.takes("ADD PRIMARY KEY") {
        Alter::AddKey(key(parser)?)
    } else if parser.takes("DROP PRIMARY KEY") {
        Alter::DropKey(Vec::new())
    } else if parser.takes("DROP IDENTIFIER FIELDS") {
        let has_names = !matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon);
        let names = has_names.then(|| parser.names()).transpose()?;
        Alter::DropKey(names.unwrap_or_default())
    } else {
        return Ok(None);
    }))
}

/// As in Spark, nulls are the least values unless the key says otherwise.
pub(super) fn sort_key(parser: &mut Parser<'_>) -> Parsed<SortKey> {
    let term = term(parser)?;
    let descending = !parser.takes("ASC") && parser.takes("DESC");
    let nulls_first = parser.takes("NULLS FIRST") || !parser.takes("NULLS LAST") && !descending;
    Ok((term, descending, nulls_first))
}

fn columns(parser: &mut Parser<'_>) -> Result<Vec<Alter>> {
    let mut verb = |verb: &str| {
        [" COLUMNS", " COLUMN", ""]
            .iter()
            .any(|noun| parser.takes(&format!("{verb}{noun}")))
    };
    if verb("ADD") {
        several(parser, |parser| {
            // Other engines repeat the verb after a comma.
            parser.takes("ADD COLUMN");
            Ok(Alter::AddColumn {
                if_not_exists: parser.takes("IF NOT EXISTS"),
                column: column(parser)?,
                place: place(parser)?,
            })
        })
    } else if verb("DROP") {
        let if_exists = parser.takes("IF EXISTS");
        several(parser, |parser| {
            parser.takes("DROP COLUMN");
            Ok(Alter::DropColumn {
                path: parser.path()?,
                if_exists,
            })
        })
    } else if verb("RENAME") {
        let path = parser.path()?;
        parser.needs("TO")?;
        Ok(vec![Alter::RenameColumn(path, parser.parse_identifier()?)])
    } else if verb("ALTER") {
        let path = parser.path()?;
        let mut changes = Vec::new();
        while let Some(change) = column_change(parser, path.clone())? {
            changes.push(change);
        }
        match changes.is_empty() {
            true => Ok(parser.wanted("TYPE, SET, DROP, COMMENT, FIRST or AFTER")?),
            false => Ok(changes),
        }
    } else {
        Ok(parser.wanted(
            "ADD, DROP, ALTER, RENAME, REPLACE, SWAP, WRITE, SET, UNSET, CREATE or EXECUTE",
        )?)
    }
}

/// One clause of ALTER COLUMN.
fn column_change(parser: &mut Parser<'_>, path: Path) -> Result<Option<Alter>> {
    Ok(Some(
        if parser.takes_any(&["TYPE", "SET DATA TYPE", "SET TYPE"]) {
            let change = Alter::SetType(path, data_type(parser)?);
            if parser.sees("USING") {
                return unsupported("USING in a change of type, which rewrites no file,");
            }
            change
        } else if parser.takes("DROP NOT NULL") {
            Alter::DropNotNull(path)
        } else if parser.takes("SET NOT NULL") {
            Alter::SetNotNull(path)
        } else if parser.takes("SET DEFAULT") {
            Alter::SetDefault(path, Some(Box::new(parser.parse_expr()?)))
        } else if parser.takes("DROP DEFAULT") {
            Alter::SetDefault(path, None)
        } else if parser.takes("COMMENT") {
            Alter::Comment(path, parser.string()?)
        } else {
            return Ok(place(parser)?.map(|place| Alter::Move(path, place)));
        },
    ))
}

/// Items with commas between them, in parentheses or not.
fn several(
    parser: &mut Parser<'_>,
    item: impl Fn(&mut Parser<'_>) -> Result<Alter>,
) -> Result<Vec<Alter>> {
    let in_parentheses = parser.consume_token(&Token::LParen);
    let items = parser.items(item)?;
    if in_parentheses {
        parser.expect_token(&Token::RParen)?;
    }
    Ok(items)
}

fn place(parser: &mut Parser<'_>) -> Parsed<Option<Place>> {
    if parser.takes("FIRST") {
        return Ok(Some(Place::First));
    }
    let sibling = parser.after("AFTER", Parser::parse_identifier)?;
    Ok(sibling.map(Place::After))
}
