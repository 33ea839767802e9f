//! Iceberg's partition transforms, on whole arrays.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, Int32Array, StringArray, new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Int32Type, Int64Type, TimestampMicrosecondType,
    TimestampNanosecondType,
};
use iceberg::spec::Transform;

use crate::{Error, Result};

pub(super) const HOUR: i64 = 3_600_000_000;
pub(super) const DAY: i64 = 24 * HOUR;

/// Transforms values that have the Arrow type of their Iceberg type.
pub fn apply(transform: Transform, values: &ArrayRef) -> Result<ArrayRef> {
    // Nanoseconds are cut first, so that a time has one partition in either type.
    if let Some(nanos) = values.as_primitive_opt::<TimestampNanosecondType>()
        && !matches!(transform, Transform::Identity | Transform::Void)
    {
        let micros = nanos.unary::<_, TimestampMicrosecondType>(|time| time.div_euclid(1000));
        return apply(transform, &(Arc::new(micros) as ArrayRef));
    }
    let days = || match values.data_type() {
        DataType::Date32 => Ok(values.as_primitive::<Date32Type>().clone()),
        DataType::Timestamp(..) => Ok(micros(values).unary(|time| time.div_euclid(DAY) as i32)),
        _ => Err(inapplicable(transform, values)),
    };
    Ok(match (transform, values.data_type()) {
        (Transform::Identity, _) => values.clone(),
        (Transform::Void, data_type) => new_null_array(data_type, values.len()),
        (Transform::Year, _) => {
            Arc::new(days()?.unary::<_, Int32Type>(|day| month_of(day).div_euclid(12)))
        }
        (Transform::Month, _) => Arc::new(days()?.unary::<_, Int32Type>(month_of)),
        (Transform::Day, _) => Arc::new(days()?),
        (Transform::Hour, DataType::Timestamp(..)) => {
            Arc::new(micros(values).try_unary::<_, Int32Type, _>(|time| {
                i32::try_from(time.div_euclid(HOUR)).map_err(|_| out_of_range(transform, time))
            })?)
        }
        (Transform::Bucket(count @ 1..), _) => {
            let hashes = hashes(values)?.ok_or_else(|| inapplicable(transform, values))?;
            Arc::new(hashes.unary::<_, Int32Type>(|hash| ((hash & i32::MAX) as u32 % count) as i32))
        }
        (Transform::Truncate(width @ 1..), _) => truncate(values, width)?,
        _ => return Err(inapplicable(transform, values)),
    })
}

fn micros(values: &ArrayRef) -> &arrow::array::TimestampMicrosecondArray {
    values.as_primitive::<TimestampMicrosecondType>()
}

fn inapplicable(transform: Transform, values: &ArrayRef) -> Error {
    Error::Unsupported(format!(
        "the transform {transform} of {}",
        values.data_type()
    ))
}

fn out_of_range(transform: Transform, value: impl std::fmt::Display) -> Error {
    Error::Data(format!("{transform} of the value {value} is out of range"))
}

/// The days of 400 Gregorian years, after which the calendar repeats.
const ERA_DAYS: i64 = 146_097;
/// The days from 1 March of the year 0 to 1970. Years that start in March end with their leap day.
const DAYS_TO_1970: i64 = 719_468;
const MONTHS_TO_1970: i64 = 1969 * 12 + 10;

/// The months from January 1970 to the month of a day.
fn month_of(day: i32) -> i32 {
    let days = i64::from(day) + DAYS_TO_1970;
    let (era, day) = (days.div_euclid(ERA_DAYS), days.rem_euclid(ERA_DAYS));
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    ((era * 400 + year) * 12 + (5 * day + 2) / 153 - MONTHS_TO_1970) as i32
}

/// The first day of a month, both counted from 1970.
pub(super) fn first_day_of(month: i64) -> i64 {
    let months = month + MONTHS_TO_1970;
    let (year, month) = (months.div_euclid(12), months.rem_euclid(12));
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    365 * year + leap_days + (153 * month + 2) / 5 - DAYS_TO_1970
}

fn hashes(values: &ArrayRef) -> Result<Option<Int32Array>> {
    fn each<'a>(
        values: impl Iterator<Item = Option<&'a (impl AsRef<[u8]> + ?Sized + 'a)>>,
    ) -> Int32Array {
        values
            .map(|value| value.map(|value| murmur3(value.as_ref())))
            .collect()
    }
    Ok(Some(match values.data_type() {
        // All these hash as 64-bit numbers, so a promotion keeps each value in its bucket.
        DataType::Int32
        | DataType::Int64
        | DataType::Date32
        | DataType::Time64(_)
        | DataType::Timestamp(..) => {
            let longs = cast(values, &DataType::Int64)?;
            longs
                .as_primitive::<Int64Type>()
                .unary(|value| murmur3(&value.to_le_bytes()))
        }
        DataType::Decimal128(..) => values.as_primitive::<Decimal128Type>().unary(|value| {
            let bits = 129 - (value ^ (value >> 127)).leading_zeros() as usize;
            murmur3(&value.to_be_bytes()[16 - bits.div_ceil(8)..])
        }),
        DataType::Utf8 => each(values.as_string::<i32>().iter()),
        DataType::Utf8View => each(values.as_string_view().iter()),
        DataType::Binary => each(values.as_binary::<i32>().iter()),
        DataType::FixedSizeBinary(_) => each(values.as_fixed_size_binary().iter()),
        _ => return Ok(None),
    }))
}

/// The 32-bit Murmur3 hash with seed 0. The `murmur3` crate only reads through `io::Read`.
#[inline]
fn murmur3(bytes: &[u8]) -> i32 {
    let scramble = |word: u32| {
        word.wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593)
    };
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = words.iter().fold(0u32, |hash, word| {
        (hash ^ scramble(u32::from_le_bytes(*word)))
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    hash ^= scramble(
        tail.iter()
            .rev()
            .fold(0, |word, &byte| word << 8 | u32::from(byte)),
    );
    hash ^= bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16) as i32
}

fn truncate(values: &ArrayRef, width: u32) -> Result<ArrayRef> {
    // Java wraps around at the lower end of a type, which puts a row where no filter finds it.
    fn floor<T: Copy + Into<i128> + TryFrom<i128>>(value: T, width: u32, least: i128) -> Result<T> {
        let value = value.into();
        let floor = Some(value - value.rem_euclid(width.into())).filter(|&floor| floor >= least);
        (floor.and_then(|floor| floor.try_into().ok()))
            .ok_or_else(|| out_of_range(Transform::Truncate(width), value))
    }
    fn prefix(text: Option<&str>, chars: u32) -> Option<&str> {
        text.map(|text| {
            text.char_indices()
                .nth(chars as usize)
                .map_or(text, |(end, _)| &text[..end])
        })
    }
    Ok(match values.data_type() {
        DataType::Int32 => Arc::new(
            values
                .as_primitive::<Int32Type>()
                .try_unary::<_, Int32Type, _>(|v| floor(v, width, i128::MIN))?,
        ),
        DataType::Int64 => Arc::new(
            values
                .as_primitive::<Int64Type>()
                .try_unary::<_, Int64Type, _>(|v| floor(v, width, i128::MIN))?,
        ),
        data_type @ &DataType::Decimal128(precision, _) => {
            let least = 1 - 10i128.pow(precision.into());
            let decimals = values.as_primitive::<Decimal128Type>();
            let floors = decimals.try_unary::<_, Decimal128Type, _>(|v| floor(v, width, least))?;
            Arc::new(floors.with_data_type(data_type.clone()))
        }
        DataType::Utf8 => Arc::new(
            values
                .as_string::<i32>()
                .iter()
                .map(|v| prefix(v, width))
                .collect::<StringArray>(),
        ),
        DataType::Utf8View => Arc::new(
            values
                .as_string_view()
                .iter()
                .map(|v| prefix(v, width))
                .collect::<StringArray>(),
        ),
        DataType::Binary => {
            let cut = values
                .as_binary::<i32>()
                .iter()
                .map(|v| v.map(|v| &v[..v.len().min(width as usize)]));
            Arc::new(cut.collect::<BinaryArray>())
        }
        _ => return Err(inapplicable(Transform::Truncate(width), values)),
    })
}
