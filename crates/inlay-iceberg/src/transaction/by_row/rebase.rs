//! Makes a transaction's changes anew on the files that other writers have left.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::intents::{Intents, to_redo};
use super::interim::files_in;
use super::or_conflict;
use super::step::Step;
use crate::storage::Ledger;
use crate::table::Partition;
use crate::transaction::conflicts::Divergence;
use crate::{Debts, Error, FileChange, FileChanges, Result, Selector, Table, Version, Writer};

pub(super) const THREADS: usize = 2;

impl Divergence<'_> {
    /// The same changes of rows as `changes`, for the head of the branch as it is now. `None` if they fit as they are.
    ///
    /// `ours` is the table with the definition that the transaction gives it.
    pub(in crate::transaction) async fn rebase(
        &self,
        branch: &str,
        changes: &FileChanges,
        ours: &Table,
        ledger: Arc<Ledger>,
    ) -> Result<Option<FileChanges>> {
        let Some((disturbed, of_files)) = self.disturbed(branch, &changes.edited()).await? else {
            return Ok(None);
        };
        let definition = |table: &Table| {
            let of = &table.metadata;
            (
                of.current_schema_id(),
                of.last_column_id(),
                of.default_partition_spec_id(),
                of.partition_specs_iter().len(),
                of.format_version(),
            )
        };
        if definition(ours) != definition(self.now) {
            return Err(of_files);
        }
        let writer = Writer::new(ours.clone(), ledger, THREADS)?;
        let rebased = Box::pin(self.redo(branch, changes, &disturbed, &writer)).await;
        or_conflict(rebased, || of_files).map(Some)
    }

    async fn redo(
        &self,
        branch: &str,
        changes: &FileChanges,
        disturbed: &HashSet<String>,
        writer: &Writer,
    ) -> Result<FileChanges> {
        let table = self.now;
        let edited = changes.edited().into_iter();
        let edited = edited.filter(|file| disturbed.contains(file.location()));
        let partitions = edited.map(|file| table.partition_of(file));
        let partitions = partitions.collect::<Result<_>>()?;
        let steps = own_steps(self.base, branch, changes, &partitions).await?;
        let steps = to_redo(table, steps, disturbed)?;
        let intents = Intents::of(table, &steps).await?;
        let count = intents.claims.count();
        let claims = self.follow(branch, intents.claims).await?;
        if claims.count() != count {
            return Err(Error::internal("a rebase lost track of a row"));
        }
        let claims = Vec::from_iter(claims.into_files());

        // The edits go to the files as the head lists them, and only to rows that are live there.
        let partitions = claims.iter().map(|(file, _)| table.partition_of(file));
        let partitions = partitions.collect::<Result<_>>()?;
        let head = table.at(&Selector::Ref(branch.to_owned()))?;
        let files = files_in(&head, Some(&partitions)).await?;
        let live: HashMap<_, _> = files.iter().map(|file| (file.location(), file)).collect();
        let mut edits = Vec::new();
        for (file, rows) in claims {
            let astray = || Error::lost(file.location(), "a row is not where it was followed to");
            let now = *live.get(file.location()).ok_or_else(astray)?;
            let hidden = table.deleted_rows(now).await?;
            if rows.iter().any(|row| hidden.contains(row.0)) {
                return Err(astray());
            }
            edits.push((now.clone(), rows));
        }
        let may_defer = may_defer(writer.table(), changes)?;
        let redone = (writer.redo(edits, &intents.drafts, intents.additions, may_defer)).await?;

        let replaced: HashSet<_> = steps
            .iter()
            .flat_map(Step::files)
            .map(|file| file.location())
            .collect();
        let (debts, mut rebased) = (Debts::of(&redone, writer)?, changes.clone());
        rebased.retain(|change| {
            let file = change.edited().or(change.added());
            file.is_none_or(|file| !replaced.contains(file.location()))
        });
        rebased.then(redone);
        if !debts.is_empty() {
            let version = with_changes(writer.table(), branch, &rebased)?;
            rebased.then(Box::pin(debts.settle(&version, writer)).await?);
        }
        Ok(rebased)
    }
}

/// What `changes` do to the files of some partitions.
async fn own_steps(
    base: &Table,
    branch: &str,
    changes: &FileChanges,
    partitions: &HashSet<Partition>,
) -> Result<Vec<Step>> {
    let before = with_changes(base, branch, &FileChanges::default())?;
    let before = files_in(&before, Some(partitions)).await?;
    let after = files_in(&with_changes(base, branch, changes)?, Some(partitions)).await?;
    let splices = changes.files().iter().filter_map(|change| match change {
        FileChange::Spliced { old, new, rows } => Some((
            new.location().to_owned(),
            (base.name_of(old).to_owned(), rows.clone()),
        )),
        FileChange::Added(_) | FileChange::Dropped(_) | FileChange::Masked { .. } => None,
    });
    Ok(Step::between(base, &before, &after, &splices.collect()))
}

pub(super) fn with_changes(table: &Table, branch: &str, changes: &FileChanges) -> Result<Version> {
    let table = Table {
        pending: [(branch.to_owned(), Arc::new(changes.delta()))].into(),
        ..table.clone()
    };
    table.at(&Selector::Ref(branch.to_owned()))
}

/// Where only some kinds of statement may defer, the transaction's own files tell whether it had one.
fn may_defer(table: &Table, changes: &FileChanges) -> Result<bool> {
    let auto = table.settings()?.auto;
    let is_mask = |change: &FileChange| matches!(change, FileChange::Masked { .. });
    Ok(auto.update && auto.delete && auto.merge || changes.files().iter().any(is_mask))
}
