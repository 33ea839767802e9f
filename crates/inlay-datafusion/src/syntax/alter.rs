//! ALTER TABLE and ALTER VIEW.

use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use inlay_iceberg::catalog::Kind;

use super::ast::{Alter, Definition, Place, Term};
use super::definitions::{column, key, named_term, table_or_view, term};
use super::refs;
use super::words::{Parsed, Words};
use crate::Result;
use crate::error::unsupported;

pub(super) fn alter(parser: &mut Parser<'_>) -> Result<Option<Definition>> {
    let Some(kind) = table_or_view(parser, "ALTER") else {
        return Ok(None);
    };
    let (if_exists, name) = (parser.takes("IF EXISTS"), parser.name()?);
    let changes = if parser.takes("RENAME TO") {
        vec![Alter::RenameTo(parser.name()?)]
    } else if kind == Kind::View {
        parser.wanted("RENAME TO")?
    } else if let Some(clause) = refs::clause(parser)? {
        vec![Alter::Ref(clause)]
    } else if let Some(change) = layout(parser)? {
        vec![change]
    } else {
        columns(parser)?
    };
    Ok(Some(Definition::Alter {
        kind,
        name,
        if_exists,
        changes,
    }))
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
    } else if parser.takes_any(&["SET IDENTIFIER FIELDS", "ADD PRIMARY KEY"]) {
        Alter::SetKey(key(parser)?)
    } else if parser.takes("DROP PRIMARY KEY") {
        Alter::DropKey(Vec::new())
    } else if parser.takes("DROP IDENTIFIER FIELDS") {
        let has_names = !matches!(parser.peek_token_ref().token, Token::EOF | Token::SemiColon);
        let names = has_names.then(|| parser.names()).transpose()?;
        Alter::DropKey(names.unwrap_or_default())
    } else if parser.takes("WRITE UNORDERED") {
        Alter::OrderBy(Vec::new())
    } else if parser.takes("WRITE ORDERED BY") {
        let in_parentheses = parser.peek_token_ref().token == Token::LParen;
        Alter::OrderBy(if in_parentheses {
            parser.list(sort_key)?
        } else {
            parser.items(sort_key)?
        })
    } else if parser.takes("SET TBLPROPERTIES") {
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

/// As in Spark, nulls are the least values unless the key says otherwise.
pub(super) fn sort_key(parser: &mut Parser<'_>) -> Parsed<(Term, bool, bool)> {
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
            Ok(Alter::AddColumn {
                if_not_exists: parser.takes("IF NOT EXISTS"),
                column: column(parser)?,
                place: place(parser)?,
            })
        })
    } else if verb("DROP") {
        let if_exists = parser.takes("IF EXISTS");
        several(parser, |parser| {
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
        let change = if parser.takes_any(&["TYPE", "SET DATA TYPE"]) {
            Alter::SetType(path, parser.parse_data_type()?)
        } else if parser.takes("DROP NOT NULL") {
            Alter::DropNotNull(path)
        } else if parser.takes("SET DEFAULT") {
            Alter::SetDefault(path, Some(Box::new(parser.parse_expr()?)))
        } else if parser.takes("DROP DEFAULT") {
            Alter::SetDefault(path, None)
        } else if parser.takes("COMMENT") {
            Alter::Comment(path, parser.string()?)
        } else if let Some(place) = place(parser)? {
            Alter::Move(path, place)
        } else if parser.sees("SET NOT NULL") {
            return unsupported("SET NOT NULL, which older rows may break,");
        } else {
            parser
                .wanted("TYPE, DROP NOT NULL, SET DEFAULT, DROP DEFAULT, COMMENT, FIRST or AFTER")?
        };
        Ok(vec![change])
    } else {
        Ok(
            parser
                .wanted("ADD, DROP, ALTER, RENAME, REPLACE, SWAP, WRITE, SET, UNSET or CREATE")?,
        )
    }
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
