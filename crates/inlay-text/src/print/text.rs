//! Values as plain text: Arrow's display, with UUIDs in their usual form.

use std::fmt::Write;

use arrow::array::{Array, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::datatypes::Field;
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};

const NULL: &str = "NULL";

/// The text of every value of a batch, row by row, for people to read. A null is `NULL`.
///
/// ```
/// # use std::sync::Arc;
/// # use arrow::array::{ArrayRef, RecordBatch, StringArray};
/// # fn main() -> Result<(), arrow::error::ArrowError> {
/// # use inlay_text::display_rows;
/// let names: ArrayRef = Arc::new(StringArray::from(vec![Some("tea, green"), None]));
/// let batch = RecordBatch::try_from_iter([("name", names)])?;
/// assert_eq!(display_rows(&batch)?, [["tea, green"], ["NULL"]]);
/// # Ok(())
/// # }
/// ```
pub fn display_rows(batch: &RecordBatch) -> Result<Vec<Vec<String>>, ArrowError> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for (array, field) in batch.columns().iter().zip(batch.schema_ref().fields()) {
        let formatter = formatter(array.as_ref(), field)?;
        // Arrow's display misses the nulls of an array that has no validity buffer of its own.
        let nulls = array.logical_nulls();
        for (index, row) in rows.iter_mut().enumerate() {
            row.push(match &nulls {
                Some(nulls) if nulls.is_null(index) => NULL.to_owned(),
                _ => formatter.value(index).try_to_string()?,
            });
        }
    }
    Ok(rows)
}

pub(super) fn formatter<'a>(
    array: &'a dyn Array,
    field: &'a Field,
) -> Result<ArrayFormatter<'a>, ArrowError> {
    let options = FormatOptions::new()
        .with_null(NULL)
        .with_formatter_factory(Some(&UuidFormatters));
    // Arrow consults the factory only for the children of a nested array.
    match UuidFormatters.create_array_formatter(array, &options, Some(field))? {
        Some(formatter) => Ok(formatter),
        None => ArrayFormatter::try_new(array, &options),
    }
}

#[derive(Debug)]
struct UuidFormatters;

impl ArrayFormatterFactory for UuidFormatters {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        field: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let is_uuid = field.and_then(Field::extension_type_name) == Some("arrow.uuid");
        Ok(array
            .as_fixed_size_binary_opt()
            .filter(|array| is_uuid && array.value_length() == 16)
            .map(|array| ArrayFormatter::new(Box::new(Uuids(array)), options.safe())))
    }
}

struct Uuids<'a>(&'a FixedSizeBinaryArray);

impl DisplayIndex for Uuids<'_> {
    fn write(&self, index: usize, out: &mut dyn Write) -> FormatResult {
        if self.0.is_null(index) {
            return Ok(out.write_str(NULL)?);
        }
        for (position, byte) in self.0.value(index).iter().enumerate() {
            if matches!(position, 4 | 6 | 8 | 10) {
                out.write_char('-')?;
            }
            write!(out, "{byte:02x}")?;
        }
        Ok(())
    }
}
