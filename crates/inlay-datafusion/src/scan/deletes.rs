//! Takes the rows that delete files remove out of a scan.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::compute::partition;
use datafusion::arrow::datatypes::{Int64Type, UInt32Type};
use datafusion::common::Statistics;
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::execution_plan::CardinalityEffect;
use datafusion::physical_plan::filter_pushdown::{
    ChildPushdownResult, FilterDescription, FilterPushdownPhase, FilterPushdownPropagation,
};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricType, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use inlay_iceberg::{DeletedRows, LiveFile, Table};

use super::holes;
use super::target::{FILE_ID, ROW};
use crate::Result;
use crate::error::Lift;
use crate::node::{Plan, heading, node_methods};

/// Its input has [`FILE_ID`] and [`ROW`]. A file's deletes are read when its first row arrives.
#[derive(Debug, Clone)]
pub(crate) struct ApplyDeletesExec {
    input: Plan,
    pub(super) table: Table,
    /// Those that have delete files, by their number in the scan.
    pub(super) files: Arc<HashMap<u32, Arc<LiveFile>>>,
    /// False if nothing above depends on the order of the rows within a batch.
    keeps_order: bool,
    metrics: ExecutionPlanMetricsSet,
}

/// The work of one partition.
struct Remover {
    node: ApplyDeletesExec,
    /// It is held here too, since the table's cache may have no room for it.
    last: Option<(u32, Arc<DeletedRows>)>,
    removed: Count,
}

impl ApplyDeletesExec {
    pub(super) fn in_any_order(&self) -> Self {
        Self {
            keeps_order: false,
            ..self.clone()
        }
    }

    pub(super) fn new(input: Plan, table: Table, files: HashMap<u32, Arc<LiveFile>>) -> Self {
        Self {
            input,
            table,
            files: Arc::new(files),
            keeps_order: true,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl Remover {
    async fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let holes = self.hidden_rows(&batch).await?;
        self.removed.add(holes.len());
        match self.node.keeps_order {
            _ if holes.is_empty() => Ok(batch),
            true => holes::close(&batch, &holes),
            false => holes::fill(batch, &holes),
        }
    }

    /// The ascending indexes of the rows that delete files remove.
    async fn hidden_rows(&mut self, batch: &RecordBatch) -> Result<Vec<usize>> {
        let column = |name| Result::<_>::Ok(batch.column(batch.schema_ref().index_of(name)?));
        let (ids, positions) = (
            column(FILE_ID)?,
            column(ROW)?.as_primitive::<Int64Type>().values(),
        );
        let mut holes = Vec::new();
        for rows in partition(std::slice::from_ref(ids))?.ranges() {
            let id = ids.as_primitive::<UInt32Type>().value(rows.start);
            let Some(file) = self.node.files.get(&id) else {
                continue;
            };
            let deleted = match self.last.take() {
                Some((last, deleted)) if last == id => deleted,
                _ => self.node.table.deleted_rows(file).await.lift()?,
            };
            // Most batches are one run of positions, and take one search of the bitmap.
            let mut start = rows.start;
            for run in positions[rows].chunk_by(|a, b| a + 1 == *b) {
                let first = run[0] as u64;
                match run.len() {
                    1 => holes.extend(deleted.contains(first).then_some(start)),
                    count => holes.extend(
                        deleted
                            .within(first..first + count as u64)
                            .map(|row| start + (row - first) as usize),
                    ),
                }
                start += run.len();
            }
            self.last = Some((id, deleted));
        }
        Ok(holes)
    }
}

impl DisplayAs for ApplyDeletesExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = heading(self, format);
        write!(f, "{heading}files_with_deletes={}", self.files.len())
    }
}

impl ExecutionPlan for ApplyDeletesExec {
    node_methods!("ApplyDeletesExec", input);

    fn properties(&self) -> &Arc<PlanProperties> {
        self.input.properties()
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            metrics: ExecutionPlanMetricsSet::new(),
            ..(*self).clone()
        }))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn cardinality_effect(&self) -> CardinalityEffect {
        CardinalityEffect::LowerEqual
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let removed = MetricBuilder::new(&self.metrics).with_type(MetricType::Summary);
        let remover = Remover {
            node: self.clone(),
            last: None,
            removed: removed.counter("rows_deleted", partition),
        };
        let state = (self.input.execute(partition, context)?, remover);
        let rows = futures::stream::try_unfold(state, async |(mut input, mut remover)| {
            Ok(match input.try_next().await? {
                Some(batch) => Some((remover.apply(batch).await?, (input, remover))),
                None => None,
            })
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        Ok(Arc::new((*inputs[0]).clone().to_inexact()))
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        FilterDescription::from_children(filters, &self.children())
    }

    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        _: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Plan>> {
        Ok(FilterPushdownPropagation::if_all(pushed))
    }
}
