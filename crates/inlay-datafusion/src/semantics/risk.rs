//! Which expressions can fail on a row, so that a condition before them may be their guard.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Case, Expr, ExprSchemable, Operator};

use super::kernel::Kernel;
use super::logical::sealed::Sealed;

/// How likely an expression is to fail on a value that it was not meant for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Risk {
    None,
    /// It adds or multiplies, which only fails on extreme values.
    Overflow,
    /// It calls a function that may fail, or that may be the test for a riskier expression.
    Call,
    /// It divides or converts.
    Conversion,
}

const NEVER_FAIL: [&str; 8] = [
    "character_length",
    "date_part",
    "date_trunc",
    "get_field",
    "lower",
    "nullif",
    "starts_with",
    "upper",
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
            Expr::BinaryExpr(binary)
                if matches!(binary.op, Operator::Divide | Operator::Modulo) =>
            {
                binary.right.as_literal().is_none() && !type_of(&binary.right).is_floating()
            }
            _ if let Some(sealed) = Sealed::of(expr) => return sealed.risk,
            Expr::ScalarFunction(call) if call.name() == "abs" => return Self::Overflow,
            Expr::ScalarFunction(call) if NEVER_FAIL.contains(&call.name()) => false,
            Expr::ScalarFunction(call) => match call.func.inner().downcast_ref::<Kernel>() {
                Some(own) => return own.risk,
                None if call.name() == "convert" || call.name().starts_with("to_") => true,
                None => return Self::Call,
            },
            _ => false,
        };
        if converts {
            Self::Conversion
        } else {
            Self::None
        }
    }
}

/// `CASE WHEN guard THEN value END`, which works out the value only for the rows that pass.
pub(crate) fn only_if(guard: Expr, value: Expr) -> Expr {
    let branch = (Box::new(guard), Box::new(value));
    Expr::Case(Case::new(None, vec![branch], None))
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
