//! The hidden columns `_row_id` and `_last_updated_sequence_number` of a table in format 3.
//!
//! Each is what the file stores, or else what the file's rows inherit. The source reads the first as a
//! further column of the table, and has the second as a constant of each file.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, CastExpr, col, is_not_null};
use iceberg::metadata_columns::{
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER, RESERVED_COL_NAME_ROW_ID,
};
use iceberg::spec::{NestedField, SchemaRef};
use inlay_iceberg::{LiveFile, lineage_fields};
use inlay_parquet::Inherited;

use super::target::ROW;
use crate::Result;
use crate::error::Lift;

pub(crate) const LINEAGE: [&str; 2] = [
    RESERVED_COL_NAME_ROW_ID,
    RESERVED_COL_NAME_LAST_UPDATED_SEQUENCE_NUMBER,
];
const STORED: [&str; 2] = ["__inlay_row_id", "__inlay_sequence_number"];
const INHERITED: [&str; 2] = ["__inlay_first_row_id", "__inlay_file_sequence_number"];

/// A table's schema, with the columns in which a file stores the lineage after its own.
pub(super) fn with_stored(schema: &SchemaRef) -> Result<SchemaRef> {
    let stored = lineage_fields().into_iter().zip(STORED);
    let stored = stored.map(|(field, name)| {
        Arc::new(NestedField {
            name: name.into(),
            ..(*field).clone()
        })
    });
    let schema = (**schema)
        .clone()
        .into_builder()
        .with_fields(stored)
        .build();
    Ok(Arc::new(schema.map_err(inlay_iceberg::Error::from).lift()?))
}

pub(super) fn inherited_fields() -> [Field; 2] {
    INHERITED.map(|name| Field::new(name, DataType::Int64, true))
}

/// The values of a file for the [`inherited_fields`].
pub(super) fn inherited_by(file: &LiveFile) -> [ScalarValue; 2] {
    file.inherited().map(|inherited| {
        ScalarValue::Int64(match inherited {
            Inherited::Counting(value) | Inherited::Constant(value) => Some(value),
            Inherited::Nothing => None,
        })
    })
}

/// One of the [`LINEAGE`] columns, by its index there, over the columns of the source.
pub(super) fn value(which: usize, source: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
    let (stored, mut inherited) = (col(STORED[which], source)?, col(INHERITED[which], source)?);
    if LINEAGE[which] == RESERVED_COL_NAME_ROW_ID {
        // The cast takes off the mark of a virtual column.
        let plain = Arc::new(Field::new(ROW, DataType::Int64, true));
        let position = CastExpr::new_with_target_field(col(ROW, source)?, plain, None);
        inherited = Arc::new(BinaryExpr::new(
            inherited,
            Operator::Plus,
            Arc::new(position),
        ));
    }
    let cases = vec![(is_not_null(stored.clone())?, stored)];
    Ok(Arc::new(CaseExpr::try_new(None, cases, Some(inherited))?))
}
