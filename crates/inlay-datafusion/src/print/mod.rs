//! Rows as text, for `COPY TO` and for whoever shows them.

mod delimited;
mod json;
mod json_value;
mod text;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;

use self::delimited::Delimited;
use self::json::Json;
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

    pub(crate) fn csv(delimiter: u8, null: Option<String>, has_header: bool) -> Self {
        Self(Inner::Delimited(Delimited::csv(
            delimiter, null, has_header,
        )))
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
