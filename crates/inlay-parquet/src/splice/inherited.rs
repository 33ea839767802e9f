//! Columns that say something about a row, such as its id, and in which NULL stands for a value of the file.
//!
//! In another file that NULL would stand for something else, so a splice stores what it meant.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;

/// What a NULL stands for in a 64-bit column of one file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Inherited {
    /// Nothing yet. It stays NULL.
    Nothing,
    /// This number.
    Constant(i64),
    /// This number plus the row's position.
    Counting(i64),
}

impl Inherited {
    /// The values of the rows at these positions, with each NULL replaced by what it stands for.
    pub fn fill(self, stored: &ArrayRef, positions: impl Iterator<Item = u64>) -> ArrayRef {
        let (first, step) = match self {
            Self::Constant(value) => (value, 0),
            Self::Counting(first) => (first, 1),
            Self::Nothing => return stored.clone(),
        };
        match stored.as_primitive_opt::<Int64Type>() {
            Some(numbers) if numbers.null_count() > 0 => {
                let filled = numbers.iter().zip(positions).map(|(own, position)| {
                    own.unwrap_or(first.wrapping_add(step * position as i64))
                });
                Arc::new(Int64Array::from(Vec::from_iter(filled)))
            }
            _ => stored.clone(),
        }
    }
}
