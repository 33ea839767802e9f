//! One attempt at a write: complete its plan, run it, and stage the files in the transaction.

pub(crate) mod driver;
mod join;
mod overwrite;
pub(crate) mod planner;
pub(crate) mod retry;
mod source_rows;
pub(crate) mod workers;

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;
use inlay_iceberg::{FileChange, FileChanges, Isolation, Settings, Writer, append_only};

use self::join::worth;
use super::apply::descriptor::{self, Descriptor};
use super::apply::{ApplyChangesExec, Role};
use super::lower::source;
use super::{Effect, Kind, Replace, Write, WriteReport};
use crate::Result;
use crate::error::Lift;
use crate::memory::Part;
use crate::placement::{Plan, Workers};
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

/// The plan that writes the files of a write.
pub(super) struct Applying {
    pub(super) plan: Plan,
    /// The node within it that does, or that stands for those on the workers.
    pub(super) node: Arc<ApplyChangesExec>,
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
        let written = attempt.changes.files().len();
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
            let (workers, state, files) = (
                Workers::of(state.config()),
                write.tuned(state)?,
                Arc::default(),
            );
            let input = source::replace(write.input.clone(), |source| Ok(source.clone()))?;
            let (logical, physical) = write.plan(&state, input.clone(), &files).await?;
            let remote = match worth(workers.as_ref(), &physical)? {
                Some(workers) => write.on_workers(workers, &state, input, &files).await?,
                None => None,
            };
            let applying =
                remote.map_or_else(|| write.applying(&state, physical, files, Role::Local), Ok)?;
            plans.push((logical, applying.plan));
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
        let (workers, state) = (Workers::of(state.config()), &self.tuned(state)?);
        let (table, files) = (self.target.version.table(), Arc::new(files));
        let (Applying { plan, node }, source_plan) =
            self.joined(state, workers.as_ref(), &files).await?;
        let (mut batches, mut results) =
            (execute_stream(plan.clone(), state.task_ctx())?, Vec::new());
        while let Some(batch) = batches.try_next().await? {
            let done: Vec<Descriptor> = descriptor::from_rows(&batch)?;
            if !matches!(node.role, Role::Local) {
                let new: Vec<_> = done
                    .iter()
                    .flat_map(|done| &done.new)
                    .map(|new| &new.data)
                    .collect();
                self.target.transaction.ledger().adopt(&new).await.lift()?;
            }
            results.extend(done);
        }
        if let (Some(workers), Role::Planned(_)) = (workers, &node.role) {
            descriptor::check_all_came(
                results.iter().filter(|done| done.is_last).count(),
                workers.tasks(),
            )?;
        }
        attempt.plans.extend([plan].into_iter().chain(source_plan));

        let mut rows = 0;
        for file in files.dropped() {
            rows += file.data.record_count() - table.deleted_rows(&file).await.lift()?.count();
            attempt.report.files += 1;
            attempt.changes.push(FileChange::Dropped(file));
        }
        for done in results {
            node.note(done.fallbacks);
            rows += done.rows;
            attempt.report.files += u64::from(done.old.is_some() || done.new.is_some());
            attempt.changes.tally.pages_copied += done.pages_copied;
            attempt.changes.tally.pages_rewritten += done.pages_rewritten;
            attempt.changes.tally.bytes_copied += done.bytes_copied;
            if let Some(id) = done.unchanged {
                (self.target.transaction).record_assignment(&self.target.version, files.get(id)?);
            }
            let old = done.old.map(|id| files.get(id)).transpose()?;
            attempt.changes.push(match (old, done.new.map(Arc::new)) {
                (Some(old), Some(new)) => FileChange::Spliced {
                    old,
                    new,
                    rows: Arc::new(done.mapping),
                },
                (Some(old), None) => FileChange::Dropped(old),
                (None, Some(new)) => FileChange::Added(new),
                (None, None) => continue,
            });
        }
        Ok(rows)
    }

    /// Puts the node that writes the files on top of the changes or the new rows.
    pub(super) fn applying(
        &self,
        state: &SessionState,
        input: Arc<dyn ExecutionPlan>,
        files: Arc<TargetFiles>,
        role: Role,
    ) -> Result<Applying> {
        let changes = match &self.kind {
            Kind::Change(changes) => Some(changes.clone()),
            Kind::Insert(_) => None,
        };
        let IcebergTable {
            version,
            transaction,
            ..
        } = &self.target;
        let writer = Writer::new(
            version.table().clone(),
            transaction.ledger(),
            state.config().target_partitions(),
        )
        .lift()?;
        let node = Arc::new(ApplyChangesExec::new(input, changes, files, writer, role)?);
        Ok(Applying {
            plan: node.clone(),
            node,
        })
    }

    /// The session with the settings that suit a write.
    fn tuned(&self, state: &SessionState) -> Result<SessionState> {
        let mut state = state.clone();
        // A write goes to the workers whole, or not at all.
        Workers::take_from(&mut state);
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
