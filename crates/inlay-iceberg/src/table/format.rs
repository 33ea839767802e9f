//! The format version of a table, and the columns that only format 3 allows.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use arrow::compute::{CastOptions, cast_with_options};
use iceberg::metadata_columns::{last_updated_sequence_number_field, row_id_field};
use iceberg::spec::{
    FormatVersion, Literal, NestedField, PrimitiveLiteral, PrimitiveType, Schema, Type,
};

use super::Table;
use crate::error::invalid;
use crate::types::arrow_type;
use crate::{Error, Result, values};

const ADVICE: &str = "needs Iceberg format 3; set the table property 'format-version' = '3'";

/// The days from 1970 to the years 1 and 10000. A default is stored as text with a year of four digits.
const DAYS: std::ops::Range<i64> = -719_162..2_932_897;

/// The format version is set like a property, but is not kept as one.
pub(crate) fn take_format(
    properties: &mut HashMap<String, String>,
) -> Result<Option<FormatVersion>> {
    match properties.remove("format-version").as_deref() {
        None => Ok(None),
        Some("1") => Ok(Some(FormatVersion::V1)),
        Some("2") => Ok(Some(FormatVersion::V2)),
        Some("3") => Ok(Some(FormatVersion::V3)),
        Some(other) => Err(Error::Unsupported(format!(
            "writing a table of Iceberg format version {other}"
        ))),
    }
}

/// The only value of an array as the default of a field, or `None` if it is NULL.
pub(crate) fn default_for(
    field: &NestedField,
    value: &ArrayRef,
    format: FormatVersion,
) -> Result<Option<Literal>> {
    use {PrimitiveLiteral as L, PrimitiveType as T};
    let name = &field.name;
    if value.logical_null_count() > 0 {
        return Ok(None);
    }
    if format < FormatVersion::V3 {
        return Err(invalid!("the DEFAULT of {name} {ADVICE}"));
    }
    let Type::Primitive(of_type) = &*field.field_type else {
        return Err(Error::Unsupported(format!(
            "a DEFAULT for {name}, which is a struct, a list or a map,"
        )));
    };
    let strict = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    let value = cast_with_options(value, &arrow_type(of_type)?, &strict)?;
    let value = values::from_array(of_type, &value, 0)?;
    let is_in_range = match (of_type, &value) {
        (T::Date, Some(L::Int(day))) => DAYS.contains(&i64::from(*day)),
        (T::Timestamp | T::Timestamptz, Some(L::Long(time))) => {
            DAYS.contains(&time.div_euclid(86_400_000_000))
        }
        _ => true,
    };
    // JSON has no NaN, for one.
    let comes_back = |value: &Literal| {
        let json = value.clone().try_into_json(&field.field_type);
        let back = json.and_then(|json| Literal::try_from_json(json, &field.field_type));
        back.is_ok_and(|back| back.as_ref() == Some(value))
    };
    let value = value
        .map(Literal::Primitive)
        .filter(|value| is_in_range && comes_back(value));
    value
        .map(Some)
        .ok_or_else(|| invalid!("Iceberg's metadata cannot hold this DEFAULT of {name}"))
}

/// Fails if a format does not allow one of these columns.
pub(crate) fn check_columns(schema: &Schema, format: FormatVersion) -> Result<()> {
    if format >= FormatVersion::V3 {
        let reserved = [row_id_field(), last_updated_sequence_number_field()];
        return match reserved
            .iter()
            .find_map(|own| schema.field_by_name_case_insensitive(&own.name))
        {
            Some(column) => Err(invalid!(
                "format 3 reserves the name {}; rename that column",
                column.name
            )),
            None => Ok(()),
        };
    }
    let mut fields = schema.field_id_to_fields().values();
    let is_nanos = |of: &Type| {
        matches!(
            of,
            Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs)
        )
    };
    match fields.find(|field| is_nanos(&field.field_type)) {
        Some(field) => Err(invalid!("the nanosecond timestamp {} {ADVICE}", field.name)),
        None => Ok(()),
    }
}

impl Table {
    /// Whether its rows have ids, as in format 3.
    pub fn has_lineage(&self) -> bool {
        match self.metadata.format_version() {
            FormatVersion::V1 | FormatVersion::V2 => false,
            FormatVersion::V3 => true,
        }
    }
}
