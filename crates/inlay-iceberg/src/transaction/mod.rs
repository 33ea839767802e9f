//! One consistent state of the catalog, changes on top of it, and their commit.
//!
//! Every write goes through a [`Transaction`], be it of one statement or many. Changes wait in
//! memory, so later statements see them, and no manifest is written before the commit.
//!
//! - [`objects`] stages changes to namespaces, tables and views.
//! - [`commit`] is the loop that makes one [`attempt`] after another, and [`prepare`] works each out.
//! - [`reliance`] notes what was read and assigned. [`conflicts`] compares that, and what was edited, with the files
//!   that others committed meanwhile. Where those overlap, [`by_row`] decides, and makes the edits anew.
//! - [`footing`] keeps the results of that from one attempt to the next.
//! - [`expired`] tells whether an expiry explains a missing file.
//! - [`snapshot`] and [`manifests`] make one snapshot of each branch's `FileChanges`.
//! - [`sequences`] keeps a table's sequence table with it.
//! - [`loads`] keeps the record of the files that were loaded into it.
//! - [`cutoff`] keeps a slow writer from committing files that were removed as orphans.

mod attempt;
mod by_row;
mod commit;
mod conflicts;
mod cutoff;
mod expired;
mod footing;
mod loads;
mod manifests;
mod objects;
mod prepare;
mod reliance;
mod sequences;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use iceberg::TableUpdate;
use parking_lot::{Mutex, MutexGuard};

use self::reliance::{Assignment, Read};
use crate::catalog::{CatalogState, Kind, Name, Pointer, Provenance};
use crate::error::invalid;
use crate::storage::Ledger;
use crate::task::wait_for;
use crate::{Error, FileChanges, Isolation, Result, Retry, Table, Version, View, Warehouse};

pub use self::by_row::RowFilter;
pub(crate) use self::by_row::transplant;
pub use self::loads::{LoadedFile, LoadedFiles};
pub(crate) use self::manifests::MOST_ENTRIES;
pub use self::sequences::SequenceTable;

/// A pinned state of the catalog with uncommitted changes. Clones are the same transaction.
#[derive(Debug, Clone)]
pub struct Transaction(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    warehouse: Warehouse,
    base: Arc<dyn CatalogState>,
    began: Instant,
    /// The same in milliseconds since 1970. None of its files is older.
    began_ms: i64,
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
    assignments: Vec<Assignment>,
    /// The names that were looked up, which must still stand for the same thing at the commit.
    names_used: BTreeMap<Name, Pointer>,
    /// Dropped tables whose files go once the commit has.
    purged: Vec<Table>,
    /// The transactions of sequence tables that cannot be a part of this one.
    companions: BTreeMap<Name, sequences::Companion>,
    /// The strictest level of any write.
    isolation: Option<Isolation>,
    retry: Option<Retry>,
    index_memory: Option<usize>,
    /// Whether its statement has lost much time to conflicts already.
    is_overdue: bool,
    /// Whether it may commit as if it had come before the inserts that others made meanwhile.
    passes_inserts: bool,
    finished: bool,
}

#[derive(Debug, Clone)]
enum Object {
    Table(Box<StagedTable>),
    View(View, Option<Provenance>),
}

#[derive(Debug, Clone)]
struct StagedTable {
    /// The table as it was pinned, registered or created.
    base: Table,
    origin: Option<Provenance>,
    updates: Vec<TableUpdate>,
    /// What happens to the files of each branch.
    changes: BTreeMap<String, Arc<FileChanges>>,
    /// The base after the updates and those changes.
    table: Table,
    /// Whether any other commit to the table is a conflict.
    exclusive: bool,
}

impl StagedTable {
    fn new(table: Table, origin: Option<Provenance>) -> Self {
        Self {
            base: table.clone(),
            origin,
            updates: Vec::new(),
            changes: BTreeMap::new(),
            table,
            exclusive: false,
        }
    }
}

impl Object {
    fn kind(&self) -> Kind {
        match self {
            Self::Table(_) => Kind::Table,
            Self::View(..) => Kind::View,
        }
    }
}

impl Warehouse {
    /// Pins the catalog as it is now.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.clone(), self.catalog.state().await?))
    }

    /// Like [`Warehouse::begin`], but each name is pinned when it is first used. That costs the same in a catalog of any size.
    ///
    /// Whoever uses several names must start again with `begin` if the transaction [is torn](Transaction::is_torn).
    pub async fn begin_lazily(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.clone(), self.catalog.glance().await?))
    }

    /// Like [`Warehouse::begin`], for code that cannot be suspended. It may be on a runtime's only thread.
    pub fn begin_blocking(&self) -> Result<Transaction> {
        let warehouse = self.clone();
        wait_for(async move { warehouse.begin().await })
    }
}

impl Transaction {
    fn new(warehouse: Warehouse, base: Arc<dyn CatalogState>) -> Self {
        let ledger = Ledger::new(warehouse.io.clone());
        Self(Arc::new(Shared {
            warehouse,
            base,
            began: Instant::now(),
            began_ms: chrono::Utc::now().timestamp_millis(),
            ledger,
            staged: Mutex::default(),
        }))
    }

    fn staged(&self) -> MutexGuard<'_, Staged> {
        self.0.staged.lock()
    }

    /// The staged changes, to add to them.
    fn changes(&self) -> Result<MutexGuard<'_, Staged>> {
        self.0.warehouse.io.check_writable()?;
        Some(self.staged())
            .filter(|staged| !staged.finished)
            .ok_or_else(finished)
    }

    /// A separate transaction that starts as this one is now, to try something out in.
    pub fn scratch(&self) -> Self {
        let copy = Self::new(self.0.warehouse.clone(), self.0.base.clone());
        *copy.staged() = Staged {
            companions: BTreeMap::new(),
            ..self.staged().clone()
        };
        copy
    }

    /// When the catalog was pinned.
    pub fn began(&self) -> Instant {
        self.0.began
    }

    /// Whether it was [begun lazily](Warehouse::begin_lazily), and has seen some names before a commit and others after it.
    pub fn is_torn(&self) -> bool {
        self.0.base.is_torn()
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

    /// All namespaces. Those with a dot may be left out unless `nested` is set.
    pub fn namespaces(&self, nested: bool) -> Result<BTreeSet<String>> {
        let mut all = self.0.base.namespaces(nested)?;
        for (namespace, exists) in &self.staged().namespaces {
            match exists {
                true => all.insert(namespace.clone()),
                false => all.remove(namespace),
            };
        }
        Ok(all)
    }

    /// Whether a namespace exists.
    pub fn has_namespace(&self, namespace: &str) -> Result<bool> {
        let staged = self.staged().namespaces.get(namespace).copied();
        staged.map_or_else(|| self.0.base.has_namespace(namespace), Ok)
    }

    /// The folder that a namespace names for its new tables.
    pub(crate) fn folder_of(&self, namespace: &str) -> Option<String> {
        self.0.base.location(namespace)
    }

    /// The folder of a new table or view.
    pub(crate) fn folder_for(&self, name: &Name, id: uuid::Uuid) -> Result<String> {
        (self.0.warehouse).folder_for(name, id, self.folder_of(&name.namespace))
    }

    /// The tables and views of a namespace.
    pub fn list(&self, namespace: &str) -> Result<BTreeMap<String, Kind>> {
        let mut all = self.0.base.names(namespace)?;
        for (name, object) in self
            .staged()
            .objects
            .iter()
            .filter(|(name, _)| name.namespace == namespace)
        {
            match object {
                Some(object) => all.insert(name.name.clone(), object.kind()),
                None => all.remove(&name.name),
            };
        }
        Ok(all)
    }

    /// What a name stands for, if anything.
    pub fn kind(&self, name: &Name) -> Result<Option<Kind>> {
        let staged =
            (self.staged().objects.get(name)).map(|object| object.as_ref().map(Object::kind));
        staged.map_or_else(|| self.0.base.kind(name), Ok)
    }

    /// The committed tables that could share files with the one of this name: all in a SQL catalog,
    /// and those of its namespace in any other, where each takes a request that can fail.
    pub(crate) async fn tables_near(&self, near: &Name) -> Result<Vec<(Name, Result<Pointer>)>> {
        let namespaces = match self.0.warehouse.abilities().is_transactional {
            true => self.namespaces(true)?,
            false => [near.namespace.clone()].into(),
        };
        let mut loads = Vec::new();
        for namespace in namespaces {
            for (name, _) in self
                .list(&namespace)?
                .into_iter()
                .filter(|(_, kind)| *kind == Kind::Table)
            {
                let (name, base) = (Name::new(&namespace, name), self.0.base.clone());
                let origin = match self.staged().objects.get(&name) {
                    Some(Some(Object::Table(staged))) => staged.origin.clone(),
                    _ => Some(Provenance::Named(name.clone())),
                };
                loads.push(async move {
                    let pointer = match origin {
                        Some(Provenance::Named(pinned)) => base.pointer(&pinned).await.transpose(),
                        Some(Provenance::File(file)) => Some(Ok(Pointer::new(Kind::Table, file))),
                        None => None,
                    };
                    pointer.map(|pointer| (name, pointer))
                });
            }
        }
        let found: Vec<_> = futures::stream::iter(loads).buffered(16).collect().await;
        Ok(found.into_iter().flatten().collect())
    }

    /// Whether a table that it loaded has had a commit since, which may have expired what it read.
    pub async fn is_outdated(&self) -> Result<bool> {
        let used = self.staged().names_used.clone();
        let now = self.0.warehouse.catalog.glance().await?;
        for (name, pointer) in used {
            if now.pointer(&name).await? != Some(pointer) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Loads a table.
    pub async fn table(&self, name: &Name) -> Result<Table> {
        Ok(self.staged_table(name).await?.table)
    }

    /// Loads a view.
    pub async fn view(&self, name: &Name) -> Result<View> {
        match self.object(name, Kind::View).await? {
            Object::View(view, _) => Ok(view),
            Object::Table(_) => Err(invalid!("{name} is a table, not a view")),
        }
    }

    async fn staged_table(&self, name: &Name) -> Result<StagedTable> {
        match self.object(name, Kind::Table).await? {
            Object::Table(staged) => Ok(*staged),
            Object::View(..) => Err(invalid!("{name} is a view, not a table")),
        }
    }

    /// What a name stands for. `wanted` only words the error if that is nothing.
    async fn object(&self, name: &Name, wanted: Kind) -> Result<Object> {
        let missing = || invalid!("there is no {wanted} {name}");
        if let Some(object) = self.staged().objects.get(name) {
            return object.clone().ok_or_else(missing);
        }
        let (pointer, io) = (
            self.pin(name).await?.ok_or_else(missing)?,
            &self.0.warehouse.io,
        );
        let origin = Some(Provenance::Named(name.clone()));
        Ok(match pointer.kind {
            Kind::View => Object::View(View::load(io, &pointer).await?, origin),
            Kind::Table => {
                let table = self.load(name, &pointer).await?;
                Object::Table(Box::new(StagedTable::new(table, origin)))
            }
        })
    }

    /// What a name stood for at the start, which it must still stand for at the commit.
    async fn pin(&self, name: &Name) -> Result<Option<Pointer>> {
        let pointer = self.0.base.pointer(name).await?;
        let used = pointer.clone().map(|pointer| (name.clone(), pointer));
        self.staged().names_used.extend(used);
        Ok(pointer)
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
        staged.table.warn_of_ignored_properties();
        let settings = staged.table.settings()?;
        if settings.append_only && !changes.edited().is_empty() && !changes.keeps_rows() {
            return Err(append_only(name));
        }
        let mut all = self.changes()?;
        all.isolation = all.isolation.max(Some(isolation));
        all.retry.get_or_insert(settings.retry);
        if !changes.is_empty() {
            let so_far = Arc::make_mut(staged.changes.entry(branch.to_owned()).or_default());
            so_far.then(changes);
            match so_far.is_empty() {
                true => staged.table.pending.remove(branch),
                false => (staged.table.pending).insert(branch.to_owned(), Arc::new(so_far.delta())),
            };
            all.objects
                .insert(name.clone(), Some(Object::Table(Box::new(staged))));
        }
        Ok(())
    }

    /// Each table whose files it changes, with the branch and the changes.
    pub(crate) fn written(&self) -> Vec<(Table, String, Arc<FileChanges>)> {
        let staged = self.staged();
        let companions = staged.companions.values();
        let mut written = Vec::from_iter(companions.flat_map(|of| of.transaction.written()));
        for object in staged.objects.values() {
            if let Some(Object::Table(staged)) = object {
                let branches = staged.changes.iter();
                written.extend(branches.map(|(branch, changes)| {
                    (staged.table.clone(), branch.clone(), changes.clone())
                }));
            }
        }
        written
    }

    /// The tables that it drops without their files, as they were pinned.
    pub(crate) fn dropped(&self) -> Vec<(Name, Pointer)> {
        let staged = self.staged();
        let companions = staged.companions.values();
        let mut dropped = Vec::from_iter(companions.flat_map(|of| of.transaction.dropped()));
        let lives_on = |name: &Name| {
            let is_from_here = |object: &Object| match object {
                Object::Table(table) => table.origin == Some(Provenance::Named(name.clone())),
                Object::View(..) => false,
            };
            staged.objects.values().flatten().any(is_from_here)
                || staged.purged.iter().any(|table| table.name == *name)
        };
        let used = staged.names_used.iter().filter(|(name, pointer)| {
            pointer.kind == Kind::Table && staged.objects.contains_key(name) && !lives_on(name)
        });
        dropped.extend(used.map(|(name, pointer)| (name.clone(), pointer.clone())));
        dropped
    }

    /// Forgets all changes, and removes the files that were written for them.
    pub async fn rollback(&self) {
        for companion in self.take().companions.into_values() {
            companion.transaction.0.ledger.remove_all().await;
        }
        self.0.ledger.remove_all().await;
    }

    /// Ends the transaction, and returns what it had staged.
    fn take(&self) -> Staged {
        let mut staged = self.staged();
        let (retry, names_used) = (staged.retry, staged.names_used.clone());
        std::mem::replace(
            &mut staged,
            Staged {
                finished: true,
                retry,
                names_used,
                ..Staged::default()
            },
        )
    }
}

fn finished() -> Error {
    invalid!("the transaction has already ended")
}

/// The refusal of a change to a table that only takes new rows.
pub fn append_only(name: &Name) -> Error {
    invalid!("{name} is append-only (inlay.append-only), so its rows cannot be changed or removed")
}
