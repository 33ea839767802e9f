//! [`convert`](super::convert) as a function in a plan.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DataFusionError;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};

use super::convert::{check, convert_in};
use super::floats::with_one_nan;
use super::kernel::as_scalar;
use super::time::Zone;
use super::types::sql_type;
use crate::{Result, error_message};

/// The value of `expr` as one of a column. Errors name that column.
pub(crate) fn store(expr: Expr, column: &Field) -> Expr {
    converter(column, Some(column.name().clone())).call(vec![expr])
}

/// What [`store`] makes of values whose type is the column's, or another one of strings.
pub(crate) fn stored(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    Ok(with_one_nan(convert_in(None, values, column, column)?))
}

/// The value of `expr` in the type of `to`.
pub(crate) fn convert_to(expr: Expr, to: &Field) -> Expr {
    converter(to, None).call(vec![expr])
}

/// The function takes a value, and may take the name of the session's time zone after it.
pub(crate) fn converter(to: &Field, column: Option<String>) -> ScalarUDF {
    ScalarUDF::from(Convert {
        to: Arc::new(to.clone().with_nullable(true)),
        column,
        signature: Signature::variadic_any(Volatility::Immutable),
    })
}

/// The `column` that a function was given, if it is a [`converter`].
pub(crate) fn column_of_converter(function: &ScalarUDF) -> Option<Option<String>> {
    Some(function.inner().downcast_ref::<Convert>()?.column.clone())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Convert {
    to: FieldRef,
    column: Option<String>,
    signature: Signature,
}

impl Convert {
    fn stores_floats(&self) -> bool {
        self.column.is_some() && self.to.data_type().is_floating()
    }

    fn blame(&self, error: DataFusionError) -> DataFusionError {
        let Some(column) = &self.column else {
            return error;
        };
        let (of_type, cause) = (sql_type(&self.to), error_message(&error));
        DataFusionError::Execution(format!(
            "column {column} is {of_type} and cannot take this value: {cause}"
        ))
    }
}

impl ScalarUDFImpl for Convert {
    fn name(&self) -> &str {
        "convert"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(self.to.clone())
    }

    /// Types are final only by now, so this is also where a wrong one is refused.
    fn simplify(
        &self,
        mut args: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let (_, from) = args[0].to_field(context.schema())?;
        if from.data_type() == self.to.data_type() && !self.stores_floats() {
            return Ok(ExprSimplifyResult::Simplified(args.swap_remove(0)));
        }
        check(&from, &self.to).map_err(|error| self.blame(error))?;
        Ok(ExprSimplifyResult::Original(args))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let zone = match call.args.get(1) {
            Some(ColumnarValue::Scalar(zone)) => zone.try_as_str().flatten(),
            _ => None,
        };
        let zone = zone.map(Zone::named).transpose()?;
        let convert = |values| {
            let converted = convert_in(zone.as_ref(), &values, &call.arg_fields[0], &self.to)
                .map_err(|error| self.blame(error))?;
            Result::<_>::Ok(match self.stores_floats() {
                true => with_one_nan(converted),
                false => converted,
            })
        };
        Ok(match &call.args[0] {
            ColumnarValue::Array(values) => convert(values.clone())?.into(),
            ColumnarValue::Scalar(value) => as_scalar(&convert(value.to_array()?)?)?.into(),
        })
    }
}
