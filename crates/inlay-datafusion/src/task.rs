//! What the steps of a statement need of DataFusion's runtime.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::prelude::SessionConfig;
use futures::{Stream, TryFutureExt, stream};
use inlay_iceberg::Warnings;

use crate::Result;

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    joined(SpawnedTask::spawn_blocking(work)).await?
}

/// What a task gives. If it has panicked, so does its caller.
pub(crate) async fn joined<T: 'static>(task: SpawnedTask<T>) -> Result<T> {
    (task.join_unwind().await).map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))
}

/// The items of a reader that blocks. It holds no thread between them, and stops when the stream is dropped.
pub(crate) fn pull<R: Send + 'static, T: Send + 'static>(
    open: impl FnOnce() -> Result<R> + Send + 'static,
    next: impl FnMut(&mut R) -> Result<Option<T>> + Send + 'static,
) -> impl Stream<Item = Result<T>> {
    let items = |reader| {
        stream::try_unfold((reader, next), |(mut reader, mut next)| {
            blocking(move || Ok(next(&mut reader)?.map(|item| (item, (reader, next)))))
        })
    };
    blocking(open).map_ok(items).try_flatten_stream()
}

pub(crate) fn state_of(session: &dyn Session) -> Result<&SessionState> {
    session
        .as_any()
        .downcast_ref()
        .ok_or_else(|| internal_datafusion_err!("Inlay needs a SessionState"))
}

/// Where the warnings of the statement that has these settings go.
pub(crate) fn warnings_of(config: &SessionConfig) -> Warnings {
    let own = config.get_extension::<Warnings>();
    own.map(Arc::unwrap_or_clone).unwrap_or_default()
}
