//! The other tables that may need files which one table is about to delete.
//!
//! Other engines name a folder after its table, so a renamed table shares one with its successor.
//! And `add_files` can give a table the files of another.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, TryStreamExt};

use super::reach::{IfLost, Reach, Role};
use crate::catalog::{Kind, Pointer};
use crate::storage::location;
use crate::table::mapping;
use crate::{Error, Result, Table, Transaction};

const CONCURRENT_READS: usize = 16;

impl Transaction {
    /// What the catalog's other tables need, if they could need one of the `doomed` files of `table`.
    pub(super) async fn needs_of_neighbours(&self, table: &Table, doomed: &Reach) -> Result<Reach> {
        let mut needed = Reach::default();
        if doomed.files.is_empty() {
            return Ok(needed);
        }
        let folders: HashSet<_> = doomed
            .files
            .keys()
            .map(|file| location::split(file).0)
            .collect();
        let has_data = doomed.files.values().any(|(role, _)| *role == Role::Data);
        let loads =
            futures::stream::iter(self.tables_near(&table.name).await?).map(|(name, pointer)| {
                let io = table.io.clone();
                async move {
                    (
                        Table::load(&io, name.clone(), &pointer).await,
                        name,
                        pointer,
                    )
                }
            });
        let mut loads = loads.buffer_unordered(CONCURRENT_READS);
        while let Some((other, name, pointer)) = loads.next().await {
            let home = location::normal(location::split(location::split(&pointer.location).0).0);
            let homes = other
                .iter()
                .flat_map(Table::folders)
                .chain([home])
                .collect::<Vec<_>>();
            let is_close = homes.iter().any(|home| {
                folders
                    .iter()
                    .any(|folder| location::is_within(folder, home))
            });
            let added = match other {
                Ok(other) if other.loaded_from == table.loaded_from && name == table.name => Ok(()),
                // A name mapping is the trace that `add_files` leaves, in any engine.
                Ok(other)
                    if is_close
                        || has_data
                            && other.metadata.properties().contains_key(mapping::PROPERTY) =>
                {
                    needed.add_table(&other, IfLost::Fail).await
                }
                // A table without metadata, or one that Inlay cannot read, must not end all clean-up.
                Err(error)
                    if !is_close
                        && (error.is_lost()
                            || matches!(error, Error::Unsupported(_) | Error::Invalid(_))) =>
                {
                    log::warn!(
                        "cannot tell whether {name} has files of {}: {error}",
                        table.name
                    );
                    Ok(())
                }
                other => other.map(drop),
            };
            added.map_err(|error| {
                Error::file(
                    &name.to_string(),
                    format!(
                        "it may have files of {}, and cannot be read: {error}",
                        table.name
                    ),
                )
            })?;
        }
        Ok(needed)
    }
}

impl Table {
    /// What the tables and views need whose metadata files are among these, be they in a catalog or not.
    pub(super) async fn needs_of_strangers(&self, metadata_files: Vec<String>) -> Result<Reach> {
        let reads = futures::stream::iter(metadata_files).map(|file| {
            let io = self.io.clone();
            async move {
                let bytes = io.storage().read(&file).await.or_else(Error::unless_lost)?;
                Result::<_>::Ok((crate::table::metadata::owner(&bytes), file))
            }
        });
        let (mut reads, mut needed) = (reads.buffer_unordered(CONCURRENT_READS), Reach::default());
        let mut newest = HashMap::new();
        while let Some((owner, file)) = reads.try_next().await? {
            let Some((uuid, updated)) = owner.filter(|(uuid, _)| *uuid != self.metadata.uuid())
            else {
                continue;
            };
            needed.add(Role::Metadata, &file);
            let version = updated.map(|time| (time, file));
            let known = newest.entry(uuid).or_insert(None);
            *known = known.take().max(version);
        }
        for (_, file) in newest.into_values().flatten() {
            let stranger = Table::load(
                &self.io,
                self.name.clone(),
                &Pointer::new(Kind::Table, file),
            )
            .await?;
            needed.add_table(&stranger, IfLost::Skip).await?;
        }
        Ok(needed)
    }
}
