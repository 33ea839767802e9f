//! Numbers and dates as people write them.
//!
//! `1,234` and `03/04/2026` can each be read in two ways. The parsers give both readings, and the
//! other values of the file vote on which holds.

mod moment;
mod number;
mod plain;

pub(crate) use self::moment::DateFormat;
pub(super) use self::moment::{Moment, time_of_day};
pub(super) use self::number::{Number, special_float};
pub(super) use self::plain::Plain;

/// One of two conventions: a decimal point or comma, and the day or the month first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    First,
    Second,
}

impl Way {
    pub(super) const POINT: Self = Self::First;
    pub(super) const COMMA: Self = Self::Second;

    pub(crate) fn of_mark(mark: &str) -> Option<Self> {
        match mark {
            "." => Some(Self::POINT),
            "," => Some(Self::COMMA),
            _ => None,
        }
    }
}

/// What a text is by each [`Way`].
pub(super) type Readings<T> = [Option<T>; 2];

/// For each way, the values that can be read only so.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Votes([u64; 2]);

impl Votes {
    pub(super) fn count<T>(&mut self, readings: &Readings<T>) {
        match readings {
            [Some(_), None] => self.0[0] += 1,
            [None, Some(_)] => self.0[1] += 1,
            _ => {}
        }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.0 = [self.0[0] + other.0[0], self.0[1] + other.0[1]];
    }

    pub(super) fn majority(self) -> Option<Way> {
        (self.0 != [0, 0]).then_some(if self.0[0] >= self.0[1] {
            Way::First
        } else {
            Way::Second
        })
    }

    pub(super) fn unanimous(self) -> Option<Way> {
        self.majority().filter(|&way| self.allow(way))
    }

    /// Whether every value can be read in this way.
    pub(super) fn allow(self, way: Way) -> bool {
        self.0[1 - way as usize] == 0
    }
}

/// Whether a text is a number or a date, and so hardly the name of a column.
pub(super) fn is_typed(text: &str) -> bool {
    Number::readings(text).iter().any(Option::is_some)
        || Moment::readings(text, &DateFormat::Any)
            .iter()
            .any(Option::is_some)
}
