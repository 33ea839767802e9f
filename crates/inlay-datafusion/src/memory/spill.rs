//! Batches in a temporary file of the session.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_plan::SpillManager;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::StreamExt;
use inlay_iceberg::ErrorCause;

use super::folder::naming_folder;
use super::streams::Batches;
use super::{anonymous, map_columns, relabelled, unsliced};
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

/// A [`Spill`] that is still being written.
pub(super) struct NewSpill {
    manager: SpillManager,
    writer: Writer,
    batches: usize,
}

/// Appends a batch, or ends the file if there is none. DataFusion does not export its writer's type.
type Writer = Box<dyn FnMut(Option<RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>> + Send>;

impl NewSpill {
    pub(super) fn new(
        schema: &Schema,
        metrics: SpillMetrics,
        context: &TaskContext,
    ) -> Result<Self> {
        let runtime = Arc::new(naming_folder(&context.runtime_env())?);
        let manager = SpillManager::new(runtime, metrics, anonymous(schema));
        let mut file = manager.create_in_progress_file("holding a statement's rows")?;
        let writer = Box::new(move |batch: Option<RecordBatch>| match batch {
            Some(batch) => file.append_batch(&batch).map(|_| None),
            None => file.finish(),
        });
        Ok(Self {
            manager,
            writer,
            batches: 0,
        })
    }

    pub(super) fn append(&mut self, batch: &RecordBatch) -> Result<()> {
        self.batches += 1;
        // The writer itself leaves out the strings that no view refers to.
        let own = map_columns(batch, |column| Ok(unsliced(column)))?;
        (self.writer)(Some(own)).map(drop)
    }

    /// There must have been a batch.
    pub(super) fn finish(mut self) -> Result<Spill> {
        let file = (self.writer)(None)?;
        Ok(Spill {
            manager: self.manager,
            file: file.ok_or_else(|| internal_datafusion_err!("a spill is empty"))?,
            batches: self.batches,
        })
    }
}

impl Spill {
    /// There must be a batch. They come back in this order, under an [`anonymous`] schema.
    pub(crate) async fn write(batches: Vec<RecordBatch>, context: &TaskContext) -> Result<Self> {
        let metrics = SpillMetrics::new(&Default::default(), 0);
        let mut file = NewSpill::new(batches[0].schema_ref(), metrics, context)?;
        blocking(move || {
            (batches.into_iter()).try_for_each(|batch| file.append(&batch))?;
            file.finish()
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

    /// Reads the batches under the schema that they were written with.
    pub(super) fn read_as(self, schema: SchemaRef) -> Result<Batches> {
        let batches = self.read()?;
        Ok((batches.map(move |batch| relabelled(&batch?, &schema))).boxed())
    }
}
