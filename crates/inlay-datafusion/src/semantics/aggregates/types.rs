//! Aggregates that are worked out in another type, and then brought back to their own.
//!
//! A sum gets room, so that it cannot wrap around (datafusion#24369), and the cast back fails if it
//! does not fit. An average of decimals gets one more digit, by which the cast rounds it. The least
//! and the greatest float are found among integers, since in groups DataFusion loses NaN and the
//! infinities (datafusion#24433). Any other float gets the usual NaN.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, Window, cast,
};

use crate::Result;
use crate::semantics::floats::{FROM_RANK, ONE_NAN, RANK};
use crate::semantics::kernel::OPAQUE;

/// The digits that DataFusion gives a sum beyond those of its addends.
const HEADROOM: u8 = 10;

/// Rewrites a node whose types are already coerced.
pub(in crate::semantics) fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let calls = match &node {
        LogicalPlan::Aggregate(node) => &node.aggr_expr,
        LogicalPlan::Window(node) => &node.window_expr,
        _ => return Ok(Transformed::no(node)),
    };
    let first_call = node.schema().fields().len() - calls.len();
    let gives_floats =
        (node.schema().fields()[first_call..].iter()).any(|field| field.data_type().is_floating());
    let input = node.inputs()[0].schema();
    let widened = |call: &Expr| widen(call, input).unwrap_or_else(|| call.clone());
    let wide_calls: Vec<_> = calls.iter().map(widened).collect();
    let wide = match &node {
        LogicalPlan::Aggregate(old) if wide_calls != *calls => {
            let keys = old.group_expr.clone();
            LogicalPlan::Aggregate(Aggregate::try_new(old.input.clone(), keys, wide_calls)?)
        }
        LogicalPlan::Window(old) if wide_calls != *calls => {
            LogicalPlan::Window(Window::try_new(wide_calls, old.input.clone())?)
        }
        _ if gives_floats => node.clone(),
        _ => return Ok(Transformed::no(node)),
    };
    let fields = node.schema().iter().zip(wide.schema().fields()).enumerate();
    let columns = fields.map(|(place, ((qualifier, old), new))| {
        let column = Expr::Column(Column::from((qualifier, old)));
        let back = match old.data_type() {
            _ if place < first_call => return column,
            _ if new.data_type().is_floating() => ONE_NAN.call([column]),
            same if same == new.data_type() => return column,
            float if float.is_floating() => cast(FROM_RANK.call([column]), float.clone()),
            // A comparison must not see through the cast, to the digits that it rounds away.
            exact => OPAQUE.call([cast(column, exact.clone())]),
        };
        back.alias_qualified(qualifier.cloned(), old.name())
    });
    let narrow = Projection::try_new(columns.collect(), Arc::new(wide.clone()))?;
    Ok(Transformed::yes(LogicalPlan::Projection(narrow)))
}

fn widen(expr: &Expr, schema: &DFSchema) -> Option<Expr> {
    let mut call = expr.clone().unalias_nested().data;
    let (function, args) = match &mut call {
        Expr::AggregateFunction(call) => (call.func.name(), &mut call.params.args),
        // Over a moving frame, DataFusion has DISTINCT only for integers.
        Expr::WindowFunction(call)
            if !call.params.distinct || call.params.window_frame.start_bound.is_unbounded() =>
        {
            (call.fun.name(), &mut call.params.args)
        }
        _ => return None,
    };
    let addend = args.first_mut()?;
    let of_type = addend.get_type(schema).ok()?;
    *addend = match function {
        "min" | "max" if of_type.is_floating() => {
            RANK.call([cast(addend.clone(), DataType::Float64)])
        }
        _ if is_widened(addend) => return None,
        _ => OPAQUE.call([cast(addend.clone(), wider_type(function, &of_type)?)]),
    };
    let (qualifier, name) = expr.qualified_name();
    Some(call.alias_qualified(qualifier, name))
}

/// A plan can be analysed twice.
fn is_widened(addend: &Expr) -> bool {
    matches!(OPAQUE.arguments_in(addend), Some([Expr::Cast(cast)]) if cast.field.name().is_empty())
}

fn wider_type(function: &str, addend: &DataType) -> Option<DataType> {
    use DataType::{Decimal128, Decimal256};
    match (function, addend) {
        ("sum", integer) if integer.is_integer() => Some(Decimal128(20, 0)),
        ("sum", &Decimal128(digits, scale)) if digits + HEADROOM > 38 => {
            Some(Decimal256(digits, scale))
        }
        // DataFusion cuts an average off. With one more digit, the cast back can round it.
        ("avg", &Decimal128(digits @ ..34, scale)) => Some(Decimal128(digits + 1, scale + 1)),
        ("avg", &Decimal128(digits, scale)) => Some(Decimal256(digits + 1, scale + 1)),
        _ => None,
    }
}
