//! Rows on standard output.
//!
//! A [`Layout`] turns batches into text; [`print()`] alone does I/O. Single values are spelled by
//! [`text`] and [`json_value`].

mod delimited;
mod json;
mod json_value;
mod markdown;
mod table;
pub(crate) mod text;

use std::io::{self, Write};

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

use self::delimited::Delimited;
use self::json::Json;
use self::markdown::Markdown;
use self::table::Boxed;
use crate::failure::Failure;
use crate::interrupt;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
}

/// Appends the text of one result to `out`, piece by piece.
trait Layout {
    fn begin(&mut self, schema: &Schema, out: &mut String);
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError>;
    fn end(&mut self, _out: &mut String) {}
}

impl Format {
    fn layout(self) -> Box<dyn Layout> {
        match self {
            Self::Table => Box::new(Boxed::default()),
            Self::Csv => Box::new(Delimited::Csv),
            Self::Tsv => Box::new(Delimited::Tsv),
            Self::Json => Box::new(Json::array()),
            Self::Jsonl => Box::new(Json::lines()),
            Self::Markdown => Box::new(Markdown),
        }
    }
}

/// Prints a result and returns its number of rows, or `None` if the reader left before the end.
///
/// Nothing is printed before the first batch arrives, so a query that fails at once leaves no
/// header behind.
pub(crate) async fn print(
    mut stream: SendableRecordBatchStream,
    format: Format,
) -> Result<Option<u64>, Failure> {
    let mut layout = format.layout();
    let mut pending = String::new();
    let mut rows = 0;
    layout.begin(&stream.schema(), &mut pending);
    while let Some(batch) = stream.try_next().await? {
        rows += batch.num_rows() as u64;
        layout.rows(&batch, &mut pending)?;
        if !deliver(&pending)? {
            return Ok(None);
        }
        pending.clear();
        interrupt::checkpoint().await;
    }
    layout.end(&mut pending);
    Ok(deliver(&pending)?.then_some(rows))
}

/// Returns whether standard output still has a reader.
fn deliver(text: &str) -> Result<bool, Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(format!(
            "cannot write to standard output: {error}"
        ))),
    }
}
