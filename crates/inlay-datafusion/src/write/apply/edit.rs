//! Sorts out the changes to one file: into edits for the splicer or rows to defer, and rows that move to another partition.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::kernels::cmp::distinct;
use datafusion::arrow::compute::{cast, filter_record_batch};
use datafusion::common::ScalarValue;
use inlay_iceberg::partition::{Derived, value_of};
use inlay_iceberg::{LiveFile, Table, values};
use inlay_parquet::Edits;
use roaring::{MultiOps, RoaringTreemap};

use super::sorted::{ColumnValues, SortedChanges};
use super::{ChangeLayout, Effect};
use crate::Result;
use crate::error::Lift;
use crate::write::changes::ChangeColumns;

/// What becomes of the updated rows of a file that stay in their partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Treatment {
    Splice,
    Defer,
    /// They leave for new files, like those that change their partition.
    Move,
}

/// What the changes so far do to the rows of one file.
#[derive(Debug, Default)]
pub(super) struct FileEdits {
    /// The rows that are deleted, or that move.
    pub(super) gone: RoaringTreemap,
    /// How many rows are deleted for good.
    pub(super) deleted: u64,
    /// For each clause, the rows that it updates.
    updated: Vec<RoaringTreemap>,
}

/// The updates that are needed as whole rows.
#[derive(Debug, Default)]
pub(super) struct Leaving {
    pub(super) deferred: Vec<RecordBatch>,
    /// Those whose rows go to new files.
    pub(super) moved: Vec<RecordBatch>,
}

impl FileEdits {
    /// Takes the next changes to the file, which must be in order.
    pub(super) fn add(
        &mut self,
        layout: &ChangeLayout,
        (table, file): (&Table, &LiveFile),
        batches: &[RecordBatch],
        treatment: Treatment,
    ) -> Result<Leaving> {
        let mut leaving = Leaving::default();
        self.updated
            .resize_with(layout.effects.len(), RoaringTreemap::new);
        for changes in batches {
            let deleted = layout.rows_where(changes, |effect| *effect == Effect::Delete);
            let moved = match treatment {
                Treatment::Move => !&deleted,
                Treatment::Splice | Treatment::Defer => layout.leaving(table, file, changes)?,
            };
            let (at, gone) = (changes.positions(), &deleted | &moved);
            self.deleted += deleted.count_set_bits() as u64;
            append(&mut self.gone, gone.set_indices().map(|row| at[row]))?;
            if moved.count_set_bits() > 0 {
                (leaving.moved).push(filter_record_batch(changes, &moved.into())?);
            }
            if treatment == Treatment::Defer && gone.count_set_bits() < gone.len() {
                (leaving.deferred).push(filter_record_batch(changes, &(!&gone).into())?);
            }
            let clauses = changes.clauses().iter().zip(&at);
            for (clause, rows) in (0..).zip(&mut self.updated) {
                if treatment == Treatment::Splice
                    && matches!(layout.effects[clause as usize], Effect::Update(_))
                {
                    let own = clauses.clone().filter(|(of_row, _)| **of_row == clause);
                    append(rows, own.map(|(_, &position)| position))?;
                }
            }
        }
        Ok(leaving)
    }

    /// The edits for the splicer, which loads the new values from `changes` as it goes.
    pub(super) fn for_splice(
        self,
        layout: &Arc<ChangeLayout>,
        changes: &Arc<SortedChanges>,
    ) -> Result<Edits> {
        let mut edits = Edits::default();
        edits.delete(&self.gone);
        // A key keeps its value, so its pages need not be read. But each assigned row must show in some column.
        let is_key = |column: &usize| layout.in_source(*column).is_some_and(|of| of.is_key);
        let skips_keys = layout.effects.iter().all(|effect| match effect {
            Effect::Update(columns) => !columns.iter().all(is_key),
            Effect::Delete | Effect::Insert => true,
        });
        // Columns that the same clauses assign share one set of rows.
        let mut sets = HashMap::new();
        for place in layout
            .places()
            .filter(|place| !(skips_keys && is_key(&place.0)))
        {
            let clauses =
                Vec::from_iter(layout.effects.iter().map(|effect| effect.assigns(place.0)));
            let rows = sets.entry(clauses).or_insert_with_key(|clauses| {
                let own = self
                    .updated
                    .iter()
                    .zip(clauses)
                    .filter(|(_, assigns)| **assigns);
                Arc::new(own.map(|(rows, _)| rows).union())
            });
            let values = ColumnValues::new(changes.clone(), layout.clone(), place, rows.clone());
            edits.update_from(place.0, Arc::new(values)).lift()?;
        }
        Ok(edits)
    }
}

fn append(set: &mut RoaringTreemap, ascending: impl Iterator<Item = u64>) -> Result<()> {
    let appended = set.append(ascending).map(drop);
    appended.map_err(|_| datafusion::common::internal_datafusion_err!("changes are out of order"))
}

impl ChangeLayout {
    /// The rows whose clause has an effect that passes the test.
    pub(in crate::write) fn rows_where(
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
                && let Some(new) = self.values(changes, derived.column())?
            {
                let assigned = self.assigning(changes, derived.column());
                // The values of the other rows are arbitrary, and a transform could fail on them.
                let new = datafusion::arrow::compute::nullif(&new, &(!&assigned).into())?;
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
