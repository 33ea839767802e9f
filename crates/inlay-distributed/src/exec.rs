//! The root of a plan that runs on workers.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use datafusion_distributed::{
    DISTRIBUTED_DATAFUSION_TASK_ID_LABEL, DistributedMetricsFormat,
    rewrite_distributed_plan_with_metrics,
};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_datafusion::Result;
use inlay_datafusion::remote::Plan;
use url::Url;

use crate::channel::{Channels, name};

/// The metrics have been sent by the time that the rows end, but a task that never ran sends none.
const METRICS_WAIT: Duration = Duration::from_millis(20);

/// The engine prints a panic if the runtime stops while it ends a failed statement.
const WIND_DOWN: Duration = Duration::from_millis(500);

/// Checks the workers, runs the engine's stages, and then shows them with the workers' metrics.
#[derive(Debug, Clone)]
pub(crate) struct WorkersExec {
    stages: Plan,
    /// It has what the engine needs, which the session's own context is spared.
    context: Arc<TaskContext>,
    /// The worker of each task.
    seats: Vec<Url>,
    channels: Channels,
    measured: Arc<OnceLock<Plan>>,
}

/// What one worker did.
#[derive(Default)]
struct Share {
    bytes_scanned: usize,
    files_written: usize,
}

impl WorkersExec {
    pub(crate) fn new(
        stages: Plan,
        context: Arc<TaskContext>,
        seats: Vec<Url>,
        channels: Channels,
    ) -> Self {
        Self {
            stages,
            context,
            seats,
            channels,
            measured: Arc::default(),
        }
    }

    async fn roll_call(&self) -> Result<()> {
        try_join_all(self.seats.iter().map(|url| self.channels.greet(url)))
            .await
            .map(drop)
    }

    async fn start(self) -> Result<SendableRecordBatchStream> {
        self.roll_call().await?;
        let rows = self.stages.execute(0, self.context.clone())?;
        let rows = stream::try_unfold(rows, async |mut rows| match rows.try_next().await {
            Ok(batch) => Ok(batch.map(|batch| (batch, rows))),
            Err(error) => {
                drop(tokio::time::timeout(WIND_DOWN, rows.count()).await);
                Err(error)
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    /// A worker that is shut down in good order can end its streams as if they were complete.
    async fn finish(self) -> Result<()> {
        self.roll_call().await?;
        let measured =
            rewrite_distributed_plan_with_metrics(self.stages, DistributedMetricsFormat::PerTask);
        if let Ok(Ok(measured)) = tokio::time::timeout(METRICS_WAIT, measured).await {
            self.measured.get_or_init(|| measured);
        }
        Ok(())
    }

    /// The bytes that went from one machine to another, and each worker's share of the work.
    fn totals(&self, measured: &Plan) -> Result<(usize, BTreeMap<&str, Share>)> {
        let (mut shuffled, mut shares) = (0, BTreeMap::<_, Share>::new());
        measured.apply(|node| {
            for metric in node.metrics().unwrap_or_default().iter() {
                let task = metric
                    .labels()
                    .iter()
                    .find(|label| label.name() == DISTRIBUTED_DATAFUSION_TASK_ID_LABEL);
                let seat =
                    task.and_then(|task| self.seats.get(task.value().parse::<usize>().ok()?));
                let value = metric.value();
                let share = seat.map(|url| shares.entry(name(url)).or_default());
                match (value.name(), share) {
                    ("bytes_transferred", _) => shuffled += value.as_usize(),
                    ("bytes_scanned", Some(share)) => share.bytes_scanned += value.as_usize(),
                    ("files_spliced" | "files_added", Some(share)) => {
                        share.files_written += value.as_usize()
                    }
                    _ => {}
                }
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        Ok((shuffled, shares))
    }
}

impl DisplayAs for WorkersExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if format != DisplayFormatType::TreeRender {
            f.write_str("WorkersExec: ")?;
        }
        write!(f, "tasks={}", self.seats.len())?;
        let Some(Ok((shuffled, shares))) = self.measured.get().map(|plan| self.totals(plan)) else {
            return Ok(());
        };
        write!(f, ", bytes_shuffled={shuffled}")?;
        for (worker, share) in shares {
            let (bytes, files) = (share.bytes_scanned, share.files_written);
            write!(
                f,
                ", {worker}=[bytes_scanned={bytes}, files_written={files}]"
            )?;
        }
        Ok(())
    }
}

impl ExecutionPlan for WorkersExec {
    fn name(&self) -> &str {
        "WorkersExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.stages.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![self.measured.get().unwrap_or(&self.stages)]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self {
            stages: children.swap_remove(0),
            measured: Arc::default(),
            ..(*self).clone()
        }))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rows = stream::once(self.clone().start()).try_flatten();
        let end = stream::once(self.clone().finish()).filter_map(async |end| end.err().map(Err));
        let all = RecordBatchStreamAdapter::new(self.schema(), rows.chain(end));
        Ok(Box::pin(all))
    }
}
