//! Opens a SQLite catalog, and finds out whether it is in the folder that it belongs in.

use std::fmt;
use std::path::Path;

use super::Access;
use crate::Result;
use crate::catalog::{Catalog, CatalogChange, Name, SqlCatalog};
use crate::storage::{is_same_file, local_path, location};
use crate::table::metadata::is_metadata;

pub(crate) const CATALOG_FILE: &str = "catalog.db";

/// Where a catalog was when its tables were written, and where it is.
#[derive(Debug, Clone)]
pub(crate) struct Displacement {
    /// The path of the folder that its file was in.
    old: String,
    new: String,
    /// The path of its file now.
    pub(crate) home: String,
    /// Whether the original is still there.
    pub(crate) is_copy: bool,
}

/// `warehouse` is the folder that the user named, if it is local.
pub(crate) async fn open_sqlite(
    file: &Path,
    name: &str,
    warehouse: Option<&Path>,
    access: Access,
) -> Result<(SqlCatalog, Option<Displacement>)> {
    let own_folder = warehouse.filter(|folder| file == folder.join(CATALOG_FILE));
    if let (Some(folder), Access::Create) = (own_folder, access) {
        warn_if_catalog_is_lost(file, folder);
    }
    let catalog = access.open_sqlite(file, name).await?;
    let Some(here) = file
        .canonicalize()
        .ok()
        .and_then(|real| Some(real.to_str()?.to_owned()))
    else {
        return Ok((catalog, None));
    };
    let recorded = catalog.home().await?;
    if recorded
        .as_ref()
        .is_some_and(|home| is_same_place(home, &here))
    {
        return Ok((catalog, None));
    }
    let files = metadata_files(&catalog).await?;
    let home =
        recorded.or_else(|| origin_of(&files, &here).filter(|home| !is_same_place(home, &here)));
    let displacement = home
        .map(|home| Displacement::between(&home, &here))
        .filter(|found| {
            // A catalog that was moved without its tables still names them rightly.
            let is_all_gone = own_folder.is_some() && !Path::new(&found.old).exists();
            (files.iter()).any(|file| found.is_copy || is_all_gone || found.has_twin(file))
        });
    if displacement.is_none() && access != Access::ReadOnly {
        let change = CatalogChange {
            home: Some(here),
            ..CatalogChange::default()
        };
        // Whoever may not write to the catalog can still read it.
        let _ = catalog.commit(&change).await;
    }
    Ok((catalog, displacement))
}

/// It goes by folders, since a copy can consist of hard links to the original's files.
fn is_same_place(a: &str, b: &str) -> bool {
    let [(a, a_name), (b, b_name)] = [a, b].map(location::split);
    a_name == b_name && (a == b || is_same_file(a.as_ref(), b.as_ref()))
}

/// Those of all tables and views.
async fn metadata_files(catalog: &SqlCatalog) -> Result<Vec<String>> {
    let (state, mut files) = (catalog.state().await?, Vec::new());
    for namespace in state.namespaces(true)? {
        for name in state.names(&namespace)?.into_keys() {
            let pointer = state.pointer(&Name::new(&namespace, name)).await?;
            files.extend(pointer.map(|pointer| pointer.location));
        }
    }
    Ok(files)
}

/// For a catalog without a record: its place in another folder that a table names, although that
/// table's files are here too.
fn origin_of(files: &[String], here: &str) -> Option<String> {
    let name = location::split(here).1;
    files
        .iter()
        .filter(|_| name == CATALOG_FILE)
        .find_map(|file| {
            // Below the warehouse come the schema, the table, `metadata` and the file.
            let home = format!(
                "{}/{name}",
                Path::new(local_path(file).ok()?)
                    .ancestors()
                    .nth(4)?
                    .to_str()?
            );
            Displacement::between(&home, here)
                .has_twin(file)
                .then_some(home)
        })
}

fn warn_if_catalog_is_lost(file: &Path, folder: &Path) {
    if file.metadata().is_ok_and(|found| found.len() > 0) {
        return;
    }
    let within = |folder: &Path| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    let tables = within(folder)
        .into_iter()
        .flat_map(|schema| within(&schema));
    let has_metadata = |table: &Path| {
        (within(&table.join("metadata")).iter()).any(|file| is_metadata(&file.to_string_lossy()))
    };
    if let Some(table) = { tables }.find(|table| has_metadata(table)) {
        log::warn!(
            "{} was missing or empty, so this is a new catalog, but its folder holds tables such as {}. \
             Restore the file, or name each table again with CALL system.register_table('NAME', 'FOLDER')",
            file.display(),
            table.display()
        );
    }
}

impl Displacement {
    fn between(old_file: &str, new_file: &str) -> Self {
        let [old, new] = [old_file, new_file].map(|file| location::split(file).0.to_owned());
        Self {
            old,
            new,
            home: new_file.to_owned(),
            is_copy: Path::new(old_file).exists(),
        }
    }

    /// Whether the new folder has a file of its own in the place of one in the old.
    pub(crate) fn has_twin(&self, old: &str) -> bool {
        let real = |location: &str| Path::new(local_path(location).ok()?).canonicalize().ok();
        (self.path(old).and_then(|new| real(&new))).is_some_and(|twin| Some(twin) != real(old))
    }

    /// Whether a location is in the new folder, and not in the old one.
    pub(crate) fn holds(&self, place: &str) -> bool {
        let is_in = |folder| local_path(place).is_ok_and(|path| location::is_within(path, folder));
        is_in(&self.new) && !is_in(&self.old)
    }

    /// The location in the new folder of one in the old.
    pub(crate) fn path(&self, old: &str) -> Option<String> {
        let path = local_path(old).ok()?;
        let below = path
            .strip_prefix(&self.old)
            .filter(|_| self.old != self.new && location::is_within(path, &self.old))?;
        Some(location::of_path(&format!("{}{below}", self.new)))
    }
}

impl fmt::Display for Displacement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "this warehouse was moved or copied from {}, and its tables still name the files there, so it is read-only; \
             CALL system.relocate() makes them name those in {}",
            self.old, self.new
        )
    }
}
