//! The one commit loop: load, check, write, swap.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Instant;

use bytes::Bytes;
use futures::StreamExt;
use iceberg::TableUpdate;
use uuid::Uuid;

use super::conflicts::Divergence;
use super::snapshot::add_snapshot;
use super::{Object, Staged, StagedTable, Transaction, finished};
use crate::catalog::{CatalogChange, CatalogState, Kind, Name, Pointer, Swap};
use crate::index::Upkeep;
use crate::storage::Ledger;
use crate::table::REDEFINED;
use crate::{Error, Isolation, Result, Table};

const CONCURRENT_WRITES: usize = 16;

/// One try at a commit, against one state of the catalog.
#[derive(Default)]
pub(super) struct Attempt {
    change: CatalogChange,
    /// The metadata files and manifests that it needs.
    files: Vec<(String, Bytes)>,
    /// The files of the transaction's ledger that it needs.
    needs: HashSet<String>,
}

impl Attempt {
    pub(super) fn write(&mut self, location: &str, bytes: Bytes) {
        self.files.push((location.to_owned(), bytes));
    }

    fn write_json(&mut self, location: &str, metadata: &impl serde::Serialize) -> Result<()> {
        self.write(
            location,
            serde_json::to_vec(metadata)
                .map_err(|e| Error::Internal(e.into()))?
                .into(),
        );
        Ok(())
    }
}

impl Transaction {
    /// Applies all changes in one transaction of the catalog, or none.
    ///
    /// A commit that others got ahead of is tried again, unless their changes conflict. Once the
    /// keys for any indexes are read, it runs to its end, even if the caller is cancelled.
    pub async fn commit(&self) -> Result<()> {
        let (transaction, staged) = (self.clone(), self.take());
        if staged.finished {
            return Err(finished());
        }
        let mut upkeep = Upkeep::new(self.ledger(), staged.index_memory);
        // This can take long, so it comes before the race for the catalog and can be cancelled.
        let built = build_indexes(&staged, &mut upkeep).await;
        let commit = self.0.warehouse.io.detach(async move {
            let outcome = match built {
                Ok(()) => transaction.commit_staged(&staged, &mut upkeep).await,
                failed => failed,
            };
            // What is still listed is in no snapshot: a later statement replaced it, or all failed.
            transaction.0.ledger.remove_all().await;
            outcome
        });
        commit
            .ok_or_else(|| Error::Internal("there is no Tokio runtime".into()))?
            .await?
    }

    async fn commit_staged(&self, staged: &Staged, upkeep: &mut Upkeep) -> Result<()> {
        if staged.objects.is_empty() && staged.namespaces.is_empty() {
            return Ok(());
        }
        let (catalog, started) = (&self.0.warehouse.catalog, Instant::now());
        let mut failures = 0;
        loop {
            let attempt = self
                .prepare(staged, &catalog.state().await?, upkeep)
                .await?;
            let Some(lost) = self.publish(&attempt).await? else {
                return Ok(());
            };
            failures += 1;
            match staged
                .retry
                .unwrap_or_default()
                .wait(failures, started.elapsed())
            {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return Err(lost),
            }
        }
    }

    /// Writes an attempt's files and swaps the pointers. Returns the conflict if it lost the race.
    async fn publish(&self, attempt: &Attempt) -> Result<Option<Error>> {
        let io = &self.0.warehouse.io;
        let metadata_files = Ledger::new(io.clone());
        let writes = futures::stream::iter(attempt.files.clone()).map(async |(location, bytes)| {
            metadata_files.add(&location);
            io.write(&location, bytes).await
        });
        let written: Vec<_> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
        if let Some(failure) = written.into_iter().find_map(Result::err) {
            metadata_files.remove_all().await;
            return Err(failure);
        }

        // From here the files may be live. They leave the ledgers until it is certain that they are not.
        let (data, metadata) = (
            self.0.ledger.keep(|file| attempt.needs.contains(file)),
            metadata_files.keep(|_| true),
        );
        match self.0.warehouse.catalog.commit(&attempt.change).await {
            Ok(()) => Ok(None),
            Err(Error::Unknown(_)) if self.landed(attempt).await.unwrap_or(false) => Ok(None),
            Err(unknown @ Error::Unknown(_)) => Err(unknown),
            Err(refused) => {
                data.iter().for_each(|file| self.0.ledger.add(file));
                metadata.iter().for_each(|file| metadata_files.add(file));
                metadata_files.remove_all().await;
                if matches!(refused, Error::Conflict(_)) {
                    Ok(Some(refused))
                } else {
                    Err(refused)
                }
            }
        }
    }

    /// Finding a metadata file of our own proves the commit. Not finding one proves nothing.
    async fn landed(&self, attempt: &Attempt) -> Result<bool> {
        let ours: HashSet<_> = attempt.files.iter().map(|(location, _)| location).collect();
        let now = self.0.warehouse.catalog.state().await?;
        for (name, pointer) in attempt
            .change
            .swaps
            .keys()
            .filter_map(|name| now.pointers.get_key_value(name))
        {
            if ours.contains(&pointer.location) {
                return Ok(true);
            }
            if pointer.kind == Kind::Table {
                let metadata = self.load(name, pointer).await?.metadata;
                if metadata
                    .metadata_log()
                    .iter()
                    .any(|earlier| ours.contains(&earlier.metadata_file))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    async fn load(&self, name: &Name, pointer: &Pointer) -> Result<Table> {
        Table::load(&self.0.warehouse.io, name.clone(), &pointer.location).await
    }

    /// Checks the transaction against the catalog as it is `now`, and works out what to write.
    async fn prepare(
        &self,
        staged: &Staged,
        now: &CatalogState,
        upkeep: &mut Upkeep,
    ) -> Result<Attempt> {
        let mut attempt = Attempt::default();
        let serializable = staged.isolation != Some(Isolation::Snapshot);
        let used = staged.names_used.iter().filter(|_| serializable);
        let mut moved = BTreeMap::new();
        for name in staged.objects.keys().chain(used).collect::<BTreeSet<_>>() {
            let pointer = now.pointers.get(name).cloned();
            attempt.change.swaps.insert(
                name.clone(),
                Swap {
                    from: pointer.clone(),
                    to: pointer,
                },
            );
            if let Some((base, now)) = self.check_identity(name, now).await? {
                let reads: Vec<_> = staged
                    .reads
                    .iter()
                    .filter(|read| read.name == *name)
                    .collect();
                if serializable && !reads.is_empty() {
                    Divergence {
                        base: &base,
                        now: &now,
                    }
                    .check_reads(&reads)
                    .await?;
                }
                moved.insert(name, now);
            }
        }
        for (name, object) in &staged.objects {
            let to = match object {
                None => None,
                Some(Object::Table(table)) => {
                    let now = table.base.as_ref().and_then(|base| moved.get(&base.name));
                    Some(Pointer {
                        kind: Kind::Table,
                        location: next_metadata(&mut attempt, upkeep, table, now).await?,
                    })
                }
                Some(Object::View(view)) => {
                    let (folder, version) =
                        (view.metadata.location(), view.metadata.current_version_id());
                    let new = format!(
                        "{folder}/metadata/{version:05}-{}.metadata.json",
                        Uuid::now_v7()
                    );
                    if view.loaded_from.is_none() {
                        attempt.write_json(&new, &*view.metadata)?;
                    }
                    Some(Pointer {
                        kind: Kind::View,
                        location: view.loaded_from.clone().unwrap_or(new),
                    })
                }
            };
            attempt.change.swaps.insert(
                name.clone(),
                Swap {
                    from: now.pointers.get(name).cloned(),
                    to,
                },
            );
        }
        self.prepare_namespaces(staged, now, &mut attempt.change)?;
        Ok(attempt)
    }

    /// Checks that a name stands for the same thing as before. If that is a table which has had
    /// commits since, returns it as it was and as it is.
    async fn check_identity(
        &self,
        name: &Name,
        now: &CatalogState,
    ) -> Result<Option<(Table, Table)>> {
        let theirs = match (self.0.base.pointers.get(name), now.pointers.get(name)) {
            (was, is) if was == is => return Ok(None),
            (None, _) => "created it",
            (_, None) => "dropped or renamed it",
            (Some(was), Some(is)) if (was.kind, is.kind) == (Kind::Table, Kind::Table) => {
                let (was, is) = (self.load(name, was).await?, self.load(name, is).await?);
                if was.metadata.uuid() == is.metadata.uuid() {
                    return Ok(Some((was, is)));
                }
                "put another table in its place"
            }
            _ => "replaced it",
        };
        Err(Error::Conflict(format!(
            "this transaction used the name {name}, but another writer {theirs}"
        )))
    }

    fn prepare_namespaces(
        &self,
        staged: &Staged,
        now: &CatalogState,
        change: &mut CatalogChange,
    ) -> Result<()> {
        let conflict = |namespace: &str, ours: &str, theirs: &str| {
            Err(Error::Conflict(format!(
                "this transaction {ours} the schema {namespace}, but another writer {theirs}"
            )))
        };
        for (namespace, &exists) in &staged.namespaces {
            match (self.0.base.namespaces.contains(namespace), exists) {
                (false, true) if now.namespaces.contains(namespace) => {
                    return conflict(namespace, "created", "did too");
                }
                (false, true) => change.create_namespaces.insert(namespace.clone()),
                (true, false) => change.drop_namespaces.insert(namespace.clone()),
                _ => false,
            };
        }
        let created = change
            .swaps
            .iter()
            .filter(|(_, swap)| swap.to.is_some())
            .map(|(name, _)| name);
        for Name { namespace, .. } in created.chain(
            now.pointers
                .keys()
                .filter(|name| !change.swaps.contains_key(name)),
        ) {
            if change.drop_namespaces.contains(namespace) {
                return conflict(namespace, "dropped", "put a table or a view in it");
            }
            if !now.namespaces.contains(namespace) && !change.create_namespaces.contains(namespace)
            {
                return conflict(namespace, "wrote to", "dropped it");
            }
        }
        Ok(())
    }
}

async fn build_indexes(staged: &Staged, upkeep: &mut Upkeep) -> Result<()> {
    for object in staged.objects.values() {
        if let Some(Object::Table(staged)) = object {
            for (branch, changes) in &staged.table.pending {
                upkeep.states(&staged.table, branch, changes).await?;
            }
        }
    }
    Ok(())
}

/// Returns the metadata file that a table's name is to point to. `moved` is the table as it is
/// now, if others have committed to it.
async fn next_metadata(
    attempt: &mut Attempt,
    upkeep: &mut Upkeep,
    staged: &StagedTable,
    moved: Option<&Table>,
) -> Result<String> {
    if let (Some(base), Some(now)) = (&staged.base, moved) {
        Divergence { base, now }.check_write(staged).await?;
    }
    let (current, mut updates) = match moved.or(staged.base.as_ref()) {
        Some(current) => (current, staged.updates.clone()),
        None => (&staged.table, Vec::new()),
    };
    let pending: Vec<_> = staged
        .table
        .pending
        .iter()
        // An index of a table that has no snapshot needs none either.
        .filter(|(branch, changes)| {
            changes.has_files() || !changes.is_empty() && current.refs.contains_key(*branch)
        })
        .collect();
    if let Some(unchanged) = current
        .loaded_from
        .clone()
        .filter(|_| updates.is_empty() && pending.is_empty())
    {
        return Ok(unchanged);
    }

    let altered = if updates.is_empty() {
        current
    } else {
        &current.updated(&updates, None)?
    };
    for (sequence_number, (branch, changes)) in
        (altered.metadata.next_sequence_number()..).zip(pending)
    {
        // Only the last head of a branch goes into the history, never one in between.
        updates.retain(|update| !matches!(update, TableUpdate::SetSnapshotRef { ref_name, .. } if ref_name == branch));
        attempt.needs.extend(changes.added.keys().cloned());
        let mut notes =
            HashMap::from_iter(staged.exclusive.then(|| (REDEFINED.into(), "true".into())));
        for state in upkeep.states(altered, branch, changes).await? {
            attempt.write(&state.location, state.bytes);
            attempt.needs.extend(state.needs);
            notes.insert(state.name, state.location);
        }
        updates
            .extend(add_snapshot(attempt, altered, branch, changes, sequence_number, notes).await?);
    }
    if current.metadata.uuid().is_nil() {
        updates.push(TableUpdate::AssignUuid {
            uuid: Uuid::now_v7(),
        });
    }
    let next = current.updated(&updates, current.loaded_from.clone())?;
    let (location, bytes) = next.metadata_file(current.loaded_from.as_deref())?;
    attempt.write(&location, bytes);
    Ok(location)
}
