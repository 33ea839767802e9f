//! The keys of a write: their text in an error, and the check that those of an upsert are distinct.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, Schema};
use datafusion::common::exec_err;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use inlay_text::display_rows;
use itertools::Itertools;

use crate::Result;
use crate::syntax::quoted;

/// The values of some columns in one row, as a condition would have them: `shop = 'Oslo' AND id = 7`.
pub(crate) fn key_text(fields: &[FieldRef], columns: &[ArrayRef], row: usize) -> Result<String> {
    let terms = fields.iter().zip(columns).map(|(field, column)| {
        let text = value_text(field, column, row)?;
        Result::<_>::Ok(format!("{} = {text}", quoted(field.name())))
    });
    terms.process_results(|mut terms| terms.join(" AND "))
}

/// One value, as a literal.
pub(crate) fn value_text(field: &Field, column: &ArrayRef, row: usize) -> Result<String> {
    let field = (field.clone().with_nullable(true)).with_data_type(column.data_type().clone());
    let is_bare = field.data_type().is_numeric() || column.is_null(row);
    let value = RecordBatch::try_new(
        Arc::new(Schema::new(vec![field])),
        vec![column.slice(row, 1)],
    )?;
    let text = display_rows(&value)?.concat().concat();
    Ok(match is_bare {
        true => text,
        false => format!("'{}'", text.replace('\'', "''")),
    })
}

/// What becomes of a source row whose key an earlier one has. A key with a NULL equals no other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeats {
    /// It is joined like any other.
    Joined,
    /// It is left out, since it conflicts with the row that the earlier one inserts.
    Skipped,
    /// It is an error.
    Refused,
}

/// The keys that a source has had so far. They are its last columns.
pub(super) struct SeenKeys {
    fields: Fields,
    skips: bool,
    seen: Box<dyn GroupValues>,
    memory: MemoryReservation,
}

impl SeenKeys {
    /// `names` are the target's columns that the keys are compared with. `None` if repeats do not matter.
    pub(super) fn new(
        repeats: Repeats,
        names: Fields,
        source: &Schema,
        context: &TaskContext,
    ) -> Result<Option<Self>> {
        if repeats == Repeats::Joined {
            return Ok(None);
        }
        let keys = &source.fields()[source.fields().len() - names.len()..];
        Ok(Some(Self {
            fields: names,
            skips: repeats == Repeats::Skipped,
            seen: new_group_values(Arc::new(Schema::new(keys.to_vec())), &GroupOrdering::None)?,
            memory: MemoryConsumer::new("the keys of an upsert").register(context.memory_pool()),
        }))
    }

    /// The rows of the next batch whose keys are new.
    pub(super) fn first_of_each(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let keys = &rows.columns()[rows.num_columns() - self.fields.len()..];
        let (known, mut groups) = (self.seen.len(), Vec::new());
        self.seen.intern(keys, &mut groups)?;
        self.memory.try_resize(self.seen.size())?;
        if self.seen.len() - known == rows.num_rows() {
            return Ok(rows);
        }
        let mut is_unmet = vec![true; self.seen.len() - known];
        let is_first = groups.into_iter().enumerate().map(|(row, group)| {
            let new = group.checked_sub(known);
            new.is_some_and(|new| std::mem::take(&mut is_unmet[new]))
                || keys.iter().any(|key| key.is_null(row))
        });
        let is_first = Vec::from_iter(is_first);
        match is_first.iter().position(|is_first| !is_first) {
            Some(row) if !self.skips => exec_err!(
                "two of the new rows have the key {}; keep one for each key, as with QUALIFY row_number() OVER (...) = 1",
                key_text(&self.fields, keys, row)?
            ),
            _ => Ok(filter_record_batch(&rows, &BooleanArray::from(is_first))?),
        }
    }
}
