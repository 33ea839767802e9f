//! The new values of one column of a file, which are either at hand or loaded when a job needs them.

use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::ScalarBuffer;
use roaring::RoaringTreemap;

use super::edits::indices_within;
use crate::{Error, Result};

/// New values for some rows of one column.
#[derive(Debug, Clone)]
pub struct Update {
    /// The positions of the rows, ascending.
    pub rows: ScalarBuffer<u64>,
    /// One value for each.
    pub values: ArrayRef,
}

/// The new values of a column, for [`Edits::update_from`](crate::Edits::update_from).
///
/// Each job loads those of a few pages at a time, on its own thread, so they never need to be in memory together.
pub trait NewValues: Debug + Send + Sync {
    /// The positions of all rows that get a value. Columns with equal positions should share one set.
    fn rows(&self) -> &RoaringTreemap;

    /// Whether any of the values is NULL.
    fn has_null(&self) -> bool;

    /// The size to reckon with for a value in memory, in bytes. It decides how many are loaded at a time.
    fn value_size(&self) -> usize;

    /// The values of the rows within a range of positions, in ascending order.
    fn load(&self, rows: Range<u64>) -> Result<Vec<Update>>;
}

/// All updates of one column.
#[derive(Debug, Clone)]
pub(super) enum Updates {
    /// None of them is empty, and their positions ascend from each to the next.
    Given(Vec<Update>),
    Loadable(Arc<dyn NewValues>),
}

impl Update {
    /// The part that falls within a range of positions, if there is one.
    pub fn within(&self, rows: &Range<u64>) -> Option<Self> {
        let kept = indices_within(&self.rows, rows);
        (!kept.is_empty()).then(|| Self {
            rows: self.rows.slice(kept.start, kept.len()),
            values: self.values.slice(kept.start, kept.len()),
        })
    }

    /// Adds it to others, unless it is empty. It must follow them.
    pub(super) fn append_to(self, others: &mut Vec<Self>) -> Result<()> {
        if self.rows.len() != self.values.len() {
            return Err(Error::Invalid(
                "an update needs one value for each position".into(),
            ));
        }
        let Some(first) = self.rows.first() else {
            return Ok(());
        };
        let pairs = self.rows.iter().zip(&self.rows[1..]);
        let last = others.last().and_then(|update| update.rows.last());
        if last >= Some(first) || pairs.fold(false, |falls, (a, b)| falls | (a >= b)) {
            return Err(Error::Invalid(
                "the positions of updates must ascend".into(),
            ));
        }
        others.push(self);
        Ok(())
    }
}

/// Those of some ascending updates that may have a row within the range.
pub(super) fn overlapping<'a>(updates: &'a [Update], rows: &Range<u64>) -> &'a [Update] {
    let rest = &updates[updates.partition_point(|update| update.rows.last() < Some(&rows.start))..];
    &rest[..rest.partition_point(|update| update.rows[0] < rows.end)]
}

impl Updates {
    pub(super) fn has_null(&self) -> bool {
        match self {
            Self::Given(all) => all.iter().any(|update| update.values.null_count() > 0),
            Self::Loadable(values) => values.has_null(),
        }
    }

    /// The memory that it takes to load one of the rows, with its position.
    pub(super) fn row_size(&self) -> usize {
        match self {
            Self::Given(_) => 0,
            Self::Loadable(values) => values.value_size() + size_of::<u64>(),
        }
    }

    pub(super) fn last_row(&self) -> Option<u64> {
        match self {
            Self::Given(all) => all.last()?.rows.last().copied(),
            Self::Loadable(values) => values.rows().max(),
        }
    }

    /// The number of updated rows within a range of positions.
    pub(super) fn count(&self, rows: &Range<u64>) -> usize {
        match self {
            Self::Given(all) => (overlapping(all, rows).iter())
                .map(|update| indices_within(&update.rows, rows).len())
                .sum(),
            Self::Loadable(values) => values.rows().range_cardinality(rows.clone()) as usize,
        }
    }

    /// The updates within a range of positions.
    pub(super) fn load(&self, rows: &Range<u64>) -> Result<Vec<Update>> {
        let values = match self {
            Self::Given(all) => {
                let overlapping = overlapping(all, rows).iter();
                return Ok(overlapping.filter_map(|all| all.within(rows)).collect());
            }
            Self::Loadable(values) => values,
        };
        let mut loaded = Vec::new();
        (values.load(rows.clone())?.into_iter())
            .try_for_each(|next| next.append_to(&mut loaded))?;
        let within = |update: &Update| indices_within(&update.rows, rows).len();
        let count: usize = loaded.iter().map(|update| update.rows.len()).sum();
        match count == self.count(rows) && count == loaded.iter().map(within).sum::<usize>() {
            true => Ok(loaded),
            false => Err(Error::Invalid(
                "the values that were loaded are not those of the updated rows".into(),
            )),
        }
    }
}
