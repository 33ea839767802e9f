//! Ctrl-C.

use crate::failure::Failure;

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

/// Lets [`or_ctrl_c`] see a pending signal in a loop whose futures may always be ready.
pub(crate) async fn checkpoint() {
    tokio::task::yield_now().await;
}
