//! What a transaction relies on besides the files that it changes: the rows that it read, and those that it assigned.

use std::sync::Arc;

use iceberg::spec::SchemaRef;
use roaring::RoaringTreemap;

use super::{Object, RowFilter, Staged, Transaction};
use crate::catalog::{Name, Pointer};
use crate::change::positions_before;
use crate::{FileChange, FileFilter, LiveFile, Version};

/// The rows of a branch or tag that a scan read, or would have read had they been there.
#[derive(Debug, Clone)]
pub(super) struct Read {
    /// The name under which the table was pinned.
    pub(super) name: Name,
    pub(super) reference: String,
    pub(super) filter: Option<Arc<dyn FileFilter>>,
    pub(super) rows: Option<Arc<dyn RowFilter>>,
    /// The columns that those filters refer to.
    pub(super) schema: SchemaRef,
}

/// Rows of a committed file that were assigned, perhaps the values that they had. The transaction's
/// files need not show that, but another writer's change of them is a conflict all the same.
#[derive(Debug, Clone)]
pub(super) struct Assignment {
    /// The name under which the table was pinned.
    pub(super) name: Name,
    pub(super) branch: String,
    pub(super) file: Arc<LiveFile>,
    pub(super) rows: RoaringTreemap,
}

impl Transaction {
    /// Notes that all rows were read of the files which pass `filter`. A past snapshot needs no note.
    pub fn record_read(&self, version: &Version, filter: Option<Arc<dyn FileFilter>>) {
        self.record_scan(version, filter, None);
    }

    /// Like [`Transaction::record_read`], for a scan that wants only those of their rows which pass `rows`.
    pub fn record_scan(
        &self,
        version: &Version,
        filter: Option<Arc<dyn FileFilter>>,
        rows: Option<Arc<dyn RowFilter>>,
    ) {
        let mut staged = self.staged();
        if let Some((name, reference)) = staged.place_of(version) {
            staged.reads.push(Read {
                name,
                reference,
                filter,
                rows,
                schema: version.schema().clone(),
            });
        }
    }

    /// Notes that these rows of a file of `version` were assigned, before the statement's changes are staged.
    pub fn record_assignment(&self, version: &Version, file: Arc<LiveFile>, rows: RoaringTreemap) {
        let mut staged = self.staged();
        if let Some((name, branch)) = staged.place_of(version).filter(|_| !rows.is_empty())
            && let Some((file, rows)) = staged.as_committed(version, file, rows)
        {
            staged.assignments.push(Assignment {
                name,
                branch,
                file,
                rows,
            });
        }
    }

    /// Notes that its statement has lost much time to conflicts already.
    pub fn mark_overdue(&self) {
        self.staged().is_overdue = true;
    }

    /// Lets an overdue transaction commit as if it had come before the inserts that others make meanwhile.
    ///
    /// That holds for the tables that it changes, and for inserts that did not read the table.
    pub fn pass_inserts_if_overdue(&self) {
        let mut staged = self.staged();
        staged.passes_inserts = staged.is_overdue;
    }
}

impl Staged {
    /// The pinned name and the branch or tag of a version. A past snapshot or a new table has none.
    fn place_of(&self, version: &Version) -> Option<(Name, String)> {
        let (table, pinned) = (version.table(), &self.names_used);
        let is_it = |(_, pointer): &(&Name, &Pointer)| {
            Some(&pointer.location) == table.loaded_from.as_ref()
        };
        let (name, _) = (pinned.get_key_value(table.name()).filter(is_it))
            .or_else(|| pinned.iter().find(is_it))?;
        Some((name.clone(), version.reference()?.to_owned()))
    }

    /// Where other writers see these rows. They do not see those of a file that the transaction added.
    fn as_committed(
        &self,
        version: &Version,
        file: Arc<LiveFile>,
        rows: RoaringTreemap,
    ) -> Option<(Arc<LiveFile>, RoaringTreemap)> {
        if file.entry.is_some() {
            return Some((file, rows));
        }
        let Some(Object::Table(table)) = self.objects.get(version.table().name())? else {
            return None;
        };
        let mut changes = table.changes.get(version.reference()?)?.files().iter();
        changes.find_map(|change| match change {
            FileChange::Spliced {
                old,
                new,
                rows: mapping,
            } if new.location() == file.location() => {
                Some((old.clone(), positions_before(&mapping.deleted, &rows)))
            }
            _ => None,
        })
    }
}
