//! The order of a column's values, and the least and greatest of them.

use std::cmp::Ordering;

use parquet::basic::{ConvertedType, Type as Physical};
use parquet::schema::types::ColumnDescriptor;

/// The length to which the bounds of strings and binary values are cut, in bytes.
const BOUND_BYTES: usize = 64;

/// How the bytes of two values compare.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Int32,
    Int64,
    Float,
    Double,
    /// Big-endian two's complement.
    Decimal,
    /// Unsigned bytes of a fixed length, and booleans.
    Fixed,
    Binary,
    Text,
}

/// One end of a range of values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Bound {
    pub(crate) value: Vec<u8>,
    /// Whether the bound is itself one of the values.
    pub(crate) exact: bool,
}

/// What is known of the range of some values.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Bounds {
    /// There are no values, only nulls.
    Empty,
    /// Nothing is known. This is also the answer when a value is NaN: readers disagree on whether
    /// a bound speaks for NaN, and some would skip those rows.
    Unknown,
    Known {
        min: Bound,
        max: Bound,
    },
}

impl Order {
    pub(crate) fn of(column: &ColumnDescriptor) -> Self {
        match (column.physical_type(), column.converted_type()) {
            (Physical::INT32, _) => Self::Int32,
            (Physical::INT64, _) => Self::Int64,
            (Physical::FLOAT, _) => Self::Float,
            (Physical::DOUBLE, _) => Self::Double,
            (_, ConvertedType::DECIMAL) => Self::Decimal,
            (Physical::BYTE_ARRAY, ConvertedType::UTF8) => Self::Text,
            (Physical::BYTE_ARRAY, _) => Self::Binary,
            _ => Self::Fixed,
        }
    }

    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Int32 => i32::from_le_bytes(word(a)).cmp(&i32::from_le_bytes(word(b))),
            Self::Int64 => i64::from_le_bytes(word(a)).cmp(&i64::from_le_bytes(word(b))),
            Self::Float => f32::from_le_bytes(word(a)).total_cmp(&f32::from_le_bytes(word(b))),
            Self::Double => f64::from_le_bytes(word(a)).total_cmp(&f64::from_le_bytes(word(b))),
            Self::Decimal => decimal(a).cmp(&decimal(b)),
            Self::Fixed | Self::Binary | Self::Text => a.cmp(b),
        }
    }

    pub(crate) fn is_nan(self, value: &[u8]) -> bool {
        match self {
            Self::Float => f32::from_le_bytes(word(value)).is_nan(),
            Self::Double => f64::from_le_bytes(word(value)).is_nan(),
            _ => false,
        }
    }

    /// Whether a bound that this crate wrote is too short to have been cut.
    pub(crate) fn is_uncut(self, bound: &[u8]) -> bool {
        match self {
            Self::Text => bound.len() <= BOUND_BYTES - char::MAX.len_utf8(),
            Self::Binary => bound.len() < BOUND_BYTES,
            _ => true,
        }
    }

    /// The bounds of some values, and the number of NaNs among them.
    pub(crate) fn measure<'a>(self, values: impl Iterator<Item = &'a [u8]>) -> (Bounds, u64) {
        let mut nans = 0;
        let mut note_nan = |value: f64| {
            nans += u64::from(value.is_nan());
            value
        };
        // The format asks for -0.0 as a minimum and +0.0 as a maximum, whichever zero is there.
        let zeros = |(min, max): (f64, f64)| (-(0.0 - min), max + 0.0);
        let range = match self {
            Self::Int32 => extremes(values.map(|v| i32::from_le_bytes(word(v))))
                .map(|(min, max)| (min.to_le_bytes().to_vec(), max.to_le_bytes().to_vec())),
            Self::Int64 => extremes(values.map(|v| i64::from_le_bytes(word(v))))
                .map(|(min, max)| (min.to_le_bytes().to_vec(), max.to_le_bytes().to_vec())),
            Self::Float => extremes(values.map(|v| note_nan(f32::from_le_bytes(word(v)).into())))
                .map(zeros)
                .map(|(min, max)| (min as f32, max as f32))
                .map(|(min, max)| (min.to_le_bytes().to_vec(), max.to_le_bytes().to_vec())),
            Self::Double => extremes(values.map(|v| note_nan(f64::from_le_bytes(word(v)))))
                .map(zeros)
                .map(|(min, max)| (min.to_le_bytes().to_vec(), max.to_le_bytes().to_vec())),
            Self::Decimal => extremes(values.map(|v| (decimal(v), v)))
                .map(|(min, max)| (min.1.to_vec(), max.1.to_vec())),
            Self::Fixed | Self::Binary | Self::Text => {
                extremes(values).map(|(min, max)| (min.to_vec(), max.to_vec()))
            }
        };
        let bounds = match range {
            None => Bounds::Empty,
            Some(_) if nans > 0 => Bounds::Unknown,
            Some((min, max)) => Bounds::Known {
                min: self.cut_min(min),
                max: self.cut_max(max),
            },
        };
        (bounds, nans)
    }

    fn cut_min(self, mut value: Vec<u8>) -> Bound {
        let length = match self {
            Self::Binary => BOUND_BYTES,
            Self::Text => str::from_utf8(&value)
                .map_or(value.len(), |text| text.floor_char_boundary(BOUND_BYTES)),
            _ => value.len(),
        };
        let exact = length >= value.len();
        value.truncate(length);
        Bound { value, exact }
    }

    /// Cuts a maximum and raises its last character. If that cannot be raised, it stays whole.
    fn cut_max(self, value: Vec<u8>) -> Bound {
        let Bound {
            value: mut prefix,
            exact,
        } = self.cut_min(value.clone());
        let raised = match self {
            _ if exact => None,
            Self::Text => String::from_utf8(prefix).ok().and_then(|mut text| {
                let next = char::from_u32(u32::from(text.pop()?) + 1)?;
                text.push(next);
                Some(text.into_bytes())
            }),
            _ => prefix
                .pop()
                .and_then(|last| last.checked_add(1))
                .map(|next| {
                    prefix.push(next);
                    prefix
                }),
        };
        Bound {
            exact: raised.is_none(),
            value: raised.unwrap_or(value),
        }
    }
}

impl Bounds {
    pub(crate) fn union(self, other: &Self, order: Order) -> Self {
        let outer = |a: Bound, b: &Bound, side| match order.compare(&b.value, &a.value) {
            Ordering::Equal => Bound {
                exact: a.exact || b.exact,
                ..a
            },
            found if found == side => b.clone(),
            _ => a,
        };
        match (self, other) {
            (Self::Unknown, _) | (_, Self::Unknown) => Self::Unknown,
            (bounds, Self::Empty) => bounds,
            (Self::Empty, bounds) => bounds.clone(),
            (
                Self::Known { min, max },
                Self::Known {
                    min: low,
                    max: high,
                },
            ) => Self::Known {
                min: outer(min, low, Ordering::Less),
                max: outer(max, high, Ordering::Greater),
            },
        }
    }
}

fn extremes<T: PartialOrd + Copy>(mut values: impl Iterator<Item = T>) -> Option<(T, T)> {
    let first = values.next()?;
    Some(values.fold((first, first), |(min, max), value| {
        (
            if value < min { value } else { min },
            if value > max { value } else { max },
        )
    }))
}

#[inline]
fn word<const N: usize>(value: &[u8]) -> [u8; N] {
    value.first_chunk().copied().unwrap_or([0; N])
}

fn decimal(bytes: &[u8]) -> i128 {
    let sign = if bytes.first().is_some_and(|byte| byte & 0x80 != 0) {
        -1
    } else {
        0
    };
    bytes
        .iter()
        .fold(sign, |value, &byte| (value << 8) | i128::from(byte))
}
