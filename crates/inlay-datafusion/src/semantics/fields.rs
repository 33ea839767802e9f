//! The fields of a NULL struct are NULL.
//!
//! Arrow leaves arbitrary values there, and DataFusion hands them out (datafusion#25293).

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, StructArray};
use datafusion::arrow::compute::{is_null, nullif};
use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};

use super::kernel::{Kernel, map_values};
use super::risk::Risk;
use crate::Result;

/// The same structs, with NULL in each field of those that are NULL.
pub(super) const WITH_NULL_FIELDS: Kernel = Kernel {
    name: "with_null_fields",
    field: |arguments| {
        let own = (*arguments[0]).clone();
        Ok(Arc::new(match own.data_type().clone() {
            DataType::Struct(fields) => own.with_data_type(DataType::Struct(optional(&fields))),
            _ => own,
        }))
    },
    invoke: |call| map_values(&call.args[0], with_null_fields),
    is_strict: true,
    risk: Risk::None,
};

fn optional(fields: &Fields) -> Fields {
    let optional = |field: &FieldRef| (**field).clone().with_nullable(true);
    fields.iter().map(optional).collect()
}

fn with_null_fields(values: &ArrayRef) -> Result<ArrayRef> {
    let Some(structs) = values.as_struct_opt() else {
        return Ok(values.clone());
    };
    let mut columns = structs.columns().to_vec();
    if structs.null_count() > 0 {
        let absent = is_null(structs)?;
        for column in &mut columns {
            *column = nullif(column, &absent)?;
        }
    }
    let (fields, nulls) = (optional(structs.fields()), structs.nulls().cloned());
    let masked = StructArray::try_new_with_length(fields, columns, nulls, structs.len())?;
    Ok(Arc::new(masked))
}

fn masked(value: Expr, schema: &DFSchema) -> Transformed<Expr> {
    let is_safe = WITH_NULL_FIELDS.arguments_in(&value).is_some()
        || matches!(&value, Expr::ScalarFunction(call) if ["named_struct", "struct"].contains(&call.name()));
    match !is_safe && matches!(value.get_type(schema), Ok(DataType::Struct(_))) {
        true => Transformed::yes(WITH_NULL_FIELDS.call([value])),
        false => Transformed::no(value),
    }
}

/// Masks the struct at each step of a path.
pub(super) fn in_expression(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::ScalarFunction(call) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let ("get_field", [root, path @ ..]) = (call.name(), &call.args[..]) else {
        return Ok(Transformed::no(expr));
    };
    let mut changed = false;
    let value = path.iter().fold(root.clone(), |parent, name| {
        let parent = masked(parent, schema);
        changed |= parent.transformed;
        call.func.call(vec![parent.data, name.clone()])
    });
    Ok(match changed {
        true => Transformed::yes(value),
        false => Transformed::no(expr),
    })
}

/// Masks the structs that `unnest` takes apart.
pub(super) fn in_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let mut unnest = match node {
        LogicalPlan::Unnest(unnest) if !unnest.struct_type_columns.is_empty() => unnest,
        other => return Ok(Transformed::no(other)),
    };
    let columns = unnest.input.schema().columns().into_iter().enumerate();
    let columns = columns.map(|(place, column)| {
        let value = Expr::Column(column.clone());
        match unnest.struct_type_columns.contains(&place) {
            true => (WITH_NULL_FIELDS.call([value])).alias_qualified(column.relation, column.name),
            false => value,
        }
    });
    let input = Projection::try_new(columns.collect(), unnest.input.clone())?;
    unnest.input = Arc::new(LogicalPlan::Projection(input));
    Ok(Transformed::yes(LogicalPlan::Unnest(unnest)))
}
