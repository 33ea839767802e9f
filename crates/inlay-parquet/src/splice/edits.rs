use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Builder};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::inherited::Inherited;
use crate::layout::{is_opaque, opaque_value};
use crate::{Constants, Error, Layout, Result};

/// The changes to one file, by row position. A row that is both updated and deleted is deleted.
#[derive(Debug, Clone, Default)]
pub struct Edits {
    deletes: Vec<u64>,
    updates: BTreeMap<usize, Vec<Piece>>,
    pub(super) constants: Constants,
    pub(super) inherited: BTreeMap<usize, Inherited>,
    pub(super) stamps_last_column: bool,
}

/// New values for some rows of one column.
#[derive(Debug, Clone)]
struct Piece {
    rows: ScalarBuffer<u64>,
    values: ArrayRef,
}

/// The edits that fall in one row group.
#[derive(Debug)]
pub(super) struct GroupEdits {
    pub(super) first_row: u64,
    /// Counted from the start of the row group.
    pub(super) deletes: Vec<usize>,
    updates: BTreeMap<usize, Vec<Piece>>,
}

impl Edits {
    /// Deletes the rows at these positions, which may come in any order and more than once.
    pub fn delete(&mut self, rows: impl IntoIterator<Item = u64>) {
        self.deletes.extend(rows);
    }

    /// Gives a top-level column of the layout new values at these positions.
    ///
    /// A column's positions must ascend, within one call and from each call to the next.
    pub fn update(
        &mut self,
        column: usize,
        rows: ScalarBuffer<u64>,
        values: ArrayRef,
    ) -> Result<()> {
        if rows.len() != values.len() {
            return Err(Error::Invalid(
                "an update needs one value for each position".into(),
            ));
        }
        let Some(first) = rows.first() else {
            return Ok(());
        };
        let pieces = self.updates.entry(column).or_default();
        let last = pieces.last().and_then(|piece| piece.rows.last());
        if last >= Some(first) || !rows.is_sorted_by(|a, b| a < b) {
            return Err(Error::Invalid(
                "the positions of updates must ascend".into(),
            ));
        }
        pieces.push(Piece { rows, values });
        Ok(())
    }

    /// Says what the rows have in the fields that the old file lacks. The new file stores that.
    pub fn fill(&mut self, constants: Constants) {
        self.constants = constants;
    }

    /// Has the new file store what each NULL of this column stood for in the old one.
    ///
    /// The column is about the rows and no part of them, so no change of it counts as one of a row.
    pub fn inherit(&mut self, column: usize, inherited: Inherited) {
        self.inherited.insert(column, inherited);
    }

    /// Makes the last column, which is of 64 bits, NULL in each row that changes, unless an update gives it a value.
    ///
    /// Only the jobs find out which rows those are, so the [`Stamp`](crate::Stamp) of each row group must follow them.
    pub fn stamp_last_column(&mut self) {
        self.stamps_last_column = true;
    }

    pub(super) fn sets_null(&self, column: usize) -> bool {
        let mut pieces = self.updates.get(&column).into_iter().flatten();
        pieces.any(|piece| piece.values.null_count() > 0)
    }

    /// The positions that are deleted.
    pub fn deleted_rows(&self) -> RoaringTreemap {
        self.deletes.iter().collect()
    }

    /// The positions at which some column is given a value, be it the one that it has.
    pub fn assigned_rows(&self) -> RoaringTreemap {
        // The columns of one assignment share their positions.
        let mut seen = HashSet::new();
        let pieces = self.updates.values().flatten().map(|piece| &piece.rows);
        let distinct = pieces.filter(|rows| seen.insert(rows.as_ptr_range()));
        let runs = distinct.flat_map(|rows| rows.chunk_by(|a, b| a + 1 == *b));
        row_set(runs.map(|run| run[0]..run[0] + run.len() as u64))
    }

    /// Puts the deletes in order, and makes sure that the edits fit the file.
    pub(super) fn prepare(&mut self, layout: &Layout, rows: u64) -> Result<()> {
        self.deletes.sort_unstable();
        self.deletes.dedup();
        let mut last = self.deletes.last();
        for (&column, pieces) in &self.updates {
            for piece in pieces {
                layout.check(column, &piece.values)?;
                if is_opaque(layout.arrow.field(column)) {
                    return Err(opaque_value(layout.arrow.field(column)));
                }
                last = last.max(piece.rows.last());
            }
        }
        match last {
            Some(&last) if last >= rows => Err(Error::Invalid(format!(
                "there is no row {last} in a file of {rows} rows"
            ))),
            _ => Ok(()),
        }
    }

    pub(super) fn within(&self, rows: Range<u64>) -> GroupEdits {
        let cut = |piece: &Piece| {
            let kept = indices_within(&piece.rows, &rows);
            (!kept.is_empty()).then(|| Piece {
                rows: piece.rows.slice(kept.start, kept.len()),
                values: piece.values.slice(kept.start, kept.len()),
            })
        };
        let deletes = &self.deletes[indices_within(&self.deletes, &rows)];
        GroupEdits {
            first_row: rows.start,
            deletes: deletes
                .iter()
                .map(|row| (row - rows.start) as usize)
                .collect(),
            updates: (self.updates.iter())
                .map(|(&column, pieces)| (column, pieces.iter().filter_map(cut).collect()))
                .collect(),
        }
    }
}

impl GroupEdits {
    fn pieces(&self, column: usize) -> &[Piece] {
        self.updates.get(&column).map_or(&[], Vec::as_slice)
    }

    /// The edits of one 64-bit column, with NULL for each of the `changed` rows that it has no value for.
    pub(super) fn stamped(&self, column: usize, changed: &RoaringTreemap) -> Self {
        let given = self.pieces(column).iter().flat_map(|piece| {
            let values = piece.values.as_primitive::<Int64Type>();
            piece.rows.iter().copied().zip(values)
        });
        let (mut given, mut rows, mut values) = (given.peekable(), Vec::new(), Int64Builder::new());
        let mut push = |(row, value)| {
            rows.push(row);
            values.append_option(value);
        };
        for row in changed {
            std::iter::from_fn(|| given.next_if(|(at, _)| *at < row)).for_each(&mut push);
            push(given.next_if(|(at, _)| *at == row).unwrap_or((row, None)));
        }
        given.for_each(push);
        let piece = (!rows.is_empty()).then(|| Piece {
            rows: rows.into(),
            values: Arc::new(values.finish()),
        });
        Self {
            first_row: self.first_row,
            deletes: self.deletes.clone(),
            updates: [(column, Vec::from_iter(piece))].into(),
        }
    }

    /// The number of rows of this column that are assigned a value.
    pub(super) fn updated_rows(&self, column: usize) -> usize {
        self.pieces(column)
            .iter()
            .map(|piece| piece.rows.len())
            .sum()
    }

    /// Whether an edit of this column falls in these rows of the row group.
    pub(super) fn touches(&self, column: usize, rows: &Range<usize>) -> bool {
        let in_file = self.first_row + rows.start as u64..self.first_row + rows.end as u64;
        let pieces = self.pieces(column);
        let next = pieces.partition_point(|piece| piece.rows.last() < Some(&in_file.start));
        !indices_within(&self.deletes, rows).is_empty()
            || pieces
                .get(next)
                .is_some_and(|p| !indices_within(&p.rows, &in_file).is_empty())
    }

    /// The updated rows of a column, counted from the start of the row group, and their values.
    pub(super) fn updates(&self, column: usize) -> (Vec<usize>, Vec<ArrayRef>) {
        let pieces = self.pieces(column);
        let mut rows = Vec::with_capacity(pieces.iter().map(|piece| piece.rows.len()).sum());
        for piece in pieces {
            rows.extend(piece.rows.iter().map(|row| (row - self.first_row) as usize));
        }
        (
            rows,
            pieces.iter().map(|piece| piece.values.clone()).collect(),
        )
    }
}

pub(super) fn row_set(runs: impl Iterator<Item = Range<u64>>) -> RoaringTreemap {
    // A range costs as much as many single rows, which a bitmap takes fastest all at once.
    let (mut set, mut single) = (RoaringTreemap::new(), Vec::new());
    for run in runs {
        match (u32::try_from(run.start), u32::try_from(run.end)) {
            (Ok(start), Ok(end)) if end - start < 16 => single.extend(start..end),
            _ => drop(set.insert_range(run)),
        }
    }
    match single.is_empty() {
        true => set,
        false => set | RoaringTreemap::from_bitmaps([(0, RoaringBitmap::from_iter(single))]),
    }
}

/// The part of an ascending list that lies in a range.
pub(super) fn indices_within<T: Ord>(sorted: &[T], range: &Range<T>) -> Range<usize> {
    sorted.partition_point(|item| *item < range.start)
        ..sorted.partition_point(|item| *item < range.end)
}
