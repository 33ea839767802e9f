//! A table in GitHub's Markdown.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;

use inlay_datafusion::display_rows;

use super::Layout;

pub(super) struct Markdown;

impl Layout for Markdown {
    fn begin(&mut self, schema: &Schema, out: &mut String) {
        let fields = schema.fields();
        push_row(fields.iter().map(|field| field.name().as_str()), out);
        let rules = fields.iter().map(|field| {
            if field.data_type().is_numeric() {
                "---:"
            } else {
                "---"
            }
        });
        push_row(rules, out);
    }

    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        for row in display_rows(batch)? {
            push_row(row.iter().map(String::as_str), out);
        }
        Ok(())
    }
}

fn push_row<'a>(cells: impl Iterator<Item = &'a str>, out: &mut String) {
    for cell in cells {
        out.push_str("| ");
        for character in cell.chars() {
            match character {
                '|' | '\\' | '<' => out.extend(['\\', character]),
                '\n' => out.push_str("<br>"),
                '\r' => {}
                other => out.push(other),
            }
        }
        out.push(' ');
    }
    out.push_str("|\n");
}
