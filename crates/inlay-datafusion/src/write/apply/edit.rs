//! Sorts out the changes to one file: into edits for the splicer or rows to defer, and rows that move to another partition.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{
    FilterBuilder, cast, filter_record_batch, interleave_record_batch,
};
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::partition::{Derived, value_of};
use inlay_iceberg::{LiveFile, Table, values};
use inlay_parquet::Edits;

use super::{ChangeLayout, Effect};
use crate::Result;
use crate::error::Lift;
use crate::task::blocking;
use crate::write::changes::ChangeColumns;

/// The rows of each batch that a sort makes.
const SORTED_ROWS: usize = 1 << 15;

/// All that a statement does to one file.
#[derive(Debug, Default)]
pub(super) struct FileEdits {
    /// The deletes, and the updates unless those are deferred.
    pub(super) edits: Edits,
    /// The updates that are deferred.
    pub(super) deferred: Vec<RecordBatch>,
    /// The changes whose rows leave the file for another partition. The edits delete them.
    pub(super) moved: Vec<RecordBatch>,
    /// How many rows are deleted for good.
    pub(super) deleted: u64,
}

/// Sorts changes by position, and keeps one for each row. Also returns the first position that had more.
pub(crate) async fn in_position_order(
    mut batches: Vec<RecordBatch>,
    threads: usize,
) -> Result<(Vec<RecordBatch>, Option<u64>)> {
    // A scan of the target, or a source in the target's order, only shuffles whole batches.
    batches.sort_by_cached_key(|batch| batch.positions()[0]);
    let all: Vec<_> = batches.iter().map(RecordBatch::positions).collect();
    if all
        .iter()
        .flat_map(|batch| batch.iter())
        .is_sorted_by(|a, b| a < b)
    {
        return Ok((batches, None));
    }
    let mut order = Vec::with_capacity(all.iter().map(|batch| batch.len()).sum());
    for (batch, positions) in (0u32..).zip(&all) {
        order.extend(
            (0u32..)
                .zip(positions)
                .map(|(row, &position)| (position, batch, row)),
        );
    }
    // This sort is quick on sorted runs, which is what a join mostly gives.
    let mut order = blocking(move || {
        order.sort_by_key(|change| change.0);
        Ok(order)
    })
    .await?;
    let repeated = order.windows(2).find(|pair| pair[0].0 == pair[1].0);
    let repeated = repeated.map(|pair| pair[0].0);
    order.dedup_by_key(|change| change.0);
    let (batches, order) = (Arc::new(batches), Arc::new(order));
    let sorted = futures::stream::iter((0..order.len()).step_by(SORTED_ROWS)).map(|start| {
        let (batches, order) = (batches.clone(), order.clone());
        blocking(move || {
            let picks: Vec<_> = order[start..]
                .iter()
                .take(SORTED_ROWS)
                .map(|&(_, batch, row)| (batch as usize, row as usize))
                .collect();
            Ok(interleave_record_batch(
                &batches.iter().collect::<Vec<_>>(),
                &picks,
            )?)
        })
    });
    Ok((sorted.buffered(threads).try_collect().await?, repeated))
}

impl ChangeLayout {
    /// The rows whose clause has an effect that passes the test.
    pub(super) fn rows_where(
        &self,
        changes: &RecordBatch,
        test: impl Fn(&Effect) -> bool,
    ) -> BooleanBuffer {
        let passes: Vec<_> = self.effects.iter().map(test).collect();
        let clauses = changes.clauses();
        BooleanBuffer::collect_bool(clauses.len(), |row| passes[clauses[row] as usize])
    }

    /// The rows whose clause assigns this column of the table.
    pub(super) fn assigning(&self, changes: &RecordBatch, column: usize) -> BooleanBuffer {
        self.rows_where(changes, |effect| effect.assigns(column))
    }

    /// The new values of a column of the table, if any clause sets it.
    pub(super) fn values<'a>(
        &self,
        changes: &'a RecordBatch,
        column: usize,
    ) -> Option<&'a ArrayRef> {
        Some(&changes.new_values()[self.columns.binary_search(&column).ok()?])
    }

    /// Sorts out the changes to one file, which must be [`in_position_order`].
    pub(super) fn edits(
        &self,
        table: &Table,
        file: &LiveFile,
        batches: &[RecordBatch],
        defers: bool,
    ) -> Result<FileEdits> {
        let mut out = FileEdits::default();
        for changes in batches {
            let (at, moved) = (changes.positions(), self.leaving(table, file, changes)?);
            let deleted = self.rows_where(changes, |effect| *effect == Effect::Delete);
            let gone = &deleted | &moved;
            out.deleted += deleted.count_set_bits() as u64;

            out.edits.delete(gone.set_indices().map(|row| at[row]));
            if moved.count_set_bits() > 0 {
                out.moved.push(filter_record_batch(changes, &moved.into())?);
            }
            if defers {
                if gone.count_set_bits() < gone.len() {
                    out.deferred
                        .push(filter_record_batch(changes, &(!&gone).into())?);
                }
                continue;
            }

            // Columns that the same clauses assign share one selection of rows.
            let mut selections = HashMap::new();
            for (&column, values) in self.columns.iter().zip(changes.new_values()) {
                let clauses: Vec<_> = self
                    .effects
                    .iter()
                    .map(|effect| effect.assigns(column))
                    .collect();
                let (filter, rows) = selections.entry(clauses).or_insert_with(|| {
                    let assigned = self.assigning(changes, column);
                    let rows: ScalarBuffer<u64> =
                        assigned.set_indices().map(|row| at[row]).collect();
                    (
                        FilterBuilder::new(&assigned.into()).optimize().build(),
                        rows,
                    )
                });
                out.edits
                    .update(column, rows.clone(), filter.filter(values)?)
                    .lift()?;
            }
        }
        Ok(out)
    }

    /// The rows whose new values belong to another partition than the file's.
    fn leaving(
        &self,
        table: &Table,
        file: &LiveFile,
        changes: &RecordBatch,
    ) -> Result<BooleanBuffer> {
        let mut leaving = BooleanBuffer::new_unset(changes.num_rows());
        for (i, field) in table
            .spec(file.spec_id)
            .lift()?
            .0
            .fields()
            .iter()
            .enumerate()
        {
            if let Some(derived) = Derived::new(
                table.metadata().current_schema(),
                field.source_id,
                field.transform,
            )
            .lift()?
                && let Some(new) = self.values(changes, derived.column())
            {
                let assigned = self.assigning(changes, derived.column());
                // The values of the other rows are arbitrary, and a transform could fail on them.
                let new = datafusion::arrow::compute::nullif(new, &(!&assigned).into())?;
                let new = derived.evaluate(&new).lift()?;
                let old = values::to_array(
                    derived.result_type(),
                    [value_of(file.data.partition(), i)].into_iter(),
                )
                .lift()?;
                let old =
                    ScalarValue::try_from_array(&cast(&old, new.data_type())?, 0)?.to_scalar()?;
                leaving = &leaving | &(distinct(&new, &old)?.values() & &assigned);
            }
        }
        Ok(leaving)
    }

    /// Whether an update can take a row to another partition.
    pub(super) fn may_move_rows(&self, table: &Table) -> bool {
        let (metadata, schema) = (table.metadata(), table.metadata().current_schema());
        let fields = metadata
            .partition_specs_iter()
            .flat_map(|spec| spec.fields());
        let mut derived = fields
            .filter_map(|field| Derived::new(schema, field.source_id, field.transform).ok()?);
        derived.any(|field| {
            self.effects
                .iter()
                .any(|effect| effect.assigns(field.column()))
        })
    }
}
