//! Work that runs beside its caller.

use std::pin::Pin;
use std::sync::{Arc, LazyLock, mpsc};
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::RwLock;
use tokio::task::JoinHandle;

use crate::{Error, Result};

/// Work that goes on while nobody polls it, and stops when it is dropped.
#[derive(Debug)]
pub(crate) struct Task<T>(JoinHandle<Result<T>>);

impl<T: Send + 'static> Task<T> {
    pub(crate) fn spawn(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|joined| joined?)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Work that must outlive its caller. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Background(Arc<RwLock<()>>);

impl Background {
    /// Starts work that goes on to its end even if its caller is cancelled.
    pub(crate) fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<JoinHandle<T>> {
        let running = self.0.clone().try_read_owned();
        let runtime = Handle::try_current().map_err(Error::internal)?;
        Ok(runtime.spawn(async move {
            let _running = running;
            work.await
        }))
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.0.try_write().is_err()
    }

    /// Waits until none is left.
    pub(crate) async fn settle(&self) {
        // A waiting writer would keep later work from taking its read lock.
        while self.is_busy() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// The thread of all connections to catalogs.
///
/// A connection works only while the runtime that made it does, and [`wait_for`] can block that one.
fn catalog_runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        let mut builder = Builder::new_multi_thread();
        (builder
            .worker_threads(1)
            .thread_name("inlay-catalog")
            .enable_all())
        .build()
    });
    (RUNTIME.as_ref()).map_err(|cause| Error::Internal(cause.to_string().into()))
}

/// Runs a talk with a catalog on the thread of its connections.
pub(crate) async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    Task(catalog_runtime()?.spawn(work)).await
}

/// Like [`apart`], for a caller that cannot be suspended.
pub(crate) fn wait_for<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = mpsc::channel();
    catalog_runtime()?.spawn(async move { sender.send(work.await) });
    (receiver.recv()).map_err(Error::internal)?
}
