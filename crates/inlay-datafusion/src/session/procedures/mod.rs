//! `CALL system.NAME(...)`, with Spark's argument names and results.
//!
//! [`PROCEDURES`] lists them all. Each takes its [`arguments`] and returns rows.

mod adopt;
mod arguments;
mod compaction;
mod dropped;
mod erase;
mod history;
mod maintain;
mod publish;
mod upkeep;
mod verify;

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName, Spanned};
use futures::FutureExt;
use futures::future::BoxFuture;
use inlay_iceberg::types::UTC;
use inlay_text::spelling;

use self::arguments::Arguments;
use crate::Result;
use crate::plan::Planner;
use crate::syntax::position;

struct Procedure {
    module: &'static str,
    name: &'static str,
    required: &'static [&'static str],
    optional: &'static [&'static str],
    run: for<'a> fn(Arguments<'a>) -> BoxFuture<'a, Result<RecordBatch>>,
}

macro_rules! procedures {
    ($($module:ident::$name:ident($($required:ident),*; $($optional:tt),*)),* $(,)?) => {
        &[$(Procedure {
            module: stringify!($module),
            name: stringify!($name),
            required: &[$(stringify!($required)),*],
            optional: &[$(stringify!($optional)),*],
            run: |arguments| $module::$name(arguments).boxed(),
        }),*]
    };
}

/// The parameters after the semicolon may be left out.
const PROCEDURES: &[Procedure] = procedures![
    adopt::add_files(table, source_table; partition_filter, check_duplicate_files),
    publish::cherrypick_snapshot(table, snapshot_id;),
    dropped::dropped_tables(;),
    erase::erase(table, where; drop_refs, dry_run, allow_recent),
    upkeep::expire_snapshots(table; older_than, retain_last, dry_run),
    history::fast_forward(table, branch, to;),
    maintain::maintain(; schema, dry_run),
    dropped::purge_dropped_tables(; table, older_than, location, dry_run, allow_recent),
    adopt::register_table(table, metadata_file;),
    upkeep::relocate(;),
    upkeep::remove_orphan_files(table; older_than, dry_run, allow_recent),
    compaction::rewrite_data_files(table; strategy, sort_order, options, where),
    upkeep::rewrite_manifests(table;),
    history::rollback_to_snapshot(table, snapshot_id;),
    history::rollback_to_timestamp(table, timestamp;),
    history::set_current_snapshot(table, snapshot_id;),
    verify::verify_table(table;),
];

/// The name of each procedure, and its parameters with the optional ones in brackets.
pub(super) fn signatures() -> impl Iterator<Item = [String; 2]> {
    PROCEDURES.iter().map(|known| {
        let optional = known.optional.iter().map(|name| format!(" [, {name}]"));
        [
            format!("system.{}", known.name),
            known.required.join(", ") + &optional.collect::<String>(),
        ]
    })
}

pub(super) async fn call(
    planner: &Planner,
    procedure: &ObjectName,
    arguments: Vec<(Option<Ident>, Expr)>,
) -> Result<RecordBatch> {
    let parts = procedure.0.iter().filter_map(|part| part.as_ident());
    let parts: Vec<_> = parts.map(|part| part.value.to_lowercase()).collect();
    let own = planner.own_catalog().to_lowercase();
    let name = match &parts[..] {
        [system, name] if system == "system" => name.as_str(),
        [catalog, system, name] if system == "system" && *catalog == own => name.as_str(),
        _ => "",
    };
    let Some(found) = PROCEDURES.iter().find(|known| known.name == name) else {
        let known: Vec<_> = signatures().map(|[name, _]| name).collect();
        let meant = format!("system.{}", parts.last().map_or("", String::as_str));
        let advice = match spelling::nearest_or_nothing(&meant, known.iter().map(String::as_str)) {
            _ if known.contains(&meant) => format!("; did you mean {meant}?"),
            nothing if nothing.is_empty() => format!("; there are {}", known.join(", ")),
            nearest => nearest,
        };
        return plan_err!("there is no procedure {procedure}{advice}")
            .map_err(|error| position::at(error, procedure.span()));
    };
    let is_staged = ["adopt", "history", "verify"].contains(&found.module);
    if planner.is_in_transaction && !is_staged && name != "dropped_tables" {
        return plan_err!("{name} commits on its own, so it cannot run inside a transaction");
    }
    let arguments = Arguments::evaluate(planner, found, arguments).await?;
    let is_dry_run =
        found.optional.contains(&"dry_run") && arguments.flag("dry_run")? == Some(true);
    super::read_only::check_call(planner, name, is_dry_run)?;
    (found.run)(arguments).await
}

/// A result of one row of numbers.
fn numbers<const N: usize>(columns: [(&str, Option<i64>); N]) -> Result<RecordBatch> {
    let column = |(name, value)| (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef);
    Ok(RecordBatch::try_from_iter(columns.map(column))?)
}

/// A column of instants, from milliseconds since 1970.
fn times(millis: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    let micros = millis.map(|time| time?.checked_mul(1000));
    Arc::new(TimestampMicrosecondArray::from_iter(micros).with_timezone(UTC))
}

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(StringArray::from_iter(values))
}

fn amounts(values: impl Iterator<Item = u64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(
        values.map(|value| value as i64),
    ))
}

/// Some names with commas between them, or NULL for none.
fn joined(names: &[String]) -> Option<String> {
    (!names.is_empty()).then(|| names.join(", "))
}

fn counts<const N: usize>(columns: [(&str, u64); N]) -> Result<RecordBatch> {
    numbers(columns.map(|(name, count)| (name, count.try_into().ok())))
}
