//! The keys by which DataFusion cannot sort.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions::math;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, LogicalPlan, Operator, ident, lit,
};
use itertools::Itertools;

use super::Rewritten;
use crate::semantics::kernel::{Kernel, map_values};
use crate::semantics::risk::Risk;
use crate::semantics::trees::any_part;
use crate::semantics::{map_named, with_columns_below};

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
///
/// A top k drops rows by comparing them with its worst so far. Within a list or a struct that
/// comparison puts NULL first, whatever the sort does (datafusion#25999).
pub(in crate::semantics) fn with_flat_keys(mut node: LogicalPlan) -> Rewritten {
    let mut changed = false;
    if let LogicalPlan::Sort(sort) = &mut node
        && sort.fetch.is_some()
    {
        for key in &mut sort.expr {
            if key.expr.get_type(sort.input.schema())?.is_nested() {
                let value = std::mem::take(&mut key.expr);
                let bytes = SORT_KEY.call([value, lit(!key.asc), lit(key.nulls_first)]);
                *key = bytes.sort(true, false);
                changed = true;
            }
        }
    }
    Ok(Transformed::new_transformed(node, changed))
}

/// Makes a column of each key such as `abs(x) < 3`.
///
/// DataFusion fails to work out the range of such a key, and then denies that rows are sorted by it.
pub(in crate::semantics) fn with_known_order(node: LogicalPlan) -> Rewritten {
    let calls = match &node {
        LogicalPlan::Window(window) => &window.window_expr[..],
        LogicalPlan::Aggregate(groups) => &groups.aggr_expr[..],
        _ => &[],
    };
    let mut all: Vec<_> = calls.iter().flat_map(keys_of).collect();
    if let LogicalPlan::Sort(sort) = &node {
        all.extend(sort.expr.iter().map(|key| &key.expr));
    }
    let unknown = all
        .into_iter()
        .filter(|key| any_part(*key, has_unknown_range));
    let keys: Vec<_> = unknown.unique().cloned().collect();
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let name = |place| format!("__inlay_key_{place}");
    let as_column = |part: Expr| {
        Ok(match keys.iter().position(|key| *key == part) {
            Some(place) => Transformed::yes(ident(name(place))),
            None => Transformed::no(part),
        })
    };
    let node = map_named(node, |expr| expr.transform_down(as_column))?.data;
    let columns = keys.into_iter().enumerate();
    let columns = columns.map(|(place, key)| key.alias(name(place)));
    with_columns_below(node, columns.collect()).map(Transformed::yes)
}

fn keys_of(call: &Expr) -> Vec<&Expr> {
    let (order, partition) = match call {
        Expr::Alias(alias) => return keys_of(&alias.expr),
        Expr::WindowFunction(call) => (&call.params.order_by, &call.params.partition_by[..]),
        Expr::AggregateFunction(call) => (&call.params.order_by, &[][..]),
        _ => return Vec::new(),
    };
    order.iter().map(|key| &key.expr).chain(partition).collect()
}

fn has_unknown_range(part: &Expr) -> bool {
    use Operator::{And, Gt, GtEq, Lt, LtEq, Minus, Or, Plus};
    let is_plain = |operand: &Expr| matches!(operand, Expr::Column(_) | Expr::Literal(..));
    match part {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: And | Gt | GtEq | Lt | LtEq | Minus | Or | Plus,
            right,
        }) => !is_plain(left) || !is_plain(right),
        Expr::Negative(operand) => !is_plain(operand),
        Expr::ScalarFunction(call) => {
            !call.args.iter().all(is_plain)
                && math::functions().iter().any(|of| of.name() == call.name())
        }
        _ => false,
    }
}
