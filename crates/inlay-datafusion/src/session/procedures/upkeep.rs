//! The procedures that tidy a table's metadata and delete files. Each commits on its own.

use std::sync::Arc;
use std::time::SystemTime;

use datafusion::arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use datafusion::common::plan_err;
use inlay_iceberg::SnapshotFate;

use super::{Arguments, amounts, counts, joined, texts, times};
use crate::Result;
use crate::error::Lift;

pub(super) const DAY_MS: i64 = 86_400_000;

/// An orphan must be this old to go, unless the user says otherwise.
pub(super) const ORPHAN_AGE_MS: i64 = 3 * DAY_MS;

pub(super) fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_millis() as i64
}

pub(super) async fn expire_snapshots(of: Arguments<'_>) -> Result<RecordBatch> {
    let retain_last = match of.number("retain_last")? {
        Some(count @ ..=0) => return plan_err!("retain_last must be at least 1, not {count}"),
        count => count.map(|count| count as usize),
    };
    if of.flag("dry_run")? == Some(true) {
        let (table, older_than) = (of.table().await?, of.time("older_than")?);
        return forecast(
            &table
                .forecast_expiry(older_than, retain_last)
                .await
                .lift()?,
        );
    }
    let (warehouse, name) = (of.planner.transaction.warehouse(), of.name()?);
    let expired = warehouse
        .expire_snapshots(&name, of.time("older_than")?, retain_last)
        .await
        .lift()?;
    counts([
        ("deleted_data_files_count", expired.data_files),
        (
            "deleted_position_delete_files_count",
            expired.position_delete_files,
        ),
        (
            "deleted_equality_delete_files_count",
            expired.equality_delete_files,
        ),
        ("deleted_manifest_files_count", expired.manifests),
        ("deleted_manifest_lists_count", expired.manifest_lists),
        ("deleted_statistics_files_count", expired.statistics_files),
        ("deleted_index_files_count", expired.index_files),
    ])
}

/// The result of a dry run of an expiry.
fn forecast(fates: &[SnapshotFate]) -> Result<RecordBatch> {
    let (all, snapshots) = (fates.iter(), fates.iter().map(|fate| &fate.snapshot));
    let ids = Int64Array::from_iter_values(snapshots.clone().map(|one| one.snapshot_id()));
    let expires = BooleanArray::from_iter(all.clone().map(|fate| Some(fate.expires)));
    Ok(RecordBatch::try_from_iter([
        ("snapshot_id", Arc::new(ids) as ArrayRef),
        (
            "committed_at",
            times(snapshots.clone().map(|one| Some(one.timestamp_ms()))),
        ),
        (
            "operation",
            texts(snapshots.map(|one| Some(one.summary().operation.as_str()))),
        ),
        ("expires", Arc::new(expires)),
        (
            "held_by",
            texts(all.clone().map(|fate| joined(&fate.held_by))),
        ),
        (
            "dropped_refs",
            texts(all.clone().map(|fate| joined(&fate.dropped_refs))),
        ),
        ("files_count", amounts(all.clone().map(|fate| fate.files))),
        ("bytes_count", amounts(all.map(|fate| fate.bytes))),
    ])?)
}

pub(super) async fn remove_orphan_files(of: Arguments<'_>) -> Result<RecordBatch> {
    let now = now_ms();
    let older_than = of.time("older_than")?.unwrap_or(now - ORPHAN_AGE_MS);
    let dry_run = of.flag("dry_run")? == Some(true);
    if older_than > now - DAY_MS && !dry_run && of.flag("allow_recent")? != Some(true) {
        return plan_err!(
            "older_than is less than a day ago, so the files of a write that is still running could go; \
             if nothing writes to the table, add allow_recent => true"
        );
    }
    let (warehouse, name) = (of.planner.transaction.warehouse(), of.name()?);
    let orphans = warehouse
        .remove_orphan_files(&name, older_than, dry_run)
        .await
        .lift()?;
    let locations = Arc::new(StringArray::from(orphans)) as ArrayRef;
    Ok(RecordBatch::try_from_iter([(
        "orphan_file_location",
        locations,
    )])?)
}

pub(super) async fn rewrite_manifests(of: Arguments<'_>) -> Result<RecordBatch> {
    let (warehouse, name) = (of.planner.transaction.warehouse(), of.name()?);
    let [rewritten, added] = warehouse.rewrite_manifests(&name).await.lift()?;
    counts([
        ("rewritten_manifests_count", rewritten),
        ("added_manifests_count", added),
    ])
}

pub(super) async fn relocate(of: Arguments<'_>) -> Result<RecordBatch> {
    let relocated = of.planner.transaction.warehouse().relocate().await.lift()?;
    counts([
        ("relocated_tables_count", relocated.tables),
        ("relocated_views_count", relocated.views),
    ])
}
