//! Carries out the changes to one file, by a splice or by deferring them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Fields;
use datafusion::common::exec_err;
use futures::TryStreamExt;
use futures::channel::mpsc::Sender;
use futures::stream::BoxStream;
use inlay_iceberg::{Deferral, LiveFile, RowCounts, Spliced};
use itertools::Itertools;

use super::buffer::ChangesOfFile;
use super::edit::{FileEdits, in_position_order};
use super::whole::WholeRows;
use super::{ApplyChangesExec, FileOutcome, send};
use crate::Result;
use crate::error::Lift;
use crate::memory::compact;
use crate::task::blocking;
use crate::write::changes::{ChangeColumns, ChangeLayout};
use crate::write::keys::key_text;

/// What the edits of all files of one partition of the plan share.
pub(super) struct Editor<'a> {
    pub(super) node: &'a ApplyChangesExec,
    pub(super) layout: &'a Arc<ChangeLayout>,
    pub(super) deferral: &'a Deferral,
    /// Takes the rows that leave their partition.
    pub(super) new_rows: Sender<RecordBatch>,
    pub(super) threads: usize,
}

/// What was done to one file.
pub(super) struct Edited {
    /// The number of changes.
    pub(super) rows: u64,
    pub(super) counts: RowCounts,
    /// What became of the file. The deferral tells of any mask.
    pub(super) outcome: FileOutcome,
}

impl Editor<'_> {
    pub(super) async fn edit(&self, changes: ChangesOfFile) -> Result<Edited> {
        let (id, _memory) = (changes.file_id, changes.memory);
        let (file, writer) = (self.node.files.get(id)?, &self.node.writer);
        let (batches, repeated) = in_position_order(changes.batches, self.threads).await?;
        if let Some(position) = repeated.filter(|_| !self.layout.allows_repeats) {
            return exec_err!(
                "two source rows would change the same row of the target{}; make the source's key unique",
                self.name_of_row(&file, position).await?
            );
        }
        let rows = batches.iter().map(|batch| batch.num_rows() as u64).sum();
        let defers = self.node.may_defer && writer.should_defer(&file, rows).await.lift()?;
        let owned = (self.layout.clone(), writer.clone(), file.clone());
        let found =
            blocking(move || owned.0.edits(owned.1.table(), &owned.2, &batches, defers)).await?;

        let mut counts = RowCounts {
            deleted: found.deleted,
            ..RowCounts::default()
        };
        if !found.moved.is_empty() {
            let (mut moved, mut new_rows) = (
                self.whole_rows(&file, &found.moved).await?,
                self.new_rows.clone(),
            );
            while let Some(WholeRows { rows, .. }) = moved.try_next().await? {
                counts.updated += rows.num_rows() as u64;
                self.node.count("rows_moved", rows.num_rows() as u64);
                send(&mut new_rows, rows).await?;
            }
        }
        let outcome = if defers {
            let assigned = (found.deferred.iter()).flat_map(|updates| updates.positions().to_vec());
            let outcome = FileOutcome::assigned(id, assigned);
            counts.updated += self.defer(&file, found).await?;
            outcome
        } else {
            let spliced = writer.splice(&file, found.edits).await.lift()?;
            self.count(&spliced);
            if let Spliced::Replaced(new) = &spliced {
                counts.updated += new.rows.changed.len();
            }
            FileOutcome::of_splice(id, spliced)
        };
        Ok(Edited {
            rows,
            counts,
            outcome,
        })
    }

    /// The key of a row, to follow a mention of it. It is empty if neither the statement nor the table has a key.
    async fn name_of_row(&self, file: &Arc<LiveFile>, position: u64) -> Result<String> {
        let (table, key) = (self.node.writer.table(), &self.layout.key);
        if key.is_empty() {
            return Ok(String::new());
        }
        let stored = table.stored_columns().lift()?;
        let fields = Fields::from_iter(key.iter().unique().map(|&column| stored[column].clone()));
        let rows = (table.read_rows(file.clone(), fields.clone(), Some(&[position]))).await;
        let values = rows.lift()?.try_next().await.lift()?.unwrap_or_default();
        Ok(format!(", which has {}", key_text(&fields, &values, 0)?))
    }

    async fn whole_rows(
        &self,
        file: &Arc<LiveFile>,
        updates: &[RecordBatch],
    ) -> Result<BoxStream<'static, Result<WholeRows>>> {
        let (layout, schema) = (self.layout.clone(), self.node.row_schema.clone());
        layout
            .whole_rows(&self.node.writer, file.clone(), updates, schema)
            .await
    }

    /// Returns the number of rows that got other values.
    async fn defer(&self, file: &Arc<LiveFile>, found: FileEdits) -> Result<u64> {
        self.deferral.hide(file, found.edits.deleted_rows());
        if found.deferred.is_empty() {
            return Ok(0);
        }
        let mut changed = 0;
        let mut updated = self.whole_rows(file, &found.deferred).await?;
        while let Some(WholeRows {
            positions,
            rows,
            is_changed,
        }) = updated.try_next().await?
        {
            let positions = Vec::from_iter(is_changed.set_indices().map(|row| positions[row]));
            changed += positions.len() as u64;
            if !positions.is_empty() {
                // Its strings would otherwise keep all pages that they were read from.
                let rows = compact(&filter_record_batch(&rows, &is_changed.into())?)?;
                self.deferral.replace(file, &positions, rows).await.lift()?;
            }
        }
        Ok(changed)
    }

    fn count(&self, spliced: &Spliced) {
        let count = |name, count| self.node.count(name, count);
        match spliced {
            Spliced::Unchanged(_) => {}
            Spliced::Emptied => count("files_emptied", 1),
            Spliced::Replaced(new) => {
                let tally = new.summary.tally;
                count("files_spliced", 1);
                count("pages_copied", tally.pages_copied);
                count("pages_rewritten", tally.pages_rewritten);
                count("dictionaries_rewritten", tally.dictionaries_rewritten);
                count("chunks_rewritten", tally.chunks_rewritten);
                count("bytes_copied", tally.bytes_copied);
                count("bytes_written", tally.bytes_written);
            }
        }
    }
}
