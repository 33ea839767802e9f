//! Deletes the metadata files from the time of expired snapshots.
//!
//! Each commit writes one that lists all snapshots, so together they grow with the square of the history.
//! A table's log names only the last hundred, so the others are found by listing its folder.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use super::reach::{Reach, Role};
use crate::storage::location;
use crate::table::metadata::{is_metadata, version_of};
use crate::{Result, Table, Transaction};

impl Transaction {
    /// Deletes the earlier metadata files that the log of `table` lacks, if they are from the time of the
    /// snapshots that `expire` from `before`, or were in its log.
    pub(super) async fn remove_old_metadata(
        &self,
        table: &Table,
        before: &Table,
        expire: &BTreeSet<i64>,
    ) -> Result<()> {
        let Some(until_ms) = before.last_current(|id| expire.contains(&id)) else {
            return Ok(());
        };
        let logged = |table: &Table| -> HashSet<_> {
            let log = table
                .metadata
                .metadata_log()
                .iter()
                .map(|entry| &entry.metadata_file);
            log.chain(&table.loaded_from)
                .map(|file| location::split(file).1.to_owned())
                .collect()
        };
        let (kept, were_logged) = (logged(table), logged(before));
        let current = table.loaded_from.as_deref().and_then(version_of);
        let until = SystemTime::UNIX_EPOCH + Duration::from_millis(until_ms.max(0) as u64);

        let folder = table.new_location("metadata", "");
        let mut files = match table.io.storage().list(folder.trim_end_matches('/')).await {
            Err(crate::Error::Unsupported(_)) => return Ok(()),
            files => files?,
        };
        files.retain(|file| {
            is_metadata(&file.location) && !kept.contains(location::split(&file.location).1)
        });
        let mut doomed = Reach::default();
        for file in &files {
            // One with a higher number may be that of a commit which is under way.
            let is_earlier = version_of(&file.location).is_some_and(|own| Some(own) < current);
            if is_earlier
                && (file.modified <= until
                    || were_logged.contains(location::split(&file.location).1))
            {
                doomed.add(Role::Metadata, &file.location);
            }
        }
        // In a folder that was made for this table, none of them needs to be read to know whose it is.
        let is_own = table.has_own_folder()
            && location::is_within(
                &location::normal(&folder),
                &location::normal(table.metadata.location()),
            );
        let unexplained = files
            .into_iter()
            .filter(|_| !is_own)
            .map(|file| file.location);
        doomed
            .spare_for_others(self, table, unexplained.collect())
            .await?;
        doomed.delete(table).await.map(drop)
    }
}
