//! Finds out which edits really change some cells, and applies those.

use std::ops::Range;

use super::edits::{GroupEdits, indices_within};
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
    deletes: &'a [usize],
    /// The updated rows. The `n`th of them takes row `n` of `new`.
    rows: Vec<usize>,
    pub(super) new: Cells<Values>,
    map: RowMap,
}

/// The real changes to a run of old rows.
#[derive(Debug)]
pub(super) struct Patch {
    /// Runs of old rows, each with whether it is replaced or only removed.
    runs: Vec<(Range<usize>, bool)>,
    /// The replacements, end to end.
    pub(super) incoming: Cells<Values>,
}

impl<'a> LeafEdits<'a> {
    pub(super) fn new(leaf: &'a Leaf, edits: &'a GroupEdits) -> Result<Self> {
        let (rows, pieces) = edits.updates(leaf.column);
        let new = shred(leaf, &pieces)?;
        Ok(Self {
            leaf,
            deletes: &edits.deletes,
            rows,
            map: RowMap::new(&new.levels, leaf),
            new,
        })
    }

    pub(super) fn deletes_all(&self, rows: &Range<usize>) -> bool {
        indices_within(self.deletes, rows).len() == rows.len()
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
            runs: Vec::new(),
            incoming: Cells::new(self.new.values.like()),
        };
        let mut deletes = self.deletes[indices_within(self.deletes, &rows)]
            .iter()
            .peekable();
        let mut taken = 0..0;
        for update in changed {
            let row = self.rows[update];
            let mut deleted = false;
            while let Some(&earlier) = deletes.next_if(|&&delete| delete <= row) {
                patch.mark(earlier - first, false);
                deleted = earlier == row;
            }
            if !deleted {
                patch.mark(row - first, true);
                if taken.end != update {
                    patch.incoming.extend_from(&self.new, self.map.span(taken));
                    taken = update..update;
                }
                taken.end += 1;
            }
        }
        patch.incoming.extend_from(&self.new, self.map.span(taken));
        deletes.for_each(|row| patch.mark(row - first, false));
        patch
    }

    /// The updates whose row differs from the old one in a level or in a bit of a value.
    ///
    /// The `i`th value of the old rows is at `place(i)` in `old`.
    fn changed(
        &self,
        within: Within<'_>,
        old: &Values,
        place: impl Fn(usize) -> usize,
    ) -> Vec<usize> {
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
    ) -> Vec<usize> {
        let Within {
            updates,
            levels,
            map,
            first,
        } = within;
        let mut changed = Vec::new();
        // With one cell a row and one kind of null, whether there is a value tells the levels.
        if self.leaf.max_repetition == 0 && self.leaf.max_definition <= 1 {
            for (update, row) in updates.clone().zip(&self.rows[updates]) {
                match (map.value_in(row - first), self.map.value_in(update)) {
                    (Some(was), Some(now)) if same_value(was, now) => {}
                    (None, None) => {}
                    _ => changed.push(update),
                }
            }
            return changed;
        }
        let new = &self.new.levels;
        changed.extend(updates.filter(|&update| {
            let (was, now) = (map.row(self.rows[update] - first), self.map.row(update));
            levels.definition(&was.cells) != new.definition(&now.cells)
                || levels.repetition(&was.cells) != new.repetition(&now.cells)
                || !was
                    .values
                    .zip(now.values)
                    .all(|(was, now)| same_value(was, now))
        }));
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

    fn mark(&mut self, row: usize, replaced: bool) {
        match self.runs.last_mut() {
            Some((run, kind)) if run.end == row && *kind == replaced => run.end += 1,
            _ => self.runs.push((row..row + 1, replaced)),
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
