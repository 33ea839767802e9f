//! Conditions that follow from a filter, in forms that bounds can answer.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, Schema, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, cast, lit};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{CastExpr, NegativeExpr, TryCastExpr};
use inlay_iceberg::types::UTC;

use crate::semantics::time::is_cast_in_zone;

/// DataFusion casts a range by casting its two ends, which is only right if the cast keeps order.
pub(super) fn prunes_soundly(condition: &Arc<dyn PhysicalExpr>, schema: &Schema) -> bool {
    let breaks_order = |expr: &Arc<dyn PhysicalExpr>| {
        if !expr.is::<CastExpr>() && !expr.is::<TryCastExpr>() {
            // The least integer is its own negative.
            return Ok(expr.is::<NegativeExpr>() && expr.data_type(schema)?.is_integer());
        }
        let (from, to) = (
            expr.children()[0].data_type(schema)?,
            expr.data_type(schema)?,
        );
        let is_instant = |of: &DataType| match of {
            DataType::Timestamp(_, zone) => zone
                .as_deref()
                .is_none_or(|zone| zone == UTC || zone == "UTC"),
            _ => matches!(of, DataType::Date32 | DataType::Date64),
        };
        let alike = |kind: &dyn Fn(&DataType) -> bool| kind(&from) && kind(&to);
        let is_time = |of: &DataType| matches!(of, DataType::Time32(_) | DataType::Time64(_));
        let kinds: [&dyn Fn(&DataType) -> bool; 5] = [
            &DataType::is_numeric,
            &DataType::is_string,
            &DataType::is_binary,
            &is_instant,
            &is_time,
        ];
        Ok(from != to && !kinds.into_iter().any(alike))
    };
    matches!(condition.exists(breaks_order), Ok(false))
}

/// A weaker condition in which each comparison of a `date_trunc`, or of a cast in a time zone, is
/// a range of its column.
///
/// Returns `None` if there is no such comparison. The result still needs its constants folded.
pub(super) fn without_date_trunc(condition: &Expr) -> Option<Expr> {
    match condition {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) => match (without_date_trunc(left), without_date_trunc(right)) {
            (None, None) => None,
            (a, b) => Some(binary_expr(
                a.unwrap_or(*left.clone()),
                *op,
                b.unwrap_or(*right.clone()),
            )),
        },
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            range(left, *op, right).or_else(|| range(right, op.swap()?, left))
        }
        Expr::InList(InList {
            expr,
            list,
            negated: false,
        }) => {
            let ranges: Option<Vec<_>> = list
                .iter()
                .map(|item| range(expr, Operator::Eq, item))
                .collect();
            ranges?.into_iter().reduce(Expr::or)
        }
        _ => None,
    }
}

fn range(value: &Expr, op: Operator, bound: &Expr) -> Option<Expr> {
    truncated_range(value, op, bound).or_else(|| range_in_any_zone(value, op, bound))
}

/// A zone moves a time by less than a day, and so does a cast to a date.
fn range_in_any_zone(value: &Expr, op: Operator, bound: &Expr) -> Option<Expr> {
    let (Expr::ScalarFunction(call), Some(constant)) = (value, bound.as_literal()) else {
        return None;
    };
    // How many days the column may lie above the value, before the zone moves it.
    let (column, days_above) = match &call.args[..] {
        [column, _] if is_cast_in_zone(&call.func) => (column, 1),
        [unit, column, _] if call.name() == "date_trunc" => {
            match unit.as_literal()?.try_as_str()??.to_lowercase().as_str() {
                "year" => (column, 366),
                "quarter" => (column, 92),
                "month" => (column, 31),
                "week" => (column, 7),
                _ => (column, 1),
            }
        }
        _ => return None,
    };
    let micros = DataType::Timestamp(TimeUnit::Microsecond, None);
    if !matches!(
        constant.data_type(),
        DataType::Date32 | DataType::Timestamp(..)
    ) {
        return None;
    }
    let column = cast(column.clone(), micros.clone());
    let moved =
        |days| cast(bound.clone(), micros.clone()) + lit(ScalarValue::new_interval_mdn(0, days, 0));
    let (low, high) = (
        column.clone().gt_eq(moved(-2)),
        column.lt_eq(moved(days_above + 2)),
    );
    match op {
        Operator::Eq => Some(low.and(high)),
        Operator::Gt | Operator::GtEq => Some(low),
        Operator::Lt | Operator::LtEq => Some(high),
        _ => None,
    }
}

fn truncated_range(truncated: &Expr, op: Operator, bound: &Expr) -> Option<Expr> {
    const SECOND: i64 = 1_000_000_000;
    let Expr::ScalarFunction(ScalarFunction { func, args }) = truncated else {
        return None;
    };
    let ([Expr::Literal(unit, _), column], Expr::Literal(value, _)) = (&args[..], bound) else {
        return None;
    };
    let DataType::Timestamp(time_unit, zone) = value.data_type() else {
        return None;
    };
    if func.name() != "date_trunc"
        || zone.is_some_and(|zone| &*zone != UTC)
        || time_unit == TimeUnit::Second
    {
        return None;
    }
    let interval = |months, days, nanos| {
        lit(ScalarValue::IntervalMonthDayNano(Some(
            IntervalMonthDayNano::new(months, days, nanos),
        )))
    };
    let length = match unit.try_as_str()??.to_lowercase().as_str() {
        "year" => interval(12, 0, 0),
        "quarter" => interval(3, 0, 0),
        "month" => interval(1, 0, 0),
        "week" => interval(0, 7, 0),
        "day" => interval(0, 1, 0),
        "hour" => interval(0, 0, 3600 * SECOND),
        "minute" => interval(0, 0, 60 * SECOND),
        "second" => interval(0, 0, SECOND),
        _ => return None,
    };
    let next_after = |time: Expr| func.call(vec![args[0].clone(), time]) + length.clone();
    let tick = if time_unit == TimeUnit::Millisecond {
        1_000_000
    } else if time_unit == TimeUnit::Microsecond {
        1000
    } else {
        1
    };
    // The first whole unit above the bound, and the first at or above it.
    let (above, from) = (
        next_after(bound.clone()),
        next_after(bound.clone() - interval(0, 0, tick)),
    );
    let column = column.clone();
    Some(match op {
        Operator::Eq => column.clone().gt_eq(from).and(column.lt(above)),
        Operator::GtEq => column.gt_eq(from),
        Operator::Gt => column.gt_eq(above),
        Operator::Lt => column.lt(from),
        Operator::LtEq => column.lt(above),
        _ => return None,
    })
}

/// A condition that holds for every row in which `condition` is false or NULL.
///
/// A file that this rules out has only rows that match. `None` if no such condition is known.
pub(crate) fn complement(condition: &Expr) -> Option<Expr> {
    let is_value = |expr: &Expr| matches!(expr, Expr::Literal(value, _) if !value.is_null());
    // Such an expression is NULL only if its column is.
    fn column_of(expr: &Expr) -> Option<Expr> {
        match expr {
            Expr::Column(_) => Some(expr.clone()),
            Expr::Cast(cast) => column_of(&cast.expr),
            Expr::ScalarFunction(call) if call.name() == "date_trunc" => {
                column_of(call.args.get(1)?)
            }
            _ => None,
        }
    }
    match condition {
        Expr::Literal(ScalarValue::Boolean(Some(true)), _) => Some(lit(false)),
        Expr::Column(_) => Some(
            condition
                .clone()
                .eq(lit(false))
                .or(condition.clone().is_null()),
        ),
        Expr::Not(inner) if matches!(**inner, Expr::Column(_)) => {
            Some((**inner).clone().eq(lit(true)).or(inner.clone().is_null()))
        }
        Expr::IsNull(inner) => Some(column_of(inner)?.is_not_null()),
        Expr::IsNotNull(inner) => Some(column_of(inner)?.is_null()),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::And,
            right,
        }) => Some(complement(left)?.or(complement(right)?)),
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Or,
            right,
        }) => [complement(left), complement(right)]
            .into_iter()
            .flatten()
            .reduce(Expr::and),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_value(left) && !is_value(right) => {
            complement(&binary_expr(*right.clone(), op.swap()?, *left.clone()))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_value(right) => {
            use Operator::{Eq, Gt, GtEq, IsNotDistinctFrom, Lt, LtEq, NotEq};
            let (left, right, is_null) =
                (*left.clone(), *right.clone(), column_of(left)?.is_null());
            let opposite = match op {
                Eq | IsNotDistinctFrom => left.clone().lt(right.clone()).or(left.gt(right)),
                NotEq | Lt | LtEq | Gt | GtEq => binary_expr(left, op.negate()?, right),
                _ => return None,
            };
            Some(opposite.or(is_null))
        }
        Expr::InList(InList {
            expr,
            list,
            negated,
        }) if list.iter().all(is_value) => Some(
            expr.clone()
                .in_list(list.clone(), !negated)
                .or(column_of(expr)?.is_null()),
        ),
        _ => None,
    }
}
