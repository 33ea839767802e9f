//! Puts the changes to one file in the order of its rows.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::interleave_record_batch;
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use crate::Result;
use crate::task::blocking;
use crate::write::changes::ChangeColumns;

/// The rows of each batch that a sort makes.
const SORTED_ROWS: usize = 1 << 15;

/// The position of a change, its batch, and its row in that batch.
type Pick = (u64, u32, u32);

/// Sorts changes by position, and keeps one for each row. Also returns the first position that had more.
pub(super) async fn in_position_order(
    batches: Vec<RecordBatch>,
    threads: usize,
) -> Result<(Vec<RecordBatch>, Option<u64>)> {
    if let Some(sorted) = rearranged(&batches) {
        return Ok((sorted, None));
    }
    let (batches, mut order) = blocking(move || {
        let order = sorted_picks(&batches);
        Ok((batches, order))
    })
    .await?;
    let repeated = order.windows(2).find(|pair| pair[0].0 == pair[1].0);
    let repeated = repeated.map(|pair| pair[0].0);
    order.dedup_by_key(|change| change.0);
    let (batches, order) = (Arc::new(batches), Arc::new(order));
    let sorted = futures::stream::iter((0..order.len()).step_by(SORTED_ROWS)).map(|start| {
        let (batches, order) = (batches.clone(), order.clone());
        blocking(move || {
            picked(
                &batches,
                &order[start..order.len().min(start + SORTED_ROWS)],
            )
        })
    });
    Ok((sorted.buffered(threads).try_collect().await?, repeated))
}

/// The part of some sorted changes that falls within a range of positions, if there is one.
pub(super) fn within(changes: &RecordBatch, rows: &Range<u64>) -> Option<RecordBatch> {
    let positions = changes.positions();
    let [first, end] = [rows.start, rows.end].map(|row| positions.partition_point(|at| *at < row));
    (first < end).then(|| changes.slice(first, end - first))
}

/// Sorts changes of distinct rows by position, on this thread.
pub(super) fn merged(batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
    rearranged(batches).map_or_else(|| Ok(vec![picked(batches, &sorted_picks(batches))?]), Ok)
}

/// The changes in order, if that takes no more than cutting batches and moving the pieces.
///
/// So it is with those of a scan of the target. A batch may end one of its pieces and begin a later one.
fn rearranged(batches: &[RecordBatch]) -> Option<Vec<RecordBatch>> {
    let batches = Vec::from_iter(batches.iter().filter(|batch| batch.num_rows() > 0));
    let starts = Vec::from_iter(batches.iter().map(|batch| batch.positions()[0]).sorted());
    let mut pieces = Vec::new();
    for batch in batches {
        let (positions, mut first) = (batch.positions(), 0);
        for run in positions.chunk_by(|a, b| a < b) {
            let mut rest = run;
            while let Some(start) = rest.first() {
                let next = starts.get(starts.partition_point(|other| other <= start));
                let count = next.map_or(rest.len(), |next| rest.partition_point(|at| at < next));
                pieces.push((*start, rest[count - 1], batch, first, count));
                if pieces.len() > 16 + 2 * starts.len() {
                    return None;
                }
                (rest, first) = (&rest[count..], first + count);
            }
        }
    }
    pieces.sort_by_key(|piece| piece.0);
    let are_apart = pieces.is_sorted_by(|a, b| a.1 < b.0);
    let slices = pieces
        .iter()
        .map(|&(.., batch, first, count)| batch.slice(first, count));
    are_apart.then(|| slices.collect())
}

fn sorted_picks(batches: &[RecordBatch]) -> Vec<Pick> {
    let mut order = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
    for (number, batch) in (0..).zip(batches) {
        let positions = batch.positions();
        order.extend(
            (0..)
                .zip(&positions)
                .map(|(row, &position)| (position, number, row)),
        );
    }
    // This sort is quick on sorted runs, which is what a join mostly gives.
    order.sort_by_key(|change| change.0);
    order
}

fn picked(batches: &[RecordBatch], picks: &[Pick]) -> Result<RecordBatch> {
    let picks = Vec::from_iter(
        picks
            .iter()
            .map(|&(_, batch, row)| (batch as usize, row as usize)),
    );
    Ok(interleave_record_batch(&Vec::from_iter(batches), &picks)?)
}
