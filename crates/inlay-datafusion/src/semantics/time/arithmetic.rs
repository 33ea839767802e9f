//! The types of sums and differences of dates, timestamps and intervals.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, ExprSchemable, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::at_time_zone::implicit_cast;
use super::function::TimeKernel;
use super::spans::{INTERVAL, is_span};
use super::zone::{SECOND_NANOS, TIMESTAMP};
use crate::Result;

/// Casts operands as the SQL is planned, since what is built on a result depends on its type.
/// A cast does not change the name of a column.
#[derive(Debug)]
pub(super) struct Planner;

impl ExprPlanner for Planner {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if matches!(raw.op, BinaryOperator::Plus | BinaryOperator::Minus)
            && let Some(operands) = with_casts(&raw.left, &raw.right, schema, provisional_cast)
        {
            (raw.left, raw.right) = operands;
        }
        Ok(PlannerResult::Original(raw))
    }
}

/// The name of a cast that is chosen again, since `AT TIME ZONE` has not got its type by then.
const PROVISIONAL: &str = "provisional";

fn provisional_cast(value: Expr, to: DataType) -> Expr {
    let field = Arc::new(Field::new(PROVISIONAL, to, true));
    Expr::Cast(Cast::new_from_field(Box::new(value), field))
}

fn as_written(operand: &Expr) -> Option<&Expr> {
    match operand {
        Expr::Cast(cast) if cast.field.name() == PROVISIONAL => Some(&cast.expr),
        _ => None,
    }
}

/// The same for parameters, for the DataFrame API, and for operands whose types have changed.
pub(super) fn retyped(binary: &BinaryExpr, schema: &DFSchema) -> Option<Expr> {
    let BinaryExpr { left, op, right } = binary;
    if !matches!(op, Operator::Plus | Operator::Minus) {
        return None;
    }
    let was_cast = as_written(left).or(as_written(right)).is_some();
    let [left, right] = [left, right].map(|operand| as_written(operand).unwrap_or(operand));
    // DataFusion would count the days in nanoseconds, and give NULL beyond 292 years.
    let days = |count: &Expr| TimeKernel::Days.call(vec![count.clone()]);
    let (left, right) = match (left.get_type(schema).ok()?, right.get_type(schema).ok()?) {
        (DataType::Date32, count) if count.is_integer() => (left.clone(), days(right)),
        (count, DataType::Date32) if count.is_integer() => (days(left), right.clone()),
        _ => with_casts(left, right, schema, implicit_cast)
            .or_else(|| was_cast.then(|| (left.clone(), right.clone())))?,
    };
    Some(binary_expr(left, *op, right))
}

/// The operands, if either needs a cast.
fn with_casts(
    left: &Expr,
    right: &Expr,
    schema: &DFSchema,
    cast: fn(Expr, DataType) -> Expr,
) -> Option<(Expr, Expr)> {
    // In a long sum of numbers, only the type on the right is cheap to find.
    let of_right = right.get_type(schema).ok().filter(DataType::is_temporal)?;
    let of_left = left.get_type(schema).ok()?;
    let new_left = operand_type(&of_left, &of_right, right);
    let new_right = operand_type(&of_right, &of_left, left);
    let operand = |value: &Expr, new: Option<DataType>| match new {
        Some(new) => cast(value.clone(), new),
        None => value.clone(),
    };
    (new_left.is_some() || new_right.is_some())
        .then(|| (operand(left, new_left), operand(right, new_right)))
}

/// The type that an operand of type `own` must be cast to, if any.
fn operand_type(own: &DataType, of_other: &DataType, other: &Expr) -> Option<DataType> {
    use DataType::{Date32, Date64, Interval, Timestamp};
    use TimeUnit::{Microsecond, Millisecond, Second};
    let new = match (own, of_other) {
        // Arrow would drop the time (datafusion#19527).
        (Date32 | Date64, span)
            if is_span(span)
                && *span != Interval(IntervalUnit::YearMonth)
                && !is_whole(other, &|nanos| nanos == 0) =>
        {
            TIMESTAMP
        }
        (Timestamp(Second | Millisecond, zone), span)
            if is_span(span) && !is_whole(other, &|nanos| nanos % SECOND_NANOS == 0) =>
        {
            Timestamp(Microsecond, zone.clone())
        }
        // Arrow would subtract a wall clock from an instant as if it were one of UTC.
        (Timestamp(unit, None), Timestamp(_, Some(zone))) => Timestamp(*unit, Some(zone.clone())),
        // DataFusion refuses to subtract instants that differ in both unit and label.
        (Timestamp(unit, Some(zone)), Timestamp(other_unit, Some(other_zone)))
            if zone != other_zone && unit != other_unit =>
        {
            Timestamp(Microsecond, Some(zone.clone()))
        }
        _ => return None,
    };
    (new != *own).then_some(new)
}

/// Whether the text of an interval shows that its time part, in nanoseconds, passes a test that
/// also holds for sums.
pub(super) fn is_whole(span: &Expr, test: &dyn Fn(i64) -> bool) -> bool {
    match span {
        Expr::Literal(value, _) if value.data_type().is_numeric() => false,
        Expr::Literal(value, _) => match value.cast_to(&INTERVAL) {
            Ok(ScalarValue::IntervalMonthDayNano(Some(span))) => test(span.nanoseconds),
            _ => value.is_null(),
        },
        Expr::Negative(inner) => is_whole(inner, test),
        Expr::Alias(alias) => is_whole(&alias.expr, test),
        Expr::Cast(cast) => is_whole(&cast.expr, test),
        Expr::BinaryExpr(sum) => is_whole(&sum.left, test) && is_whole(&sum.right, test),
        Expr::ScalarFunction(call) => TimeKernel::of(&call.func) == Some(TimeKernel::Days),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter().map(|(_, then)| then);
            results
                .chain(&case.else_expr)
                .all(|span| is_whole(span, test))
        }
        _ => false,
    }
}
