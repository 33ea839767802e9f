//! Drops old snapshots, and deletes the files that only they needed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Instant;

use iceberg::TableUpdate;
use iceberg::spec::SnapshotRetention;

use super::reach::{IfLost, Reach, Role};
use crate::catalog::Name;
use crate::table::MARK;
use crate::table::marks::mark_of;
use crate::{Error, FileChanges, Isolation, MAIN, Result, Selector, Table, Warehouse};

/// The numbers of snapshots that an expiry dropped, and of files that it deleted.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Expired {
    /// Snapshots.
    pub snapshots: u64,
    /// Data files.
    pub data_files: u64,
    /// Position delete files.
    pub position_delete_files: u64,
    /// Equality delete files.
    pub equality_delete_files: u64,
    /// Manifests.
    pub manifests: u64,
    /// Manifest lists.
    pub manifest_lists: u64,
    /// Other engines' statistics.
    pub statistics_files: u64,
    /// Layers and runs of row indexes.
    pub index_files: u64,
}

/// What goes from a table's metadata.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) refs: Vec<String>,
    pub(super) snapshots: BTreeSet<i64>,
    /// The branches and tags for whose sake each snapshot stays.
    pub(super) holders: HashMap<i64, Vec<String>>,
}

impl Warehouse {
    /// Expires the snapshots from before a time, in milliseconds, but for the last few of each
    /// branch and those of tags. The table's properties give the defaults.
    pub async fn expire_snapshots(
        &self,
        name: &Name,
        older_than: Option<i64>,
        retain_last: Option<usize>,
    ) -> Result<Expired> {
        self.io.check_writable()?;
        let plan = |table: &Table| Plan::new(table, older_than, retain_last);
        let expired = self.expire(name, &plan).await?;
        if let Err(error) = Box::pin(self.expire_sequences(name)).await {
            let text = format!("old snapshots of the sequence table of {name} stay: {error}");
            self.io.warnings.warn(text);
        }
        Ok(expired)
    }

    /// Expires the snapshots of a table's sequence table that none of its own goes with any more.
    async fn expire_sequences(&self, name: &Name) -> Result<()> {
        let table = self.begin().await?.table(name).await?;
        let Some(link) = table.link()? else {
            return Ok(());
        };
        let marks = (table.metadata.snapshots().filter_map(mark_of)).chain(table.property(MARK));
        let marks: HashSet<_> = marks.collect();
        let plan = |sequences: &Table| Ok(Plan::of_sequences(sequences, &marks));
        self.expire(&link.name(), &plan).await.map(drop)
    }

    pub(super) async fn expire(
        &self,
        name: &Name,
        plan: &(dyn Fn(&Table) -> Result<Plan> + Sync),
    ) -> Result<Expired> {
        let (started, mut failures) = (Instant::now(), 0);
        let (table, plan) = loop {
            let transaction = self.begin().await?;
            let table = transaction.table(name).await?;
            let plan = plan(&table)?;
            if plan.snapshots.is_empty() && plan.refs.is_empty() {
                return Ok(Expired::default());
            }
            let expired = async {
                // The commit needs room for one metadata file, which this makes on a full disk.
                // Whatever fails here fails again after the commit, and is told then.
                drop(
                    transaction
                        .remove_old_metadata(&table, &table, &plan.snapshots)
                        .await,
                );
                self.carry_indexes(&table, &plan).await?;
                transaction
                    .update_table(name, plan.updates(&table), false)
                    .await?;
                transaction.commit().await
            };
            failures += 1;
            match (
                expired.await,
                table.settings()?.retry.wait(failures, started.elapsed()),
            ) {
                (Ok(()), _) => break (table, plan),
                (Err(Error::Conflict(_)), Some(wait)) => tokio::time::sleep(wait).await,
                (Err(error), _) => return Err(error),
            }
        };
        // The snapshots are gone, so nothing else would delete their files if this were cancelled.
        let (warehouse, name) = (self.clone(), name.clone());
        let deleted = self
            .io
            .background
            .detach(async move { Box::pin(warehouse.delete_expired(&table, &plan)).await });
        deleted?.await?.map_err(|cause| {
            Error::at(&name.to_string(), cause.why(), format!("its snapshots are expired, but files of theirs stay until remove_orphan_files: {cause}"))
        })
    }

    /// Gives each branch that would lose an index a snapshot with a state of its own.
    async fn carry_indexes(&self, table: &Table, plan: &Plan) -> Result<()> {
        for (branch, reference) in table
            .refs
            .iter()
            .filter(|(name, _)| !plan.refs.contains(name))
        {
            if reference.is_branch()
                && table.borrows_index(branch, |id| plan.snapshots.contains(&id))
            {
                let transaction = self.begin().await?;
                let version = transaction
                    .table(&table.name)
                    .await?
                    .at(&Selector::Ref(branch.clone()))?;
                let changes = FileChanges::empty_snapshot();
                transaction
                    .change_files(&version, changes, Isolation::Snapshot)
                    .await?;
                transaction.commit().await?;
            }
        }
        Ok(())
    }

    /// What stays is taken from the table as it is now, with all that others have committed.
    async fn delete_expired(&self, old: &Table, plan: &Plan) -> Result<Expired> {
        let (gone, mut doomed) = (&plan.snapshots, Reach::default());
        let snapshots = old
            .metadata
            .snapshots()
            .filter(|one| gone.contains(&one.snapshot_id()));
        doomed
            .add_snapshots(old, snapshots.cloned().collect(), IfLost::Skip)
            .await?;
        doomed.add_statistics(old, |id| gone.contains(&id));
        let (transaction, now, needed) = self.needs_of(old).await?;
        doomed.spare(&needed);
        doomed.spare_borrowed(old);
        doomed.spare_by_name(&transaction.needs_of_neighbours(&now, &doomed).await?);
        let mut expired = Expired {
            snapshots: gone.len() as u64,
            ..Expired::default()
        };
        for (role, count) in doomed.delete(old).await? {
            *match role {
                Role::Data => &mut expired.data_files,
                Role::PositionDeletes => &mut expired.position_delete_files,
                Role::EqualityDeletes => &mut expired.equality_delete_files,
                Role::Index => &mut expired.index_files,
                Role::Statistics => &mut expired.statistics_files,
                Role::Manifest => &mut expired.manifests,
                Role::ManifestList | Role::Metadata => &mut expired.manifest_lists,
            } += count;
        }
        if let Err(error) = transaction.remove_old_metadata(&now, old, gone).await {
            self.io
                .warnings
                .warn(format!("old metadata files of {} stay: {error}", old.name));
        }
        Ok(expired)
    }
}

impl Table {
    /// The number of snapshots that an expiry by its properties would drop.
    pub fn expirable_snapshots(&self) -> Result<usize> {
        Ok(Plan::new(self, None, None)?.snapshots.len())
    }
}

impl Plan {
    /// By the retention policy of Iceberg's spec. What a branch or a tag says of itself comes first.
    pub(super) fn new(
        table: &Table,
        older_than: Option<i64>,
        retain_last: Option<usize>,
    ) -> Result<Self> {
        let (policy, now) = (table.retention()?, chrono::Utc::now().timestamp_millis());
        // Its snapshots go only with those of its table, which can be rolled back to them.
        if table.is_sequence_table() {
            return Ok(Self::default());
        }
        let older_than = older_than.unwrap_or(now.saturating_sub(policy.max_snapshot_age_ms));
        let (mut refs, mut on_branches) = (Vec::new(), HashSet::new());
        let mut holders = HashMap::<_, Vec<_>>::new();
        for (name, reference) in table.refs.iter() {
            let (SnapshotRetention::Branch { max_ref_age_ms, .. }
            | SnapshotRetention::Tag { max_ref_age_ms }) = reference.retention;
            let age =
                now.saturating_sub(table.find_snapshot(reference.snapshot_id)?.timestamp_ms());
            if name != MAIN && age > max_ref_age_ms.unwrap_or(policy.max_ref_age_ms) {
                refs.push(name.clone());
                continue;
            }
            let mut kept = HashSet::from([reference.snapshot_id]);
            if let SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                ..
            } = reference.retention
            {
                let least = min_snapshots_to_keep
                    .map(|count| count.max(1) as usize)
                    .or(retain_last)
                    .unwrap_or(policy.min_snapshots);
                let since = max_snapshot_age_ms.map_or(older_than, |age| now.saturating_sub(age));
                let ancestors = || table.ancestors(Some(reference.snapshot_id));
                let recent = ancestors()
                    .enumerate()
                    .take_while(|(i, one)| *i < least || one.timestamp_ms() >= since);
                kept.extend(recent.map(|(_, one)| one.snapshot_id()));
                on_branches.extend(ancestors().map(|one| one.snapshot_id()));
            }
            for id in kept {
                holders.entry(id).or_default().push(name.clone());
            }
        }
        let gone = table.metadata.snapshots().filter(|one| {
            !holders.contains_key(&one.snapshot_id())
                && (on_branches.contains(&one.snapshot_id()) || one.timestamp_ms() < older_than)
        });
        Ok(Self {
            refs,
            snapshots: gone.map(|one| one.snapshot_id()).collect(),
            holders,
        })
    }

    /// Keeps the latest snapshot for each of these marks, and all after those, whose marks may be yet to be committed.
    fn of_sequences(table: &Table, marks: &HashSet<&String>) -> Self {
        let mut all: Vec<_> = table.metadata.snapshots().collect();
        all.sort_by_key(|one| std::cmp::Reverse(one.sequence_number()));
        // After a TRUNCATE of the table, none may be needed.
        let mut is_past =
            (all.iter().filter_map(|one| mark_of(one))).all(|mark| !marks.contains(mark));
        let (mut marks, mut plan) = (marks.clone(), Self::default());
        for snapshot in all {
            let id = snapshot.snapshot_id();
            let is_needed = mark_of(snapshot).is_some_and(|mark| marks.remove(mark));
            if is_past && !is_needed && table.refs.values().all(|at| at.snapshot_id != id) {
                plan.snapshots.insert(id);
            }
            is_past |= is_needed;
        }
        plan
    }

    fn updates(&self, table: &Table) -> Vec<TableUpdate> {
        let refs = self.refs.iter().map(|name| TableUpdate::RemoveSnapshotRef {
            ref_name: name.clone(),
        });
        let mut updates: Vec<_> = refs.collect();
        updates.extend(table.keep_mark_of(table.metadata.current_snapshot_id()));
        updates.extend(table.keep_part_list_of(table.metadata.current_snapshot_id()));
        for &snapshot_id in &self.snapshots {
            let whole = table.metadata.statistics_for_snapshot(snapshot_id);
            updates.extend(whole.map(|_| TableUpdate::RemoveStatistics { snapshot_id }));
            let parts = table
                .metadata
                .partition_statistics_for_snapshot(snapshot_id);
            updates.extend(parts.map(|_| TableUpdate::RemovePartitionStatistics { snapshot_id }));
        }
        updates.push(TableUpdate::RemoveSnapshots {
            snapshot_ids: self.snapshots.iter().copied().collect(),
        });
        updates
    }
}
