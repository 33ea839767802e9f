//! Collects the rows that a write changes, for its RETURNING.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, StringArray};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::changes::{ChangeColumns, ChangeLayout, Effect};
use crate::Result;
use crate::memory::{compact, memory_size};
use crate::semantics::convert::convert;

/// The column that says what happened to each row, unless the table has one of that name.
pub(crate) const ACTION: &str = "merge_action";

/// Some columns of each changed row: its new values, or the old ones if it is deleted.
///
/// A stream of changes has the old values of these columns after all its others.
#[derive(Debug)]
pub(crate) struct ReturnedRows {
    /// The indices of the table's columns.
    pub(super) columns: Vec<usize>,
    schema: SchemaRef,
    table: Arc<MemTable>,
    memory: MemoryReservation,
    /// The positions in each file so far, where a row may be in the stream several times.
    seen: Mutex<HashMap<Option<u32>, RoaringTreemap>>,
}

impl ReturnedRows {
    pub(crate) fn new<'a>(
        columns: impl Iterator<Item = (usize, &'a FieldRef)>,
        context: &TaskContext,
    ) -> Result<Self> {
        let optional =
            |(place, field): (_, &FieldRef)| (place, (**field).clone().with_nullable(true));
        let (columns, mut fields): (Vec<_>, Vec<_>) = columns.map(optional).unzip();
        let is_taken = fields
            .iter()
            .any(|field| field.name().eq_ignore_ascii_case(ACTION));
        fields.extend((!is_taken).then(|| Field::new(ACTION, DataType::Utf8, true)));
        let schema = Arc::new(Schema::new(fields));
        Ok(Self {
            columns,
            table: Arc::new(MemTable::try_new(schema.clone(), vec![Vec::new()])?),
            schema,
            memory: MemoryConsumer::new("the rows of RETURNING").register(context.memory_pool()),
            seen: Mutex::default(),
        })
    }

    /// It has the rows once the write has run.
    pub(crate) fn table(&self) -> Arc<dyn TableProvider> {
        self.table.clone()
    }

    /// Notes a batch of changes, or of new rows if there is no layout. Returns it without the old values.
    pub(super) async fn take_from(
        &self,
        layout: Option<&ChangeLayout>,
        batch: RecordBatch,
    ) -> Result<RecordBatch> {
        let (rows, rest) = match layout {
            Some(layout) => {
                let own = batch.num_columns() - self.columns.len();
                (
                    self.changed_rows(layout, &batch)?,
                    batch.project(&Vec::from_iter(0..own))?,
                )
            }
            None => {
                let values = self
                    .columns
                    .iter()
                    .map(|&column| batch.column(column).clone());
                let actions = std::iter::repeat_n(&Effect::Insert, batch.num_rows());
                (self.rows_of(values.collect(), actions)?, batch)
            }
        };
        let rows = compact(&rows)?;
        self.memory.try_grow(memory_size(&rows))?;
        self.table.batches[0].write().await.push(rows);
        Ok(rest)
    }

    fn changed_rows(&self, layout: &ChangeLayout, changes: &RecordBatch) -> Result<RecordBatch> {
        let old = &changes.columns()[changes.num_columns() - self.columns.len()..];
        let mut values = Vec::new();
        for ((&column, old), field) in self.columns.iter().zip(old).zip(self.schema.fields()) {
            let old = convert(old, field, field)?;
            let is_new =
                layout.rows_where(changes, |of| *of == Effect::Insert || of.assigns(column));
            values.push(match layout.values(changes, column)? {
                Some(new) => zip(&BooleanArray::from(is_new), &new, &old)?,
                None => old,
            });
        }
        let effects = changes
            .clauses()
            .iter()
            .map(|&clause| &layout.effects[clause as usize]);
        let rows = self.rows_of(values, effects)?;
        if !layout.allows_repeats {
            return Ok(rows);
        }
        let (mut seen, positions) = (self.seen.lock(), changes.positions());
        let is_first = (changes.file_ids().iter().zip(&positions))
            .map(|(file, &position)| Some(seen.entry(file).or_default().insert(position)));
        Ok(filter_record_batch(&rows, &is_first.collect())?)
    }

    fn rows_of<'a>(
        &self,
        mut values: Vec<ArrayRef>,
        effects: impl Iterator<Item = &'a Effect>,
    ) -> Result<RecordBatch> {
        let actions = effects.map(|effect| match effect {
            Effect::Delete => "DELETE",
            Effect::Update(_) => "UPDATE",
            Effect::Insert => "INSERT",
        });
        if values.len() < self.schema.fields().len() {
            values.push(Arc::new(StringArray::from_iter_values(actions)));
        }
        Ok(RecordBatch::try_new(self.schema.clone(), values)?)
    }
}
