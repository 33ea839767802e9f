//! Iceberg's partition transforms as functions, under Spark's names such as `system.bucket`.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::new_empty_array;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{ScalarValue, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use iceberg::spec::Transform;
use inlay_iceberg::partition::apply;

use crate::Result;
use crate::error::Lift;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Function {
    Years,
    Months,
    Days,
    Hours,
    Bucket,
    Truncate,
}

/// The function with this name, which may begin with that of the catalog.
pub(super) fn function(name: &str, catalog: &str) -> Option<Arc<ScalarUDF>> {
    use Function::{Bucket, Days, Hours, Months, Truncate, Years};
    let name = name.to_lowercase();
    let name = (name.strip_prefix(&format!("{}.", catalog.to_lowercase()))).unwrap_or(&name);
    let mut all = [Years, Months, Days, Hours, Bucket, Truncate].into_iter();
    Some(Arc::new(all.find(|known| known.name() == name)?.into()))
}

impl Function {
    fn transform(self, size: u32) -> Transform {
        match self {
            Self::Years => Transform::Year,
            Self::Months => Transform::Month,
            Self::Days => Transform::Day,
            Self::Hours => Transform::Hour,
            Self::Bucket => Transform::Bucket(size),
            Self::Truncate => Transform::Truncate(size),
        }
    }
}

/// The type in which a table would store such a value.
fn stored(of_type: &DataType) -> DataType {
    match of_type {
        DataType::Utf8View | DataType::LargeUtf8 => DataType::Utf8,
        DataType::BinaryView | DataType::LargeBinary => DataType::Binary,
        DataType::Int8 | DataType::Int16 | DataType::Null => DataType::Int32,
        DataType::Timestamp(TimeUnit::Second | TimeUnit::Millisecond, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => other.clone(),
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        match self {
            Self::Years => "system.years",
            Self::Months => "system.months",
            Self::Days => "system.days",
            Self::Hours => "system.hours",
            Self::Bucket => "system.bucket",
            Self::Truncate => "system.truncate",
        }
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        let value = match (self, arguments) {
            (Self::Bucket | Self::Truncate, [size, value]) if size.is_integer() => value,
            (Self::Bucket | Self::Truncate, _) => {
                return plan_err!("{} takes a whole number and a value", self.name());
            }
            (_, [value]) => value,
            _ => return plan_err!("{} takes one date or timestamp", self.name()),
        };
        let none = apply(self.transform(1), &new_empty_array(&stored(value))).lift()?;
        Ok(none.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let size = match &call.args[..] {
            [_] => 1,
            [ColumnarValue::Scalar(size), _]
                if let Ok(ScalarValue::Int32(Some(size @ 1..))) =
                    size.cast_to(&DataType::Int32) =>
            {
                size
            }
            _ => {
                return exec_err!(
                    "the first argument of {} must be a constant from 1 to 2147483647",
                    self.name()
                );
            }
        };
        let values = call.args[call.args.len() - 1].to_array(call.number_rows)?;
        let values = cast(&values, &stored(values.data_type()))?;
        Ok(apply(self.transform(size as u32), &values).lift()?.into())
    }
}
