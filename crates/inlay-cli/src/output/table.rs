//! A table drawn for a terminal. Column widths depend on every row, so it prints at the end.

use comfy_table::{CellAlignment, ContentArrangement, Table};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;

use super::{Layout, text};

/// Thin lines, and none between rows, in the order of `comfy_table::TableComponent`.
const BORDERS: &str = "││──├─┼┤│    ┬┴┌┐└┘";

#[derive(Default)]
pub(super) struct Boxed {
    table: Table,
}

impl Layout for Boxed {
    fn begin(&mut self, schema: &Schema, _out: &mut String) {
        self.table
            .load_preset(BORDERS)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_header(schema.fields().iter().map(|field| printable(field.name())));
        for (column, field) in self.table.column_iter_mut().zip(schema.fields()) {
            if field.data_type().is_numeric() {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
    }

    fn rows(&mut self, batch: &RecordBatch, _out: &mut String) -> Result<(), ArrowError> {
        for row in text::rows(batch)? {
            self.table.add_row(row.iter().map(|cell| printable(cell)));
        }
        Ok(())
    }

    fn end(&mut self, out: &mut String) {
        for line in self.table.lines() {
            out.push_str(&line);
            out.push('\n');
        }
    }
}

/// Control characters in data would move the cursor or recolour the terminal.
fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}
