//! Trino's names for the properties of a table and for its upkeep.

use std::collections::HashMap;

use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use inlay_text::spelling;

use super::alter::sort_key;
use super::ast::{Alter, CreateTable, Existing, Statement};
use super::definitions::term;
use super::statement::{compaction_of, procedure, text_argument, whole};
use super::words::{Parsed, Words};
use crate::Result;
use crate::error::unsupported;

/// Those that are one of Iceberg's properties under another name.
const RENAMED: [(&str, &str); 7] = [
    ("format_version", "format-version"),
    ("compression_codec", "write.parquet.compression-codec"),
    ("data_location", "write.data.path"),
    ("max_commit_retry", "commit.retry.num-retries"),
    (
        "object_store_layout_enabled",
        "write.object-storage.enabled",
    ),
    (
        "max_previous_versions",
        "write.metadata.previous-versions-max",
    ),
    (
        "delete_after_commit_enabled",
        "write.metadata.delete-after-commit.enabled",
    ),
];

const OTHERS: [&str; 5] = [
    "format",
    "partitioning",
    "sorted_by",
    "parquet_bloom_filter_columns",
    "extra_properties",
];

/// Parses `name = value`. A name in single quotes is that of an Iceberg property.
pub(super) fn property(parser: &mut Parser<'_>, table: &mut CreateTable) -> Result<()> {
    let written = parser.parse_identifier()?;
    parser.expect_token(&Token::Eq)?;
    let name = written.value.to_lowercase();
    let mut set = |key: String, value| match table.properties.insert(key.clone(), value) {
        Some(_) => plan_err!("the property {key} is given twice"),
        None => Ok(()),
    };
    match name.as_str() {
        "format" => match parser.string()? {
            format if format.eq_ignore_ascii_case("parquet") => {}
            other => return unsupported(format!("the format {other} (data files are Parquet)")),
        },
        "location" => return unsupported("location in CREATE TABLE"),
        _ if written.quote_style == Some('\'') => set(written.value, parser.property_value()?)?,
        "partitioning" => table.partitioning = each_of(strings(parser)?, term)?,
        "sorted_by" => table.order = each_of(strings(parser)?, sort_key)?,
        "parquet_bloom_filter_columns" => {
            for column in strings(parser)? {
                let key = format!("write.parquet.bloom-filter-enabled.column.{column}");
                set(key, "true".into())?;
            }
        }
        "extra_properties" => {
            parser.needs("MAP")?;
            match <[_; 2]>::try_from(parser.list(strings)?) {
                Ok([keys, values]) if keys.len() == values.len() => {
                    (keys.into_iter().zip(values)).try_for_each(|(key, value)| set(key, value))?
                }
                _ => return plan_err!("extra_properties needs as many values as keys"),
            }
        }
        _ => {
            let (_, key) = RENAMED.iter().find(|(own, _)| *own == name).ok_or_else(|| {
                let known = RENAMED.iter().map(|(own, _)| *own).chain(OTHERS);
                plan_datafusion_err!(
                    "there is no table property {written} (write those of Iceberg in single quotes){}",
                    spelling::nearest_or_nothing(&name, known)
                )
            })?;
            let value = parser.property_value()?;
            let is_path = name == "data_location";
            set(
                (*key).into(),
                if is_path { value } else { value.to_lowercase() },
            )?;
        }
    }
    Ok(())
}

/// `ARRAY['a', 'b']`
fn strings(parser: &mut Parser<'_>) -> Parsed<Vec<String>> {
    parser.needs("ARRAY")?;
    parser.expect_token(&Token::LBracket)?;
    if parser.consume_token(&Token::RBracket) {
        return Ok(Vec::new());
    }
    let items = parser.items(Parser::string)?;
    parser.expect_token(&Token::RBracket).map(|_| items)
}

fn each_of<T>(texts: Vec<String>, parse: fn(&mut Parser<'_>) -> Parsed<T>) -> Result<Vec<T>> {
    let parsed = texts.iter().map(|text| {
        whole(text, parse).map_err(|cause| plan_datafusion_err!("in '{text}': {cause}"))
    });
    parsed.collect()
}

/// What follows `ALTER TABLE t SET PROPERTIES`.
pub(super) fn set_properties(parser: &mut Parser<'_>) -> Result<Vec<Alter>> {
    let (mut table, mut changes) = (CreateTable::new(Existing::Fail), Vec::new());
    parser.items(|parser| {
        if parser.sees("partitioning") {
            return unsupported("partitioning in SET PROPERTIES (use ADD or DROP PARTITION FIELD)");
        }
        let is_order = parser.sees("sorted_by");
        property(parser, &mut table)?;
        changes.extend(is_order.then(|| Alter::OrderBy(table.order.clone())));
        Ok(())
    })?;
    let properties: HashMap<_, _> = table.properties;
    changes.extend((!properties.is_empty()).then_some(Alter::SetProperties(properties)));
    Ok(changes)
}

/// What follows `ALTER TABLE t EXECUTE`, as the call of a procedure.
pub(super) fn execute(parser: &mut Parser<'_>, table: &ObjectName, sql: &str) -> Result<Statement> {
    let command = parser.parse_identifier()?.value.to_lowercase();
    let mut arguments = vec![text_argument("table", table.to_string())];
    let mut only = |name: &str| {
        if parser.consume_tokens(&[Token::LParen, Token::RParen])
            || !parser.consume_token(&Token::LParen)
        {
            return Parsed::Ok(None);
        }
        if parser.peek_nth_token_ref(1).token == Token::RArrow {
            parser.needs(name)?;
            parser.advance_token();
        }
        let value = parser.parse_expr()?;
        parser.expect_token(&Token::RParen).map(|_| Some(value))
    };
    let named = |name: &str, value| (Some(Ident::new(name)), value);
    let name = match command.as_str() {
        "optimize" => {
            // Trino merges any two small files, into larger ones than Inlay writes by default.
            let mut options = "'min-input-files': '2'".to_owned();
            if let Some(size) = only("file_size_threshold")? {
                let bytes = amount(&size, &SIZES, "a size such as '100MB'")?;
                options += &format!(", 'min-file-size-bytes': '{bytes}'");
                if bytes > 128 << 20 {
                    options += &format!(", 'target-file-size-bytes': '{bytes}'");
                }
            }
            let options = whole(&format!("MAP {{{options}}}"), |text| text.parse_expr())?;
            arguments.push(named("options", options));
            return Ok(compaction_of(parser, arguments, sql)?);
        }
        "expire_snapshots" | "remove_orphan_files" => {
            if let Some(age) = only("retention_threshold")? {
                let millis = amount(&age, &TIMES, "a time such as '7d'")?;
                let before = format!("now() - INTERVAL '{millis} milliseconds'");
                arguments.push(named(
                    "older_than",
                    whole(&before, |text| text.parse_expr())?,
                ));
            }
            &command
        }
        "rollback_to_snapshot" => {
            arguments.extend(only("snapshot_id")?.map(|id| named("snapshot_id", id)));
            &command
        }
        "optimize_manifests" => "rewrite_manifests",
        other => {
            return plan_err!(
                "EXECUTE has no command {other}; there are optimize, optimize_manifests, \
                 expire_snapshots, remove_orphan_files and rollback_to_snapshot"
            );
        }
    };
    Ok(procedure(name, arguments))
}

const SIZES: [(&str, u64); 5] = [
    ("B", 1),
    ("kB", 1 << 10),
    ("MB", 1 << 20),
    ("GB", 1 << 30),
    ("TB", 1 << 40),
];

/// In milliseconds.
const TIMES: [(&str, u64); 5] = [
    ("ms", 1),
    ("s", 1000),
    ("m", 60_000),
    ("h", 3_600_000),
    ("d", 86_400_000),
];

/// The value of a string that has a number and one of some units.
fn amount(written: &Expr, units: &[(&str, u64)], wanted: &str) -> Result<u64> {
    let text = written.to_string();
    let text = text.trim_matches('\'');
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(0));
    let unit = units.iter().find(|(own, _)| own.eq_ignore_ascii_case(unit));
    match (number.trim().parse::<f64>(), unit) {
        (Ok(number @ 0.0..), Some((_, size))) => Ok((number * *size as f64) as u64),
        _ => plan_err!("{written} is not {wanted}"),
    }
}
