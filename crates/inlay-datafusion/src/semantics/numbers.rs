//! Casts and quotients that keep their digits.

use datafusion::arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::common::cast::as_float64_array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, Operator, TryCast, cast, lit, try_cast};
use inlay_iceberg::types::is_uuid;

use super::convert::convert;
use super::kernel::{Kernel, OPAQUE, as_first};
use super::risk::Risk;
use super::store::convert_to;
use super::types::WRITTEN;
use crate::Result;

pub(super) fn in_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let new = match &expr {
        Expr::Cast(Cast { expr: value, field }) if counts_seconds(value, field, schema) => {
            Some(of_seconds(value, field.data_type(), cast, schema))
        }
        Expr::TryCast(TryCast { expr: value, field }) if counts_seconds(value, field, schema) => {
            Some(OPAQUE.call([of_seconds(value, field.data_type(), try_cast, schema)]))
        }
        Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })
            if drops_digits(value, field, schema) || breaks_order(&expr, value, field, schema) =>
        {
            Some(OPAQUE.call([expr.clone()]))
        }
        Expr::Cast(cast) => exact_cast(cast, schema),
        Expr::BinaryExpr(binary) if binary.op == Operator::Divide => {
            quotient(&binary.left, &binary.right, schema)
        }
        _ => None,
    };
    Ok(new.map_or(Transformed::no(expr), Transformed::yes))
}

/// In SQL, a number that is cast to a timestamp counts seconds. Arrow would count the type's unit.
fn counts_seconds(value: &Expr, to: &Field, schema: &DFSchema) -> bool {
    to.name() == WRITTEN
        && matches!(to.data_type(), DataType::Timestamp(..))
        && value.get_type(schema).is_ok_and(|of| of.is_numeric())
}

fn of_seconds(
    seconds: &Expr,
    to: &DataType,
    cast: fn(Expr, DataType) -> Expr,
    schema: &DFSchema,
) -> Expr {
    let zone = match to {
        DataType::Timestamp(_, zone) => zone.clone(),
        _ => None,
    };
    let (count, unit) = match seconds.get_type(schema).is_ok_and(|of| of.is_integer()) {
        true => (seconds.clone(), TimeUnit::Second),
        false => (
            cast(seconds.clone(), DataType::Decimal128(18, 6)) * lit(1_000_000i32),
            TimeUnit::Microsecond,
        ),
    };
    [DataType::Int64, DataType::Timestamp(unit, zone), to.clone()]
        .into_iter()
        .fold(count, cast)
}

/// DataFusion turns `CAST(x AS T) = 1` into `x = 1`, which is wrong if the cast rounds or cuts.
fn drops_digits(value: &Expr, to: &Field, schema: &DFSchema) -> bool {
    let scale = |of: &DataType| match *of {
        DataType::Decimal32(_, s)
        | DataType::Decimal64(_, s)
        | DataType::Decimal128(_, s)
        | DataType::Decimal256(_, s) => Some(s),
        _ => of.is_integer().then_some(0),
    };
    value.any_column_refs()
        && match (value.get_type(schema), to.data_type()) {
            (Ok(DataType::Timestamp(from, _)), DataType::Timestamp(to, _)) => from > *to,
            (Ok(from), to) => scale(&from)
                .zip(scale(to))
                .is_some_and(|(from, to)| from > to),
            _ => false,
        }
}

/// DataFusion takes order and bounds to hold after these casts too (datafusion#25506, #25227), and
/// compares the value in place of its TRY_CAST, although that may be NULL.
fn breaks_order(cast: &Expr, value: &Expr, to: &Field, schema: &DFSchema) -> bool {
    use DataType::{Time32, Time64, Timestamp};
    let Ok((_, from)) = value.to_field(schema) else {
        return false;
    };
    let breaks = match (from.data_type(), to.data_type()) {
        _ if is_uuid(&from) || is_uuid(to) => false,
        (Timestamp(..), Time32(_) | Time64(_)) => true,
        (from, to) => from.is_string() != to.is_string() || matches!(cast, Expr::TryCast(_)),
    };
    breaks && value.any_column_refs()
}

fn exact_cast(Cast { expr, field: to }: &Cast, schema: &DFSchema) -> Option<Expr> {
    let (_, from) = expr.to_field(schema).ok()?;
    match (from.data_type(), to.data_type()) {
        (text, _) if text.is_string() && is_uuid(to) => Some(convert_to(*expr.clone(), to)),
        (_, text) if text.is_string() && is_uuid(&from) => Some(convert_to(*expr.clone(), to)),
        (decimal, float) if decimal.is_decimal() && float.is_floating() => {
            let Expr::Literal(value, _) = &**expr else {
                return Some(convert_to(*expr.clone(), to));
            };
            let exact = convert(&value.to_array().ok()?, &from, to).ok()?;
            ScalarValue::try_from_array(&exact, 0).ok().map(lit)
        }
        _ => None,
    }
}

/// A decimal quotient has only four more digits than its dividend. That suits an amount of money,
/// but not `n / 3.0`, where a literal is all that makes it a decimal. That is worked out in DOUBLE.
fn quotient(dividend: &Expr, divisor: &Expr, schema: &DFSchema) -> Option<Expr> {
    let types = [
        dividend.get_type(schema).ok()?,
        divisor.get_type(schema).ok()?,
    ];
    let is_declared = |part: &Expr| {
        let is_source = !matches!(
            part,
            Expr::Literal(..) | Expr::BinaryExpr(_) | Expr::Negative(_) | Expr::Case(_)
        );
        Ok(is_source && part.get_type(schema)?.is_decimal())
    };
    let is_exact = types.iter().all(|of| of.is_decimal() || of.is_integer())
        && types.iter().any(DataType::is_decimal);
    let double = |value: &Expr| convert_to(value.clone(), &Field::new("", DataType::Float64, true));
    // A division by zero stays an error.
    let checked = NOT_ZERO.call([double(divisor)]);
    (is_exact && !dividend.exists(is_declared).ok()?).then(|| double(dividend) / checked)
}

/// A divisor of the type DOUBLE, or the error that a zero gives among exact numbers.
pub(super) const NOT_ZERO: Kernel = Kernel {
    name: "not_zero",
    field: as_first,
    invoke: |mut call| {
        let divisors = call.args[0].to_array(call.number_rows.min(1))?;
        if (as_float64_array(&divisors)?.iter()).any(|divisor| divisor == Some(0.0)) {
            return Err(ArrowError::DivideByZero.into());
        }
        Ok(call.args.swap_remove(0))
    },
    is_strict: true,
    risk: Risk::Conversion,
};
