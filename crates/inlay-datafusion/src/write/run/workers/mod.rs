//! All that a write knows of workers. In a session without any, nothing here does anything.
//!
//! Each worker scans a share of the target's files and edits them, and [`route`] takes each change to
//! the worker of its file. The coordinator only learns what became of the files, and commits.

pub(crate) mod route;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit, try_cast};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use iceberg::spec::DataFile;
use inlay_iceberg::storage::{Io, Ledger};
use inlay_iceberg::{LiveFile, PortableTable, Writer};
use serde::{Deserialize, Serialize};

use self::route::route;
use super::job::{Job, Placed, optimise, physical};
use super::source_keys::{between, compares_alike};
use crate::Result;
use crate::error::Lift;
use crate::node::Plan;
use crate::placement::{Work, Workers, deal, reply};
use crate::scan::keys::{Keys, MOST_KEYS};
use crate::scan::provider::IcebergTable;
use crate::scan::target::TargetFiles;
use crate::write::apply::{Applied, ApplyChangesExec, FileOutcome};
use crate::write::changes::ChangeLayout;
use crate::write::keys::Repeats;
use crate::write::lower::{JoinKey, SourceJoin, source};

/// From this many bytes of files, the workers read a source themselves. A smaller one passes
/// through the coordinator, where each of its keys can prune the target.
const LARGE_SOURCE_BYTES: u64 = 8 << 20;

/// A write's plan for the workers.
pub(super) struct OnWorkers {
    pub(super) plan: Plan,
    /// The node within it that stands for the tasks which write the files.
    pub(super) node: Arc<ApplyChangesExec>,
    tasks: usize,
}

/// An [`ApplyChangesExec`] as it is sent to one task.
#[derive(Serialize, Deserialize)]
pub(crate) struct PortableApply {
    table: PortableTable,
    layout: Option<ChangeLayout>,
    may_defer: bool,
    files: BTreeMap<u32, Arc<LiveFile>>,
}

/// Keeps the plan that was made for this machine, unless the workers are worth it and can take over.
///
/// `input` builds the write's logical plan, with any source replaced by rows that can be sent to a worker.
pub(super) async fn place(
    job: &Job,
    here: Plan,
    layout: Option<ChangeLayout>,
    input: impl FnOnce() -> Result<LogicalPlan>,
) -> Result<Placed> {
    let remote = match &job.workers {
        Some(workers) if workers.are_worth(Work::of(&here)?.unwrap_or_default()) => {
            plan(job, workers, input()?).await?
        }
        _ => None,
    };
    Ok(remote.map_or(Placed::Here(here, layout), Placed::OnWorkers))
}

/// The plan in which the workers also read the source, if that is a large part of a table.
pub(super) async fn with_large_source(
    job: &Job,
    source: &LogicalPlan,
    join: &SourceJoin,
) -> Result<Option<OnWorkers>> {
    let workers = match &job.workers {
        Some(workers) if join.repeats == Repeats::Joined && is_deterministic_scan(source)? => {
            workers
        }
        _ => return Ok(None),
    };
    let scan = optimise(&job.state, source.clone())?;
    let scan = physical(&workers.state(&job.state), &scan).await?;
    if Work::of(&scan)?.is_none_or(|work| work.bytes < LARGE_SOURCE_BYTES) {
        return Ok(None);
    }
    let (target, state) = (&job.write.target.columns, state_for_queries(job));
    let ranges = key_ranges(target, &state, source.clone(), &scan.schema(), &join.keys).await?;
    let Some(ranges) = ranges else {
        return Ok(None);
    };
    let input = source::replace(job.write.input.clone(), |source| Ok(source.clone()))?;
    let job = job.with_files(job.files.with_source_keys(ranges, Keys::default()));
    plan(&job, workers, input).await
}

/// The job's session, in which a query such as the source may go to the workers by itself.
pub(super) fn state_for_queries(job: &Job) -> Cow<'_, SessionState> {
    let mut state = Cow::Borrowed(&*job.state);
    (job.workers.iter()).for_each(|workers| workers.give_to(state.to_mut()));
    state
}

/// Says why the write stays on this machine.
pub(super) fn refuse_spilled_source(job: &Job) {
    if let Some(workers) = &job.workers {
        workers.cannot_take("a source that is over the memory limit; put it in a table first");
    }
}

async fn plan(job: &Job, workers: &Workers, input: LogicalPlan) -> Result<Option<OnWorkers>> {
    let (job, tasks) = (job.with_state(workers.state(&job.state)), workers.tasks());
    let (target, (_, input)) = (&job.write.target, job.plan_in_partitions(input).await?);
    if !workers.are_worth(Work::of(&input)?.unwrap_or_default())
        || !workers.may_write(target.transaction.warehouse())
    {
        return Ok(None);
    }
    // The scan of the target is dealt out in the same way, so most changes stay on their worker.
    let sizes = (job.files.scanned().into_values()).map(|file| file.size());
    let tasks_of_files: Arc<[_]> = deal(sizes, tasks).into();
    let of_changes = job.write.layout().map(|_| tasks_of_files.clone());
    let input = route(input, target.version.table().clone(), tasks, of_changes)?;
    let mut node = job.applying(input, job.write.layout().cloned())?;
    node.tasks_of_files = tasks_of_files;
    let node = Arc::new(node);
    let plan = Arc::new(CoalescePartitionsExec::new(node.clone()));
    let plan = workers.take(plan, &job.state).await?;
    Ok(plan.map(|plan| OnWorkers { plan, node, tasks }))
}

impl OnWorkers {
    /// Returns what each task did. The job's transaction answers for the new files from then on.
    pub(super) async fn run(self, job: &Job) -> Result<Vec<Applied>> {
        let (context, ledger) = (job.state.task_ctx(), job.write.target.transaction.ledger());
        let new_files: fn(&Applied) -> Vec<&DataFile> = |applied| {
            let new = applied.files.iter().flat_map(FileOutcome::new_files);
            new.map(|file| &file.data).collect()
        };
        reply::collect(self.plan, context, self.tasks, &ledger, new_files).await
    }
}

/// Conditions that each row of the target meets if the source has its keys.
///
/// Gives `None` for a source of so few rows that the list of its keys serves better.
///
/// `types` are the columns of `source` as it runs. Until the plan is analysed, its own schema
/// may show a decimal where the join will compare a DOUBLE.
async fn key_ranges(
    target: &Schema,
    state: &SessionState,
    source: LogicalPlan,
    types: &Schema,
    keys: &[JoinKey],
) -> Result<Option<Vec<Expr>>> {
    let (schema, mut columns, mut bounds) =
        (source.schema().clone(), Vec::new(), vec![count(lit(1))]);
    for (key, of_join) in (schema.fields().len() - keys.len()..).zip(keys) {
        let column = target.field(of_join.column);
        if compares_alike(types.field(key).data_type(), column.data_type()) {
            let key = Expr::Column(Column::from(schema.qualified_field(key)));
            // A key that does not fit the column becomes NULL, and equals none of its values.
            let key = try_cast(key, column.data_type().clone());
            bounds.extend([min(key.clone()), max(key)]);
            columns.push((column, of_join.matches_null));
        }
    }
    let query = LogicalPlanBuilder::from(source)
        .aggregate(Vec::<Expr>::new(), bounds)?
        .build()?;
    let rows = collect(
        physical(state, &optimise(state, query)?).await?,
        state.task_ctx(),
    )
    .await?;
    let row = rows
        .iter()
        .filter(|batch| batch.num_rows() > 0)
        .flat_map(|batch| batch.columns());
    let row = row
        .map(|value| ScalarValue::try_from_array(value, 0))
        .collect::<Result<Vec<_>>>()?;
    Ok(match &row[..] {
        [ScalarValue::Int64(Some(rows)), bounds @ ..] if *rows > MOST_KEYS as i64 => {
            let ranges = columns.into_iter().zip(bounds.chunks(2));
            let ranges = ranges.map(|((column, matches_null), bounds)| {
                let range = between(column, bounds[0].clone(), bounds[1].clone());
                match matches_null {
                    true => range.or(ident(column.name()).is_null()),
                    false => range,
                }
            });
            Some(ranges.collect())
        }
        _ => None,
    })
}

/// Whether a plan gives the same rows each time, because it only filters and maps those of snapshots.
fn is_deterministic_scan(plan: &LogicalPlan) -> Result<bool> {
    let varies = |node: &LogicalPlan| {
        let is_plain = match node {
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Union(_) => true,
            LogicalPlan::TableScan(scan) => {
                scan.fetch.is_none() && IcebergTable::of(&scan.source).is_some()
            }
            _ => false,
        };
        Ok(!is_plain || node.expressions().iter().any(Expr::is_volatile))
    };
    Ok(!plan.exists(varies)? && !source::has_subquery_around(plan)?)
}

impl PortableApply {
    /// Describes the node with the files of one task. Without a task it has none.
    pub(crate) fn new(node: &ApplyChangesExec, task: Option<usize>) -> Result<Self> {
        let mut files = node.files.scanned();
        files.retain(|&id, _| {
            task.is_some() && node.tasks_of_files.get(id as usize) == task.as_ref()
        });
        Ok(Self {
            table: PortableTable::new(node.writer.table()).lift()?,
            layout: node.layout.as_deref().cloned(),
            may_defer: node.may_defer,
            files,
        })
    }

    pub(crate) fn open(self, input: Plan, io: &Io, threads: usize) -> Result<ApplyChangesExec> {
        let table = self.table.open(io).lift()?;
        let writer = Writer::new(table, Ledger::new(io.clone()), threads).lift()?;
        let files = Arc::new(TargetFiles::of(self.files));
        ApplyChangesExec::new(input, self.layout, self.may_defer, files, writer)
    }
}
