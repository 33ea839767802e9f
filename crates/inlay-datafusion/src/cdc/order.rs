//! Sequences, which may have several parts: their types, and how they are compared in arrays and in plans.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use datafusion::arrow::row::{Row, RowConverter, Rows, SortField};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::{Expr, lit};
use inlay_iceberg::types::{arrow_type, primitive_type};
use std::sync::Arc;

use crate::Result;
use crate::error::Lift;
use crate::semantics::types::{optional, sql_type};

/// A part of a sequence in the widest type of its kind, so that each batch has the same.
pub(crate) fn sequence_field(part: &Field) -> Result<Field> {
    let stored = primitive_type(part.data_type()).map(|of| arrow_type(&of));
    let widest = match stored.transpose().lift()? {
        Some(DataType::Int32) => DataType::Int64,
        Some(DataType::Float32) => DataType::Float64,
        Some(DataType::Decimal128(_, scale)) => DataType::Decimal128(38, scale),
        Some(DataType::Utf8) => DataType::Utf8View,
        Some(other) => other,
        None if part.data_type().is_null() => DataType::Int64,
        None => {
            return plan_err!(
                "SEQUENCE BY cannot order by {}, which is {}; list its fields instead",
                part.name(),
                sql_type(part)
            );
        }
    };
    Ok(optional(part).with_data_type(widest))
}

/// The type of `__START_AT` and `__END_AT`: that of the sequence, or a struct of its parts.
pub(crate) fn period_type(sequence: &Fields) -> DataType {
    match &sequence[..] {
        [only] => only.data_type().clone(),
        _ => DataType::Struct(sequence.clone()),
    }
}

/// The reverse of [`period_type`].
pub(crate) fn period_parts(column: &Field) -> Fields {
    match column.data_type() {
        DataType::Struct(parts) => parts.iter().map(|part| optional(part)).collect(),
        _ => vec![optional(column)].into(),
    }
}

/// The parts of a value of [`period_type`].
pub(super) fn parts_of(value: Expr, column: &Field) -> Vec<Expr> {
    match column.data_type() {
        DataType::Struct(parts) => (parts.iter())
            .map(|part| get_field(value.clone(), part.name().as_str()))
            .collect(),
        _ => vec![value],
    }
}

/// Turns keys or sequences into bytes that compare as they do. A NULL comes first.
#[derive(Debug)]
pub(super) struct Codec(RowConverter);

impl Codec {
    pub(super) fn new<'a>(fields: impl IntoIterator<Item = &'a Field>) -> Result<Self> {
        let fields = fields.into_iter();
        let fields = fields.map(|field| SortField::new(field.data_type().clone()));
        Ok(Self(RowConverter::new(fields.collect())?))
    }

    pub(super) fn rows(&self, columns: &[ArrayRef]) -> Result<Rows> {
        Ok(self.0.convert_columns(columns)?)
    }

    pub(super) fn columns<'a>(
        &self,
        rows: impl IntoIterator<Item = Row<'a>>,
    ) -> Result<Vec<ArrayRef>> {
        Ok(self.0.convert_rows(rows)?)
    }

    /// The sequences in a column of [`period_type`].
    pub(super) fn rows_of_period(&self, column: &ArrayRef) -> Result<Rows> {
        match column.as_struct_opt() {
            Some(parts) => self.rows(&parts.flatten().1),
            None => self.rows(std::slice::from_ref(column)),
        }
    }

    /// The reverse of that.
    pub(super) fn period<'a>(
        &self,
        rows: impl IntoIterator<Item = Row<'a>>,
        sequence: &Fields,
    ) -> Result<ArrayRef> {
        let mut parts = self.columns(rows)?;
        if parts.len() == 1 {
            return Ok(parts.swap_remove(0));
        }
        let nulls = parts[0].nulls().cloned();
        Ok(Arc::new(StructArray::try_new(
            sequence.clone(),
            parts,
            nulls,
        )?))
    }

    /// The condition that a sequence with these parts comes before `bound`, or with `or_at` is equal to it.
    pub(super) fn is_before(&self, parts: Vec<Expr>, bound: Row<'_>, or_at: bool) -> Result<Expr> {
        let mut condition = lit(or_at);
        for (part, bound) in parts.into_iter().zip(self.columns([bound])?).rev() {
            let bound = lit(ScalarValue::try_from_array(&bound, 0)?);
            condition = (part.clone().lt(bound.clone())).or(part.eq(bound).and(condition));
        }
        Ok(condition)
    }
}
