//! Entries in the summaries of snapshots: those that a user adds, and those that tell what was published.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::spec::SnapshotRef;
use parking_lot::Mutex;

use super::Table;
use crate::Result;
use crate::error::invalid;

/// The entries with which Iceberg for Java links a published snapshot to its source.
pub(crate) const SOURCE: &str = "source-snapshot-id";
pub(crate) const STAGED_AS: &str = "wap.id";
pub(crate) const PUBLISHED_AS: &str = "published-wap-id";

/// What Iceberg counts in a summary, after `added-`, `deleted-`, `removed-` or `total-`.
const COUNTED: [&str; 10] = [
    "data-files",
    "delete-files",
    "duplicate-files",
    "dvs",
    "equality-delete-files",
    "equality-deletes",
    "files-size",
    "position-delete-files",
    "position-deletes",
    "records",
];

/// The other keys that the spec or Iceberg for Java gives a meaning.
const STANDARD: [&str; 15] = [
    "changed-partition-count",
    "engine-name",
    "engine-version",
    "entries-processed",
    "iceberg-version",
    "manifests-created",
    "manifests-kept",
    "manifests-replaced",
    "operation",
    "partition-summaries-included",
    "partitions.",
    PUBLISHED_AS,
    "replace-partitions",
    SOURCE,
    STAGED_AS,
];

/// Entries for the summary of each snapshot that is committed while they are set. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct SnapshotProperties(Arc<Mutex<HashMap<String, String>>>);

impl SnapshotProperties {
    /// Sets an entry, or with `None` removes it. A key that Iceberg or Inlay writes is refused.
    pub fn set(&self, key: &str, value: Option<String>) -> Result<()> {
        if key.is_empty() {
            return Err(invalid!("a snapshot property needs a name"));
        }
        if let Some(owner) = owner_of(&key.to_lowercase()) {
            return Err(invalid!(
                "{key} cannot be a snapshot property, since {owner} keeps that entry of the summary"
            ));
        }
        match value {
            Some(value) => self.0.lock().insert(key.to_owned(), value),
            None => self.0.lock().remove(key),
        };
        Ok(())
    }

    pub(crate) fn all(&self) -> HashMap<String, String> {
        self.0.lock().clone()
    }
}

fn owner_of(key: &str) -> Option<&'static str> {
    let is_count = key.split_once('-').is_some_and(|(verb, what)| {
        ["added", "deleted", "removed", "total"].contains(&verb) && COUNTED.contains(&what)
    });
    let is_it = |known: &&str| key == *known || known.ends_with('.') && key.starts_with(known);
    match key.starts_with("inlay.") {
        true => Some("Inlay"),
        false => (is_count || STANDARD.iter().any(is_it)).then_some("Iceberg"),
    }
}

pub(crate) fn entry<'a>(snapshot: &'a SnapshotRef, key: &str) -> Option<&'a String> {
    snapshot.summary().additional_properties.get(key)
}

impl Table {
    /// The snapshot of the main branch that has the changes of this one, which may be that one itself.
    pub fn published_as(&self, snapshot_id: i64) -> Option<i64> {
        let of_picked = |key| entry(self.metadata.snapshot_by_id(snapshot_id)?, key);
        let (own, source, staged_as) = (
            snapshot_id.to_string(),
            of_picked(SOURCE),
            of_picked(STAGED_AS),
        );
        let is_same = |id: &String| *id == own || Some(id) == source;
        // A pick may itself be picked. The bound ends a circle in damaged metadata.
        let origin = |id: i64| {
            let source_of = |id: &i64| {
                entry(self.metadata.snapshot_by_id(*id)?, SOURCE)?
                    .parse()
                    .ok()
            };
            std::iter::successors(Some(id), source_of)
                .take(1_000)
                .last()
        };
        let has_it = |one: &&SnapshotRef| {
            is_same(&one.snapshot_id().to_string())
                || entry(one, SOURCE).is_some_and(is_same)
                || origin(one.snapshot_id()) == origin(snapshot_id)
                || staged_as.is_some() && entry(one, PUBLISHED_AS) == staged_as
        };
        let mut on_main = self.ancestors(self.metadata.current_snapshot_id());
        on_main.find(has_it).map(|one| one.snapshot_id())
    }
}
