//! Tells whether a file was added before. If a row change or a compaction has replaced it since,
//! its rows are still in the table, and adding it again would double them.
//!
//! The table's history tells while it lasts. For the time after its expiry there is a list of all files
//! that were ever added, in a file of its own.

use std::collections::{BTreeSet, HashSet};

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::{Operation, Snapshot};
use serde::{Deserialize, Serialize};

use crate::storage::{Io, Ledger, location};
use crate::table::manifests::live_count;
use crate::table::{ADDED_FILES, REDEFINED, mapping};
use crate::{Error, Result, Table, json};

const VERSION: u32 = 1;

/// It is stored as gzipped JSON.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct AddedFiles {
    version: u32,
    pub(crate) files: BTreeSet<String>,
}

impl AddedFiles {
    /// One that is lost counts as empty.
    pub(crate) async fn load(io: &Io, file: &str) -> Result<Self> {
        let load = async { Ok(json::parse(file, &io.storage().read(file).await?)?.1) };
        match load.await.or_else(Error::unless_lost::<Self>)? {
            later if later.version > VERSION => {
                Err(Error::damaged(file, "a later version of Inlay wrote it"))
            }
            known => Ok(known),
        }
    }

    pub(crate) fn into_bytes(self) -> Result<Bytes> {
        let version = VERSION;
        json::zipped(&json::to_text(&Self { version, ..self })?)
    }
}

impl Table {
    async fn added_files(&self) -> Result<AddedFiles> {
        match self.property(ADDED_FILES) {
            Some(file) => AddedFiles::load(&self.io, file).await,
            None => Ok(AddedFiles::default()),
        }
    }

    /// Writes the list with more files, and returns the update that makes it the table's.
    pub(super) async fn record_added(
        &self,
        files: Vec<String>,
        ledger: &Ledger,
    ) -> Result<TableUpdate> {
        let (mut all, location) = (self.added_files().await?, self.new_own_location("json.gz"));
        all.files.extend(files);
        ledger.add(&location);
        self.io.write(&location, all.into_bytes()?).await?;
        let updates = [(ADDED_FILES.to_owned(), location)].into();
        Ok(TableUpdate::SetProperties { updates })
    }

    /// One of these files, in their normal form, whose rows may be in the table in other files.
    pub(super) async fn former_file(&self, files: &HashSet<String>) -> Result<Option<String>> {
        let mut wanted = files.clone();
        // Every `add_files` leaves a mapping.
        if !self.metadata.properties().contains_key(mapping::PROPERTY)
            || self.current().files(None).await?.files.is_empty()
        {
            return Ok(None);
        }
        let (mut seen, mut child) = (HashSet::new(), None::<&Snapshot>);
        for snapshot in self.ancestors(self.metadata.current_snapshot_id()) {
            let mut manifests = (*self.manifests(Some(snapshot)).await?).clone();
            if manifests.iter().all(|one| live_count(one) == Some(0)) {
                return Ok(None);
            }
            manifests.retain(|one| seen.insert(one.manifest_path.clone()));
            for file in self.read_manifests(manifests).await? {
                // This is the last snapshot with it. One that only deletes takes its rows along.
                if wanted.remove(&location::normal(file.location()))
                    && child.is_none_or(|next| next.summary().operation != Operation::Delete)
                {
                    return Ok(Some(file.location().to_owned()));
                }
            }
            let is_replacement = snapshot
                .summary()
                .additional_properties
                .contains_key(REDEFINED);
            if is_replacement {
                return Ok(None);
            }
            child = Some(snapshot);
        }
        // A file that no ancestor has is older than they are, or was replaced within its own commit.
        let mut ever = self.added_files().await?.files;
        ever.retain(|file| wanted.contains(&location::normal(file)));
        // Or it is in a snapshot that was rolled back.
        for snapshot in self.metadata.snapshots() {
            if !ever.is_empty() {
                let mut manifests = (*self.manifests(Some(snapshot)).await?).clone();
                manifests.retain(|one| seen.insert(one.manifest_path.clone()));
                for file in self.read_manifests(manifests).await? {
                    ever.remove(file.location());
                }
            }
        }
        Ok(ever.pop_first())
    }
}
