//! One try at a commit, and what the next try takes over from it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::{ManifestFile, Summary};
use uuid::Uuid;

use super::footing::Footing;
use crate::catalog::{CatalogChange, Edit, Name};
use crate::storage::Ledger;
use crate::{Commit, Retry, Table};

/// One try at a commit, against one state of the catalog.
pub(super) struct Attempt {
    pub(super) change: CatalogChange,
    /// The metadata files and manifest lists that only this try can use.
    pub(super) files: Vec<(String, Bytes)>,
    /// The manifests that no earlier try has written.
    pub(super) new_manifests: Vec<(String, Bytes)>,
    /// The files of the transaction's ledger that it needs.
    pub(super) needs: HashSet<String>,
    /// Those of its new snapshots.
    pub(super) summaries: Vec<Summary>,
    /// Metadata files that are to go after it.
    pub(super) old_metadata: Vec<String>,
    pub(super) purged: Vec<Table>,
    /// Each table that it changes, as it is to be.
    pub(super) tables: HashMap<Name, Table>,
    /// That of the first table that it changes.
    pub(super) status_check: Option<Retry>,
    pub(super) drafts: Drafts,
}

/// The manifests and the checks that are done already. With them a large commit races no slower than a small one.
pub(super) struct Drafts {
    pub(super) ledger: Arc<Ledger>,
    pub(super) tries: u32,
    /// By table and branch. A manifest names the snapshot that added it, so each try keeps the id.
    pub(super) snapshot_ids: HashMap<(Uuid, String), i64>,
    /// By all that decides their contents.
    pub(super) manifests: HashMap<String, ManifestFile>,
    pub(super) footing: Footing,
}

impl Drafts {
    pub(super) fn new(ledger: Arc<Ledger>) -> Self {
        Self {
            ledger,
            tries: 0,
            snapshot_ids: HashMap::new(),
            manifests: HashMap::new(),
            footing: Footing::default(),
        }
    }
}

impl Attempt {
    pub(super) fn new(drafts: Drafts) -> Self {
        Self {
            change: CatalogChange::default(),
            files: Vec::new(),
            new_manifests: Vec::new(),
            needs: HashSet::new(),
            summaries: Vec::new(),
            old_metadata: Vec::new(),
            purged: Vec::new(),
            tables: HashMap::new(),
            status_check: None,
            drafts,
        }
    }

    /// What it does to each table and view, once for each branch or tag that it moves.
    pub(super) fn commits(&self) -> Vec<Commit> {
        let mut commits = Vec::new();
        for (name, swap) in &self.change.swaps {
            let (of_table, before) = (Commit::of(name.to_string()), commits.len());
            let updates = match &swap.edit {
                Some(Edit::Table(_, updates)) => &updates[..],
                None if swap.from == swap.to => continue,
                _ => &[],
            };
            for update in updates {
                if let TableUpdate::SetSnapshotRef {
                    ref_name,
                    reference,
                } = update
                {
                    let new = updates.iter().find_map(|update| match update {
                        TableUpdate::AddSnapshot { snapshot }
                            if snapshot.snapshot_id() == reference.snapshot_id =>
                        {
                            Some(snapshot.summary())
                        }
                        _ => None,
                    });
                    let count = |key: &str| new?.additional_properties.get(key)?.parse().ok();
                    commits.push(Commit {
                        branch: Some(ref_name.clone()),
                        snapshot_id: Some(reference.snapshot_id),
                        operation: new.map(|summary| summary.operation.as_str().to_owned()),
                        rows_inserted: count("inlay.rows-inserted"),
                        rows_updated: count("inlay.rows-updated"),
                        rows_deleted: count("inlay.rows-deleted"),
                        ..of_table.clone()
                    });
                }
            }
            if commits.len() == before {
                commits.push(of_table);
            }
        }
        commits
    }

    pub(super) fn write(&mut self, location: &str, bytes: Bytes) {
        self.files.push((location.to_owned(), bytes));
    }
}
