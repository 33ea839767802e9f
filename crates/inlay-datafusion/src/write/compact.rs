//! Runs a compaction: sorts and writes each group, commits, and mends what other writers overtook.

use std::sync::Arc;

use datafusion::execution::memory_pool::{FairSpillPool, MemoryConsumer, MemoryLimit};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::{
    Compacted, Compaction, CompactionOptions, FileFilter, Group, Rewritten, Transaction, Warehouse,
};

use super::insert::in_order;
use super::memory::{Part, context_with};
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;

/// A group can be far larger than memory, so its sort spills even if the session has no limit.
const MEMORY_WITHOUT_LIMIT: usize = 4 << 30;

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

struct Run<'a> {
    warehouse: &'a Warehouse,
    options: &'a CompactionOptions,
    context: Arc<TaskContext>,
    concurrent_groups: usize,
}

pub(crate) async fn compact(
    table: &IcebergTable,
    options: &CompactionOptions,
    filter: Option<&dyn FileFilter>,
    state: &SessionState,
) -> Result<Totals> {
    let (run, name) = (
        Run::new(table.transaction.warehouse(), options, state),
        table.version.table().name(),
    );
    let again = async |groups: &[Vec<String>]| {
        let version = run.warehouse.begin().await?.table(name).await?.current();
        Compaction::of_files(version, options, groups).await
    };
    let mut compaction = Compaction::plan(table.version.clone(), options, filter)
        .await
        .lift()?;
    let (mut totals, mut masked) = (Totals::default(), Vec::new());
    for pass in 1..=MOST_PASSES {
        let mut failed = Vec::new();
        for done in run.pass(&compaction).await? {
            totals.rewritten_files += done.rewritten_files;
            totals.rewritten_bytes += done.rewritten_bytes;
            totals.added_files += done.added_files;
            totals.removed_delete_files += done.removed_delete_files;
            masked.extend(done.masked.into_iter().map(|file| vec![file]));
            failed.extend(done.failed);
        }
        totals.failed_files = failed.iter().flatten().count() as u64;
        if totals.failed_files == 0 || pass == MOST_PASSES {
            break;
        }
        compaction = again(&failed).await.lift()?;
    }
    // Alone in its group, a file loses its mask either to this pass or to the writer that overtakes it.
    if !masked.is_empty()
        && let Err(error) = async { run.pass(&again(&masked).await.lift()?).await }.await
    {
        log::warn!(
            "{name} is compacted, but keeps some delete files: {}",
            crate::error_message(&error)
        );
    }
    Ok(totals)
}

impl<'a> Run<'a> {
    fn new(warehouse: &'a Warehouse, options: &'a CompactionOptions, state: &SessionState) -> Self {
        let (mut context, mut groups) = (state.task_ctx(), 1);
        if !matches!(context.memory_pool().memory_limit(), MemoryLimit::Finite(_)) {
            let runtime = RuntimeEnv {
                memory_pool: Arc::new(FairSpillPool::new(MEMORY_WITHOUT_LIMIT)),
                ..(*context.runtime_env()).clone()
            };
            (context, groups) = (context_with(&context, state.config().clone(), runtime), 2);
        }
        Self {
            warehouse,
            options,
            context,
            concurrent_groups: options.concurrent_groups.unwrap_or(groups),
        }
    }

    /// Returns what each of its commits did.
    async fn pass(&self, compaction: &Compaction) -> Result<Vec<Compacted>> {
        let at_once = if self.options.commits_each_group {
            1
        } else {
            usize::MAX
        };
        let mut commits = Vec::new();
        for groups in compaction.groups.chunks(at_once) {
            let transaction = self.warehouse.begin().await.lift()?;
            transaction.limit_index_memory(Part::Index.share(&self.context));
            let rewrites: Vec<_> = groups
                .iter()
                .map(|group| self.rewrite(group, &transaction))
                .collect();
            let rewritten =
                futures::stream::iter(rewrites).buffer_unordered(self.concurrent_groups);
            let rewritten = rewritten.try_collect().await?;
            commits.push(compaction.commit(&transaction, rewritten).await.lift()?);
        }
        Ok(commits)
    }

    async fn rewrite(&self, group: &Group, transaction: &Transaction) -> Result<Rewritten> {
        let (context, (schema, rows)) = (&self.context, group.read().lift()?);
        let memory =
            MemoryConsumer::new("the row groups of new files").register(context.memory_pool());
        let threads = context.session_config().target_partitions();
        let mut files = group
            .writer(transaction.ledger(), threads, Part::RowGroup.share(context))
            .await
            .lift()?;
        let mut rows: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(
            schema.clone(),
            rows.map(Lift::lift),
        ));
        if group.needs_sort() {
            rows = in_order(group.table(), rows, context.clone())?;
        }
        while let Some(batch) = rows.try_next().await? {
            files.write(&batch, &schema).await.lift()?;
            memory.try_resize(files.memory_size())?;
        }
        files.finish(group).await.lift()
    }
}
