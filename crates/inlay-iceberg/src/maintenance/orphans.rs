//! Finds and deletes the files in a table's folder that nothing needs, such as those of a killed writer.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::reach::{Reach, Role};
use crate::catalog::Name;
use crate::storage::{UNADDRESSABLE, location};
use crate::table::metadata::{is_metadata, version_of};
use crate::{Result, Table, Transaction, Warehouse};

/// Anything else, such as a catalog's database, was not written as a part of a table.
const ENDINGS: [&str; 6] = [".parquet", ".avro", ".orc", ".puffin", ".stats", ".json.gz"];

impl Warehouse {
    /// Returns the orphans that were last written before a time, in milliseconds, and deletes them
    /// unless this is a dry run. The files of a running writer are orphans too, and it then conflicts.
    pub async fn remove_orphan_files(
        &self,
        name: &Name,
        older_than: i64,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let table = self.begin().await?.table(name).await?;
        let limit = SystemTime::UNIX_EPOCH + Duration::from_millis(older_than.max(0) as u64);
        let may_go = |_: &str, written| written < limit;
        (self.remove_orphans(&table, older_than, &may_go, dry_run)).await
    }

    /// The same for the orphans that pass a test of their location and time. None of those may be newer than `older_than`.
    pub(super) async fn remove_orphans(
        &self,
        table: &Table,
        older_than: i64,
        may_go: &(dyn Fn(&str, SystemTime) -> bool + Sync),
        dry_run: bool,
    ) -> Result<Vec<String>> {
        match dry_run {
            true => table.retention()?,
            false => table.for_clean_up()?,
        };
        // The listing comes first, so that whatever was committed during it counts as needed.
        let mut found = table.files_in_folder().await?;
        let (transaction, table, needed) = self.needs_of(table).await?;
        let mut doomed = Reach::default();
        found.retain(|(file, _)| !needed.files.contains_key(&location::normal(file)));
        found
            .iter()
            .filter(|(file, written)| may_go(file, *written))
            .for_each(|(file, _)| doomed.add(role_of(file), file));
        doomed.spare_by_name(&needed);
        doomed
            .spare_for_others(
                &transaction,
                &table,
                found.into_iter().map(|(file, _)| file).collect(),
            )
            .await?;
        // No writer can commit a metadata file that is not newer than the current one.
        let current = table.loaded_from.as_deref().and_then(version_of);
        let is_outdated = |file: &str| {
            is_metadata(file) && version_of(file).is_some_and(|own| Some(own) <= current)
        };
        if !dry_run && !doomed.files.values().all(|(_, file)| is_outdated(file)) {
            self.commit_cutoff(&table, older_than).await?;
            // A writer may have committed its files just before.
            doomed.spare_by_name(&self.needs_of(&table).await?.2);
        }
        let mut orphans: Vec<_> = doomed
            .files
            .values()
            .map(|(_, file)| file.clone())
            .collect();
        orphans.sort();
        if !dry_run {
            doomed.delete(&table).await?;
        }
        Ok(orphans)
    }
}

impl Table {
    /// Those that could be a table's, with the times at which they were written.
    pub(super) async fn files_in_folder(&self) -> Result<Vec<(String, SystemTime)>> {
        let folder = self.metadata.location().trim_end_matches('/');
        let files = self.io.storage().list(folder).await?.into_iter();
        let files = files.filter(|file| {
            if file.location.contains(UNADDRESSABLE) {
                self.io.warnings.warn(format!(
                    "{} stays, since its key has `//` or the like",
                    file.location
                ));
                return false;
            }
            may_be_of_table(&file.location[folder.len()..])
        });
        Ok(files.map(|file| (file.location, file.modified)).collect())
    }
}

/// Whether a file could be a table's, by its path within the table's folder.
pub(super) fn may_be_of_table(path: &str) -> bool {
    let is_hidden =
        |part: &str| part.starts_with(['.', '_']) && !part.contains('=') && part != "_inlay";
    (is_metadata(path) || ENDINGS.iter().any(|ending| path.ends_with(ending)))
        && !path.split('/').any(is_hidden)
}

/// A guess, for a file that no metadata explains.
pub(super) fn role_of(file: &str) -> Role {
    match location::split(file).0.ends_with("/_inlay") {
        true => Role::Index,
        false if is_metadata(file) => Role::Metadata,
        false => Role::Data,
    }
}

impl Reach {
    /// A listing and a manifest can spell one folder in ways that no rule relates, as through a link.
    /// So a listed file stays if any needed file has its name.
    pub(super) fn spare_by_name(&mut self, needed: &Self) {
        let name = |file: &String| location::split(file).1.to_lowercase();
        let names: HashSet<_> = needed.files.keys().map(name).collect();
        self.spare(needed);
        self.files.retain(|file, _| !names.contains(&name(file)));
    }

    /// Takes out what other tables need. `unexplained` is what else lies in the table's folder.
    pub(super) async fn spare_for_others(
        &mut self,
        transaction: &Transaction,
        table: &Table,
        mut unexplained: Vec<String>,
    ) -> Result<()> {
        if !self.files.is_empty() {
            unexplained.retain(|file| is_metadata(file));
            self.spare_by_name(&table.needs_of_strangers(unexplained).await?);
            self.spare_by_name(&transaction.needs_of_neighbours(table, self).await?);
        }
        Ok(())
    }
}
