//! Values as JSON.
//!
//! Arrow's JSON writer does not serve: it turns NaN into null, refuses maps whose keys are not
//! strings, and cannot tell a UUID inside a list or map from other bytes.

use arrow::array::{Array, AsArray, ListLikeArray, MapArray, StructArray};
use arrow::datatypes::{DataType, Field};
use arrow::error::ArrowError;

use super::text;

/// Appends the value at an index of one array.
pub(super) type Encoder<'a> = Box<dyn Fn(usize, &mut String) -> Result<(), ArrowError> + 'a>;

pub(super) fn encoder<'a>(
    array: &'a dyn Array,
    field: &'a Field,
) -> Result<Encoder<'a>, ArrowError> {
    let present = match array.data_type() {
        DataType::Struct(_) => structs(array.as_struct())?,
        DataType::Map(..) => maps(array.as_map())?,
        DataType::List(element) => lists(array.as_list::<i32>(), element)?,
        DataType::LargeList(element) => lists(array.as_list::<i64>(), element)?,
        DataType::ListView(element) => lists(array.as_list_view::<i32>(), element)?,
        DataType::LargeListView(element) => lists(array.as_list_view::<i64>(), element)?,
        DataType::FixedSizeList(element, _) => lists(array.as_fixed_size_list(), element)?,
        _ => scalars(array, field)?,
    };
    let nulls = array.logical_nulls();
    Ok(Box::new(move |index, out| match &nulls {
        Some(nulls) if nulls.is_null(index) => {
            out.push_str("null");
            Ok(())
        }
        _ => present(index, out),
    }))
}

/// Encodes an object with one member for each named encoder.
pub(super) fn objects<'a>(members: Vec<(&str, Encoder<'a>)>) -> Encoder<'a> {
    let members: Vec<(String, Encoder<'a>)> = members
        .into_iter()
        .map(|(name, value)| (format!("{}:", quoted(name)), value))
        .collect();
    Box::new(move |index, out| {
        enclose(['{', '}'], &members, out, |(key, value), out| {
            out.push_str(key);
            value(index, out)
        })
    })
}

fn structs(array: &StructArray) -> Result<Encoder<'_>, ArrowError> {
    let mut members = Vec::new();
    for (child, field) in array.columns().iter().zip(array.fields()) {
        members.push((field.name().as_str(), encoder(child.as_ref(), field)?));
    }
    Ok(objects(members))
}

fn lists<'a, L: ListLikeArray>(
    array: &'a L,
    element: &'a Field,
) -> Result<Encoder<'a>, ArrowError> {
    let elements = encoder(array.values().as_ref(), element)?;
    Ok(Box::new(move |index, out| {
        enclose(['[', ']'], array.element_range(index), out, &elements)
    }))
}

/// A map is an object, so keys of every type are written as strings.
fn maps(array: &MapArray) -> Result<Encoder<'_>, ArrowError> {
    let (key_field, value_field) = array.entries_fields();
    let keys = text::formatter(array.keys().as_ref(), key_field)?;
    let values = encoder(array.values().as_ref(), value_field)?;
    Ok(Box::new(move |index, out| {
        let offsets = array.value_offsets();
        let entries = offsets[index] as usize..offsets[index + 1] as usize;
        enclose(['{', '}'], entries, out, |entry, out| {
            out.push_str(&quoted(&keys.value(entry).try_to_string()?));
            out.push(':');
            values(entry, out)
        })
    }))
}

fn scalars<'a>(array: &'a dyn Array, field: &'a Field) -> Result<Encoder<'a>, ArrowError> {
    let formatter = text::formatter(array, field)?;
    let value_type = match array.data_type() {
        DataType::Dictionary(_, values) => values.as_ref(),
        other => other,
    };
    let is_literal = value_type.is_numeric() || *value_type == DataType::Boolean;
    Ok(Box::new(move |index, out| {
        let text = formatter.value(index).try_to_string()?;
        match text.as_str() {
            _ if !is_literal => out.push_str(&quoted(&text)),
            // JSON has no numbers for these three, and null would be a different value.
            "NaN" => out.push_str("\"NaN\""),
            "inf" => out.push_str("\"Infinity\""),
            "-inf" => out.push_str("\"-Infinity\""),
            literal => out.push_str(literal),
        }
        Ok(())
    }))
}

fn enclose<T>(
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut String,
    write: impl Fn(T, &mut String) -> Result<(), ArrowError>,
) -> Result<(), ArrowError> {
    out.push(open);
    for (position, item) in items.into_iter().enumerate() {
        if position > 0 {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
