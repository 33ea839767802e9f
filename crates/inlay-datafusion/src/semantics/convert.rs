//! Converts values to the type of a column. What does not fit is an error, never a NULL.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, ListArray, MapArray, StringArray, StructArray,
    new_null_array,
};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Field, FieldRef, Fields, Float32Type, Float64Type,
};
use datafusion::common::{exec_datafusion_err, exec_err, plan_err};
use inlay_iceberg::types::is_uuid;
use itertools::Itertools;
use uuid::Uuid;

use super::time::{Zone, cast, without_offsets};
use super::types::sql_type;
use crate::Result;

/// Makes sure that values of one type may be stored in a column of another.
pub(crate) fn check(from: &Field, to: &Field) -> Result<()> {
    convert(&new_null_array(from.data_type(), 0), from, to).map(drop)
}

/// `from` describes the values. It tells UUIDs from other bytes.
pub(crate) fn convert(values: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    convert_in(None, values, from, to)
}

type Conversion<'a> = &'a dyn Fn(&ArrayRef, &Field, &Field) -> Result<ArrayRef>;

/// Lists or maps as those of `to`, with `convert` applied to what they hold. `None` for other types.
pub(crate) fn with_elements(
    values: &ArrayRef,
    from: &Field,
    to: &Field,
    convert: Conversion<'_>,
) -> Result<Option<ArrayRef>> {
    use DataType as D;
    let nulls = || values.nulls().cloned();
    Ok(Some(match (values.data_type(), to.data_type()) {
        (
            D::LargeList(element) | D::FixedSizeList(element, _) | D::ListView(element),
            D::List(_),
        ) => convert(&cast(values, &D::List(element.clone()))?, from, to)?,
        (D::List(from), D::List(element)) => {
            let list = values.as_list::<i32>();
            let elements = convert(list.values(), from, element)?;
            let offsets = list.offsets().clone();
            let list = ListArray::try_new(element.clone(), offsets, elements, nulls())?;
            Arc::new(list)
        }
        (D::Map(..), D::Map(entries, sorted)) => {
            let (map, D::Struct(pair)) = (values.as_map(), entries.data_type()) else {
                return mismatch(from, to).map(Some);
            };
            let sides = (map
                .entries()
                .columns()
                .iter()
                .zip(map.entries().fields())
                .zip(pair))
            .map(|((values, from), to)| convert(values, from, to));
            let pairs = StructArray::try_new(pair.clone(), sides.collect::<Result<_>>()?, None)?;
            let offsets = map.offsets().clone();
            let map = MapArray::try_new(entries.clone(), offsets, pairs, nulls(), *sorted)?;
            Arc::new(map)
        }
        _ => return Ok(None),
    }))
}

/// Like [`convert`], with a zone in place of UTC between instants and all that has no zone.
pub(crate) fn convert_in(
    zone: Option<&Zone>,
    values: &ArrayRef,
    from: &Field,
    to: &Field,
) -> Result<ArrayRef> {
    use DataType as D;
    let convert = |values: &ArrayRef, from: &Field, to: &Field| convert_in(zone, values, from, to);
    let nulls = values.nulls().cloned();
    Ok(match (values.data_type(), to.data_type()) {
        (from, to) if from == to => values.clone(),
        (D::Null, to) => new_null_array(to, values.len()),
        (D::Dictionary(_, plain), _) => convert(&cast(values, plain)?, from, to)?,
        (D::RunEndEncoded(_, plain), _) => convert(&cast(values, plain.data_type())?, from, to)?,
        _ if let Some(collection) = with_elements(values, from, to, &convert)? => collection,
        (D::Struct(have), D::Struct(wanted)) => {
            let Some(places) = places(have, wanted) else {
                return mismatch(from, to);
            };
            let columns = places
                .into_iter()
                .zip(wanted)
                .map(|(i, to)| convert(values.as_struct().column(i), &have[i], to));
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(wanted.clone(), columns, nulls)?)
        }
        (text, _) if text.is_string() && is_uuid(to) => parse_uuids(&cast(values, &D::Utf8)?)?,
        (_, text) if text.is_string() && is_uuid(from) => cast(&print_uuids(values), text)?,
        (have, wanted) if have.is_numeric() && wanted.is_numeric() => {
            convert_numbers(values, wanted)?
        }
        (of, D::FixedSizeBinary(_)) if of.is_string() || *of == D::BinaryView => {
            cast(&cast(values, &D::Binary)?, to.data_type())?
        }
        (text, D::Date32) if text.is_string() => cast(&without_offsets(values)?, &D::Date32)?,
        (have, wanted) if may_cast(have, wanted) => match zone {
            Some(zone) => zone.cast(values, wanted, false)?,
            None => cast(values, wanted)?,
        },
        _ => return mismatch(from, to),
    })
}

/// Text converts to and from anything flat. Otherwise a value stays the kind of thing that it is.
fn may_cast(from: &DataType, to: &DataType) -> bool {
    use DataType as D;
    let is_instant = |of: &D| matches!(of, D::Date32 | D::Date64 | D::Timestamp(..));
    let is_time = |of: &D| matches!(of, D::Time32(_) | D::Time64(_));
    let is_bytes = |of: &D| of.is_binary() || matches!(of, D::FixedSizeBinary(_));
    let kinds: [&dyn Fn(&D) -> bool; 3] = [&is_instant, &is_time, &is_bytes];
    !from.is_nested()
        && !to.is_nested()
        && (from.is_string() || to.is_string() || kinds.iter().any(|is| is(from) && is(to)))
}

fn mismatch<T>(from: &Field, to: &Field) -> Result<T> {
    plan_err!(
        "a value of type {} is not one of type {}",
        sql_type(from),
        sql_type(to)
    )
}

/// Where each wanted field is: by name in any case, or by place if the fields were given no names.
fn places(have: &Fields, wanted: &Fields) -> Option<Vec<usize>> {
    let find = |field: &FieldRef| {
        let in_any_case = || {
            have.iter()
                .position(|other| other.name().to_lowercase() == field.name().to_lowercase())
        };
        have.find(field.name()).map(|(i, _)| i).or_else(in_any_case)
    };
    let unnamed = (have.iter().enumerate()).all(|(i, field)| *field.name() == format!("c{i}"));
    let by_name: Option<Vec<_>> = wanted.iter().map(find).collect();
    let places = by_name.or_else(|| unnamed.then(|| (0..have.len()).collect()));
    places.filter(|_| have.len() == wanted.len())
}

/// A number with more digits after the point than the type has is rounded, half away from zero.
fn convert_numbers(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let from = values.data_type();
    if from.is_floating() && to.is_integer() {
        let rounded = cast(values, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .unary::<_, Float64Type>(f64::round);
        return cast(&rounded, to);
    }
    if from.is_decimal() && to.is_integer() {
        return cast(&cast(values, &DataType::Decimal128(38, 0))?, to);
    }
    // Arrow divides by a power of ten, which is only exact while both numbers are. Parsing always is.
    if from.is_decimal() && to.is_floating() && !divides_exactly(values, to) {
        return cast(&cast(values, &DataType::Utf8)?, to);
    }
    let converted = cast(values, to)?;
    if (from, to) == (&DataType::Float64, &DataType::Float32) {
        let wide = values.as_primitive::<Float64Type>();
        let narrow = converted.as_primitive::<Float32Type>();
        let mut pairs = wide.iter().zip(narrow).filter_map(|(a, b)| a.zip(b));
        if let Some((wide, _)) = pairs.find(|(a, b)| a.is_finite() && b.is_infinite()) {
            return exec_err!("{wide:e} is out of the range of FLOAT");
        }
    }
    Ok(converted)
}

fn divides_exactly(values: &ArrayRef, to: &DataType) -> bool {
    values
        .as_primitive_opt::<Decimal128Type>()
        .is_some_and(|decimals| {
            *to == DataType::Float64
                && (0..=22).contains(&decimals.scale())
                && decimals
                    .values()
                    .iter()
                    .all(|value| value.unsigned_abs() <= 1 << 53)
        })
}

fn parse_uuids(texts: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text| {
        Uuid::try_parse(text)
            .map(Uuid::into_bytes)
            .map_err(|_| exec_datafusion_err!("'{text}' is not a UUID"))
    };
    let texts = texts.as_string::<i32>().iter();
    let uuids: Vec<_> = texts
        .map(|text| text.map(parse).transpose())
        .try_collect()?;
    let uuids = FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?;
    Ok(Arc::new(uuids))
}

fn print_uuids(uuids: &ArrayRef) -> ArrayRef {
    let texts = uuids
        .as_fixed_size_binary()
        .iter()
        .map(|bytes| Some(Uuid::from_slice(bytes?).ok()?.to_string()));
    Arc::new(texts.collect::<StringArray>())
}
