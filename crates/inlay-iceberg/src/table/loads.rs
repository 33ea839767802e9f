//! How a table names the record of the files that were loaded into it.
//!
//! The record consists of parts, which a [`PartList`] names. Each snapshot has its list in its summary, so
//! whichever engine moves a branch, the branch's head tells which files it has had. The property of the same
//! name repeats the list of the main branch, for the time when another engine has expired all snapshots with one.

use std::collections::HashMap;

use iceberg::TableUpdate;
use iceberg::spec::SnapshotRef;
use serde::{Deserialize, Serialize};

use super::marks::set_property;
use super::{MAIN, Table};
use crate::error::invalid;
use crate::{Error, Result};

/// The entry of a summary, and the table property, with a [`PartList`] as JSON.
pub(crate) const LOADED_FILES: &str = "inlay.loaded-files";

const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct PartList {
    version: u32,
    /// When the table began to keep the record, in milliseconds. A list with another time is of a record that was given up.
    since: i64,
    /// The oldest and largest first.
    pub(crate) parts: Vec<Part>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    /// Within the table's folder, so that a move of the warehouse keeps it.
    pub(crate) path: String,
    /// The number of files that it lists.
    pub(crate) files: usize,
}

impl PartList {
    /// The start of a record.
    pub(crate) fn new(table: &Table) -> Self {
        let times = table.metadata.snapshots().map(|one| one.timestamp_ms());
        Self {
            version: VERSION,
            since: times.fold(chrono::Utc::now().timestamp_millis(), i64::max),
            parts: Vec::new(),
        }
    }

    pub(crate) fn emptied(&self) -> Self {
        Self {
            parts: Vec::new(),
            ..*self
        }
    }

    pub(crate) fn text(&self) -> String {
        serde_json::json!(self).to_string()
    }

    /// The update that makes it the list of the main branch.
    pub(crate) fn as_property(&self) -> TableUpdate {
        set_property(LOADED_FILES, self.text())
    }

    /// The locations of its parts, in the table with this folder.
    pub(crate) fn locations(&self, folder: &str) -> impl Iterator<Item = String> {
        let folder = folder.trim_end_matches('/');
        (self.parts.iter()).map(move |part| format!("{folder}/{}", part.path))
    }
}

/// The locations of the parts that a summary or the properties name. Clean-up must keep them.
pub(crate) fn parts_in(folder: &str, entries: &HashMap<String, String>) -> Vec<String> {
    let list = entries.get(LOADED_FILES);
    let list = list.and_then(|text| serde_json::from_str::<PartList>(text).ok());
    list.map_or(Vec::new(), |list| list.locations(folder).collect())
}

/// Whether it is the snapshot that a branch of an empty table begins at.
fn is_start(snapshot: &SnapshotRef) -> bool {
    let has = |key, value| {
        snapshot
            .summary()
            .additional_properties
            .get(key)
            .is_some_and(|own| own == value)
    };
    snapshot.parent_snapshot_id().is_none()
        && has("engine-name", "inlay")
        && has("total-data-files", "0")
}

impl Table {
    fn parse_part_list(&self, text: &str) -> Result<PartList> {
        let list = serde_json::from_str::<PartList>(text).ok();
        (list.filter(|list| list.version == VERSION)).ok_or_else(|| {
            self.unknown_loads("its record is damaged, or from a later version of Inlay")
        })
    }

    pub(crate) fn unknown_loads(&self, cause: impl std::fmt::Display) -> Error {
        invalid!(
            "cannot tell which files were loaded into {0}, since {cause}; to go on as if none were, \
             run ALTER TABLE {0} UNSET TBLPROPERTIES ('{LOADED_FILES}')",
            self.name
        )
    }

    /// The list in its properties, if it keeps a record.
    pub(crate) fn kept_part_list(&self) -> Result<Option<PartList>> {
        let text = self.property(LOADED_FILES);
        text.map(|text| self.parse_part_list(text)).transpose()
    }

    /// The list of a snapshot. One that another engine made has that of its nearest ancestor with a list.
    ///
    /// `None` if those are expired, so that it cannot be told.
    pub(crate) fn part_list_at(
        &self,
        kept: &PartList,
        snapshot_id: Option<i64>,
    ) -> Result<Option<PartList>> {
        let text_of = |one: &SnapshotRef| {
            one.summary()
                .additional_properties
                .get(LOADED_FILES)
                .cloned()
        };
        if let Some(text) = self.ancestors(snapshot_id).find_map(text_of) {
            let list = self.parse_part_list(&text)?;
            return Ok(Some(if list.since == kept.since {
                list
            } else {
                kept.emptied()
            }));
        }
        let oldest = self.ancestors(snapshot_id).last();
        let is_from_before =
            oldest.is_none_or(|one| one.timestamp_ms() <= kept.since || is_start(one));
        Ok(is_from_before.then(|| kept.emptied()))
    }

    /// The list at the head of a branch, if the table keeps a record.
    pub(crate) fn part_list_on(&self, branch: &str) -> Result<Option<PartList>> {
        let Some(kept) = self.kept_part_list()? else {
            return Ok(None);
        };
        let head = self.refs.get(branch).map(|head| head.snapshot_id);
        match self.part_list_at(&kept, head)? {
            None if branch == MAIN => Ok(Some(kept)),
            None => Err(self.unknown_loads(format_args!("the history of '{branch}' is expired"))),
            found => Ok(found),
        }
    }

    /// Warns if the main branch is about to move to a snapshot whose list cannot be told.
    pub(crate) fn warn_of_unknown_loads(&self, snapshot_id: i64) {
        if let Ok(Some(kept)) = self.kept_part_list()
            && let Ok(None) = self.part_list_at(&kept, Some(snapshot_id))
        {
            self.io.warnings.warn(format!(
                "the history that tells which files snapshot {snapshot_id} of {} has had is expired, \
                 so new_files_only still leaves out the files that were loaded after it",
                self.name
            ));
        }
    }

    /// The update, if one is needed, that has the property repeat the list of the main branch at this snapshot.
    pub(crate) fn keep_part_list_of(&self, snapshot_id: Option<i64>) -> Option<TableUpdate> {
        let kept = self.kept_part_list().ok()??;
        let list = self.part_list_at(&kept, snapshot_id).ok()??;
        (list != kept).then(|| list.as_property())
    }
}
