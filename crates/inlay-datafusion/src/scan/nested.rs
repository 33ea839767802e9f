//! Matches the fields inside structs, lists and maps by id.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};
use inlay_parquet::conform;

use crate::Result;
use crate::error::Lift;
use crate::semantics::convert::convert;

/// Holds the table's schema with its field ids.
#[derive(Debug)]
pub(super) struct Adapters(pub(super) SchemaRef);

#[derive(Debug)]
struct Adapter {
    stored: SchemaRef,
    table: SchemaRef,
    file: SchemaRef,
    /// Casts primitive columns, and makes those that the file lacks NULL.
    primitives: Arc<dyn PhysicalExprAdapter>,
}

/// A nested column of a file, in the type that the table has for it.
#[derive(Debug, Eq)]
struct ById {
    column: Arc<dyn PhysicalExpr>,
    stored: FieldRef,
    queried: FieldRef,
}

impl PhysicalExprAdapterFactory for Adapters {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> Result<Arc<dyn PhysicalExprAdapter>> {
        let primitives = DefaultPhysicalExprAdapterFactory.create(table.clone(), file.clone())?;
        Ok(Arc::new(Adapter {
            stored: self.0.clone(),
            table,
            file,
            primitives,
        }))
    }
}

impl PhysicalExprAdapter for Adapter {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> Result<Arc<dyn PhysicalExpr>> {
        let adapted = expr.transform_down(|expr| {
            let Some(name) = expr.downcast_ref::<Column>().map(Column::name) else {
                return Ok(Transformed::no(expr));
            };
            let found =
                [&self.file, &self.stored, &self.table].map(|schema| schema.fields().find(name));
            let adapted = match found {
                [Some((index, _)), Some((_, stored)), Some((_, queried))]
                    if stored.data_type().is_nested() =>
                {
                    Arc::new(ById {
                        column: Arc::new(Column::new(name, index)),
                        stored: stored.clone(),
                        queried: queried.clone(),
                    })
                }
                _ => self.primitives.rewrite(expr.clone())?,
            };
            Ok(Transformed::new(adapted, true, TreeNodeRecursion::Jump))
        });
        Ok(adapted?.data)
    }
}

impl PhysicalExpr for ById {
    fn return_field(&self, _: &Schema) -> Result<FieldRef> {
        Ok(self.queried.clone())
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let old = self.column.evaluate(batch)?.into_array(batch.num_rows())?;
        let current = conform(&old, self.stored.data_type()).lift()?;
        Ok(convert(&current, &self.stored, &self.queried)?.into())
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        vec![&self.column]
    }

    fn with_new_children(
        self: Arc<Self>,
        mut children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(Arc::new(Self {
            column: children.swap_remove(0),
            stored: self.stored.clone(),
            queried: self.queried.clone(),
        }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.column.fmt_sql(f)
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &Self) -> bool {
        self.column.eq(&other.column) && self.stored == other.stored
    }
}

impl Hash for ById {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.hash(state);
    }
}

impl fmt::Display for ById {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by_field_id({})", self.column)
    }
}
