//! Estimates the bytes of each value that a plan makes, before it runs.
//!
//! DataFusion's nodes gather rows up to a count. So that count has to be known before the first wide row is seen.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::projection::ProjectionExpr;
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::Result;
use crate::node::Plan;

/// The bytes of a string, a list or the like of which nothing is known.
const USUAL_BYTES: usize = 32;

/// What a count of repetitions is taken to be at least, unless it is a constant.
const UNKNOWN_COUNT: usize = 1024;

/// The bytes of one row of a node.
#[derive(Debug, Clone, Default)]
pub(crate) struct Widths {
    /// Of each column that it gives.
    columns: Vec<usize>,
    /// Of the largest value that it computes on the way.
    peak: usize,
}

impl Widths {
    /// Those of columns, of which some of varying size have been measured.
    pub(crate) fn of_schema(schema: &Schema, measured: impl Fn(usize) -> Option<usize>) -> Self {
        let columns = schema.fields().iter().enumerate().map(|(place, field)| {
            fixed_bytes(field.data_type()).unwrap_or_else(|| measured(place).unwrap_or(USUAL_BYTES))
        });
        Self {
            columns: columns.collect(),
            peak: 0,
        }
    }

    /// Those of expressions over these columns, whose results have this schema.
    pub(crate) fn project(&self, items: &[ProjectionExpr], output: &Schema) -> Self {
        let mut peak = 0;
        let values = items.iter().map(|item| self.value(&item.expr, &mut peak));
        let values: Vec<_> = values.collect();
        let columns = Self::of_schema(output, |place| values.get(place).copied()).columns;
        Self { columns, peak }
    }

    /// Those of a node, given those of its inputs.
    pub(super) fn of_node(node: &Plan, inputs: &[Self]) -> Result<Self> {
        let schema = node.schema();
        if let (Some(projection), [input]) = (node.downcast_ref::<ProjectionExec>(), inputs) {
            return Ok(input.project(projection.expr(), &schema));
        }
        let mut peak = 0;
        if let [input] = inputs {
            node.apply_expressions(&mut |expr| {
                input.value(expr, &mut peak);
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        let schemas: Vec<_> = node.children().iter().map(|child| child.schema()).collect();
        let sources = schemas.iter().zip(inputs).flat_map(|(schema, widths)| {
            let columns = schema.fields().iter().zip(&widths.columns).enumerate();
            columns.filter(|(_, (field, _))| fixed_bytes(field.data_type()).is_none())
        });
        let mut by_name = std::collections::HashMap::<_, usize>::new();
        let mut widest = None;
        for (place, (field, &bytes)) in sources {
            // The inputs of a union agree in the places of their columns, and not in their names.
            let is_union = matches!(node.name(), "UnionExec" | "InterleaveExec");
            let own = schema.fields().get(place).filter(|_| is_union);
            let known = by_name.entry(own.unwrap_or(field).name()).or_default();
            (*known, widest) = (bytes.max(*known), widest.max(Some(bytes.max(peak))));
        }
        // A column with a new name, such as an aggregate, can be any of the inputs.
        let width = |place: usize| by_name.get(schema.field(place).name()).copied().or(widest);
        let columns = Self::of_schema(&schema, width).columns;
        Ok(Self { columns, peak })
    }

    pub(super) fn row_bytes(&self) -> usize {
        sum(self.columns.iter().copied()).max(self.peak)
    }

    fn value(&self, expr: &Arc<dyn PhysicalExpr>, peak: &mut usize) -> usize {
        if let Some(column) = expr.downcast_ref::<Column>() {
            return self.columns.get(column.index()).copied().unwrap_or(0);
        }
        if let Some(literal) = expr.downcast_ref::<Literal>() {
            let value = literal.value();
            return value.size().saturating_sub(size_of::<ScalarValue>());
        }
        let operands = expr.children();
        let widths: Vec<_> = operands.iter().map(|one| self.value(one, peak)).collect();
        let (all, first) = (sum(widths.iter().copied()), widths.first().copied());
        let count = || operands.get(1).map_or(1, |count| count_of(count));
        let bytes = if let Some(call) = expr.downcast_ref::<ScalarFunctionExpr>() {
            fixed_bytes(call.return_type()).unwrap_or_else(|| match call.name() {
                "repeat" => first.unwrap_or(0).saturating_mul(count()),
                "array_repeat" => first.unwrap_or(0).max(8).saturating_mul(count()),
                "lpad" | "rpad" => count(),
                "left" | "right" => count().min(all),
                "md5" | "sha224" | "sha256" | "sha384" | "sha512" => USUAL_BYTES,
                _ => all.max(USUAL_BYTES),
            })
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            if *binary.op() == Operator::StringConcat {
                all
            } else {
                8
            }
        } else {
            widths.into_iter().max().unwrap_or(0)
        };
        *peak = bytes.max(*peak);
        bytes
    }
}

/// The bytes of each value of a type, unless they vary.
pub(crate) fn fixed_bytes(of: &DataType) -> Option<usize> {
    match of {
        DataType::Null | DataType::Boolean => Some(1),
        DataType::FixedSizeBinary(bytes) => Some(bytes.unsigned_abs() as usize),
        other => other.primitive_width(),
    }
}

fn sum(widths: impl Iterator<Item = usize>) -> usize {
    widths.fold(0, usize::saturating_add)
}

/// A constant count, or else a guess from the constants that it is computed with.
fn count_of(expr: &Arc<dyn PhysicalExpr>) -> usize {
    match expr.downcast_ref::<Literal>() {
        Some(literal) => match literal.value().cast_to(&DataType::Int64) {
            Ok(ScalarValue::Int64(Some(count))) => count.unsigned_abs() as usize,
            _ => 0,
        },
        None => (expr.children().into_iter().map(count_of)).fold(UNKNOWN_COUNT, usize::max),
    }
}
