//! Work that runs beside its caller.

use std::sync::mpsc;

use futures::FutureExt;
use futures::future::Map;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{JoinError, JoinHandle};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::{Error, PerProcess, Result};

/// Work that goes on while nobody polls it, and stops when it is dropped.
pub(crate) type Task<T> =
    Map<AbortOnDropHandle<Result<T>>, fn(Result<Result<T>, JoinError>) -> Result<T>>;

pub(crate) fn spawn<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Task<T> {
    AbortOnDropHandle::new(tokio::spawn(work)).map(|joined| joined?)
}

/// Work that must outlive its caller. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Background(TaskTracker);

impl Background {
    /// Starts work that goes on to its end even if its caller is cancelled.
    pub(crate) fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<JoinHandle<T>> {
        let runtime = Handle::try_current().map_err(Error::internal)?;
        Ok(self.0.spawn_on(work, &runtime))
    }

    pub(crate) fn is_busy(&self) -> bool {
        !self.0.is_empty()
    }

    /// Waits until none is left.
    pub(crate) async fn settle(&self) {
        // Closing only lets the wait end. Later work is still taken.
        self.0.close();
        self.0.wait().await;
    }
}

/// The thread of all connections to catalogs.
///
/// A connection works only while the runtime that made it does, and [`wait_for`] can block that one.
fn catalog_runtime() -> Result<&'static Runtime> {
    static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new();
    let runtime = RUNTIME.get_or_init(|| {
        let mut builder = Builder::new_multi_thread();
        (builder
            .worker_threads(1)
            .thread_name("inlay-catalog")
            .enable_all())
        .build()
    });
    (runtime.as_ref()).map_err(|cause| Error::Internal(cause.to_string().into()))
}

/// Runs a talk with a catalog on the thread of its connections.
pub(crate) async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    AbortOnDropHandle::new(catalog_runtime()?.spawn(work)).await?
}

/// Like [`apart`], for a caller that cannot be suspended.
pub(crate) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    catalog_runtime()?.spawn(async move { sender.send(work.await) });
    (receiver.recv()).map_err(Error::internal)?
}
