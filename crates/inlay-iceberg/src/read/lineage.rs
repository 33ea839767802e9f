//! The row lineage of format 3: each row's id, and the sequence number of the commit that last changed it.
//!
//! A file of new rows stores neither, and inherits both from its entry in a manifest. A row that is
//! copied to another file must have them stored, or it would inherit those of that file.

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use iceberg::metadata_columns::{last_updated_sequence_number_field, row_id_field};
use iceberg::spec::NestedFieldRef;
use inlay_parquet::{Inherited, field_id};

use crate::types::{Form, arrow_field, arrow_schema};
use crate::{LiveFile, Result, Table};

/// `_row_id` and `_last_updated_sequence_number`.
pub fn lineage_fields() -> [NestedFieldRef; 2] {
    [row_id_field(), last_updated_sequence_number_field()].map(|field| {
        let optional = iceberg::spec::NestedField {
            required: false,
            ..(**field).clone()
        };
        optional.into()
    })
}

impl Table {
    /// All that a copy of a row must have: the table's columns, and in format 3 the [`lineage_fields`].
    pub fn stored_columns(&self) -> Result<Fields> {
        let mut columns = arrow_schema(self.metadata.current_schema(), Form::Stored)?
            .fields()
            .to_vec();
        for field in lineage_fields().iter().filter(|_| self.has_lineage()) {
            columns.push(arrow_field(field, &field.name, Form::Stored)?.into());
        }
        Ok(columns.into())
    }

    /// The places of the [`lineage_fields`] among the stored columns. Before format 3 the range is empty.
    pub fn lineage_columns(&self) -> Range<usize> {
        let own = self.metadata.current_schema().as_struct().fields().len();
        own..own
            + if self.has_lineage() {
                lineage_fields().len()
            } else {
                0
            }
    }
}

/// Gives the batches of one file the lineage that they inherit.
pub(super) struct Filler {
    /// The places of the lineage columns among those that are read.
    columns: Vec<(usize, Inherited)>,
    /// Those of the rows that are read, unless all are.
    positions: Option<Vec<u64>>,
    rows_done: usize,
}

impl Filler {
    pub(super) fn new(file: &LiveFile, columns: &Fields, positions: Option<&[u64]>) -> Self {
        let place = |id| {
            columns
                .iter()
                .position(|column| field_id(column) == Some(id))
        };
        let fields = lineage_fields().into_iter().zip(file.inherited());
        let columns = Vec::from_iter(
            fields.filter_map(|(field, inherited)| Some((place(field.id)?, inherited))),
        );
        let positions = positions
            .filter(|_| !columns.is_empty())
            .map(<[u64]>::to_vec);
        Self {
            columns,
            positions,
            rows_done: 0,
        }
    }

    pub(super) fn fill(&mut self, mut batch: Vec<ArrayRef>) -> Vec<ArrayRef> {
        for &(column, inherited) in &self.columns {
            batch[column] = match &self.positions {
                Some(all) => {
                    inherited.fill(&batch[column], all.iter().skip(self.rows_done).copied())
                }
                None => inherited.fill(&batch[column], self.rows_done as u64..),
            };
        }
        self.rows_done += batch.first().map_or(0, |column| column.len());
        batch
    }
}
