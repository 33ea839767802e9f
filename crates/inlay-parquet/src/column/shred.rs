//! Turns Arrow arrays into the levels and physical values of one leaf column.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal32Type, Decimal64Type, Decimal128Type,
    Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampNanosecondType,
};
use parquet::basic::Type as Physical;

use super::cells::Cells;
use super::values::Values;
use crate::layout::Leaf;
use crate::{Error, Result};

/// The cells of `leaf` in some pieces of its top-level column, which have the layout's type.
pub(crate) fn shred(leaf: &Leaf, pieces: &[ArrayRef]) -> Result<Cells<Values>> {
    let mut cells = Cells::new(Values::new(leaf.width));
    for array in pieces {
        match leaf.path.len() {
            1 => shred_flat(leaf, array, &mut cells)?,
            _ => shred_nested(leaf, array, &mut cells)?,
        }
    }
    Ok(cells)
}

fn shred_flat(leaf: &Leaf, array: &dyn Array, cells: &mut Cells<Values>) -> Result<()> {
    let levels = &mut cells.levels;
    levels.cells += array.len();
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(_) if leaf.max_definition == 0 => Err(null_in_required(leaf)),
        Some(nulls) => {
            levels.definition.resize(levels.cells, 1);
            let added = &mut levels.definition[levels.cells - nulls.len()..];
            (!nulls.inner())
                .set_indices()
                .for_each(|row| added[row] = 0);
            let count = nulls.len() - nulls.null_count();
            push_values(leaf, array, count, nulls.valid_indices(), &mut cells.values)
        }
        None => {
            if leaf.max_definition > 0 {
                levels.definition.resize(levels.cells, 1);
            }
            push_values(leaf, array, array.len(), 0..array.len(), &mut cells.values)
        }
    }
}

/// A cell on its way down to the leaf. It stops at the first null or empty list.
#[derive(Clone, Copy)]
struct Slot {
    repetition: u8,
    definition: u8,
    /// Its index in the array at hand, until it stops.
    index: Option<usize>,
}

fn shred_nested(leaf: &Leaf, mut array: &dyn Array, cells: &mut Cells<Values>) -> Result<()> {
    let row = |index| Slot {
        repetition: 0,
        definition: 0,
        index: Some(index),
    };
    let mut slots: Vec<Slot> = (0..array.len()).map(row).collect();
    let mut depth = 0;
    for step in &leaf.path {
        for slot in &mut slots {
            match slot.index.map(|index| array.is_null(index)) {
                Some(true) if !step.nullable => return Err(null_in_required(leaf)),
                Some(true) => slot.index = None,
                Some(false) => slot.definition += u8::from(step.nullable),
                None => {}
            }
        }
        if let Some(fields) = array.as_struct_opt() {
            array = fields.column(step.child);
        } else if let Some(list) = array.as_list_opt::<i32>() {
            depth += 1;
            slots = enter_lists(&slots, list.value_offsets(), depth);
            array = list.values();
        } else if let Some(map) = array.as_map_opt() {
            depth += 1;
            slots = enter_lists(&slots, map.value_offsets(), depth);
            array = map.entries().column(step.child);
        }
    }
    let levels = &mut cells.levels;
    levels.cells += slots.len();
    if leaf.max_repetition > 0 {
        levels
            .repetition
            .extend(slots.iter().map(|slot| slot.repetition));
    }
    if leaf.max_definition > 0 {
        levels
            .definition
            .extend(slots.iter().map(|slot| slot.definition));
    }
    let indices = || slots.iter().filter_map(|slot| slot.index);
    push_values(leaf, array, indices().count(), indices(), &mut cells.values)
}

fn enter_lists(lists: &[Slot], offsets: &[i32], depth: u8) -> Vec<Slot> {
    let mut elements = Vec::with_capacity(lists.len());
    for &list in lists {
        let range = list
            .index
            .map_or(0..0, |i| offsets[i] as usize..offsets[i + 1] as usize);
        if range.is_empty() {
            elements.push(Slot {
                index: None,
                ..list
            });
        }
        elements.extend(range.clone().map(|index| Slot {
            repetition: if index == range.start {
                list.repetition
            } else {
                depth
            },
            definition: list.definition + 1,
            index: Some(index),
        }));
    }
    elements
}

fn push_values(
    leaf: &Leaf,
    array: &dyn Array,
    count: usize,
    at: impl Iterator<Item = usize>,
    out: &mut Values,
) -> Result<()> {
    fn numbers<T: ArrowPrimitiveType>(
        array: &dyn Array,
        at: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = T::Native> {
        let values: &[T::Native] = array.as_primitive::<T>().values();
        at.map(move |index| values[index])
    }
    macro_rules! words {
        ($type:ty) => {
            out.extend_words(
                count,
                numbers::<$type>(array, at).map(|value| value.to_le_bytes()),
            )
        };
    }
    macro_rules! decimals {
        ($type:ty, $precision:expr) => {{
            let values = numbers::<$type>(array, at).map(i128::from);
            push_decimals(leaf, $precision, count, values, out)?
        }};
    }
    macro_rules! bytes {
        ($array:expr) => {{
            let array = $array;
            at.for_each(|index| out.push(array.value(index).as_ref()))
        }};
    }
    match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            out.extend_words(count, at.map(|index| [u8::from(array.value(index))]));
        }
        DataType::Int32 => words!(Int32Type),
        DataType::Int64 => words!(Int64Type),
        DataType::Float32 => words!(Float32Type),
        DataType::Float64 => words!(Float64Type),
        DataType::Date32 => words!(Date32Type),
        DataType::Time64(_) => words!(Time64MicrosecondType),
        DataType::Timestamp(TimeUnit::Nanosecond, _) => words!(TimestampNanosecondType),
        DataType::Timestamp(..) => words!(TimestampMicrosecondType),
        DataType::Utf8 => bytes!(array.as_string::<i32>()),
        DataType::Utf8View => bytes!(array.as_string_view()),
        DataType::Binary => bytes!(array.as_binary::<i32>()),
        DataType::BinaryView => bytes!(array.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes!(array.as_fixed_size_binary()),
        &DataType::Decimal32(precision, _) => decimals!(Decimal32Type, precision),
        &DataType::Decimal64(precision, _) => decimals!(Decimal64Type, precision),
        &DataType::Decimal128(precision, _) => decimals!(Decimal128Type, precision),
        other => return Err(Error::Unsupported(format!("the type {other}"))),
    }
    Ok(())
}

fn push_decimals(
    leaf: &Leaf,
    precision: u8,
    count: usize,
    values: impl Iterator<Item = i128>,
    out: &mut Values,
) -> Result<()> {
    let (limit, mut fits) = (10u128.saturating_pow(precision.into()), true);
    let values = values.inspect(|value| fits &= value.unsigned_abs() < limit);
    match (leaf.physical(), leaf.width) {
        (Physical::INT32, _) => out.extend_words(count, values.map(|v| (v as i32).to_le_bytes())),
        (Physical::INT64, _) => out.extend_words(count, values.map(|v| (v as i64).to_le_bytes())),
        (_, width) => {
            for value in values {
                let bits = 129 - (value ^ (value >> 127)).leading_zeros() as usize;
                out.push(&value.to_be_bytes()[16 - width.unwrap_or(bits.div_ceil(8))..]);
            }
        }
    }
    if !fits {
        let name = leaf.name();
        let cause = format!("a value of column {name} has more than {precision} digits");
        return Err(Error::Invalid(cause));
    }
    Ok(())
}

fn null_in_required(leaf: &Leaf) -> Error {
    Error::Invalid(format!(
        "column {} is required and cannot hold NULL",
        leaf.name()
    ))
}
