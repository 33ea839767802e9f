//! Numbers that wait in memory in a narrower word than their type has. Arrow gives each decimal 16 bytes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{
    DataType, Decimal32Type, Decimal64Type, Decimal128Type, Int32Type, Int64Type,
};

/// The same values in less memory, or the array itself. [`unpacked`] brings its type back.
pub(super) fn packed(values: &ArrayRef) -> ArrayRef {
    let narrow = match *values.data_type() {
        DataType::Int64 => narrowed::<Int64Type, Int32Type>(values, DataType::Int32),
        DataType::Decimal128(digits @ ..=9, scale) => {
            narrowed::<Decimal128Type, Decimal32Type>(values, DataType::Decimal32(digits, scale))
        }
        DataType::Decimal128(digits @ ..=18, scale) => {
            narrowed::<Decimal128Type, Decimal64Type>(values, DataType::Decimal64(digits, scale))
        }
        _ => None,
    };
    narrow.unwrap_or_else(|| values.clone())
}

/// Values that may be [`packed`], in the type that they had before.
pub(super) fn unpacked(values: &ArrayRef, to: &DataType) -> ArrayRef {
    match (values.data_type(), to) {
        (DataType::Int32, DataType::Int64) => widened::<Int32Type, Int64Type>(values, to),
        (DataType::Decimal32(..), DataType::Decimal128(..)) => {
            widened::<Decimal32Type, Decimal128Type>(values, to)
        }
        (DataType::Decimal64(..), DataType::Decimal128(..)) => {
            widened::<Decimal64Type, Decimal128Type>(values, to)
        }
        _ => values.clone(),
    }
}

/// Returns `None` if a value does not fit. Arrow does not even hold a decimal to its precision.
fn narrowed<Wide, Narrow>(values: &dyn Array, to: DataType) -> Option<ArrayRef>
where
    Wide: ArrowPrimitiveType,
    Narrow: ArrowPrimitiveType<Native: TryFrom<Wide::Native>>,
{
    let (wide, mut fits) = (values.as_primitive::<Wide>(), true);
    let narrow = Vec::from_iter(wide.values().iter().map(|&value| {
        let narrow = Narrow::Native::try_from(value).ok();
        fits &= narrow.is_some();
        narrow.unwrap_or_default()
    }));
    let narrow = PrimitiveArray::<Narrow>::new(narrow.into(), wide.nulls().cloned());
    fits.then(|| Arc::new(narrow.with_data_type(to)) as _)
}

fn widened<Narrow, Wide>(values: &dyn Array, to: &DataType) -> ArrayRef
where
    Narrow: ArrowPrimitiveType,
    Wide: ArrowPrimitiveType<Native: From<Narrow::Native>>,
{
    let wide = values.as_primitive::<Narrow>().unary::<_, Wide>(From::from);
    Arc::new(wide.with_data_type(to.clone()))
}
