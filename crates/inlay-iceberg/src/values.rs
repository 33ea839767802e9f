//! Single Iceberg values, such as bounds and partition values, as Arrow arrays and back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray,
    Float32Array, Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type,
    Time64MicrosecondType, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType,
};
use iceberg::spec::{PrimitiveLiteral, PrimitiveType};

use crate::Result;
use crate::error::invalid;
use crate::types::arrow_type;

/// An array of values of one type. Those from before a promotion of the type are widened.
pub fn to_array<'a>(
    of_type: &PrimitiveType,
    values: impl Iterator<Item = Option<&'a PrimitiveLiteral>>,
) -> Result<ArrayRef> {
    use PrimitiveLiteral as L;
    macro_rules! collect {
        ($array:ty, $($pattern:pat => $value:expr),+) => {
            values.map(|value| match value? { $($pattern => Some($value),)+ _ => None }).collect::<$array>()
        };
    }
    let data_type = arrow_type(of_type)?;
    let array: ArrayRef = match &data_type {
        DataType::Boolean => Arc::new(collect!(BooleanArray, L::Boolean(v) => *v)),
        DataType::Int32 | DataType::Date32 => Arc::new(collect!(Int32Array, L::Int(v) => *v)),
        DataType::Float32 => Arc::new(collect!(Float32Array, L::Float(v) => v.0)),
        DataType::Float64 => {
            Arc::new(collect!(Float64Array, L::Double(v) => v.0, L::Float(v) => v.0.into()))
        }
        DataType::Decimal128(..) => Arc::new(
            collect!(Decimal128Array, L::Int128(v) => *v).with_data_type(data_type.clone()),
        ),
        DataType::Utf8 => Arc::new(collect!(StringArray, L::String(v) => v)),
        DataType::Binary => Arc::new(collect!(BinaryArray, L::Binary(v) => v)),
        &DataType::FixedSizeBinary(length) => {
            let bytes = collect!(Vec<_>, L::Binary(v) => v.clone(), L::UInt128(v) => v.to_be_bytes().to_vec());
            // A bound that was cut short has no place in the array.
            let whole = bytes
                .into_iter()
                .map(|value| value.filter(|v| v.len() == length as usize));
            Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(
                whole, length,
            )?)
        }
        DataType::Int64 => {
            Arc::new(collect!(Int64Array, L::Long(v) => *v, L::Int(v) => i64::from(*v)))
        }
        // A bound from before a date became a timestamp counts days, and is left unknown.
        _ => Arc::new(collect!(Int64Array, L::Long(v) => *v)),
    };
    Ok(cast(&array, &data_type)?)
}

/// One value of an array that holds values of an Iceberg type.
pub fn from_array(
    of_type: &PrimitiveType,
    array: &dyn Array,
    row: usize,
) -> Result<Option<PrimitiveLiteral>> {
    use PrimitiveLiteral as L;
    if array.is_null(row) {
        return Ok(None);
    }
    Ok(Some(match array.data_type() {
        DataType::Boolean => L::Boolean(array.as_boolean().value(row)),
        DataType::Int32 => L::Int(array.as_primitive::<Int32Type>().value(row)),
        DataType::Date32 => L::Int(array.as_primitive::<Date32Type>().value(row)),
        DataType::Int64 => L::Long(array.as_primitive::<Int64Type>().value(row)),
        DataType::Time64(_) => L::Long(array.as_primitive::<Time64MicrosecondType>().value(row)),
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            L::Long(array.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        DataType::Timestamp(TimeUnit::Nanosecond, _) => {
            L::Long(array.as_primitive::<TimestampNanosecondType>().value(row))
        }
        DataType::Float32 => L::Float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => L::Double(array.as_primitive::<Float64Type>().value(row).into()),
        DataType::Decimal128(..) => L::Int128(array.as_primitive::<Decimal128Type>().value(row)),
        DataType::Utf8 => L::String(array.as_string::<i32>().value(row).to_owned()),
        DataType::Utf8View => L::String(array.as_string_view().value(row).to_owned()),
        DataType::Binary => L::Binary(array.as_binary::<i32>().value(row).to_vec()),
        DataType::FixedSizeBinary(_) => {
            let bytes = array.as_fixed_size_binary().value(row);
            match (of_type, bytes.try_into()) {
                (PrimitiveType::Uuid, Ok(bytes)) => L::UInt128(u128::from_be_bytes(bytes)),
                _ => L::Binary(bytes.to_vec()),
            }
        }
        other => {
            return Err(invalid!("{other} is not the Arrow type of {of_type}"));
        }
    }))
}

/// The size of an array's own values. Arrow's measures count all of the buffers that a slice shares.
pub fn size_of(array: &dyn Array) -> usize {
    let within = |offsets: &[i32], values: &dyn Array| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        4 * offsets.len() + size_of(&values.slice(first, last - first))
    };
    if let Some(strings) = array.as_string_view_opt() {
        strings.lengths().map(|length| 4 + length as usize).sum()
    } else if let Some(fields) = array.as_struct_opt() {
        fields.columns().iter().map(|column| size_of(column)).sum()
    } else if let Some(list) = array.as_list_opt::<i32>() {
        within(list.value_offsets(), list.values())
    } else if let Some(map) = array.as_map_opt() {
        within(map.value_offsets(), map.entries())
    } else {
        array
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| array.get_buffer_memory_size())
    }
}
