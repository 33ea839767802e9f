//! JSON, which is kept as text.
//!
//! - [`text`]: looks into a text without building its values, so numbers keep their digits.
//! - [`path`]: the way to a value within a text.
//! - [`extract`]: the kernels that find and describe values.
//! - [`typed`]: the kernel of `from_json`.
//! - [`print`]: `to_json`, `json_object` and `json_array`.

mod extract;
mod path;
mod print;
mod text;
mod typed;

use datafusion::common::{internal_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, lit};

use self::extract::{
    ALL_JSON, ALL_TEXTS, ARRAY_LENGTH, EXISTS, JSON, KEYS, LENIENT_JSON, LENIENT_SCALAR,
    LENIENT_TEXT, TEXT, TYPE, VALID,
};
use self::path::Path;
pub(super) use self::print::PRINT;
use self::print::{ARRAY, OBJECT};
use crate::Result;
use crate::semantics::expansion::{Call, Definition, define};
use crate::semantics::kernel::{Kernel, OPAQUE};

pub(super) static DEFINITIONS: &[Definition] = &[
    define(
        "json_extract json_query",
        "json, path",
        "The value at the path, as JSON. It is also written json -> path.",
        |call| one_or_all(call, JSON, ALL_JSON),
    ),
    define(
        "json_extract_string",
        "json, path",
        "The value at the path, as text: a string loses its quotes, and null is NULL. It is also written json ->> path.",
        |call| one_or_all(call, TEXT, ALL_TEXTS),
    ),
    define(
        "json_extract_path_text",
        "json, key, ...",
        "As ->>, for each key in turn.",
        |call| {
            let last = call.args.len() - 1;
            (1..=last).try_fold(call.text(0)?, |json, place| {
                let kernel = if place == last { TEXT } else { JSON };
                Ok(kernel.call([json, path(call, place)?]))
            })
        },
    ),
    define(
        "get_json_object",
        "json, path",
        "As ->>, but NULL if the text is not JSON.",
        |call| at_path(call, LENIENT_TEXT),
    ),
    define(
        "json_extract_scalar json_value",
        "json, path",
        "As get_json_object, but NULL for an object or an array.",
        |call| at_path(call, LENIENT_SCALAR),
    ),
    define(
        "json_exists",
        "json, path",
        "Whether there is a value at the path.",
        |call| at_path(call, EXISTS),
    ),
    define("json_valid", "text", "Whether the text is JSON.", |call| {
        Ok(VALID.call([call.text(0)?]))
    }),
    define(
        "json_type",
        "json [, path]",
        "OBJECT, ARRAY, VARCHAR, BIGINT, UBIGINT, DOUBLE, BOOLEAN or NULL, as DuckDB names them.",
        |call| at_path(call, TYPE),
    ),
    define(
        "json_array_length",
        "json [, path]",
        "The number of elements of an array, or NULL for any other value.",
        |call| at_path(call, ARRAY_LENGTH),
    ),
    define(
        "json_keys json_object_keys",
        "json [, path]",
        "The keys of an object as a list, or NULL for any other value.",
        |call| at_path(call, KEYS),
    ),
    define(
        "json parse_json json_parse",
        "value",
        "A text that is JSON, without its blanks, or any other value as JSON. It is also written CAST(value AS JSON).",
        |call| match call.type_of(0).is_string() {
            true => at_path(call, JSON),
            false => Ok(as_json(call, 0)),
        },
    ),
    define(
        "try_parse_json",
        "text",
        "As json, but NULL if the text is not JSON.",
        |call| at_path(call, LENIENT_JSON),
    ),
    define(
        "from_json json_transform",
        "json, type",
        "The value in a type such as 'ARRAY<INT>' or 'id INT, name STRING'. What does not fit is an error.",
        |call| Ok(typed::READ.call([call.text(0)?, typed::null_of(call.constant(1)?)?])),
    ),
    define(
        "to_json",
        "value",
        "The value as JSON, as COPY TO writes it.",
        |call| Ok(as_json(call, 0)),
    ),
    define(
        "json_format",
        "json",
        "The text of JSON, as a plain string.",
        |call| Ok(OPAQUE.call([at_path(call, JSON)?])),
    ),
    define(
        "json_object json_build_object",
        "[key, value, ...]",
        "A JSON object of the keys and values.",
        |call| {
            if call.args.len() % 2 == 1 {
                return plan_err!("{} needs a value after each key", call.name);
            }
            let parts = (0..call.args.len()).map(|place| match place % 2 {
                0 => call.text(place),
                _ => Ok(as_json(call, place)),
            });
            Ok(enclosed(OBJECT, parts.collect::<Result<_>>()?, "{}"))
        },
    ),
    define(
        "json_array json_build_array",
        "[value, ...]",
        "A JSON array of the values.",
        |call| {
            let parts = (0..call.args.len()).map(|place| as_json(call, place));
            Ok(enclosed(ARRAY, parts.collect(), "[]"))
        },
    ),
];

pub(super) static KERNELS: &[Kernel] = &[
    ALL_JSON,
    ALL_TEXTS,
    ARRAY,
    ARRAY_LENGTH,
    EXISTS,
    JSON,
    KEYS,
    LENIENT_JSON,
    LENIENT_SCALAR,
    LENIENT_TEXT,
    OBJECT,
    PRINT,
    TEXT,
    TYPE,
    VALID,
    typed::READ,
];

/// A call of one of the definitions, whatever else a session knows by that name.
pub(super) fn call(name: &str, json: Expr, path: Expr) -> Result<Expr> {
    let mut functions = DEFINITIONS.iter().flat_map(Definition::functions);
    let found = functions.find(|function| function.name() == name);
    let function = found.ok_or_else(|| internal_datafusion_err!("{name} is not defined"))?;
    Ok(function.call(vec![json, path]))
}

/// An argument that is a path or a position. If it is left out, it leads to the whole value.
fn path(call: &Call<'_>, place: usize) -> Result<Expr> {
    if !call.has(place) {
        return Ok(lit("$"));
    }
    if let Some(path) = call.literal(place) {
        Path::parse(path)?.single(path)?;
    }
    match call.type_of(place).is_integer() {
        true => call.integer(place),
        false => call.text(place),
    }
}

fn at_path(call: &Call<'_>, kernel: Kernel) -> Result<Expr> {
    Ok(kernel.call([call.text(0)?, path(call, 1)?]))
}

/// A constant path with `*` gives a list.
fn one_or_all(call: &Call<'_>, one: Kernel, all: Kernel) -> Result<Expr> {
    match call.literal(1).map(Path::parse).transpose()? {
        Some(path) if path.has_star() => Ok(all.call([call.text(0)?, call.any(1)])),
        _ => at_path(call, one),
    }
}

/// A string is JSON already if it comes straight from a function that gives JSON.
fn as_json(call: &Call<'_>, place: usize) -> Expr {
    let gives_json = |kernel: &Kernel| kernel.arguments_in(&call.args[place]).is_some();
    match [ARRAY, JSON, LENIENT_JSON, OBJECT, PRINT]
        .iter()
        .any(gives_json)
    {
        true => call.any(place),
        false => PRINT.call([call.any(place)]),
    }
}

fn enclosed(kernel: Kernel, parts: Vec<Expr>, empty: &str) -> Expr {
    match parts.is_empty() {
        true => JSON.call([lit(empty), lit("$")]),
        false => kernel.call(parts),
    }
}
