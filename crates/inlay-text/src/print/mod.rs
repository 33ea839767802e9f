//! Rows as text, for `COPY TO` and for whoever shows them.

mod delimited;
mod json;
mod json_value;
mod text;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use self::delimited::Delimited;
use self::json::Json;
use crate::{Error, Options, Result};

pub use self::text::display_rows;

/// A way to write rows that keeps NULL apart from the empty string, and nested values as JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextFormat {
    /// A header, and quotes where they are needed.
    Csv,
    /// A header, and PostgreSQL's backslash escapes.
    Tsv,
    /// An array of objects.
    Json,
    /// One object on each line.
    JsonLines,
}

/// Appends the text of one result to a string, piece by piece.
///
/// ```
/// # use std::sync::Arc;
/// # use arrow::array::{ArrayRef, RecordBatch, StringArray};
/// # fn main() -> Result<(), arrow::error::ArrowError> {
/// # use inlay_text::{TextFormat, TextWriter};
/// let names: ArrayRef = Arc::new(StringArray::from(vec![Some("tea, green"), None]));
/// let batch = RecordBatch::try_from_iter([("name", names)])?;
///
/// let (mut writer, mut text) = (TextWriter::new(TextFormat::Csv), String::new());
/// writer.begin(batch.schema_ref(), &mut text);
/// writer.rows(&batch, &mut text)?;
/// writer.end(&mut text);
/// assert_eq!(text, "name\n\"tea, green\"\n\n");
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct TextWriter(Inner);

#[derive(Debug)]
enum Inner {
    Delimited(Delimited),
    Json(Json),
}

impl TextWriter {
    /// A writer for one result.
    pub fn new(format: TextFormat) -> Self {
        Self(match format {
            TextFormat::Csv => Inner::Delimited(Delimited::csv(b',', None, true)),
            TextFormat::Tsv => Inner::Delimited(Delimited::tsv()),
            TextFormat::Json => Inner::Json(Json::array()),
            TextFormat::JsonLines => Inner::Json(Json::lines()),
        })
    }

    /// Writes what comes before the rows.
    pub fn begin(&mut self, schema: &Schema, out: &mut String) {
        match &mut self.0 {
            Inner::Delimited(writer) => writer.begin(schema, out),
            Inner::Json(writer) => writer.begin(schema, out),
        }
    }

    /// Writes the next rows.
    pub fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        match &mut self.0 {
            Inner::Delimited(writer) => writer.rows(batch, out),
            Inner::Json(writer) => writer.rows(batch, out),
        }
    }

    /// Writes what comes after the rows.
    pub fn end(&mut self, out: &mut String) {
        if let Inner::Json(writer) = &mut self.0 {
            writer.end(out);
        }
    }
}

/// The writer of a file, by the options `delimiter`, `null`, `header` and `array`.
///
/// Unlike [`TextWriter::new`], it writes TSV with quotes, and JSON as an array only by that option.
pub fn writer_with(format: TextFormat, options: &Options) -> Result<TextWriter> {
    let usual = match format {
        TextFormat::Csv => b',',
        TextFormat::Tsv => b'\t',
        _ if options.null.is_some() => {
            return Err(Error::Invalid(
                "the option null does not apply to JSON".into(),
            ));
        }
        _ if options.is_array => return Ok(TextWriter::new(TextFormat::Json)),
        _ => return Ok(TextWriter::new(TextFormat::JsonLines)),
    };
    let (delimiter, has_header) = (
        options.delimiter.unwrap_or(usual),
        options.header != Some(false),
    );
    let writer = Delimited::csv(delimiter, options.null.clone(), has_header);
    Ok(TextWriter(Inner::Delimited(writer)))
}
