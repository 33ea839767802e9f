//! Completes the plan of a write's changes or new rows, given its source.
//!
//! A source that fits in memory is joined at once. A larger one is joined part by part, each with
//! a scan of the target that its own keys prune. Both sides are sorted instead if rows without a
//! partner in the whole source matter, or if a subquery might give each pass another result.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use futures::{StreamExt, TryStreamExt, stream};

use super::source_rows::{Evaluated, Rows, Spilled, portable_table};
use super::{Applying, Effect, Kind, Write};
use crate::Result;
use crate::memory::streams::Streams;
use crate::memory::{Part, anonymous, for_sorting};
use crate::placement::Plan;
use crate::placement::{Work, Workers};
use crate::scan::predicate::unless;
use crate::scan::provider::IcebergTable;
use crate::scan::target::TargetFiles;
use crate::write::Changes;
use crate::write::apply::Role;
use crate::write::lower::source;

impl Write {
    /// Runs the source, if there is one. Returns the plan that is still to run, and the source's.
    pub(super) async fn joined(
        &self,
        state: &SessionState,
        workers: Option<&Workers>,
        files: &Arc<TargetFiles>,
    ) -> Result<(Applying, Option<Plan>)> {
        let here = |input| self.applying(state, input, files.clone(), Role::Local);
        let (Some(source), Kind::Change(changes)) = (source::find(&self.input)?, &self.kind) else {
            let (_, plan) = self.plan(state, self.input.clone(), files).await?;
            let remote = match worth(workers, &plan)? {
                Some(workers) => {
                    self.on_workers(workers, state, self.input.clone(), files)
                        .await?
                }
                None => None,
            };
            return Ok((remote.map_or_else(|| here(plan), Ok)?, None));
        };
        let source = optimise(state, source)?;
        let source = match workers {
            Some(workers) => {
                if let Some(whole) = self.with_source_on_workers(workers, state, files).await? {
                    return Ok((whole, None));
                }
                let mut state = state.clone();
                workers.give_to(&mut state);
                physical(&state, &source).await?
            }
            None => physical(state, &source).await?,
        };
        let evaluated = Evaluated::run(source.clone(), state.task_ctx()).await?;
        if let (Some(workers), Evaluated::Spilled(_)) = (workers, &evaluated) {
            workers.cannot_take("a source that is over the memory limit; put it in a table first");
        }
        let plan = match evaluated {
            Evaluated::InMemory(rows) => {
                let copy = workers.map(|_| rows.copy());
                let (plan, files) = self.with_rows(state, changes, rows, files).await?;
                if let (Some(workers), Some(rows)) = (worth(workers, &plan)?, copy) {
                    let input = source::fill(self.input.clone(), portable_table(rows)?)?;
                    if let Some(remote) = self.on_workers(workers, state, input, &files).await? {
                        return Ok((remote, Some(source)));
                    }
                }
                plan
            }
            Evaluated::Spilled(rows)
                if !changes.needs_whole_source && !source::has_subquery_around(&self.input)? =>
            {
                self.in_passes(state, changes, rows, files).await?
            }
            Evaluated::Spilled(rows) => {
                let mut state = state.clone();
                let options = state.config_mut().options_mut();
                // DataFusion plans a sort-merge join only under these three settings.
                options.optimizer.prefer_hash_join = false;
                options.optimizer.repartition_joins = true;
                options.execution.target_partitions = 2;
                let input = source::fill(self.input.clone(), rows.into_table())?;
                let (_, plan) = self.plan(&state, input, files).await?;
                let changes = plan.execute(0, for_sorting(Part::JoinSort, state.task_ctx()))?;
                Streams::new(
                    "join, sorted".into(),
                    plan.schema(),
                    vec![changes.boxed()],
                    None,
                )
                .plan(None)?
            }
        };
        Ok((here(plan)?, Some(source)))
    }

    /// Also returns the files with what the rows tell of them.
    async fn with_rows(
        &self,
        state: &SessionState,
        changes: &Changes,
        rows: Rows,
        files: &TargetFiles,
    ) -> Result<(Plan, Arc<TargetFiles>)> {
        let (hints, keys) = rows.keys(&self.target.columns, &changes.keys)?;
        let table = rows.into_table(&state.task_ctx());
        let input = source::fill(self.input.clone(), table)?;
        let files = Arc::new(files.knowing(hints, keys));
        Ok((self.plan(state, input, &files).await?.1, files))
    }

    /// Each pass is planned when the last is over, since a plan keeps its hash table.
    async fn in_passes(
        &self,
        state: &SessionState,
        changes: &Changes,
        source: Spilled,
        files: &Arc<TargetFiles>,
    ) -> Result<Plan> {
        let title = format!("join, passes={}", source.parts.len());
        let shared = Arc::new((self.clone(), state.clone(), changes.clone(), files.clone()));
        let passes = source.into_parts(state.task_ctx()).and_then(move |rows| {
            let shared = shared.clone();
            async move {
                let (write, state, changes, files) = &*shared;
                let (plan, _) = write.with_rows(state, changes, rows, files).await?;
                plan.execute(0, state.task_ctx())
            }
        });
        let mut passes = passes.boxed();
        let first = passes.try_next().await?;
        let first =
            first.ok_or_else(|| internal_datafusion_err!("a spilled source has no part"))?;
        let schema = anonymous(&first.schema());
        let common = schema.clone();
        let batches = (stream::iter([Ok(first)]).chain(passes).try_flatten()).map(move |batch| {
            Ok(RecordBatch::try_new(
                common.clone(),
                batch?.columns().to_vec(),
            )?)
        });
        Streams::new(title, schema, vec![batches.boxed()], None).plan(None)
    }

    /// Plans `input`, which is the write's own with something in the place of any source, in one partition.
    pub(super) async fn plan(
        &self,
        state: &SessionState,
        input: LogicalPlan,
        files: &Arc<TargetFiles>,
    ) -> Result<(LogicalPlan, Plan)> {
        let (logical, mut physical) = self.plan_in_partitions(state, input, files).await?;
        if physical.output_partitioning().partition_count() != 1 {
            physical = Arc::new(CoalescePartitionsExec::new(physical));
        }
        Ok((logical, physical))
    }

    pub(super) async fn plan_in_partitions(
        &self,
        state: &SessionState,
        input: LogicalPlan,
        files: &Arc<TargetFiles>,
    ) -> Result<(LogicalPlan, Plan)> {
        let input = IcebergTable::replace_in(input, |table| {
            table.target.is_some().then(|| table.for_run(files.clone()))
        })?;
        let logical = optimise(state, input)?;
        if matches!(&self.kind, Kind::Change(changes) if changes.effects == [Effect::Delete])
            && source::find(&self.input)?.is_none()
            && let Some(kept) = whole_condition(&logical).as_ref().and_then(unless)
        {
            files.kept_rows.get_or_init(|| kept);
        }
        let physical = physical(state, &logical).await?;
        Ok((logical, physical))
    }
}

/// The workers, if the write that has this plan here is large enough for them.
pub(super) fn worth<'a>(workers: Option<&'a Workers>, plan: &Plan) -> Result<Option<&'a Workers>> {
    Ok(match workers {
        Some(workers) if workers.are_worth(Work::of(plan)?.unwrap_or_default()) => Some(workers),
        _ => None,
    })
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
