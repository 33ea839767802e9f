//! A top k drops rows by comparing them with its worst so far. Within a list or a struct that
//! comparison puts NULL first, whatever the sort does (datafusion#25999).

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{ColumnarValue, ExprSchemable, LogicalPlan, lit};

use super::Rewritten;
use crate::semantics::kernel::{Kernel, map_values};
use crate::semantics::risk::Risk;

/// Bytes that ascend as the first argument does, given whether that descends and has NULL first.
pub(in crate::semantics) const SORT_KEY: Kernel = Kernel {
    name: "sort_key",
    field: |_| Ok(Arc::new(Field::new("", DataType::Binary, false))),
    invoke: |call| {
        let is_set = |place| {
            matches!(
                call.args[place],
                ColumnarValue::Scalar(ScalarValue::Boolean(Some(true)))
            )
        };
        let options = SortOptions::new(is_set(1), is_set(2));
        map_values(&call.args[0], |values| {
            let field = SortField::new_with_options(values.data_type().clone(), options);
            let rows =
                RowConverter::new(vec![field])?.convert_columns(std::slice::from_ref(values))?;
            Ok(Arc::new(rows.try_into_binary()?))
        })
    },
    is_strict: false,
    risk: Risk::None,
};

/// Sorts by such bytes in place of a nested key.
pub(in crate::semantics) fn with_flat_keys(mut node: LogicalPlan) -> Rewritten {
    let mut changed = false;
    if let LogicalPlan::Sort(sort) = &mut node
        && sort.fetch.is_some()
    {
        for key in &mut sort.expr {
            if key.expr.get_type(sort.input.schema())?.is_nested() {
                let value = std::mem::take(&mut key.expr);
                *key = SORT_KEY
                    .call([value, lit(!key.asc), lit(key.nulls_first)])
                    .sort(true, false);
                changed = true;
            }
        }
    }
    Ok(Transformed::new_transformed(node, changed))
}
