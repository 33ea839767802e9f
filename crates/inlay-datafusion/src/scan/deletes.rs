//! Takes the rows that delete files remove out of a scan.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{AsArray, BooleanBufferBuilder, RecordBatch};
use datafusion::arrow::compute::{filter_record_batch, partition};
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
    pub(super) fn new(input: Plan, table: Table, files: HashMap<u32, Arc<LiveFile>>) -> Self {
        Self {
            input,
            table,
            files: Arc::new(files),
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }
}

impl Remover {
    async fn apply(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let column = |name| Result::<_>::Ok(batch.column(batch.schema_ref().index_of(name)?));
        let (ids, positions) = (
            column(FILE_ID)?,
            column(ROW)?.as_primitive::<Int64Type>().values(),
        );
        let mut is_live = BooleanBufferBuilder::new(batch.num_rows());
        for rows in partition(std::slice::from_ref(ids))?.ranges() {
            let id = ids.as_primitive::<UInt32Type>().value(rows.start);
            let Some(file) = self.node.files.get(&id) else {
                is_live.append_n(rows.len(), true);
                continue;
            };
            let deleted = match self.last.take() {
                Some((last, deleted)) if last == id => deleted,
                _ => self.node.table.deleted_rows(file).await.lift()?,
            };
            (positions[rows].iter()).for_each(|&row| is_live.append(!deleted.contains(row as u64)));
            self.last = Some((id, deleted));
        }
        let live = filter_record_batch(&batch, &is_live.finish().into())?;
        self.removed.add(batch.num_rows() - live.num_rows());
        Ok(live)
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
