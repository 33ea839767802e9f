//! `dropped_tables` and `purge_dropped_tables`: the files that a DROP TABLE without PURGE leaves.

use std::time::Duration;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::plan_err;
use inlay_iceberg::DroppedTable;

use super::upkeep::DAY_MS;
use super::{Arguments, amounts, texts, times};
use crate::Result;
use crate::error::Lift;

pub(super) async fn dropped_tables(of: Arguments<'_>) -> Result<RecordBatch> {
    let all = of.planner.transaction.dropped_tables().await.lift()?;
    let all = all.iter();
    Ok(RecordBatch::try_from_iter([
        ("table_name", texts(all.clone().map(name_of))),
        ("dropped_at", times(all.clone().map(|one| one.dropped_ms))),
        (
            "location",
            texts(all.clone().map(|one| Some(&one.location))),
        ),
        ("files_count", amounts(all.clone().map(|one| one.files))),
        ("bytes_count", amounts(all.clone().map(|one| one.bytes))),
        (
            "kept_because",
            texts(all.map(|one| one.refusal.or(one.doubt))),
        ),
    ])?)
}

fn name_of(table: &DroppedTable) -> Option<String> {
    table.name.as_ref().map(ToString::to_string)
}

pub(super) async fn purge_dropped_tables(of: Arguments<'_>) -> Result<RecordBatch> {
    let (warehouse, dry_run) = (
        of.planner.transaction.warehouse(),
        of.flag("dry_run")? == Some(true),
    );
    let (chosen, mut counts) = (chosen(&of).await?, Vec::new());
    for table in &chosen {
        counts.push(warehouse.purge_dropped(table, dry_run).await.lift()?);
    }
    Ok(RecordBatch::try_from_iter([
        ("table_name", texts(chosen.iter().map(name_of))),
        (
            "location",
            texts(chosen.iter().map(|one| Some(&one.location))),
        ),
        ("deleted_files_count", amounts(counts.into_iter())),
    ])?)
}

/// The tables that the arguments select. One that may be in use is only among them if its location is given.
async fn chosen(of: &Arguments<'_>) -> Result<Vec<DroppedTable>> {
    let transaction = &of.planner.transaction;
    let (location, older_than) = (of.text("location")?, of.time("older_than")?);
    let allows_recent = of.flag("allow_recent")? == Some(true);
    let mut all = transaction.dropped_tables().await.lift()?;
    if of.text("table")?.is_some() {
        let name = of.new_name()?.to_string();
        let is_exact = all.iter().any(|one| name_of(one).as_ref() == Some(&name));
        let is_it = |own: &str| own == name || !is_exact && own.eq_ignore_ascii_case(&name);
        // Its sequence table has its keys.
        let owner = |own: &str| {
            own.rsplit_once("__sequences_")
                .is_some_and(|(owner, _)| is_it(owner))
        };
        all.retain(|one| name_of(one).is_some_and(|own| is_it(&own) || owner(&own)));
        if all.is_empty() {
            return plan_err!("system.dropped_tables() lists no table {name}");
        }
    }
    if let Some(location) = location {
        let path = |text: &str| {
            text.trim_start_matches("file://")
                .trim_end_matches('/')
                .to_owned()
        };
        all.retain(|one| path(&one.location) == path(location));
        if all.is_empty() {
            return plan_err!("system.dropped_tables() lists no such table in {location}");
        }
        let day = Duration::from_millis(DAY_MS as u64);
        let is_recent = |one: &DroppedTable| one.written.elapsed().unwrap_or_default() < day;
        if !allows_recent && all.iter().any(|one| one.doubt.is_some() && is_recent(one)) {
            return plan_err!(
                "{location} was written to within the last day, so its table may be in use or being created; \
                 if it is not, add allow_recent => true"
            );
        }
    }
    if let Some(limit) = older_than {
        all.retain(|one| one.dropped_ms.is_some_and(|dropped| dropped < limit));
    }
    if location.is_none() {
        all.retain(|one| {
            let cause = one.refusal.or(one.doubt);
            let warn = |cause: &&str| {
                let text = format!("the table in {} is not purged: {cause}", one.location);
                transaction.warehouse().warnings().warn(text);
            };
            cause.inspect(warn).is_none()
        });
    }
    Ok(all)
}
