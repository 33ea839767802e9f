//! All changes to one file in the order of its rows, and their values as the splicer loads them.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::UInt64Type;
use inlay_iceberg::values::size_of;
use inlay_parquet::{NewValues, Update};
use roaring::RoaringTreemap;

use super::on_disk::OnDisk;
use super::order::within;
use crate::write::changes::{ChangeColumns, ChangeLayout, HEAD};
use crate::{Result, error_cause};

/// One change for each of some rows of a file.
pub(super) enum SortedChanges {
    /// No batch is empty.
    InMemory(Vec<RecordBatch>),
    OnDisk(OnDisk),
}

impl SortedChanges {
    pub(super) fn count(&self) -> u64 {
        match self {
            Self::InMemory(batches) => batches.iter().map(|batch| batch.num_rows() as u64).sum(),
            Self::OnDisk(changes) => changes.rows.len(),
        }
    }

    /// The mean size of the values in one column of the batches, in bytes.
    fn value_size(&self, place: usize) -> usize {
        let bytes = match self {
            Self::InMemory(batches) => batches
                .iter()
                .map(|batch| size_of(batch.column(place)))
                .sum(),
            Self::OnDisk(changes) => changes.sizes[place],
        };
        bytes / self.count().max(1) as usize
    }

    /// Ranges of positions that cover all changes. Those of each take about so many bytes to read.
    pub(super) fn windows(&self, bytes: usize) -> Vec<Range<u64>> {
        let mut starts = vec![0];
        if let Self::OnDisk(changes) = self {
            let windows = changes.sizes.iter().sum::<usize>().div_ceil(bytes.max(1));
            let rows = (changes.rows.len() as usize).div_ceil(windows.max(1));
            starts.extend(changes.rows.iter().step_by(rows.max(1)).skip(1));
        }
        let ends = starts.iter().skip(1).chain(&[u64::MAX]);
        starts
            .iter()
            .zip(ends)
            .map(|(&start, &end)| start..end)
            .collect()
    }

    /// The changes within a range of positions, with all columns or with the head and one more. This may block.
    pub(super) fn read(&self, rows: &Range<u64>, only: Option<usize>) -> Result<Vec<RecordBatch>> {
        let columns = |all: usize| match only {
            Some(place) => Vec::from_iter((0..HEAD.len()).chain([place])),
            None => Vec::from_iter(0..all),
        };
        let batches = match self {
            Self::OnDisk(changes) => return changes.read(rows, &columns(changes.sizes.len())),
            Self::InMemory(batches) => batches,
        };
        let is_before = |batch: &RecordBatch| batch.positions().last() < Some(&rows.start);
        let rest = batches[batches.partition_point(is_before)..].iter();
        let mut found = Vec::new();
        for batch in rest.take_while(|batch| batch.positions()[0] < rows.end) {
            found.extend(within(&batch.project(&columns(batch.num_columns()))?, rows));
        }
        Ok(found)
    }
}

/// The new values of one column of one file.
pub(super) struct ColumnValues {
    changes: Arc<SortedChanges>,
    layout: Arc<ChangeLayout>,
    /// The column of the table, and its place in the changes.
    place: (usize, usize),
    /// The rows whose clause assigns it.
    rows: Arc<RoaringTreemap>,
    value_size: usize,
}

impl ColumnValues {
    pub(super) fn new(
        changes: Arc<SortedChanges>,
        layout: Arc<ChangeLayout>,
        place: (usize, usize),
        rows: Arc<RoaringTreemap>,
    ) -> Self {
        Self {
            value_size: match layout.in_source(place.0) {
                Some(source) => source.value_size,
                None => changes.value_size(place.1),
            },
            changes,
            layout,
            place,
            rows,
        }
    }

    fn updates(&self, rows: Range<u64>) -> Result<Vec<Update>> {
        let ((column, place), mut updates) = (self.place, Vec::new());
        for mut changes in self.changes.read(&rows, Some(place))? {
            let positions = changes.positions();
            let all = positions[0]..=positions[positions.len() - 1];
            if self.rows.range_cardinality(all) < positions.len() as u64 {
                let is_assigned = self.layout.assigning(&changes, column);
                changes = filter_record_batch(&changes, &is_assigned.into())?;
            }
            let (positions, given) = (changes.positions(), &changes.new_values()[0]);
            let pieces = match self.layout.in_source(column) {
                Some(source) => source.pieces(given.as_primitive::<UInt64Type>().values())?,
                None => vec![given.clone()],
            };
            let mut first = 0;
            for values in pieces {
                let rows = positions.slice(first, values.len());
                first += values.len();
                updates.push(Update { rows, values });
            }
        }
        Ok(updates)
    }
}

impl NewValues for ColumnValues {
    fn rows(&self) -> &RoaringTreemap {
        &self.rows
    }

    fn has_null(&self) -> bool {
        let has_null = |update: &Update| update.values.null_count() > 0;
        let mut windows = self.changes.windows(16 << 20).into_iter();
        // A failure shows when the values are loaded.
        windows.any(|rows| {
            self.updates(rows)
                .map_or(true, |updates| updates.iter().any(has_null))
        })
    }

    fn value_size(&self) -> usize {
        self.value_size
    }

    fn load(&self, rows: Range<u64>) -> inlay_parquet::Result<Vec<Update>> {
        // Only the temporary file can fail here.
        self.updates(rows).map_err(|cause| {
            inlay_parquet::Error::Values(Box::new(inlay_iceberg::Error::File {
                location: "the temporary file of a write's changes".into(),
                why: error_cause(&cause),
                cause: cause.into(),
            }))
        })
    }
}

impl fmt::Debug for ColumnValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values of column {}", self.rows.len(), self.place.0)
    }
}
