//! The commits that other writers made to a branch while a transaction ran.

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{Operation, SnapshotRef};

use super::step::{Splices, Step};
use crate::change::{SpliceRecord, difference_of};
use crate::table::Partition;
use crate::transaction::conflicts::{Divergence, head, show_snapshot};
use crate::{Error, LiveFile, Result, Selector, Table, Version};

/// In the summary of an `append` whose transaction also read the table, so that its rows may depend on the others.
pub(in crate::transaction) const READ_BEFORE_APPEND: &str = "inlay.read-before-append";

const CONCURRENT_READS: usize = 16;

/// One snapshot of another writer.
pub(super) struct Commit {
    snapshot: SnapshotRef,
    before: Option<Version>,
    after: Version,
}

impl Divergence<'_> {
    /// Whether all that others committed to a branch is known to change no row. This reads no file.
    pub(in crate::transaction) fn has_same_rows(&self, branch: &str) -> bool {
        (self.commits(branch)).is_ok_and(|commits| commits.iter().all(Commit::keeps_rows))
    }

    /// The commits that lead from the head of a branch as it was to its head now, oldest first.
    pub(super) fn commits(&self, branch: &str) -> Result<Vec<Commit>> {
        let (was, is) = (head(self.base, branch), head(self.now, branch));
        let mut snapshots = Vec::from_iter(
            (self.now.ancestors(is)).take_while(|snapshot| Some(snapshot.snapshot_id()) != was),
        );
        if snapshots
            .last()
            .map_or(is, |first| first.parent_snapshot_id())
            != was
        {
            let name = self.now.name.to_string();
            return Err(Error::lost(&name, "a part of its history is expired"));
        }
        snapshots.reverse();
        let mut before = (was.map(|id| self.base.at(&Selector::Snapshot(id)))).transpose()?;
        let commit = |snapshot: &SnapshotRef| {
            let after = self.now.at(&Selector::Snapshot(snapshot.snapshot_id()))?;
            Ok(Commit {
                snapshot: snapshot.clone(),
                before: before.replace(after.clone()),
                after,
            })
        };
        snapshots.into_iter().map(commit).collect()
    }
}

impl Commit {
    /// A snapshot that has its parent, or never had one.
    pub(super) fn of(table: &Table, snapshot: &SnapshotRef) -> Result<Self> {
        let at = |id| table.at(&Selector::Snapshot(id));
        Ok(Self {
            snapshot: snapshot.clone(),
            before: snapshot.parent_snapshot_id().map(at).transpose()?,
            after: at(snapshot.snapshot_id())?,
        })
    }

    fn property(&self, key: &str) -> Option<&str> {
        let properties = &self.snapshot.summary().additional_properties;
        properties.get(key).map(String::as_str)
    }

    fn is_by_inlay(&self) -> bool {
        self.property("engine-name") == Some("inlay")
    }

    fn is_labelled(&self, operation: Operation) -> bool {
        self.snapshot.summary().operation == operation
    }

    /// Whether it is known to change no row. Another engine's label does not prove that.
    pub(super) fn keeps_rows(&self) -> bool {
        self.is_by_inlay() && self.is_labelled(Operation::Replace)
    }

    /// Whether a row that left one of its files may have entered another as it was.
    pub(super) fn may_move_rows(&self, steps: &[Step]) -> bool {
        self.is_labelled(Operation::Replace)
            || self.is_by_inlay() && steps.iter().any(Step::has_carrier)
    }

    /// Whether it only adds rows, and would have added the same to any other state of the table.
    pub(super) fn is_blind_append(&self, steps: &[Step]) -> bool {
        self.is_labelled(Operation::Append)
            && self.property(READ_BEFORE_APPEND).is_none()
            && steps.iter().all(|step| step.before.is_none())
    }

    /// What it did to each data file. That goes by its manifests, whatever its label says.
    pub(super) async fn steps(&self) -> Result<Vec<Step>> {
        let table = self.after.table();
        let parent = self.before.as_ref().and_then(Version::snapshot);
        let delta = difference_of((table, parent), (table, Some(&self.snapshot))).await?;
        if delta.removed().len() == 0 && delta.added().all(|file| file.is_data()) {
            return Ok(delta.added().cloned().map(Step::added).collect());
        }
        // Another engine's delete files may reach beyond their partitions.
        let partitions =
            (delta.added().chain(delta.removed())).map(|file| table.partition_of(file));
        let partitions = (self.is_by_inlay().then(|| partitions.collect())).transpose()?;
        let before = match &self.before {
            Some(before) => files_in(before, partitions.as_ref()).await?,
            None => Vec::new(),
        };
        let after = files_in(&self.after, partitions.as_ref()).await?;

        let new = (delta.added()).filter(|file| file.is_data() && self.is_by_inlay());
        let splices = Vec::from_iter(new.map(|file| splice_of(table.clone(), file.clone())));
        let splices = futures::stream::iter(splices).buffer_unordered(CONCURRENT_READS);
        let splices: Vec<_> = splices.try_collect().await?;
        let splices = splices.into_iter().flatten().collect();
        Ok(Step::between(table, &before, &after, &splices))
    }
}

impl std::fmt::Display for Commit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&show_snapshot(&self.snapshot))
    }
}

async fn splice_of(table: Table, file: Arc<LiveFile>) -> Result<Splices> {
    let record = SpliceRecord::of(&table, &file).await?;
    let entry = |of: SpliceRecord| (file.location().to_owned(), (of.from, Arc::new(of.rows)));
    Ok(record.into_iter().map(entry).collect())
}

/// The data files of these partitions, or of all, with their delete files.
pub(super) async fn files_in(
    version: &Version,
    partitions: Option<&HashSet<Partition>>,
) -> Result<Vec<Arc<LiveFile>>> {
    let Some(partitions) = partitions else {
        let listing = version.files_of_any_format(None).await?;
        return listing.check_distinct().map(|()| listing.files);
    };
    let files = version.files_by_partition(partitions).await?;
    Ok(files.into_values().flatten().collect())
}
