//! Commits a compaction on top of what others did while it ran.
//!
//! An old file that another writer has replaced or deleted from is *stale*. Starting again would
//! never end beside a busy writer. So that writer's files stay, and a delete file *masks*
//! the rows that the new files have from the stale one. A later pass folds it in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile};
use parking_lot::Mutex;
use roaring::{MultiOps, RoaringTreemap};

use super::{FileChange, Purpose};
use crate::storage::Ledger;
use crate::table::DeleteIndex;
use crate::{FileChanges, LiveFile, Result, Table, Version};

/// A compaction whose new files are written.
#[derive(Debug)]
pub(crate) struct StagedCompaction {
    groups: Vec<CompactedGroup>,
    /// Those of the snapshot that it read, which may be expired by the commit.
    manifests: HashSet<String>,
    sequence_number: i64,
    /// If not, a group with a stale file is given up.
    may_mask: bool,
    tried: Mutex<Tried>,
}

/// The new files of one group of a compaction, which are not committed yet.
#[derive(Debug)]
pub struct CompactedGroup {
    /// Each old file with the positions of its rows in the new files, taken end to end.
    pub(crate) inputs: Vec<(Arc<LiveFile>, RoaringTreemap)>,
    pub(crate) outputs: Vec<Arc<LiveFile>>,
}

/// What the commit of some groups did.
#[derive(Debug, Default, Clone)]
#[non_exhaustive]
pub struct CompactionReport {
    /// The data files that were replaced.
    pub rewritten_files: u64,
    /// Their size.
    pub rewritten_bytes: u64,
    /// The data files in their place.
    pub added_files: u64,
    /// The delete files that no longer apply to anything.
    pub removed_delete_files: u64,
    /// New files with rows that others changed meanwhile, which a delete file hides.
    pub masked: Vec<String>,
    /// The files of each group that was given up, since it could not have a delete file for that.
    pub failed: Vec<Vec<String>>,
}

#[derive(Debug, Default)]
struct Tried {
    /// By the file that each applies to, with the positions that it removes.
    masks: HashMap<String, (RoaringTreemap, Arc<LiveFile>)>,
    /// That of the latest try.
    outcome: CompactionReport,
}

impl StagedCompaction {
    pub(crate) async fn new(
        version: &Version,
        mut groups: Vec<CompactedGroup>,
        may_mask: bool,
    ) -> Result<Self> {
        let snapshot = version.snapshot();
        let sequence_number = snapshot.map_or(0, |snapshot| snapshot.sequence_number());
        // With this number, the equality deletes that come later apply to the new files too.
        for output in groups.iter_mut().flat_map(|group| &mut group.outputs) {
            Arc::make_mut(output).rows_as_of = Some(sequence_number);
        }
        let inputs = groups.iter().flat_map(|group| &group.inputs);
        let mut manifests: HashSet<_> = inputs
            .filter_map(|(file, _)| Some(file.entry.as_ref()?.manifest.to_string()))
            .collect();
        let others = version
            .table()
            .manifests(snapshot)
            .await
            .or_else(crate::Error::unless_lost)?;
        manifests.extend(others.iter().map(|one| one.manifest_path.clone()));
        Ok(Self {
            groups,
            manifests,
            sequence_number,
            may_mask,
            tried: Mutex::default(),
        })
    }

    pub(crate) fn outcome(&self) -> CompactionReport {
        self.tried.lock().outcome.clone()
    }

    /// The changes if no file is stale.
    pub(crate) fn undisturbed(self: &Arc<Self>) -> FileChanges {
        let mut changes = FileChanges::of(Purpose::Compaction(self.clone()));
        for group in &self.groups {
            let inputs = group.inputs.iter().map(|(file, _)| file.clone());
            changes.files.extend(inputs.map(FileChange::Dropped));
            (changes.files).extend(group.outputs.iter().cloned().map(FileChange::Added));
        }
        changes
    }

    /// The changes to the head of a branch that leave its rows as they are.
    pub(crate) async fn on_top_of(
        self: &Arc<Self>,
        table: &Table,
        branch: &str,
        ledger: &Ledger,
    ) -> Result<FileChanges> {
        let head = table.metadata.snapshot_for_ref(branch);
        let manifests = table.manifests(head).await?;
        let (deletes, data): (Vec<ManifestFile>, _) = manifests
            .iter()
            .cloned()
            .partition(|one| one.content == ManifestContentType::Deletes);
        let (same, new): (Vec<_>, Vec<_>) = data
            .into_iter()
            .partition(|one| self.manifests.contains(&one.manifest_path));
        let (deletes, moved) = (
            DeleteIndex::new(table, &table.read_manifests(deletes).await?),
            table.read_manifests(new).await?,
        );
        let same: HashSet<_> = same.iter().map(|one| one.manifest_path.as_str()).collect();
        let moved: HashMap<_, _> = moved.iter().map(|file| (file.location(), file)).collect();

        let mut changes = FileChanges::of(Purpose::Compaction(self.clone()));
        let mut outcome = CompactionReport::default();
        for group in &self.groups {
            let (mut fresh, mut stale) = (Vec::new(), Vec::new());
            for (file, rows) in &group.inputs {
                let is_at_home = file
                    .entry
                    .as_ref()
                    .is_some_and(|entry| same.contains(&*entry.manifest));
                let now = if is_at_home {
                    Some(file)
                } else {
                    moved.get(file.location()).copied()
                };
                match now.filter(|now| {
                    now.sequence_number() == file.sequence_number()
                        && self.has_same_rows(table, group, file, &deletes)
                }) {
                    Some(now) if is_at_home => fresh.push(now.clone()),
                    Some(now) => fresh.push(Arc::new(LiveFile {
                        entry: now.entry.clone(),
                        ..(**file).clone()
                    })),
                    None => stale.push(rows),
                }
            }
            if !stale.is_empty() && !self.may_mask {
                outcome.failed.push(
                    fresh
                        .iter()
                        .map(|file| file.location().to_owned())
                        .collect(),
                );
                continue;
            }
            for file in fresh {
                outcome.rewritten_files += 1;
                outcome.rewritten_bytes += file.size();
                changes.push(FileChange::Dropped(file));
            }
            let stale: RoaringTreemap = stale.union();
            let (mut stale, mut first) = (stale.into_iter().peekable(), 0);
            for output in &group.outputs {
                let end = first + output.rows();
                let rows = std::iter::from_fn(|| stale.next_if(|&row| row < end));
                let positions: RoaringTreemap = rows.map(|row| row - first).collect();
                first = end;
                if positions.len() == output.rows() {
                    continue;
                }
                outcome.added_files += 1;
                changes.push(FileChange::Added(output.clone()));
                if !positions.is_empty() {
                    outcome.masked.push(output.location().to_owned());
                    let deletes = self.mask(table, output, positions, ledger).await?;
                    changes.push(FileChange::masked(output.clone(), deletes));
                }
            }
        }
        self.tried.lock().outcome = outcome;
        Ok(changes)
    }

    /// Whether the deletes of an old file are those that it was read with, and perhaps some that
    /// will apply to the new files just as well.
    fn has_same_rows(
        &self,
        table: &Table,
        group: &CompactedGroup,
        file: &LiveFile,
        deletes: &DeleteIndex,
    ) -> bool {
        let carries_over = |delete: &LiveFile| {
            let is_global = table
                .metadata
                .partition_spec_by_id(delete.spec_id)
                .is_some_and(|spec| spec.is_unpartitioned());
            delete.data.content_type() == DataContentType::EqualityDeletes
                && delete.sequence_number() > self.sequence_number
                && (is_global
                    || group
                        .outputs
                        .iter()
                        .all(|output| output.spec_id == delete.spec_id))
        };
        let now = deletes.of(file);
        // One of a newer spec applies to the new files, but never did to these rows.
        let mut on_outputs = group
            .outputs
            .iter()
            .filter(|output| output.spec_id != file.spec_id)
            .flat_map(|output| deletes.of(output));
        if on_outputs.any(|delete| {
            delete.spec_id != file.spec_id
                && !now.iter().any(|own| own.location() == delete.location())
        }) {
            return false;
        }
        let now: HashSet<_> = now
            .iter()
            .filter(|delete| !carries_over(delete))
            .map(|delete| delete.location())
            .collect();
        now == file
            .deletes
            .iter()
            .map(|delete| delete.location())
            .collect()
    }

    async fn mask(
        &self,
        table: &Table,
        file: &Arc<LiveFile>,
        positions: RoaringTreemap,
        ledger: &Ledger,
    ) -> Result<Arc<LiveFile>> {
        if let Some((_, mask)) = self
            .tried
            .lock()
            .masks
            .get(file.location())
            .filter(|(masked, _)| *masked == positions)
        {
            return Ok(mask.clone());
        }
        let mask = table.mask(file, positions.clone(), false, ledger).await?;
        self.tried
            .lock()
            .masks
            .insert(file.location().to_owned(), (positions, mask.clone()));
        Ok(mask)
    }
}
