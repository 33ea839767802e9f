//! What the scan of a write's target shares with that write.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use datafusion::common::internal_datafusion_err;
use datafusion::logical_expr::Expr;
use inlay_iceberg::LiveFile;
use parking_lot::Mutex;

use super::keys::Keys;
use crate::Result;

/// The column with the id of a row's file. In the scan of a write's target, [`TargetFiles`] gives the ids.
pub(crate) const FILE_ID: &str = "__inlay_file";
/// The column with a row's position in its file.
pub(crate) const ROW: &str = "__inlay_row";

/// The write says here which files it needs, and the scan notes those that it found, each under an id.
/// A change then names its file by that id.
#[derive(Debug, Default)]
pub(crate) struct TargetFiles {
    /// Conditions that each row which the write changes is known to meet.
    pub(super) conditions: Vec<Expr>,
    /// The keys of the source, for an index.
    pub(super) keys: Keys,
    /// The files of this partition spec are not scanned.
    pub(super) skip_spec: Option<i32>,
    /// Holds for each row that a DELETE keeps. A file that has no such row is dropped unread.
    pub(crate) keep_condition: OnceLock<Expr>,
    found: Arc<Mutex<ScannedFiles>>,
}

#[derive(Debug, Default)]
struct ScannedFiles {
    scanned: BTreeMap<u32, Arc<LiveFile>>,
    ids: HashMap<String, u32>,
    dropped: Vec<Arc<LiveFile>>,
}

impl TargetFiles {
    /// For a scan that leaves out the files of one partition spec.
    pub(crate) fn without_spec(spec_id: i32) -> Self {
        Self {
            skip_spec: Some(spec_id),
            ..Self::default()
        }
    }

    /// The files that a worker is to edit, under the ids that the coordinator gave them.
    pub(crate) fn of(scanned: BTreeMap<u32, Arc<LiveFile>>) -> Self {
        let files = Self::default();
        files.found.lock().scanned = scanned;
        files
    }

    /// All that were scanned, by their ids.
    pub(crate) fn scanned(&self) -> BTreeMap<u32, Arc<LiveFile>> {
        self.found.lock().scanned.clone()
    }

    /// Returns a copy whose scan is pruned by the source's keys. File ids are shared with `self`,
    /// so all passes of a MERGE name the same files.
    pub(crate) fn with_source_keys(&self, conditions: Vec<Expr>, keys: Keys) -> Self {
        Self {
            conditions,
            keys,
            skip_spec: self.skip_spec,
            keep_condition: OnceLock::new(),
            found: self.found.clone(),
        }
    }

    /// Returns the id of a file, which gets one the first time that it is scanned.
    pub(super) fn id_of(&self, file: &Arc<LiveFile>) -> u32 {
        let ScannedFiles { scanned, ids, .. } = &mut *self.found.lock();
        *ids.entry(file.location().to_owned()).or_insert_with(|| {
            let id = scanned.len() as u32;
            scanned.insert(id, file.clone());
            id
        })
    }

    pub(crate) fn get(&self, id: u32) -> Result<Arc<LiveFile>> {
        self.found
            .lock()
            .scanned
            .get(&id)
            .cloned()
            .ok_or_else(|| internal_datafusion_err!("no file {id} was scanned"))
    }

    pub(super) fn set_dropped(&self, files: Vec<Arc<LiveFile>>) {
        self.found.lock().dropped = files;
    }

    /// The files in which a DELETE keeps no row.
    pub(crate) fn dropped(&self) -> Vec<Arc<LiveFile>> {
        self.found.lock().dropped.clone()
    }
}
