//! The values of the fields that a file lacks: its identity partition, or else the initial default.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray, new_empty_array, new_null_array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::concat;
use arrow::datatypes::DataType;
use iceberg::spec::{Literal, NestedField, Schema, Transform, Type};
use inlay_parquet::Constants;
use parquet::file::metadata::ParquetMetaData;

use crate::error::invalid;
use crate::types::{Form, arrow_field};
use crate::{LiveFile, Result, Table, values};

impl Table {
    /// What the rows of a file have in the fields of `schema` that its footer lacks.
    pub fn constants(
        &self,
        file: &LiveFile,
        schema: &Schema,
        footer: &ParquetMetaData,
    ) -> Result<Constants> {
        let schema = self.stand_ins.with_defaults(schema)?;
        let is_missing = |id: i32| {
            let leaves = footer.file_metadata().schema_descr().columns().iter();
            !(leaves.map(|leaf| leaf.self_type().get_basic_info()))
                .any(|leaf| leaf.has_id() && leaf.id() == id)
        };
        let defaults = schema.field_id_to_fields().values();
        let defaults =
            defaults.filter_map(|field| Some((field, Some(field.initial_default.as_ref()?))));
        let spec = self.spec(file.spec_id)?.0.fields().iter();
        let partition = (spec.zip(file.data.partition().iter()))
            .filter(|(by, _)| by.transform == Transform::Identity)
            .filter_map(|(by, value)| Some((schema.field_by_id(by.source_id)?, value)));
        let mut constants = Constants::default();
        for (field, value) in defaults
            .chain(partition)
            .filter(|(field, _)| is_missing(field.id))
        {
            constants.insert(field.id, array(field, &[value])?);
        }
        Ok(constants)
    }
}

/// What a write that gives no value stores in a field, as one row in the stored form.
pub fn write_default(field: &NestedField) -> Result<Option<ArrayRef>> {
    let default = field.write_default.as_ref();
    default
        .map(|value| array(field, &[Some(value)]))
        .transpose()
}

/// Some values of a field, in its stored form.
fn array(field: &NestedField, items: &[Option<&Literal>]) -> Result<ArrayRef> {
    let data_type = arrow_field(field, &field.name, Form::Stored)?
        .data_type()
        .clone();
    let arrays = items.iter().map(|value| match value {
        Some(value) => one(field, &data_type, value),
        None => Ok(new_null_array(&data_type, 1)),
    });
    let arrays = arrays
        .chain([Ok(new_empty_array(&data_type))])
        .collect::<Result<Vec<_>>>()?;
    Ok(concat(
        &arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
    )?)
}

fn one(field: &NestedField, data_type: &DataType, value: &Literal) -> Result<ArrayRef> {
    let unfit = || {
        invalid!(
            "the default or partition value of {} is not of its type",
            field.name
        )
    };
    Ok(match (&*field.field_type, data_type, value) {
        (Type::Primitive(of_type), _, Literal::Primitive(value)) => {
            let array = values::to_array(of_type, [Some(value)].into_iter())?;
            Some(array)
                .filter(|array| array.is_valid(0))
                .ok_or_else(unfit)?
        }
        (Type::Struct(of_type), DataType::Struct(fields), Literal::Struct(value)) => {
            let columns = of_type.fields().iter().enumerate().map(|(i, field)| {
                let given = value.fields().get(i).and_then(Option::as_ref);
                array(field, &[given.or(field.initial_default.as_ref())])
            });
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns.collect::<Result<_>>()?,
                None,
            )?)
        }
        (Type::List(list), DataType::List(element), Literal::List(items)) => {
            let items: Vec<_> = items.iter().map(Option::as_ref).collect();
            let (offsets, items) = (
                OffsetBuffer::from_lengths([items.len()]),
                array(&list.element_field, &items)?,
            );
            Arc::new(ListArray::try_new(element.clone(), offsets, items, None)?)
        }
        (Type::Map(map), DataType::Map(entries, sorted), Literal::Map(pairs)) => {
            let DataType::Struct(fields) = entries.data_type() else {
                return Err(unfit());
            };
            let pairs: Vec<_> = pairs.clone().into_iter().collect();
            let (keys, items): (Vec<_>, Vec<_>) = pairs
                .iter()
                .map(|(key, item)| (Some(key), item.as_ref()))
                .unzip();
            let columns = vec![
                array(&map.key_field, &keys)?,
                array(&map.value_field, &items)?,
            ];
            let offsets = OffsetBuffer::from_lengths([keys.len()]);
            let pairs = StructArray::try_new(fields.clone(), columns, None)?;
            Arc::new(MapArray::try_new(
                entries.clone(),
                offsets,
                pairs,
                None,
                *sorted,
            )?)
        }
        _ => return Err(unfit()),
    })
}
