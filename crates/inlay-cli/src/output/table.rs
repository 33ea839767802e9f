//! A table drawn for a terminal.
//!
//! The first rows set the widths. Later ones are printed as they come, and widen a column if there is room.

use std::time::{Duration, Instant};

use comfy_table::{CellAlignment, ColumnConstraint, Table, Width};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::error::ArrowError;
use inlay_datafusion::display_rows;
use unicode_width::UnicodeWidthStr;

use super::Layout;
use crate::style::printable;

/// Only the sides and the lines between columns, in the order of `comfy_table::TableComponent`.
const SIDES: &str = "││      │          ";

const FIRST_ROWS: usize = 1000;
const FIRST_WAIT: Duration = Duration::from_secs(1);

/// Text wraps down to this width before a column is left out.
const LEAST_TEXT: usize = 16;

/// What a column takes beside its text.
const FRAME: usize = 3;

pub(super) struct Boxed {
    /// That of the terminal.
    room: usize,
    started: Instant,
    names: Vec<String>,
    /// For each column, whether it is aligned to the right, and whether it may wrap.
    kinds: Vec<(bool, bool)>,
    waiting: Vec<Vec<String>>,
    /// Each with its width. `None` stands for those that are left out. It is empty until the head is printed.
    shown: Vec<(Option<usize>, usize)>,
}

impl Boxed {
    pub(super) fn new(room: Option<usize>) -> Self {
        let (names, kinds, waiting, shown) = Default::default();
        Self {
            room: room.unwrap_or(usize::MAX),
            started: Instant::now(),
            names,
            kinds,
            waiting,
            shown,
        }
    }

    fn widest(&self, column: usize) -> usize {
        let widths = self.waiting.iter().map(|row| width_of(&row[column]));
        widths.max().unwrap_or(0).max(1)
    }

    /// Takes columns from both ends while they fit, and shares out the room that is left.
    fn choose_columns(&mut self) {
        let count = self.names.len();
        let wanted: Vec<_> = (0..count)
            .map(|i| self.widest(i).max(width_of(&self.names[i])))
            .collect();
        let least = |i: usize| match self.kinds[i].1 {
            true => wanted[i].min(LEAST_TEXT),
            false => wanted[i].min(self.widest(i).max(LEAST_TEXT)),
        };
        let mut left = self.room.saturating_sub(1);
        let mut shown: Vec<_> = (0..count).map(|i| (Some(i), least(i))).collect();

        if needs(&shown) > left && count > 1 {
            let mut kept = (1..count).take_while(|kept| {
                needs(&shown[..kept.div_ceil(2)]) + needs(&shown[count - kept / 2..]) + 1 + FRAME
                    <= left
            });
            let kept = kept.by_ref().last().unwrap_or(1);
            shown.splice(kept.div_ceil(2)..count - kept / 2, [(None, 1)]);
        }
        if let Some(excess) = needs(&shown).checked_sub(left) {
            shown[0].1 = shown[0].1.saturating_sub(excess).max(2);
        }
        left = left.saturating_sub(needs(&shown));
        let mut by_need: Vec<_> = shown
            .iter_mut()
            .filter_map(|(column, width)| Some((wanted[(*column)?].saturating_sub(*width), width)))
            .collect();
        by_need.sort_by_key(|(need, _)| *need);
        for (others, (need, width)) in (1..=by_need.len()).rev().zip(by_need) {
            let more = need.min(left / others);
            (*width, left) = (*width + more, left - more);
        }
        self.shown = shown;
    }

    /// Returns whether any column grew.
    fn widen(&mut self) -> bool {
        let mut left = self.room.saturating_sub(1 + needs(&self.shown));
        let before = left;
        for place in 0..self.shown.len() {
            let (column, width) = self.shown[place];
            let wanted = column.map_or(0, |column| self.widest(column));
            let more = wanted.saturating_sub(width).min(left);
            (self.shown[place].1, left) = (self.shown[place].1 + more, left - more);
        }
        left < before
    }

    fn rule(&self, [start, between, end]: [&str; 3], out: &mut String) {
        let lines: Vec<_> = self
            .shown
            .iter()
            .map(|(_, width)| "─".repeat((*width).min(WIDEST) + 2))
            .collect();
        out.extend([start, &lines.join(between), end, "\n"]);
    }

    fn draw(&self, rows: &[Vec<String>], out: &mut String) {
        let mut table = Table::new();
        table.load_preset(SIDES).force_no_tty();
        table.add_rows(rows.iter().map(|row| {
            self.shown
                .iter()
                .map(|(column, _)| column.map_or("…", |column| &row[column]))
        }));
        for (drawn, (column, width)) in table.column_iter_mut().zip(&self.shown) {
            drawn.set_constraint(ColumnConstraint::Absolute(Width::Fixed(
                (*width).min(WIDEST) as u16 + 2,
            )));
            if column.is_some_and(|column| self.kinds[column].0) {
                drawn.set_cell_alignment(CellAlignment::Right);
            }
        }
        table.lines().for_each(|line| out.extend([&line, "\n"]));
    }

    fn flush(&mut self, out: &mut String) {
        if self.shown.is_empty() {
            self.choose_columns();
            self.rule(["┌", "┬", "┐"], out);
            self.draw(std::slice::from_ref(&self.names), out);
            self.rule(["├", "┼", "┤"], out);
        } else if self.widen() {
            self.rule(["├", "┼", "┤"], out);
        }
        let rows = std::mem::take(&mut self.waiting);
        self.draw(&rows, out);
    }
}

/// `comfy_table` counts in 16 bits.
const WIDEST: usize = 60_000;

/// The width that these columns take, each with its frame.
fn needs(shown: &[(Option<usize>, usize)]) -> usize {
    shown.iter().map(|(_, width)| width + FRAME).sum()
}

fn width_of(text: &str) -> usize {
    text.split('\n')
        .map(UnicodeWidthStr::width)
        .max()
        .unwrap_or(0)
}

impl Layout for Boxed {
    fn begin(&mut self, schema: &Schema, _out: &mut String) {
        for field in schema.fields() {
            self.names.push(printable(field.name()));
            let of = field.data_type();
            self.kinds.push((of.is_numeric(), !of.is_primitive()));
        }
    }

    fn rows(&mut self, batch: &RecordBatch, out: &mut String) -> Result<(), ArrowError> {
        let rows = display_rows(batch)?.into_iter();
        self.waiting
            .extend(rows.map(|row| row.iter().map(|cell| printable(cell)).collect()));
        let is_slow = self.room < usize::MAX
            && !self.waiting.is_empty()
            && self.started.elapsed() > FIRST_WAIT;
        if !self.names.is_empty()
            && (is_slow || !self.shown.is_empty() || self.waiting.len() >= FIRST_ROWS)
        {
            self.flush(out);
        }
        Ok(())
    }

    fn end(&mut self, out: &mut String) {
        if !self.names.is_empty() {
            self.flush(out);
            self.rule(["└", "┴", "┘"], out);
        }
    }

    fn left_out(&self) -> usize {
        let shown = self.shown.iter().filter(|(column, _)| column.is_some());
        self.names.len() - shown.count()
    }
}
