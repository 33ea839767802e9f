//! Avro container files.

use std::io::{self, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_avro::reader::{Reader, ReaderBuilder};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};
use inlay_text::Target;
use parking_lot::Mutex;

use super::calendar::Calendar;
use super::conform::conform;
use super::input::Input;
use super::table::{Batches, FileRows, Files};
use super::union::{for_target, namesake, united};
use crate::task::{blocking, pull};
use crate::{Progress, Result, error_message};

const MARKER_BYTES: usize = 16;

#[derive(Debug)]
pub(super) struct AvroFiles {
    files: Vec<Arc<Input>>,
    schema: SchemaRef,
}

impl AvroFiles {
    pub(super) async fn open(files: Vec<Arc<Input>>, target: Option<&Target>) -> Result<Self> {
        let mut schemas = Vec::new();
        for file in &files {
            let file = file.clone();
            schemas.push(
                blocking(move || Ok(Rows::open(&file, &Progress::default())?.reader.schema()))
                    .await?,
            );
        }
        let schema = united(
            files
                .iter()
                .zip(&schemas)
                .map(|(file, schema)| (&**file, &**schema)),
        )?;
        Ok(Self {
            schema: Arc::new(for_target(schema, &files, target)),
            files,
        })
    }
}

/// The records of one file.
pub(super) struct Rows {
    reader: Reader<BufReader<Watched>>,
    watch: Arc<Mutex<Watch>>,
}

/// What the decoder does not tell of its input.
#[derive(Default)]
struct Watch {
    /// The last bytes that were read, as many as a sync marker has.
    tail: Vec<u8>,
    failure: Option<io::Error>,
}

struct Watched(inlay_text::Bytes, Arc<Mutex<Watch>>);

impl Read for Watched {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let (read, Watch { tail, failure }) = (self.0.read(into), &mut *self.1.lock());
        let count = read.map_err(|cause| failure.insert(cause).kind())?;
        tail.extend(&into[count.saturating_sub(MARKER_BYTES)..count]);
        let excess = tail.len().saturating_sub(MARKER_BYTES);
        tail.drain(..excess);
        Ok(count)
    }
}

impl Rows {
    pub(super) fn open(file: &Input, progress: &Progress) -> Result<Self> {
        let watch = Arc::<Mutex<Watch>>::default();
        let bytes = (file.open(progress)).map_err(|cause| file.failed_read(cause))?;
        let bytes = BufReader::new(Watched(bytes, watch.clone()));
        let reader = guarded(file, &watch, || {
            ReaderBuilder::new().with_batch_size(8192).build(bytes)
        })?;
        Ok(Self { reader, watch })
    }

    /// The reader would take half a block for the end.
    pub(super) fn next(&mut self, file: &Input) -> Result<Option<RecordBatch>> {
        let batch = guarded(file, &self.watch, || self.reader.next().transpose())?;

        match batch.is_none() && self.watch.lock().tail != self.reader.avro_header().sync() {
            true => Err(file.failure("it ends inside a block, and so is not whole")),
            false => Ok(batch),
        }
    }

    fn calendar(&self) -> Calendar {
        Calendar::of(|key| str::from_utf8(self.reader.avro_header().get(key)?).ok())
    }
}

/// The decoder panics on some damage.
fn guarded<T>(
    file: &Input,
    watch: &Mutex<Watch>,
    decode: impl FnOnce() -> Result<T, ArrowError>,
) -> Result<T> {
    let decoded = catch_unwind(AssertUnwindSafe(decode));
    match (watch.lock().failure.take(), decoded) {
        (Some(cause), _) => Err(file.failed_read(cause)),
        (None, Ok(decoded)) => {
            decoded.map_err(|cause| file.failure(format_args!("cannot read it as Avro: {cause}")))
        }
        (None, Err(_)) => Err(file.failure("it is damaged")),
    }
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
            let all = self.schema.fields().clone();
            let next = move |rows: &mut Rows| {
                let Some(batch) = rows.next(&file)? else {
                    return Ok(None);
                };
                let wanted = (schema.fields().iter())
                    .filter_map(|to| namesake(to.name(), batch.schema_ref().fields(), &all));
                let batch = rows
                    .calendar()
                    .rebased(batch.project(&Vec::from_iter(wanted))?, &[]);
                let batch = batch.map_err(|cause| file.failure(error_message(&cause)))?;
                let batch = conform(&file, &batch, &all, &schema)?;
                Ok(Some(FileRows::new(&file.name, batch)))
            };
            Result::<_>::Ok(pull(move || Rows::open(&opened, &progress), next))
        });
        batches.try_flatten().boxed()
    }
}
