//! The plain functions that Inlay puts into plans, each made of a name and two closures.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::risk::Risk;
use crate::Result;

/// A function of any arguments. Its name is its identity, and no registry has it.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) name: &'static str,
    /// The field of the result, given those of the arguments.
    pub(crate) field: fn(&[FieldRef]) -> Result<FieldRef>,
    pub(crate) invoke: fn(ScalarFunctionArgs) -> Result<ColumnarValue>,
    /// Whether a NULL argument always gives NULL.
    pub(crate) is_strict: bool,
    pub(crate) risk: Risk,
}

/// Its argument, of which no optimiser knows anything.
pub(crate) const OPAQUE: Kernel = Kernel {
    name: "opaque",
    field: as_first,
    invoke: |mut call| Ok(call.args.swap_remove(0)),
    is_strict: true,
    risk: Risk::None,
};

/// Its first argument, whatever the others are.
pub(crate) const FIRST: Kernel = Kernel {
    name: "first_argument",
    is_strict: false,
    ..OPAQUE
};

impl Kernel {
    /// A function that may fail, but that is not known to fail on ordinary values.
    pub(crate) const fn of_call(
        name: &'static str,
        field: fn(&[FieldRef]) -> Result<FieldRef>,
        invoke: fn(ScalarFunctionArgs) -> Result<ColumnarValue>,
    ) -> Self {
        Self {
            name,
            field,
            invoke,
            is_strict: false,
            risk: Risk::Call,
        }
    }

    /// A function that fails on the values that it was not meant for, so that other conditions run before it.
    pub(crate) const fn of_conversion(
        name: &'static str,
        field: fn(&[FieldRef]) -> Result<FieldRef>,
        invoke: fn(ScalarFunctionArgs) -> Result<ColumnarValue>,
    ) -> Self {
        Self {
            risk: Risk::Conversion,
            ..Self::of_call(name, field, invoke)
        }
    }

    pub(crate) fn call(self, args: impl Into<Vec<Expr>>) -> Expr {
        ScalarUDF::from(self).call(args.into())
    }

    /// The arguments, if the expression calls this function.
    pub(crate) fn arguments_in(self, expr: &Expr) -> Option<&[Expr]> {
        match expr {
            Expr::ScalarFunction(call) if call.func.inner().downcast_ref() == Some(&self) => {
                Some(&call.args)
            }
            _ => None,
        }
    }
}

/// The field of a function whose result is like its first argument.
pub(crate) fn as_first(arguments: &[FieldRef]) -> Result<FieldRef> {
    Ok(arguments[0].clone())
}

/// The same, for a result that may be NULL where that argument is not.
pub(crate) fn as_first_or_null(arguments: &[FieldRef]) -> Result<FieldRef> {
    Ok(Arc::new((*arguments[0]).clone().with_nullable(true)))
}

/// Applies a function of arrays to a value that may be a scalar.
pub(crate) fn map_values(
    value: &ColumnarValue,
    map: impl FnOnce(&ArrayRef) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    Ok(match value {
        ColumnarValue::Array(values) => map(values)?.into(),
        ColumnarValue::Scalar(one) => as_scalar(&map(&one.to_array()?)?)?.into(),
    })
}

/// Applies a function of arrays, which all have one length, to a call. Constants give a constant.
pub(crate) fn on_arrays(
    call: &ScalarFunctionArgs,
    map: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let is_constant = (call.args.iter()).all(|value| matches!(value, ColumnarValue::Scalar(_)));
    let result = map(&ColumnarValue::values_to_arrays(&call.args)?)?;
    Ok(match is_constant {
        true => as_scalar(&result)?.into(),
        false => result.into(),
    })
}

/// The only value of an array. DataFusion's own way to a scalar drops the mark of a list's UUIDs.
pub(crate) fn as_scalar(one: &ArrayRef) -> Result<ScalarValue> {
    match one.as_list_opt::<i32>() {
        Some(list) => Ok(ScalarValue::List(Arc::new(list.clone()))),
        None => ScalarValue::try_from_array(one, 0),
    }
}

/// The field of a result that has a fixed type, and may be NULL.
pub(crate) fn nullable(of: DataType) -> Result<FieldRef> {
    Ok(Arc::new(Field::new("", of, true)))
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("{} needs the fields of its arguments", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        (self.field)(call.arg_fields)
    }

    fn is_strict(&self) -> bool {
        self.is_strict
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.invoke)(call)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
