//! One consistent state of the catalog, changes on top of it, and their commit.
//!
//! Every write goes through a [`Transaction`], be it of one statement or many. Changes wait in
//! memory, so reads see them and no manifest is written before [`commit`]. There, [`conflicts`]
//! compares what others committed meanwhile with what was read and replaced, and [`snapshot`]
//! makes one snapshot of each branch's changes.

mod commit;
mod conflicts;
mod manifests;
mod objects;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use iceberg::TableUpdate;

use crate::catalog::{CatalogState, Kind, Name};
use crate::storage::Ledger;
use crate::{
    Error, FileChanges, FileFilter, Isolation, Result, Retry, Table, Version, View, Warehouse,
};

/// A pinned state of the catalog with uncommitted changes. Clones are the same transaction.
#[derive(Debug, Clone)]
pub struct Transaction(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    warehouse: Warehouse,
    base: CatalogState,
    began: Instant,
    ledger: Arc<Ledger>,
    staged: Mutex<Staged>,
}

#[derive(Debug, Clone, Default)]
struct Staged {
    /// Each changed namespace, with whether it now exists.
    namespaces: BTreeMap<String, bool>,
    /// Each changed name, with what it now stands for.
    objects: BTreeMap<Name, Option<Object>>,
    reads: Vec<Read>,
    /// The names that were looked up, which must still stand for the same thing at the commit.
    names_used: BTreeSet<Name>,
    /// The strictest level of any write.
    isolation: Option<Isolation>,
    retry: Option<Retry>,
    index_memory: Option<usize>,
    finished: bool,
}

#[derive(Debug, Clone)]
enum Object {
    Table(Box<StagedTable>),
    View(View),
}

#[derive(Debug, Clone)]
struct StagedTable {
    /// The table as it was pinned, under the name that it had then. A new table has none.
    base: Option<Table>,
    updates: Vec<TableUpdate>,
    /// The base after the updates, with the changes of files.
    table: Table,
    /// Whether any other commit to the table is a conflict.
    exclusive: bool,
}

/// The rows of a branch or tag that a scan read, or would have read had they been there.
#[derive(Debug, Clone)]
struct Read {
    /// The name under which the table was pinned.
    name: Name,
    reference: String,
    filter: Option<Arc<dyn FileFilter>>,
}

impl Transaction {
    pub(crate) fn new(warehouse: Warehouse, base: CatalogState) -> Self {
        let ledger = Ledger::new(warehouse.io.clone());
        Self(Arc::new(Shared {
            warehouse,
            base,
            began: Instant::now(),
            ledger,
            staged: Mutex::default(),
        }))
    }

    fn staged(&self) -> MutexGuard<'_, Staged> {
        self.0.staged.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The staged changes, to add to them.
    fn changes(&self) -> Result<MutexGuard<'_, Staged>> {
        Some(self.staged())
            .filter(|staged| !staged.finished)
            .ok_or_else(finished)
    }

    /// A separate transaction that starts as this one is now, to try something out in.
    pub fn scratch(&self) -> Self {
        let copy = Self::new(self.0.warehouse.clone(), self.0.base.clone());
        *copy.staged() = self.staged().clone();
        copy
    }

    /// When the catalog was pinned.
    pub fn began(&self) -> Instant {
        self.0.began
    }

    /// The warehouse.
    pub fn warehouse(&self) -> &Warehouse {
        &self.0.warehouse
    }

    /// Where writers list their files, so that those of a failed transaction are removed.
    pub fn ledger(&self) -> Arc<Ledger> {
        self.0.ledger.clone()
    }

    /// How to try again after a conflict, by the properties of the first table written to.
    pub fn retry(&self) -> Retry {
        self.staged().retry.unwrap_or_default()
    }

    /// Limits the bytes in which the commit builds and merges indexes.
    pub fn limit_index_memory(&self, bytes: Option<usize>) {
        self.staged().index_memory = bytes;
    }

    /// All namespaces.
    pub fn namespaces(&self) -> BTreeSet<String> {
        let staged = self.staged();
        let all = self
            .0
            .base
            .namespaces
            .iter()
            .chain(staged.namespaces.keys());
        all.filter(|namespace| staged.namespaces.get(*namespace) != Some(&false))
            .cloned()
            .collect()
    }

    /// The tables and views of a namespace.
    pub fn list(&self, namespace: &str) -> BTreeMap<String, Kind> {
        let staged: Vec<_> = self.staged().objects.keys().cloned().collect();
        let pinned = self
            .0
            .base
            .pointers
            .range(Name::new(namespace, "")..)
            .map(|(name, _)| name);
        (pinned.take_while(|name| name.namespace == namespace))
            .chain(staged.iter().filter(|name| name.namespace == namespace))
            .filter_map(|name| Some((name.name.clone(), self.kind(name)?)))
            .collect()
    }

    /// The metadata file that each table, or each view, was loaded from. New ones have none.
    pub(crate) fn metadata_files(&self, kind: Kind) -> Vec<(Name, String)> {
        let staged = self.staged();
        let pinned = (self.0.base.pointers.iter())
            .filter(|(name, pointer)| pointer.kind == kind && !staged.objects.contains_key(name))
            .map(|(name, pointer)| (name, Some(&pointer.location)));
        let changed = staged
            .objects
            .iter()
            .map(|(name, object)| match (object, kind) {
                (Some(Object::Table(staged)), Kind::Table) => {
                    (name, staged.table.loaded_from.as_ref())
                }
                (Some(Object::View(view)), Kind::View) => (name, view.loaded_from.as_ref()),
                _ => (name, None),
            });
        pinned
            .chain(changed)
            .filter_map(|(name, file)| Some((name.clone(), file?.clone())))
            .collect()
    }

    /// What a name stands for, if anything.
    pub fn kind(&self, name: &Name) -> Option<Kind> {
        match self.staged().objects.get(name) {
            Some(Some(Object::Table(_))) => Some(Kind::Table),
            Some(Some(Object::View(_))) => Some(Kind::View),
            Some(None) => None,
            None => self.0.base.pointers.get(name).map(|pointer| pointer.kind),
        }
    }

    /// Loads a table.
    pub async fn table(&self, name: &Name) -> Result<Table> {
        Ok(self.staged_table(name).await?.table)
    }

    /// Loads a view.
    pub async fn view(&self, name: &Name) -> Result<View> {
        match self.object(name, Kind::View).await? {
            Object::View(view) => Ok(view),
            Object::Table(_) => Err(Error::Invalid(format!("{name} is a table, not a view"))),
        }
    }

    async fn staged_table(&self, name: &Name) -> Result<StagedTable> {
        match self.object(name, Kind::Table).await? {
            Object::Table(staged) => Ok(*staged),
            Object::View(_) => Err(Error::Invalid(format!("{name} is a view, not a table"))),
        }
    }

    /// What a name stands for. `wanted` only words the error if that is nothing.
    async fn object(&self, name: &Name, wanted: Kind) -> Result<Object> {
        let missing = || Error::Invalid(format!("there is no {wanted} {name}"));
        if let Some(object) = self.staged().objects.get(name) {
            return object.clone().ok_or_else(missing);
        }
        let (pointer, io) = (
            self.0.base.pointers.get(name).ok_or_else(missing)?,
            &self.0.warehouse.io,
        );
        self.staged().names_used.insert(name.clone());
        Ok(match pointer.kind {
            Kind::View => Object::View(View::load(io, &pointer.location).await?),
            Kind::Table => {
                let table = Table::load(io, name.clone(), &pointer.location).await?;
                let base = Some(table.clone());
                Object::Table(Box::new(StagedTable {
                    base,
                    updates: Vec::new(),
                    table,
                    exclusive: false,
                }))
            }
        })
    }

    /// Notes that the rows which pass `filter` were read. A past snapshot needs no note.
    pub fn record_read(&self, version: &Version, filter: Option<Arc<dyn FileFilter>>) {
        let table = version.table();
        let is_it = |(_, pointer): &(&Name, &crate::catalog::Pointer)| {
            Some(&pointer.location) == table.loaded_from.as_ref()
        };
        let pinned = &self.0.base.pointers;
        let found = pinned
            .get_key_value(table.name())
            .filter(is_it)
            .or_else(|| pinned.iter().find(is_it));
        if let (Some((name, _)), Some(reference)) = (found, version.reference()) {
            self.staged().reads.push(Read {
                name: name.clone(),
                reference: reference.to_owned(),
                filter,
            });
        }
    }

    /// Adds and removes files on the branch of `version`.
    pub async fn change_files(
        &self,
        version: &Version,
        changes: FileChanges,
        isolation: Isolation,
    ) -> Result<()> {
        let (name, branch) = (version.table().name(), version.branch()?);
        let mut staged = self.staged_table(name).await?;
        staged.table.check_writable()?;
        let settings = staged.table.settings()?;
        if settings.append_only && !changes.removed.is_empty() {
            return Err(append_only(name));
        }
        let mut all = self.changes()?;
        all.isolation = all.isolation.max(Some(isolation));
        all.retry.get_or_insert(settings.retry);
        if !changes.is_empty() {
            Arc::make_mut(staged.table.pending.entry(branch.to_owned()).or_default()).then(changes);
            all.objects
                .insert(name.clone(), Some(Object::Table(Box::new(staged))));
        }
        Ok(())
    }

    /// Forgets all changes, and removes the files that were written for them.
    pub async fn rollback(&self) {
        self.take();
        self.0.ledger.remove_all().await;
    }

    /// Ends the transaction, and returns what it had staged.
    fn take(&self) -> Staged {
        let mut staged = self.staged();
        let retry = staged.retry;
        std::mem::replace(
            &mut staged,
            Staged {
                finished: true,
                retry,
                ..Staged::default()
            },
        )
    }
}

fn finished() -> Error {
    Error::Invalid("the transaction has already ended".into())
}

/// The refusal of a change to a table that only takes new rows.
pub fn append_only(name: &Name) -> Error {
    Error::Invalid(format!(
        "{name} is append-only (inlay.append-only), so its rows cannot be changed or removed"
    ))
}
