//! Carries out the changes to one file, by a splice or by deferring them.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::Fields;
use datafusion::common::exec_err;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::channel::mpsc::{self, Sender};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::{Deferral, LiveFile, RowCounts, Spliced};
use itertools::Itertools;
use roaring::RoaringTreemap;

use super::buffer::{ChangesOfFile, Unsorted};
use super::edit::{FileEdits, Treatment};
use super::insert::insert;
use super::order::in_position_order;
use super::sorted::SortedChanges;
use super::whole::WholeRows;
use super::{ApplyChangesExec, FileOutcome, send};
use crate::Result;
use crate::error::Lift;
use crate::memory::{Part, compact};
use crate::task::blocking;
use crate::write::changes::{ChangeColumns, ChangeLayout};
use crate::write::keys::key_text;

/// The most rows that writers commonly put in a page.
const PAGE_ROWS: u64 = 20_000;

/// What the edits of all files of one partition of the plan share.
pub(super) struct Editor<'a> {
    pub(super) node: &'a ApplyChangesExec,
    pub(super) layout: &'a Arc<ChangeLayout>,
    pub(super) deferral: &'a Deferral,
    /// Takes the rows that leave their partition.
    pub(super) new_rows: Sender<RecordBatch>,
    pub(super) context: &'a Arc<TaskContext>,
}

/// What was done to one file.
pub(super) struct Edited {
    /// The number of changes.
    pub(super) rows: u64,
    pub(super) counts: RowCounts,
    /// What became of the file, and any files that were written for its rows alone. The deferral tells of any mask.
    pub(super) outcomes: Vec<FileOutcome>,
}

/// What is left to do for a file once its rows have moved or been deferred.
#[derive(Default)]
struct SortedOut {
    edits: FileEdits,
    /// The rows whose updates were deferred.
    deferred: RoaringTreemap,
    /// The number of rows that have moved, or got other values.
    updated: u64,
}

impl Editor<'_> {
    pub(super) async fn edit(&self, changes: ChangesOfFile) -> Result<Edited> {
        let (id, _memory) = (changes.file_id, changes.memory);
        let (file, writer) = (self.node.files.get(id)?, &self.node.writer);
        let (changes, repeated) = match changes.changes {
            Unsorted::InMemory(batches) => {
                let threads = self.context.session_config().target_partitions();
                let (batches, repeated) = in_position_order(batches, threads).await?;
                (SortedChanges::InMemory(batches), repeated)
            }
            Unsorted::OnDisk(changes, repeated) => (SortedChanges::OnDisk(changes), repeated),
        };
        if let Some(position) = repeated.filter(|_| !self.layout.allows_repeats) {
            return exec_err!(
                "two source rows would change the same row of the target{}; make the source's key unique",
                self.name_of_row(&file, position).await?
            );
        }
        let (rows, changes) = (changes.count(), Arc::new(changes));
        let treatment = if self.outgrows_pages(&changes) {
            Treatment::Move
        } else if self.node.may_defer && writer.should_defer(&file, rows).await.lift()? {
            Treatment::Defer
        } else {
            Treatment::Splice
        };

        let mut outcomes = Vec::new();
        let mut sorted_out = if treatment == Treatment::Move {
            let (sender, receiver) = mpsc::channel(1);
            let moved =
                RecordBatchStreamAdapter::new(self.node.row_schema.clone(), receiver.map(Ok));
            let (has_lineage, context) = (writer.table().has_lineage(), self.context.clone());
            let (sorted_out, new_files) = futures::try_join!(
                Box::pin(self.sort_out(&file, &changes, treatment, sender)),
                Box::pin(insert(writer, Box::pin(moved), has_lineage, context))
            )?;
            outcomes = self.node.added(new_files);
            sorted_out
        } else {
            (self.sort_out(&file, &changes, treatment, self.new_rows.clone())).await?
        };
        let deleted = sorted_out.edits.deleted;
        outcomes.push(if treatment == Treatment::Defer {
            self.deferral.hide(&file, &sorted_out.edits.gone);
            FileOutcome::assigned(id, sorted_out.deferred)
        } else {
            let edits = sorted_out.edits.for_splice(self.layout, &changes)?;
            let spliced = writer.splice(&file, edits).await.lift()?;
            self.count(&spliced);
            if let Spliced::Replaced(new) = &spliced {
                sorted_out.updated += new.rows.changed.len();
            }
            FileOutcome::of_splice(id, spliced)
        });
        let counts = RowCounts {
            deleted,
            updated: sorted_out.updated,
            ..RowCounts::default()
        };
        Ok(Edited {
            rows,
            counts,
            outcomes,
        })
    }

    /// Whether the new values for one page might not fit in memory, where a splice needs them together.
    fn outgrows_pages(&self, changes: &SortedChanges) -> bool {
        let (SortedChanges::OnDisk(changes), Some(share)) =
            (changes, Part::Changes.share(self.context))
        else {
            return false;
        };
        let pages = changes.rows.len().div_ceil(PAGE_ROWS) as usize;
        changes
            .sizes
            .iter()
            .any(|size| size / pages.max(1) > 2 * share)
    }

    /// Goes through the changes, sends the rows that move to `moved`, and defers what is to be deferred.
    async fn sort_out(
        &self,
        file: &Arc<LiveFile>,
        changes: &Arc<SortedChanges>,
        treatment: Treatment,
        mut moved: Sender<RecordBatch>,
    ) -> Result<SortedOut> {
        let mut done = SortedOut::default();
        for window in changes.windows(Part::Changes.share(self.context).unwrap_or(usize::MAX) / 2) {
            let (layout, writer) = (self.layout.clone(), self.node.writer.clone());
            let (own_file, changes, mut edits) = (file.clone(), changes.clone(), done.edits);
            let leaving;
            (leaving, done.edits) = blocking(move || {
                let batches = changes.read(&window, None)?;
                Ok((
                    edits.add(&layout, (writer.table(), &own_file), &batches, treatment)?,
                    edits,
                ))
            })
            .await?;
            if !leaving.moved.is_empty() {
                let mut whole = self.whole_rows(file, &leaving.moved).await?;
                while let Some(WholeRows { rows, .. }) = whole.try_next().await? {
                    done.updated += rows.num_rows() as u64;
                    self.node.count("rows_moved", rows.num_rows() as u64);
                    send(&mut moved, rows).await?;
                }
            }
            if !leaving.deferred.is_empty() {
                (done.deferred).extend(
                    leaving
                        .deferred
                        .iter()
                        .flat_map(|of| of.positions().to_vec()),
                );
                done.updated += self.defer(file, &leaving.deferred).await?;
            }
        }
        Ok(done)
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
    async fn defer(&self, file: &Arc<LiveFile>, updates: &[RecordBatch]) -> Result<u64> {
        let mut changed = 0;
        let mut updated = self.whole_rows(file, updates).await?;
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
