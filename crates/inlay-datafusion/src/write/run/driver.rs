//! The root of a write that stands in a physical plan, as one from `ctx.sql` or under EXPLAIN does.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_err;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use inlay_iceberg::Transaction;

use super::replay::Replays;
use super::retry::{autocommit, repin};
use super::{Kind, Replace, run};
use crate::Result;
use crate::node::{Plan, counter, final_properties, heading, node_methods};
use crate::write::lower::Write;
use crate::write::lower::node::{count_row, count_schema};

/// Plans and runs the tree below it, and commits unless the write belongs to a session's transaction.
///
/// It has no children until then, so that no optimiser changes a plan that is not final.
#[derive(Debug, Clone)]
pub(super) struct WriteDriverExec {
    write: Arc<Write>,
    state: Arc<SessionState>,
    ran: Arc<OnceLock<Vec<Plan>>>,
    attempts: Count,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteDriverExec {
    pub(super) fn new(write: Arc<Write>, state: SessionState) -> Self {
        let metrics = ExecutionPlanMetricsSet::new();
        let attempts = counter(&metrics, "attempts");
        Self {
            write,
            state: Arc::new(state),
            ran: Arc::default(),
            attempts,
            properties: final_properties(count_schema(), 1),
            metrics,
        }
    }

    /// The node as it is after running these plans.
    pub(super) fn showing(self, plans: Vec<Plan>) -> Self {
        self.ran.get_or_init(|| plans);
        self
    }

    async fn drive(self) -> Result<RecordBatch> {
        let (write, state) = (&self.write, &self.state);
        let (report, plans) = if write.target.is_unpinned {
            let replays = Arc::<Replays>::default();
            let attempt = async |transaction: Transaction| {
                self.attempts.add(1);
                let state = replays.next_attempt((**state).clone());
                run(&repinned(write, &transaction).await?, &state).await
            };
            autocommit(write.target.transaction.warehouse(), true, attempt).await?
        } else {
            self.attempts.add(1);
            run(write, state).await?
        };
        counter(&self.metrics, "rows").add(report.rows as usize);
        counter(&self.metrics, "files").add(report.files as usize);
        if report.files_folded > 0 {
            counter(&self.metrics, "files_folded").add(report.files_folded as usize);
        }
        self.showing(plans);
        count_row(report.rows)
    }
}

/// The same write on the tables as this transaction sees them.
async fn repinned(write: &Write, transaction: &Transaction) -> Result<Write> {
    let write = Write {
        target: write.target.repinned(transaction).await?,
        input: repin(write.input.clone(), transaction).await?,
        ..write.clone()
    };
    // DataFusion's SQL has only the plain overwrite, whose meaning follows the partitioning.
    match write.kind {
        Kind::Insert(Replace::Partitions | Replace::Rows(_)) => write.overwriting(),
        Kind::Insert(Replace::Nothing) | Kind::Change(..) => Ok(write),
    }
}

impl DisplayAs for WriteDriverExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", heading(self, format), self.write)
    }
}

impl ExecutionPlan for WriteDriverExec {
    node_methods!("WriteDriverExec");

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.ran.get().into_iter().flatten().collect()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        if children.is_empty() {
            Ok(self)
        } else {
            internal_err!("a write that has run cannot be changed")
        }
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::once(self.clone().drive()),
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}
