//! Makes the changes of one snapshot again, on a branch that has gone another way.
//!
//! A file that the branch still has as it was takes the snapshot's change as it is. For the others the
//! snapshot's files serve as drafts, as in a rebase. No history links the two branches row by row, so a
//! row that is not in its old place is looked for by its values, among the files that the branch has gained.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::SnapshotRef;
use roaring::RoaringTreemap;

use super::claims::Claims;
use super::intents::{Intents, to_redo};
use super::interim::{Commit, files_in};
use super::naming::{Touch, Touched};
use super::rebase::{THREADS, with_changes};
use super::step::{Step, has_same_deletes, live_rows};
use super::values::Search;
use crate::error::invalid;
use crate::storage::Ledger;
use crate::{
    Debts, Error, FileChange, FileChanges, LiveFile, Result, Selector, Table, Version, Writer,
};

/// Data files by their locations.
type Files<'a> = HashMap<&'a str, &'a Arc<LiveFile>>;

/// The changes to `head` that do to its rows what `snapshot` did to those of its parent.
pub(crate) async fn transplant(
    snapshot: &SnapshotRef,
    head: &Version,
    ledger: Arc<Ledger>,
) -> Result<FileChanges> {
    let (table, listed) = (head.table(), files_in(head, None).await?);
    let live: Files = listed.iter().map(|file| (file.location(), file)).collect();
    let steps = Commit::of(table, snapshot)?.steps().await?;
    let is_as_it_was = |old: &Arc<LiveFile>| {
        let now = live.get(old.location());
        now.is_some_and(|now| has_same_deletes(old, now) && old.inherited() == now.inherited())
    };
    let before = steps.iter().filter_map(|step| step.before.as_ref());
    let disturbed = before.filter(|old| !is_as_it_was(old));
    let disturbed: HashSet<_> = disturbed.map(|old| old.location().to_owned()).collect();

    let redone = match disturbed.is_empty() {
        true => Vec::new(),
        false => to_redo(table, steps.clone(), &disturbed)?,
    };
    let is_redone = redone.iter().flat_map(Step::files);
    let is_redone: HashSet<_> = is_redone.map(|file| file.location().to_owned()).collect();
    let mut changes = FileChanges::default();
    for step in &steps {
        if !step.files().any(|file| is_redone.contains(file.location())) {
            take_over(table, step, &live, &ledger, &mut changes).await?;
        }
    }
    if redone.is_empty() {
        return Ok(changes);
    }

    let mut intents = Intents::of(table, &redone).await?;
    // A changed row then has no sequence number, and inherits that of the new commit.
    for draft in &mut intents.drafts {
        draft.file = uncommitted(&draft.file);
    }
    let parent = snapshot.parent_snapshot_id().map(Selector::Snapshot);
    let parent = table.at(&parent.ok_or_else(|| Error::internal("a first snapshot edits"))?)?;
    let claims = locate(table, intents.claims, &parent, &live).await?;
    let claims = claims.map_err(|row| {
        invalid!(
            "snapshot {} changes the row {row}, but '{}' of {} has had another change of that row",
            snapshot.snapshot_id(),
            head.reference().unwrap_or_default(),
            table.name
        )
    })?;
    let (writer, auto) = (
        Writer::new(table.clone(), ledger, THREADS)?,
        table.settings()?.auto,
    );
    let (edits, may_defer) = (
        claims.into_files().collect(),
        auto.update && auto.delete && auto.merge,
    );
    let edited = (writer.redo(edits, &intents.drafts, intents.additions, may_defer)).await?;
    let debts = Debts::of(&edited, &writer)?;
    changes.then(edited);
    if !debts.is_empty() {
        let version = with_changes(table, head.branch()?, &changes)?;
        changes.then(Box::pin(debts.settle(&version, &writer)).await?);
    }
    Ok(changes)
}

/// Adds the changes of a step whose old file, if it has one, is still as it was.
async fn take_over(
    table: &Table,
    step: &Step,
    live: &Files<'_>,
    ledger: &Ledger,
    changes: &mut FileChanges,
) -> Result<()> {
    let old = (step.before.as_ref()).and_then(|old| Some((*live.get(old.location())?).clone()));
    let Some(after) = &step.after else {
        changes.push(FileChange::Dropped(
            old.ok_or_else(|| Error::internal("an empty step"))?,
        ));
        return Ok(());
    };
    let stays = match (old, uncommitted(after)) {
        (Some(old), _) if old.location() == after.location() => old,
        (_, new) if live.contains_key(new.location()) => {
            let (name, file) = (&table.name, new.location());
            return Err(invalid!(
                "{name} already has the file {file} of that snapshot"
            ));
        }
        (Some(old), new) => {
            let (rows, stays) = (step.mapping.clone(), new.clone());
            changes.push(FileChange::Spliced { old, new, rows });
            stays
        }
        (None, new) => {
            changes.push(FileChange::Added(new.clone()));
            new
        }
    };
    // A mask of its own hides the same rows, whichever kind of delete file did that on the other branch.
    let hidden = table.deleted_rows(after).await?.0.clone();
    if !(&table.deleted_rows(&stays).await?.0 - &hidden).is_empty() {
        let what = "publishing a snapshot that brings deleted rows back";
        return Err(Error::Unsupported(what.into()));
    }
    if hidden.len() > table.deleted_rows(&stays).await?.count() {
        let mask = table.mask(&stays, hidden, after.has_carried_rows(), ledger);
        changes.push(FileChange::masked(stays.clone(), mask.await?));
    }
    Ok(())
}

/// A file of another branch, as one that the next commit adds. Its rows keep their ids.
fn uncommitted(file: &LiveFile) -> Arc<LiveFile> {
    Arc::new(LiveFile::new(file.data.clone(), file.spec_id))
}

/// Moves claims from the files of `parent` to those that are `live`, or else names a row that is in none.
async fn locate<T: Copy>(
    table: &Table,
    claims: Claims<T>,
    parent: &Version,
    live: &Files<'_>,
) -> Result<Result<Claims<T>, String>> {
    let (mut found, mut search) = (Claims::new(), Search::across_branches(table));
    let mut sought = Vec::new();
    for (file, mut claimed) in claims.into_files() {
        if let Some(&now) = live.get(file.location()) {
            let hidden = table.deleted_rows(now).await?;
            let in_place = claimed.extract_if(.., |row| !hidden.contains(row.0));
            found.add(now, Vec::from_iter(in_place));
        }
        if !claimed.is_empty() {
            let (intents, number) = (HashMap::<_, _>::from_iter(claimed), sought.len());
            let rows = RoaringTreemap::from_iter(intents.keys());
            search
                .want(&file, &rows, |row| (number, row, intents[&row]))
                .await?;
            sought.push(file);
        }
    }

    let partitions = sought.iter().map(|file| table.partition_of(file));
    let partitions = partitions.collect::<Result<HashSet<_>>>()?;
    let old = files_in(parent, None).await?;
    let old: HashSet<_> = old.iter().map(|file| file.location()).collect();
    let mut gained = Vec::from_iter(live.values().filter(|file| !old.contains(file.location())));
    gained.sort_by_key(|file| (file.sequence_number(), file.location()));
    for file in gained {
        let (spec_id, values) = table.partition_of(file)?;
        if (partitions.iter()).any(|own| own.0 != spec_id || own.1 == values) {
            let rows = search.look_in(file, &live_rows(table, file).await?).await?;
            found.add(file, rows.into_iter().map(|(row, note)| (row, note.2)));
        }
    }
    let Some((number, position)) = search.missing().map(|(number, row, _)| (number, row)).min()
    else {
        return Ok(Ok(found));
    };
    let (file, how) = (&sought[number], Touch::Left);
    Touched {
        file,
        position,
        how,
    }
    .name(table)
    .await
    .map(Err)
}
