//! Publishes one snapshot of another branch on the main branch.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{Operation, SnapshotRef};

use super::{Alteration, RefChange};
use crate::catalog::Name;
use crate::error::invalid;
use crate::table::REDEFINED;
use crate::table::summary::{PUBLISHED_AS, SOURCE, STAGED_AS, entry};
use crate::transaction::transplant;
use crate::{
    FileChange, FileChanges, Isolation, LiveFile, MAIN, Result, RowCounts, Table, Transaction,
    Version,
};

impl Transaction {
    /// Stages what a snapshot did to its parent, as a change of the main branch.
    ///
    /// The main branch simply moves to a snapshot whose parent is its head.
    pub async fn cherrypick(&self, name: &Name, snapshot_id: i64) -> Result<()> {
        let table = self.table(name).await?;
        let (picked, head) = (table.find_snapshot(snapshot_id)?, table.current());
        if picked.parent_snapshot_id() == table.metadata.current_snapshot_id() {
            let change = Alteration::Ref(RefChange::SetCurrent(snapshot_id));
            return self.alter(name, change).await.map(drop);
        }
        check_unpublished(&table, picked)?;
        check_same_table(&table, picked)?;
        super::key::check_fits(&table, snapshot_id).await?;

        let mut changes = match picked.summary().operation {
            Operation::Append => appended(&table, picked).await?,
            // It moved rows between the files of its own branch, and changed none.
            Operation::Replace => FileChanges::default(),
            Operation::Overwrite | Operation::Delete => {
                check_row_change(&table, picked)?;
                Box::pin(transplant(picked, &head, self.ledger())).await?
            }
        };
        let count = |what| entry(picked, what).and_then(|text| text.parse().ok());
        changes.rows = RowCounts {
            inserted: count("inlay.rows-inserted")
                .or(count("added-records"))
                .unwrap_or(0),
            updated: count("inlay.rows-updated").unwrap_or(0),
            deleted: count("inlay.rows-deleted")
                .or(count("deleted-records"))
                .unwrap_or(0),
        };
        changes.mark = new_mark(&table, picked)?;
        changes.notes.insert(SOURCE.into(), snapshot_id.to_string());
        (changes.notes)
            .extend(entry(picked, STAGED_AS).map(|id| (PUBLISHED_AS.into(), id.clone())));
        self.pick_loads(picked, &head).await?;
        self.change_files(&head, changes, Isolation::Snapshot).await
    }

    /// Has the main branch remember the files that a snapshot loaded, so that none is loaded twice.
    async fn pick_loads(&self, picked: &SnapshotRef, head: &Version) -> Result<()> {
        let (table, id) = (head.table(), picked.snapshot_id());
        let Some(kept) = table.kept_part_list()? else {
            return Ok(());
        };
        let files_at = async |snapshot: Option<i64>| match table.part_list_at(&kept, snapshot)? {
            Some(list) => table.files_in(&list).await,
            None => {
                Err(table.unknown_loads(format_args!("the history of snapshot {id} is expired")))
            }
        };
        let (mut loaded, on_main) = (files_at(Some(id)).await?, self.loaded_files(head).await?);
        let parent = picked.parent_snapshot_id();
        // Without the parent, its files cannot be told from those of the main branch.
        let (before, may_forget) =
            match parent.is_some_and(|id| table.metadata.snapshot_by_id(id).is_none()) {
                true => (on_main.clone(), false),
                false => (files_at(parent).await?, true),
            };
        let forgets = may_forget && before.keys().any(|file| !loaded.contains_key(file));
        loaded.retain(|file, state| forgets || before.get(file) != Some(&*state));
        if forgets {
            self.forget_loads(head).await?;
        } else if let Some(file) = loaded
            .keys()
            .find(|file| on_main.get(*file) == loaded.get(*file))
        {
            return Err(invalid!(
                "snapshot {id} loaded {file}, but the main branch of {} has loaded that too",
                table.name
            ));
        }
        match loaded.is_empty() {
            true => Ok(()),
            false => self.record_loaded(head, loaded).await,
        }
    }
}

/// A second pick would double the snapshot's new rows.
fn check_unpublished(table: &Table, picked: &SnapshotRef) -> Result<()> {
    let (name, id) = (&table.name, picked.snapshot_id());
    match table.published_as(id) {
        Some(own) if own == id => {
            return Err(invalid!(
                "snapshot {id} is already on the main branch of {name}"
            ));
        }
        Some(other) => {
            return Err(invalid!(
                "snapshot {id} is already published on the main branch of {name}, as snapshot {other}"
            ));
        }
        None => {}
    }
    let oldest = table.ancestors(table.metadata.current_snapshot_id()).last();
    let Some((oldest, expired)) = oldest.and_then(|one| Some((one, one.parent_snapshot_id()?)))
    else {
        return Ok(());
    };
    let mut before_it = table.ancestors(Some(id));
    match oldest.timestamp_ms() < picked.timestamp_ms()
        || before_it.any(|one| one.parent_snapshot_id() == Some(expired))
    {
        true => Ok(()),
        false => Err(invalid!(
            "cannot tell whether snapshot {id} is published already, since the history of the main branch \
             of {name} is expired past its time; copy its rows with INSERT or MERGE"
        )),
    }
}

/// After a CREATE OR REPLACE on one side, the files of the other need not have any of the table's columns.
fn check_same_table(table: &Table, picked: &SnapshotRef) -> Result<()> {
    let [ours, theirs] = [
        table.metadata.current_snapshot_id(),
        Some(picked.snapshot_id()),
    ]
    .map(|head| Vec::from_iter(table.ancestors(head)));
    let is_only_in = |these: &[&SnapshotRef], those: &[&SnapshotRef]| {
        let ids = those
            .iter()
            .flat_map(|one| [Some(one.snapshot_id()), one.parent_snapshot_id()]);
        let ids: HashSet<_> = ids.flatten().collect();
        let mut own = these
            .iter()
            .take_while(|one| !ids.contains(&one.snapshot_id()));
        own.any(|one| entry(one, REDEFINED).is_some())
    };
    match is_only_in(&ours, &theirs) || is_only_in(&theirs, &ours) {
        true => Err(invalid!(
            "{} was replaced between snapshot {} and the head of its main branch",
            table.name,
            picked.snapshot_id()
        )),
        false => Ok(()),
    }
}

fn check_row_change(table: &Table, picked: &SnapshotRef) -> Result<()> {
    let (name, id) = (&table.name, picked.snapshot_id());
    let parent = picked.parent_snapshot_id();
    if let Some(parent) = parent.filter(|&id| table.metadata.snapshot_by_id(id).is_none()) {
        return Err(invalid!(
            "cannot tell which rows snapshot {id} of {name} changed, since its parent {parent} is expired"
        ));
    }
    match table.has_lineage() && picked.first_row_id().is_none() {
        true => Err(invalid!(
            "snapshot {id} changed rows before {name} was upgraded to format 3, so they have no ids"
        )),
        false => Ok(()),
    }
}

/// The files of an append. Its own manifests tell them, so its parent may be expired.
async fn appended(table: &Table, picked: &SnapshotRef) -> Result<FileChanges> {
    let (id, mut changes) = (picked.snapshot_id(), FileChanges::default());
    let mut manifests = (*table.manifests(Some(picked)).await?).clone();
    manifests.retain(|manifest| manifest.added_snapshot_id == id);
    let mut files = table.read_manifests(manifests).await?;
    files.retain(|file| {
        file.entry
            .as_ref()
            .is_some_and(|entry| entry.snapshot_id == id)
    });
    let live = table.current().files_of_any_format(None).await?.files;
    let live: HashSet<_> = live.iter().map(|file| file.location()).collect();
    for file in files {
        let (name, location) = (&table.name, file.location());
        if !file.is_data() {
            return Err(invalid!(
                "snapshot {id} of {name} is an append, but adds the delete file {location}"
            ));
        }
        if live.contains(location) {
            return Err(invalid!(
                "{name} already has the file {location} of snapshot {id}"
            ));
        }
        changes.push(FileChange::Added(Arc::new(LiveFile::new(
            file.data.clone(),
            file.spec_id,
        ))));
    }
    Ok(changes)
}

/// The mark of a snapshot that applied change events. The main branch must have had the same events before.
fn new_mark(table: &Table, picked: &SnapshotRef) -> Result<Option<String>> {
    let [before, after] = [picked.parent_snapshot_id(), Some(picked.snapshot_id())];
    let [before, after, on_main] = [
        table.mark_at(before),
        table.mark_at(after),
        table.mark_on(MAIN),
    ];
    match after {
        _ if after == before || after == on_main => Ok(None),
        Some(mark) if before == on_main => Ok(Some(mark.to_owned())),
        _ => Err(invalid!(
            "snapshot {} applied change events after other ones than the main branch of {} has had; \
             apply them there again",
            picked.snapshot_id(),
            table.name
        )),
    }
}
