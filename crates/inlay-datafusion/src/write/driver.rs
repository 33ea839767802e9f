//! The root of a write's plan, and the loop that runs a statement again after a conflict.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use datafusion::arrow::array::{RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use inlay_iceberg::{Transaction, Warehouse};

use super::apply::final_properties;
use super::{Kind, Replace, Write};
use crate::error::{Lift, is_lost};
use crate::scan::provider::IcebergTable;
use crate::{ErrorKind, Result, error_kind};

/// After this many tries, a file that is lost is taken to be one that the table still needs.
const MOST_LOSSES: u32 = 8;

/// Runs a statement in a transaction of its own, and again on the new state if its commit conflicts.
pub(crate) async fn autocommit<T, F>(
    warehouse: &Warehouse,
    mut statement: impl FnMut(Transaction) -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (started, mut failures, mut losses) = (Instant::now(), 0, 0);
    loop {
        let transaction = warehouse.begin().await.lift()?;
        let (error, may_conflict) = match statement(transaction.clone()).await {
            Ok(result) => match transaction.commit().await.lift() {
                Ok(()) => return Ok(result),
                Err(error) => (error, true),
            },
            Err(error) => {
                transaction.rollback().await;
                (error, false)
            }
        };
        // An expiry may have deleted files of the snapshot that the statement began at.
        let is_overtaken = may_conflict && error_kind(&error) == ErrorKind::Conflict
            || is_lost(&error)
                && losses < MOST_LOSSES
                && transaction.is_outdated().await.unwrap_or(false);
        (failures, losses) = (failures + 1, losses + u32::from(is_lost(&error)));
        match transaction.retry().wait(failures, started.elapsed()) {
            Some(wait) if is_overtaken => tokio::time::sleep(wait).await,
            _ => return Err(error),
        }
    }
}

/// The one row that a write returns.
pub(crate) fn count_row(rows: u64) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(
        count_schema(),
        vec![Arc::new(UInt64Array::from(vec![rows]))],
    )?)
}

pub(super) fn count_schema() -> SchemaRef {
    Arc::new(Schema::new(vec![Field::new(
        "count",
        DataType::UInt64,
        false,
    )]))
}

/// Moves the tables that the catalog provider gave out to the state of one transaction.
pub(super) async fn repin(plan: LogicalPlan, transaction: &Transaction) -> Result<LogicalPlan> {
    let mut moved = Vec::new();
    for table in IcebergTable::all_in(&plan)? {
        if table.loose && table.transaction.warehouse().is(transaction.warehouse()) {
            moved.push((table.repinned(transaction).await?, table));
        }
    }
    IcebergTable::replace_in(plan, |table| {
        moved
            .iter()
            .find(|(_, old)| old.is(table))
            .map(|(new, _)| new.clone())
    })
}

/// Plans and runs the tree below it, and commits unless the write belongs to a session's transaction.
///
/// It has no children until then, so that no optimiser changes a plan that is not final.
#[derive(Debug, Clone)]
pub(super) struct WriteDriverExec {
    write: Arc<Write>,
    state: Arc<SessionState>,
    ran: Arc<OnceLock<Vec<Arc<dyn ExecutionPlan>>>>,
    attempts: Count,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl WriteDriverExec {
    pub(super) fn new(write: Arc<Write>, state: SessionState) -> Self {
        let metrics = ExecutionPlanMetricsSet::new();
        let attempts = MetricBuilder::new(&metrics)
            .with_type(MetricType::Summary)
            .global_counter("attempts");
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
    pub(super) fn showing(self, plans: Vec<Arc<dyn ExecutionPlan>>) -> Self {
        self.ran.get_or_init(|| plans);
        self
    }

    async fn drive(self) -> Result<RecordBatch> {
        let Self {
            write,
            state,
            attempts,
            ..
        } = &self;
        let attempt = if write.target.loose {
            let repinned = async |transaction: Transaction| {
                attempts.add(1);
                write.repinned(&transaction).await?.run(state).await
            };
            autocommit(write.target.transaction.warehouse(), repinned).await?
        } else {
            attempts.add(1);
            write.run(state).await?
        };
        let report = attempt.report;
        for (name, count) in [("rows", report.rows), ("files", report.files)] {
            MetricBuilder::new(&self.metrics)
                .with_type(MetricType::Summary)
                .global_counter(name)
                .add(count as usize);
        }
        self.showing(attempt.plans);
        count_row(report.rows)
    }
}

impl Write {
    async fn repinned(&self, transaction: &Transaction) -> Result<Self> {
        let target = self.target.repinned(transaction).await?;
        let write = Self {
            target,
            input: repin(self.input.clone(), transaction).await?,
            ..self.clone()
        };
        // DataFusion's SQL has only the plain overwrite, whose meaning follows the partitioning.
        match self.kind {
            Kind::Insert(Replace::Partitions | Replace::Rows(_)) => write.overwriting(),
            _ => Ok(write),
        }
    }
}

impl DisplayAs for WriteDriverExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if format == DisplayFormatType::TreeRender {
            ""
        } else {
            "WriteDriverExec: "
        };
        write!(
            f,
            "{name}{} {}",
            self.write.verb,
            self.write.target.version.table().name()
        )
    }
}

impl ExecutionPlan for WriteDriverExec {
    fn name(&self) -> &str {
        "WriteDriverExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.ran.get().into_iter().flatten().collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if children.is_empty() {
            Ok(self)
        } else {
            internal_err!("a write that has run cannot be changed")
        }
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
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
