//! `from_json`: JSON as values of a type.
//!
//! Keys are matched to fields, and values are converted, as they are for a column of a table.
//! Nothing is guessed from other rows, as the loader would for the order of day and month.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, ListArray, MapArray, StringViewArray, StructArray};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::{
    ScalarValue, exec_datafusion_err, internal_err, plan_datafusion_err, plan_err,
};
use datafusion::logical_expr::Expr;
use itertools::Itertools;

use super::text::Json;
use crate::functions::texts;
use crate::semantics::convert::convert_in;
use crate::semantics::kernel::{Kernel, map_values};
use crate::semantics::time::Zone;
use crate::semantics::types::{column_type, sql_type};
use crate::syntax::{columns_in, quoted};
use crate::{Result, error_message};

/// `(text, a NULL of the type)`
pub(super) const READ: Kernel = Kernel::of_conversion(
    "from_json",
    |arguments| Ok(arguments[1].clone()),
    |call| {
        let zone = Zone::of_session(&call.config_options)?;
        map_values(&call.args[0], |wholes| {
            let wholes = texts(wholes)?;
            let values = wholes
                .iter()
                .map(|whole| whole.map(Json::parse).transpose());
            build(
                &values.collect::<Result<Vec<_>>>()?,
                &call.return_field,
                zone.as_ref(),
            )
        })
    },
);

/// The deepest type that may be written as JSON.
const MOST_LEVELS: usize = 50;

/// A NULL of a type that is written as in SQL, as a list of columns, or as DuckDB's JSON.
pub(super) fn null_of(written: &str) -> Result<Expr> {
    let field = match Json::parse(written) {
        Ok(structure) => type_named(&spelled(structure, 0)?)?,
        Err(_) => type_named(written).or_else(|_| type_named(&format!("STRUCT<{written}>")))?,
    };
    let null = ScalarValue::try_from(field.data_type())?;
    Ok(Expr::Literal(null, Some(FieldMetadata::from(&field))))
}

fn type_named(written: &str) -> Result<Field> {
    let field = match columns_in(&format!("value {written}")).as_deref() {
        Ok([only]) if !only.required && only.default.is_none() => column_type(&only.data_type).ok(),
        _ => None,
    };
    field.ok_or_else(|| plan_datafusion_err!("{written} is not a type that a column can have"))
}

/// `{"a": ["INT"]}` is `STRUCT<a ARRAY<INT>>`.
fn spelled(structure: Json<'_>, depth: usize) -> Result<String> {
    if depth > MOST_LEVELS {
        return plan_err!("the type of from_json is nested too deeply");
    }
    if let Some(members) = structure.members()? {
        let field = |(name, of): (Cow<'_, str>, _)| {
            Result::<_>::Ok(format!("{} {}", quoted(&name), spelled(of, depth + 1)?))
        };
        let fields: Vec<_> = members.into_iter().map(field).try_collect()?;
        return Ok(format!("STRUCT<{} >", fields.join(", ")));
    }
    match (structure.elements()?.as_deref(), structure.text()?) {
        (Some(&[element]), _) => Ok(format!("ARRAY<{} >", spelled(element, depth + 1)?)),
        (None, Some(name)) if name.eq_ignore_ascii_case("json") => Ok("STRING".to_owned()),
        (None, Some(name)) => Ok(name.into_owned()),
        _ => Err(structure.is_not("a type")),
    }
}

/// What `open` finds in each value that is there and not null.
fn opened<'a, T>(
    values: &[Option<Json<'a>>],
    to: &Field,
    open: impl Fn(Json<'a>) -> Result<Option<Vec<T>>>,
) -> Result<(Vec<Vec<T>>, Option<NullBuffer>)> {
    let present = || (values.iter()).map(|value| value.filter(|value| !value.is_null()));
    let parts = present().map(|value| match value {
        Some(value) => {
            open(value)?.ok_or_else(|| value.is_not(&format!("a value of {}", sql_type(to))))
        }
        None => Ok(Vec::new()),
    });
    let nulls = present().map(|value| value.is_some()).collect();
    Ok((parts.collect::<Result<_>>()?, Some(nulls)))
}

fn build(values: &[Option<Json<'_>>], to: &Field, zone: Option<&Zone>) -> Result<ArrayRef> {
    Ok(match to.data_type() {
        DataType::Struct(fields) => structs(values, to, fields, zone)?,
        DataType::List(element) => {
            let (lists, nulls) = opened(values, to, Json::elements)?;
            let offsets = OffsetBuffer::from_lengths(lists.iter().map(Vec::len));
            let elements: Vec<_> = lists.into_iter().flatten().map(Some).collect();
            let elements = build(&elements, element, zone)?;
            Arc::new(ListArray::try_new(
                element.clone(),
                offsets,
                elements,
                nulls,
            )?)
        }
        DataType::Map(entries, _) => maps(values, to, entries, zone)?,
        of => {
            let texts = values.iter().map(|value| match value {
                Some(value) if of.is_integer() || of.is_decimal() => exact_text(*value),
                _ => value.map_or(Ok(None), Json::text),
            });
            converted(texts.collect::<Result<_>>()?, to, zone)?
        }
    })
}

/// A number without an exponent or a fraction of zeros, which no cast to an exact type takes.
fn exact_text(value: Json<'_>) -> Result<Option<Cow<'_, str>>> {
    let is_number = matches!(value.kind(), b'-' | b'0'..=b'9');
    Ok(value.text()?.map(|text| match text.split_once('.') {
        _ if !is_number => text,
        _ if text.contains(['e', 'E']) => {
            (text.parse::<f64>()).map_or(text, |number| number.to_string().into())
        }
        Some((whole, zeros)) if zeros.bytes().all(|digit| digit == b'0') => whole.to_owned().into(),
        _ => text,
    }))
}

fn converted(texts: StringViewArray, to: &Field, zone: Option<&Zone>) -> Result<ArrayRef> {
    let from = Field::new("", DataType::Utf8View, true);
    convert_in(zone, &(Arc::new(texts) as ArrayRef), &from, to)
}

/// A field takes the key with its name, or else one that differs in letter case. Other keys are left out.
fn structs(
    values: &[Option<Json<'_>>],
    to: &Field,
    fields: &Fields,
    zone: Option<&Zone>,
) -> Result<ArrayRef> {
    let (objects, nulls) = opened(values, to, Json::members)?;
    let column = |field: &FieldRef| {
        let name = field.name();
        let values = objects.iter().map(|members| {
            let exact = members.iter().find(|(key, _)| key == name);
            let found = exact.or_else(|| {
                members
                    .iter()
                    .find(|(key, _)| key.eq_ignore_ascii_case(name))
            });
            found.map(|(_, value)| *value)
        });
        build(&values.collect_vec(), field, zone)
            .map_err(|cause| exec_datafusion_err!("field {name}: {}", error_message(&cause)))
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    let structs = StructArray::try_new_with_length(fields.clone(), columns, nulls, values.len())?;
    Ok(Arc::new(structs))
}

/// Of two equal keys, the first counts.
fn maps(
    values: &[Option<Json<'_>>],
    to: &Field,
    entries: &FieldRef,
    zone: Option<&Zone>,
) -> Result<ArrayRef> {
    let DataType::Struct(pair) = entries.data_type() else {
        return internal_err!("a map has no entries");
    };
    let (objects, nulls) = opened(values, to, |object| {
        let members = object.members()?;
        Ok(members.map(|all| all.into_iter().unique_by(|(key, _)| key.clone()).collect()))
    })?;
    let offsets = OffsetBuffer::from_lengths(objects.iter().map(Vec::len));
    let members = || objects.iter().flatten();
    let keys = StringViewArray::from_iter_values(members().map(|(key, _)| key));
    let values = members().map(|(_, value)| Some(*value)).collect_vec();
    let sides = vec![
        converted(keys, &pair[0], zone)?,
        build(&values, &pair[1], zone)?,
    ];
    let pairs = StructArray::try_new(pair.clone(), sides, None)?;
    Ok(Arc::new(MapArray::try_new(
        entries.clone(),
        offsets,
        pairs,
        nulls,
        false,
    )?))
}
