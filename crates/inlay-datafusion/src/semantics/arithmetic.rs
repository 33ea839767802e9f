//! Arithmetic on integers and decimals that is exact, rounded, or an error.
//!
//! DataFusion lets integers wrap around, lets decimals outgrow their 38 digits, and cuts a
//! quotient off. These rewrites need operands whose types are already coerced.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array, new_empty_array};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::try_binary;
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, DecimalType, Field, FieldRef, i256,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, lit,
};
use datafusion::physical_expr_common::datum::apply;

use super::kernel::{Kernel, OPAQUE};
use super::risk::Risk;
use crate::Result;

type Operation = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

pub(super) const ADD: Kernel = Kernel {
    name: "checked_add",
    field: |operands| result_field(operands, numeric::add),
    invoke: |call| checked(&call, numeric::add),
    is_strict: true,
    risk: Risk::Overflow,
};

pub(super) const SUBTRACT: Kernel = Kernel {
    name: "checked_subtract",
    field: |operands| result_field(operands, numeric::sub),
    invoke: |call| checked(&call, numeric::sub),
    is_strict: true,
    risk: Risk::Overflow,
};

pub(super) const MULTIPLY: Kernel = Kernel {
    name: "checked_multiply",
    field: |operands| result_field(operands, numeric::mul),
    invoke: |call| checked(&call, numeric::mul),
    is_strict: true,
    risk: Risk::Overflow,
};

/// The quotient of two decimals, rounded half away from zero.
pub(super) const DIVIDE: Kernel = Kernel {
    name: "rounded_divide",
    field: |operands| result_field(operands, numeric::div),
    invoke: rounded_quotient,
    is_strict: true,
    risk: Risk::Conversion,
};

pub(super) fn in_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let type_of = |operand: &Expr| operand.get_type(schema).unwrap_or(DataType::Null);
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.is_numerical_operators()
                && let Some(kernel) = kernel_for(&type_of(&left), op, &type_of(&right)) =>
        {
            Ok(Transformed::yes(kernel.call([*left, *right])))
        }
        // DataFusion's estimates take the days between dates for a duration, and fail to compare them.
        Expr::BinaryExpr(BinaryExpr {
            ref left,
            op: Operator::Minus,
            ref right,
        }) if [right, left]
            .iter()
            .all(|date| type_of(date) == DataType::Date32) =>
        {
            Ok(Transformed::yes(OPAQUE.call([expr])))
        }
        Expr::Negative(operand) if type_of(&operand).is_integer() => {
            let zero = lit(ScalarValue::new_zero(&type_of(&operand))?);
            Ok(Transformed::yes(SUBTRACT.call([zero, *operand])))
        }
        other => Ok(Transformed::no(other)),
    }
}

fn kernel_for(left: &DataType, op: Operator, right: &DataType) -> Option<Kernel> {
    let (kernel, operation): (_, Operation) = match op {
        Operator::Plus => (ADD, numeric::add),
        Operator::Minus => (SUBTRACT, numeric::sub),
        Operator::Multiply => (MULTIPLY, numeric::mul),
        Operator::Divide => (DIVIDE, numeric::div),
        _ => return None,
    };
    let needs_it = match (left, right) {
        (DataType::Decimal128(..), DataType::Decimal128(..)) => {
            // A narrower result was given as many digits as it can need.
            let is_widest = |of| matches!(of, DataType::Decimal128(DECIMAL128_MAX_PRECISION, _));
            op == Operator::Divide || result_type(left, right, operation).is_ok_and(is_widest)
        }
        _ => left.is_integer() && left == right && op != Operator::Divide,
    };
    needs_it.then_some(kernel)
}

fn result_type(left: &DataType, right: &DataType, operation: Operation) -> Result<DataType> {
    let nothing = operation(&new_empty_array(left), &new_empty_array(right))?;
    Ok(nothing.data_type().clone())
}

fn result_field(operands: &[FieldRef], operation: Operation) -> Result<FieldRef> {
    let of_type = result_type(operands[0].data_type(), operands[1].data_type(), operation)?;
    let is_nullable = operands.iter().any(|operand| operand.is_nullable());
    Ok(Arc::new(Field::new("", of_type, is_nullable)))
}

/// Arrow's kernels fail where 128 bits overflow, which is a little beyond 38 digits.
fn checked(call: &ScalarFunctionArgs, operation: Operation) -> Result<ColumnarValue> {
    apply(&call.args[0], &call.args[1], |left, right| {
        let result = operation(left, right)?;
        (result.as_primitive_opt()).map_or(Ok(()), check_digits)?;
        Ok(result)
    })
}

fn check_digits(decimals: &Decimal128Array) -> Result<(), ArrowError> {
    let digits = decimals.precision();
    let fits = |value: &i128| Decimal128Type::is_valid_decimal_precision(*value, digits);
    // What lies under a NULL is arbitrary, but seldom too large.
    match decimals.values().iter().all(fits) || decimals.iter().flatten().all(|v| fits(&v)) {
        true => Ok(()),
        false => Err(too_many_digits()),
    }
}

fn too_many_digits() -> ArrowError {
    ArrowError::ArithmeticOverflow("the result has more than the 38 digits of a DECIMAL".into())
}

fn rounded_quotient(call: ScalarFunctionArgs) -> Result<ColumnarValue> {
    let operands = ColumnarValue::values_to_arrays(&call.args)?;
    let [dividends, divisors] = [0, 1].map(|side| operands[side].as_primitive::<Decimal128Type>());
    let result = new_empty_array(call.return_type());
    let scale = result.as_primitive::<Decimal128Type>().scale();
    let shift = i32::from(scale) - i32::from(dividends.scale()) + i32::from(divisors.scale());
    let power = |digits: i32| {
        (i256::from_i128(10).checked_pow(digits.max(0).unsigned_abs())).ok_or_else(too_many_digits)
    };
    let (up, down) = (power(shift)?, power(-shift)?);
    let quotients: Decimal128Array = try_binary(dividends, divisors, |dividend, divisor| {
        if divisor == 0 {
            return Err(ArrowError::DivideByZero);
        }
        let scaled = |value, by: i256| i256::from_i128(value).checked_mul(by);
        (scaled(dividend, up).zip(scaled(divisor, down)))
            .and_then(|(dividend, divisor)| divide(dividend, divisor))
            .ok_or_else(too_many_digits)
    })?;
    let quotients = quotients.with_data_type(call.return_type().clone());
    check_digits(&quotients)?;
    Ok(match &call.args[..] {
        [ColumnarValue::Scalar(_), ColumnarValue::Scalar(_)] => {
            ScalarValue::try_from_array(&quotients, 0)?.into()
        }
        _ => ColumnarValue::Array(Arc::new(quotients)),
    })
}

/// Rounds half away from zero, by adding half of the divisor first.
fn divide(dividend: i256, divisor: i256) -> Option<i128> {
    let by = divisor.checked_abs()?;
    let raised = dividend.checked_abs()?.checked_add(by >> 1u8)?;
    let size = match raised.to_i128().zip(by.to_i128()) {
        Some((raised, by)) => raised / by,
        None => raised.checked_div(by)?.to_i128()?,
    };
    Some(match dividend.is_negative() == divisor.is_negative() {
        true => size,
        false => -size,
    })
}
