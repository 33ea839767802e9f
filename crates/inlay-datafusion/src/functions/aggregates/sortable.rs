//! Values of any type as bytes that sort as the values do.

use std::sync::LazyLock;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::utils::normalize_float_zero;
use datafusion::logical_expr::{Signature, Volatility};

use crate::Result;
use crate::semantics::floats::with_one_nan;

/// Turns the values of one type into bytes, and back.
#[derive(Debug)]
pub(super) struct Sortable {
    converter: RowConverter,
    null: Rows,
}

impl Sortable {
    pub(super) fn new(of: &DataType) -> Result<Self> {
        let converter = RowConverter::new(vec![SortField::new(of.clone())])?;
        let null = converter.convert_columns(&[new_null_array(of, 1)])?;
        Ok(Self { converter, null })
    }

    pub(super) fn bytes(&self, values: ArrayRef) -> Result<Rows> {
        Ok(self.converter.convert_columns(&[values])?)
    }

    /// The same, but floats that SQL takes for equal get the same bytes.
    pub(super) fn keys(&self, values: &ArrayRef) -> Result<Rows> {
        self.bytes(with_one_nan(normalize_float_zero(values)))
    }

    /// `None` is NULL.
    pub(super) fn values<'a>(
        &self,
        all: impl Iterator<Item = Option<&'a [u8]>>,
    ) -> Result<ArrayRef> {
        let parser = self.converter.parser();
        let rows: Vec<_> = all
            .map(|one| one.map_or(self.null.row(0), |one| parser.parse(one)))
            .collect();
        Ok(self.converter.convert_rows(rows)?.swap_remove(0))
    }
}

/// The signature of an aggregate whose arguments are of the types that [`plain`] gives.
pub(super) fn signature() -> &'static Signature {
    static OWN: LazyLock<Signature> =
        LazyLock::new(|| Signature::user_defined(Volatility::Immutable));
    &OWN
}

/// The same types without dictionaries, which do not come back from bytes.
pub(super) fn plain(types: &[DataType]) -> Vec<DataType> {
    let plain = |of: &DataType| match of {
        DataType::Dictionary(_, values) => (**values).clone(),
        other => other.clone(),
    };
    types.iter().map(plain).collect()
}
