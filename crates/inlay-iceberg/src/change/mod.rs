//! What happened to each file of a table.
//!
//! - [`FileChange`] is the fate of one file, and [`FileChanges`] the list of them for one branch.
//!   A commit derives all else from that list: the snapshot's label, the checks for conflicts,
//!   the manifests and the next layer of each index.
//! - [`RowMapping`] says which rows a splice deleted, assigned and changed, and [`RowCounts`] sums up a write.
//! - [`SpliceRecord`] keeps that in the new file, and [`Notes`] say which rows those of a carrier stand
//!   in for. Both are stored as an [`attachment`].
//! - [`StagedCompaction`] is a compaction, whose list is worked out anew for each try at its commit.
//! - [`difference`] finds the changes of other writers, by comparing two snapshots.

mod attachment;
pub(crate) mod bitmap;
mod compaction;
mod counts;
mod difference;
mod notes;
mod record;
mod rows;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use iceberg::spec::{DataContentType, Operation};
use inlay_parquet::Tally;

use crate::LiveFile;
use crate::table::loads::PartList;
use crate::table::{FileDelta, only_file};

pub(crate) use self::compaction::StagedCompaction;
pub use self::compaction::{CompactedGroup, CompactionReport};
pub use self::counts::RowCounts;
pub(crate) use self::difference::{difference, difference_of};
pub(crate) use self::notes::{Home, Notes};
pub(crate) use self::record::SpliceRecord;
pub use self::rows::RowMapping;
pub(crate) use self::rows::{positions_after, positions_before};

/// What a write does to one file. Match it without a wildcard, so that a new kind is handled everywhere.
#[derive(Debug, Clone)]
pub enum FileChange {
    /// A data file enters the table.
    Added(Arc<LiveFile>),
    /// A data file leaves the table with all its rows, or a delete file that no longer applies does.
    Dropped(Arc<LiveFile>),
    /// A data file is replaced by an edited copy.
    Spliced {
        /// The file that leaves the table.
        old: Arc<LiveFile>,
        /// The file in its place.
        new: Arc<LiveFile>,
        /// What became of its rows.
        rows: Arc<RowMapping>,
    },
    /// A data file stays, and a delete file enters the table that hides some of its rows.
    Masked {
        /// The data file.
        data: Arc<LiveFile>,
        /// The delete file. It applies to `data` only, and has all of its hidden rows.
        deletes: Arc<LiveFile>,
        /// The earlier delete files that were for `data` alone, which leave the table.
        supersedes: Vec<Arc<LiveFile>>,
    },
}

/// What one statement, or all of a transaction, does to the files of one branch.
#[derive(Debug, Clone, Default)]
pub struct FileChanges {
    files: Vec<FileChange>,
    pub(crate) purpose: Purpose,
    /// The names of the states of the indexes that are built anew.
    pub(crate) reindexed: BTreeSet<String>,
    /// Whether a statement under `inlay.rewrite = 'auto'` made some. Small files are then merged after the commit.
    pub is_auto: bool,
    /// How many pages and bytes the splices copied, and how many they wrote.
    pub tally: Tally,
    /// What they do to the table's rows.
    pub rows: RowCounts,
    /// The snapshot's new [mark](crate::table::marks), if change events were applied or are forgotten.
    pub(crate) mark: Option<String>,
    /// The snapshot's new list of the record of loaded files, if files were loaded or are forgotten.
    pub(crate) loads: Option<PartList>,
    /// Further entries for the snapshot's summary.
    pub(crate) notes: HashMap<String, String>,
}

/// Why files change.
#[derive(Debug, Clone, Default)]
pub(crate) enum Purpose {
    /// To add, change or remove rows.
    #[default]
    Rows,
    /// To have the same rows, with those of carriers back in their places.
    Fold,
    /// To have the same rows in other files.
    Compaction(Arc<StagedCompaction>),
    /// To have the same files in a new snapshot, with these manifests written again.
    Regrouping(BTreeSet<String>),
}

impl FileChange {
    /// The change that hides rows of `data` by a delete file which also has those that were hidden before.
    pub fn masked(data: Arc<LiveFile>, deletes: Arc<LiveFile>) -> Self {
        let is_own = |old: &&Arc<LiveFile>| {
            old.data.content_type() == DataContentType::PositionDeletes
                && only_file(&old.data).is_some()
        };
        let supersedes = data.deletes.iter().filter(is_own).cloned().collect();
        Self::Masked {
            data,
            deletes,
            supersedes,
        }
    }

    /// The data or delete file that enters the table.
    pub fn added(&self) -> Option<&Arc<LiveFile>> {
        match self {
            Self::Added(new) | Self::Spliced { new, .. } | Self::Masked { deletes: new, .. } => {
                Some(new)
            }
            Self::Dropped(_) => None,
        }
    }

    /// The files that leave it.
    pub(crate) fn removed(&self) -> &[Arc<LiveFile>] {
        match self {
            Self::Dropped(old) | Self::Spliced { old, .. } => std::slice::from_ref(old),
            Self::Masked { supersedes, .. } => supersedes,
            Self::Added(_) => &[],
        }
    }

    /// The file whose rows it changes or removes.
    pub(crate) fn edited(&self) -> Option<&Arc<LiveFile>> {
        match self {
            Self::Dropped(old) | Self::Spliced { old, .. } | Self::Masked { data: old, .. } => {
                Some(old)
            }
            Self::Added(_) => None,
        }
    }

    /// Combines this change with a later one that removes the data file it added. `None` if they cancel out.
    fn then(self, later: Self) -> Option<Self> {
        match later {
            Self::Spliced {
                new, rows: next, ..
            } => Some(match self {
                Self::Spliced { old, rows, .. } => Self::Spliced {
                    old,
                    new,
                    rows: Arc::new(rows.then(&next)),
                },
                Self::Added(_) | Self::Dropped(_) | Self::Masked { .. } => Self::Added(new),
            }),
            Self::Added(_) | Self::Dropped(_) | Self::Masked { .. } => {
                self.edited().cloned().map(Self::Dropped)
            }
        }
    }
}

impl FileChanges {
    pub(crate) fn of(purpose: Purpose) -> Self {
        Self {
            purpose,
            ..Self::default()
        }
    }

    /// Asks for a snapshot although nothing changes.
    pub(crate) fn empty_snapshot() -> Self {
        Self::of(Purpose::Regrouping(BTreeSet::new()))
    }

    /// Adds a change. Of a file that an earlier one adds, it may only hide rows.
    pub fn push(&mut self, change: FileChange) {
        self.files.push(change);
    }

    /// The changes.
    pub fn files(&self) -> &[FileChange] {
        &self.files
    }

    /// Takes changes back. Once no splice is left, neither are the counts of their pages.
    pub(crate) fn retain(&mut self, is_kept: impl FnMut(&FileChange) -> bool) {
        self.files.retain(is_kept);
        if !(self.files.iter()).any(|change| matches!(change, FileChange::Spliced { .. })) {
            self.tally = Tally::default();
        }
    }

    /// Whether there is nothing to commit.
    pub(crate) fn is_empty(&self) -> bool {
        let is_regrouping = matches!(self.purpose, Purpose::Regrouping(_));
        self.files.is_empty()
            && self.reindexed.is_empty()
            && self.mark.is_none()
            && self.loads.is_none()
            && !is_regrouping
    }

    /// Whether it is upkeep, which changes no row.
    pub(crate) fn keeps_rows(&self) -> bool {
        match self.purpose {
            Purpose::Rows => false,
            Purpose::Fold | Purpose::Compaction(_) | Purpose::Regrouping(_) => true,
        }
    }

    /// The files in which it changes or removes rows.
    pub(crate) fn edited(&self) -> Vec<&Arc<LiveFile>> {
        self.files.iter().filter_map(FileChange::edited).collect()
    }

    /// The files that enter and leave the manifests.
    pub(crate) fn delta(&self) -> FileDelta {
        let added = self.files.iter().filter_map(FileChange::added);
        let removed = self.files.iter().flat_map(FileChange::removed);
        FileDelta::new(
            Vec::from_iter(added.cloned()),
            Vec::from_iter(removed.cloned()),
        )
    }

    /// The label of its snapshot. Other engines trust it: when they look for new rows that conflict
    /// with theirs, they skip `delete` and `replace`, and when they look for removed rows, `append`.
    pub(crate) fn operation(&self) -> Operation {
        let adds_rows = self.files.iter().any(|change| match change {
            FileChange::Added(_) | FileChange::Spliced { .. } => true,
            FileChange::Dropped(_) | FileChange::Masked { .. } => false,
        });
        match (adds_rows, !self.edited().is_empty()) {
            _ if self.keeps_rows() => Operation::Replace,
            (false, false) => Operation::Replace,
            (true, false) => Operation::Append,
            (false, true) => Operation::Delete,
            (true, true) => Operation::Overwrite,
        }
    }

    /// Takes in the changes of a later statement. A file that one adds and the other removes leaves no trace.
    pub(crate) fn then(&mut self, later: Self) {
        // The changes so far, by the data file that they add and by the one that they mask.
        let (mut adding, mut masking) = (HashMap::new(), HashMap::new());
        for change in std::mem::take(&mut self.files) {
            match &change {
                FileChange::Added(new) | FileChange::Spliced { new, .. } => {
                    drop(adding.insert(new.location().to_owned(), change))
                }
                FileChange::Masked { data, .. } => {
                    drop(masking.insert(data.location().to_owned(), change))
                }
                FileChange::Dropped(_) => self.files.push(change),
            }
        }
        for mut change in later.files {
            let edited = change.edited().map(|file| file.location().to_owned());
            // An uncommitted mask never enters the table once another takes its place, or its file goes.
            let mask = edited.as_ref().and_then(|file| masking.remove(file));
            let earlier = match &mut change {
                FileChange::Masked { supersedes, .. } => {
                    if let Some(mask) = mask {
                        *supersedes = mask.removed().to_vec();
                    }
                    None
                }
                FileChange::Added(_) | FileChange::Dropped(_) | FileChange::Spliced { .. } => {
                    edited.and_then(|file| adding.remove(&file))
                }
            };
            self.files.extend(match earlier {
                Some(earlier) => earlier.then(change),
                None => Some(change),
            });
        }
        self.files
            .extend(adding.into_values().chain(masking.into_values()));
        self.is_auto |= later.is_auto;
        self.reindexed.extend(later.reindexed);
        self.notes.extend(later.notes);
        self.purpose = later.purpose;
        self.tally += later.tally;
        self.rows += later.rows;
        self.loads = later.loads.or(self.loads.take());
        self.mark = later.mark.or(self.mark.take());
    }
}
