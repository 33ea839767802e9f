//! Folds all deferred changes of a table, in a commit that changes no row.

use std::collections::HashSet;
use std::sync::Arc;

use super::{CompactionOptions, total};
use crate::change::{Notes, Purpose};
use crate::table::Partition;
use crate::{
    CompactionReport, Debts, Error, FileChange, FileFilter, Isolation, LiveFile, Result, Table,
    Version, Warehouse, Writer,
};

/// A writer that changes the same files all the time wins each race, and folds them by itself.
const MOST_TRIES: usize = 3;

impl Version {
    /// The number of files that [`Warehouse::fold`] would replace if it had no filter.
    pub async fn files_to_fold(&self) -> Result<usize> {
        Ok(self
            .to_fold(&self.deferred_partitions(None).await?, None)
            .await?
            .len())
    }

    async fn deferred_partitions(
        &self,
        filter: Option<&dyn FileFilter>,
    ) -> Result<HashSet<Partition>> {
        let files = self
            .files(filter)
            .await?
            .files
            .into_iter()
            .filter(|file| file.awaits_fold());
        files.map(|file| self.table().partition_of(&file)).collect()
    }

    /// The carriers and the files with carried rows that pass the filter, and the homes of those carriers' rows.
    async fn to_fold(
        &self,
        partitions: &HashSet<Partition>,
        filter: Option<&dyn FileFilter>,
    ) -> Result<Vec<Arc<LiveFile>>> {
        let (table, mut homes) = (self.table(), HashSet::new());
        let files = Vec::from_iter(
            self.files_by_partition(partitions)
                .await?
                .into_values()
                .flatten(),
        );
        let passes = filter.map_or(vec![true; files.len()], |filter| filter.files(&files));
        let files = Vec::from_iter(files.into_iter().zip(passes));
        for (file, passes) in &files {
            if *passes && file.is_carrier() {
                let notes = Notes::of(table, file).await?;
                homes.extend(notes.iter().flat_map(Notes::files).map(str::to_owned));
            }
        }
        // A home is also found if another engine has replaced the delete file whose name told of it.
        let is_wanted = |(file, passes): &(Arc<LiveFile>, bool)| {
            *passes && file.awaits_fold()
                || file.has_deletes() && homes.contains(table.name_of(file))
        };
        Ok(files
            .into_iter()
            .filter(is_wanted)
            .map(|(file, _)| file)
            .collect())
    }
}

impl Warehouse {
    /// Returns the carried rows to those files of a table's main branch that pass the filter. Reports on each commit.
    pub async fn fold(
        &self,
        of: &Version,
        options: &CompactionOptions,
        filter: Option<&dyn FileFilter>,
        threads: usize,
    ) -> Result<Vec<CompactionReport>> {
        let partitions = Vec::from_iter(of.deferred_partitions(filter).await?);
        let (at_once, mut reports) = (
            if options.commits_each_group {
                1
            } else {
                usize::MAX
            },
            Vec::new(),
        );
        for partitions in partitions.chunks(at_once) {
            let partitions = partitions.iter().cloned().collect();
            let mut report = CompactionReport::default();
            for _ in 0..MOST_TRIES {
                report = self
                    .try_fold(of.table(), &partitions, filter, threads)
                    .await?;
                if report.failed.is_empty() {
                    break;
                }
            }
            reports.push(report);
        }
        Ok(reports)
    }

    /// After a conflict, the report has only the files that failed.
    async fn try_fold(
        &self,
        table: &Table,
        partitions: &HashSet<Partition>,
        filter: Option<&dyn FileFilter>,
        threads: usize,
    ) -> Result<CompactionReport> {
        let transaction = self.begin().await?;
        let version = transaction.table(table.name()).await?.current();
        let files = version.to_fold(partitions, filter).await?;
        let writer = Writer::new(version.table().clone(), transaction.ledger(), threads)?;
        let mut changes = Debts::all_of(version.table(), &files)?
            .settle(&version, &writer)
            .await?;
        changes.purpose = Purpose::Fold;
        let done = CompactionReport {
            rewritten_files: changes.edited().len() as u64,
            rewritten_bytes: changes.edited().iter().map(|old| old.size()).sum(),
            added_files: changes.files().iter().filter_map(FileChange::added).count() as u64,
            ..CompactionReport::default()
        };
        transaction
            .change_files(&version, changes, Isolation::Snapshot)
            .await?;
        match transaction.commit_snapshots().await {
            Ok(summaries) => Ok(CompactionReport {
                removed_delete_files: total(&summaries, "removed-delete-files"),
                ..done
            }),
            Err(Error::Conflict(_)) => Ok(CompactionReport {
                failed: vec![
                    files
                        .iter()
                        .map(|file| file.location().to_owned())
                        .collect(),
                ],
                ..CompactionReport::default()
            }),
            Err(error) => Err(error),
        }
    }
}
