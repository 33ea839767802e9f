//! Which expressions can fail on a row, so that a condition before them may be their guard.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

/// How likely an expression is to fail on a value that it was not meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Risk {
    None,
    /// It calls a function that may fail, or that may be the test for a riskier expression.
    Call,
    /// It divides, converts, or can overflow.
    Conversion,
}

const NEVER_FAIL: [&str; 12] = [
    "canonical",
    "character_length",
    "date_part",
    "date_trunc",
    "get_field",
    "lower",
    "nullif",
    "one_nan",
    "opaque",
    "starts_with",
    "upper",
    "with_null_fields",
];

impl Risk {
    pub(super) fn of(expr: &Expr, schema: &DFSchema) -> Self {
        let mut highest = Self::None;
        drop(expr.apply(|part| {
            highest = highest.max(Self::of_operation(part, schema));
            Ok(TreeNodeRecursion::Continue)
        }));
        highest
    }

    fn of_operation(expr: &Expr, schema: &DFSchema) -> Self {
        let type_of = |value: &Expr| value.get_type(schema).unwrap_or(DataType::Null);
        let converts = match expr {
            Expr::Cast(cast) => can_fail(&type_of(&cast.expr), cast.field.data_type()),
            Expr::BinaryExpr(BinaryExpr {
                op: Operator::Divide | Operator::Modulo,
                right,
                ..
            }) => right.as_literal().is_none() && !type_of(right).is_floating(),
            Expr::ScalarFunction(call) if NEVER_FAIL.contains(&call.name()) => false,
            Expr::ScalarFunction(call) => {
                let name = call.name();
                let is_ours = ["convert", "not_zero", "rounded_divide"].contains(&name);
                if !is_ours && !name.starts_with("checked_") && !name.starts_with("to_") {
                    return Self::Call;
                }
                true
            }
            _ => false,
        };
        if converts {
            Self::Conversion
        } else {
            Self::None
        }
    }
}

fn can_fail(from: &DataType, to: &DataType) -> bool {
    let whole_digits = |of: &DataType| match *of {
        DataType::Int8 => 3,
        DataType::Int16 => 5,
        DataType::Int32 => 10,
        DataType::Int64 => 19,
        DataType::Decimal128(digits, scale) => i16::from(digits) - i16::from(scale),
        _ => i16::MAX,
    };
    let is_exact = to.is_integer() || to.is_decimal();
    from.is_string() && !to.is_string()
        || from.is_numeric() && is_exact && whole_digits(from) > whole_digits(to)
}
