//! Runs a compaction: folds the deferred changes, has the [`groups`] of files written anew, commits, and
//! then rewrites the files in which other writers changed rows meanwhile.

pub(crate) mod groups;

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::DataFile;
use inlay_iceberg::storage::Ledger;
use inlay_iceberg::{
    CompactedGroup, Compaction, CompactionOptions, CompactionReport, FileFilter, Group,
    PortableCompactedGroup, Warehouse,
};

use self::groups::{RewriteGroupsExec, Rewriter};
use super::memory::Part;
use crate::Result;
use crate::error::Lift;
use crate::placement::{Workers, reply};
use crate::scan::provider::IcebergTable;

/// The passes over groups of a format 1 table that other writers got in the way of.
const MOST_PASSES: usize = 3;

#[derive(Debug, Default)]
pub(crate) struct Totals {
    pub(crate) rewritten_files: u64,
    pub(crate) rewritten_bytes: u64,
    pub(crate) added_files: u64,
    pub(crate) failed_files: u64,
    pub(crate) removed_delete_files: u64,
}

impl Totals {
    fn add(&mut self, done: &CompactionReport) {
        self.rewritten_files += done.rewritten_files;
        self.rewritten_bytes += done.rewritten_bytes;
        self.added_files += done.added_files;
        self.removed_delete_files += done.removed_delete_files;
    }
}

struct Compactor<'a> {
    warehouse: &'a Warehouse,
    options: &'a CompactionOptions,
    state: &'a SessionState,
}

pub(crate) async fn compact(
    table: &IcebergTable,
    options: &CompactionOptions,
    filter: Option<&dyn FileFilter>,
    state: &SessionState,
) -> Result<Totals> {
    let (run, name) = (
        Compactor {
            warehouse: table.transaction.warehouse(),
            options,
            state,
        },
        table.version.table().name(),
    );
    let again = async |groups: &[Vec<String>]| {
        let version = run.warehouse.begin().await?.table(name).await?.current();
        Compaction::of_files(version, options, groups).await
    };
    let (mut totals, mut masked, mut version) =
        (Totals::default(), Vec::new(), table.version.clone());
    let folds = run
        .warehouse
        .fold(
            &version,
            options,
            filter,
            state.config().target_partitions(),
        )
        .await
        .lift()?;
    if !folds.is_empty() {
        version = run
            .warehouse
            .begin()
            .await
            .lift()?
            .table(name)
            .await
            .lift()?
            .current();
    }
    folds.iter().for_each(|done| totals.add(done));
    let unfolded = folds.iter().flat_map(|done| &done.failed).flatten().count() as u64;

    let mut compaction = Compaction::plan(version, options, filter).await.lift()?;
    for pass in 1..=MOST_PASSES {
        let mut failed = Vec::new();
        for done in run.pass(&compaction).await? {
            totals.add(&done);
            masked.extend(done.masked.into_iter().map(|file| vec![file]));
            failed.extend(done.failed);
        }
        totals.failed_files = unfolded + failed.iter().flatten().count() as u64;
        if totals.failed_files == unfolded || pass == MOST_PASSES {
            break;
        }
        compaction = again(&failed).await.lift()?;
    }
    // Alone in its group, a file loses its mask either to this pass or to the writer that overtakes it.
    if !masked.is_empty()
        && let Err(error) = async { run.pass(&again(&masked).await.lift()?).await }.await
    {
        run.warehouse.warnings().warn(format!(
            "{name} is compacted, but keeps some delete files: {}",
            crate::error_message(&error)
        ));
    }
    Ok(totals)
}

/// Rewrites and commits the groups of a compaction once. Returns the number of files that it replaced.
pub(crate) async fn rewrite_once(
    compaction: &Compaction,
    options: &CompactionOptions,
    warehouse: &Warehouse,
    state: &SessionState,
) -> Result<u64> {
    let run = Compactor {
        warehouse,
        options,
        state,
    };
    let commits = run.pass(compaction).await?;
    Ok(commits.iter().map(|done| done.rewritten_files).sum())
}

impl Compactor<'_> {
    /// Returns what each of its commits did.
    async fn pass(&self, compaction: &Compaction) -> Result<Vec<CompactionReport>> {
        let at_once = if self.options.commits_each_group {
            1
        } else {
            usize::MAX
        };
        let (here, mut commits) = (
            Rewriter::new(self.state.task_ctx(), self.options.concurrent_groups),
            Vec::new(),
        );
        for groups in compaction.groups.chunks(at_once) {
            let transaction = self.warehouse.begin().await.lift()?;
            transaction.limit_index_memory(Part::Index.share(&here.context));
            let ledger = transaction.ledger();
            let rewritten = match self.on_workers(groups, &ledger).await? {
                Some(rewritten) => rewritten,
                None => {
                    let rewrites: Vec<_> = groups
                        .iter()
                        .map(|group| here.rewrite(group, ledger.clone()))
                        .collect();
                    futures::stream::iter(rewrites)
                        .buffer_unordered(here.at_once)
                        .try_collect()
                        .await?
                }
            };
            commits.push(compaction.commit(&transaction, rewritten).await.lift()?);
        }
        Ok(commits)
    }

    /// The new files of the groups, if the workers are to write them.
    async fn on_workers(
        &self,
        groups: &[Group],
        ledger: &Ledger,
    ) -> Result<Option<Vec<CompactedGroup>>> {
        let work = groups.iter().map(Group::bytes).collect();
        let Some(workers) = Workers::of(self.state.config())
            .filter(|workers| workers.are_worth(work) && workers.may_write(self.warehouse))
        else {
            return Ok(None);
        };
        let node = RewriteGroupsExec::new(
            groups[0].table().clone(),
            groups.iter().cloned().enumerate().collect(),
            self.options.concurrent_groups,
        );
        let plan = Arc::new(CoalescePartitionsExec::new(Arc::new(node)));
        let Some(plan) = workers.take(plan, &workers.state(self.state)).await? else {
            return Ok(None);
        };
        let new_files: fn(&(usize, PortableCompactedGroup)) -> Vec<&DataFile> =
            |(_, done)| done.outputs.iter().map(|new| &new.data).collect();
        let context = self.state.task_ctx();
        let replies = reply::collect(plan, context, groups.len(), ledger, new_files).await?;
        let opened = (replies.into_iter()).map(|(number, done)| done.open(&groups[number]));
        Ok(Some(opened.collect()))
    }
}
