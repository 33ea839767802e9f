//! Work that blocks, kept off the threads that do I/O.

use datafusion::common::DataFusionError;
use datafusion::common::runtime::SpawnedTask;
use futures::{Stream, TryFutureExt, stream};

use crate::Result;

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    SpawnedTask::spawn_blocking(work)
        .join_unwind()
        .await
        .map_err(|cause| DataFusionError::ExecutionJoin(Box::new(cause)))?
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
