//! The one commit loop: load, check, write, swap.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use iceberg::spec::Summary;

use super::attempt::{Attempt, Drafts};
use super::footing::Footing;
use super::{Object, Staged, Transaction, finished};
use crate::catalog::{Edit, Kind};
use crate::index::Upkeep;
use crate::storage::Ledger;
use crate::{Error, ErrorCause, Result, Table, View};

const CONCURRENT_WRITES: usize = 16;

/// A catalog that reports this many conflicts in a row, with no commit between, will not stop.
const MOST_CONFLICTS_WITHOUT_CAUSE: u32 = 8;

impl Transaction {
    /// Applies all changes in one transaction of the catalog, or none.
    ///
    /// A commit that others got ahead of is tried again, unless their changes conflict. Once the
    /// keys for any indexes are read, it runs to its end, even if the caller is cancelled.
    pub async fn commit(&self) -> Result<()> {
        Box::pin(self.commit_with_companions()).await
    }

    /// Also returns the summaries of the new snapshots.
    pub(crate) async fn commit_snapshots(&self) -> Result<Vec<Summary>> {
        let (transaction, staged) = (self.clone(), self.take());
        if staged.finished {
            return Err(finished());
        }
        let mut upkeep = Upkeep::new(self.ledger(), staged.index_memory);
        // This can take long, so it comes before the race for the catalog and can be cancelled.
        let built = build_indexes(&staged, &mut upkeep).await;
        let commit = self.0.warehouse.commits.detach(async move {
            let outcome = match built {
                Ok(()) => Box::pin(transaction.commit_staged(&staged, &mut upkeep)).await,
                Err(error) => Err(error),
            };
            // What is still listed is in no snapshot: a later statement replaced it, or all failed.
            transaction.0.ledger.remove_all().await;
            match outcome {
                Err(error) if error.is_lost() => Err(Box::pin(transaction.expiry_conflict())
                    .await
                    .unwrap_or(error)),
                other => other,
            }
        });
        commit?.await?
    }

    async fn commit_staged(&self, staged: &Staged, upkeep: &mut Upkeep) -> Result<Vec<Summary>> {
        let (catalog, started) = (&self.0.warehouse.catalog, Instant::now());
        if staged.objects.is_empty() && staged.namespaces.is_empty() {
            if !staged.assignments.is_empty() {
                let (now, mut footing) = (catalog.glance().await?, Footing::default());
                self.check_assignments(&mut footing, staged, &*now).await?;
            }
            return Ok(Vec::new());
        }
        let (mut drafts, mut last_seen, mut without_cause) = (Drafts::new(self.ledger()), None, 0);
        loop {
            let mut attempt = Attempt::new(drafts);
            self.prepare(&mut attempt, staged, &*catalog.glance().await?, upkeep)
                .await?;
            let Some(lost) = self.publish(&attempt).await? else {
                self.0.warehouse.warnings().note(attempt.commits());
                self.clean_up(attempt.old_metadata, attempt.purged).await;
                return Ok(attempt.summaries);
            };
            let seen = Some(Vec::from_iter(
                attempt.change.swaps.into_values().map(|swap| swap.from),
            ));
            without_cause = if seen == last_seen {
                without_cause + 1
            } else {
                0
            };
            if without_cause == MOST_CONFLICTS_WITHOUT_CAUSE {
                return Err(Error::Catalog(ErrorCause::Outage, lost.into()));
            }
            (drafts, last_seen) = (attempt.drafts, seen);
            drafts.tries += 1;
            let wait = staged
                .retry
                .unwrap_or_default()
                .wait(drafts.tries, started.elapsed());
            // New manifests make a try slow. The next one is quick, but only while they are current.
            let most = if attempt.new_manifests.is_empty() {
                Duration::MAX
            } else {
                Duration::ZERO
            };
            tokio::time::sleep(wait.ok_or(lost)?.min(most)).await;
        }
    }

    /// Writes an attempt's files and swaps the pointers. Returns the conflict if it lost the race.
    async fn publish(&self, attempt: &Attempt) -> Result<Option<Error>> {
        let (io, catalog) = (&self.0.warehouse.io, &self.0.warehouse.catalog);
        let own_files = Ledger::new(io.clone());
        attempt
            .files
            .iter()
            .for_each(|(file, _)| own_files.add(file));
        attempt
            .new_manifests
            .iter()
            .for_each(|(file, _)| self.0.ledger.add(file));
        let writes = futures::stream::iter([&attempt.new_manifests[..], &attempt.files].concat());
        let writes = writes.map(async |(location, bytes)| io.write(&location, bytes).await);
        let written: Vec<_> = writes.buffer_unordered(CONCURRENT_WRITES).collect().await;
        if let Some(failure) = written.into_iter().find_map(Result::err) {
            own_files.remove_all().await;
            return Err(failure);
        }

        // From here the files may be live. They leave the ledgers until it is certain that they are not.
        let (shared, own) = (
            self.0.ledger.keep(|file| attempt.needs.contains(file)),
            own_files.keep(|_| true),
        );
        let refused = match catalog.commit(&attempt.change).await {
            Ok(()) => return Ok(None),
            Err(Error::Unknown(_)) if self.lands_in_time(attempt).await => {
                return Ok(None);
            }
            Err(unknown @ Error::Unknown(_)) => return Err(unknown),
            // A proxy that sends a request twice passes on the conflict of the second with the first.
            Err(Error::Conflict(cause)) if !catalog.abilities().is_transactional => {
                match self.landed(attempt).await {
                    Ok(true) => return Ok(None),
                    Ok(false) => Error::Conflict(cause),
                    Err(error) => return Err(Error::Unknown(format!("{cause}, and then {error}"))),
                }
            }
            Err(refused) => refused,
        };
        shared.iter().for_each(|file| self.0.ledger.add(file));
        own.iter().for_each(|file| own_files.add(file));
        own_files.remove_all().await;
        match refused {
            Error::Conflict(_) => Ok(Some(refused)),
            _ => Err(refused),
        }
    }

    /// Keeps looking for a commit whose reply was lost. It may still be on its way.
    async fn lands_in_time(&self, attempt: &Attempt) -> bool {
        let (started, mut looks) = (Instant::now(), 0);
        while !self.landed(attempt).await.unwrap_or(false)
            && !self.is_as_defined(attempt).await.unwrap_or(false)
        {
            looks += 1;
            match attempt
                .status_check
                .and_then(|limits| limits.wait(looks, started.elapsed()))
            {
                Some(wait) => tokio::time::sleep(wait).await,
                None => return false,
            }
        }
        true
    }

    /// A commit to a service that makes no snapshot leaves no mark of its own. It is done if all that
    /// it defines is as it wanted.
    async fn is_as_defined(&self, attempt: &Attempt) -> Result<bool> {
        let (io, catalog) = (&self.0.warehouse.io, &self.0.warehouse.catalog);
        if !catalog.abilities().is_service || !attempt.drafts.snapshot_ids.is_empty() {
            return Ok(false);
        }
        let (now, mut is_proven) = (catalog.state().await?, false);
        for (name, swap) in attempt
            .change
            .swaps
            .iter()
            .filter(|(_, swap)| swap.edit.is_some())
        {
            is_proven = match (
                now.pointer(name).await?,
                &swap.edit,
                attempt.tables.get(name),
            ) {
                (Some(pointer), Some(Edit::View(ours)), _) if pointer.kind == Kind::View => {
                    let found = View::load(io, &pointer).await?.metadata;
                    found.current_version().representations()
                        == ours.current_version().representations()
                        && found.current_schema().as_struct() == ours.current_schema().as_struct()
                }
                (Some(pointer), _, Some(ours)) if pointer.kind == Kind::Table => {
                    Table::load(io, name.clone(), &pointer)
                        .await?
                        .is_defined_like(ours)
                }
                _ => false,
            };
            if !is_proven {
                break;
            }
        }
        Ok(is_proven)
    }

    /// Finding a snapshot or a metadata file of our own proves the commit. Not finding one proves nothing.
    async fn landed(&self, attempt: &Attempt) -> Result<bool> {
        let ours: HashSet<_> = attempt.files.iter().map(|(location, _)| location).collect();
        let now = self.0.warehouse.catalog.state().await?;
        for (name, swap) in attempt
            .change
            .swaps
            .iter()
            .filter(|(_, swap)| swap.edit.is_some())
        {
            let Some(pointer) = now.pointer(name).await? else {
                continue;
            };
            if ours.contains(&pointer.location) {
                return Ok(true);
            }
            if pointer.kind == Kind::Table {
                let metadata = Table::load(&self.0.warehouse.io, name.clone(), &pointer)
                    .await?
                    .metadata;
                let created = iceberg::TableUpdate::AssignUuid {
                    uuid: metadata.uuid(),
                };
                let is_ours = |id: &i64| metadata.snapshot_by_id(*id).is_some();
                if attempt.drafts.snapshot_ids.values().any(is_ours)
                    || metadata
                        .metadata_log()
                        .iter()
                        .any(|earlier| ours.contains(&earlier.metadata_file))
                    || matches!(&swap.edit, Some(Edit::Table(_, updates)) if swap.origin.is_none() && updates.contains(&created))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The commit stands whatever happens here, so a failure is only a warning.
    async fn clean_up(&self, old_metadata: Vec<String>, purged: Vec<Table>) {
        let warehouse = &self.0.warehouse;
        if let (_, Err(error)) = warehouse.io.remove(old_metadata).await {
            warehouse
                .io
                .warnings
                .warn(format!("cannot remove an old metadata file: {error}"));
        }
        for table in purged
            .into_iter()
            .filter(|_| !warehouse.abilities().owns_files)
        {
            if let Err(error) = Box::pin(warehouse.delete_files_of(&table)).await {
                warehouse.io.warnings.warn(format!(
                    "{} is dropped, but files of it stay in {}: {error}",
                    table.name,
                    table.metadata.location()
                ));
            }
        }
    }
}

async fn build_indexes(staged: &Staged, upkeep: &mut Upkeep) -> Result<()> {
    for object in staged.objects.values() {
        if let Some(Object::Table(staged)) = object {
            for (branch, changes) in &staged.changes {
                upkeep.states(&staged.table, branch, changes).await?;
            }
        }
    }
    Ok(())
}
