//! Rows that wait in memory with their decimals in the narrowest word. Arrow gives each 16 bytes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray};
use datafusion::arrow::datatypes::{DataType, Decimal32Type, Decimal64Type, Decimal128Type};

/// The same values in less memory, or the array itself. [`unpacked`] brings its type back.
pub(super) fn packed(values: &ArrayRef) -> ArrayRef {
    let narrow = match *values.data_type() {
        DataType::Decimal128(digits @ ..=9, scale) => {
            narrowed::<Decimal32Type>(values, DataType::Decimal32(digits, scale))
        }
        DataType::Decimal128(digits @ ..=18, scale) => {
            narrowed::<Decimal64Type>(values, DataType::Decimal64(digits, scale))
        }
        _ => None,
    };
    narrow.unwrap_or_else(|| values.clone())
}

/// Values that may be [`packed`], in the type that they had before.
pub(super) fn unpacked(values: &ArrayRef, to: &DataType) -> ArrayRef {
    let wide: PrimitiveArray<Decimal128Type> = match (values.data_type(), to) {
        (DataType::Decimal32(..), DataType::Decimal128(..)) => {
            values.as_primitive::<Decimal32Type>().unary(i128::from)
        }
        (DataType::Decimal64(..), DataType::Decimal128(..)) => {
            values.as_primitive::<Decimal64Type>().unary(i128::from)
        }
        _ => return values.clone(),
    };
    Arc::new(wide.with_data_type(to.clone()))
}

/// Arrow does not hold a decimal to its precision, so a value may not fit.
fn narrowed<T>(values: &dyn Array, to: DataType) -> Option<ArrayRef>
where
    T: ArrowPrimitiveType<Native: TryFrom<i128>>,
{
    let (wide, mut fits) = (values.as_primitive::<Decimal128Type>(), true);
    let narrow = Vec::from_iter(wide.values().iter().map(|&value| {
        let narrow = T::Native::try_from(value).ok();
        fits &= narrow.is_some();
        narrow.unwrap_or_default()
    }));
    let narrow = PrimitiveArray::<T>::new(narrow.into(), wide.nulls().cloned());
    fits.then(|| Arc::new(narrow.with_data_type(to)) as _)
}
