//! Plans the input of a write, has it applied, and notes what became of each file.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use inlay_iceberg::{FileChange, FileChanges, Writer};

use super::workers::{self, OnWorkers};
use super::{Attempt, is_auto};
use crate::Result;
use crate::error::Lift;
use crate::node::Plan;
use crate::placement::Workers;
use crate::scan::predicate::complement;
use crate::scan::provider::IcebergTable;
use crate::scan::target::TargetFiles;
use crate::write::apply::{ApplyChangesExec, FileOutcome};
use crate::write::changes::{ChangeLayout, Effect};
use crate::write::lower::{Kind, Write, source};

/// One input of a write, on its way to files.
#[derive(Clone)]
pub(super) struct Job {
    pub(super) write: Arc<Write>,
    /// The session, with the settings that suit the write. Its queries stay on this machine.
    pub(super) state: Arc<SessionState>,
    pub(super) files: Arc<TargetFiles>,
    pub(super) workers: Option<Workers>,
}

/// A plan of changes or of new rows that is ready to run, and where.
pub(super) enum Placed {
    /// It has one partition. The layout is that of its changes, unless it gives only new rows.
    Here(Plan, Option<ChangeLayout>),
    OnWorkers(OnWorkers),
}

impl Job {
    pub(super) fn new(write: &Write, state: &SessionState) -> Result<Self> {
        Ok(Self {
            write: Arc::new(write.clone()),
            state: Arc::new(tuned(write, state)?),
            files: Arc::default(),
            workers: Workers::of(state.config()).filter(|_| write.returned.is_none()),
        })
    }

    /// The same job with another scan of its target.
    pub(super) fn with_files(&self, files: TargetFiles) -> Self {
        let files = Arc::new(files);
        Self {
            files,
            ..self.clone()
        }
    }

    /// The same job, planned with other settings.
    pub(super) fn with_state(&self, state: SessionState) -> Self {
        let state = Arc::new(state);
        Self {
            state,
            ..self.clone()
        }
    }

    /// Returns the plan of the input, which is still to run, and that of its source if that has run.
    pub(super) async fn plan_input(&self) -> Result<(Placed, Option<Plan>)> {
        match (source::find(&self.write.input)?, &self.write.kind) {
            (Some(source), Kind::Change(_, join)) => self.join(source, join).await,
            _ => Ok((self.place(self.write.input.clone()).await?.1, None)),
        }
    }

    /// Writes the files, adds them to the attempt, and returns the number of rows that it affected.
    pub(super) async fn run(&self, attempt: &mut Attempt) -> Result<u64> {
        let (placed, source) = self.plan_input().await?;
        let (plan, node, applied) = match placed {
            Placed::OnWorkers(remote) => (
                remote.plan.clone(),
                remote.node.clone(),
                remote.run(self).await?,
            ),
            Placed::Here(input, layout) => {
                let node = Arc::new(self.applying(input, layout)?);
                let applied = Box::pin(node.apply(0, self.state.task_ctx())).await?;
                (node.clone() as Plan, node, vec![applied])
            }
        };
        attempt.plans.extend([plan].into_iter().chain(source));

        let mut rows = applied.iter().map(|part| part.rows).sum();
        for file in self.files.dropped() {
            let table = self.write.target.version.table();
            let live = table.live_rows(&file).await.lift()?;
            rows += live;
            attempt.changes.rows.deleted += live;
            attempt.changes.push(FileChange::Dropped(file));
        }
        applied
            .iter()
            .for_each(|part| attempt.changes.rows += part.counts);
        for outcome in applied.into_iter().flat_map(|part| part.files) {
            self.record(outcome, &node, &mut attempt.changes)?;
        }
        Ok(rows)
    }

    fn record(
        &self,
        outcome: FileOutcome,
        node: &ApplyChangesExec,
        changes: &mut FileChanges,
    ) -> Result<()> {
        let target = &self.write.target;
        let assign =
            |file, rows| (target.transaction).record_assignment(&target.version, file, rows);
        match outcome {
            FileOutcome::Added(new) => changes.push(FileChange::Added(Arc::new(new))),
            FileOutcome::Emptied(old) => changes.push(FileChange::Dropped(self.files.get(old)?)),
            FileOutcome::Assigned(old, rows) => assign(self.files.get(old)?, rows.assigned),
            FileOutcome::Masked(old, mask) => {
                changes.push(FileChange::masked(self.files.get(old)?, mask))
            }
            FileOutcome::Spliced {
                old,
                new,
                mask,
                rows,
                pages_copied,
                pages_rewritten,
                bytes_copied,
                fallbacks,
            } => {
                node.show_fallbacks(fallbacks);
                changes.tally.pages_copied += pages_copied;
                changes.tally.pages_rewritten += pages_rewritten;
                changes.tally.bytes_copied += bytes_copied;
                let (old, new, rows) = (self.files.get(old)?, Arc::new(new), Arc::new(rows));
                assign(old.clone(), &rows.assigned - &rows.changed);
                let masked = mask.map(|mask| FileChange::masked(new.clone(), mask));
                changes.push(FileChange::Spliced { old, new, rows });
                masked.into_iter().for_each(|masked| changes.push(masked));
            }
        }
        Ok(())
    }

    /// The logical and the physical plan that [`Job::run`] would have, but for the source's keys.
    pub(super) async fn explain(&self) -> Result<(LogicalPlan, Plan)> {
        let input = source::replace(self.write.input.clone(), |source| Ok(source.clone()))?;
        Ok(match self.place(input).await? {
            (logical, Placed::Here(input, layout)) => {
                (logical, Arc::new(self.applying(input, layout)?))
            }
            (logical, Placed::OnWorkers(remote)) => (logical, remote.plan),
        })
    }

    /// Plans `input` for wherever it is best run.
    async fn place(&self, input: LogicalPlan) -> Result<(LogicalPlan, Placed)> {
        let (logical, plan) = self.plan(input.clone()).await?;
        let layout = self.write.layout().cloned();
        Ok((
            logical,
            workers::place(self, plan, layout, || Ok(input)).await?,
        ))
    }

    /// Plans `input` in one partition. That is the write's logical plan, with any source already filled in.
    pub(super) async fn plan(&self, input: LogicalPlan) -> Result<(LogicalPlan, Plan)> {
        let (logical, mut physical) = self.plan_in_partitions(input).await?;
        if physical.output_partitioning().partition_count() != 1 {
            physical = Arc::new(CoalescePartitionsExec::new(physical));
        }
        Ok((logical, physical))
    }

    pub(super) async fn plan_in_partitions(
        &self,
        input: LogicalPlan,
    ) -> Result<(LogicalPlan, Plan)> {
        let input = IcebergTable::replace_in(input, |table| {
            (table.target.is_some()).then(|| table.with_target_files(self.files.clone()))
        })?;
        let logical = optimise(&self.state, input)?;
        // A plain DELETE drops a file unread if its bounds show that no row of it stays.
        if (self.write.layout()).is_some_and(|layout| layout.effects == [Effect::Delete])
            && source::find(&self.write.input)?.is_none()
            && self.write.returned.is_none()
            && let Some(kept) = whole_condition(&logical).as_ref().and_then(complement)
        {
            self.files.keep_condition.get_or_init(|| kept);
        }
        let physical = physical(&self.state, &logical).await?;
        Ok((logical, physical))
    }

    /// Puts the node that writes the files on top of the changes or the new rows.
    pub(super) fn applying(
        &self,
        input: Plan,
        layout: Option<ChangeLayout>,
    ) -> Result<ApplyChangesExec> {
        let (target, threads) = (&self.write.target, self.state.config().target_partitions());
        let (table, ledger) = (target.version.table().clone(), target.transaction.ledger());
        let writer = Writer::new(table, ledger, threads).lift()?;
        let may_defer = is_auto(self.write.operation, &writer.table().settings().lift()?);
        let mut node = ApplyChangesExec::new(input, layout, may_defer, self.files.clone(), writer)?;
        node.returned = self.write.returned.clone();
        Ok(node)
    }
}

/// The session with the settings that suit a write.
fn tuned(write: &Write, state: &SessionState) -> Result<SessionState> {
    let mut state = state.clone();
    // A write goes to the workers whole, or not at all.
    Workers::take_from(&mut state);
    let options = state.config_mut().options_mut();
    match write.kind {
        // One shared hash table leaves the probing side in order, and copies none of its columns.
        Kind::Change(..) => {
            options.optimizer.hash_join_single_partition_threshold = usize::MAX;
            options.optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
            options.optimizer.enable_round_robin_repartition = false;
        }
        // A load keeps the order of its input, since that is what makes bounds worth having.
        Kind::Insert(_) if is_pipeline(&write.input)? => {
            options.optimizer.enable_round_robin_repartition = false;
            options.optimizer.repartition_file_scans = false;
        }
        // DataFusion would deal the sorted batches out to threads, to convert their values.
        Kind::Insert(_)
            if write
                .input
                .exists(|node| Ok(matches!(node, LogicalPlan::Sort(_))))? =>
        {
            options.optimizer.enable_round_robin_repartition = false;
        }
        Kind::Insert(_) => {}
    }
    Ok(state)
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

pub(super) async fn physical(state: &SessionState, plan: &LogicalPlan) -> Result<Plan> {
    state
        .query_planner()
        .create_physical_plan(plan, state)
        .await
}

pub(super) fn optimise(state: &SessionState, plan: LogicalPlan) -> Result<LogicalPlan> {
    let analysed = state
        .analyzer()
        .execute_and_check(plan, state.config_options(), |_, _| {})?;
    state.optimizer().optimize(analysed, state, |_, _| {})
}

/// The condition on the table's own columns, if the plan only filters a scan of the target.
fn whole_condition(plan: &LogicalPlan) -> Option<Expr> {
    match plan {
        LogicalPlan::TableScan(scan) => IcebergTable::of(&scan.source)?
            .target
            .as_ref()
            .map(|_| lit(true)),
        // What a projection computes has a name of its own, which no file has bounds for.
        LogicalPlan::Projection(projection) => whole_condition(&projection.input),
        LogicalPlan::Filter(filter) => {
            let unqualified = filter
                .predicate
                .clone()
                .unalias_nested()
                .data
                .transform_up(|expr| match expr {
                    Expr::Column(column) => Ok(Transformed::yes(Expr::Column(
                        Column::new_unqualified(column.name),
                    ))),
                    other => Ok(Transformed::no(other)),
                });
            Some(whole_condition(&filter.input)?.and(unqualified.ok()?.data))
        }
        _ => None,
    }
}
