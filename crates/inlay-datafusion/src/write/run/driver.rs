//! The root of a write's plan, and the loop that runs a statement again after a conflict.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use inlay_iceberg::Transaction;

use super::retry::{autocommit, repin};
use super::{Kind, Replace, Write};
use crate::Result;
use crate::task::final_properties;
use crate::write::lower::node::{count_row, count_schema};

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
