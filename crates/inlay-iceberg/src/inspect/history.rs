//! The metadata tables that come from the metadata file alone.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::BooleanArray;
use iceberg::spec::SnapshotRetention;

use super::{Columns, ints, longs, maps, named, texts, times};
use crate::{RefKind, Result, Table};

pub(super) fn snapshots(table: &Table) -> Result<Columns> {
    let mut all: Vec<_> = table.metadata().snapshots().collect();
    all.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
    let summaries = all.iter().map(|snapshot| {
        let mut pairs: Vec<_> = snapshot.summary().additional_properties.iter().collect();
        pairs.sort();
        pairs
    });
    Ok(named([
        (
            "committed_at",
            times(all.iter().map(|snapshot| snapshot.timestamp_ms())),
        ),
        (
            "snapshot_id",
            longs(all.iter().map(|snapshot| snapshot.snapshot_id())),
        ),
        (
            "parent_id",
            longs(all.iter().map(|snapshot| snapshot.parent_snapshot_id())),
        ),
        (
            "operation",
            texts(
                all.iter()
                    .map(|snapshot| snapshot.summary().operation.as_str()),
            ),
        ),
        (
            "manifest_list",
            texts(all.iter().map(|snapshot| snapshot.manifest_list())),
        ),
        (
            "summary",
            maps(summaries, |all| {
                [
                    texts(all.iter().map(|p| p.0)),
                    texts(all.iter().map(|p| p.1)),
                ]
            })?,
        ),
    ]))
}

pub(super) fn history(table: &Table) -> Columns {
    let (metadata, log) = (table.metadata(), table.metadata().history());
    let ancestors: HashSet<_> = table
        .ancestors(metadata.current_snapshot_id())
        .map(|s| s.snapshot_id())
        .collect();
    let is_ancestor = log
        .iter()
        .map(|entry| Some(ancestors.contains(&entry.snapshot_id)));
    named([
        (
            "made_current_at",
            times(log.iter().map(|entry| entry.timestamp_ms)),
        ),
        (
            "snapshot_id",
            longs(log.iter().map(|entry| entry.snapshot_id)),
        ),
        (
            "parent_id",
            longs(log.iter().map(|entry| {
                metadata
                    .snapshot_by_id(entry.snapshot_id)?
                    .parent_snapshot_id()
            })),
        ),
        (
            "is_current_ancestor",
            Arc::new(is_ancestor.collect::<BooleanArray>()),
        ),
    ])
}

pub(super) fn refs(table: &Table) -> Columns {
    let refs = table.refs();
    let rules = || {
        refs.values().map(|reference| match reference.retention {
            SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                max_ref_age_ms,
            } => (max_ref_age_ms, min_snapshots_to_keep, max_snapshot_age_ms),
            SnapshotRetention::Tag { max_ref_age_ms } => (max_ref_age_ms, None, None),
        })
    };
    named([
        ("name", texts(refs.keys())),
        (
            "type",
            texts(
                refs.values()
                    .map(|reference| RefKind::of(reference).to_string().to_uppercase()),
            ),
        ),
        (
            "snapshot_id",
            longs(refs.values().map(|reference| reference.snapshot_id)),
        ),
        ("max_reference_age_in_ms", longs(rules().map(|rule| rule.0))),
        ("min_snapshots_to_keep", ints(rules().map(|rule| rule.1))),
        ("max_snapshot_age_in_ms", longs(rules().map(|rule| rule.2))),
    ])
}
