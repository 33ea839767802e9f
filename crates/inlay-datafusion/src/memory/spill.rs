//! Batches in a temporary file of the session.

use std::io::BufWriter;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::execution::{SpillFile, TaskContext};
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::ErrorCause;

use super::streams::Batches;
use super::{anonymous, compact};
use crate::Result;
use crate::error::failure;
use crate::task::blocking;

/// The file is removed when this and its readers are dropped.
#[derive(Clone)]
pub(crate) struct Spill {
    file: Arc<dyn SpillFile>,
    pub(crate) batches: usize,
}

impl Spill {
    /// There must be a batch. They come back in this order, under an [`anonymous`] schema.
    pub(crate) async fn write(batches: Vec<RecordBatch>, context: &TaskContext) -> Result<Self> {
        let file =
            (context.runtime_env().disk_manager).create_tmp_file("holding a write's rows")?;
        blocking(move || {
            let out = BufWriter::with_capacity(1 << 18, file.open_writer()?);
            let mut writer = StreamWriter::try_new(out, &anonymous(batches[0].schema_ref()))?;
            let count = batches.len();
            for batch in batches {
                writer.write(&compact(&batch)?)?;
            }
            let out = writer.into_inner()?.into_inner();
            out.map_err(|failed| failed.into_error())?.finish()?;
            Ok(Self {
                file,
                batches: count,
            })
        })
        .await
    }

    pub(crate) fn read(self) -> Result<Batches> {
        let (bytes, mut decoder) = (self.file.read_stream()?, StreamDecoder::new());
        let batches = bytes.map(move |bytes| {
            let (mut bytes, mut batches) = (Buffer::from(bytes?), Vec::new());
            while !bytes.is_empty() {
                batches.extend(decoder.decode(&mut bytes)?.map(Ok));
            }
            Result::<_>::Ok(futures::stream::iter(batches))
        });
        let Self {
            file,
            batches: count,
        } = self;
        let too_soon = futures::stream::once(async move {
            let text = format!("the temporary file {:?} was cut short", file.path());
            Err(failure(ErrorCause::Outage, text))
        });
        Ok(batches.try_flatten().chain(too_soon).take(count).boxed())
    }
}
