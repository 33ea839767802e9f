use std::borrow::Cow;
use std::collections::BTreeMap;
use std::collections::btree_map::Values;
use std::fmt::Debug;
use std::sync::Arc;

use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, ManifestFile};
use inlay_parquet::Inherited;
use serde::{Deserialize, Serialize};

use super::Table;
use crate::{Error, Result};

/// Ends the name of a carrier. Names tell what a file is for without a read of it, and are only hints.
pub(crate) const CARRIER: &str = "-carrier.parquet";

/// Ends the name of a delete file, before its extension, if some of the rows that it hides went to carriers.
const CARRIED_ROWS: &str = "-carried-deletes";

/// The name of a new delete file.
pub(crate) fn name_of_mask(is_of_carried_rows: bool, format: DataFileFormat) -> String {
    let kind = if is_of_carried_rows {
        CARRIED_ROWS
    } else {
        "-deletes"
    };
    format!("{}{kind}.{format}", uuid::Uuid::now_v7())
}

pub(crate) fn is_of_carried_rows(location: &str) -> bool {
    location
        .rsplit_once('.')
        .is_some_and(|(stem, _)| stem.ends_with(CARRIED_ROWS))
}

/// A data file of a table, or a delete file.
#[derive(Debug, Clone)]
pub struct LiveFile {
    /// Its place, partition and metrics.
    pub data: DataFile,
    /// The spec that its partition values follow.
    pub spec_id: i32,
    /// Absent until the file is committed.
    pub(crate) entry: Option<Entry>,
    /// The sequence number of the snapshot whose rows a compaction put in it, until it is committed.
    pub(crate) rows_as_of: Option<i64>,
    /// The delete files that may remove some of its rows, in the version that listed it.
    pub(crate) deletes: Vec<Arc<LiveFile>>,
}

/// Where and when a file entered the table.
#[derive(Debug, Clone, Serialize, Deserialize)]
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

impl LiveFile {
    pub(crate) fn new(data: DataFile, spec_id: i32) -> Self {
        Self {
            data,
            spec_id,
            entry: None,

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

    pub(crate) fn is_vector(&self) -> bool {
        self.data.file_format() == DataFileFormat::Puffin
    }

    /// What tells it from all other live files. One Puffin file can hold many deletion vectors.
    pub(crate) fn key(&self) -> Cow<'_, str> {
        match self.data.content_offset().filter(|_| self.is_vector()) {
            Some(offset) => format!("{}\n{offset}", self.location()).into(),
            None => self.location().into(),
        }
    }

    /// Whether it holds the new values of rows whose change was deferred.
    pub fn is_carrier(&self) -> bool {
        // A user's own file may well be called `by-carrier.parquet`.
        let stem = self
            .location()
            .strip_suffix(CARRIER)
            .and_then(|path| path.rsplit('/').next());
        stem.is_some_and(|stem| uuid::Uuid::try_parse(stem).is_ok())
    }

    /// Whether some of its hidden rows may be in carriers.
    pub(crate) fn has_carried_rows(&self) -> bool {
        !self.is_carrier()
            && self
                .deletes
                .iter()
                .any(|mask| is_of_carried_rows(mask.location()))
    }

    /// Whether it is a carrier or has carried rows. Any other rewrite than a fold would cost those their places.
    pub(crate) fn awaits_fold(&self) -> bool {
        self.is_carrier() || self.has_carried_rows()
    }

    /// What a NULL stands for in its columns `_row_id` and `_last_updated_sequence_number`.
    ///
    /// That is nothing until a commit of format 3 has numbered its rows.
    pub fn inherited(&self) -> [Inherited; 2] {
        match (self.data.first_row_id(), &self.entry) {
            (Some(first), Some(entry)) => [
                Inherited::Counting(first),
                Inherited::Constant(entry.sequence_number),
            ],
            _ => [Inherited::Nothing; 2],
        }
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
            .first_row_id(old.first_row_id())
            .referenced_data_file(old.referenced_data_file())
            .content_offset(old.content_offset())
            .content_size_in_bytes(old.content_size_in_bytes());
        if let Some(id) = old.sort_order_id() {
            new.sort_order_id(id);
        }
        new
    }

    /// Its size in bytes.
    pub fn size(&self) -> u64 {
        self.data.file_size_in_bytes()
    }

    /// The number of its rows, those that delete files remove included.
    pub fn rows(&self) -> u64 {
        self.data.record_count()
    }

    /// Where the file is.
    pub fn location(&self) -> &str {
        self.data.file_path()
    }
}

/// The data and delete files that enter and leave a branch. A file that is added again is on both sides.
#[derive(Debug, Clone, Default)]
pub(crate) struct FileDelta {
    added: ByKey,
    removed: ByKey,
}

type ByKey = BTreeMap<String, Arc<LiveFile>>;

impl FileDelta {
    pub(crate) fn new<Files: IntoIterator<Item = Arc<LiveFile>>>(
        added: Files,
        removed: Files,
    ) -> Self {
        let entry = |file: Arc<LiveFile>| (file.key().into_owned(), file);
        let [added, removed] = [added, removed].map(|files| files.into_iter().map(entry).collect());
        Self { added, removed }
    }

    pub(crate) fn added(&self) -> Values<'_, String, Arc<LiveFile>> {
        self.added.values()
    }

    pub(crate) fn removed(&self) -> Values<'_, String, Arc<LiveFile>> {
        self.removed.values()
    }

    pub(crate) fn removes(&self, file: &LiveFile) -> bool {
        self.removed.contains_key(&*file.key())
    }
}
