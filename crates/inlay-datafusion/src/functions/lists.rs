//! Lists and maps. Positions count from 1, as in `list[1]`.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::functions::string::expr_fn::contains;
use datafusion::functions::unicode::expr_fn::character_length;
use datafusion::functions_nested::expr_fn::{
    array_compact, array_distinct, array_element, array_has, array_length, array_min, array_sort,
    cardinality, gen_series, make_array, map_extract, map_keys,
};
use datafusion::functions_nested::map::map_udf;
use datafusion::logical_expr::{Expr, ScalarUDF, cast, lit, when};
use datafusion_spark::function::{array, map};

use crate::Result;
use crate::semantics::expansion::{Call, Definition, define};

pub(super) static DEFINITIONS: &[Definition] = &[
    define(
        "len size array_size",
        "value",
        "The number of elements in a list or a map, or of characters in a text.",
        |call| {
            let count = match call.type_of(0) {
                DataType::Map(..) => cardinality(call.any(0)),
                of if of.is_list() => array_length(call.any(0)),
                _ => {
                    let wanted = "a string, a list or a map";
                    character_length(call.typed(0, wanted, DataType::is_string, DataType::Utf8)?)
                }
            };
            Ok(cast(count, DataType::Int64))
        },
    ),
    define(
        "array array_construct list_value",
        "value, ...",
        "A list of the values.",
        |call| Ok(make_array(call.args.to_vec())),
    ),
    define(
        "element_at map_extract",
        "collection, key",
        "The element of a list at a position, as list[key]. For a map, a list that holds the value of the key.",
        |call| match call.type_of(0) {
            DataType::Map(..) => Ok(map_extract(call.any(0), call.any(1))),
            _ => element(call),
        },
    ),
    define(
        "try_element_at",
        "collection, key",
        "The element of a list at a position, or the value of a key in a map, or NULL.",
        |call| match call.type_of(0) {
            DataType::Map(..) => Ok(array_element(
                map_extract(call.any(0), call.any(1)),
                lit(1i64),
            )),
            _ => element(call),
        },
    ),
    define(
        "contains",
        "collection, value",
        "Whether a list has the element, or a text has the part.",
        |call| match call.type_of(0).is_list() {
            true => Ok(array_has(call.any(0), call.any(1))),
            false => Ok(contains(call.any(0), call.any(1))),
        },
    ),
    define(
        "slice",
        "list, start, length",
        "So many elements from a position on. A negative position counts from the end.",
        |call| {
            // Spark's function adds the two without a check.
            let small = |place| Result::<_>::Ok(cast(call.integer(place)?, DataType::Int32));
            Ok(array::slice().call(vec![list(call)?, small(1)?, small(2)?]))
        },
    ),
    define(
        "sort_array",
        "list [, is_ascending]",
        "The list in order, with NULL as the least.",
        |call| match call.args.get(1).map(Expr::as_literal) {
            None | Some(Some(ScalarValue::Boolean(Some(true)))) => sorted(call, "ASC", "FIRST"),
            Some(Some(ScalarValue::Boolean(Some(false)))) => sorted(call, "DESC", "LAST"),
            Some(_) => call.refuse(1, "must be true or false"),
        },
    ),
    define(
        "list_reverse_sort array_reverse_sort",
        "list",
        "The list in descending order, with NULL last.",
        |call| sorted(call, "DESC", "LAST"),
    ),
    define("list_min", "list", "The least element.", |call| {
        Ok(array_min(list(call)?))
    }),
    define(
        "list_count",
        "list",
        "The number of elements that are not NULL.",
        |call| Ok(count_of_values(list(call)?)),
    ),
    define(
        "list_unique array_unique",
        "list",
        "The number of different elements that are not NULL.",
        |call| Ok(count_of_values(array_distinct(list(call)?))),
    ),
    define(
        "sequence",
        "first, last [, step]",
        "A list of the integers, dates or timestamps from the first to the last. The default step is 1 or a day, up or down.",
        sequence,
    ),
    define(
        "map_from_arrays",
        "keys, values",
        "A map of two lists.",
        |call| Ok(map_udf().call(vec![list(call)?, call.any(1)])),
    ),
    define(
        "map_from_entries",
        "list",
        "A map of a list of structs, each with a key and a value.",
        |call| Ok(map::map_from_entries().call(vec![list(call)?])),
    ),
    define(
        "map_contains_key map_contains",
        "map, key",
        "Whether the map has the key.",
        |call| Ok(array_has(map_keys(call.any(0)), call.any(1))),
    ),
];

/// The functions of `datafusion-spark` that the definitions call.
pub(super) fn from_spark() -> [Arc<ScalarUDF>; 2] {
    [array::slice(), map::map_from_entries()]
}

/// The first argument.
fn list(call: &Call<'_>) -> Result<Expr> {
    let of_null = DataType::List(Arc::new(Field::new_list_field(DataType::Int64, true)));
    let list = call.typed(0, "a list", DataType::is_list, of_null)?;
    Ok(match call.type_of(0) {
        DataType::LargeList(element) => cast(list, DataType::List(element.clone())),
        _ => list,
    })
}

fn element(call: &Call<'_>) -> Result<Expr> {
    Ok(array_element(list(call)?, call.integer(1)?))
}

fn sorted(call: &Call<'_>, order: &str, nulls: &str) -> Result<Expr> {
    Ok(array_sort(
        list(call)?,
        lit(order),
        lit(format!("NULLS {nulls}")),
    ))
}

fn count_of_values(list: Expr) -> Expr {
    cast(array_length(array_compact(list)), DataType::Int64)
}

fn sequence(call: &Call<'_>) -> Result<Expr> {
    if call.has(2) {
        return Ok(gen_series(call.any(0), call.any(1), call.any(2)));
    }
    let step = |sign: i32| match call.type_of(0).is_temporal() {
        true => lit(ScalarValue::new_interval_mdn(0, sign, 0)),
        false => lit(i64::from(sign)),
    };
    let (first, last) = (call.repeated(0)?, call.repeated(1)?);
    let step = when(first.clone().gt(last.clone()), step(-1)).otherwise(step(1))?;
    Ok(gen_series(first, last, step))
}
