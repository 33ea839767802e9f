//! Turns rows into the bytes of a text, Avro or Parquet file.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_avro::writer::{AvroWriter, WriterBuilder};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::{exec_datafusion_err, plan_datafusion_err, plan_err};
use flate2::write::GzEncoder;
use inlay_text::writer_with;
use parking_lot::Mutex;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression as Codec;
use parquet::file::properties::WriterProperties;

use super::Options;
use super::format::{Compression, Format};
use crate::error::of_text;
use crate::semantics::convert::convert;
use crate::semantics::types::{map_children, optional};
use crate::{Result, TextWriter, error_message};

const ROW_GROUP_BYTES: usize = 128 << 20;

impl Encoder {
    pub(super) fn new(
        path: &str,
        format: Format,
        options: &Options,
        schema: SchemaRef,
        out: Shared,
    ) -> Result<Self> {
        let mut writer = match format {
            Format::Avro => return avro(&schema, options.compression.as_deref(), out),
            Format::Parquet => return parquet(schema, options.compression.as_deref(), out),
            Format::Text(format) => writer_with(format, &options.text).map_err(of_text)?,
        };
        let mut text = String::new();
        writer.begin(&schema, &mut text);
        let out = match options.text_compression(path)? {
            None => Packer::Plain(out),
            Some(Compression::Gzip) => {
                Packer::Gzip(GzEncoder::new(out, flate2::Compression::default()))
            }
            Some(Compression::Zstd) => Packer::Zstd(zstd::Encoder::new(out, 0)?),
        };
        Ok(Encoder::Text(writer, text, Box::new(out)))
    }
}

fn parquet(schema: SchemaRef, codec: Option<&str>, out: Shared) -> Result<Encoder> {
    let codec = match codec.unwrap_or("zstd") {
        "none" | "uncompressed" => Codec::UNCOMPRESSED,
        "snappy" => Codec::SNAPPY,
        "lz4" => Codec::LZ4_RAW,
        "gzip" => Codec::GZIP(Default::default()),
        "brotli" => Codec::BROTLI(Default::default()),
        "zstd" => Codec::ZSTD(Default::default()),
        other => {
            return plan_err!(
                "Parquet's compression is zstd, snappy, gzip, brotli, lz4 or none, not '{other}'"
            );
        }
    };
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
    let writer = ArrowWriter::try_new(out, schema, Some(properties.build()))
        .map_err(|cause| plan_datafusion_err!("Parquet cannot hold these columns: {cause}"))?;
    Ok(Encoder::Parquet(Box::new(writer)))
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
    let is_plain = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some(odd) = schema
        .flattened_fields()
        .iter()
        .find(|field| !is_plain(field.name()))
    {
        return plan_err!(
            "a name in Avro has only A to Z, digits and _; give \"{}\" another with AS",
            odd.name()
        );
    }
    let writer = WriterBuilder::new(schema.clone())
        .with_compression(codec)
        .build::<_, AvroOcfFormat>(out);
    let writer =
        writer.map_err(|cause| plan_datafusion_err!("Avro cannot hold these columns: {cause}"))?;
    Ok(Encoder::Avro(Box::new(writer), Arc::new(schema)))
}

/// Avro has one kind of string, and no unsigned numbers.
fn for_avro(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Dictionary(_, values) => {
            return for_avro(&field.clone().with_data_type((**values).clone()));
        }
        DataType::Int8 | DataType::Int16 | DataType::UInt8 | DataType::UInt16 => DataType::Int32,
        DataType::UInt32 | DataType::UInt64 => DataType::Int64,
        text if text.is_string() || text.is_null() => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        other => map_children(other, for_avro),
    })
}

pub(super) enum Encoder {
    /// With the text that is not passed on yet.
    Text(TextWriter, String, Box<Packer>),
    Avro(Box<AvroWriter<Shared>>, SchemaRef),
    Parquet(Box<ArrowWriter<Shared>>),
}

pub(super) enum Packer {
    Plain(Shared),
    Gzip(GzEncoder<Shared>),
    Zstd(zstd::Encoder<'static, Shared>),
}

impl Encoder {
    pub(super) fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::Parquet(writer) => Ok(writer.write(batch)?),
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

    pub(super) fn finish(self) -> Result<()> {
        match self {
            Self::Parquet(writer) => Ok(writer.close().map(drop)?),
            Self::Text(mut writer, mut text, mut out) => {
                writer.end(&mut text);
                out.write(text)?;
                Ok(match *out {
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
pub(super) struct Shared(Arc<Mutex<Vec<u8>>>);

impl Shared {
    pub(super) fn take(&self) -> Vec<u8> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
