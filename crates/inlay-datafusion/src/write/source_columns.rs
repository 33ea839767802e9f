//! The columns of a source that a write only copies to the target.
//!
//! They stay where the source was evaluated. The join and the changes carry a *reference* to the source's row
//! in their stead, and a value is fetched when its page is spliced. So the source is in memory only once,
//! and its order hardly matters.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::kernels::length::length;
use datafusion::arrow::compute::{cast, concat, interleave, max};
use datafusion::arrow::datatypes::{DataType, FieldRef, UInt64Type};
use datafusion::execution::memory_pool::MemoryReservation;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::RwLock;

use super::changes::ChangeColumns;
use super::packed::unpacked;
use crate::Result;
use crate::semantics::store::stored;
use crate::task::blocking;

/// Neighbouring rows are fetched as a slice if there are this many of them.
const SHORTEST_SLICE: usize = 64;

/// A page of values of this many bytes still fits in a small memory limit.
const LARGEST_VALUE: usize = 512;

/// Fewer scattered rows stay in the cache as they are.
const FEWEST_TO_LINE_UP: usize = 1024;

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
    pub(super) memory: MemoryReservation,
}

/// The values for one column of the table.
#[derive(Debug)]
pub(super) struct SourceColumn {
    field: FieldRef,
    /// One for each batch of the source. All have one type, which may be packed.
    batches: RwLock<Vec<ArrayRef>>,
    /// Whether the join has found them equal to the target's, so that an update changes none.
    pub(super) is_key: bool,
    /// The size of the largest value, in bytes.
    pub(super) value_size: usize,
}

impl SourceColumns {
    /// Puts the values in the order of these changes, and gives those new references. No other reference stays valid.
    ///
    /// This is for a source in another order than the target. One column at a time stays in the processor's cache,
    /// whereas each page's job would fetch its scattered values from main memory.
    pub(super) async fn line_up(
        self: &Arc<Self>,
        mut changes: Vec<&mut RecordBatch>,
        threads: usize,
    ) -> Result<()> {
        let of = |batch: &RecordBatch| {
            batch
                .column(batch.num_columns() - 1)
                .as_primitive::<UInt64Type>()
                .clone()
        };
        let all = Vec::from_iter(changes.iter().map(|batch| of(batch)));
        let rows = all.iter().map(Array::len).sum::<usize>();
        // Changes that are not in the target's order, or that come a few at a time, would gain nothing.
        let gains = |(batch, of): &(&&mut RecordBatch, &UInt64Array)| {
            let is_scattered = of.null_count() > 0 || runs(of.values()).is_none();
            is_scattered && of.len() >= SHORTEST_SLICE && batch.positions().is_sorted()
        };
        let gaining = changes
            .iter()
            .zip(&all)
            .filter(gains)
            .map(|(_, of)| of.len());
        // A source row that changes many rows would be copied for each.
        let source_rows = (self.columns.values().next()).map_or(0, |column| {
            column.batches.read().iter().map(|batch| batch.len()).sum()
        });
        let memory = self.memory.new_empty();
        let is_worth_it = gaining.sum::<usize>() * 2 > rows
            && (FEWEST_TO_LINE_UP..=source_rows).contains(&rows)
            && memory.try_grow(rows * 16 * (1 + threads)).is_ok();
        let Some(some) = all
            .iter()
            .flatten()
            .flatten()
            .next()
            .filter(|_| is_worth_it)
        else {
            return Ok(());
        };
        let places =
            |of: &UInt64Array| Vec::from_iter(of.iter().map(|own| place(own.unwrap_or(some))));
        let places = Arc::new(Vec::from_iter(all.iter().map(places)));
        let columns = stream::iter(Vec::from_iter(self.columns.keys().copied())).map(|column| {
            let (source, places) = (self.clone(), places.clone());
            blocking(move || {
                let batches = &mut *source.columns[&column].batches.write();
                let lined_up = places.iter().map(|places| gather(batches, places));
                *batches = lined_up.collect::<Result<_>>()?;
                Ok(())
            })
        });
        columns
            .buffer_unordered(threads)
            .try_collect::<()>()
            .await?;
        for (number, batch) in changes.iter_mut().enumerate() {
            let mut columns = batch.columns().to_vec();
            columns[batch.num_columns() - 1] = Arc::new(references(number, batch.num_rows()));
            **batch = RecordBatch::try_new(batch.schema(), columns)?;
        }
        Ok(())
    }
}

impl SourceColumn {
    /// Returns `None` if a value may be large. Many rows may take that one, and only the changes are measured.
    pub(super) fn new(field: FieldRef, mut batches: Vec<ArrayRef>, is_key: bool) -> Option<Self> {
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
        let value_size = match field.data_type() {
            DataType::Boolean => 1,
            of if of.is_nested() => return None,
            of => of.primitive_width().or_else(|| longest(&batches))?,
        };
        (value_size <= LARGEST_VALUE).then(|| Self {
            // Floats that are equal in a join can differ in their bits.
            is_key: is_key && !field.data_type().is_floating(),
            field,
            batches: RwLock::new(batches),
            value_size,
        })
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

    /// The same values in pieces, as the splicer takes them. Decimals may still be packed.
    pub(super) fn pieces(&self, references: &[u64]) -> Result<Vec<ArrayRef>> {
        let (batches, of_type) = (self.batches.read(), self.field.data_type());
        let slice = |run: &[u64]| {
            let (batch, row) = place(run[0]);
            batches[batch].slice(row, run.len())
        };
        let pieces = match runs(references) {
            Some(runs) => runs.into_iter().map(slice).collect(),
            None => {
                let places = Vec::from_iter(references.iter().map(|&own| place(own)));
                vec![gather(&batches, &places)?]
            }
        };
        let store = |piece: ArrayRef| match of_type.is_decimal() {
            true => Ok(piece),
            false => stored(&unpacked(&piece, of_type), &self.field),
        };
        pieces.into_iter().map(store).collect()
    }
}

/// The bytes of the longest of some strings, with those of its view.
fn longest(batches: &[ArrayRef]) -> Option<usize> {
    let longest = batches.iter().try_fold(0, |so_far, batch| {
        let lengths = cast(&length(batch).ok()?, &DataType::UInt64).ok()?;
        Some(
            max(lengths.as_primitive::<UInt64Type>())
                .unwrap_or(0)
                .max(so_far),
        )
    });
    Some(longest? as usize + 16)
}

/// The runs of neighbouring rows among some references, unless they are short.
fn runs(references: &[u64]) -> Option<Vec<&[u64]>> {
    let (mut runs, mut rest) = (Vec::new(), references);
    while let Some(&first) = rest.first() {
        if runs.len() > 1 + references.len() / SHORTEST_SLICE {
            return None;
        }
        // Whole blocks are tested without a branch for each row.
        let follows = |(block, start): &(&[u64], u64)| {
            (*start..)
                .zip(*block)
                .fold(0, |any, (next, own)| any | (next ^ own))
                == 0
        };
        let blocks = rest
            .chunks_exact(SHORTEST_SLICE)
            .zip((first..).step_by(SHORTEST_SLICE));
        let mut length = blocks.take_while(follows).count() * SHORTEST_SLICE;
        while rest.get(length) == Some(&(first + length as u64)) {
            length += 1;
        }
        runs.extend(rest.split_off(..length));
    }
    Some(runs)
}

fn gather(batches: &[ArrayRef], places: &[(usize, usize)]) -> Result<ArrayRef> {
    // The kernel looks at every batch that it is given, which would cost more than a few rows do.
    Ok(if places.len() < batches.len() {
        let own = Vec::from_iter(places.iter().map(|place| batches[place.0].as_ref()));
        interleave(
            &own,
            &Vec::from_iter((0..).zip(places.iter().map(|place| place.1))),
        )?
    } else {
        interleave(&Vec::from_iter(batches.iter().map(AsRef::as_ref)), places)?
    })
}
