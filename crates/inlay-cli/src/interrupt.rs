//! Ctrl-C and SIGTERM.

use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use inlay_datafusion::Warehouse;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::failure::Failure;
use crate::{json_log, status};

/// How long a step that cannot be cancelled may hold up the exit after SIGTERM.
const TERMINATION_GRACE: Duration = Duration::from_secs(3);

const TICK: Duration = Duration::from_millis(100);

/// Notes SIGTERM, which from then on no longer ends the process by itself.
#[derive(Clone)]
pub(crate) struct Termination(watch::Receiver<bool>);

impl Termination {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let (sender, has_come) = watch::channel(false);
        #[cfg(unix)]
        {
            let mut signals = listen_for(tokio::signal::unix::SignalKind::terminate())?;
            tokio::spawn(async move { signals.recv().await.map(|()| sender.send(true)) });
        }
        Ok(Self(has_come))
    }

    pub(crate) fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) async fn wait(&self) {
        if self.0.clone().wait_for(|has_come| *has_come).await.is_err() {
            std::future::pending().await
        }
    }

    async fn or_ctrl_c(&self) {
        tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => {}
            () = self.wait() => {}
        }
    }

    /// The failure of work that one of the two signals has stopped.
    pub(crate) fn failure(&self) -> Failure {
        match self.has_come() {
            true => Failure::terminated(),
            false => Failure::interrupted(),
        }
    }
}

#[cfg(unix)]
fn listen_for(
    kind: tokio::signal::unix::SignalKind,
) -> Result<tokio::signal::unix::Signal, Failure> {
    tokio::signal::unix::signal(kind)
        .map_err(|cause| Failure::new(format!("cannot listen for signals: {cause}")))
}

/// Runs `work` until it ends, or until Ctrl-C or SIGTERM drops it.
///
/// From the first call on, neither ends the process by itself.
pub(crate) async fn or_signal(
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let termination = Termination::listen()?;
    tokio::select! {
        // Polling the signal first installs its handler before any work starts.
        biased;
        () = termination.or_ctrl_c() => Err(termination.failure()),
        result = work => result,
    }
}

/// Like [`or_signal`], but a commit in flight runs to its end, so that its statement can tell the outcome.
///
/// It calls `stop` first. `work` must then start no further statement.
pub(crate) async fn or_signal_between_commits(
    warehouse: &Warehouse,
    termination: &Termination,
    stop: impl FnOnce(),
    work: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let mut ways_out = JoinSet::new();
    ways_out.spawn(leave_if_stuck(warehouse.clone()));
    ways_out.spawn(leave_after_grace(warehouse.clone(), termination.clone()));
    match between_commits(warehouse, termination.or_ctrl_c(), stop, work).await {
        Err(failure) if failure.is_interruption() => Err(termination.failure()),
        result => result,
    }
}

/// Like [`or_signal_between_commits`], for any signal.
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
    let waiting = || status::line("Waiting for the commit that has started.");
    match to_end_of_commit(warehouse, work, waiting).await {
        Some(Err(failure)) => Err(failure),
        Some(Ok(())) | None => Err(Failure::interrupted()),
    }
}

/// Goes on with work that is to be cancelled, for as long as a commit is in flight. Gives its result if it ends by then.
pub async fn to_end_of_commit<T>(
    warehouse: &Warehouse,
    work: impl Future<Output = T>,
    before_waiting: impl FnOnce(),
) -> Option<T> {
    let (mut work, mut before_waiting) = (pin!(work), Some(before_waiting));
    loop {
        // Asked before the poll, so that a commit which has just ended is still reported.
        let was_committing = warehouse.is_committing();
        if let Some(result) = (&mut work).now_or_never() {
            return Some(result);
        }
        if !was_committing && !warehouse.is_committing() {
            return None;
        }
        before_waiting.take().into_iter().for_each(|tell| tell());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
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

/// Whoever sends SIGTERM may send no second one. The step may also be a write to a pipe that nobody reads.
async fn leave_after_grace(warehouse: Warehouse, termination: Termination) {
    termination.wait().await;
    let mut waited = Duration::ZERO;
    while waited < TERMINATION_GRACE {
        tokio::time::sleep(TICK).await;
        waited = if warehouse.is_committing() {
            Duration::ZERO
        } else {
            waited + TICK
        };
    }
    // A line of text would wait for the same pipe.
    let failure = Failure::terminated();
    json_log::fail(&failure);
    std::process::exit(failure.code().into());
}

/// Counts Ctrl-C and SIGTERM, which from then on no longer end the process by themselves.
#[derive(Clone)]
pub(crate) struct Signals(watch::Receiver<u32>);

impl Signals {
    pub(crate) fn listen() -> Result<Self, Failure> {
        let (sender, count) = watch::channel(0);
        #[cfg(unix)]
        {
            use tokio::signal::unix::SignalKind;
            for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
                let (mut signals, sender) = (listen_for(kind)?, sender.clone());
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
