//! CSV and TSV, in the dialects of PostgreSQL's `COPY`, which keep NULL apart from the empty string.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::error::ArrowError;

use super::json_value::{self, Encoder};
use super::{Layout, text};

#[derive(Clone, Copy)]
pub(super) enum Delimited {
    Csv,
    Tsv,
}

impl Layout for Delimited {
    fn begin(&mut self, schema: &Schema, out: &mut String) {
        for (position, field) in schema.fields().iter().enumerate() {
            self.push_field(position, Some(field.name().as_str()), out);
        }
        out.push('\n');
    }

    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        let mut columns = Vec::new();
        for (array, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
            columns.push((array.logical_nulls(), encoder(array.as_ref(), field)?));
        }
        let mut value = String::new();
        for row in 0..batch.num_rows() {
            for (position, (nulls, encode)) in columns.iter().enumerate() {
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    self.push_field(position, None, out);
                } else {
                    value.clear();
                    encode(row, &mut value)?;
                    self.push_field(position, Some(value.as_str()), out);
                }
            }
            out.push('\n');
        }
        Ok(())
    }
}

impl Delimited {
    fn push_field(self, position: usize, value: Option<&str>, out: &mut String) {
        if position > 0 {
            out.push(match self {
                Self::Csv => ',',
                Self::Tsv => '\t',
            });
        }
        match (self, value) {
            (Self::Csv, None) => {}
            (Self::Csv, Some(value)) => push_quoted(value, out),
            (Self::Tsv, None) => out.push_str("\\N"),
            (Self::Tsv, Some(value)) => push_escaped(value, out),
        }
    }
}

/// Nested values are JSON, because Arrow's display of them cannot be parsed back.
fn encoder<'a>(array: &'a dyn Array, field: &'a Field) -> Result<Encoder<'a>, ArrowError> {
    if array.data_type().is_nested() {
        return json_value::encoder(array, field);
    }
    let formatter = text::formatter(array, field)?;
    Ok(Box::new(move |index, out| {
        formatter.value(index).write(out)
    }))
}

fn push_quoted(value: &str, out: &mut String) {
    if value.is_empty() || value.contains([',', '"', '\n', '\r']) {
        out.push('"');
        out.push_str(&value.replace('"', "\"\""));
        out.push('"');
    } else {
        out.push_str(value);
    }
}

fn push_escaped(value: &str, out: &mut String) {
    for character in value.chars() {
        match character {
            '\\' => out.push_str("\\\\"),
            '\t' => out.push_str("\\t"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            other => out.push(other),
        }
    }
}
