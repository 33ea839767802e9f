//! A node that passes for another, and runs it within the memory limit.
//!
//! It adds no node to a plan, because the metrics of workers are matched to nodes by their order.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{OrderingRequirements, PhysicalExpr};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, InputDistributionRequirements,
    PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::context_with;
use super::folder::naming_folder;
use super::join::SpillingJoin;
use super::pools::Uncounted;
use super::sort::sorted;
use super::streams::{limited, with_schema};
use crate::Result;
use crate::node::Plan;

/// How a node is run.
#[derive(Debug, Clone, Copy)]
pub(super) enum Method {
    Own,
    /// By itself, outside the pool. It holds only a batch or two of each input, and cannot spill.
    Uncounted,
    /// By [`sorted`].
    Sort,
    /// By a [`SpillingJoin`].
    Join,
}

#[derive(Debug, Clone)]
pub(super) struct StandIn {
    node: Plan,
    method: Method,
    /// The size of batches in the node's context.
    batch_rows: usize,
    /// The size that its batches are cut to, if the next node makes wide rows of them.
    most_rows: Option<usize>,
    is_root: bool,
    join: Arc<SpillingJoin>,
    /// Those that the node does not have, because it did not run itself.
    metrics: ExecutionPlanMetricsSet,
}

impl StandIn {
    /// The stand-in that a node is already, or else one that changes nothing.
    pub(super) fn of(node: Plan, batch_rows: usize) -> Self {
        match (&*node as &dyn Any).downcast_ref::<Self>() {
            Some(own) => own.clone(),
            None => Self {
                node,
                method: Method::Own,
                batch_rows,
                most_rows: None,
                is_root: false,
                join: Arc::default(),
                metrics: ExecutionPlanMetricsSet::new(),
            },
        }
    }

    pub(super) fn running(mut self, method: Method, batch_rows: usize) -> Self {
        (self.method, self.batch_rows) = (method, batch_rows);
        self
    }

    pub(super) fn giving_at_most(mut self, rows: usize) -> Self {
        self.most_rows = (rows < self.batch_rows).then_some(rows);
        self
    }

    /// It then has all temporary files below it name their folder.
    pub(super) fn at_root(mut self) -> Self {
        self.is_root = true;
        self
    }

    fn around(&self, node: Plan) -> Plan {
        Arc::new(Self {
            node,
            join: Arc::default(),
            metrics: ExecutionPlanMetricsSet::new(),
            ..*self
        })
    }

    /// The node's context, without what was meant only for the node above.
    fn context(&self, above: Arc<TaskContext>) -> Result<Arc<TaskContext>> {
        let (config, outside) = (above.session_config(), above.memory_pool().downcast_ref());
        if !self.is_root && outside.is_none() && config.batch_size() == self.batch_rows {
            return Ok(above);
        }
        let mut runtime = match self.is_root {
            true => naming_folder(&above.runtime_env())?,
            false => (*above.runtime_env()).clone(),
        };
        if let Some(Uncounted(pool)) = outside {
            runtime.memory_pool = pool.clone();
        }
        let config = config.clone().with_batch_size(self.batch_rows);
        Ok(context_with(&above, config, runtime))
    }

    fn sort(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let sort = self.node.downcast_ref::<SortExec>();
        let sort = sort.ok_or_else(|| internal_datafusion_err!("a sort has been replaced"))?;
        let input = sort.input().execute(partition, context.clone())?;
        let rows = sorted(input, sort.expr().clone(), context, &self.metrics)?;
        let count = MetricBuilder::new(&self.metrics).output_rows(partition);
        let rows = limited(rows.boxed(), sort.fetch());
        let rows = rows.inspect_ok(move |batch| count.add(batch.num_rows()));
        Ok(with_schema(self.schema(), rows.boxed()))
    }
}

/// The context for a node whose rows are counted already, with batches of so many rows.
pub(super) fn uncounted(context: &TaskContext, batch_rows: usize) -> Arc<TaskContext> {
    let mut runtime = (*context.runtime_env()).clone();
    runtime.memory_pool = Arc::new(Uncounted(runtime.memory_pool));
    let config = context.session_config().clone().with_batch_size(batch_rows);
    context_with(context, config, runtime)
}

impl DisplayAs for StandIn {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.fmt_as(format, f)
    }
}

impl ExecutionPlan for StandIn {
    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (node, context) = (&self.node, self.context(context)?);
        let rows = match self.method {
            Method::Own => node.execute(partition, context),
            Method::Uncounted => node.execute(partition, uncounted(&context, self.batch_rows)),
            Method::Sort => self.sort(partition, context),
            Method::Join => self.join.execute(node, partition, context, &self.metrics),
        }?;
        let Some(most) = self.most_rows else {
            return Ok(rows);
        };
        let cut = move |batch: RecordBatch| {
            let all = batch.num_rows();
            let firsts = stream::iter((0..all).step_by(most));
            firsts.map(move |first| Ok(batch.slice(first, most.min(all - first))))
        };
        let rows = rows.map_ok(cut).try_flatten();
        Ok(with_schema(self.schema(), rows.boxed()))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        let mut all = self.node.metrics()?;
        (self.metrics.clone_inner().iter()).for_each(|metric| all.push(metric.clone()));
        Some(all)
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Ok(self.around(replace_children_if_necessary(self.node.clone(), children)?))
    }

    fn reset_state(self: Arc<Self>) -> Result<Plan> {
        Ok(self.around(self.node.clone().reset_state()?))
    }

    fn name(&self) -> &str {
        self.node.name()
    }

    fn downcast_delegate(&self) -> Option<&dyn ExecutionPlan> {
        Some(&*self.node)
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.node.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.node.children()
    }

    fn fetch(&self) -> Option<usize> {
        self.node.fetch()
    }

    fn input_distribution_requirements(&self) -> InputDistributionRequirements {
        self.node.input_distribution_requirements()
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        self.node.required_input_ordering()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.node.maintains_input_order()
    }

    fn apply_expressions(
        &self,
        f: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.node.apply_expressions(f)
    }

    fn dynamic_expressions_produced(&self) -> Vec<Arc<dyn PhysicalExpr>> {
        self.node.dynamic_expressions_produced()
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        self.node.child_stats_requests(partition)
    }

    fn statistics_from_inputs(
        &self,
        inputs: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        self.node.statistics_from_inputs(inputs, args)
    }
}
