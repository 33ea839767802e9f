//! The clauses of ALTER TABLE that are about tags and branches.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use inlay_iceberg::{RefKind, RefRetention};

use super::ast::Existing;
use super::definitions::create;
use super::words::{Words, is_word};
use crate::Result;

#[derive(Debug, Clone)]
pub(crate) enum RefClause {
    Create {
        kind: RefKind,
        name: String,
        existing: Existing,
        /// Whether it is a REPLACE without a CREATE.
        must_exist: bool,
        version: Option<Box<Expr>>,
        retention: RefRetention,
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
        let must_exist = parser.takes(&format!("REPLACE {kind}"));
        let existing = match must_exist {
            true => Some(Existing::Replace),
            false => create(parser, &kind.to_string())?,
        };
        if let Some(existing) = existing {
            return Ok(Some(RefClause::Create {
                kind,
                existing,
                must_exist,
                name: parser.parse_identifier()?.value,
                version: (parser.after("AS OF VERSION", Parser::parse_expr)?).map(Box::new),
                retention: retention(parser, kind)?,
            }));
        }
    }
    Ok(None)
}

/// `[RETAIN n unit] [WITH SNAPSHOT RETENTION [n SNAPSHOTS] [n unit]]`
fn retention(parser: &mut Parser<'_>, kind: RefKind) -> Result<RefRetention> {
    let mut rules = RefRetention::default();
    if parser.takes("RETAIN") {
        rules.max_ref_age_ms = Some(age(parser)?);
    }
    if !parser.takes("WITH SNAPSHOT RETENTION") {
        return Ok(rules);
    }
    if kind == RefKind::Tag {
        return plan_err!("a tag has one snapshot, so it takes RETAIN but no SNAPSHOT RETENTION");
    }
    if is_word(&parser.peek_nth_token_ref(1).token, "SNAPSHOTS") {
        let count = parser.parse_literal_uint()?;
        let Some(count) = i32::try_from(count).ok().filter(|&count| count > 0) else {
            return plan_err!(
                "a branch keeps from 1 to {} SNAPSHOTS, not {count}",
                i32::MAX
            );
        };
        parser.advance_token();
        rules.min_snapshots = Some(count);
    }
    if rules.min_snapshots.is_none() || matches!(parser.peek_token_ref().token, Token::Number(..)) {
        rules.max_snapshot_age_ms = Some(age(parser)?);
    }
    Ok(rules)
}

/// A number of days, hours or minutes, in milliseconds.
fn age(parser: &mut Parser<'_>) -> Result<i64> {
    const UNITS: [(&str, i64); 3] = [("DAY", 86_400_000), ("HOUR", 3_600_000), ("MINUTE", 60_000)];
    let count = parser.parse_literal_uint()?;
    let mut units = UNITS.into_iter();
    let Some((unit, ms)) = units.find(|(unit, _)| parser.takes_any(&[&format!("{unit}S"), unit]))
    else {
        return Ok(parser.wanted("DAYS, HOURS or MINUTES")?);
    };
    match i64::try_from(count)
        .ok()
        .and_then(|count| count.checked_mul(ms))
    {
        Some(0) => plan_err!("a retention time must be longer than 0 {unit}S"),
        Some(ms) => Ok(ms),
        None => plan_err!("{count} {unit}S is too long a retention time"),
    }
}
