//! Functions to which DataFusion gives a type that loses something.
//!
//! They take the place of its own in the session, so that the SQL planner sees the right type, and
//! become DataFusion's again as a plan is simplified.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{internal_err, plan_err};
use datafusion::functions::{core, math};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::binary::type_union_coercion;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs,
    ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

use super::uuids::BYTES;
use crate::Result;

/// Replaces those of the functions that are DataFusion's own.
pub(super) fn replace(registered: &mut [Arc<ScalarUDF>]) {
    let faults = [
        (math::ceil(), Fault::NoRoomToRound),
        (math::floor(), Fault::NoRoomToRound),
        (core::nvl(), Fault::FewTypes),
        (core::nvl2(), Fault::TypeOfTest),
        (core::coalesce(), Fault::NoUuids),
        (core::greatest(), Fault::NoUuids),
        (core::least(), Fault::NoUuids),
        (core::nullif(), Fault::NoUuids),
    ];
    for function in registered {
        if let Some((inner, fault)) = faults.iter().find(|(own, _)| own == function).cloned() {
            let signature = match fault {
                Fault::NoRoomToRound => inner.signature().clone(),
                _ => Signature::user_defined(Volatility::Immutable),
            };
            let retyped = Retyped {
                inner,
                fault,
                signature,
            };
            *function = Arc::new(retyped.into());
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Fault {
    /// The result has the type of the argument, in which 99.5 has no ceiling.
    NoRoomToRound,
    /// A decimal becomes a DOUBLE, and a date becomes text (datafusion#25964).
    FewTypes,
    /// The values take the type of the test (datafusion#26498).
    TypeOfTest,
    /// A UUID cannot meet a string or a NULL.
    NoUuids,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Retyped {
    inner: Arc<ScalarUDF>,
    fault: Fault,
    signature: Signature,
}

impl Retyped {
    /// The type in which a value is to be rounded, if it is not its own.
    fn with_room(&self, value: &DataType) -> Option<DataType> {
        match (self.fault, value) {
            (Fault::NoRoomToRound, &DataType::Decimal128(digits @ ..38, scale @ 1..)) => {
                Some(DataType::Decimal128(digits + 1, scale))
            }
            _ => None,
        }
    }

    /// Whether the arguments may be UUIDs, among strings and NULLs. A later rule converts those.
    fn meets_uuids<'a>(&self, mut types: impl Iterator<Item = &'a DataType> + Clone) -> bool {
        matches!(self.fault, Fault::FewTypes | Fault::NoUuids)
            && types.clone().any(|of| *of == BYTES)
            && types.all(|of| *of == BYTES || of.is_string() || of.is_null())
    }
}

/// The common type of two values, if it is a decimal or a kind of time and neither is text or a float.
fn exact_union(a: &DataType, b: &DataType) -> Option<DataType> {
    let is_exact = |of: &DataType| of.is_decimal() || of.is_temporal();
    let fits = |of: &DataType| is_exact(of) || of.is_integer() || of.is_null();
    type_union_coercion(a, b).filter(|common| fits(a) && fits(b) && is_exact(common))
}

impl ScalarUDFImpl for Retyped {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.inner.documentation()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let mended = match (self.fault, arguments) {
            _ if self.meets_uuids(arguments.iter()) => {
                let typed = |of: &DataType| if of.is_null() { BYTES } else { of.clone() };
                Some(arguments.iter().map(typed).collect())
            }
            (Fault::FewTypes, [a, b]) => exact_union(a, b).map(|common| vec![common; 2]),
            (Fault::TypeOfTest, [test, a, b]) => {
                type_union_coercion(a, b).map(|common| vec![test.clone(), common.clone(), common])
            }
            _ => None,
        };
        if let Some(types) = mended {
            return Ok(types);
        }
        let field = |of: &DataType| Arc::new(Field::new("", of.clone(), true));
        let fields: Vec<_> = arguments.iter().map(field).collect();
        let coerced = fields_with_udf(&fields, &*self.inner)?;
        Ok(coerced.iter().map(|of| of.data_type().clone()).collect())
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} needs the fields of its arguments", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        if self.meets_uuids(call.arg_fields.iter().map(|field| field.data_type())) {
            let as_bytes = |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(BYTES));
            let arg_fields = &call.arg_fields.iter().map(as_bytes).collect::<Vec<_>>();
            return (self.inner).return_field_from_args(ReturnFieldArgs { arg_fields, ..call });
        }
        let own = self.inner.return_field_from_args(call)?;
        Ok(match self.with_room(own.data_type()) {
            Some(wider) => Arc::new(Field::clone(&own).with_data_type(wider)),
            None => own,
        })
    }

    fn short_circuits(&self) -> bool {
        self.inner.short_circuits()
    }

    fn conditional_arguments<'a>(
        &self,
        args: &'a [Expr],
    ) -> Option<(Vec<&'a Expr>, Vec<&'a Expr>)> {
        self.inner.conditional_arguments(args)
    }

    fn simplify(
        &self,
        mut args: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        if self.fault != Fault::NoRoomToRound {
            let types = args.iter().map(|arg| arg.get_type(context.schema()));
            let types = types.collect::<Result<Vec<_>>>()?;
            if self.meets_uuids(types.iter()) && types.iter().any(DataType::is_string) {
                return plan_err!("{} cannot mix BINARY(16) and strings", self.name());
            }
            return Ok(match self.inner.simplify(args, context)? {
                ExprSimplifyResult::Original(args) => {
                    ExprSimplifyResult::Simplified(self.inner.call(args))
                }
                simplified => simplified,
            });
        }
        if let Some(wider) = self.with_room(&args[0].get_type(context.schema())?) {
            args[0] = cast(std::mem::take(&mut args[0]), wider);
        }
        Ok(ExprSimplifyResult::Simplified(self.inner.call(args)))
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let Some(wider) = self.with_room(&call.args[0].data_type()) {
            call.args[0] = call.args[0].cast_to(&wider, None)?;
        }
        self.inner.invoke_with_args(call)
    }
}
