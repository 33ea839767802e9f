//! One attempt at a write: complete its plan, run it, and stage the files in the transaction.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};
use inlay_iceberg::{FileChanges, Isolation, Settings, Writer, append_only};

use super::apply::ApplyChangesExec;
use super::memory::Part;
use super::{Effect, Kind, Replace, Write, WriteReport, descriptor, source};
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::scan::target::TargetFiles;

/// Gathers what the parts of a write do.
#[derive(Debug, Default)]
pub(crate) struct Attempt {
    pub(super) changes: FileChanges,
    /// The plans that ran, with their metrics.
    pub(super) plans: Vec<Arc<dyn ExecutionPlan>>,
    pub(crate) report: WriteReport,
}

impl Write {
    /// Writes the files, and stages them in the target's transaction.
    pub(crate) async fn run(&self, state: &SessionState) -> Result<Attempt> {
        let IcebergTable {
            version,
            transaction,
            ..
        } = &self.target;
        let settings = version.table().settings().lift()?;
        self.check(&settings)?;
        transaction.limit_index_memory(Part::Index.share(&state.task_ctx()));
        let mut attempt = Attempt::default();
        let rows = self
            .write_files(state, TargetFiles::default(), &mut attempt)
            .await?;
        let written = attempt.changes.added().len();
        match &self.kind {
            Kind::Insert(Replace::Rows(delete)) => drop(
                delete
                    .write_files(state, TargetFiles::default(), &mut attempt)
                    .await?,
            ),
            Kind::Insert(Replace::Partitions) => {
                self.replace_partitions(state, &mut attempt).await?
            }
            _ => {}
        }
        let tally = attempt.changes.tally;
        let files = if matches!(self.kind, Kind::Insert(_)) {
            written as u64
        } else {
            attempt.report.files
        };
        attempt.report = WriteReport {
            verb: self.verb,
            rows,
            files,
            pages_rewritten: tally.pages_rewritten,
            pages_copied: tally.pages_copied,
        };
        transaction
            .change_files(
                version,
                std::mem::take(&mut attempt.changes),
                self.isolation(&settings),
            )
            .await
            .lift()?;
        Ok(attempt)
    }

    /// The logical and the physical plans that [`Write::run`] would have, but for the source's keys.
    pub(super) async fn explain(
        &self,
        state: &SessionState,
    ) -> Result<Vec<(LogicalPlan, Arc<dyn ExecutionPlan>)>> {
        let delete = if let Kind::Insert(Replace::Rows(delete)) = &self.kind {
            Some(&**delete)
        } else {
            None
        };
        let mut plans = Vec::new();
        for write in [Some(self), delete].into_iter().flatten() {
            let (state, files) = (write.tuned(state)?, Arc::default());
            let input = source::replace(write.input.clone(), |source| Ok(source.clone()))?;
            let (logical, physical) = write.plan(&state, input, &files).await?;
            plans.push((logical, write.applying(&state, physical, files)?));
        }
        Ok(plans)
    }

    fn check(&self, settings: &Settings) -> Result<()> {
        self.target.version.branch().lift()?;
        let only_adds = match &self.kind {
            Kind::Insert(replace) => matches!(replace, Replace::Nothing),
            Kind::Change(changes) => changes
                .effects
                .iter()
                .all(|effect| *effect == Effect::Insert),
        };
        if settings.append_only && !only_adds {
            return Err(append_only(self.target.version.table().name())).lift();
        }
        Ok(())
    }

    fn isolation(&self, settings: &Settings) -> Isolation {
        match self.verb {
            "UPDATE" => settings.update_isolation,
            "DELETE" => settings.delete_isolation,
            "MERGE" => settings.merge_isolation,
            _ => settings.isolation(),
        }
    }

    /// Runs the plan, adds its files to the attempt, and returns the number of rows it affected.
    pub(super) async fn write_files(
        &self,
        state: &SessionState,
        files: TargetFiles,
        attempt: &mut Attempt,
    ) -> Result<u64> {
        let (state, table) = (&self.tuned(state)?, self.target.version.table());
        let files = Arc::new(files);
        let (input, source_plan) = self.joined(state, &files).await?;
        let plan = self.applying(state, input, files.clone())?;
        let results = collect(plan.clone(), state.task_ctx()).await?;
        attempt.plans.extend([plan].into_iter().chain(source_plan));

        let mut rows = 0;
        for file in files.dropped() {
            rows += file.data.record_count() - table.deleted_rows(&file).await.lift()?.count();
            attempt.report.files += 1;
            attempt.changes.remove(file);
        }
        for batch in results {
            for done in descriptor::from_rows(&batch, table)? {
                rows += done.rows;
                attempt.report.files += u64::from(done.old.is_some() || done.new.is_some());
                attempt.changes.tally.pages_copied += done.pages_copied;
                attempt.changes.tally.pages_rewritten += done.pages_rewritten;
                attempt.changes.tally.bytes_copied += done.bytes_copied;
                if let Some(old) = done.old {
                    attempt.changes.remove(files.get(old)?);
                }
                if let Some(new) = done.new {
                    attempt.changes.add(Arc::new(new));
                }
            }
        }
        Ok(rows)
    }

    /// Puts the node that writes the files on top of the changes or the new rows.
    fn applying(
        &self,
        state: &SessionState,
        input: Arc<dyn ExecutionPlan>,
        files: Arc<TargetFiles>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let changes = match &self.kind {
            Kind::Change(changes) => Some(changes.clone()),
            Kind::Insert(_) => None,
        };
        let IcebergTable {
            version,
            transaction,
            columns,
            ..
        } = &self.target;
        let writer = Writer::new(
            version.table().clone(),
            transaction.ledger(),
            state.config().target_partitions(),
        )
        .lift()?;
        Ok(Arc::new(ApplyChangesExec::new(
            input, changes, files, writer, columns,
        )))
    }

    /// The session with the settings that suit a write.
    fn tuned(&self, state: &SessionState) -> Result<SessionState> {
        let mut state = state.clone();
        let options = state.config_mut().options_mut();
        match self.kind {
            // One shared hash table leaves the probing side in order, and copies none of its columns.
            Kind::Change(_) => {
                options.optimizer.hash_join_single_partition_threshold = usize::MAX;
                options.optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
                options.optimizer.enable_round_robin_repartition = false;
            }
            // A load keeps the order of its input, since that is what makes bounds worth having.
            Kind::Insert(_) if is_pipeline(&self.input)? => {
                options.optimizer.enable_round_robin_repartition = false;
                options.optimizer.repartition_file_scans = false;
            }
            // DataFusion would deal the sorted batches out to threads, to convert their values.
            Kind::Insert(_)
                if self
                    .input
                    .exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))? =>
            {
                options.optimizer.enable_round_robin_repartition = false;
            }
            Kind::Insert(_) => {}
        }
        Ok(state)
    }
}

fn is_pipeline(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::{Filter, Limit, Projection, SubqueryAlias, TableScan, Values};
    Ok(!plan.exists(|node| {
        Ok(!matches!(
            node,
            Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_) | TableScan(_) | Values(_)
        ))
    })?)
}
