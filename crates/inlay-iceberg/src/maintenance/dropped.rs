//! Finds and deletes the files of tables that were dropped without them.
//!
//! A folder that no name leads to may as well be a table of another catalog, or one that is being
//! created. So a drop leaves a *note* in the folder, `_inlay/dropped-UUID.json`, with the table's UUID.
//! Version 1 has the fields of [`Note`]. A folder without a note is listed, but only purged if it is named.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::orphans::{may_be_of_table, role_of};
use super::outline::Outline;
use super::reach::{CONCURRENT_READS, IfLost, Reach, Role};
use crate::catalog::{Kind, Name, Pointer};
use crate::error::invalid;
use crate::storage::{Io, StoredFile, location};
use crate::table::metadata::{is_metadata, version_of};
use crate::{Error, Result, Table, Transaction, Warehouse, json};

const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Note {
    version: u32,
    table_uuid: Uuid,
    namespace: String,
    name: String,
    /// The name of its last metadata file.
    metadata_file: String,
    dropped_ms: i64,
}

/// The files of a table that is in no catalog, as far as that can be told.
#[derive(Debug)]
#[non_exhaustive]
pub struct DroppedTable {
    /// Its last name, if Inlay noted its drop.
    pub name: Option<Name>,
    /// When that was, in milliseconds since 1970.
    pub dropped_ms: Option<i64>,
    /// Its folder.
    pub location: String,
    /// The number of files in there.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// When the latest of them was written.
    pub written: SystemTime,
    /// Why it may be in use all the same.
    pub doubt: Option<&'static str>,
    /// Why its properties forbid a purge.
    pub refusal: Option<&'static str>,
    uuid: Uuid,
    /// Absent if an earlier purge got as far as its metadata.
    table: Option<Table>,
}

/// A table that a catalog has.
struct Named {
    name: Name,
    /// The folder above its metadata file, in its normal form.
    home: String,
    metadata_file: String,
    outline: Result<Arc<Outline>>,
}

pub(super) fn is_drop_note(file: &str) -> bool {
    let (folder, name) = location::split(file);
    folder.ends_with("/_inlay") && name.starts_with("dropped-") && name.ends_with(".json")
}

fn note_in(folder: &str, table: Uuid) -> String {
    format!(
        "{}/_inlay/dropped-{table}.json",
        folder.trim_end_matches('/')
    )
}

/// The folder of the table that has this file in `metadata` or `_inlay`.
fn home_of(file: &str) -> &str {
    location::split(location::split(file).0).0
}

impl Table {
    /// Removes the note of an earlier drop, since it is entering a catalog again.
    pub async fn forget_drop(&self) -> Result<()> {
        let (storage, note) = (
            self.io.storage(),
            note_in(self.metadata.location(), self.metadata.uuid()),
        );
        // Whoever registers a table need not have the right to delete its files.
        match storage.read(&note).await {
            Ok(_) => storage.delete(&note).await,
            Err(_) => Ok(()),
        }
    }
}

impl Transaction {
    /// Leaves the note of a committed drop, if the table is where [`Transaction::dropped_tables`] looks.
    pub(super) async fn note_drop(&self, name: Name, pointer: &Pointer) {
        let io = &self.warehouse().io;
        let Ok(table) = Table::load(io, name.clone(), pointer).await else {
            return;
        };
        let (folder, places) = (
            table.metadata.location(),
            self.warehouse().places(self.folder_of(&name.namespace)),
        );
        let is_here = (places.iter())
            .any(|place| location::is_within(&location::normal(folder), &location::normal(place)));
        if !is_here || table.for_clean_up().is_err() {
            return;
        }
        let note = Note {
            version: VERSION,
            table_uuid: table.metadata.uuid(),
            namespace: name.namespace.clone(),
            name: name.name.clone(),
            metadata_file: location::split(&pointer.location).1.to_owned(),
            dropped_ms: chrono::Utc::now().timestamp_millis(),
        };
        let write = async {
            table.forget_drop().await?;
            io.write(
                &note_in(folder, note.table_uuid),
                json::to_text(&note)?.into(),
            )
            .await
        };
        if let Err(error) = write.await {
            (io.warnings).warn(format!(
                "{name} is dropped, but its folder has no note of that: {error}"
            ));
        }
    }

    /// The tables in the warehouse's folders that no name leads to, by their locations.
    pub async fn dropped_tables(&self) -> Result<Vec<DroppedTable>> {
        let (warehouse, io) = (self.warehouse(), &self.warehouse().io);
        let namespaces = self.namespaces(true)?;
        let places = warehouse.places(namespaces.iter().filter_map(|name| self.folder_of(name)));
        if places.is_empty() {
            return Err(invalid!(
                "dropped tables are looked for in the warehouse's folder; open the catalog with that folder or URL"
            ));
        }
        // The listing comes first, so that a table which was created during it counts as live.
        let mut stored = BTreeMap::new();
        for place in &places {
            let files = io.storage().list(place).await?;
            stored.extend(files.into_iter().map(|file| (file.location.clone(), file)));
        }
        let live = warehouse.named_tables().await?;
        let uuids: HashSet<_> = live
            .iter()
            .filter_map(|of| Some(of.outline.as_ref().ok()?.table_uuid))
            .collect();
        let is_telling = |file: &&String| {
            is_drop_note(file)
                || is_metadata(file) && location::split(file).0.ends_with("/metadata")
        };
        let folders: BTreeSet<_> = stored
            .keys()
            .filter(is_telling)
            .map(|file| home_of(file))
            .collect();

        let mut dropped = Vec::new();
        for folder in folders {
            let (start, normal) = (format!("{folder}/"), location::normal(folder));
            let files = stored
                .range(start.clone()..)
                .take_while(|(file, _)| file.starts_with(&start));
            let files = Vec::from_iter(files.map(|(_, file)| file));
            let tenants = Vec::from_iter(live.iter().filter(|of| of.home == normal));
            if tenants.iter().all(|of| of.outline.is_ok()) {
                let found = tables_in(io, folder, &files, !tenants.is_empty()).await?;
                dropped.extend(found.into_iter().filter(|of| !uuids.contains(&of.uuid)));
            }
        }
        Ok(dropped)
    }
}

/// The tables that a folder has notes of. If it has none, and no live table, the one that its newest metadata is of.
async fn tables_in(
    io: &Io,
    folder: &str,
    files: &[&StoredFile],
    is_in_use: bool,
) -> Result<Vec<DroppedTable>> {
    let own = files
        .iter()
        .map(|file| &file.location)
        .filter(|file| home_of(file) == folder);
    let (notes, mut metadata): (Vec<_>, Vec<_>) = own.partition(|file| is_drop_note(file));
    metadata.retain(|file| is_metadata(file));
    metadata.sort_by_key(|file| std::cmp::Reverse(version_of(file)));
    let load = async |name: Name, file: &str| {
        Table::load(io, name, &Pointer::new(Kind::Table, file.to_owned())).await
    };
    let entry = |uuid, table: Option<Table>| DroppedTable {
        name: None,
        dropped_ms: None,
        location: folder.to_owned(),
        files: files.len() as u64,
        bytes: files.iter().map(|file| file.size).sum(),
        written: files
            .iter()
            .map(|file| file.modified)
            .max()
            .unwrap_or(SystemTime::UNIX_EPOCH),
        doubt: Some("Inlay has no note of its drop, so it may be in another catalog"),
        refusal: table.as_ref().and_then(refusal),
        uuid,
        table,
    };
    let mut found = Vec::new();
    for file in &notes {
        let read = async { json::parse::<Note>(file, &io.storage().read(file).await?) };
        let note = read
            .await
            .map(|(_, note)| Some(note))
            .or_else(Error::unless_lost)?;
        let Some(note) = note.filter(|note| note.version == VERSION) else {
            continue;
        };
        let (name, mut newest) = (Name::new(&note.namespace, &note.name), None);
        // Two catalogs that go on from one version each number their next file alike.
        let mut is_forked = false;
        for alike in metadata.chunk_by(|one, other| version_of(one) == version_of(other)) {
            if newest.is_some() && alike.len() == 1 {
                continue;
            }
            let mut count = 0;
            for file in alike {
                let outline = Outline::load(io, &Pointer::new(Kind::Table, (*file).clone())).await;
                let outline = outline.map(Some).or_else(Error::unless_lost)?;
                if outline.is_some_and(|of| of.table_uuid == note.table_uuid) {
                    newest = newest.or(Some(*file));
                    count += 1;
                }
            }
            is_forked |= count > 1;
        }
        let table = match newest {
            Some(file) => Some(load(name.clone(), file).await?),
            None => None,
        };
        let is_later = |file: &String| version_of(file) > version_of(&note.metadata_file);
        found.push(DroppedTable {
            name: Some(name),
            dropped_ms: Some(note.dropped_ms),
            doubt: (newest.is_some_and(is_later))
                .then_some("it was written to after its drop, so it may be in another catalog")
                .or(is_forked.then_some(
                    "two of its metadata files have one version, so it may be in another catalog",
                )),
            ..entry(note.table_uuid, table)
        });
    }
    if let Some(newest) = metadata.first().filter(|_| found.is_empty() && !is_in_use) {
        // That of a view does not load.
        let table = load(Name::new("dropped", location::split(folder).1), newest)
            .await
            .ok();
        found.extend(table.map(|table| entry(table.metadata.uuid(), Some(table))));
    }
    Ok(found)
}

/// These are what `DROP TABLE ... PURGE` refuses too.
fn refusal(table: &Table) -> Option<&'static str> {
    match (table.allows_clean_up(), table.settings()) {
        (Ok(false), _) => Some("it has gc.enabled = false"),
        (_, Ok(settings)) if settings.append_only => Some("it is append-only"),
        (Ok(true), Ok(_)) => None,
        _ => Some("its properties cannot be read"),
    }
}

impl Warehouse {
    /// The folders under which its tables are made, given those that namespaces name.
    fn places(&self, of_namespaces: impl IntoIterator<Item = String>) -> BTreeSet<String> {
        let all = self.root.clone().into_iter().chain(of_namespaces);
        all.map(|place| place.trim_end_matches('/').to_owned())
            .collect()
    }

    /// All tables of the catalog as it is now, and of the other catalogs in its database.
    async fn named_tables(&self) -> Result<Vec<Named>> {
        let (state, mut pointers) = (
            self.catalog.state().await?,
            self.catalog.pointers_of_others().await?,
        );
        for namespace in state.namespaces(true)? {
            for (name, _) in state
                .names(&namespace)?
                .into_iter()
                .filter(|of| of.1 == Kind::Table)
            {
                let name = Name::new(&namespace, name);
                pointers.extend(state.pointer(&name).await?.map(|pointer| (name, pointer)));
            }
        }
        let loads = Vec::from_iter(pointers.into_iter().map(|(name, pointer)| async move {
            Named {
                home: location::normal(home_of(&pointer.location)),
                outline: Outline::load(&self.io, &pointer).await,
                metadata_file: pointer.location,
                name,
            }
        }));
        Ok(stream::iter(loads)
            .buffered(CONCURRENT_READS)
            .collect()
            .await)
    }

    /// Deletes the files of a dropped table that no other table needs, unless this is a dry run. Returns their number.
    pub async fn purge_dropped(&self, dropped: &DroppedTable, dry_run: bool) -> Result<u64> {
        let folder = &dropped.location;
        if let Some(refusal) = dropped.refusal {
            return Err(invalid!(
                "the table in {folder} is not purged, since {refusal}"
            ));
        }
        if !dry_run {
            self.io.check_writable()?;
        }
        let Some(table) = &dropped.table else {
            return self.forget(dropped, dry_run).await.map(|()| 0);
        };
        let normal = location::normal(folder);
        let (mut doomed, mut unexplained) = (Reach::default(), Vec::new());
        if location::normal(table.metadata.location()) == normal {
            (doomed, unexplained) = table.files_to_purge().await?;
        } else if !table.has_own_folder() {
            return Err(invalid!(
                "the table in {folder} is not purged, since its metadata names another folder, and other tables may share this one"
            ));
        } else {
            // The warehouse was moved or copied, and the metadata names the files of the original.
            for StoredFile { location: file, .. } in self.io.storage().list(folder).await? {
                if may_be_of_table(&file[folder.len()..]) {
                    doomed.add(role_of(&file), &file);
                    unexplained.push(file);
                }
            }
        }
        let count = doomed.files.len();
        unexplained.retain(|file| is_metadata(file));
        doomed.spare_by_name(&table.needs_of_strangers(unexplained).await?);

        for Named {
            name,
            home,
            metadata_file,
            outline,
        } in self.named_tables().await?
        {
            let is_near = |other: String| {
                location::is_within(&other, &normal)
                    || doomed
                        .files
                        .keys()
                        .any(|file| location::is_within(file, &other))
            };
            let (is_at_home, mut needed) = (is_near(home), Reach::default());
            let added = match outline {
                Ok(outline) if outline.table_uuid == dropped.uuid => {
                    return Err(Error::Conflict(format!(
                        "the table in {folder} is back in a catalog, as {name}"
                    )));
                }
                Ok(outline)
                    if is_at_home
                        || outline.may_borrow_files()
                        || outline.folders().any(is_near) =>
                {
                    outline.add_to(&mut needed, &self.io, IfLost::Fail).await
                }
                Ok(_) => Ok(()),
                Err(error) if error.is_lost() && !is_at_home => {
                    let text = format!(
                        "cannot tell whether {name} has files of the table in {folder}: {error}"
                    );
                    self.io.warnings.warn(text);
                    Ok(())
                }
                Err(error) => Err(error),
            };
            added.map_err(|error| {
                let cause = format!(
                    "it may have files of the table in {folder}, and cannot be read: {error}"
                );
                Error::at(&name.to_string(), error.why(), cause)
            })?;
            let before = doomed.files.len();
            needed.add(Role::Metadata, &metadata_file);
            doomed.spare_by_name(&needed);
            if let spared @ 1.. = before - doomed.files.len() {
                (self.io.warnings).warn(format!(
                    "{spared} of the {count} files in {folder} stay, since {name} needs them"
                ));
            }
        }
        let count = doomed.files.len() as u64;
        if !dry_run {
            doomed.delete(table).await?;
        }
        self.forget(dropped, dry_run).await.map(|()| count)
    }

    /// The note goes last, so that a purge which was cut short is listed again.
    async fn forget(&self, dropped: &DroppedTable, dry_run: bool) -> Result<()> {
        if !dry_run {
            self.io
                .storage()
                .delete(&note_in(&dropped.location, dropped.uuid))
                .await?;
            if dropped.table.as_ref().is_none_or(Table::has_own_folder) {
                self.io.storage().remove_folders(&dropped.location).await;
            }
        }
        Ok(())
    }
}
