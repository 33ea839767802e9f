//! Sets aside the rows of Parquet and Avro files that their table would not take.

use std::sync::Arc;

use datafusion::arrow::array::{Array, BooleanArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{filter_record_batch, take, take_record_batch};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::common::exec_err;
use datafusion::execution::TaskContext;
use futures::StreamExt;
use inlay_text::{BadRow, TextFormat, TextWriter};

use super::table::{Batches, FileRows, Files};
use crate::semantics::convert::convert_in;
use crate::semantics::time::Zone;
use crate::{Result, error_message};

/// A conversion stops at its first fault. So rows with one are cut into so many pieces, until it stands alone.
const PIECES: usize = 16;

#[derive(Debug)]
pub(super) struct CheckedFiles {
    pub(super) files: Arc<dyn Files>,
    /// The place of each column that is loaded, with the table's column that it goes to.
    pub(super) columns: Vec<(usize, FieldRef)>,
    pub(super) zone: Option<Zone>,
}

impl CheckedFiles {
    /// `before` is the number of the file's rows before these.
    fn sifted(&self, file: String, batch: RecordBatch, before: u64) -> Result<FileRows> {
        let mut causes = vec![None; batch.num_rows()];
        for (place, to) in &self.columns {
            self.find_faults(&batch, (*place, to), 0..batch.num_rows(), &mut causes);
        }
        let are_good: BooleanArray = causes.iter().map(|cause| Some(cause.is_none())).collect();
        let mut bad = Vec::new();
        for (row, cause) in causes.into_iter().enumerate() {
            if let Some(cause) = cause {
                let (line, text) = (before + row as u64 + 1, as_json(&batch, row)?);
                bad.push(BadRow { line, cause, text });
            }
        }
        let batch = filter_record_batch(&batch, &are_good)?;
        Ok(FileRows { file, batch, bad })
    }

    fn find_faults(
        &self,
        batch: &RecordBatch,
        (place, to): (usize, &FieldRef),
        rows: std::ops::Range<usize>,
        causes: &mut [Option<String>],
    ) {
        let convert = || {
            // A slice of a list would still have the elements of all rows.
            let wanted = UInt32Array::from_iter_values(rows.clone().map(|row| row as u32));
            let values = take(batch.column(place), &wanted, None)?;
            let values = convert_in(
                self.zone.as_ref(),
                &values,
                batch.schema_ref().field(place),
                to,
            )?;
            match !to.is_nullable() && values.logical_null_count() > 0 {
                true => exec_err!("there is no value, but the column is NOT NULL"),
                false => Ok(()),
            }
        };
        match (convert(), rows.len()) {
            (Ok(()), _) | (_, 0) => {}
            (Err(cause), 1) => {
                let cause = format!("column {}: {}", to.name(), error_message(&cause));
                causes[rows.start].get_or_insert(cause);
            }
            (Err(_), count) => {
                let step = count.div_ceil(PIECES);
                for start in rows.clone().step_by(step) {
                    self.find_faults(
                        batch,
                        (place, to),
                        start..rows.end.min(start + step),
                        causes,
                    );
                }
            }
        }
    }
}

fn as_json(batch: &RecordBatch, row: usize) -> Result<String> {
    let (mut writer, mut text) = (TextWriter::new(TextFormat::JsonLines), String::new());
    writer.begin(batch.schema_ref(), &mut text);
    writer.rows(
        &take_record_batch(batch, &UInt32Array::from(vec![row as u32]))?,
        &mut text,
    )?;
    Ok(text.trim_end().into())
}

impl Files for CheckedFiles {
    fn schema(&self) -> SchemaRef {
        self.files.schema()
    }

    /// It reads all columns, since a bad row is kept whole.
    fn read(self: Arc<Self>, columns: Vec<usize>, _: SchemaRef, context: &TaskContext) -> Batches {
        let (all, mut last) = (self.schema(), (String::new(), 0));
        let batches = (self.files.clone()).read((0..all.fields().len()).collect(), all, context);
        let sifted = batches.map(move |rows| {
            let FileRows { file, batch, .. } = rows?;
            let before = if last.0 == file { last.1 } else { 0 };
            last = (file.clone(), before + batch.num_rows() as u64);
            let mut rows = self.sifted(file, batch, before)?;
            rows.batch = rows.batch.project(&columns)?;
            Ok(rows)
        });
        sifted.boxed()
    }
}
