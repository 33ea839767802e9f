//! Ctrl-C and SIGTERM.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use inlay_datafusion::Warehouse;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::failure::Failure;
use crate::status;

/// Runs `work` until it ends or the user presses Ctrl-C, which drops it.
///
/// From the first call on, Ctrl-C no longer ends the process by itself.
pub(crate) async fn or_ctrl_c(
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    tokio::select! {
        // Polling the signal first installs its handler before any work starts.
        biased;
        Ok(()) = tokio::signal::ctrl_c() => Err(Failure::interrupted()),
        result = work => result,
    }
}

/// Like [`or_ctrl_c`], but a commit in flight runs to its end, so that its statement can tell the outcome.
///
/// It calls `stop` first. `work` must then start no further statement.
pub(crate) async fn or_ctrl_c_between_commits(
    warehouse: &Warehouse,
    stop: impl FnOnce(),
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let mut way_out = JoinSet::new();
    way_out.spawn(leave_if_stuck(warehouse.clone()));
    let ctrl_c = async {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    };
    between_commits(warehouse, ctrl_c, stop, work).await
}

/// Like [`or_ctrl_c_between_commits`], for any signal.
pub(crate) async fn between_commits(
    warehouse: &Warehouse,
    signal: impl Future<Output = ()>,
    stop: impl FnOnce(),
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let mut work = pin!(work);
    tokio::select! {
        biased;
        () = signal => stop(),
        result = &mut work => return result,
    }
    let mut has_waited = false;
    loop {
        // Asked before the poll, so that a commit which has just ended is still reported.
        let was_committing = warehouse.is_committing();
        if let Some(result) = (&mut work).now_or_never() {
            return result.and(Err(Failure::interrupted()));
        }
        match was_committing || warehouse.is_committing() {
            true if !std::mem::replace(&mut has_waited, true) => {
                status::line("Waiting for the commit that has started.")
            }
            true => {}
            false => break,
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Err(Failure::interrupted())
}

/// DataFusion's planner cannot be dropped in the middle of a step, which may take long.
async fn leave_if_stuck(warehouse: Warehouse) {
    while tokio::signal::ctrl_c().await.is_ok() {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if !warehouse.is_committing() {
            status::line("This step cannot be cancelled. Press Ctrl-C again to leave the shell.");
            if tokio::signal::ctrl_c().await.is_ok() && !warehouse.is_committing() {
                std::process::exit(130);
            }
        }
    }
}

/// Counts Ctrl-C and SIGTERM, which from then on no longer end the process by themselves.
#[derive(Clone)]
pub(crate) struct Signals(watch::Receiver<u32>);

impl Signals {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let (sender, count) = watch::channel(0);
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
                let listening = signal(kind)
                    .map_err(|cause| Failure::new(format!("cannot listen for signals: {cause}")));
                let (mut signals, sender) = (listening?, sender.clone());
                tokio::spawn(async move {
                    while signals.recv().await.is_some() {
                        sender.send_modify(|count| *count += 1);
                        if *sender.borrow() == 1 {
                            status::line(
                                "Applying what has been read. A second signal cancels that.",
                            );
                        }
                    }
                });
            }
        }
        Ok(Self(count))
    }

    pub(crate) fn has_had(&self, count: u32) -> bool {
        *self.0.borrow() >= count
    }

    pub(crate) async fn wait_for(&self, count: u32) {
        if self.0.clone().wait_for(|own| *own >= count).await.is_err() {
            std::future::pending().await
        }
    }
}

/// Lets a pending signal be seen in a loop whose futures may always be ready.
pub(crate) async fn checkpoint() {
    tokio::task::yield_now().await;
}
