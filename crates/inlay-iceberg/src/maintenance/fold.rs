//! Folds all deferred changes of a table, in a commit that changes no row.

use std::collections::HashSet;
use std::sync::Arc;

use itertools::Itertools;

use super::{CompactionOptions, total};
use crate::change::{Notes, Purpose};
use crate::{
    CompactionReport, Debts, Error, FileChange, FileFilter, Isolation, LiveFile, Result, Version,
    Warehouse, Writer,
};

/// A writer that changes the same files all the time wins each race, and folds them by itself.
const MOST_TRIES: usize = 3;

impl Version {
    /// The carriers, and the files with carried rows, that pass the filter.
    pub async fn files_to_fold(
        &self,
        filter: Option<&dyn FileFilter>,
    ) -> Result<Vec<Arc<LiveFile>>> {
        let mut files = self.files(filter).await?.files;
        // Another engine may have put a delete file of its own in the place of the one that tells.
        let (table, mut homes) = (self.table(), HashSet::new());
        for carrier in files.iter().filter(|file| file.is_carrier()) {
            let notes = Notes::of(table, carrier).await?;
            homes.extend(notes.iter().flat_map(Notes::files).map(str::to_owned));
        }
        let is_home = |file: &LiveFile| {
            file.has_carried_rows() || file.has_deletes() && homes.contains(table.name_of(file))
        };
        files.retain(|file| file.is_carrier() || is_home(file));
        Ok(files)
    }
}

impl Warehouse {
    /// Returns the carried rows to those files of a table's main branch that pass the filter.
    pub async fn fold(
        &self,
        of: &Version,
        options: &CompactionOptions,
        filter: Option<&dyn FileFilter>,
        threads: usize,
    ) -> Result<Vec<CompactionReport>> {
        let table = of.table();
        let mut groups =
            Vec::from_iter(Some(of.files_to_fold(filter).await?).filter(|files| !files.is_empty()));
        if options.commits_each_group {
            let files = groups.into_iter().flatten();
            let by_partition =
                files.map(|file| ((file.spec_id, file.data.partition().clone()), file));
            groups = by_partition.into_group_map().into_values().collect();
        }
        let mut reports = Vec::new();
        for mut files in groups {
            let partitions = files
                .iter()
                .map(|file| table.partition_of(file))
                .collect::<Result<HashSet<_>>>()?;
            for tries in 1..=MOST_TRIES {
                let transaction = self.begin().await?;
                let version = transaction.table(table.name()).await?.current();
                files = version.files_to_fold(filter).await?;
                files.retain(|file| {
                    version
                        .table()
                        .partition_of(file)
                        .is_ok_and(|own| partitions.contains(&own))
                });

                let writer = Writer::new(version.table().clone(), transaction.ledger(), threads)?;
                let mut changes = Debts::all_of(version.table(), &files)?
                    .settle(&version, &writer)
                    .await?;
                changes.purpose = Purpose::Fold;
                let mut report = CompactionReport::default();
                for old in changes.edited() {
                    report.rewritten_files += 1;
                    report.rewritten_bytes += old.size();
                }
                report.added_files =
                    changes.files().iter().filter_map(FileChange::added).count() as u64;
                transaction
                    .change_files(&version, changes, Isolation::Snapshot)
                    .await?;
                match transaction.commit_snapshots().await {
                    Ok(summaries) => {
                        report.removed_delete_files = total(&summaries, "removed-delete-files")
                    }
                    Err(Error::Conflict(_)) if tries < MOST_TRIES => continue,
                    Err(Error::Conflict(_)) => {
                        let failed = vec![
                            files
                                .iter()
                                .map(|file| file.location().to_owned())
                                .collect(),
                        ];
                        report = CompactionReport {
                            failed,
                            ..CompactionReport::default()
                        };
                    }
                    Err(error) => return Err(error),
                }
                reports.push(report);
                break;
            }
        }
        Ok(reports)
    }
}
