//! Completes updates to whole rows, for those that leave their file: to a carrier, or to another partition.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, make_comparator, new_null_array,
};
use datafusion::arrow::buffer::{BooleanBuffer, ScalarBuffer};
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::compute::{SortOptions, concat_batches};
use datafusion::arrow::datatypes::{DataType, Fields, SchemaRef};
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use inlay_iceberg::{LiveFile, Writer};

use crate::Result;
use crate::error::Lift;
use crate::semantics::convert::convert;
use crate::write::changes::{ChangeColumns, ChangeLayout, Effect};

/// Some updated rows of one file.
pub(super) struct WholeRows {
    pub(super) positions: ScalarBuffer<u64>,
    /// Their new values, in the table's stored columns.
    pub(super) rows: RecordBatch,
    /// False for a row that is known to have had these values before.
    pub(super) is_changed: BooleanBuffer,
}

impl ChangeLayout {
    /// The new rows for some updates of one file. `schema` has the table's columns, and then any of lineage.
    ///
    /// What the updates do not assign is read from the file. If they assign all, the old values are
    /// not read at all, since that would take far longer than the rest of an upsert.
    pub(super) async fn whole_rows(
        self: Arc<Self>,
        writer: &Writer,
        file: Arc<LiveFile>,
        updates: &[RecordBatch],
        schema: SchemaRef,
    ) -> Result<BoxStream<'static, Result<WholeRows>>> {
        writer.table().check_copyable().lift()?;
        let (table, mut updates) = (
            writer.table(),
            concat_batches(updates[0].schema_ref(), updates)?,
        );
        let stored = table.stored_columns().lift()?;
        let (columns, row_id) = (
            table.lineage_columns().start,
            table.lineage_columns().next(),
        );
        let assigns_all = |effect: &Effect| (0..columns).all(|column| effect.assigns(column));
        let has_all = self.rows_where(&updates, assigns_all).count_set_bits() == updates.num_rows();

        // A row keeps its id, and takes the sequence number of its new file.
        let read = (0..columns).filter(|_| !has_all).chain(row_id);
        let read: Fields = read.map(|column| stored[column].clone()).collect();
        let old_rows = match read.is_empty() {
            true => stream::iter([Ok(Vec::new())]).boxed(),
            false => table
                .read_rows(file, read, Some(&updates.positions()))
                .await
                .lift()?,
        };
        Ok(old_rows
            .map(move |old| {
                let mut old = old.lift()?;
                let count = old
                    .first()
                    .map_or(updates.num_rows(), |column| column.len());
                let changes = updates.slice(0, count);
                updates = updates.slice(count, updates.num_rows() - count);

                let row_ids = old.split_off(if has_all { 0 } else { columns });
                let (mut new, is_changed) = match has_all {
                    true => (self.all_values(&changes)?, BooleanBuffer::new_set(count)),
                    false => self.over(&old, &changes, &schema)?,
                };
                for ids in row_ids {
                    new.extend([ids, new_null_array(&DataType::Int64, count)]);
                }
                let rows = RecordBatch::try_new(schema.clone(), new)?;
                Ok(WholeRows {
                    positions: changes.positions(),
                    rows,
                    is_changed,
                })
            })
            .boxed())
    }

    /// The old columns with the values that the changes assign, and whether that makes each row another.
    fn over(
        &self,
        old: &[ArrayRef],
        changes: &RecordBatch,
        schema: &SchemaRef,
    ) -> Result<(Vec<ArrayRef>, BooleanBuffer)> {
        let (mut columns, mut is_changed) =
            (Vec::new(), BooleanBuffer::new_unset(changes.num_rows()));
        let mut assigned = self
            .columns
            .iter()
            .zip(self.all_values(changes)?)
            .peekable();
        for (column, (old, field)) in old.iter().zip(schema.fields()).enumerate() {
            let old = convert(old, field, field)?;
            columns.push(match assigned.next_if(|(own, _)| **own == column) {
                None => old,
                Some((_, given)) => {
                    let new = zip(
                        &BooleanArray::from(self.assigning(changes, column)),
                        &given,
                        &old,
                    )?;
                    // This order tells all bits of a float apart, as the splicer does.
                    let order = make_comparator(&old, &new, SortOptions::default())?;
                    is_changed = &is_changed
                        | &BooleanBuffer::collect_bool(old.len(), |row| order(row, row).is_ne());
                    new
                }
            });
        }
        Ok((columns, is_changed))
    }
}
