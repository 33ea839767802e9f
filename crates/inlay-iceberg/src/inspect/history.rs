//! The metadata tables that come from the metadata file alone.

use std::collections::HashSet;

use arrow::array::StructArray;

use super::{Columns, maps};
use crate::{RefKind, RefRetention, Result, Table};

pub(super) fn snapshots(table: &Table) -> Result<StructArray> {
    let mut all: Vec<_> = table.metadata().snapshots().collect();
    all.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
    let summaries = all.iter().map(|of| &of.summary().additional_properties);
    let summaries = maps(summaries, |pairs| {
        pairs
            .text("key", |pair| pair.0)
            .text("value", |pair| pair.1)
    });
    Columns::of(&all)
        .time("committed_at", |snapshot| snapshot.timestamp_ms())
        .long("snapshot_id", |snapshot| snapshot.snapshot_id())
        .long("parent_id", |snapshot| snapshot.parent_snapshot_id())
        .text("operation", |snapshot| {
            snapshot.summary().operation.as_str()
        })
        .text("manifest_list", |snapshot| snapshot.manifest_list())
        .array("summary", summaries?)
        .finish()
}

pub(super) fn history(table: &Table) -> Result<StructArray> {
    let metadata = table.metadata();
    let ancestors = table.ancestors(metadata.current_snapshot_id());
    let ancestors: HashSet<_> = ancestors.map(|one| one.snapshot_id()).collect();
    let parent_of = |id| metadata.snapshot_by_id(id)?.parent_snapshot_id();
    Columns::of(metadata.history())
        .time("made_current_at", |entry| entry.timestamp_ms)
        .long("snapshot_id", |entry| entry.snapshot_id)
        .long("parent_id", |entry| parent_of(entry.snapshot_id))
        .flag("is_current_ancestor", |entry| {
            ancestors.contains(&entry.snapshot_id)
        })
        .finish()
}

pub(super) fn metadata_log(table: &Table) -> Result<StructArray> {
    let metadata = table.metadata();
    let earlier = (metadata.metadata_log().iter())
        .map(|entry| (entry.timestamp_ms, entry.metadata_file.as_str()));
    let current = table
        .loaded_from
        .as_deref()
        .map(|file| (metadata.last_updated_ms(), file));
    let latest = |&(time, _): &(i64, &str)| {
        let entry = (metadata.history().iter()).rfind(|entry| entry.timestamp_ms <= time)?;
        metadata.snapshot_by_id(entry.snapshot_id)
    };
    Columns::of(&Vec::from_iter(earlier.chain(current)))
        .time("timestamp", |entry| entry.0)
        .text("file", |entry| entry.1)
        .long("latest_snapshot_id", |entry| {
            Some(latest(entry)?.snapshot_id())
        })
        .int("latest_schema_id", |entry| latest(entry)?.schema_id())
        .long("latest_sequence_number", |entry| {
            Some(latest(entry)?.sequence_number())
        })
        .finish()
}

pub(super) fn refs(table: &Table) -> Result<StructArray> {
    let rules = RefRetention::of;
    Columns::of(&Vec::from_iter(table.refs()))
        .text("name", |(name, _)| name)
        .text("type", |(_, at)| RefKind::of(at).to_string().to_uppercase())
        .long("snapshot_id", |(_, at)| at.snapshot_id)
        .long("max_reference_age_in_ms", |(_, at)| {
            rules(at).max_ref_age_ms
        })
        .int("min_snapshots_to_keep", |(_, at)| rules(at).min_snapshots)
        .long("max_snapshot_age_in_ms", |(_, at)| {
            rules(at).max_snapshot_age_ms
        })
        .finish()
}
