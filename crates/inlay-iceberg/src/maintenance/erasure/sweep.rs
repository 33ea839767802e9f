//! Removes a table's history up to a sealed snapshot, and then every file that nothing needs.

use std::collections::{HashMap, HashSet};

use iceberg::spec::SnapshotRef;
use parking_lot::Mutex;

use super::strays::{checked_by, may_be_pending};
use super::{Erased, Erasure, Sealed};
use crate::catalog::{Kind, Pointer};
use crate::maintenance::expiry::Plan;
use crate::maintenance::outline::Outline;
use crate::maintenance::reach::{Reach, Role};
use crate::table::marks::{NO_MARK, mark_of};
use crate::table::metadata::is_metadata;
use crate::table::summary::{SOURCE, entry};
use crate::table::version::listed;
use crate::{Error, MAIN, Result, Table, Transaction, Warehouse};

impl Erasure {
    /// Ends the erasure, and adds what it does to `done`. A sequence table comes after its `owner`.
    pub async fn sweep(
        &self,
        warehouse: &Warehouse,
        sealed: Sealed,
        owner: Option<&Self>,
        done: &mut Erased,
    ) -> Result<()> {
        let (transaction, mut marks) = (warehouse.begin().await?, HashSet::new());
        let before = self.table(&transaction).await?;
        if let Some(owner) = owner {
            let owner = owner.table(&transaction).await?;
            marks.extend(owner.metadata.snapshots().filter_map(mark_of).cloned());
            marks.extend(owner.mark_on(MAIN).map(str::to_owned));
            marks.remove(NO_MARK);
        }
        let plan = |table: &Table| self.expiry(table, sealed, &marks);
        done.snapshots += warehouse.expire(&self.name, &plan).await?.snapshots;

        let transaction = warehouse.begin().await?;
        let table = self.table(&transaction).await?;
        let dropped = before
            .refs
            .keys()
            .filter(|name| !table.refs.contains_key(*name));
        done.refs.extend(dropped.cloned());
        // From here on, no writer can reach an old snapshot. Until now, one could branch off from it.
        if !plan(&table)?.snapshots.is_empty() {
            return Err(self.conflict("committed to an old snapshot"));
        }
        transaction.remove_outdated_metadata(&table).await?;
        let spared = Mutex::new(Vec::new());
        let may_go = |file: &str, written| {
            let stays = !self.options.allow_recent && may_be_pending(file, written);
            spared.lock().extend(stays.then(|| file.to_owned()));
            !stays
        };
        let orphans = warehouse
            .remove_orphans(&table, i64::MAX, &may_go, false)
            .await?;
        done.orphans += orphans.iter().filter(|file| !is_metadata(file)).count() as u64;
        let spared = spared.into_inner();
        if !spared.is_empty() {
            warehouse.io.warnings.warn(format!(
                "another engine is writing to the folder of {}, and its uncommitted files stay: {}",
                self.name,
                listed(spared.into_iter())
            ));
        }
        table.remove_partition_folders().await
    }

    /// The expiry of all but the sealed snapshot, its descendants, and the harmless ones.
    ///
    /// `marks` are those whose snapshots must not be lost.
    fn expiry(
        &self,
        table: &Table,
        Sealed(sealed): Sealed,
        marks: &HashSet<String>,
    ) -> Result<Plan> {
        table.for_clean_up()?;
        let mut children = HashMap::<_, Vec<_>>::new();
        for snapshot in table.metadata.snapshots() {
            (children.entry(snapshot.parent_snapshot_id()).or_default())
                .push(snapshot.snapshot_id());
        }
        let (mut kept, mut ahead) = (HashSet::new(), Vec::from_iter(sealed));
        while let Some(id) = ahead.pop() {
            kept.insert(id);
            ahead.extend(children.remove(&Some(id)).into_iter().flatten());
        }
        // A cherry-pick brings back the files of an old snapshot.
        let is_pick = |one: &SnapshotRef| {
            let id = one.snapshot_id();
            kept.contains(&id) && Some(id) != sealed && entry(one, SOURCE).is_some()
        };
        if table.metadata.snapshots().any(is_pick) {
            return Err(self.conflict("picked an old snapshot"));
        }
        let mut marked = marks.iter().filter_map(|mark| table.snapshot_marked(mark));
        if marked.any(|one| !kept.contains(&one.snapshot_id())) {
            return Err(self.conflict("applied change events meanwhile"));
        }

        let mut plan = Plan::default();
        for (name, at) in table.refs.iter() {
            if kept.contains(&at.snapshot_id) {
                continue;
            }
            match name.as_str() {
                MAIN => return Err(self.conflict("moved 'main'")),
                _ if self.harmless.contains(&at.snapshot_id) => drop(kept.insert(at.snapshot_id)),
                _ if self.options.drop_refs => plan.refs.push(name.clone()),
                _ => return Err(self.conflict(&format!("put '{name}' on an old snapshot"))),
            }
        }
        // Another engine may have left the statistics of a snapshot that it expired.
        let of = &table.metadata;
        let all = (of.snapshots().map(|one| one.snapshot_id()))
            .chain(of.statistics_iter().map(|file| file.snapshot_id))
            .chain(of.partition_statistics_iter().map(|file| file.snapshot_id));
        plan.snapshots.extend(all.filter(|id| !kept.contains(id)));
        Ok(plan)
    }
}

impl Transaction {
    /// Deletes the files in a table's log that have an expired snapshot, whose summary may name partitions.
    ///
    /// The later ones stay, since a running writer may be about to read one.
    async fn remove_outdated_metadata(&self, table: &Table) -> Result<()> {
        let mut doomed = Reach::default();
        for entry in table.metadata.metadata_log().iter().rev() {
            let pointer = Pointer::new(Kind::Table, entry.metadata_file.clone());
            let is_outdated = !doomed.files.is_empty() || {
                let outline = Outline::load(&table.io, &pointer).await.map(Some);
                let is_expired = |id| table.metadata.snapshot_by_id(id).is_none();
                (outline.or_else(Error::unless_lost)?)
                    .is_none_or(|of| of.snapshot_ids().any(is_expired))
            };
            if is_outdated {
                doomed.add(Role::Metadata, &pointer.location);
            }
        }
        doomed.spare_for_others(self, table, Vec::new()).await?;
        doomed.delete(table).await.map(drop)
    }
}

impl Table {
    /// Other engines name a folder after the values of its partition, and Hadoop leaves checksums in it.
    async fn remove_partition_folders(&self) -> Result<()> {
        if (self.metadata.partition_specs_iter()).all(|spec| spec.fields().is_empty()) {
            return Ok(());
        }
        let folder = format!("{}/data", self.metadata.location().trim_end_matches('/'));
        let files = self.io.storage().list(&folder).await?;
        let all: HashSet<_> = files.iter().map(|file| file.location.as_str()).collect();
        let is_spare = |file: &&&str| checked_by(file).is_some_and(|of| !all.contains(&*of));
        let checksums = all.iter().filter(is_spare).map(|file| (*file).to_owned());
        self.io.remove(checksums.collect()).await.1?;
        self.io.storage().remove_folders(&folder).await;
        Ok(())
    }
}
