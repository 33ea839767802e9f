//! The clauses of ALTER TABLE that are about tags and branches.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use inlay_iceberg::RefKind;

use super::ast::Existing;
use super::definitions::create;
use super::words::Words;
use crate::Result;
use crate::error::unsupported;

#[derive(Debug, Clone)]
pub(crate) enum RefClause {
    Create {
        kind: RefKind,
        name: String,
        existing: Existing,
        version: Option<Box<Expr>>,
    },
    Drop {
        kind: RefKind,
        name: String,
        if_exists: bool,
    },
}

pub(super) fn clause(parser: &mut Parser<'_>) -> Result<Option<RefClause>> {
    for kind in [RefKind::Tag, RefKind::Branch] {
        if parser.takes(&format!("DROP {kind}")) {
            return Ok(Some(RefClause::Drop {
                kind,
                if_exists: parser.takes("IF EXISTS"),
                name: parser.parse_identifier()?.value,
            }));
        }
        if let Some(existing) = create(parser, &kind.to_string())? {
            let name = parser.parse_identifier()?.value;
            let version = parser
                .after("AS OF VERSION", Parser::parse_expr)?
                .map(Box::new);
            if parser.sees("RETAIN") || parser.sees("WITH SNAPSHOT RETENTION") {
                return unsupported(format!("a retention time for a {kind}"));
            }
            return Ok(Some(RefClause::Create {
                kind,
                name,
                existing,
                version,
            }));
        }
    }
    Ok(None)
}
