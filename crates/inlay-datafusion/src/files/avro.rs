//! Avro container files.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_avro::reader::{Reader, ReaderBuilder};
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use super::input::{Input, Stream};
use super::table::{Batches, Files};
use crate::plan::create::optional;
use crate::semantics::convert::convert;
use crate::task::{blocking, pull};
use crate::{Progress, Result, error_message};

#[derive(Debug)]
pub(super) struct AvroFiles {
    files: Vec<Arc<Input>>,
    /// The columns of all files, each with its type in the last one that has it.
    schema: SchemaRef,
}

impl AvroFiles {
    pub(super) async fn open(files: Vec<Arc<Input>>) -> Result<Self> {
        let mut columns: Vec<Field> = Vec::new();
        for file in files.iter().cloned() {
            let schema =
                blocking(move || Ok(reader(&file, &Progress::default())?.schema())).await?;
            for field in schema.fields().iter().map(|field| optional(field)) {
                match columns
                    .iter_mut()
                    .find(|known| known.name() == field.name())
                {
                    Some(known) => *known = field,
                    None => columns.push(field),
                }
            }
        }
        Ok(Self {
            files,
            schema: Arc::new(Schema::new(columns)),
        })
    }
}

fn reader(file: &Input, progress: &Progress) -> Result<Reader<Stream>> {
    let bytes = file.open(progress)?;
    guarded(file, || {
        ReaderBuilder::new().with_batch_size(8192).build(bytes)
    })
}

/// The decoder panics on some damage.
fn guarded<T>(file: &Input, decode: impl FnOnce() -> Result<T, ArrowError>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(decode)) {
        Ok(decoded) => {
            decoded.map_err(|cause| file.failure(format_args!("cannot read it as Avro: {cause}")))
        }
        Err(_) => Err(file.failure("it is damaged")),
    }
}

fn conform(file: &Input, batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns =
        schema
            .fields()
            .iter()
            .map(|to| match batch.schema_ref().fields().find(to.name()) {
                Some((i, from)) => convert(batch.column(i), from, to).map_err(|cause| {
                    file.failure(format_args!(
                        "column {}: {}",
                        to.name(),
                        error_message(&cause)
                    ))
                }),
                None => Ok(new_null_array(to.data_type(), batch.num_rows())),
            });
    let rows = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_>>()?,
        &rows,
    )?)
}

impl Files for AvroFiles {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn read(self: Arc<Self>, _: Vec<usize>, schema: SchemaRef, context: &TaskContext) -> Batches {
        let progress = Progress::of(context.session_config());
        progress.expect(self.files.iter().map(|file| file.meta.size).sum());
        let batches = stream::iter(self.files.clone()).map(move |file| {
            let (progress, schema, opened) = (progress.clone(), schema.clone(), file.clone());
            let next = move |reader: &mut Reader<Stream>| {
                let batch = guarded(&file, || reader.next().transpose())?;
                batch
                    .map(|batch| conform(&file, &batch, &schema))
                    .transpose()
            };
            Result::<_>::Ok(pull(move || reader(&opened, &progress), next))
        });
        batches.try_flatten().boxed()
    }
}
