//! Calls of DataFusion's scalar functions that it would answer wrongly.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, ExprSchemable, when};

use super::kernel::{Kernel, as_first, map_values};
use crate::Result;
use crate::error::unsupported;

/// The same lists, with no elements under those that are NULL.
pub(super) const EMPTY_WHERE_NULL: Kernel = Kernel {
    name: "empty_where_null",
    field: as_first,
    invoke: |call| map_values(&call.args[0], empty_where_null),
    is_strict: true,
};

fn empty_where_null(lists: &ArrayRef) -> Result<ArrayRef> {
    let Some(nulls) = lists.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Arc::clone(lists));
    };
    let places = UInt32Array::new((0..).take(lists.len()).collect(), Some(nulls.clone()));
    Ok(take(lists, &places, None)?)
}

/// `nvl` knows few types, and makes a DOUBLE of a decimal and text of a date (datafusion#25964).
pub(super) fn before_coercion(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else {
        return Ok(Transformed::no(expr));
    };
    // Only `nvl` makes text of a number that meets text.
    let mixes_kinds = |values: &[Expr]| {
        let types: Vec<_> = values
            .iter()
            .filter_map(|value| value.get_type(schema).ok())
            .collect();
        let has = |kind: fn(&DataType) -> bool| types.iter().any(kind);
        let kinds = [
            DataType::is_string,
            DataType::is_numeric,
            |of: &DataType| *of == DataType::Boolean,
        ];
        kinds.into_iter().filter(|kind| has(*kind)).count() > 1
    };
    Ok(match (call.name(), &call.args[..]) {
        ("nvl", values @ [_, _]) if !mixes_kinds(values) => {
            Transformed::yes(coalesce(values.to_vec()))
        }
        ("nvl2", [test, values @ ..])
            if let [there, absent] = values
                && !mixes_kinds(values) =>
        {
            Transformed::yes(
                when(test.clone().is_not_null(), there.clone()).otherwise(absent.clone())?,
            )
        }
        _ => Transformed::no(expr),
    })
}

pub(super) fn after_coercion(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let mut changed = false;
    match call.func.name() {
        // It reads them from the first row of each batch (datafusion#24132).
        "array_sort" if call.args.iter().skip(1).any(Expr::any_column_refs) => {
            return unsupported("an order for array_sort that is not a constant");
        }
        // They copy what lies under a NULL list (datafusion#25229).
        "array_append" | "array_prepend" | "array_repeat" => {
            for list in call.args.iter_mut().filter(|list| list.any_column_refs()) {
                if matches!(
                    list.get_type(schema),
                    Ok(DataType::List(_) | DataType::LargeList(_))
                ) {
                    *list = EMPTY_WHERE_NULL.call([std::mem::take(list)]);
                    changed = true;
                }
            }
        }
        _ => {}
    }
    Ok(Transformed::new_transformed(expr, changed))
}
