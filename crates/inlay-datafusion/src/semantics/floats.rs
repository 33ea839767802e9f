//! In SQL, -0.0 equals 0.0, and there is one NaN, which is above every number.
//!
//! DataFusion knows the first in comparisons, joins and groups, and goes by the bits elsewhere
//! (datafusion#22490). A NaN that is computed often has its sign bit set, and then is the least.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Field, FieldRef, Float32Type, Float64Type, Int64Type,
};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, lit};

use super::kernel::{Kernel, as_first, map_values};
use super::risk::Risk;
use crate::Result;

/// The same floats, with the usual NaN for any other.
pub(super) const ONE_NAN: Kernel = Kernel {
    name: "one_nan",
    field: as_first,
    invoke: |call| map_values(&call.args[0], |floats| Ok(with_one_nan(floats.clone()))),
    is_strict: true,
    risk: Risk::None,
};

/// Floats that are equal only if their bits are.
pub(super) const CANONICAL: Kernel = Kernel {
    name: "canonical",
    field: as_first,
    invoke: |call| {
        map_values(&call.args[0], |floats| {
            Ok(with_one_nan(normalize_float_zero(floats)))
        })
    },
    is_strict: true,
    risk: Risk::None,
};

/// For each DOUBLE, an integer with the same place in the order.
pub(super) const RANK: Kernel = Kernel {
    name: "float_rank",
    field: |arguments| with_type(arguments, DataType::Int64),
    invoke: |call| {
        map_values(&call.args[0], |floats| {
            let floats = with_one_nan(floats.clone());
            let rank = |float: f64| mirrored(float.to_bits().cast_signed());
            let floats = floats.as_primitive::<Float64Type>();
            Ok(Arc::new(floats.unary::<_, Int64Type>(rank)))
        })
    },
    is_strict: true,
    risk: Risk::None,
};

/// Undoes [`RANK`].
pub(super) const FROM_RANK: Kernel = Kernel {
    name: "float_of_rank",
    field: |arguments| with_type(arguments, DataType::Float64),
    invoke: |call| {
        map_values(&call.args[0], |ranks| {
            let float = |rank: i64| f64::from_bits(mirrored(rank).cast_unsigned());
            let ranks = ranks.as_primitive::<Int64Type>();
            Ok(Arc::new(ranks.unary::<_, Float64Type>(float)))
        })
    },
    is_strict: true,
    risk: Risk::None,
};

/// The bits of negative floats run the wrong way.
fn mirrored(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn with_type(arguments: &[FieldRef], of_type: DataType) -> Result<FieldRef> {
    let is_nullable = arguments[0].is_nullable();
    Ok(Arc::new(Field::new("", of_type, is_nullable)))
}

pub(crate) fn with_one_nan(floats: ArrayRef) -> ArrayRef {
    if let Some(doubles) = floats.as_primitive_opt::<Float64Type>() {
        Arc::new(
            doubles.unary::<_, Float64Type>(|value| if value.is_nan() { f64::NAN } else { value }),
        )
    } else if let Some(singles) = floats.as_primitive_opt::<Float32Type>() {
        Arc::new(
            singles.unary::<_, Float32Type>(|value| if value.is_nan() { f32::NAN } else { value }),
        )
    } else {
        floats
    }
}

fn is_float(value: &Expr, schema: &DFSchema) -> bool {
    value.get_type(schema).is_ok_and(|of| of.is_floating())
}

/// Makes those of the values that are floats canonical, and returns whether any was not yet.
fn canonise<'a>(values: impl IntoIterator<Item = &'a mut Expr>, schema: &DFSchema) -> bool {
    let mut changed = false;
    for value in values {
        if is_float(value, schema) && CANONICAL.arguments_in(value).is_none() {
            *value = CANONICAL.call([std::mem::take(value)]);
            changed = true;
        }
    }
    changed
}

/// The keys of a sort. Two zeros are a tie, which the next key decides.
pub(super) fn in_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let changed = match &mut node {
        LogicalPlan::Sort(sort) => {
            let keys = sort.expr.iter_mut().map(|key| &mut key.expr);
            canonise(keys, sort.input.schema())
        }
        _ => false,
    };
    Ok(Transformed::new_transformed(node, changed))
}

/// The other places where DataFusion compares bits.
pub(super) fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let changed = match &mut expr {
        Expr::WindowFunction(call) => {
            let window = &mut call.params;
            let distinct = window.args.iter_mut().filter(|_| window.distinct);
            let order = window.order_by.iter_mut().map(|key| &mut key.expr);
            let keys = order.chain(&mut window.partition_by);
            canonise(distinct.chain(keys), schema)
        }
        Expr::AggregateFunction(call) if call.params.distinct => {
            let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            canonise(order.chain(&mut call.params.args), schema)
        }
        // With one key, an order can be the argument of a percentile.
        Expr::AggregateFunction(call) if call.params.order_by.len() > 1 => {
            let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
            canonise(order, schema)
        }
        Expr::Case(case) if case.expr.is_some() => {
            let whens = case.when_then_expr.iter_mut().map(|(when, _)| &mut **when);
            canonise(whens.chain(case.expr.as_deref_mut()), schema)
        }
        Expr::ScalarFunction(call) if call.name() == "nullif" => canonise(&mut call.args, schema),
        _ => false,
    };
    Ok(Transformed::new_transformed(expr, changed))
}

/// Gives a calculation of floats the usual NaN. Applied from the leaves up, it leaves one call of
/// [`ONE_NAN`] at the end of each chain of operators.
pub(super) fn in_calculation(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_settled = [ONE_NAN, CANONICAL]
        .iter()
        .any(|f| f.arguments_in(&expr).is_some());
    let is_operator = matches!(expr, Expr::BinaryExpr(_) | Expr::Negative(_));
    let is_call = matches!(&expr, Expr::ScalarFunction(call) if !call.args.is_empty() && !KEEP_VALUES.contains(&call.name()));
    if !(is_operator || is_call) || !is_float(&expr, schema) {
        return Ok(Transformed::no(expr));
    }
    let bare = expr.map_children(|operand| {
        Ok(match ONE_NAN.arguments_in(&operand) {
            Some([inner]) if is_operator || is_settled => Transformed::yes(inner.clone()),
            _ => Transformed::no(operand),
        })
    })?;
    Ok(match is_settled {
        true => bare,
        false => Transformed::yes(ONE_NAN.call([bare.data])),
    })
}

/// Functions that make no NaN of their own.
const KEEP_VALUES: [&str; 5] = ["coalesce", "convert", "get_field", "not_zero", "opaque"];

/// Mends the lists of an optimised expression, since the optimiser also makes them of `OR`.
pub(super) fn in_lists(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_up(|mut part| {
        let changed = match &mut part {
            Expr::InList(within) if is_float(&within.expr, schema) => {
                with_both_zeros(within, schema)?
            }
            _ => false,
        };
        Ok(Transformed::new_transformed(part, changed))
    })
}

/// Mends the list in which a constant is sought, before the simplifier looks it up by its bits.
pub(super) fn before_folding(within: &mut InList, schema: &DFSchema) -> bool {
    !within.expr.any_column_refs()
        && is_float(&within.expr, schema)
        && canonise(within.list.iter_mut().chain([&mut *within.expr]), schema)
}

/// A list of constants keeps its plain column, by which files are pruned.
fn with_both_zeros(within: &mut InList, schema: &DFSchema) -> Result<bool> {
    if !within.list.iter().all(|item| item.as_literal().is_some()) {
        let operands = within.list.iter_mut().chain([&mut *within.expr]);
        return Ok(canonise(operands, schema));
    }
    let of_type = within.expr.get_type(schema)?;
    let zero = |zero: f64| Result::<_>::Ok(lit(ScalarValue::from(zero).cast_to(&of_type)?));
    let (present, absent): (Vec<_>, Vec<_>) =
        ([zero(0.0)?, zero(-0.0)?].into_iter()).partition(|zero| within.list.contains(zero));
    let has_one = present.len() == 1;
    within.list.extend(absent.into_iter().filter(|_| has_one));
    Ok(has_one)
}
