//! Random schemas of Iceberg's types, and random values of them.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use rand::prelude::*;

use crate::files::field;

pub(crate) fn schema(rng: &mut StdRng) -> SchemaRef {
    let mut last_id = 0;
    let fields: Vec<_> = (0..rng.random_range(1..5))
        .map(|_| any_field(rng, &mut last_id, 0))
        .collect();
    Arc::new(Schema::new(fields))
}

fn any_field(rng: &mut StdRng, last_id: &mut i32, depth: usize) -> Field {
    *last_id += 1;
    let id = *last_id;
    let mut child = |rng: &mut StdRng| any_field(rng, last_id, depth + 1);
    let data_type = match rng.random_range(0..if depth < 3 { 22 } else { 16 }) {
        0 => DataType::Boolean,
        1 => DataType::Int32,
        2 => DataType::Int64,
        3 => DataType::Float32,
        4 => DataType::Float64,
        5 => DataType::Date32,
        6 => DataType::Time64(TimeUnit::Microsecond),
        7 => DataType::Timestamp(TimeUnit::Microsecond, None),
        8 => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        9 => DataType::Utf8,
        10 => DataType::Utf8View,
        11 => DataType::Binary,
        12 => DataType::FixedSizeBinary(*[3, 16].choose(rng).unwrap()),
        13..=15 => DataType::Decimal128(*[2, 9, 10, 18, 19, 38].choose(rng).unwrap(), 2),
        16 | 17 => DataType::Struct((0..rng.random_range(1..4)).map(|_| child(rng)).collect()),
        18..=20 => DataType::List(Arc::new(child(rng).with_name("element"))),
        _ => {
            let key = child(rng)
                .with_name("key")
                .with_nullable(false)
                .with_data_type(DataType::Utf8);
            let pair = DataType::Struct(vec![key, child(rng).with_name("value")].into());
            DataType::Map(Arc::new(Field::new("key_value", pair, false)), false)
        }
    };
    field(id, &format!("f{id}"), data_type, rng.random_bool(0.7))
}

pub(crate) fn rows(rng: &mut StdRng, schema: &SchemaRef, count: usize) -> RecordBatch {
    let columns = schema
        .fields()
        .iter()
        .map(|field| array(rng, field, count))
        .collect();
    RecordBatch::try_new(schema.clone(), columns).unwrap()
}

pub(crate) fn array(rng: &mut StdRng, field: &Field, count: usize) -> ArrayRef {
    let null_share = if field.is_nullable() {
        *[0.0, 0.2, 0.2, 0.97].choose(rng).unwrap()
    } else {
        0.0
    };
    let nulls: NullBuffer = (0..count).map(|_| !rng.random_bool(null_share)).collect();
    let lengths: Vec<usize> = (0..count).map(|_| rng.random_range(0..4)).collect();
    let (offsets, total) = (
        OffsetBuffer::from_lengths(lengths.clone()),
        lengths.iter().sum(),
    );
    match field.data_type() {
        DataType::Struct(fields) => {
            let columns = fields
                .iter()
                .map(|field| array(rng, field, count))
                .collect();
            Arc::new(StructArray::new(fields.clone(), columns, Some(nulls)))
        }
        DataType::List(element) => Arc::new(ListArray::new(
            element.clone(),
            offsets,
            array(rng, element, total),
            Some(nulls),
        )),
        DataType::Map(entries, _) => {
            let pairs = array(rng, entries, total).as_struct().clone();
            Arc::new(MapArray::new(
                entries.clone(),
                offsets,
                pairs,
                Some(nulls),
                false,
            ))
        }
        leaf => {
            // Few distinct values make dictionaries and runs, many make plain pages.
            let distinct = *[1, 4, 30, 1000].choose(rng).unwrap();
            let pool = distinct_values(rng, leaf, distinct);
            let mut picks: Vec<u32> = (0..count)
                .map(|_| rng.random_range(0..distinct as u32))
                .collect();
            if rng.random_bool(0.3) {
                picks.sort_unstable();
            }
            take(&pool, &UInt32Array::new(picks.into(), Some(nulls)), None).unwrap()
        }
    }
}

fn distinct_values(rng: &mut StdRng, data_type: &DataType, count: usize) -> ArrayRef {
    let each = 0..count;
    let array: ArrayRef = match data_type {
        DataType::Boolean => Arc::new(
            each.map(|_| Some(rng.random::<bool>()))
                .collect::<BooleanArray>(),
        ),
        DataType::Int32 | DataType::Date32 => {
            let mut values: Vec<i32> = each.map(|_| rng.random()).collect();
            values.sort_unstable();
            Arc::new(Int32Array::from(values))
        }
        DataType::Float32 | DataType::Float64 => {
            let odd = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
            Arc::new(Float64Array::from_iter_values(each.map(
                |_| match rng.random_bool(0.1) {
                    true => *odd.choose(rng).unwrap(),
                    false => rng.random_range(-9.0..9.0),
                },
            )))
        }
        DataType::Utf8 | DataType::Utf8View => {
            Arc::new(StringArray::from_iter_values(each.map(|_| {
                let length = *[0, 2, 5, 30, 70].choose(rng).unwrap();
                let letters = ['a', 'z', '\u{7f}', 'é', '\u{d7ff}', char::MAX];
                (0..length)
                    .map(|_| letters.choose(rng).unwrap())
                    .collect::<String>()
            })))
        }
        DataType::Binary => Arc::new(BinaryArray::from_iter_values(each.map(|_| {
            let length = *[0, 3, 64, 80].choose(rng).unwrap();
            (0..length)
                .map(|_| *[0u8, 0x80, 0xff].choose(rng).unwrap())
                .collect::<Vec<_>>()
        }))),
        &DataType::FixedSizeBinary(width) => {
            let bytes: Vec<u8> = (0..count * width as usize).map(|_| rng.random()).collect();
            Arc::new(FixedSizeBinaryArray::new(width, bytes.into(), None))
        }
        &DataType::Decimal128(precision, _) => {
            let most = 10i128.pow(precision.into()) - 1;
            let values =
                Decimal128Array::from_iter_values(each.map(|_| rng.random_range(-most..=most)));
            Arc::new(values.with_data_type(data_type.clone()))
        }
        _ => Arc::new(Int64Array::from_iter_values(
            each.map(|_| rng.random_range(-1 << 50..1 << 50)),
        )),
    };
    cast(&array, data_type).unwrap()
}
