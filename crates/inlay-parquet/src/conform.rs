//! Brings values that were written under an older schema to the current one, by field id.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Fields};

use crate::{Error, Result, field_id};

/// Converts an array to a later type of its column.
///
/// The fields of structs are matched by field id, at any depth. One that the array lacks is null,
/// one that the type lacks is left out, and primitive values are cast without loss or not at all.
pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let columns = to.iter().map(|field| {
                match from.iter().position(|old| field_id(old) == field_id(field)) {
                    Some(i) => conform(array.as_struct().column(i), field.data_type()),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            });
            Arc::new(StructArray::try_new(
                to.clone(),
                columns.collect::<Result<_>>()?,
                nulls,
            )?)
        }
        (DataType::List(_), DataType::List(element)) => {
            let list = array.as_list::<i32>();
            let values = conform(list.values(), element.data_type())?;
            Arc::new(ListArray::try_new(
                element.clone(),
                list.offsets().clone(),
                values,
                nulls,
            )?)
        }
        (DataType::Map(..), DataType::Map(entries, sorted)) => {
            let map = array.as_map();
            let pair = match entries.data_type() {
                DataType::Struct(pair) => pair.clone(),
                _ => Fields::empty(),
            };
            let columns = (map.entries().columns().iter().zip(&pair))
                .map(|(column, field)| conform(column, field.data_type()))
                .collect::<Result<_>>()?;
            let pairs = StructArray::try_new(pair, columns, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                nulls,
                *sorted,
            )?)
        }
        (from, to) if from.is_nested() || to.is_nested() => {
            return Err(Error::Invalid(format!(
                "values of type {from} cannot become {to}"
            )));
        }
        _ => cast_with_options(
            array,
            to,
            &CastOptions {
                safe: false,
                ..CastOptions::default()
            },
        )?,
    })
}
