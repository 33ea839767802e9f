//! Stages the changes of a statement, and then the folds that they make due.

use std::sync::Arc;

use inlay_iceberg::{
    Debts, FileChange, FileChanges, Isolation, LiveFile, Result, Selector, Writer,
};

use crate::scan::provider::IcebergTable;
use crate::write::WriteReport;

/// Returns the report with its counts of pages, and of deferred and folded files.
pub(super) async fn stage(
    target: &IcebergTable,
    changes: FileChanges,
    isolation: Isolation,
    threads: usize,
    mut report: WriteReport,
) -> Result<WriteReport> {
    let (version, transaction) = (&target.version, &target.transaction);
    let (mut tally, mut masked) = (changes.tally, masked_files(&changes));
    let carriers = changes
        .files()
        .iter()
        .filter(|change| matches!(change, FileChange::Added(new) if new.is_carrier()));
    report.carriers = carriers.count() as u64;

    let writer = Writer::new(version.table().clone(), transaction.ledger(), threads)?;
    let debts = Debts::of(&changes, &writer)?;
    transaction
        .change_files(version, changes, isolation)
        .await?;
    if !debts.is_empty() {
        let table = transaction.table(version.table().name()).await?;
        let version = table.at(&Selector::Ref(version.branch()?.to_owned()))?;
        let settled = debts.settle(&version, &writer).await?;
        for change in settled.files() {
            if let FileChange::Spliced { old, .. } = change {
                masked.retain(|(file, _)| file.location() != old.location());
                report.files_folded += 1;
            }
        }
        tally += settled.tally;
        transaction
            .change_files(&version, settled, isolation)
            .await?;
    }

    // Carriers come and go, so their hidden rows are only worth telling if there are no others.
    if report.files_folded > 0 || masked.iter().any(|(file, _)| !file.is_carrier()) {
        masked.retain(|(file, _)| !file.is_carrier());
    }
    Ok(WriteReport {
        files_deferred: masked.len() as u64,
        rows_hidden: masked.iter().map(|(_, hidden)| hidden).sum(),
        rows_of_deferred_files: masked.iter().map(|(file, _)| file.rows()).sum(),
        pages_rewritten: tally.pages_rewritten,
        pages_copied: tally.pages_copied,
        ..report
    })
}

/// Each with the number of its hidden rows.
fn masked_files(changes: &FileChanges) -> Vec<(Arc<LiveFile>, u64)> {
    let masked = changes.files().iter().filter_map(|change| match change {
        FileChange::Masked { data, deletes, .. } => Some((data.clone(), deletes.rows())),
        FileChange::Added(_) | FileChange::Dropped(_) | FileChange::Spliced { .. } => None,
    });
    masked.collect()
}
