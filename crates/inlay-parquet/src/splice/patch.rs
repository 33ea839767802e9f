//! Finds out which edits really change some cells, and applies those.

use std::ops::Range;

use arrow::array::BooleanBufferBuilder;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::edits::{GroupEdits, indices_within, row_set};
use super::updates::Update;
use crate::Result;
use crate::column::cells::{Cells, Levels, RowMap};
use crate::column::shred::shred;
use crate::column::values::{Store, Values};
use crate::layout::Leaf;
use crate::page::decode::Decoded;

/// The edits of one leaf column in one row group.
#[derive(Debug)]
pub(super) struct LeafEdits<'a> {
    leaf: &'a Leaf,
    /// The position in the file of the row group's first row.
    first_row: u64,
    deletes: &'a [usize],
    /// The updated rows. The `n`th of them takes row `n` of `new`.
    rows: Vec<usize>,
    pub(super) new: Cells<Values>,
    map: RowMap,
}

/// The real changes to a run of old rows.
#[derive(Debug)]
pub(super) struct Patch {
    /// The position in the file of the first of the old rows.
    first_row: u64,
    /// Runs of old rows, each with whether it is replaced or only removed.
    runs: Vec<(Range<usize>, bool)>,
    /// The replacements, end to end.
    pub(super) incoming: Cells<Values>,
}

impl<'a> LeafEdits<'a> {
    /// `updates` are those of the leaf's column in this row group.
    pub(super) fn new(leaf: &'a Leaf, edits: &'a GroupEdits, updates: &[Update]) -> Result<Self> {
        let (first_row, values) = (edits.rows.start, updates.iter().map(|of| of.values.clone()));
        let new = shred(leaf, &Vec::from_iter(values))?;
        let mut rows = Vec::with_capacity(updates.iter().map(|update| update.rows.len()).sum());
        for update in updates {
            rows.extend(update.rows.iter().map(|row| (row - first_row) as usize));
        }
        Ok(Self {
            leaf,
            first_row,
            deletes: edits.deletes(),
            rows,
            map: RowMap::new(&new.levels, leaf),
            new,
        })
    }

    /// Compares the edits with `old`, whose first row is row `first` of the row group.
    pub(super) fn compare(
        &self,
        old: &Decoded,
        map: &RowMap,
        first: usize,
        dictionary: &Values,
    ) -> Patch {
        let rows = first..first + map.rows;
        let updates = indices_within(&self.rows, &rows);
        let within = Within {
            updates,
            levels: old.levels(),
            map,
            first,
        };
        let changed = match old {
            Decoded::Plain(old) => self.changed(within, &old.values, |i| i),
            Decoded::Indexed(old) => self.changed(within, dictionary, |i| old.values[i] as usize),
        };

        let mut patch = Patch {
            first_row: self.first_row + first as u64,
            runs: Vec::new(),
            incoming: Cells::new(self.new.values.like()),
        };
        let mut deletes = &self.deletes[indices_within(self.deletes, &rows)];
        for mut updates in changed {
            while !updates.is_empty() {
                let row = self.rows[updates.start];
                let (earlier, later) =
                    deletes.split_at(deletes.partition_point(|&gone| gone < row));
                earlier
                    .iter()
                    .for_each(|gone| patch.mark(gone - first..gone - first + 1, false));
                deletes = later;
                // These updates come before the next delete. One of a deleted row is dropped.
                let count = deletes.first().map_or(updates.len(), |next| {
                    self.rows[updates.clone()].partition_point(|row| row < next)
                });
                let taken = updates.start..updates.start + count;
                let replaced = &self.rows[taken.clone()];
                if replaced.last().is_some_and(|last| last - row + 1 == count) {
                    patch.mark(row - first..row - first + count, true);
                } else {
                    replaced
                        .iter()
                        .for_each(|row| patch.mark(row - first..row - first + 1, true));
                }
                patch.incoming.extend_from(&self.new, self.map.span(taken));
                updates.start += count.max(1);
            }
        }
        deletes
            .iter()
            .for_each(|gone| patch.mark(gone - first..gone - first + 1, false));
        patch
    }

    /// The runs of updates whose row differs from the old one in a level or in a bit of a value.
    ///
    /// The `i`th value of the old rows is at `place(i)` in `old`.
    fn changed(
        &self,
        within: Within<'_>,
        old: &Values,
        place: impl Fn(usize) -> usize,
    ) -> Vec<Range<usize>> {
        let new = &self.new.values;
        match new.width() {
            Some(4) => {
                let (old, new) = (old.words::<4>(), new.words::<4>());
                self.changed_by(within, |was, now| old[place(was)] == new[now])
            }
            Some(8) => {
                let (old, new) = (old.words::<8>(), new.words::<8>());
                self.changed_by(within, |was, now| old[place(was)] == new[now])
            }
            _ => self.changed_by(within, |was, now| old.get(place(was)) == new.get(now)),
        }
    }

    fn changed_by(
        &self,
        within: Within<'_>,
        same_value: impl Fn(usize, usize) -> bool,
    ) -> Vec<Range<usize>> {
        let Within {
            updates,
            levels,
            map,
            first,
        } = within;
        let mut changed = Vec::<Range<usize>>::new();
        let mut note = |updates: Range<usize>| match changed.last_mut() {
            _ if updates.is_empty() => {}
            Some(run) if run.end == updates.start => run.end = updates.end,
            _ => changed.push(updates),
        };
        // With one cell a row and one kind of null, whether there is a value tells the levels.
        if self.leaf.max_repetition == 0 && self.leaf.max_definition <= 1 {
            let (mut was, mut now) = (0, self.map.values_before(updates.start));
            let (mut next_row, mut run_start) = (first, updates.start);
            for (update, &row) in updates.clone().zip(&self.rows[updates.clone()]) {
                if row != next_row {
                    was = map.values_before(row - first);
                }
                let (had, has) = (map.has_value(row - first), self.map.has_value(update));
                if had == has && (!has || same_value(was, now)) {
                    note(run_start..update);
                    run_start = update + 1;
                }
                (was, now, next_row) = (was + usize::from(had), now + usize::from(has), row + 1);
            }
            note(run_start..updates.end);
            return changed;
        }
        let new = &self.new.levels;
        let differs = |&update: &usize| {
            let (was, now) = (map.row(self.rows[update] - first), self.map.row(update));
            levels.definition(&was.cells) != new.definition(&now.cells)
                || levels.repetition(&was.cells) != new.repetition(&now.cells)
                || !was
                    .values
                    .zip(now.values)
                    .all(|(was, now)| same_value(was, now))
        };
        (updates.filter(differs)).for_each(|update| note(update..update + 1));
        changed
    }
}

/// Some updates, and the run of old rows that they fall in.
struct Within<'a> {
    updates: Range<usize>,
    levels: &'a Levels,
    map: &'a RowMap,
    first: usize,
}

impl Patch {
    pub(super) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(super) fn has_updates(&self) -> bool {
        self.incoming.levels.cells > 0
    }

    /// The positions in the old file of the rows that it gives another value.
    pub(super) fn changed_rows(&self) -> RoaringTreemap {
        let replaced = self.runs.iter().filter(|(_, is_replaced)| *is_replaced);
        let (replaced, rows) = (
            replaced.map(|(run, _)| run),
            self.runs.last().map_or(0, |(run, _)| run.end),
        );
        if self.first_row + rows as u64 >= u64::from(u32::MAX - 64) {
            let place = |row: usize| self.first_row + row as u64;
            return row_set(replaced.map(|run| place(run.start)..place(run.end)));
        }
        // Plain bits become a bitmap far faster than many short runs do.
        let mut bits = BooleanBufferBuilder::new(rows);
        for run in replaced {
            bits.append_n(run.start - bits.len(), false);
            bits.append_n(run.len(), true);
        }
        let rows = RoaringBitmap::from_lsb0_bytes(self.first_row as u32, bits.as_slice());
        // That leaves a part of exactly 4,096 rows in a form which is serialised wrongly. An intersection mends it.
        let rows = &rows & &rows.clone();
        RoaringTreemap::from_bitmaps((!rows.is_empty()).then_some((0, rows)))
    }

    fn mark(&mut self, rows: Range<usize>, replaced: bool) {
        match self.runs.last_mut() {
            Some((run, kind)) if run.end == rows.start && *kind == replaced => run.end = rows.end,
            _ => self.runs.push((rows, replaced)),
        }
    }

    /// The old cells after the changes. `incoming` is [`Patch::incoming`] in the form of `old`.
    pub(super) fn apply<S: Store>(
        &self,
        leaf: &Leaf,
        old: &Cells<S>,
        map: &RowMap,
        incoming: &Cells<S>,
    ) -> Cells<S> {
        let incoming_map = RowMap::new(&incoming.levels, leaf);
        let mut out = Cells::new(old.values.like());
        let (mut kept_from, mut taken) = (0, 0);
        for (run, replaced) in &self.runs {
            out.extend_from(old, map.span(kept_from..run.start));
            if *replaced {
                out.extend_from(incoming, incoming_map.span(taken..taken + run.len()));
                taken += run.len();
            }
            kept_from = run.end;
        }
        out.extend_from(old, map.span(kept_from..map.rows));
        out
    }
}
