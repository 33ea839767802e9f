//! Opens a SQLite catalog, and finds out whether it is in the folder that it belongs in.

use std::fmt;
use std::path::Path;

use crate::Result;
use crate::catalog::{Catalog, CatalogChange, Database, Name, SqlCatalog};
use crate::storage::{local_path, location};
use crate::table::metadata::is_metadata;

pub(crate) const CATALOG_FILE: &str = "catalog.db";

/// The paths of the folder that a warehouse's tables name, and of the one that it is in.
#[derive(Debug, Clone)]
pub(crate) struct Displacement {
    pub(super) old: String,
    pub(super) new: String,
}

/// `warehouse` is the folder that the user named, if it is local.
pub(crate) async fn open_sqlite(
    file: &Path,
    name: &str,
    warehouse: Option<&Path>,
) -> Result<(SqlCatalog, Option<Displacement>)> {
    if let Some(folder) = warehouse.filter(|folder| file == folder.join(CATALOG_FILE)) {
        warn_if_catalog_is_lost(file, folder);
    }
    let catalog = SqlCatalog::open(Database::sqlite(file), name).await?;
    let file = file.canonicalize().unwrap_or(file.to_owned());
    let Some(here) = file.parent().and_then(Path::to_str) else {
        return Ok((catalog, None));
    };
    let is_here = |home: &String| {
        let theirs = Path::new(home).join(CATALOG_FILE);
        // The catalog alone may have been taken out of the warehouse.
        home == here
            || is_same_file(&theirs, &file)
            || warehouse == Some(Path::new(home)) && !theirs.exists()
    };
    let old = match catalog.home().await? {
        Some(home) if is_here(&home) => return Ok((catalog, None)),
        Some(home) => (!is_empty(&catalog).await?).then_some(home),
        None if file.ends_with(CATALOG_FILE) => origin_of_tables(&catalog, here).await?,
        None => None,
    };
    if old.is_none() && warehouse == file.parent() {
        let change = CatalogChange {
            home: Some(here.to_owned()),
            ..CatalogChange::default()
        };
        // Whoever may not write to the catalog can still read it.
        let _ = catalog.commit(&change).await;
    }
    let new = here.to_owned();
    Ok((
        catalog,
        old.filter(|old| !is_here(old))
            .map(|old| Displacement { old, new }),
    ))
}

/// Whether it holds no path at all.
async fn is_empty(catalog: &SqlCatalog) -> Result<bool> {
    let state = catalog.state().await?;
    for namespace in state.namespaces(true)? {
        if state.location(&namespace).is_some() || !state.names(&namespace)?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// For a catalog without a record: another folder that a table names, although its files are here too.
async fn origin_of_tables(catalog: &SqlCatalog, here: &str) -> Result<Option<String>> {
    let state = catalog.state().await?;
    for namespace in state.namespaces(true)? {
        for name in state.names(&namespace)?.into_keys() {
            let pointer = state.pointer(&Name::new(&namespace, name)).await?;
            let Some(Ok(file)) = pointer.as_ref().map(|at| local_path(&at.location)) else {
                continue;
            };
            // Below the warehouse come the schema, the table, `metadata` and the file.
            if let Some((end, _)) = file.rmatch_indices('/').nth(3)
                && let (origin, below) = file.split_at(end)
                && let twin = Path::new(here).join(&below[1..])
                && origin != here
                && twin.exists()
                && Path::new(file).canonicalize().ok() != twin.canonicalize().ok()
            {
                return Ok(Some(origin.to_owned()));
            }
        }
    }
    Ok(None)
}

/// One folder can be mounted in two places.
#[cfg(unix)]
fn is_same_file(a: &Path, b: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let id = |file: &Path| file.metadata().ok().map(|of| (of.dev(), of.ino()));
    id(a).is_some() && id(a) == id(b)
}

#[cfg(not(unix))]
fn is_same_file(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|real| real == b)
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
    /// The location in the new folder of one in the old.
    pub(super) fn path(&self, old: &str) -> Option<String> {
        let path = local_path(old).ok()?;
        let below = path
            .strip_prefix(&self.old)
            .filter(|_| location::is_within(path, &self.old))?;
        Some(location::of_path(&format!("{}{below}", self.new)))
    }

    /// Whether a location is in the new folder.
    pub(super) fn holds(&self, file: &str) -> bool {
        local_path(file).is_ok_and(|path| location::is_within(path, &self.new))
    }

    /// Whether the original is still there.
    pub(super) fn is_copy(&self) -> bool {
        Path::new(&self.old).join(CATALOG_FILE).exists()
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
