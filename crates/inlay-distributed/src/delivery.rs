//! Gets a statement past the engine's two fixed time limits on the plan of a task.
//!
//! A worker waits 10 s for a plan that is asked for, and forgets one that is not asked for in 10 minutes.

use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::TaskContext;
use datafusion_distributed::{MaybeEncoded, SetPlanRequest, WorkerChannel};
use futures::{StreamExt, stream};
use http::HeaderMap;
use tokio::sync::{oneshot, watch};

const REMIND_EVERY: Duration = Duration::from_secs(120);

/// The plans of one statement: those on their way, and those that have arrived or failed to.
#[derive(Debug, Clone, Default)]
pub(crate) struct Deliveries(watch::Sender<(usize, usize)>);

/// One plan is on its way for as long as this lives.
pub(crate) struct Delivery(Deliveries);

impl Deliveries {
    pub(crate) fn start(&self) -> Delivery {
        self.0.send_modify(|(open, _)| *open += 1);
        Delivery(self.clone())
    }

    /// The engine starts all of them at once, and no task runs until the coordinator asks for rows.
    pub(crate) async fn all_done(&self) {
        let mut counts = self.0.subscribe();
        drop(counts.wait_for(|&(open, done)| open == 0 && done > 0).await);
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        (self.0)
            .0
            .send_modify(|(open, done)| (*open, *done) = (*open - 1, *done + 1));
    }
}

/// Keeps a task alive once its plan has `arrived`, and never ends.
///
/// It sends an empty plan for the task. The worker refuses that, but has looked the task up.
pub(crate) fn remind(
    mut worker: Box<dyn WorkerChannel>,
    of: &SetPlanRequest,
    arrived: oneshot::Receiver<()>,
    context: Arc<TaskContext>,
) -> impl Future<Output = ()> + use<> {
    let (task_key, task_count, url) = (of.task_key, of.task_count, of.target_worker_url.clone());
    async move {
        drop(arrived.await);
        loop {
            tokio::time::sleep(REMIND_EVERY).await;
            let empty = SetPlanRequest {
                task_key,
                task_count,
                plan: MaybeEncoded::Encoded(Vec::new()),
                work_unit_feed_declarations: Vec::new(),
                target_worker_url: url.clone(),
                query_start_time_ns: 0,
            };
            let nothing = stream::empty().boxed();
            drop(
                worker
                    .coordinator_channel(
                        HeaderMap::new(),
                        empty,
                        nothing,
                        Default::default(),
                        &context,
                    )
                    .await,
            );
        }
    }
}
