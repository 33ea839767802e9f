//! What is to happen to the rows of one file, and the part of that which falls in one row group.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, Int64Builder};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use roaring::{RoaringBitmap, RoaringTreemap};

use super::inherited::Inherited;
use super::updates::{NewValues, Update, Updates};
use crate::layout::{is_opaque, opaque_value};
use crate::{Constants, Error, Layout, Result};

/// The changes to one file, by row position. A row that is both updated and deleted is deleted.
#[derive(Debug, Clone, Default)]
pub struct Edits {
    deletes: RoaringTreemap,
    updates: BTreeMap<usize, Updates>,
    pub(super) constants: Constants,
    pub(super) inherited: BTreeMap<usize, Inherited>,
    pub(super) stamps_last_column: bool,
}

/// The edits that fall in one row group.
#[derive(Debug)]
pub(super) struct GroupEdits {
    /// The positions of its rows in the file.
    pub(super) rows: Range<u64>,
    of_file: Arc<Edits>,
    /// Listed only once a job of this row group runs.
    deletes: OnceLock<Vec<usize>>,
    /// Takes the place of the file's updates of one column.
    stamp: Option<(usize, Updates)>,
}

impl Edits {
    /// Deletes the rows at these positions, which may come in any order and more than once.
    pub fn delete(&mut self, rows: impl IntoIterator<Item = u64>) {
        for row in rows {
            if self.deletes.try_push(row).is_err() {
                self.deletes.insert(row);
            }
        }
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
        if rows.is_empty() && values.is_empty() {
            return Ok(());
        }
        let updates = self.updates.entry(column);
        match updates.or_insert(Updates::Given(Vec::new())) {
            Updates::Given(others) => Update { rows, values }.append_to(others),
            Updates::Loadable(_) => Err(updated_twice(column)),
        }
    }

    /// Gives a top-level column of the layout all its new values, which are loaded as the jobs run.
    pub fn update_from(&mut self, column: usize, values: Arc<dyn NewValues>) -> Result<()> {
        if self.updates.contains_key(&column) {
            return Err(updated_twice(column));
        }
        if !values.rows().is_empty() {
            self.updates.insert(column, Updates::Loadable(values));
        }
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
        self.updates.get(&column).is_some_and(Updates::has_null)
    }

    /// The positions that are deleted.
    pub fn deleted_rows(&self) -> RoaringTreemap {
        self.deletes.clone()
    }

    /// The positions at which some column is given a value, be it the one that it has.
    pub fn assigned_rows(&self) -> RoaringTreemap {
        // The columns of one assignment share their positions.
        let (mut lists, mut sets) = (HashSet::new(), HashSet::new());
        let (mut listed, mut all) = (Vec::new(), RoaringTreemap::new());
        for updates in self.updates.values() {
            match updates {
                Updates::Given(given) => {
                    let each = given.iter().map(|update| &update.rows);
                    listed.extend(each.filter(|rows| lists.insert(rows.as_ptr_range())));
                }
                Updates::Loadable(values) if sets.insert(std::ptr::from_ref(values.rows())) => {
                    all |= values.rows();
                }
                Updates::Loadable(_) => {}
            }
        }
        let runs = (listed.iter()).flat_map(|rows| rows.chunk_by(|a, b| a + 1 == *b));
        all | row_set(runs.map(|run| run[0]..run[0] + run.len() as u64))
    }

    /// Makes sure that the edits fit the file.
    pub(super) fn check(&self, layout: &Layout, rows: u64) -> Result<()> {
        let mut last = self.deletes.max();
        for (&column, updates) in &self.updates {
            if let Updates::Given(given) = updates {
                (given.iter()).try_for_each(|update| layout.check(column, &update.values))?;
            }
            match layout.arrow.fields().get(column) {
                Some(field) if is_opaque(field) => return Err(opaque_value(field)),
                Some(_) => last = last.max(updates.last_row()),
                None => return Err(Error::Invalid(format!("there is no column {column}"))),
            }
        }
        match last {
            Some(last) if last >= rows => Err(Error::Invalid(format!(
                "there is no row {last} in a file of {rows} rows"
            ))),
            _ => Ok(()),
        }
    }
}

fn updated_twice(column: usize) -> Error {
    Error::Invalid(format!("column {column} has its new values already"))
}

impl GroupEdits {
    pub(super) fn new(of_file: Arc<Edits>, rows: Range<u64>) -> Self {
        Self {
            rows,
            of_file,
            deletes: OnceLock::new(),
            stamp: None,
        }
    }

    fn of_column(&self, column: usize) -> Option<&Updates> {
        match &self.stamp {
            Some((stamped, updates)) if *stamped == column => Some(updates),
            _ => self.of_file.updates.get(&column),
        }
    }

    /// The positions in the file of some rows of the row group.
    pub(super) fn in_file(&self, rows: &Range<usize>) -> Range<u64> {
        self.rows.start + rows.start as u64..self.rows.start + rows.end as u64
    }

    /// The edits of one 64-bit column, with NULL for each of the `changed` rows that it has no value for.
    pub(super) fn stamped(
        &self,
        layout: &Layout,
        column: usize,
        changed: &RoaringTreemap,
    ) -> Result<Self> {
        let given = self.updates(layout, column)?;
        let given = given.iter().flat_map(|update| {
            let values = update.values.as_primitive::<Int64Type>();
            update.rows.iter().copied().zip(values)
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
        let update = (!rows.is_empty()).then(|| Update {
            rows: rows.into(),
            values: Arc::new(values.finish()),
        });
        Ok(Self {
            stamp: Some((column, Updates::Given(Vec::from_iter(update)))),
            ..Self::new(self.of_file.clone(), self.rows.clone())
        })
    }

    /// The number of deletes among these rows of the row group.
    pub(super) fn count_deletes(&self, rows: &Range<usize>) -> usize {
        self.of_file.deletes.range_cardinality(self.in_file(rows)) as usize
    }

    /// The deleted rows, counted from the start of the row group.
    pub(super) fn deletes(&self) -> &[usize] {
        self.deletes.get_or_init(|| {
            let mut deletes = self.of_file.deletes.iter();
            deletes.advance_to(self.rows.start);
            let own = deletes.take_while(|row| *row < self.rows.end);
            own.map(|row| (row - self.rows.start) as usize).collect()
        })
    }

    /// The number of rows of this column that are assigned a value.
    pub(super) fn updated_rows(&self, column: usize) -> usize {
        (self.of_column(column)).map_or(0, |updates| updates.count(&self.rows))
    }

    /// Whether an edit of this column falls in these rows of the row group.
    pub(super) fn touches(&self, column: usize, rows: &Range<usize>) -> bool {
        self.count_deletes(rows) > 0
            || (self.of_column(column)).is_some_and(|of| of.count(&self.in_file(rows)) > 0)
    }

    /// The memory that it takes to load the updates of a column in these rows of the row group.
    pub(super) fn load_size(&self, column: usize, rows: &Range<usize>) -> usize {
        (self.of_column(column)).map_or(0, |of| of.count(&self.in_file(rows)) * of.row_size())
    }

    /// Loads all updates of a column.
    pub(super) fn updates(&self, layout: &Layout, column: usize) -> Result<Vec<Update>> {
        self.updates_in(layout, column, &self.rows)
    }

    /// Loads those at some positions of the file.
    pub(super) fn updates_in(
        &self,
        layout: &Layout,
        column: usize,
        rows: &Range<u64>,
    ) -> Result<Vec<Update>> {
        let updates = self.of_column(column).map(|of| of.load(rows));
        let updates = updates.transpose()?.unwrap_or_default();
        (updates.iter()).try_for_each(|update| layout.check(column, &update.values))?;
        Ok(updates)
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
