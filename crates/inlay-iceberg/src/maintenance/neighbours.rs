//! The other tables that may need files which one table is about to delete.
//!
//! Other engines name a folder after its table, so a renamed table shares one with its successor.
//! And `add_files` can give a table the files of another.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;

use super::outline::Outline;
use super::reach::{CONCURRENT_READS, IfLost, Reach, Role};
use crate::catalog::{Kind, Name, Pointer};
use crate::storage::location;
use crate::{Error, Result, Table, Transaction};

impl Transaction {
    /// What the catalog's other tables need, if they could need one of the `doomed` files of `table`.
    pub(super) async fn needs_of_neighbours(&self, table: &Table, doomed: &Reach) -> Result<Reach> {
        let mut all = Reach::default();
        for (_, needed) in self.needs_of_each_neighbour(table, doomed).await? {
            all.files.extend(needed.files);
            all.lacks_index_files |= needed.lacks_index_files;
        }
        Ok(all)
    }

    /// The same, table by table.
    pub(super) async fn needs_of_each_neighbour(
        &self,
        table: &Table,
        doomed: &Reach,
    ) -> Result<Vec<(Name, Reach)>> {
        let mut each = Vec::new();
        if doomed.files.is_empty() {
            return Ok(each);
        }
        let folders: HashSet<_> = doomed
            .files
            .keys()
            .map(|file| location::split(file).0)
            .collect();
        let has_data = doomed.files.values().any(|(role, _)| *role == Role::Data);
        let is_close = |home: String| {
            folders
                .iter()
                .any(|folder| location::is_within(folder, &home))
        };
        let loads = self
            .tables_near(&table.name)
            .await?
            .into_iter()
            .map(|(name, pointer)| async {
                let load = async |pointer: Pointer| {
                    (Outline::load(&table.io, &pointer).await, pointer.location)
                };
                match pointer {
                    Ok(pointer) => (name, Ok(load(pointer).await)),
                    Err(error) => (name, Err(error)),
                }
            });
        let mut loads =
            futures::stream::iter(Vec::from_iter(loads)).buffer_unordered(CONCURRENT_READS);
        while let Some((name, loaded)) = loads.next().await {
            let mut needed = Reach::default();
            // Whether a failure to read it may be passed over, as it must not end all clean-up.
            let (added, is_apart) = match loaded {
                Ok((_, file))
                    if table.loaded_from.as_ref() == Some(&file) && name == table.name =>
                {
                    continue;
                }
                Ok((outline, file)) => {
                    let home = location::normal(location::split(location::split(&file).0).0);
                    let is_near =
                        is_close(home) || outline.iter().flat_map(|of| of.folders()).any(is_close);
                    match outline {
                        Ok(other) if is_near || has_data && other.may_borrow_files() => {
                            needed.add(Role::Metadata, &file);
                            (
                                other.add_to(&mut needed, &table.io, IfLost::Fail).await,
                                false,
                            )
                        }
                        Ok(_) => continue,
                        Err(error) => {
                            let is_lasting =
                                error.is_lost() || matches!(error, Error::Unsupported(_));
                            (Err(error), is_lasting && !is_near)
                        }
                    }
                }
                Err(error) => (Err(error), table.has_own_folder()),
            };
            match added {
                Err(error) if is_apart => {
                    table.io.warnings.warn(format!(
                        "cannot tell whether {name} has files of {}: {error}",
                        table.name
                    ));
                }
                Err(error) => {
                    let cause = format!(
                        "it may have files of {}, and cannot be read: {error}",
                        table.name
                    );
                    return Err(Error::at(&name.to_string(), error.why(), cause));
                }
                Ok(()) => each.push((name, needed)),
            }
        }
        Ok(each)
    }
}

impl Table {
    /// Whether its folder has a UUID at its end, and so was made for this table alone.
    pub(crate) fn has_own_folder(&self) -> bool {
        let folder = self.metadata.location().trim_end_matches('/');
        let end = folder.get(folder.len().saturating_sub(36)..);
        end.is_some_and(|end| uuid::Uuid::try_parse(end).is_ok())
    }

    /// What the tables and views need whose metadata files are among these, be they in a catalog or not.
    pub(super) async fn needs_of_strangers(&self, metadata_files: Vec<String>) -> Result<Reach> {
        let reads = metadata_files.into_iter().map(|file| async {
            let pointer = Pointer::new(Kind::Table, file);
            (Outline::load(&self.io, &pointer).await, pointer.location)
        });
        let mut reads =
            futures::stream::iter(Vec::from_iter(reads)).buffer_unordered(CONCURRENT_READS);
        let (mut needed, mut newest) = (Reach::default(), HashMap::new());
        while let Some((outline, file)) = reads.next().await {
            let outline = outline.map(Some).or_else(Error::unless_lost)?;
            let Some(outline) = outline.filter(|of| of.table_uuid != self.metadata.uuid()) else {
                continue;
            };
            needed.add(Role::Metadata, &file);
            let version = (outline.last_updated_ms, file);
            let known = newest
                .entry(outline.table_uuid)
                .or_insert((version.clone(), outline.clone()));
            if version > known.0 {
                *known = (version, outline);
            }
        }
        for (_, stranger) in newest.into_values() {
            stranger.add_to(&mut needed, &self.io, IfLost::Skip).await?;
        }
        Ok(needed)
    }
}
