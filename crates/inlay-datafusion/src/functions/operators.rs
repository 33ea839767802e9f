//! The operators that DataFusion parses, and then cannot plan.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, cast, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use inlay_iceberg::types::as_uuid;

use super::json;
use crate::Result;
use crate::semantics::time::is_span;
use crate::semantics::time::units::{DIVIDED, TIMES, multiply};
use crate::semantics::uuids::BYTES;

/// It comes after the planners that a session already had.
#[derive(Debug)]
pub(super) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator as O;
        let is_interval = |value: &Expr| value.get_type(schema).is_ok_and(|of| is_span(&of));
        // A parameter has no type yet.
        let is_number =
            |value: &Expr| (value.get_type(schema)).is_ok_and(|of| of.is_numeric() || of.is_null());
        let RawBinaryExpr { op, left, right } = raw;
        Ok(PlannerResult::Planned(match op {
            O::Arrow => json::call("json_extract", left, right)?,
            O::LongArrow => json::call("json_extract_string", left, right)?,
            O::Multiply if is_interval(&right) && is_number(&left) => product(right, left)?,
            O::Multiply if is_interval(&left) && is_number(&right) => product(left, right)?,
            O::Divide if is_interval(&left) && is_number(&right) => DIVIDED.call([left, right]),
            _ => return Ok(PlannerResult::Original(RawBinaryExpr { op, left, right })),
        }))
    }
}

/// Constants give a constant, since a date plus a constant number of days stays a date.
fn product(span: Expr, factor: Expr) -> Result<Expr> {
    let (Some(span), Some(factor)) = (span.as_literal(), factor.as_literal()) else {
        return Ok(TIMES.call([span, factor]));
    };
    let product = multiply(&span.to_array()?, &factor.to_array()?)?;
    ScalarValue::try_from_array(&product, 0).map(lit)
}

/// Casts what meets a UUID in `||` or in a list, before another planner refuses it.
#[derive(Debug)]
pub(super) struct UuidOperands;

impl ExprPlanner for UuidOperands {
    fn plan_binary_op(
        &self,
        mut raw: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        if raw.op == BinaryOperator::StringConcat {
            let types = [&raw.left, &raw.right].map(|side| side.get_type(schema).ok());
            let operand = match types {
                [Some(BYTES), Some(other)] if other.is_string() => &mut raw.left,
                [Some(other), Some(BYTES)] if other.is_string() => &mut raw.right,
                _ => return Ok(PlannerResult::Original(raw)),
            };
            *operand = cast(std::mem::take(operand), DataType::Utf8);
        }
        Ok(PlannerResult::Original(raw))
    }

    fn plan_array_literal(
        &self,
        items: Vec<Expr>,
        schema: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let types: Vec<_> = items
            .iter()
            .map(|item| item.get_type(schema).ok())
            .collect();
        if !types.contains(&Some(BYTES)) {
            return Ok(PlannerResult::Original(items));
        }
        let typed = items.into_iter().zip(types).map(|(item, of)| match of {
            Some(of) if of.is_null() || of.is_string() => {
                let uuid = as_uuid(Field::new("", BYTES, true));
                Expr::Cast(Cast::new_from_field(Box::new(item), uuid.into()))
            }
            _ => item,
        });
        Ok(PlannerResult::Original(typed.collect()))
    }
}
