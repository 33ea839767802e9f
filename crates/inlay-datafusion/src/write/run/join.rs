//! Evaluates the source of a row change, and plans its join with the target.
//!
//! A source that fits in memory is joined at once. A larger one is joined part by part, each with
//! a scan of the target that its own keys prune. Both sides are sorted instead if rows without a
//! partner in the whole source matter, or if a subquery might give each pass another result.

use datafusion::common::internal_datafusion_err;
use datafusion::logical_expr::LogicalPlan;
use futures::{StreamExt, TryStreamExt, stream};

use super::job::{Job, Placed, optimise, physical};
use super::source_rows::{SourcePart, SourceRows, SpilledSource, portable_table};
use super::workers;
use crate::Result;
use crate::memory::streams::Streams;
use crate::memory::{Part, anonymous, for_sorting, relabelled};
use crate::node::Plan;
use crate::write::keys::SeenKeys;
use crate::write::lower::{SourceJoin, source};

impl Job {
    /// Returns the plan of the changes, which is still to run, and that of the source if it has run.
    pub(super) async fn join(
        &self,
        source: LogicalPlan,
        join: &SourceJoin,
    ) -> Result<(Placed, Option<Plan>)> {
        if let Some(whole) = workers::with_large_source(self, &source, join).await? {
            return Ok((Placed::OnWorkers(whole), None));
        }
        let source = optimise(&self.state, source)?;
        let source = physical(&workers::state_for_queries(self), &source).await?;
        let (context, target) = (
            self.state.task_ctx(),
            self.write.target.columns.project(&join.keys)?,
        );
        let seen = SeenKeys::new(join.repeats, target.fields, &source.schema(), &context)?;
        let placed = match SourceRows::evaluate(source.clone(), seen, context).await? {
            SourceRows::InMemory(rows) => {
                let copy = self.workers.as_ref().map(|_| rows.batches());
                let (schema, input) = (rows.schema(), self.write.input.clone());
                let (job, plan) = self.with_rows(rows, &join.keys).await?;
                let portable =
                    || source::fill(input, portable_table(schema, copy.unwrap_or_default())?);
                workers::place(&job, plan, portable).await?
            }
            SourceRows::Spilled(rows) => {
                workers::refuse_spilled_source(self);
                Placed::Here(
                    match join.needs_whole_source || source::has_subquery_around(&self.write.input)?
                    {
                        true => self.sorted(rows).await?,
                        false => self.in_passes(rows, join.keys.clone()).await?,
                    },
                )
            }
        };
        Ok((placed, Some(source)))
    }

    /// Plans the join with some source rows. Also returns the job, whose scan their keys now prune.
    async fn with_rows(&self, rows: SourcePart, keys: &[usize]) -> Result<(Self, Plan)> {
        let (conditions, keys) = rows.keys(&self.write.target.columns, keys)?;
        let table = rows.into_table(&self.state.task_ctx());
        let input = source::fill(self.write.input.clone(), table)?;
        let job = self.with_files(self.files.with_source_keys(conditions, keys));
        let (_, plan) = job.plan(input).await?;
        Ok((job, plan))
    }

    /// Joins each part in turn. A pass is planned when the last is over, since a plan keeps its hash table.
    async fn in_passes(&self, source: SpilledSource, keys: Vec<usize>) -> Result<Plan> {
        let (title, job) = (format!("join, passes={}", source.parts.len()), self.clone());
        let passes = source
            .into_parts(self.state.task_ctx())
            .and_then(move |rows| {
                let (job, keys) = (job.clone(), keys.clone());
                async move {
                    let (job, plan) = job.with_rows(rows, &keys).await?;
                    plan.execute(0, job.state.task_ctx())
                }
            });
        let mut passes = passes.boxed();
        let first = passes.try_next().await?;
        let first =
            first.ok_or_else(|| internal_datafusion_err!("a spilled source has no part"))?;
        let schema = anonymous(&first.schema());
        let common = schema.clone();
        let batches = (stream::iter([Ok(first)]).chain(passes).try_flatten())
            .map(move |batch| relabelled(&batch?, &common));
        Streams::new(title, schema, vec![batches.boxed()], None).plan(None)
    }

    /// Joins the whole source by sorting both sides.
    async fn sorted(&self, source: SpilledSource) -> Result<Plan> {
        let mut state = (*self.state).clone();
        let options = state.config_mut().options_mut();
        // DataFusion plans a sort-merge join only under these three settings.
        options.optimizer.prefer_hash_join = false;
        options.optimizer.repartition_joins = true;
        options.execution.target_partitions = 2;
        let context = for_sorting(Part::JoinSort, state.task_ctx());
        let input = source::fill(self.write.input.clone(), source.into_table())?;
        let (_, plan) = self.with_state(state).plan(input).await?;
        let changes = vec![plan.execute(0, context)?.boxed()];
        Streams::new("join, sorted".into(), plan.schema(), changes, None).plan(None)
    }
}
