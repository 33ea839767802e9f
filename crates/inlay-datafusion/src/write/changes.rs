//! The stream of changes, which is what `lower` plans and `apply` takes.
//!
//! It has one row for each row that a statement inserts, updates or deletes. [`ChangeColumns`] names
//! the columns of its batches, and a [`ChangeLayout`] says what they mean for one statement.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::{Int32Type, Int64Type};
use serde::{Deserialize, Serialize};

use super::source_columns::{SourceColumn, SourceColumns};
use crate::Result;
use crate::scan::target::{FILE_ID, ROW};

/// The column with the number of the clause that applies to a row.
pub(super) const CLAUSE: &str = "__inlay_clause";
/// The columns of the stream that come before the new values.
pub(super) const HEAD: [&str; 3] = [FILE_ID, ROW, CLAUSE];

/// The columns of a batch of changes. They go by place, since a spill keeps no names.
pub(super) trait ChangeColumns {
    /// The id of each row's file in `TargetFiles`. It is NULL for a new row.
    fn file_ids(&self) -> &UInt32Array;
    /// Each row's position in that file.
    fn positions(&self) -> ScalarBuffer<u64>;
    /// The clause that applies to each row, as an index of [`ChangeLayout::effects`].
    fn clauses(&self) -> &[i32];
    /// The columns after those. [`ChangeLayout::values`] knows which is which.
    fn new_values(&self) -> &[ArrayRef];
}

impl ChangeColumns for RecordBatch {
    fn file_ids(&self) -> &UInt32Array {
        self.column(0).as_primitive()
    }

    fn positions(&self) -> ScalarBuffer<u64> {
        let signed = self.column(1).as_primitive::<Int64Type>();
        signed.values().inner().clone().into()
    }

    fn clauses(&self) -> &[i32] {
        self.column(2).as_primitive::<Int32Type>().values()
    }

    fn new_values(&self) -> &[ArrayRef] {
        &self.columns()[HEAD.len()..]
    }
}

/// How to read the changes of one statement. A column of the table is named by its index.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ChangeLayout {
    /// What each clause does. An UPDATE or a DELETE has one clause.
    pub(super) effects: Vec<Effect>,
    /// The columns that get new values, ascending. With an insert, these are all.
    pub(super) columns: Vec<usize>,
    /// Whether one row may be in the stream several times. Otherwise that is an error.
    pub(super) allows_repeats: bool,
    /// The columns by which that error names the row.
    pub(super) key: Vec<usize>,
    /// Those of `columns` whose values are not in the stream. Its last column then has references to them.
    #[serde(skip)]
    pub(super) source: Option<Arc<SourceColumns>>,
}

impl ChangeLayout {
    /// The values of a column of the table, if they are not in the stream.
    pub(super) fn in_source(&self, column: usize) -> Option<&SourceColumn> {
        self.source.as_ref()?.columns.get(&column)
    }

    /// Each of `columns` with the place in a batch of its new values, or of the references to them.
    pub(super) fn places(&self) -> impl Iterator<Item = (usize, usize)> {
        let left_out = self
            .source
            .as_ref()
            .map_or(0, |source| source.columns.len());
        let (references, mut places) = (HEAD.len() + self.columns.len() - left_out, HEAD.len()..);
        self.columns.iter().map(move |&column| {
            let own = self.in_source(column).is_none().then(|| places.next());
            (column, own.flatten().unwrap_or(references))
        })
    }

    /// One array for each of `columns`. A value is arbitrary unless its row's clause sets it.
    pub(super) fn all_values(&self, changes: &RecordBatch) -> Result<Vec<ArrayRef>> {
        (self.places().map(|place| self.values_at(changes, place))).collect()
    }

    /// The new values of a column of the table, if any clause sets it.
    pub(super) fn values(&self, changes: &RecordBatch, column: usize) -> Result<Option<ArrayRef>> {
        let place = self.places().find(|(own, _)| *own == column);
        (place.map(|place| self.values_at(changes, place))).transpose()
    }

    fn values_at(
        &self,
        changes: &RecordBatch,
        (column, place): (usize, usize),
    ) -> Result<ArrayRef> {
        match self.in_source(column) {
            Some(source) => source.values(changes.column(place).as_primitive()),
            None => Ok(changes.column(place).clone()),
        }
    }
}

/// What a clause does to a row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Effect {
    Delete,
    /// Assigns these columns, which ascend.
    Update(Vec<usize>),
    Insert,
}

impl Effect {
    pub(super) fn assigns(&self, column: usize) -> bool {
        matches!(self, Self::Update(columns) if columns.binary_search(&column).is_ok())
    }
}
