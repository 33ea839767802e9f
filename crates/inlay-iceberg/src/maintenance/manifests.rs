//! Puts the files of a snapshot into as few manifests as may hold them, in the order of their partitions.

use std::collections::{BTreeSet, HashMap};

use super::total;
use crate::catalog::Name;
use crate::change::Purpose;
use crate::table::manifests::live_count;
use crate::transaction::MOST_ENTRIES;
use crate::{FileChanges, Isolation, Result, Warehouse};

impl Warehouse {
    /// Returns the numbers of manifests that it replaced and that it wrote.
    pub async fn rewrite_manifests(&self, name: &Name) -> Result<[u64; 2]> {
        let transaction = self.begin().await?;
        let version = transaction.table(name).await?.current();
        let (manifests, mut alike) = (
            version.table().manifests(version.snapshot()).await?,
            HashMap::<_, Vec<_>>::new(),
        );
        for manifest in manifests.iter() {
            alike
                .entry((manifest.content as u8, manifest.partition_spec_id))
                .or_default()
                .push(manifest);
        }
        // Those that one snapshot wrote together are in order already.
        alike.retain(|_, all| {
            let files: u64 = all.iter().filter_map(|one| live_count(one)).sum();
            all.len() as u64 != files.div_ceil(MOST_ENTRIES as u64)
                || all.iter().any(|one| {
                    one.added_snapshot_id != all[0].added_snapshot_id
                        || one.deleted_files_count != Some(0)
                })
        });
        let regrouped: BTreeSet<_> = alike
            .values()
            .flatten()
            .map(|one| one.manifest_path.clone())
            .collect();
        let changes = match regrouped.is_empty() {
            true => FileChanges::default(),
            false => FileChanges::of(Purpose::Regrouping(regrouped)),
        };
        transaction
            .change_files(&version, changes, Isolation::Snapshot)
            .await?;
        let summaries = transaction.commit_snapshots().await?;
        Ok(["manifests-replaced", "manifests-created"].map(|key| total(&summaries, key)))
    }
}
