//! One value on each line, for rows that are too wide for a table.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use inlay_datafusion::display_rows;
use unicode_width::UnicodeWidthStr;

use super::Layout;
use crate::style::printable;

#[derive(Default)]
pub(super) struct Lines {
    /// All of one width.
    labels: Vec<String>,
    has_rows: bool,
}

impl Layout for Lines {
    fn begin(&mut self, schema: &Schema, _out: &mut String) {
        let names: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| printable(field.name()))
            .collect();
        let width = names.iter().map(|name| name.width()).max().unwrap_or(0);
        self.labels = names
            .iter()
            .map(|name| format!("{}{name} = ", " ".repeat(width - name.width())))
            .collect();
    }

    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        for row in display_rows(batch)? {
            if std::mem::replace(&mut self.has_rows, true) {
                out.push('\n');
            }
            for (label, value) in self.labels.iter().zip(row) {
                out.extend([label, &printable(&value), "\n"]);
            }
        }
        Ok(())
    }
}
