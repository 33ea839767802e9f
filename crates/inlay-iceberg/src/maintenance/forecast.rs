//! What an expiry would do to each snapshot, and which branch or tag holds the files that stay.

use std::cmp::Reverse;
use std::collections::HashSet;

use iceberg::spec::SnapshotRef;

use super::expiry::Plan;
use crate::storage::location;
use crate::{Error, MAIN, RefKind, Result, Table};

/// What an expiry would do to one snapshot.
#[derive(Debug)]
#[non_exhaustive]
pub struct SnapshotFate {
    /// The snapshot.
    pub snapshot: SnapshotRef,
    /// Whether it would go.
    pub expires: bool,
    /// The branches and tags that keep it, as in `tag audited`.
    pub held_by: Vec<String>,
    /// Those at this snapshot that would be dropped for their age.
    pub dropped_refs: Vec<String>,
    /// The data and delete files in the table's folders that count for this snapshot.
    ///
    /// Each counts once: for the newest snapshot that has it among those that the main branch keeps,
    /// or else among the others that stay, or else among those that go.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

impl Table {
    /// What [`expire_snapshots`](crate::Warehouse::expire_snapshots) would do to each snapshot, oldest first.
    pub async fn forecast_expiry(
        &self,
        older_than: Option<i64>,
        retain_last: Option<usize>,
    ) -> Result<Vec<SnapshotFate>> {
        let plan = Plan::new(self, older_than, retain_last)?;
        let holders = |id| plan.holders.get(&id).into_iter().flatten();
        let shown = |name: &String| Some(format!("{} {name}", RefKind::of(self.refs.get(name)?)));
        let age = |one: &SnapshotRef| (one.sequence_number(), one.timestamp_ms());
        let mut all = Vec::from_iter(self.metadata.snapshots().cloned());
        all.sort_by_key(|one| {
            let is_of_main = holders(one.snapshot_id()).any(|name| name == MAIN);
            (
                !is_of_main,
                plan.snapshots.contains(&one.snapshot_id()),
                Reverse(age(one)),
            )
        });

        let (folders, mut seen, mut fates) = (self.folders(), HashSet::new(), Vec::new());
        for snapshot in all {
            let id = snapshot.snapshot_id();
            let is_here =
                |name: &&String| self.refs.get(*name).is_some_and(|at| at.snapshot_id == id);
            let mut fate = SnapshotFate {
                expires: plan.snapshots.contains(&id),
                held_by: holders(id).filter_map(shown).collect(),
                dropped_refs: plan.refs.iter().filter(is_here).filter_map(shown).collect(),
                files: 0,
                bytes: 0,
                snapshot,
            };
            let manifests = self.manifests(Some(&fate.snapshot)).await;
            let mut manifests = (*manifests.or_else(Error::unless_lost)?).clone();
            manifests.retain(|one| seen.insert(one.manifest_path.clone()));
            let files = self.read_manifests(manifests).await;
            for file in files.or_else(Error::unless_lost)? {
                let normal = location::normal(file.location());
                let is_own = (folders.iter()).any(|folder| location::is_within(&normal, folder));
                if is_own && seen.insert(normal) {
                    fate.files += 1;
                    fate.bytes += file.size();
                }
            }
            fates.push(fate);
        }
        fates.sort_by_key(|fate| age(&fate.snapshot));
        Ok(fates)
    }
}
