//! A hash of an event's values, which tells a repeat from another event with the same key and sequence.
//!
//! Fingerprints are stored, so this function must not change. Their low bits tell the table's schema and
//! the columns that were hashed. An event that is delivered again after those have changed may look
//! different, so it counts as a repeat whatever its values are.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use twox_hash::XxHash64;

use crate::Result;

const SHAPE_BITS: u64 = 0xffff;

/// Those of `rows` rows of a schema, whose columns come with their field ids.
pub(super) fn fingerprints(
    schema_id: i32,
    columns: &[(i32, &ArrayRef)],
    rows: usize,
) -> Result<Vec<i64>> {
    let ids = [schema_id].into_iter().chain(columns.iter().map(|of| of.0));
    let shape = XxHash64::oneshot(0, &Vec::from_iter(ids.flat_map(i32::to_le_bytes))) & SHAPE_BITS;
    let sums = sum(
        columns.iter().map(|&(id, column)| (id as u64, column)),
        rows,
    )?;
    Ok(Vec::from_iter(
        sums.iter()
            .map(|sum| (sum & !SHAPE_BITS | shape).cast_signed()),
    ))
}

/// Whether two events are known to have different values.
pub(super) fn differ(a: i64, b: i64) -> bool {
    a != b && (a ^ b).cast_unsigned() & SHAPE_BITS == 0
}

/// The sum of the hashes of some columns, each of which has a seed of its own.
fn sum<'a>(columns: impl Iterator<Item = (u64, &'a ArrayRef)>, rows: usize) -> Result<Vec<u64>> {
    let mut sums = vec![0u64; rows];
    for (seed, column) in columns {
        for (sum, hash) in sums.iter_mut().zip(hashes(column, seed)?) {
            *sum = sum.wrapping_add(hash);
        }
    }
    Ok(sums)
}

fn hashes(column: &ArrayRef, seed: u64) -> Result<Vec<u64>> {
    let each = |hash: &dyn Fn(usize) -> u64| {
        let rows = 0..column.len();
        Vec::from_iter(rows.map(|row| if column.is_null(row) { 0 } else { hash(row) }))
    };
    let of = |bytes: &[u8]| XxHash64::oneshot(seed, bytes);
    let of_lists = |offsets: &[i32], elements: Vec<u64>| {
        each(&|row| {
            let own = &elements[offsets[row] as usize..offsets[row + 1] as usize];
            of(&Vec::from_iter(
                own.iter().flat_map(|hash| hash.to_le_bytes()),
            ))
        })
    };
    Ok(match column.data_type() {
        DataType::Utf8View => each(&|row| of(column.as_string_view().value(row).as_bytes())),
        DataType::Utf8 => each(&|row| of(column.as_string::<i32>().value(row).as_bytes())),
        DataType::Binary => each(&|row| of(column.as_binary::<i32>().value(row))),
        DataType::FixedSizeBinary(_) => each(&|row| of(column.as_fixed_size_binary().value(row))),
        DataType::Decimal128(..) => {
            let values = column.as_primitive::<Decimal128Type>().values();
            each(&|row| of(&values[row].to_le_bytes()))
        }
        DataType::Float32 | DataType::Float64 => {
            let wide = cast(column, &DataType::Float64)?;
            let values = wide.as_primitive::<Float64Type>().values();
            each(&|row| of(&values[row].to_le_bytes()))
        }
        DataType::Struct(fields) => {
            let seeds = fields.iter().map(|field| of(field.name().as_bytes()));
            let sums = sum(seeds.zip(column.as_struct().columns()), column.len())?;
            each(&|row| of(&sums[row].to_le_bytes()))
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            of_lists(lists.value_offsets(), hashes(lists.values(), seed)?)
        }
        DataType::Map(..) => {
            let maps = column.as_map();
            let entries = sum(
                [(1, maps.keys()), (2, maps.values())].into_iter(),
                maps.keys().len(),
            )?;
            of_lists(maps.value_offsets(), entries)
        }
        // Booleans, integers, dates and times.
        _ => {
            let wide = cast(column, &DataType::Int64)?;
            let values = wide.as_primitive::<Int64Type>().values();
            each(&|row| of(&values[row].to_le_bytes()))
        }
    })
}
