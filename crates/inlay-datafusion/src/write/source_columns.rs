//! The columns of a source that a write only copies to the target.
//!
//! They stay where the source was evaluated. The join and the changes carry a *reference* to the source's row
//! in their stead, and a value is fetched when its page is spliced. So the source is in memory only once,
//! and its order hardly matters.

use std::collections::BTreeMap;

use datafusion::arrow::array::{Array, ArrayRef, UInt64Array, new_null_array};
use datafusion::arrow::compute::{concat, interleave};
use datafusion::arrow::datatypes::FieldRef;
use datafusion::execution::memory_pool::MemoryReservation;
use inlay_iceberg::values::size_of;

use super::packed::unpacked;
use crate::Result;
use crate::semantics::store::stored;

/// Neighbouring rows are fetched as a slice if there are this many of them.
const SHORTEST_SLICE: usize = 64;

/// The references to the rows of one batch of a source.
pub(super) fn references(batch: usize, rows: usize) -> UInt64Array {
    let first = (batch as u64) << 32;
    UInt64Array::from_iter_values(first..first + rows as u64)
}

/// The batch and the row that a reference stands for.
fn place(reference: u64) -> (usize, usize) {
    ((reference >> 32) as usize, reference as u32 as usize)
}

/// All such columns of one source.
#[derive(Debug)]
pub(super) struct SourceColumns {
    /// By the column of the table that they are for.
    pub(super) columns: BTreeMap<usize, SourceColumn>,
    pub(super) _memory: MemoryReservation,
}

/// The values for one column of the table.
#[derive(Debug)]
pub(super) struct SourceColumn {
    field: FieldRef,
    /// One for each batch of the source. All have one type, which may be packed.
    batches: Vec<ArrayRef>,
    /// Whether the join has found them equal to the target's, so that an update changes none.
    pub(super) is_key: bool,
    /// The mean size of a value, in bytes.
    pub(super) value_size: usize,
}

impl SourceColumn {
    pub(super) fn new(field: FieldRef, mut batches: Vec<ArrayRef>, is_key: bool) -> Self {
        if batches
            .iter()
            .any(|batch| batch.data_type() != batches[0].data_type())
        {
            batches = Vec::from_iter(
                batches
                    .iter()
                    .map(|batch| unpacked(batch, field.data_type())),
            );
        }
        let (bytes, rows) = (batches.iter()).fold((0, 0), |(bytes, rows), batch| {
            (bytes + size_of(batch), rows + batch.len())
        });
        Self {
            field,
            batches,
            is_key,
            value_size: bytes / rows.max(1),
        }
    }

    /// The values of some rows, in the column's type. That of a NULL reference is arbitrary.
    pub(super) fn values(&self, references: &UInt64Array) -> Result<ArrayRef> {
        let known = references.iter().flatten().next();
        let pieces = match known {
            None => return Ok(new_null_array(self.field.data_type(), references.len())),
            Some(_) if references.null_count() == 0 => self.pieces(references.values())?,
            Some(any) => self.pieces(&Vec::from_iter(
                references.iter().map(|own| own.unwrap_or(any)),
            ))?,
        };
        let whole = concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref)))?;
        Ok(unpacked(&whole, self.field.data_type()))
    }

    /// The same values in pieces, and perhaps packed, as the splicer takes them.
    pub(super) fn pieces(&self, references: &[u64]) -> Result<Vec<ArrayRef>> {
        let most_runs = 2 + references.len() / SHORTEST_SLICE;
        let runs = references.chunk_by(|a, b| a + 1 == *b);
        let runs = Vec::from_iter(runs.take(most_runs + 1));
        let pieces = if runs.len() <= most_runs {
            let slice = |run: &[u64]| {
                let (batch, row) = place(run[0]);
                self.batches[batch].slice(row, run.len())
            };
            runs.into_iter().map(slice).collect()
        } else {
            vec![self.gather(references)?]
        };
        let is_packed = self.field.data_type().is_decimal();
        let store = |piece: ArrayRef| match is_packed {
            true => Ok(piece),
            false => stored(&piece, &self.field),
        };
        pieces.into_iter().map(store).collect()
    }

    fn gather(&self, references: &[u64]) -> Result<ArrayRef> {
        let mut places = Vec::from_iter(references.iter().map(|&reference| place(reference)));
        let mut batches = Vec::new();
        // The kernel looks at every batch that it is given, which would cost more than a few rows do.
        if places.len() < self.batches.len() {
            for (batch, _) in &mut places {
                batches.push(self.batches[*batch].as_ref());
                *batch = batches.len() - 1;
            }
        } else {
            batches.extend(self.batches.iter().map(AsRef::as_ref));
        }
        Ok(interleave(&batches, &places)?)
    }
}
