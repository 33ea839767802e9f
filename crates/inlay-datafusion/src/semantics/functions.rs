//! Calls of DataFusion's scalar functions that it would answer wrongly.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Expr, ExprSchemable};

use super::kernel::{FIRST, Kernel, as_first, map_values};
use super::lists::literal;
use super::risk::Risk;
use crate::Result;
use crate::error::unsupported;

/// The same lists, with no elements under those that are NULL.
pub(super) const EMPTY_WHERE_NULL: Kernel = Kernel {
    name: "empty_where_null",
    field: as_first,
    invoke: |call| map_values(&call.args[0], empty_where_null),
    is_strict: true,
    risk: Risk::None,
};

fn empty_where_null(lists: &ArrayRef) -> Result<ArrayRef> {
    let Some(nulls) = lists.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return Ok(Arc::clone(lists));
    };
    let places = UInt32Array::new((0..).take(lists.len()).collect(), Some(nulls.clone()));
    Ok(take(lists, &places, None)?)
}

/// Rewrites a call whose arguments are coerced.
pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let mut changed = false;
    match call.func.name() {
        // It reads them from the first row of each batch (datafusion#24132).
        "array_sort" if call.args.iter().skip(1).any(Expr::any_column_refs) => {
            return unsupported("an order for array_sort that is not a constant");
        }
        // Once the list is seen to be constant it becomes an IN, which differs for NULL (datafusion#24246).
        "array_has" if !is_plain_list(&call.args[0]) => {
            call.args[0] = FIRST.call(call.args.clone());
            changed = true;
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

/// Whether it is a constant list that has elements, and no NULL among them.
fn is_plain_list(list: &Expr) -> bool {
    match list {
        Expr::Cast(cast) => is_plain_list(&cast.expr),
        Expr::ScalarFunction(call) if call.name() == "make_array" => {
            let is_value = |item| literal(item).is_some_and(|value| !value.is_null());
            !call.args.is_empty() && call.args.iter().all(is_value)
        }
        Expr::Literal(ScalarValue::List(one), _) => {
            !one.values().is_empty() && one.values().logical_null_count() == 0
        }
        _ => false,
    }
}
