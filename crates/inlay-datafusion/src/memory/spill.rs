//! Batches in a temporary file of the session.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::StreamExt;
use inlay_iceberg::ErrorCause;

use super::streams::Batches;
use super::{anonymous, compact};
use crate::Result;
use crate::error::failure;
use crate::task::blocking;

/// The file is removed when this and its readers are dropped.
#[derive(Clone)]
pub(crate) struct Spill {
    manager: SpillManager,
    file: Arc<dyn SpillFile>,
    pub(crate) batches: usize,
}

impl Spill {
    /// There must be a batch. They come back in this order, under an [`anonymous`] schema.
    pub(crate) async fn write(batches: Vec<RecordBatch>, context: &TaskContext) -> Result<Self> {
        let (schema, count) = (anonymous(batches[0].schema_ref()), batches.len());
        let metrics = SpillMetrics::new(&Default::default(), 0);
        let manager = SpillManager::new(context.runtime_env(), metrics, schema);
        blocking(move || {
            let mut file = manager.create_in_progress_file("holding a write's rows")?;
            for batch in batches {
                file.append_batch(&compact(&batch)?)?;
            }
            let file =
                (file.finish()?).ok_or_else(|| internal_datafusion_err!("a spill is empty"))?;
            Ok(Self {
                manager,
                file,
                batches: count,
            })
        })
        .await
    }

    pub(crate) fn read(self) -> Result<Batches> {
        let batches = (self.manager).read_spill_as_stream_unbuffered(self.file.clone(), None)?;
        let too_soon = futures::stream::once(async move {
            let text = format!("the temporary file {:?} was cut short", self.file.path());
            Err(failure(ErrorCause::Outage, text))
        });
        Ok(batches.chain(too_soon).take(self.batches).boxed())
    }
}
