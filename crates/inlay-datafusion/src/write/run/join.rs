//! Evaluates the source of a row change, and plans its join with the target.
//!
//! A source that fits in memory is joined at once. A larger one is joined part by part, each with
//! a scan of the target that its own keys prune. Both sides are sorted instead if rows without a
//! partner in the whole source matter, or if a subquery might give each pass another result.

use std::sync::Arc;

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
use crate::write::lower::narrow::narrowed;
use crate::write::lower::{JoinKey, SourceJoin, source};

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
        let key_columns = Vec::from_iter(join.keys.iter().map(|key| key.column));
        let (context, target) = (
            self.state.task_ctx(),
            self.write.target.columns.project(&key_columns)?,
        );
        let seen = SeenKeys::new(join.repeats, target.fields, &source.schema(), &context)?;
        let placed =
            match SourceRows::evaluate(source.clone(), join.keys.len(), seen, context).await? {
                SourceRows::InMemory(rows) => self.at_once(rows, join).await?,
                SourceRows::Spilled(rows) => {
                    workers::refuse_spilled_source(self);
                    let plan = match join.needs_whole_source
                        || source::has_subquery_around(&self.write.input)?
                    {
                        true => self.sorted(rows).await?,
                        false => self.in_passes(rows, join.keys.clone()).await?,
                    };
                    Placed::Here(plan, self.write.layout().cloned())
                }
            };
        Ok((placed, Some(source)))
    }

    /// Joins a source that is in memory. The columns that are only copied stay out of the join.
    async fn at_once(&self, mut rows: SourcePart, join: &SourceJoin) -> Result<Placed> {
        let (job, context) = (self.pruned_by(&rows, &join.keys)?, self.state.task_ctx());
        let (schema, input) = (rows.schema(), self.write.input.clone());
        let copy = self.workers.as_ref().map(|_| rows.batches()).transpose()?;
        let mut layout = self.write.layout().cloned();
        let here = if let Some(layout) = &mut layout
            && !source::has_subquery_around(&input)?
            && let Some(columns) = rows.set_aside(&join.copies, &self.write.target.columns)
        {
            layout.source = Some(Arc::new(columns));
            let mut table =
                move |places: &[_]| Ok(Arc::new(rows.narrow_table(places, &context)?) as _);
            narrowed(input.clone(), layout, &mut table)?
        } else {
            source::fill(input.clone(), rows.into_table(&context)?)?
        };
        let portable = || source::fill(input, portable_table(schema, copy.unwrap_or_default())?);
        workers::place(&job, job.plan(here).await?.1, layout, portable).await
    }

    /// The same job with a scan that the keys of some source rows prune.
    fn pruned_by(&self, rows: &SourcePart, keys: &[JoinKey]) -> Result<Self> {
        let (conditions, keys) = rows.keys(&self.write.target.columns, keys)?;
        Ok(self.with_files(self.files.with_source_keys(conditions, keys)))
    }

    /// Joins each part in turn. A pass is planned when the last is over, since a plan keeps its hash table.
    async fn in_passes(&self, source: SpilledSource, keys: Vec<JoinKey>) -> Result<Plan> {
        let (title, job) = (format!("join, passes={}", source.parts.len()), self.clone());
        let passes = source
            .into_parts(self.state.task_ctx())
            .and_then(move |rows| {
                let (job, keys) = (job.clone(), keys.clone());
                async move {
                    let (job, context) = (job.pruned_by(&rows, &keys)?, job.state.task_ctx());
                    let input = source::fill(job.write.input.clone(), rows.into_table(&context)?)?;
                    job.plan(input).await?.1.execute(0, context)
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
