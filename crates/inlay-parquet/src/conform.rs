//! Brings values that were written under an older schema to the current one, by field id.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt32Array, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options, take};
use arrow::datatypes::{DataType, Field, Fields};

use crate::{Error, Result, field_id};

/// By field id, the value that each row has in a field which a file lacks. Any other is null.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Constants(HashMap<i32, ArrayRef>);

impl Constants {
    /// Gives a field the first value of this array.
    pub fn insert(&mut self, field_id: i32, value: ArrayRef) {
        self.0.insert(field_id, value);
    }

    /// Whether every field that a file lacks is null.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values of a field that a file lacks.
    pub fn column(&self, field: &Field, rows: usize) -> Result<ArrayRef> {
        match field_id(field).and_then(|id| self.0.get(&id)) {
            Some(value) => {
                let firsts = UInt32Array::from_value(0, rows);
                Ok(take(
                    &self.conform(value, field.data_type())?,
                    &firsts,
                    None,
                )?)
            }
            None => Ok(new_null_array(field.data_type(), rows)),
        }
    }

    /// Like [`conform`], but a field that the array lacks has its constant.
    pub fn conform(&self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        convert(array, to, self)
    }
}

/// Converts an array to a later type of its column.
///
/// The fields of structs are matched by field id, at any depth. One that the array lacks is null,
/// one that the type lacks is left out, and primitive values are cast without loss or not at all.
pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    convert(array, to, &Constants::default())
}

fn convert(array: &ArrayRef, to: &DataType, constants: &Constants) -> Result<ArrayRef> {
    let conform = |array, to| convert(array, to, constants);
    let nulls = array.nulls().cloned();
    Ok(match (array.data_type(), to) {
        (from, to) if from == to => array.clone(),
        (DataType::Struct(from), DataType::Struct(to)) => {
            let columns = to.iter().map(|field| {
                match from.iter().position(|old| field_id(old) == field_id(field)) {
                    Some(i) => conform(array.as_struct().column(i), field.data_type()),
                    None => constants.column(field, array.len()),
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
                .map(|(column, field)| convert(column, field.data_type(), constants))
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
