//! The type that a value without a schema shows, and the type that holds two others.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};

use super::EventReader;
use super::value::Value;

/// The type of a decimal whose scale differs from value to value.
pub(super) const OPEN_DECIMAL: DataType = DataType::Decimal128(38, 18);

const MOST_DEPTH: usize = 32;

/// Text stays text whatever it looks like, so that a column has one type in every batch.
pub(super) fn of_value(value: &Value<'_>, depth: usize) -> Result<Field, String> {
    let mut all = Field::new("", DataType::Null, true);
    let data_type = match value.json.as_bytes().first() {
        _ if depth > MOST_DEPTH => return Err("it is nested over 32 levels deep".into()),
        Some(b'"') => DataType::Utf8,
        Some(b't' | b'f') => DataType::Boolean,
        Some(b'[') => {
            all.set_name(Field::LIST_FIELD_DEFAULT_NAME);
            for element in value.elements()?.iter().flatten() {
                let own = of_value(element, depth + 1)?;
                let wider = wider(all.data_type(), own.data_type());
                all.set_data_type(wider.ok_or("its elements are of different types")?);
            }
            DataType::List(Arc::new(all.clone()))
        }
        Some(b'{') if value.with_own_scale().is_some() => OPEN_DECIMAL,
        Some(b'{') => {
            let mut fields = Vec::new();
            for (name, member) in value.members()? {
                let own = member
                    .map(|member| of_value(&member, depth + 1))
                    .transpose()?;
                fields.push(own.unwrap_or_else(|| all.clone()).with_name(name));
            }
            match fields.is_empty() {
                true => DataType::Utf8,
                false => DataType::Struct(fields.into()),
            }
        }
        _ if value.json.parse::<i64>().is_ok() => DataType::Int64,
        _ if value.json.contains(['.', 'e', 'E']) => DataType::Float64,
        _ => DataType::Decimal128(38, 0),
    };
    Ok(all.with_name("").with_data_type(data_type))
}

/// Makes a column hold another type too, and returns whether that changed it.
pub(super) fn widen(
    column: &mut Field,
    other: &Field,
    reader: &EventReader,
) -> Result<bool, String> {
    if column.data_type() == other.data_type() {
        return Ok(false);
    }
    if column.data_type().is_null() {
        *column = other.clone().with_name(column.name());
        return Ok(true);
    }
    let wider = wider(column.data_type(), other.data_type()).ok_or_else(|| {
        format!(
            "it is {} here, but {} in an earlier event; give it one type with the option types",
            (reader.type_name)(other),
            (reader.type_name)(column)
        )
    })?;
    let is_new = wider != *column.data_type();
    column.set_data_type(wider);
    Ok(is_new)
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Float64, Int32, Int64, List, Null, Struct, Timestamp, Utf8};
    let digits = |of: &DataType| match *of {
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    let inner = |a: &Field, b: &Field| match a.data_type() {
        Null => Some(b.clone()),
        own => Some(a.clone().with_data_type(wider(own, b.data_type())?)),
    };
    Some(match (a, b) {
        (Null, only) | (only, Null) => only.clone(),
        _ if a == b => a.clone(),
        (Int32 | Int64, Int32 | Int64) => Int64,
        // NaN and the infinities are strings. Any other string is refused as the column is built.
        (Float64, Utf8) | (Utf8, Float64) => Float64,
        _ if a.is_numeric() && b.is_numeric() => match digits(a).zip(digits(b)) {
            Some(((whole, scale), (other_whole, other_scale))) => {
                let scale = scale.max(other_scale);
                Decimal128((whole.max(other_whole) + scale).min(38) as u8, scale)
            }
            None => Float64,
        },
        (Timestamp(_, zone), Timestamp(_, other)) if zone == other => {
            Timestamp(TimeUnit::Nanosecond, zone.clone())
        }
        (List(a), List(b)) => List(Arc::new(inner(a, b)?)),
        (Struct(a), Struct(b)) => {
            let mut all = a.to_vec();
            for field in b {
                match a.find(field.name()) {
                    Some((place, own)) => all[place] = Arc::new(inner(own, field)?),
                    None => all.push(field.clone()),
                }
            }
            Struct(all.into())
        }
        _ => return None,
    })
}
