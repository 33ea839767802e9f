use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, ManifestFile};
use inlay_parquet::Tally;

use super::Table;
use crate::index::Origin;
use crate::maintenance::Rewrite;
use crate::{Error, Result};

/// A data file of a table, or a delete file.
#[derive(Debug, Clone)]
pub struct LiveFile {
    /// Its place, partition and metrics.
    pub data: DataFile,
    /// The spec that its partition values follow.
    pub spec_id: i32,
    /// Absent until the file is committed.
    pub(crate) entry: Option<Entry>,
    /// Present if it was spliced in a table with an index, until it is committed.
    pub(crate) origin: Option<Arc<Origin>>,
    /// The sequence number of the snapshot whose rows a compaction put in it, until it is committed.
    pub(crate) rows_as_of: Option<i64>,
    /// The delete files that may remove some of its rows, in the version that listed it.
    pub(crate) deletes: Vec<Arc<LiveFile>>,
}

/// Where and when a file entered the table.
#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub(crate) manifest: Arc<str>,
    pub(crate) snapshot_id: i64,
    pub(crate) sequence_number: i64,
    pub(crate) file_sequence_number: i64,
}

/// Tells which manifests and files may hold the rows that a scan wants. In doubt, they may.
pub trait FileFilter: Debug + Send + Sync {
    /// One answer for each manifest.
    fn manifests(&self, manifests: &[ManifestFile]) -> Vec<bool>;

    /// One answer for each file.
    fn files(&self, files: &[Arc<LiveFile>]) -> Vec<bool>;
}

/// The files that a write adds to a branch and takes from it.
#[derive(Debug, Clone, Default)]
pub struct FileChanges {
    pub(crate) added: BTreeMap<String, Arc<LiveFile>>,
    pub(crate) removed: BTreeMap<String, Arc<LiveFile>>,
    /// The states of the indexes that are built anew.
    pub(crate) reindexed: BTreeSet<String>,
    /// The compaction that these changes are. Each try at a commit works them out again from it.
    pub(crate) rewrite: Option<Arc<Rewrite>>,
    /// Manifests that are written again although none of their files changes.
    pub(crate) regrouped: Option<BTreeSet<String>>,
    /// How the added files that replace others were made.
    pub tally: Tally,
}

impl LiveFile {
    pub(crate) fn new(data: DataFile, spec_id: i32) -> Self {
        Self {
            data,
            spec_id,
            entry: None,
            origin: None,
            rows_as_of: None,
            deletes: Vec::new(),
        }
    }

    /// Whether delete files may remove some of its rows. [`Table::deleted_rows`] tells which.
    pub fn has_deletes(&self) -> bool {
        !self.deletes.is_empty()
    }

    pub(crate) fn is_data(&self) -> bool {
        self.data.content_type() == DataContentType::Data
    }

    /// That of its rows. New rows come after all others.
    pub(crate) fn sequence_number(&self) -> i64 {
        let committed = self.entry.as_ref().map(|entry| entry.sequence_number);
        committed.or(self.rows_as_of).unwrap_or(i64::MAX)
    }

    pub(crate) fn check_readable(&self, table: &Table) -> Result<()> {
        let kind = match self.data.file_format() {
            _ if self.data.key_metadata().is_some() => "encrypted".to_owned(),
            DataFileFormat::Parquet => return Ok(()),
            DataFileFormat::Puffin if !self.is_data() => return Ok(()),
            other => other.to_string().to_uppercase(),
        };
        let content = if self.is_data() { "data" } else { "delete" };
        Err(Error::Unsupported(format!(
            "{} has {kind} {content} files, and reading them",
            table.name
        )))
    }

    /// Starts an entry for the same file that has no metrics.
    pub(crate) fn without_metrics(&self) -> DataFileBuilder {
        let (old, mut new) = (&self.data, DataFileBuilder::default());
        new.content(old.content_type())
            .file_path(old.file_path().to_owned())
            .file_format(old.file_format())
            .partition_spec_id(self.spec_id)
            .partition(old.partition().clone())
            .record_count(old.record_count())
            .file_size_in_bytes(old.file_size_in_bytes())
            .key_metadata(old.key_metadata().map(<[u8]>::to_vec))
            .split_offsets(old.split_offsets().map(<[i64]>::to_vec))
            .equality_ids(old.equality_ids())
            .referenced_data_file(old.referenced_data_file());
        if let Some(id) = old.sort_order_id() {
            new.sort_order_id(id);
        }
        new
    }

    /// Where the file is.
    pub fn location(&self) -> &str {
        self.data.file_path()
    }
}

impl FileChanges {
    /// Adds a new file.
    pub fn add(&mut self, file: Arc<LiveFile>) {
        self.added.insert(file.location().to_owned(), file);
    }

    /// Takes a file out. One that these changes added leaves no trace.
    pub fn remove(&mut self, file: Arc<LiveFile>) {
        if self.added.remove(file.location()).is_none() {
            self.removed.insert(file.location().to_owned(), file);
        }
    }

    /// The new files.
    pub fn added(&self) -> impl ExactSizeIterator<Item = &Arc<LiveFile>> {
        self.added.values()
    }

    /// The files that are taken out.
    pub fn removed(&self) -> impl ExactSizeIterator<Item = &Arc<LiveFile>> {
        self.removed.values()
    }

    /// Whether nothing changes.
    pub fn is_empty(&self) -> bool {
        !self.has_files() && self.reindexed.is_empty() && self.regrouped.is_none()
    }

    /// Whether it is upkeep, which is committed on its own.
    pub(crate) fn keeps_rows(&self) -> bool {
        self.rewrite.is_some() || self.regrouped.is_some()
    }

    pub(crate) fn has_files(&self) -> bool {
        !self.added.is_empty() || !self.removed.is_empty()
    }

    /// Folds in the changes of a later statement.
    pub(crate) fn then(&mut self, mut later: Self) {
        for file in later.added.values_mut() {
            if let Some(last) = file.origin.clone()
                && let Some(between) = self.added.get(&last.from)
            {
                let first = between.origin.as_ref();
                Arc::make_mut(file).origin = first.map(|first| Arc::new(first.then(&last)));
            }
        }
        self.reindexed.extend(later.reindexed);
        (self.rewrite, self.regrouped) = (later.rewrite, later.regrouped);
        later
            .removed
            .into_values()
            .for_each(|file| self.remove(file));
        self.added.extend(later.added);
        self.tally += later.tally;
    }
}
