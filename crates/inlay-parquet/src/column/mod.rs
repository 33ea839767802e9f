//! One leaf column in memory, as Parquet sees it: levels and physical values.
//!
//! - [`values::Values`] holds physical values as bytes, so that all types share one code path and
//!   equality is equality of bits.
//! - [`cells::Cells`] adds repetition and definition levels, and finds rows in them.
//! - [`shred`] turns Arrow arrays into cells.
//! - [`dictionary::Dictionary`] maps values to indices, and only ever grows.

pub(crate) mod cells;
pub(crate) mod dictionary;
pub(crate) mod shred;
pub(crate) mod values;
