//! Writes rows to one text or Avro file, which appears whole or not at all.

use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::object_store::{ObjectStoreExt, WriteMultipart};
use flate2::write::GzEncoder;
use futures::TryStreamExt;

use super::format::{Compression, Format};
use super::{Options, url_of};
use crate::plan::create::optional;
use crate::semantics::convert::convert;
use crate::task::blocking;
use crate::{Result, TextFormat, TextWriter, error_message};

const PARTS_IN_FLIGHT: usize = 4;

/// Who writes the file of a `COPY ... TO`.
pub(crate) enum Writer {
    Own(Export),
    /// With this format, if one was named, and these of its options.
    DataFusion(Option<String>, Vec<(String, String)>),
}

pub(crate) struct Export {
    path: String,
    format: Format,
    options: Options,
}

pub(crate) fn writer(path: &str, options: Options) -> Result<Writer> {
    let Some(format) = options.format.or(Format::of_name(path)) else {
        return match path.ends_with(".arrow") {
            true => options
                .check(Format::Parquet)
                .map(|()| Writer::DataFusion(None, Vec::new())),
            false => {
                plan_err!("the name {path} does not tell a format; add one, as in (format 'csv')")
            }
        };
    };
    options.check(format)?;
    if [Format::Parquet, Format::Avro].contains(&format) && Compression::of_name(path).is_some() {
        return plan_err!(
            "{format} is compressed inside the file; use the option compression, and a plain name"
        );
    }
    if format != Format::Parquet {
        return Ok(Writer::Own(Export {
            path: path.to_owned(),
            format,
            options,
        }));
    }
    // DataFusion wants a level with these.
    let codec = options.compression.map(|codec| match codec.as_str() {
        "zstd" | "gzip" | "brotli" => format!("{codec}(3)"),
        "lz4" => "lz4_raw".to_owned(),
        "none" => "uncompressed".to_owned(),
        _ => codec,
    });
    let settings = codec.map(|codec| ("format.compression".to_owned(), codec));
    Ok(Writer::DataFusion(
        Some("parquet".into()),
        settings.into_iter().collect(),
    ))
}

impl Export {
    /// Returns the number of rows.
    pub(crate) async fn run(
        self,
        state: &SessionState,
        mut rows: SendableRecordBatchStream,
    ) -> Result<u64> {
        let url = ListingTableUrl::try_new(url_of(&self.path)?, None)?;
        if url.is_collection() {
            return plan_err!("{} is a folder; name a file in it", self.path);
        }
        let (bytes, mut count) = (Shared::default(), 0);
        let mut encoder = self.encoder(rows.schema(), bytes.clone())?;
        let failed = |cause| exec_datafusion_err!("cannot write {}: {cause}", self.path);
        let store = state.runtime_env().object_store(&url)?;
        let upload = store.put_multipart(url.prefix()).await.map_err(failed)?;
        let mut upload = WriteMultipart::new_with_chunk_size(upload, 16 << 20);
        let written = async {
            while let Some(batch) = rows.try_next().await? {
                count += batch.num_rows() as u64;
                encoder = blocking(move || encoder.write(&batch).map(|()| encoder)).await?;
                upload
                    .wait_for_capacity(PARTS_IN_FLIGHT)
                    .await
                    .map_err(failed)?;
                upload.write(&bytes.take());
            }
            encoder.finish()?;
            upload.write(&bytes.take());
            Ok(())
        };
        match written.await {
            Ok(()) => upload.finish().await.map(|_| count).map_err(failed),
            Err(error) => {
                drop(upload.abort().await);
                Err(error)
            }
        }
    }

    fn encoder(&self, schema: SchemaRef, out: Shared) -> Result<Encoder> {
        let options = &self.options;
        let delimiter = options.delimiter.unwrap_or(if self.format == Format::Tsv {
            b'\t'
        } else {
            b','
        });
        let mut writer = match self.format {
            Format::Avro => return avro(&schema, options.compression.as_deref(), out),
            Format::Json if options.null.is_some() => {
                return plan_err!("the option null does not apply to JSON");
            }
            Format::Json if options.is_array => TextWriter::new(TextFormat::Json),
            Format::Json => TextWriter::new(TextFormat::JsonLines),
            _ => TextWriter::csv(
                delimiter,
                options.null.clone(),
                options.header != Some(false),
            ),
        };
        let mut text = String::new();
        writer.begin(&schema, &mut text);
        let out = match options.text_compression(&self.path)? {
            None => Packer::Plain(out),
            Some(Compression::Gzip) => {
                Packer::Gzip(GzEncoder::new(out, flate2::Compression::default()))
            }
            Some(Compression::Zstd) => Packer::Zstd(zstd::Encoder::new(out, 0)?),
        };
        Ok(Encoder::Text(writer, text, out))
    }
}

fn avro(schema: &Schema, codec: Option<&str>, out: Shared) -> Result<Encoder> {
    let codec = match codec.unwrap_or("deflate") {
        "none" | "uncompressed" => None,
        "deflate" | "gzip" => Some(CompressionCodec::Deflate),
        "snappy" => Some(CompressionCodec::Snappy),
        "zstd" => Some(CompressionCodec::ZStandard),
        other => {
            return plan_err!("Avro's compression is deflate, snappy, zstd or none, not '{other}'");
        }
    };
    let schema = Schema::new(
        schema
            .fields()
            .iter()
            .map(|field| for_avro(&optional(field)))
            .collect::<Vec<_>>(),
    );
    let writer = WriterBuilder::new(schema.clone())
        .with_compression(codec)
        .build::<_, AvroOcfFormat>(out);
    let writer =
        writer.map_err(|cause| plan_datafusion_err!("Avro cannot hold these columns: {cause}"))?;
    Ok(Encoder::Avro(Box::new(writer), Arc::new(schema)))
}

/// Avro has one kind of string, and no unsigned numbers.
fn for_avro(field: &Field) -> Field {
    let inner = |field: &FieldRef| Arc::new(for_avro(field));
    field.clone().with_data_type(match field.data_type() {
        DataType::Dictionary(_, values) => {
            return for_avro(&field.clone().with_data_type((**values).clone()));
        }
        DataType::List(element) => DataType::List(inner(element)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 | DataType::UInt64 => DataType::Int64,
        text if text.is_string() || text.is_null() => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        other => other.clone(),
    })
}

enum Encoder {
    /// With the text that is not passed on yet.
    Text(TextWriter, String, Packer),
    Avro(Box<AvroWriter<Shared>>, SchemaRef),
}

enum Packer {
    Plain(Shared),
    Gzip(GzEncoder<Shared>),
    Zstd(zstd::Encoder<'static, Shared>),
}

impl Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Text(writer, text, out) => {
                writer.rows(batch, text)?;
                Ok(out.write(std::mem::take(text))?)
            }
            Self::Avro(writer, schema) => {
                let columns = batch
                    .columns()
                    .iter()
                    .zip(batch.schema_ref().fields())
                    .zip(schema.fields());
                let columns = columns.map(|((values, from), to)| {
                    convert(values, from, to).map_err(|cause| {
                        exec_datafusion_err!("column {}: {}", to.name(), error_message(&cause))
                    })
                });
                let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
                writer
                    .write(&batch)
                    .map_err(|cause| exec_datafusion_err!("cannot write Avro: {cause}"))
            }
        }
    }

    fn finish(self) -> Result<()> {
        match self {
            Self::Text(mut writer, mut text, mut out) => {
                writer.end(&mut text);
                out.write(text)?;
                Ok(match out {
                    Packer::Plain(_) => Ok(()),
                    Packer::Gzip(out) => out.finish().map(drop),
                    Packer::Zstd(out) => out.finish().map(drop),
                }?)
            }
            Self::Avro(mut writer, _) => writer
                .finish()
                .map_err(|cause| exec_datafusion_err!("cannot write Avro: {cause}")),
        }
    }
}

impl Packer {
    fn write(&mut self, text: String) -> io::Result<()> {
        match self {
            Self::Plain(out) => out.write_all(text.as_bytes()),
            Self::Gzip(out) => out.write_all(text.as_bytes()),
            Self::Zstd(out) => out.write_all(text.as_bytes()),
        }
    }
}

/// A buffer that can be emptied while an encoder owns it.
#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
