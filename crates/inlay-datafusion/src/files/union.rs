//! The columns of several files that carry their types.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};
use datafusion::logical_expr::type_coercion::binary::binary_numeric_coercion;

use super::input::Input;
use crate::Result;
use crate::plan::create::optional;
use crate::semantics::types::sql_type;

/// Unites them by name. Each is optional, and of a type that holds its values in every file.
pub(super) fn united<'a>(
    files: impl IntoIterator<Item = (&'a Input, &'a Schema)>,
) -> Result<Schema> {
    let mut all = Fields::empty();
    for (file, schema) in files {
        let own = schema
            .fields()
            .iter()
            .map(|field| optional(field))
            .collect();
        all = both(&all, &own).map_err(|cause| file.failure(cause))?;
    }
    Ok(Schema::new(all))
}

fn both(earlier: &Fields, own: &Fields) -> Result<Fields, String> {
    let mut all = earlier.to_vec();
    for field in own {
        match earlier.find(field.name()) {
            Some((place, known)) => all[place] = Arc::new(wider(known, field)?),
            None => all.push(field.clone()),
        }
    }
    Ok(all.into())
}

fn wider(earlier: &Field, own: &Field) -> Result<Field, String> {
    use DataType::{Float64, List, Null, Struct, Timestamp, Utf8View};
    let found = match (earlier.data_type(), own.data_type()) {
        (Null, _) => return Ok(own.clone()),
        (a, b) if a == b || b.is_null() => Some(a.clone()),
        (Struct(a), Struct(b)) => Some(Struct(both(a, b)?)),
        (List(a), List(b)) => Some(List(Arc::new(wider(a, b)?))),
        (Timestamp(a, zone), Timestamp(b, other)) if zone.is_some() == other.is_some() => {
            // Nanoseconds end in 2262, which the other file's values may not.
            let unit = if a == b {
                *a
            } else {
                *a.max(b).min(&TimeUnit::Microsecond)
            };
            Some(Timestamp(unit, zone.clone()))
        }
        (a, b) if a.is_string() && b.is_string() => Some(Utf8View),
        (a, b) if !a.is_numeric() || !b.is_numeric() => None,
        (a, b) if a.is_floating() || b.is_floating() => Some(Float64),
        (a, b) => binary_numeric_coercion(a, b),
    };
    let found = found.ok_or_else(|| {
        format!(
            "{} is {} here, but {} in an earlier file; read them apart",
            own.name(),
            sql_type(own),
            sql_type(earlier)
        )
    })?;
    Ok(earlier.clone().with_data_type(found))
}
