//! Choices between values, and operations that give NULL or zero where they would fail.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions::core::expr_fn::{coalesce, nullif};
use datafusion::functions::encoding::decode;
use datafusion::functions::math::expr_fn::{abs, signum};
use datafusion::logical_expr::{Case, Expr, Operator, binary_expr, cast, lit, try_cast};

use crate::Result;
use crate::semantics::TRY;
use crate::semantics::expansion::{Call, Definition, define};

pub(super) static DEFINITIONS: &[Definition] = &[
    define(
        "if iff iif",
        "condition, value [, other]",
        "The value if the condition is true, and otherwise the other value or NULL.",
        |call| {
            let is_boolean = |of: &DataType| *of == DataType::Boolean;
            let condition = call.typed(0, "a condition", is_boolean, DataType::Boolean)?;
            Ok(choice(condition, call.any(1), call.args.get(2).cloned()))
        },
    ),
    define(
        "decode",
        "value, search, result, ... | text, encoding | bytes",
        "The result after the first search that equals the value, or a last argument that is left over. With fewer than three arguments, it decodes 'base64', 'hex' or 'utf-8'.",
        decoded,
    ),
    define("zeroifnull", "number", "Zero in place of NULL.", |call| {
        Ok(coalesce(vec![call.number(0)?, zero(call, 0)]))
    }),
    define("nullifzero", "number", "NULL in place of zero.", |call| {
        Ok(nullif(call.number(0)?, zero(call, 0)))
    }),
    define(
        "equal_null",
        "a, b",
        "Whether two values are equal, or are both NULL.",
        |call| Ok(same(call.any(0), call.any(1))),
    ),
    define("isnull", "value", "Whether the value is NULL.", |call| {
        Ok(call.any(0).is_null())
    }),
    define(
        "isnotnull",
        "value",
        "Whether the value is not NULL.",
        |call| Ok(call.any(0).is_not_null()),
    ),
    define(
        "try",
        "expression",
        "The value of the expression, or NULL in the rows for which it fails.",
        |call| Ok(TRY.call([call.any(0)])),
    ),
    define(
        "try_add",
        "a, b",
        "The sum, or NULL if it overflows.",
        |call| Ok(TRY.call([call.any(0) + call.any(1)])),
    ),
    define(
        "try_subtract",
        "a, b",
        "The difference, or NULL if it overflows.",
        |call| Ok(TRY.call([call.any(0) - call.any(1)])),
    ),
    define(
        "try_multiply",
        "a, b",
        "The product, or NULL if it overflows.",
        |call| Ok(TRY.call([call.number(0)? * call.number(1)?])),
    ),
    define(
        "try_divide",
        "a, b",
        "The quotient, or NULL if b is zero. Two integers give a DOUBLE.",
        quotient,
    ),
    define(
        "div0",
        "a, b",
        "The quotient, or zero if b is zero. Two integers give a DOUBLE.",
        |call| quotient_or_zero(call, call.repeated(1)?),
    ),
    define(
        "div0null",
        "a, b",
        "The quotient, or zero if b is zero or NULL. Two integers give a DOUBLE.",
        |call| quotient_or_zero(call, coalesce(vec![call.repeated(1)?, zero(call, 1)])),
    ),
    define("mod", "a, b", "The remainder, as a % b.", |call| {
        Ok(call.number(0)? % call.number(1)?)
    }),
    define(
        "pmod",
        "a, b",
        "The remainder that has the sign of b.",
        |call| {
            let divisor = call.repeated(1)?;
            Ok((call.number(0)? % call.number(1)? + divisor.clone()) % divisor)
        },
    ),
    define(
        "isinf",
        "number",
        "Whether the number is an infinity.",
        |call| Ok(abs(cast(call.number(0)?, DataType::Float64)).eq(lit(f64::INFINITY))),
    ),
    define(
        "isfinite",
        "number",
        "Whether the number is neither an infinity nor NaN.",
        |call| Ok(abs(cast(call.number(0)?, DataType::Float64)).lt(lit(f64::INFINITY))),
    ),
    define("sign", "number", "-1, 0 or 1, as an integer.", |call| {
        let sign = signum(cast(call.number(0)?, DataType::Float64));
        Ok(try_cast(sign, DataType::Int32))
    }),
    define(
        "to_number to_decimal",
        "value [, precision [, scale]]",
        "The value as a decimal, by default a DECIMAL(38, 0).",
        |call| Ok(cast(call.any(0), decimal_type(call)?)),
    ),
    define(
        "boolean int bigint float double string",
        "value",
        "The value cast to the type of that name.",
        |call| {
            let of_type = match call.name {
                "boolean" => DataType::Boolean,
                "int" => DataType::Int32,
                "bigint" => DataType::Int64,
                "float" => DataType::Float32,
                "double" => DataType::Float64,
                _ => DataType::Utf8View,
            };
            Ok(cast(call.any(0), of_type))
        },
    ),
    define(
        "try_to_number try_to_decimal",
        "text [, precision [, scale]]",
        "The text as a decimal, by default a DECIMAL(38, 0), or NULL if it is none.",
        |call| Ok(try_cast(call.text(0)?, decimal_type(call)?)),
    ),
    define(
        "try_to_double",
        "text",
        "The text as a DOUBLE, or NULL if it is none.",
        |call| Ok(try_cast(call.text(0)?, DataType::Float64)),
    ),
];

/// A chain of calls becomes one CASE, and not one within another.
fn choice(condition: Expr, value: Expr, other: Option<Expr>) -> Expr {
    let first = (Box::new(condition), Box::new(value));
    match other {
        Some(Expr::Case(mut rest)) if rest.expr.is_none() => {
            rest.when_then_expr.insert(0, first);
            Expr::Case(rest)
        }
        other => Expr::Case(Case::new(None, vec![first], other.map(Box::new))),
    }
}

fn same(a: Expr, b: Expr) -> Expr {
    binary_expr(a, Operator::IsNotDistinctFrom, b)
}

/// A zero that leaves the type of an argument as it is.
fn zero(call: &Call<'_>, place: usize) -> Expr {
    let own = ScalarValue::new_zero(call.type_of(place)).ok();
    own.filter(|zero| !zero.is_null()).map_or(lit(0i64), lit)
}

/// Every engine that has these functions divides integers without cutting the result.
fn quotient(call: &Call<'_>) -> Result<Expr> {
    let dividend = match [0, 1].iter().any(|&place| call.type_of(place).is_decimal()) {
        true => call.number(0)?,
        false => cast(call.number(0)?, DataType::Float64),
    };
    Ok(dividend / nullif(call.number(1)?, zero(call, 1)))
}

fn quotient_or_zero(call: &Call<'_>, divisor: Expr) -> Result<Expr> {
    let is_zero = divisor.eq(zero(call, 1));
    Ok(choice(is_zero, lit(0i8), Some(quotient(call)?)))
}

fn decimal_type(call: &Call<'_>) -> Result<DataType> {
    let digits = |place: usize, default: u8, most: u8| match call.args.get(place) {
        None => Ok(default),
        Some(Expr::Literal(ScalarValue::Int64(Some(digits)), _))
            if (i64::from(place == 1)..=i64::from(most)).contains(digits) =>
        {
            Ok(*digits as u8)
        }
        Some(_) => call.refuse(place, &format!("must be a number of digits, up to {most}")),
    };
    let precision = digits(1, 38, 38)?;
    Ok(DataType::Decimal128(
        precision,
        digits(2, 0, precision)?.cast_signed(),
    ))
}

fn decoded(call: &Call<'_>) -> Result<Expr> {
    let is_utf8 = |name: &str| ["utf-8", "utf8"].contains(&name.to_lowercase().as_str());
    if !call.has(1) || !call.has(2) && call.literal(1).is_some_and(is_utf8) {
        let bytes = call.typed(0, "BINARY", DataType::is_binary, DataType::Binary)?;
        return Ok(cast(bytes, DataType::Utf8));
    }
    if !call.has(2) {
        return Ok(decode().call(call.args.to_vec()));
    }
    let (pairs, rest) = call.args[1..].as_chunks::<2>();
    let is_value = |[search, _]: &[Expr; 2]| search.as_literal().is_some_and(|one| !one.is_null());
    // Unlike a CASE with an operand, it finds NULL too.
    let operand = pairs.iter().all(is_value).then(|| Box::new(call.any(0)));
    let branches = pairs.iter().cloned().map(|[search, result]| {
        let test = match operand {
            Some(_) => search,
            None => same(call.repeated(0)?, search),
        };
        Ok((Box::new(test), Box::new(result)))
    });
    let branches = branches.collect::<Result<_>>()?;
    let otherwise = rest.first().cloned().map(Box::new);
    Ok(Expr::Case(Case::new(operand, branches, otherwise)))
}
