//! The kernels that find values in JSON. Each but [`VALID`] takes a text and a path.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringBuilder,
    StringViewBuilder,
};
use datafusion::arrow::datatypes::{DataType, Int64Type};

use super::path::Path;
use super::text::Json;
use crate::Result;
use crate::functions::{text_field, texts, texts_field};
use crate::semantics::kernel::{Kernel, nullable, on_arrays};
use crate::semantics::time::cast;

/// What becomes of a text that is not JSON.
#[derive(Clone, Copy, PartialEq)]
enum Malformed {
    Fails,
    IsNull,
}

/// A string about one value.
type Describe = for<'a> fn(Json<'a>) -> Result<Option<Cow<'a, str>>>;

pub(super) const JSON: Kernel = Kernel::of_conversion("json_extract", text_field, |call| {
    on_arrays(&call, |args| first(args, Malformed::Fails, as_json))
});

pub(super) const TEXT: Kernel = Kernel::of_conversion("json_extract_string", text_field, |call| {
    on_arrays(&call, |args| {
        first(args, Malformed::Fails, |value| value.text())
    })
});

pub(super) const TYPE: Kernel = Kernel::of_conversion("json_type", text_field, |call| {
    on_arrays(&call, |args| first(args, Malformed::Fails, type_name))
});

pub(super) const LENIENT_JSON: Kernel = Kernel::of_call("try_json_extract", text_field, |call| {
    on_arrays(&call, |args| first(args, Malformed::IsNull, as_json))
});

pub(super) const LENIENT_TEXT: Kernel = Kernel::of_call("get_json_object", text_field, |call| {
    on_arrays(&call, |args| {
        first(args, Malformed::IsNull, |value| value.text())
    })
});

pub(super) const LENIENT_SCALAR: Kernel = Kernel::of_call("json_value", text_field, |call| {
    on_arrays(&call, |args| first(args, Malformed::IsNull, scalar_text))
});

pub(super) const ALL_JSON: Kernel =
    Kernel::of_conversion("json_extract_all", texts_field, |call| {
        on_arrays(&call, |args| all(args, as_json))
    });

pub(super) const ALL_TEXTS: Kernel =
    Kernel::of_conversion("json_extract_all_strings", texts_field, |call| {
        on_arrays(&call, |args| all(args, |value| value.text()))
    });

pub(super) const KEYS: Kernel =
    Kernel::of_conversion("json_keys", texts_field, |call| on_arrays(&call, keys));

pub(super) const ARRAY_LENGTH: Kernel = Kernel::of_conversion(
    "json_array_length",
    |_| nullable(DataType::Int64),
    |call| on_arrays(&call, array_length),
);

pub(super) const EXISTS: Kernel = Kernel::of_conversion(
    "json_exists",
    |_| nullable(DataType::Boolean),
    |call| on_arrays(&call, exists),
);

pub(super) const VALID: Kernel = Kernel::of_call(
    "json_valid",
    |_| nullable(DataType::Boolean),
    |call| {
        on_arrays(&call, |args| {
            let is_valid = |text: &str| Json::parse(text).is_ok();
            Ok(Arc::new(BooleanArray::from_unary(
                &texts(&args[0])?,
                is_valid,
            )))
        })
    },
);

fn as_json(value: Json<'_>) -> Result<Option<Cow<'_, str>>> {
    Ok(Some(value.compact()))
}

fn scalar_text(value: Json<'_>) -> Result<Option<Cow<'_, str>>> {
    Ok((value.is_scalar().then(|| value.text()).transpose()?).flatten())
}

fn type_name(value: Json<'_>) -> Result<Option<Cow<'_, str>>> {
    let name = match value.kind() {
        b'{' => "OBJECT",
        b'[' => "ARRAY",
        b'"' => "VARCHAR",
        b't' | b'f' => "BOOLEAN",
        b'n' => "NULL",
        _ if value.compact().parse::<u64>().is_ok() => "UBIGINT",
        _ if value.compact().parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    };
    Ok(Some(name.into()))
}

/// Calls `each` for every row, with what its path leads to, or with `None` for NULL. If it fails
/// where a malformed text is NULL, it is called for that row again, with `None`.
fn follow(
    args: &[ArrayRef],
    malformed: Malformed,
    takes_star: bool,
    mut each: impl FnMut(Option<&[Json<'_>]>) -> Result<()>,
) -> Result<()> {
    let (wholes, paths) = (texts(&args[0])?, texts(&args[1])?);
    let positions = (args[1].data_type().is_integer()).then(|| cast(&args[1], &DataType::Int64));
    let positions = positions.transpose()?;
    let (mut latest, mut path, mut found) = (None, Path::default(), Vec::new());
    for (row, whole) in wholes.iter().enumerate() {
        let Some(whole) = whole.filter(|_| paths.is_valid(row)) else {
            each(None)?;
            continue;
        };
        let written = paths.value(row);
        if latest.replace(written) != Some(written) {
            path = match &positions {
                Some(all) => Path::of_position(all.as_primitive::<Int64Type>().value(row)),
                None if takes_star => Path::parse(written)?,
                None => Path::parse(written)?.single(written)?,
            };
        }
        let followed = path.follow(whole, &mut found);
        match followed.and_then(|()| each(Some(&found))) {
            Err(_) if malformed == Malformed::IsNull => each(None)?,
            other => other?,
        }
    }
    Ok(())
}

fn only<'a>(found: Option<&[Json<'a>]>) -> Option<Json<'a>> {
    found?.first().copied()
}

fn first(args: &[ArrayRef], malformed: Malformed, describe: Describe) -> Result<ArrayRef> {
    let mut results = StringViewBuilder::new();
    follow(args, malformed, false, |found| {
        results.append_option(only(found).map(describe).transpose()?.flatten());
        Ok(())
    })?;
    Ok(Arc::new(results.finish()))
}

fn all(args: &[ArrayRef], describe: Describe) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    follow(args, Malformed::Fails, true, |found| {
        for &value in found.unwrap_or_default() {
            lists.values().append_option(describe(value)?);
        }
        lists.append(found.is_some());
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

fn keys(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(StringBuilder::new());
    follow(args, Malformed::Fails, false, |found| {
        let members = only(found).map(Json::members).transpose()?.flatten();
        lists.append_option(members.map(|all| all.into_iter().map(|(key, _)| Some(key))));
        Ok(())
    })?;
    Ok(Arc::new(lists.finish()))
}

fn array_length(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut lengths = Vec::new();
    follow(args, Malformed::Fails, false, |found| {
        let elements = only(found).map(Json::elements).transpose()?.flatten();
        lengths.push(elements.map(|all| all.len() as i64));
        Ok(())
    })?;
    Ok(Arc::new(Int64Array::from(lengths)))
}

fn exists(args: &[ArrayRef]) -> Result<ArrayRef> {
    let mut answers = Vec::new();
    follow(args, Malformed::Fails, false, |found| {
        answers.push(found.map(|found| !found.is_empty()));
        Ok(())
    })?;
    Ok(Arc::new(BooleanArray::from(answers)))
}
