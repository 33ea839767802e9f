//! Rows on standard output.
//!
//! A [`Layout`] turns batches into text, which goes to [`write()`], or at the prompt perhaps to the [`pager`].

mod lines;
mod markdown;
mod pager;
mod table;

use std::io::{self, Write};

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;
use inlay_datafusion::{TextFormat, TextWriter};

use self::lines::Lines;
use self::markdown::Markdown;
pub(crate) use self::pager::Pager;
use self::pager::Sink;
use self::table::Boxed;
use crate::failure::Failure;
use crate::{interrupt, progress, status, style};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Format {
    /// A box, fitted to the terminal
    Table,
    /// One value on each line
    Line,
    /// With a header, and quotes where needed
    Csv,
    /// With a header, and backslash escapes
    Tsv,
    /// An array of objects
    Json,
    /// One object on each line
    Jsonl,
    /// A GitHub table
    Markdown,
}

/// Appends the text of one result to `out`, piece by piece.
trait Layout {
    fn begin(&mut self, schema: &Schema, out: &mut String);
    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError>;
    fn end(&mut self, _out: &mut String) {}

    /// The columns that there was no room for.
    fn left_out(&self) -> usize {
        0
    }
}

impl Layout for TextWriter {
    fn begin(&mut self, schema: &Schema, out: &mut String) {
        self.begin(schema, out);
    }

    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        self.rows(batch, out)
    }

    fn end(&mut self, out: &mut String) {
        self.end(out);
    }
}

impl Format {
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub(crate) fn names() -> Vec<String> {
        Vec::from_iter(Self::value_variants().iter().map(|format| format.name()))
    }

    fn layout(self) -> Box<dyn Layout> {
        match self {
            Self::Table => Box::new(Boxed::new(style::width())),
            Self::Line => Box::new(Lines::default()),
            Self::Csv => Box::new(TextWriter::new(TextFormat::Csv)),
            Self::Tsv => Box::new(TextWriter::new(TextFormat::Tsv)),
            Self::Json => Box::new(TextWriter::new(TextFormat::Json)),
            Self::Jsonl => Box::new(TextWriter::new(TextFormat::JsonLines)),
            Self::Markdown => Box::new(Markdown),
        }
    }
}

/// Prints a result and returns its number of rows, or `None` if the reader left before the end.
///
/// Nothing is printed before the first batch arrives, so a query that fails at once leaves no
/// header behind.
pub(crate) async fn print(
    stream: SendableRecordBatchStream,
    format: Format,
    pager: &Pager,
) -> Result<Option<u64>, Failure> {
    let (mut layout, mut sink) = (format.layout(), pager.sink());
    let rows = lay_out(stream, &mut *layout, &mut sink).await;
    let closed = sink.close().await;
    let rows = rows.and_then(|rows| closed.map(|()| rows))?;
    if layout.left_out() > 0 {
        status::line(format_args!(
            "No room for {}; .mode line shows all.",
            status::counted(layout.left_out() as u64, "column")
        ));
    }
    Ok(rows)
}

async fn lay_out(
    mut stream: SendableRecordBatchStream,
    layout: &mut dyn Layout,
    sink: &mut Sink<'_>,
) -> Result<Option<u64>, Failure> {
    let mut pending = String::new();
    let mut rows = 0;
    layout.begin(&stream.schema(), &mut pending);
    while let Some(batch) = stream.try_next().await? {
        rows += batch.num_rows() as u64;
        layout.rows(&batch, &mut pending)?;
        if !pending.is_empty() && !sink.write(&pending).await? {
            return Ok(None);
        }
        pending.clear();
        interrupt::checkpoint().await;
    }
    layout.end(&mut pending);
    Ok(sink.write(&pending).await?.then_some(rows))
}

/// Some rows in the box that the shell draws, fitted to so many characters.
pub fn boxed(rows: &RecordBatch, width: usize) -> Result<String, ArrowError> {
    let (mut layout, mut text) = (Boxed::new(Some(width)), String::new());
    layout.begin(&rows.schema(), &mut text);
    layout.rows(rows, &mut text)?;
    layout.end(&mut text);
    Ok(text)
}

/// Returns whether standard output still has a reader.
pub(crate) fn write(text: &str) -> Result<bool, Failure> {
    let write = || {
        let mut stdout = io::stdout().lock();
        stdout
            .write_all(text.as_bytes())
            .and_then(|()| stdout.flush())
    };
    match progress::aside(write) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Failure::new(format!(
            "cannot write to standard output: {error}"
        ))),
    }
}
