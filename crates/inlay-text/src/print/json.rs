//! One JSON object for each row, in an array or on a line of its own.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use super::json_value;

#[derive(Debug, Default)]
pub(super) struct Json {
    in_array: bool,
    keys: Vec<String>,
    has_rows: bool,
}

impl Json {
    pub(super) fn array() -> Self {
        Self {
            in_array: true,
            ..Self::default()
        }
    }

    pub(super) fn lines() -> Self {
        Self::default()
    }

    pub(super) fn begin(&mut self, schema: &Schema, out: &mut String) {
        // A join can return two columns of one name, and JSON parsers keep only one of them.
        for field in schema.fields() {
            let mut key = field.name().clone();
            let mut suffix = 0;
            while self.keys.contains(&key) {
                suffix += 1;
                key = format!("{}_{suffix}", field.name());
            }
            self.keys.push(key);
        }
        if self.in_array {
            out.push('[');
        }
    }

    pub(super) fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        let columns = batch.columns().iter().zip(batch.schema_ref().fields());
        let mut members = Vec::new();
        for (key, (array, field)) in self.keys.iter().zip(columns) {
            members.push((key.as_str(), json_value::encoder(array.as_ref(), field)?));
        }
        let object = json_value::objects(members);
        for row in 0..batch.num_rows() {
            if self.in_array {
                out.push_str(if self.has_rows { ",\n" } else { "\n" });
                object(row, out)?;
            } else {
                object(row, out)?;
                out.push('\n');
            }
            self.has_rows = true;
        }
        Ok(())
    }

    pub(super) fn end(&mut self, out: &mut String) {
        if self.in_array {
            out.push_str(if self.has_rows { "\n]\n" } else { "]\n" });
        }
    }
}
