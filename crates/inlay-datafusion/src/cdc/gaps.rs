//! Fills the gaps of partial events: the values that they leave as they were.
//!
//! A gap is Debezium's placeholder for an unchanged large value, or a NULL under IGNORE NULL UPDATES.
//! Debezium tells a change of key as a delete and a create with one sequence, so the placeholders
//! of that create stand for values of the deleted row.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, UInt64Array, new_null_array,
};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{interleave, take};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::exec_err;
use itertools::Itertools;

use super::events::{Events, Kind};
use super::fresh::Fresh;
use super::sequences::Known;
use super::{Apply, Values};
use crate::Result;
use crate::error::Lift;
use crate::memory::compact;

const PLACEHOLDER: &str = "__debezium_unavailable_value";

/// The row that an event's key had just before it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Before {
    #[default]
    Nothing,
    /// That of a fresh upsert.
    Event(usize),
    /// One of those that were found in the target.
    Found(usize),
}

/// The values of the row that the last event of a batch deleted, for a create that may follow in the next one.
pub(super) struct Handover {
    pub(super) event: usize,
    /// One row in Arrow's IPC stream format, whose columns are named by their field ids.
    pub(super) values: Vec<u8>,
}

/// Where the fresh events have gaps.
pub(super) struct Gaps<'a> {
    apply: &'a Apply,
    events: &'a Events,
    /// The fresh upserts and deletes, in the order of their sequences.
    order: Vec<usize>,
    /// The columns that have gaps or are handed over, each with the events that have the placeholder in it.
    columns: BTreeMap<usize, BooleanBuffer>,
    /// The delete whose row is handed over.
    last_delete: Option<usize>,
}

/// For each column with gaps, the arrays that values come from, and where each event's comes from.
pub(super) struct Filled<'a> {
    gaps: &'a Gaps<'a>,
    columns: BTreeMap<usize, (Vec<ArrayRef>, Vec<Option<Cell>>)>,
}

/// An array and a row of it. These come first among the arrays, and those of handovers after them.
type Cell = (usize, usize);
const OF_EVENTS: usize = 0;
const FOUND: usize = 1;
const NULL: Cell = (2, 0);

impl<'a> Gaps<'a> {
    pub(super) fn find(apply: &'a Apply, events: &'a Events, fresh: &Fresh) -> Result<Self> {
        let order = Vec::from_iter(fresh.by_key.iter().copied().sorted_unstable());
        let erases = (apply.target.version.table().settings().lift()?).erases_removed_values();
        let last_delete = (order.last().copied())
            .filter(|&last| events.kinds[last] == Kind::Delete && apply.has_key_changes && !erases);
        let mut gaps = Self {
            apply,
            events,
            order,
            columns: BTreeMap::new(),
            last_delete,
        };
        for (&place, column) in events
            .values
            .iter()
            .filter(|(at, _)| !apply.key.contains(at))
        {
            let found = placeholders(column);
            let is_handed_over = found.is_some() && last_delete.is_some();
            let found = found.unwrap_or_else(|| BooleanBuffer::new_unset(column.len()));
            if is_handed_over || gaps.order.iter().any(|&of| gaps.is_gap(place, &found, of)) {
                gaps.columns.insert(place, found);
            }
        }
        Ok(gaps)
    }

    fn is_gap(&self, place: usize, placeholders: &BooleanBuffer, event: usize) -> bool {
        let is_ignored = || self.apply.ignores_nulls && self.events.values[&place].is_null(event);
        (placeholders.value(event) || is_ignored()) && self.events.kinds[event] == Kind::Upsert
    }

    /// The columns whose old values are needed.
    pub(super) fn columns(&self) -> impl Iterator<Item = usize> {
        self.columns.keys().copied()
    }

    /// Whether the row before this event is needed.
    pub(super) fn needs_row_before(&self, event: usize) -> bool {
        match self.events.kinds[event] {
            _ if self.columns.is_empty() => false,
            Kind::Upsert => (self.columns.iter()).any(|(&at, found)| self.is_gap(at, found, event)),
            Kind::Delete | Kind::Truncate => {
                let is_upsert = |&of: &usize| self.events.kinds[of] == Kind::Upsert;
                self.last_delete == Some(event)
                    || self.of_its_sequence(event).last().is_some_and(is_upsert)
            }
        }
    }

    /// The fresh events that have the sequence of this one. Deletes come first.
    fn of_its_sequence(&self, event: usize) -> &[usize] {
        let sequence = |of| self.events.sequences.row(of);
        let start = self
            .order
            .partition_point(|&of| sequence(of) < sequence(event));
        let length = self.order[start..].partition_point(|&of| sequence(of) == sequence(event));
        &self.order[start..start + length]
    }

    /// The delete that an upsert is the second half of. If several have its sequence, it cannot be told.
    fn first_half(&self, event: usize) -> Option<usize> {
        let is_delete = |event: &usize| self.events.kinds[*event] == Kind::Delete;
        let deletes = self
            .of_its_sequence(event)
            .iter()
            .copied()
            .take_while(is_delete);
        (deletes.take(2).exactly_one().ok()).filter(|_| self.apply.has_key_changes)
    }

    /// `before` has an item for each event, and `found` the rows of the target that it refers to.
    pub(super) fn fill(
        &'a self,
        before: &[Before],
        found: &Values,
        known: &Known,
    ) -> Result<Filled<'a>> {
        let (events, mut columns) = (self.events, BTreeMap::new());
        for (&place, placeholders) in &self.columns {
            let own = &events.values[&place];
            let mut arrays = vec![
                own.clone(),
                found[&place].clone(),
                new_null_array(own.data_type(), 1),
            ];
            let mut handed = Vec::new();
            for (sequence, bytes) in known.handovers() {
                let row = StreamReader::try_new(bytes, None)?.next().transpose()?;
                if let Some(value) = row
                    .as_ref()
                    .and_then(|row| row.column_by_name(&self.name_of(place)))
                {
                    handed.push((sequence, (arrays.len(), 0)));
                    arrays.push(value.clone());
                }
            }
            // The cell of a delete is that of the row which it deletes.
            let mut cells = vec![None; events.len()];
            for &event in &self.order {
                let is_upsert = events.kinds[event] == Kind::Upsert;
                cells[event] = match before[event] {
                    _ if is_upsert && !self.is_gap(place, placeholders, event) => {
                        Some((OF_EVENTS, event))
                    }
                    Before::Event(earlier) => cells[earlier],
                    Before::Found(row) => Some((FOUND, row)),
                    Before::Nothing if !is_upsert => None,
                    Before::Nothing if !placeholders.value(event) => Some(NULL),
                    Before::Nothing => match self.first_half(event) {
                        Some(delete) => cells[delete],
                        None => (handed
                            .iter()
                            .find(|(at, _)| *at == events.sequences.row(event)))
                        .map(|of| of.1),
                    },
                };
            }
            columns.insert(place, (arrays, cells));
        }
        Ok(Filled {
            gaps: self,
            columns,
        })
    }

    fn name_of(&self, place: usize) -> String {
        self.apply.target.version.schema().as_struct().fields()[place]
            .id
            .to_string()
    }
}

impl Filled<'_> {
    /// The whole rows of some events. Only the key counts in those for which `is_whole` is false.
    pub(super) fn rows(
        &self,
        chosen: &[usize],
        is_whole: impl Fn(usize) -> bool,
    ) -> Result<Values> {
        let Gaps { apply, events, .. } = self.gaps;
        let numbers = UInt64Array::from_iter_values(chosen.iter().map(|&event| event as u64));
        let columns = events.values.iter().map(|(&place, own)| {
            let Some((arrays, cells)) = self.columns.get(&place) else {
                return Ok((place, take(own, &numbers, None)?));
            };
            let picks = chosen.iter().enumerate().map(|(row, &event)| match cells[event] {
                Some(cell) => Ok(cell),
                None if !is_whole(row) => Ok(NULL),
                None => exec_err!(
                    "the event with {} leaves {} unchanged, but there is no earlier row to take the value from; \
                     apply the batches in their order, or replace '{PLACEHOLDER}' in the source",
                    events.name(apply, event)?,
                    apply.target.columns.field(place).name()
                ),
            });
            Ok((place, pick(arrays, &picks.collect::<Result<Vec<_>>>()?)?))
        });
        columns.collect()
    }

    pub(super) fn handover(&self) -> Result<Option<Handover>> {
        let Some(event) = self.gaps.last_delete else {
            return Ok(None);
        };
        let mut columns = Vec::new();
        for (&place, (arrays, cells)) in &self.columns {
            if let Some(cell) = cells[event].filter(|_| placeholders(&arrays[NULL.0]).is_some()) {
                columns.push((self.gaps.name_of(place), pick(arrays, &[cell])?));
            }
        }
        if columns.is_empty() {
            return Ok(None);
        }
        let row = compact(&RecordBatch::try_from_iter(columns)?)?;
        let mut writer = StreamWriter::try_new(Vec::new(), row.schema_ref())?;
        writer.write(&row)?;
        let values = writer.into_inner()?;
        Ok(Some(Handover { event, values }))
    }
}

fn pick(arrays: &[ArrayRef], cells: &[Cell]) -> Result<ArrayRef> {
    Ok(interleave(
        &Vec::from_iter(arrays.iter().map(Arc::as_ref)),
        cells,
    )?)
}

/// Which values of a column are the placeholder, if its type can hold one. In a list it is the only element.
fn placeholders(column: &ArrayRef) -> Option<BooleanBuffer> {
    let each = |test: &dyn Fn(usize) -> bool| {
        BooleanBuffer::collect_bool(column.len(), |row| column.is_valid(row) && test(row))
    };
    Some(match column.data_type() {
        DataType::Utf8View => each(&|row| column.as_string_view().value(row) == PLACEHOLDER),
        DataType::Utf8 => each(&|row| column.as_string::<i32>().value(row) == PLACEHOLDER),
        DataType::Binary => {
            each(&|row| column.as_binary::<i32>().value(row) == PLACEHOLDER.as_bytes())
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let elements = placeholders(lists.values())?;
            each(&|row| {
                lists.value_length(row) == 1 && elements.value(lists.value_offsets()[row] as usize)
            })
        }
        _ => return None,
    })
}
