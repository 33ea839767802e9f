//! The second stage of a write: its plan is completed and run, and its files are staged.
//!
//! - [`run`] is one attempt at a write, within one transaction.
//! - [`job`] plans and runs one input. An overwrite has two: its rows, and a DELETE.
//! - [`join`] evaluates the source into [`source_rows`], and joins those to the target, which their [`source_keys`] prune.
//! - [`overwrite`] removes the partitions that an overwrite has written to.
//! - [`settle`] folds the files that then have too many hidden rows.
//! - [`workers`] is all that a write knows of other machines.
//! - [`retry`] commits, and starts again after a conflict.
//! - [`replay`] gives that next attempt a [`recording`] of any source that can be read only once.
//! - [`driver`] and [`planner`] do all this for a write that stands in a plan, as in `ctx.sql`.

mod driver;
mod job;
mod join;
mod overwrite;
pub(crate) mod planner;
mod recording;
pub(crate) mod replay;
pub(crate) mod retry;
mod settle;
mod source_keys;
mod source_rows;
pub(crate) mod workers;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_err;
use datafusion::execution::SessionState;
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::{FileChange, FileChanges, Isolation, Settings, append_only};

use self::overwrite::replace_partitions;
use super::WriteReport;
use super::changes::Effect;
use super::lower::{Kind, Replace, Write};
use crate::Result;
use crate::error::Lift;
use crate::memory::{Part, anonymous, compact};
use crate::node::Plan;
use crate::syntax::operation::Operation;
use crate::write::run::job::{Job, Placed};

/// What the jobs of a write have done so far.
#[derive(Debug, Default)]
struct Attempt {
    changes: FileChanges,
    /// The plans that ran, with their metrics.
    plans: Vec<Plan>,
}

/// Writes the files, and stages them in the target's transaction. Also returns the plans that ran.
pub(crate) async fn run(write: &Write, state: &SessionState) -> Result<(WriteReport, Vec<Plan>)> {
    let (version, transaction) = (&write.target.version, &write.target.transaction);
    version.branch().lift()?;
    let settings = version.table().settings().lift()?;
    if settings.append_only && !only_adds(write) {
        return Err(append_only(version.table().name())).lift();
    }
    transaction.limit_index_memory(Part::Index.share(&state.task_ctx()));
    // These add no row, so they cannot double one that an insert brings meanwhile.
    if matches!(write.operation, Operation::Update | Operation::Delete) {
        transaction.pass_inserts_if_overdue();
    }

    if write.operation == Operation::Truncate {
        transaction.forget_sequences(version).await.lift()?;
        transaction.forget_loads(version).await.lift()?;
    }

    let mut attempt = Attempt::default();
    let rows = Job::new(write, state)?.run(&mut attempt).await?;
    let data_files = attempt
        .changes
        .files()
        .iter()
        .filter(|change| !matches!(change, FileChange::Masked { .. }));
    let files = data_files.count() as u64;
    match &write.kind {
        Kind::Insert(Replace::Rows(delete)) => {
            _ = Job::new(delete, state)?.run(&mut attempt).await?
        }
        Kind::Insert(Replace::Partitions) => replace_partitions(write, state, &mut attempt).await?,
        Kind::Insert(Replace::Nothing) | Kind::Change(..) => {}
    }
    attempt.changes.is_auto = is_auto(write.operation, &settings);
    let report = WriteReport {
        verb: write.operation.verb(),
        table: Some(version.table().name().to_string()),
        rows,
        files,
        ..WriteReport::default()
    };
    let isolation = isolation(write.operation, &settings);
    let threads = state.config().target_partitions();
    let staged = settle::stage(&write.target, attempt.changes, isolation, threads, report);
    Ok((Box::pin(staged).await.lift()?, attempt.plans))
}

/// The new values that a row change would assign, in batches of the assigned columns. Nothing is written.
pub(crate) async fn new_values(write: &Write, state: &SessionState) -> Result<Vec<RecordBatch>> {
    let mut job = Job::new(write, state)?;
    job.workers = None;
    let (Placed::Here(plan, Some(layout)), _) = job.plan_input().await? else {
        return internal_err!("a job without workers was placed on them");
    };
    let fields = anonymous(&write.target.columns.project(&layout.columns)?);
    let changes = plan.execute(0, job.state.task_ctx())?;
    (changes
        .map(|batch| {
            compact(&RecordBatch::try_new(
                fields.clone(),
                layout.all_values(&batch?)?,
            )?)
        })
        .try_collect())
    .await
}

fn only_adds(write: &Write) -> bool {
    match &write.kind {
        Kind::Insert(replace) => matches!(replace, Replace::Nothing),
        Kind::Change(layout, _) => layout.effects.iter().all(|of| *of == Effect::Insert),
    }
}

fn isolation(operation: Operation, settings: &Settings) -> Isolation {
    use Operation::{Apply, Copy, CreateTable, Delete, Insert, Merge, Truncate, Update, Upsert};
    match operation {
        Update => settings.update_isolation,
        Delete => settings.delete_isolation,
        Merge | Upsert | Apply => settings.merge_isolation,
        Insert | Copy | CreateTable | Truncate => settings.isolation(),
    }
}

fn is_auto(operation: Operation, settings: &Settings) -> bool {
    use Operation::{Apply, Copy, CreateTable, Delete, Insert, Merge, Truncate, Update, Upsert};
    match operation {
        Update => settings.auto.update,
        Delete => settings.auto.delete,
        Merge | Upsert | Apply => settings.auto.merge,
        Insert | Copy | CreateTable | Truncate => settings.auto.others,
    }
}
