//! Compares what others committed since a transaction began with the files that it read and changed.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{Snapshot, TableMetadata};
use itertools::Itertools;

use super::cutoff::may_have_lost_files;
use super::{Read, StagedTable};
use crate::change::{Purpose, difference};
use crate::table::summary::SOURCE;
use crate::table::version::show_time;
use crate::table::{DeleteIndex, FileDelta, only_file};
use crate::{Error, LiveFile, Result, Selector, Table};

/// One table when the transaction began, and now.
pub(super) struct Divergence<'a> {
    pub(super) base: &'a Table,
    pub(super) now: &'a Table,
}

impl Divergence<'_> {
    /// Checks a table that the transaction changes, given the time at which it began.
    pub(super) async fn check_write(&self, staged: &StagedTable, began_ms: i64) -> Result<()> {
        if !staged.changes.is_empty() && may_have_lost_files(self.base, self.now, began_ms) {
            let theirs = "removed the orphan files of that time, which its new files were among";
            return Err(self.conflict("wrote to", theirs));
        }
        if staged.exclusive {
            return Err(self.conflict("redefined", "committed to it"));
        }
        if !staged.updates.is_empty() || !staged.changes.is_empty() {
            self.check_definition("wrote to")?;
        }
        for update in &staged.updates {
            if let TableUpdate::SetSnapshotRef { ref_name, .. }
            | TableUpdate::RemoveSnapshotRef { ref_name } = update
                && self.base.refs.get(ref_name) != self.now.refs.get(ref_name)
            {
                return Err(self.conflict(&format!("moved '{ref_name}' of"), "moved it too"));
            }
        }
        for update in &staged.updates {
            let is_dropped = |name: &String| {
                !staged.table.refs.contains_key(name) && self.base.refs.contains_key(name)
            };
            if let TableUpdate::RemoveSnapshots { snapshot_ids } = update
                && let Some((name, _)) = (self.now.refs.iter())
                    .find(|(name, at)| snapshot_ids.contains(&at.snapshot_id) && !is_dropped(name))
            {
                return Err(self.conflict("expired a snapshot of", &format!("put '{name}' on it")));
            }
            if let TableUpdate::SetSnapshotRef {
                ref_name,
                reference,
            } = update
                && self
                    .now
                    .metadata
                    .snapshot_by_id(reference.snapshot_id)
                    .is_none()
            {
                return Err(
                    self.conflict(&format!("moved '{ref_name}' of"), "expired that snapshot")
                );
            }
        }
        let (was, is) = (
            self.base.metadata.properties(),
            self.now.metadata.properties(),
        );
        for (key, ours) in staged.table.metadata.properties() {
            if was.get(key) != Some(ours) && is.get(key) != was.get(key) {
                return Err(self.conflict(&format!("set the property {key} of"), "set it too"));
            }
        }
        for (branch, changes) in &staged.changes {
            let picked = changes.notes.get(SOURCE).and_then(|id| id.parse().ok());
            if picked.is_some_and(|id| self.now.published_as(id).is_some()) {
                return Err(self.conflict("published a snapshot of", "published it too"));
            }
            let edited = changes.edited();
            match changes.purpose {
                // Whether its edits fit is settled as they are rebased.
                Purpose::Rows if edited.is_empty() => {
                    self.check_descent("added rows to", branch)?
                }
                Purpose::Rows => self.check_descent("changed rows of", branch)?,
                Purpose::Fold => {
                    if let Some((_, conflict)) = self.disturbed(branch, &edited).await? {
                        return Err(conflict);
                    }
                }
                // These go on top of any change of rows.
                Purpose::Compaction(_) | Purpose::Regrouping(_) => {}
            }
            self.check_numbered(branch, &edited)?;
        }
        Ok(())
    }

    /// The locations of those of these files that others removed or gave other deletes, if there are any.
    /// Also returns the conflict that this is unless their rows tell otherwise.
    pub(super) async fn disturbed(
        &self,
        branch: &str,
        edited: &[&Arc<LiveFile>],
    ) -> Result<Option<(HashSet<String>, Error)>> {
        let ours = "changed rows of";
        let theirs = self.difference(ours, branch).await?;
        let deletes = DeleteIndex::new(self.now, theirs.added());
        let (mut disturbed, mut first) = (HashSet::new(), None);
        for file in edited {
            let (what, added) = match deletes.of(file).pop() {
                _ if theirs.removes(file) => ("replaced", None),
                Some(added) => ("added delete files for", Some(added)),
                None if file.deletes.iter().any(|own| theirs.removes(own)) => {
                    ("removed delete files of", None)
                }
                None => continue,
            };
            disturbed.insert(file.location().to_owned());
            first.get_or_insert_with(|| {
                let (name, by) = (file_name(file), self.committed_by(branch, added.as_deref()));
                self.conflict(ours, &format!("{what} the same file, {name}, {by}"))
            });
        }
        Ok(first.map(|conflict| (disturbed, conflict)))
    }

    /// The first commit after an upgrade to format 3 gives all rows their ids. Copies from before it lack them.
    fn check_numbered(&self, branch: &str, edited: &[&Arc<LiveFile>]) -> Result<()> {
        let lacks_ids = |file: &&Arc<LiveFile>| {
            file.is_data() && file.entry.is_some() && file.data.first_row_id().is_none()
        };
        match self.now.has_lineage()
            && head(self.base, branch) != head(self.now, branch)
            && edited.iter().any(lacks_ids)
        {
            true => Err(self.conflict("copied rows of", "gave them their row ids")),
            false => Ok(()),
        }
    }

    /// No row that the scans wanted was added, changed or removed. `passes_inserts` excepts blind inserts.
    pub(super) async fn check_reads(&self, reads: &[&Read], passes_inserts: bool) -> Result<()> {
        if self.base.metadata.current_schema_id() != self.now.metadata.current_schema_id() {
            return Err(self.conflict("read", "changed its columns"));
        }
        let by_branch = reads
            .iter()
            .copied()
            .into_group_map_by(|read| read.reference.clone());
        for (branch, reads) in &by_branch {
            self.check_descent("read", branch)?;
            if !self.has_same_rows(branch)
                && let Some(of_files) = self.read_files(branch, reads).await?
            {
                (self.check_read_rows(branch, reads, passes_inserts, of_files)).await?;
            }
        }
        Ok(())
    }

    /// The conflict, as far as files tell, if one that may hold rows which the scans wanted was added or removed.
    async fn read_files(&self, branch: &str, reads: &[&Read]) -> Result<Option<Error>> {
        let ours = "read";
        let theirs = self.difference(ours, branch).await?;
        for read in reads {
            for (files, is_new) in [(theirs.added(), true), (theirs.removed(), false)] {
                let files = &Vec::from_iter(files.cloned());
                let wanted = self.may_have_read(read, files).await?;
                if let Some((file, _)) = files.iter().zip(wanted).find(|(_, wanted)| *wanted) {
                    let verb = if is_new == file.is_data() {
                        "added"
                    } else {
                        "removed"
                    };
                    let by = self.committed_by(&read.reference, Some(&**file).filter(|_| is_new));
                    let what = format!("{verb} rows that may match, in {}, {by}", file_name(file));
                    return Ok(Some(self.conflict(ours, &what)));
                }
            }
        }
        Ok(None)
    }

    /// Whether each of these data or delete files may concern rows that a scan wanted.
    async fn may_have_read(&self, read: &Read, files: &[Arc<LiveFile>]) -> Result<Vec<bool>> {
        let Some(filter) = &read.filter else {
            return Ok(vec![true; files.len()]);
        };
        let mut wanted = filter.files(&for_filters(files)?);
        // A delete file for one data file matters only if that one does. If it is new, it is judged by itself.
        let target = |file: &LiveFile| only_file(&file.data).filter(|_| !file.is_data());
        if files
            .iter()
            .zip(&wanted)
            .any(|(file, wanted)| *wanted && target(file).is_some())
            && let Ok(version) = self.base.at(&Selector::Ref(read.reference.clone()))
        {
            let scanned = version.files_of_any_format(Some(&**filter)).await?.files;
            let scanned: HashSet<_> = scanned.iter().map(|file| file.location()).collect();
            for (file, wanted) in files.iter().zip(&mut wanted) {
                *wanted &= target(file).is_none_or(|target| scanned.contains(&*target));
            }
        }
        Ok(wanted)
    }

    fn check_definition(&self, ours: &str) -> Result<()> {
        let parts = |metadata: &TableMetadata| {
            [
                ("columns", i64::from(metadata.current_schema_id())),
                ("columns", metadata.last_column_id().into()),
                ("partitioning", metadata.default_partition_spec_id().into()),
                ("partitioning", metadata.partition_specs_iter().len() as i64),
                ("sort order", metadata.default_sort_order_id()),
                ("format version", metadata.format_version() as i64),
            ]
        };
        let (was, is) = (&self.base.metadata, &self.now.metadata);
        let changed = parts(was)
            .into_iter()
            .zip(parts(is))
            .find(|(was, is)| was != is)
            .map(|(was, _)| was.0);
        let turned_append_only =
            !self.base.settings()?.append_only && self.now.settings()?.append_only;
        match changed.or(turned_append_only.then_some("properties")) {
            Some(part) => Err(self.conflict(ours, &format!("changed its {part}"))),
            None => self.now.check_writable(),
        }
    }

    /// The head that the transaction saw must be an ancestor of the head now.
    fn check_descent(&self, ours: &str, branch: &str) -> Result<()> {
        let (was, is) = (head(self.base, branch), head(self.now, branch));
        let descends = match was {
            Some(was) => self.now.ancestors(is).any(|snapshot| {
                snapshot.snapshot_id() == was || snapshot.parent_snapshot_id() == Some(was)
            }),
            None => true,
        };
        match is {
            _ if descends => Ok(()),
            Some(_) if was.is_some_and(|was| self.now.metadata.snapshot_by_id(was).is_none()) => {
                Err(self.conflict(ours, "expired the snapshot that it began at"))
            }
            Some(is) => Err(self.conflict(
                ours,
                &format!("rolled back or replaced '{branch}', which is now at snapshot {is}"),
            )),
            None => Err(self.conflict(ours, &format!("dropped '{branch}'"))),
        }
    }

    /// What others have committed to a branch.
    async fn difference(&self, ours: &str, branch: &str) -> Result<FileDelta> {
        self.check_descent(ours, branch)?;
        if head(self.base, branch) == head(self.now, branch) {
            return Ok(FileDelta::default());
        }
        difference(self.base, self.now, branch).await
    }

    /// Names the snapshot that added a file, or else the latest one.
    fn committed_by(&self, branch: &str, added: Option<&LiveFile>) -> String {
        let own = added.and_then(|file| {
            self.now
                .metadata
                .snapshot_by_id(file.entry.as_ref()?.snapshot_id)
        });
        let word = if own.is_some() { "in" } else { "up to" };
        own.or(self.now.metadata.snapshot_for_ref(branch))
            .map_or_else(String::new, |snapshot| {
                format!("{word} {}", show_snapshot(snapshot))
            })
    }

    pub(super) fn conflict(&self, ours: &str, theirs: &str) -> Error {
        Error::Conflict(format!(
            "this transaction {ours} {}, but another writer {theirs}",
            self.base.name
        ))
    }
}

/// The metrics of a delete file are not those of the rows that it removes. Its partition is.
fn for_filters(files: &[Arc<LiveFile>]) -> Result<Vec<Arc<LiveFile>>> {
    let bare = |file: &Arc<LiveFile>| match file.is_data() {
        true => Ok(file.clone()),
        false => Ok(Arc::new(LiveFile {
            data: file.without_metrics().build()?,
            ..(**file).clone()
        })),
    };
    files.iter().map(bare).collect()
}

pub(super) fn show_snapshot(snapshot: &Snapshot) -> String {
    let (id, operation) = (
        snapshot.snapshot_id(),
        snapshot.summary().operation.as_str(),
    );
    format!(
        "snapshot {id} ({operation}, {})",
        show_time(snapshot.timestamp_ms())
    )
}

pub(super) fn head(table: &Table, branch: &str) -> Option<i64> {
    table
        .refs
        .get(branch)
        .map(|reference| reference.snapshot_id)
}

pub(super) fn file_name(file: &LiveFile) -> &str {
    file.location().rsplit('/').next().unwrap_or_default()
}
