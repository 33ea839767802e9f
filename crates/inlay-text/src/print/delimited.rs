//! CSV and TSV, in the dialects of PostgreSQL's `COPY`, which keep NULL apart from the empty string.

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;

use super::json_value::{self, Encoder};
use super::text;

#[derive(Debug)]
pub(super) struct Delimited {
    delimiter: char,
    /// Whether it has backslash escapes in place of quotes.
    escapes: bool,
    null: String,
    has_header: bool,
}

impl Delimited {
    pub(super) fn csv(delimiter: u8, null: Option<String>, has_header: bool) -> Self {
        Self {
            delimiter: delimiter.into(),
            escapes: false,
            null: null.unwrap_or_default(),
            has_header,
        }
    }

    pub(super) fn tsv() -> Self {
        Self {
            delimiter: '\t',
            escapes: true,
            null: "\\N".to_owned(),
            has_header: true,
        }
    }

    pub(super) fn begin(&mut self, schema: &Schema, out: &mut String) {
        if !self.has_header {
            return;
        }
        for (position, field) in schema.fields().iter().enumerate() {
            self.push_field(position, Some(field.name().as_str()), out);
        }
        out.push('\n');
    }

    pub(super) fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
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

    fn push_field(&self, position: usize, value: Option<&str>, out: &mut String) {
        if position > 0 {
            out.push(self.delimiter);
        }
        match value {
            None => out.push_str(&self.null),
            Some(value) if self.escapes => push_escaped(value, out),
            Some(value) if self.needs_quotes(value) => {
                out.extend(["\"", &value.replace('"', "\"\""), "\""])
            }
            Some(value) => out.push_str(value),
        }
    }

    /// Without them, a reader takes spaces for padding, and `\N` for NULL.
    fn needs_quotes(&self, value: &str) -> bool {
        ["", "\\N", &self.null].contains(&value)
            || value.trim_ascii() != value
            || value.contains([self.delimiter, '"', '\n', '\r'])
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
