use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use iceberg::spec::{DataFile, ManifestFile, read_data_files_from_avro, write_data_files_to_avro};
use inlay_parquet::Tally;

use super::Table;
use crate::index::Origin;
use crate::{Error, Result};

/// A data file of a table.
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
    /// How the added files that replace others were made.
    pub tally: Tally,
}

impl LiveFile {
    /// Where the file is.
    pub fn location(&self) -> &str {
        self.data.file_path()
    }

    /// Describes a file that is not committed yet, for another thread or machine.
    pub fn to_bytes(&self, table: &Table) -> Result<Vec<u8>> {
        let (spec, schema) = table.spec(self.spec_id)?;
        let head = (self.spec_id, self.origin.as_deref());
        let mut bytes = serde_json::to_vec(&head).map_err(|e| Error::Internal(e.into()))?;
        let version = table.metadata.format_version();
        write_data_files_to_avro(
            &mut bytes,
            [self.data.clone()],
            &spec.partition_type(schema)?,
            version,
        )?;
        Ok(bytes)
    }

    /// Reads what [`LiveFile::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8], table: &Table) -> Result<Self> {
        let empty = || Error::Internal("a file descriptor is empty".into());
        let mut json = serde_json::Deserializer::from_slice(bytes).into_iter();
        let head = json.next().ok_or_else(empty)?;
        let (spec_id, origin): (_, Option<_>) = head.map_err(|e| Error::Internal(e.into()))?;
        let mut avro = &bytes[json.byte_offset()..];
        let (spec, schema) = table.spec(spec_id)?;
        let (partition_type, metadata) = (spec.partition_type(schema)?, table.metadata());
        let (schema, version) = (metadata.current_schema(), metadata.format_version());
        let mut files =
            read_data_files_from_avro(&mut avro, schema, spec_id, &partition_type, version)?;
        Ok(Self {
            data: files.pop().ok_or_else(empty)?,
            spec_id,
            entry: None,
            origin: origin.map(Arc::new),
        })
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
        !self.has_files() && self.reindexed.is_empty()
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
        later
            .removed
            .into_values()
            .for_each(|file| self.remove(file));
        self.added.extend(later.added);
        self.tally += later.tally;
    }
}
