//! Two ways to take some rows out of a batch. Both are given the ascending indexes of those rows.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, ArrowPrimitiveType, AsArray, BooleanBufferBuilder, PrimitiveArray, RecordBatch,
    UInt32Array, downcast_primitive,
};
use datafusion::arrow::compute::{filter_record_batch, take};

use crate::Result;

/// Keeps the order of the other rows, and so copies them all.
pub(super) fn close(batch: &RecordBatch, holes: &[usize]) -> Result<RecordBatch> {
    let mut is_kept = BooleanBufferBuilder::new(batch.num_rows());
    is_kept.append_n(batch.num_rows(), true);
    holes.iter().for_each(|&hole| is_kept.set_bit(hole, false));
    Ok(filter_record_batch(batch, &is_kept.finish().into())?)
}

/// Moves the last rows into the holes. In a column of numbers that touches no other row.
pub(super) fn fill(batch: RecordBatch, holes: &[usize]) -> Result<RecordBatch> {
    let (schema, columns, rows) = batch.into_parts();
    let kept = rows - holes.len();
    let (inner, outer) = holes.split_at(holes.partition_point(|&hole| hole < kept));
    let last_rows = (kept..rows).filter(|row| outer.binary_search(row).is_err());
    let moves = Vec::from_iter(last_rows.zip(inner.iter().copied()));

    let order = std::cell::LazyCell::new(|| {
        let mut order = Vec::from_iter(0..kept as u32);
        moves.iter().for_each(|&(from, to)| order[to] = from as u32);
        UInt32Array::from(order)
    });
    let columns = columns.into_iter().map(|column| {
        macro_rules! in_place {
            ($of_type:ty) => {
                Ok(move_numbers::<$of_type>(column, &moves, kept))
            };
        }
        downcast_primitive! {
            column.data_type().clone() => (in_place),
            _ => take(&column, &*order, None),
        }
    });
    Ok(RecordBatch::try_new(
        schema,
        columns.collect::<Result<_, _>>()?,
    )?)
}

fn move_numbers<T: ArrowPrimitiveType>(
    column: ArrayRef,
    moves: &[(usize, usize)],
    kept: usize,
) -> ArrayRef {
    let (data_type, values, nulls) = column.as_primitive::<T>().clone().into_parts();
    // With no other owner left, the values become a vector without a copy.
    drop(column);
    let mut values = Vec::from(values);
    moves
        .iter()
        .for_each(|&(from, to)| values[to] = values[from]);
    values.truncate(kept);
    let nulls = nulls.map(|old| {
        let mut new = BooleanBufferBuilder::new(kept);
        new.append_buffer(&old.inner().slice(0, kept));
        moves
            .iter()
            .for_each(|&(from, to)| new.set_bit(to, old.is_valid(from)));
        new.finish().into()
    });
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type))
}
