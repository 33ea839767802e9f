//! Runs the engine on threads of its own, while Python's thread waits without the GIL and looks for Ctrl-C.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use inlay_datafusion::Progress;
use inlay_iceberg::PerProcess;
use inlay_iceberg::catalog::CatalogPause;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::errors::{InterfaceError, InternalError, OperationalError};

const TICK: Duration = Duration::from_millis(100);

fn runtime() -> PyResult<&'static Runtime> {
    static RUNTIME: PerProcess<std::io::Result<Runtime>> = PerProcess::new();
    let runtime = RUNTIME.get_or_init(|| {
        let mut builder = Builder::new_multi_thread();
        builder
            .thread_name("inlay")
            .thread_stack_size(inlay_cli::STACK_SIZE);
        builder.enable_all().build()
    });
    (runtime.as_ref())
        .map_err(|cause| OperationalError::new_err(format!("cannot start threads: {cause}")))
}

/// Why the wait for some work ended early, and what the work still gave.
pub(crate) struct Interrupted<T> {
    pub(crate) cause: PyErr,
    pub(crate) late: Option<T>,
}

impl<T> From<PyErr> for Interrupted<T> {
    fn from(cause: PyErr) -> Self {
        Self { cause, late: None }
    }
}

impl<T> From<Interrupted<T>> for PyErr {
    fn from(interrupted: Interrupted<T>) -> Self {
        interrupted.cause
    }
}

/// Waits for `work`, and calls `tick` now and then. An exception from that or from a signal cancels the token.
///
/// The work is then still awaited, so that it is over when the caller goes on. A second signal ends that wait too.
pub(crate) fn wait_for<T: Send + 'static, F: Future<Output = Option<T>>>(
    py: Python<'_>,
    work: impl FnOnce(CancellationToken) -> F + Send + 'static,
    tick: impl Fn() -> PyResult<()>,
) -> Result<T, Interrupted<T>> {
    let (runtime, token) = (runtime()?, CancellationToken::new());
    let ((sender, mut receiver), own) = (mpsc::channel(), token.clone());
    // Planning blocks its thread, and needs a larger stack than Python's may have.
    runtime.spawn_blocking(move || sender.send(runtime.block_on(work(own))));
    let cause = loop {
        match receive(py, &mut receiver) {
            Ok(Some(done)) => return Ok(done),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => {
                return Err(InternalError::new_err("stopped by a bug in Inlay").into());
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(cause) = py.check_signals().and_then(|()| tick()) {
            break cause;
        }
    };
    token.cancel();
    loop {
        match receive(py, &mut receiver) {
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            late => {
                let late = late.ok().flatten();
                return Err(Interrupted { cause, late });
            }
        }
    }
}

fn receive<T: Send>(py: Python<'_>, from: &mut Receiver<T>) -> Result<T, RecvTimeoutError> {
    py.detach(move || from.recv_timeout(TICK))
}

/// Like [`wait_for`], for work that can be dropped at any point.
pub(crate) fn wait<T: Send + 'static>(
    py: Python<'_>,
    work: impl Future<Output = T> + Send + 'static,
) -> PyResult<T> {
    let work = |token: CancellationToken| token.run_until_cancelled_owned(work);
    Ok(wait_for(py, work, || Ok(()))?)
}

/// Tells a function of Python how far a statement is.
pub(crate) struct Watcher {
    pub(crate) progress: Progress,
    pub(crate) callback: Option<Py<PyAny>>,
}

impl Watcher {
    pub(crate) fn tell(&self, py: Python<'_>) -> PyResult<()> {
        let mut callback = self.callback.iter();
        callback.try_for_each(|callback| callback.call1(py, self.progress.bytes()).map(drop))
    }
}

/// A part of the engine that a Python object holds. A forked child can neither use nor drop it, for lack of its threads.
pub(crate) struct ProcessBound<T> {
    process: u32,
    value: Mutex<Option<T>>,
}

impl<T> ProcessBound<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            process: std::process::id(),
            value: Mutex::new(Some(value)),
        }
    }

    fn is_own(&self) -> bool {
        self.process == std::process::id()
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.is_own().then(|| self.value.lock().take())?
    }

    pub(crate) fn get(&self) -> PyResult<T>
    where
        T: Clone,
    {
        if !self.is_own() {
            return Err(InterfaceError::new_err(
                "the connection was opened before this process was forked; call connect() again",
            ));
        }
        let value = self.value.lock().clone();
        value.ok_or_else(|| InterfaceError::new_err("the connection is closed"))
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        let value = self.value.get_mut().take();
        match self.is_own().then(runtime) {
            // Its clean-up may start tasks.
            Some(Ok(runtime)) => {
                let _inside = runtime.enter();
                drop(value);
            }
            _ => std::mem::forget(value),
        }
    }
}

/// Lives from before a `fork` until after it.
#[pyclass(frozen, module = "inlaydb._native")]
pub(crate) struct ForkPause {
    _pause: ProcessBound<CatalogPause>,
}

#[pymethods]
impl ForkPause {
    #[new]
    fn new(py: Python<'_>) -> Self {
        let pause = py.detach(|| futures::executor::block_on(CatalogPause::begin()));
        Self {
            _pause: ProcessBound::new(pause),
        }
    }
}
