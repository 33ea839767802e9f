//! The values of a block, column by column. [`Plain`] numbers are parsed as they are found.

use std::borrow::Cow;

use super::cell::{Cell, Kind};
use crate::Options;
use crate::values::Plain;

/// Columns lie this many values further apart than they are long. At a distance that is a power
/// of two, the values of a row would all compete for one set of the processor's cache.
const PADDING: usize = 4;

pub(super) struct Columns<'a> {
    pub(super) names: Cow<'a, [String]>,
    text: &'a str,
    /// The values that the text does not spell as they are.
    unescaped: String,
    lines: &'a [u64],
    /// Column by column.
    values: Vec<Value>,
    number_kind: Kind,
    /// The option `null`, if that is a number.
    null: Option<Plain>,
}

/// One of [`Columns`].
#[derive(Clone, Copy)]
pub(super) struct Column<'a> {
    of: &'a Columns<'a>,
    values: &'a [Value],
}

/// The fields of a [`Plain`] are spelled out, which keeps this at 16 bytes.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Null,
    Plain {
        unscaled: i64,
        whole_digits: u8,
        scale: u8,
        start: u32,
    },
    Text {
        start: u32,
        end: u32,
        kind: Kind,
        is_unescaped: bool,
    },
}

impl Value {
    pub(super) fn plain(self) -> Option<Plain> {
        match self {
            Self::Plain {
                unscaled,
                whole_digits,
                scale,
                ..
            } => Some(Plain {
                unscaled,
                whole_digits,
                scale,
            }),
            Self::Null | Self::Text { .. } => None,
        }
    }
}

impl<'a> Columns<'a> {
    /// All values are NULL until they are set. `lines` are those of the rows in `text`.
    pub(super) fn new(
        names: &'a [String],
        (text, lines): (&'a str, &'a [u64]),
        number_kind: Kind,
        options: &Options,
    ) -> Self {
        Self {
            names: names.into(),
            text,
            unescaped: String::new(),
            lines,
            values: vec![Value::Null; names.len() * (lines.len() + PADDING)],
            number_kind,
            null: options.null.as_deref().and_then(Plain::parse),
        }
    }

    fn stride(&self) -> usize {
        self.lines.len() + PADDING
    }

    /// Adds a column of NULLs.
    pub(super) fn add(&mut self, name: String) {
        self.names.to_mut().push(name);
        (self.values).resize(self.names.len() * self.stride(), Value::Null);
    }

    /// Sets a value to the number that a part of the text begins with, and returns its length.
    ///
    /// It does nothing if the number stands for NULL, or if the byte after it is not one that `ends` it.
    #[inline(always)]
    pub(super) fn set_number(
        &mut self,
        (place, row): (usize, usize),
        part: &[u8],
        ends: impl Fn(u8) -> bool,
    ) -> Option<usize> {
        let (number, length) = Plain::at_start(part)?;
        if Some(number) == self.null || part.get(length).is_some_and(|&next| !ends(next)) {
            return None;
        }
        let (at, start) = (place * self.stride() + row, self.start_of(part) as u32);
        self.values[at] = Value::Plain {
            unscaled: number.unscaled,
            whole_digits: number.whole_digits,
            scale: number.scale,
            start,
        };
        Some(length)
    }

    /// Sets any other value. If it is borrowed, it must be a part of the text.
    pub(super) fn set_text(
        &mut self,
        (place, row): (usize, usize),
        value: Cow<'a, str>,
        kind: Kind,
    ) {
        let is_unescaped = matches!(value, Cow::Owned(_));
        let start = match is_unescaped {
            true => self.unescaped.len(),
            false => self.start_of(value.as_bytes()),
        };
        if is_unescaped {
            self.unescaped.push_str(&value);
        }
        let at = place * self.stride() + row;
        self.values[at] = Value::Text {
            start: start as u32,
            end: (start + value.len()) as u32,
            kind,
            is_unescaped,
        };
    }

    fn start_of(&self, part: &[u8]) -> usize {
        part.as_ptr().addr() - self.text.as_ptr().addr()
    }

    pub(super) fn column(&self, place: usize) -> Column<'_> {
        let values = &self.values[place * self.stride()..][..self.lines.len()];
        Column { of: self, values }
    }

    pub(super) fn named(&self, name: &str) -> Option<Column<'_>> {
        let place = self.names.iter().position(|own| own == name)?;
        Some(self.column(place))
    }
}

impl<'a> Column<'a> {
    pub(super) fn values(self) -> &'a [Value] {
        self.values
    }

    /// The kind of the cells that are plain numbers.
    pub(super) fn number_kind(self) -> Kind {
        self.of.number_kind
    }

    pub(super) fn cell(self, row: usize) -> Option<Cell<'a>> {
        let (text, kind) = match self.values[row] {
            Value::Null => return None,
            number @ Value::Plain { start, .. } => (
                &self.of.text[start as usize..][..number.plain()?.length()],
                self.of.number_kind,
            ),
            Value::Text {
                start,
                end,
                kind,
                is_unescaped,
            } => match is_unescaped {
                true => (&self.of.unescaped[start as usize..end as usize], kind),
                false => (&self.of.text[start as usize..end as usize], kind),
            },
        };
        Some(Cell {
            text: text.into(),
            kind,
            line: self.of.lines[row],
        })
    }

    pub(super) fn cells(self) -> Vec<Option<Cell<'a>>> {
        (0..self.values.len()).map(|row| self.cell(row)).collect()
    }
}
