//! `maintain`: all upkeep of many tables, each by its own properties.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use inlay_iceberg::catalog::{Kind, Name};
use inlay_iceberg::{Compaction, CompactionOptions, Error, Table};

use super::arguments::Arguments;
use super::upkeep::{ORPHAN_AGE_MS, now_ms};
use crate::compaction::compact;
use crate::error::Lift;
use crate::plan::Planner;
use crate::scan::provider::IcebergTable;
use crate::{Result, error_cause, error_message, syntax};

/// What was done to one table, or would be.
#[derive(Default)]
struct Done {
    rewritten_files: u64,
    expired_snapshots: u64,
    orphans: u64,
}

pub(super) async fn maintain(of: Arguments<'_>) -> Result<RecordBatch> {
    let (planner, dry_run) = (of.planner, of.flag("dry_run")? == Some(true));
    let schemas = match of.text("schema")?.map(syntax::name_in).transpose()? {
        Some(name) => {
            planner.existing_schema(&name)?;
            planner.own_schema(&name)?.into_iter().collect()
        }
        None => planner.transaction.namespaces(true).lift()?,
    };

    // One table in trouble must not keep the others from their upkeep.
    let (mut rows, mut failures) = (Vec::new(), Vec::new());
    for schema in schemas {
        let objects = planner.transaction.list(&schema).lift()?.into_iter();
        for (name, _) in objects.filter(|(_, kind)| *kind == Kind::Table) {
            let name = Name::new(&schema, name);
            match Box::pin(maintain_table(planner, &name, dry_run)).await {
                Ok(done) => rows.push((name, done)),
                Err(error) => failures.push((name, error)),
            }
        }
    }
    if let Some((_, first)) = failures.first() {
        let lines = failures
            .iter()
            .map(|(name, error)| format!("\n{name}: {}", error_message(error)));
        let (failed, all) = (failures.len(), failures.len() + rows.len());
        let cause = format!(
            "{failed} of {all} tables failed, and the others are done:{}",
            String::from_iter(lines)
        );
        return Err(Error::at("maintain", error_cause(first), cause)).lift();
    }

    let names = StringArray::from_iter_values(rows.iter().map(|(name, _)| name.to_string()));
    let counts = |of: fn(&Done) -> u64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(
            rows.iter().map(|(_, done)| of(done) as i64),
        ))
    };
    Ok(RecordBatch::try_from_iter([
        ("table_name", Arc::new(names) as ArrayRef),
        (
            "rewritten_data_files_count",
            counts(|done| done.rewritten_files),
        ),
        (
            "expired_snapshots_count",
            counts(|done| done.expired_snapshots),
        ),
        ("orphan_files_count", counts(|done| done.orphans)),
    ])?)
}

/// The steps that free space come first, so that they work on a disk that is too full for the others.
async fn maintain_table(planner: &Planner, name: &Name, dry_run: bool) -> Result<Done> {
    let (warehouse, mut done) = (planner.transaction.warehouse(), Done::default());
    let load = async || warehouse.begin().await?.table(name).await;
    let table = load().await.lift()?;
    if table.allows_clean_up().lift()? {
        done.expired_snapshots = match dry_run {
            true => table.expirable_snapshots().lift()? as u64,
            false => {
                warehouse
                    .expire_snapshots(name, None, None)
                    .await
                    .lift()?
                    .snapshots
            }
        };
        let orphans = warehouse.remove_orphan_files(name, now_ms() - ORPHAN_AGE_MS, dry_run);
        done.orphans = orphans.await.lift()?.len() as u64;
    }

    let (table, options) = (load().await.lift()?, small_steps(&table)?);
    if let Err(refusal) = table.check_copyable() {
        warehouse
            .warnings()
            .warn(format!("{name} is not compacted: {refusal}"));
    } else if dry_run {
        let folded = table.current().files_to_fold().await.lift()?;
        let compacted = Compaction::plan(table.current(), &options, None)
            .await
            .lift()?
            .files();
        done.rewritten_files = (folded + compacted) as u64;
    } else {
        let scanned = IcebergTable::new(table.current(), planner.transaction.clone())?;
        done.rewritten_files = compact(&scanned, &options, None, &planner.state)
            .await?
            .rewritten_files;
        warehouse.rewrite_manifests(name).await.lift()?;
    }
    Ok(done)
}

/// Each group is committed on its own, so a disk that fills up loses only the work on one.
fn small_steps(table: &Table) -> Result<CompactionOptions> {
    let options = [
        ("partial-progress.enabled", "true"),
        ("max-file-group-size-bytes", "2147483648"),
    ];
    let options = options.map(|(key, value)| (key.to_owned(), value.to_owned()));
    CompactionOptions::parse(table, None, options.into()).lift()
}
