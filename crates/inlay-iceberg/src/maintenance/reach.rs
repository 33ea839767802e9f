//! The files that some snapshots need.

use std::collections::{HashMap, HashSet};

use futures::StreamExt;
use iceberg::spec::{DataContentType, SnapshotRef};

use crate::storage::location;
use crate::table::ADDED_FILES;
use crate::table::loads::parts_in;
use crate::table::metadata::Manifests;
use crate::{Error, Result, Table, Transaction, Warehouse, index};

pub(super) const CONCURRENT_READS: usize = 16;

/// What a file is for. Files are deleted in this order, so that none outlives what leads to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Data,
    PositionDeletes,
    EqualityDeletes,
    Index,
    Statistics,
    Manifest,
    ManifestList,
    Metadata,
}

/// What to make of a manifest or a list that is lost.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum IfLost {
    /// The files are to be kept, so all must be known.
    Fail,
    Skip,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Reach {
    /// By their normal form.
    pub(super) files: HashMap<String, (Role, String)>,
    /// Whether a layer of an index could not be read, so that any file of an index may be needed.
    pub(super) lacks_index_files: bool,
}

impl Reach {
    pub(super) fn add(&mut self, role: Role, file: &str) {
        self.files
            .insert(location::normal(file), (role, file.to_owned()));
    }

    /// Takes out the files that the other has.
    pub(super) fn spare(&mut self, other: &Self) {
        let is_needed = |file: &String, role| {
            other.files.contains_key(file) || role == Role::Index && other.lacks_index_files
        };
        self.files.retain(|file, (role, _)| !is_needed(file, *role));
    }

    /// Adds all that a table needs, its metadata files too.
    pub(super) async fn add_table(&mut self, table: &Table, if_lost: IfLost) -> Result<()> {
        let log = table
            .metadata
            .metadata_log()
            .iter()
            .map(|entry| &entry.metadata_file);
        log.chain(&table.loaded_from)
            .for_each(|file| self.add(Role::Metadata, file));
        (table.property(ADDED_FILES).iter()).for_each(|file| self.add(Role::Index, file));
        let loads = parts_in(table.metadata.location(), table.metadata.properties());
        loads.iter().for_each(|file| self.add(Role::Index, file));
        self.add_statistics(table, |_| true);
        self.add_snapshots(
            table,
            table.metadata.snapshots().cloned().collect(),
            if_lost,
        )
        .await
    }

    pub(super) fn add_statistics(&mut self, table: &Table, of: impl Fn(i64) -> bool) {
        let whole = table
            .metadata
            .statistics_iter()
            .map(|file| (file.snapshot_id, &file.statistics_path));
        let parts = table
            .metadata
            .partition_statistics_iter()
            .map(|file| (file.snapshot_id, &file.statistics_path));
        (whole.chain(parts).filter(|(snapshot, _)| of(*snapshot)))
            .for_each(|(_, file)| self.add(Role::Statistics, file));
    }

    pub(super) async fn add_snapshots(
        &mut self,
        table: &Table,
        snapshots: Vec<SnapshotRef>,
        if_lost: IfLost,
    ) -> Result<()> {
        let lists = futures::stream::iter(snapshots).map(|snapshot| {
            let table = table.clone();
            async move {
                (
                    table.manifests(Some(&snapshot)).await,
                    index::files_of(&table.io, &snapshot.summary().additional_properties).await,
                    snapshot,
                )
            }
        });
        let (mut lists, mut seen, mut manifests) = (
            lists.buffer_unordered(CONCURRENT_READS),
            HashSet::new(),
            Vec::new(),
        );
        while let Some((listed, index_files, snapshot)) = lists.next().await {
            if let Manifests::InList(list) = Manifests::of(&snapshot) {
                self.add(Role::ManifestList, list);
            }
            let loads = parts_in(
                table.metadata.location(),
                &snapshot.summary().additional_properties,
            );
            loads.iter().for_each(|file| self.add(Role::Index, file));
            let listed = if_lost.settle(listed)?;
            manifests.extend(
                listed
                    .iter()
                    .filter(|one| seen.insert(one.manifest_path.clone()))
                    .cloned(),
            );
            self.lacks_index_files |= index_files.is_err();
            let index_files = IfLost::Skip.settle(index_files)?;
            (index_files
                .iter()
                .filter(|file| seen.insert((*file).clone())))
            .for_each(|file| self.add(Role::Index, file));
        }
        manifests
            .iter()
            .for_each(|one| self.add(Role::Manifest, &one.manifest_path));
        let reads = futures::stream::iter(manifests).map(|manifest| table.read_manifest(manifest));
        let mut reads = reads.buffer_unordered(CONCURRENT_READS);
        while let Some(files) = reads.next().await {
            for file in if_lost.settle(files)?.iter() {
                let role = match file.data.content_type() {
                    DataContentType::Data => Role::Data,
                    DataContentType::PositionDeletes => Role::PositionDeletes,
                    DataContentType::EqualityDeletes => Role::EqualityDeletes,
                };
                self.add(role, file.location());
            }
        }
        Ok(())
    }

    /// Takes out the data files outside the table's folders. It was only given those, as others may have been.
    pub(super) fn spare_borrowed(&mut self, table: &Table) {
        let (folders, count) = (table.folders(), self.files.len());
        self.files.retain(|file, (role, _)| {
            *role != Role::Data
                || folders
                    .iter()
                    .any(|folder| location::is_within(file, folder))
        });
        if count > self.files.len() {
            table.io.warnings.warn(format!(
                "{} no longer needs {} of the data files outside its folder, which are not deleted",
                table.name,
                count - self.files.len()
            ));
        }
    }

    /// Deletes the files, and returns how many of each role. It stops after a role that failed.
    pub(super) async fn delete(self, table: &Table) -> Result<Vec<(Role, u64)>> {
        let (mut files, mut counts) = (Vec::from_iter(self.files.into_values()), Vec::new());
        files.sort();
        for alike in files.chunk_by(|a, b| a.0 == b.0) {
            let (count, outcome) = table
                .io
                .remove(alike.iter().map(|(_, file)| file.clone()).collect())
                .await;
            outcome?;
            counts.push((alike[0].0, count));
        }
        Ok(counts)
    }
}

impl IfLost {
    pub(super) fn settle<T: Default>(self, read: Result<T>) -> Result<T> {
        match self {
            Self::Fail => read,
            Self::Skip => read.or_else(Error::unless_lost),
        }
    }
}

impl Warehouse {
    /// A table as it is now, and all that it needs.
    pub(super) async fn needs_of(&self, old: &Table) -> Result<(Transaction, Table, Reach)> {
        loop {
            let (transaction, mut needed) = (self.begin().await?, Reach::default());
            let now = transaction.table(&old.name).await?;
            if now.metadata.uuid() != old.metadata.uuid() && !old.metadata.uuid().is_nil() {
                return Err(Error::Conflict(format!(
                    "another writer put another table in the place of {}",
                    old.name
                )));
            }
            match needed.add_table(&now, IfLost::Fail).await {
                // Another expiry may have been quicker.
                Err(error) if error.is_lost() && self.has_lost_snapshots(&now).await? => {}
                added => return added.map(|()| (transaction, now, needed)),
            }
        }
    }

    async fn has_lost_snapshots(&self, old: &Table) -> Result<bool> {
        let now = self.begin().await?.table(&old.name).await?.metadata;
        Ok((old.metadata.snapshots()).any(|one| now.snapshot_by_id(one.snapshot_id()).is_none()))
    }
}
