//! The source of a MERGE, an UPDATE ... FROM or a DELETE ... USING.
//!
//! It is evaluated once, before the target is planned, and its keys prune the target. DataFusion's
//! dynamic filters would come too late to keep manifests shut or to narrow the conflict check.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::datasource::provider_as_source;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{
    Accumulator, Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore,
    ident, lit,
};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

use super::buffer::Buffer;
use crate::Result;

/// A column that is NULL only where a join found no source row.
pub(super) const FROM_SOURCE: &str = "__inlay_from_source";

/// Up to this many distinct keys are listed. A list prunes buckets, and the gaps within a range.
const MOST_LISTED_KEYS: usize = 1000;

/// Marks the place of the source in a plan. Its last columns are its keys.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Source(LogicalPlan);

/// The rows of a source.
pub(super) struct Evaluated {
    batches: Vec<RecordBatch>,
    schema: Arc<Schema>,
    memory: MemoryReservation,
}

pub(super) fn mark(source: LogicalPlan, keys: Vec<Expr>) -> Result<LogicalPlan> {
    let own = source.schema().columns().into_iter().map(Expr::Column);
    let keys = keys
        .into_iter()
        .enumerate()
        .map(|(i, key)| key.alias(format!("__inlay_key_{i}")));
    let input = LogicalPlanBuilder::from(source)
        .project(own.chain([lit(true).alias(FROM_SOURCE)]).chain(keys))?
        .build()?;
    Ok(LogicalPlan::Extension(Extension {
        node: Arc::new(Source(input)),
    }))
}

fn as_source(node: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Extension(extension) = node else {
        return None;
    };
    extension
        .node
        .as_any()
        .downcast_ref::<Source>()
        .map(|source| &source.0)
}

/// The source within a plan of changes, if there is one.
pub(super) fn find(changes: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut found = None;
    changes.apply(|node| {
        found = as_source(node).cloned();
        Ok(if found.is_some() {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    Ok(found)
}

/// Puts a plan with the same columns in the place of the source.
pub(super) fn replace(changes: LogicalPlan, with: &LogicalPlan) -> Result<LogicalPlan> {
    let replaced = changes.transform_up(|node| match as_source(&node) {
        Some(_) => Ok(Transformed::yes(with.clone())),
        None => Ok(Transformed::no(node)),
    });
    Ok(replaced?.data)
}

impl Evaluated {
    pub(super) async fn run(
        source: Arc<dyn ExecutionPlan>,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let memory = MemoryConsumer::new("the source of a write").register(context.memory_pool());
        // Names are by place, since the columns of a join can share one.
        let fields = source.schema().fields().clone();
        let fields = fields.iter().enumerate().map(|(i, field)| {
            (**field)
                .clone()
                .with_name(format!("c{i}"))
                .with_nullable(true)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let (mut stream, mut batches) = (
            execute_stream(Arc::new(CoalescePartitionsExec::new(source)), context)?,
            Vec::new(),
        );
        while let Some(batch) = stream.try_next().await? {
            memory.try_grow(super::apply::memory_size(&batch))?;
            batches.push(RecordBatch::try_new(
                schema.clone(),
                batch.columns().to_vec(),
            )?);
        }
        Ok(Self {
            batches,
            schema,
            memory,
        })
    }

    /// A scan of the rows, under the names that they have in `source`.
    pub(super) fn into_plan(self, source: &LogicalPlan, partitions: usize) -> Result<LogicalPlan> {
        let table = provider_as_source(Arc::new(Buffer::new(
            self.schema.clone(),
            self.batches,
            self.memory,
            partitions,
        )));
        let names = (source.schema().iter().zip(self.schema.fields())).map(
            |((qualifier, named), field)| {
                ident(field.name()).alias_qualified(qualifier.cloned(), named.name())
            },
        );
        LogicalPlanBuilder::scan("__inlay_source", table, None)?
            .project(names)?
            .build()
    }

    /// Conditions that a row of the target meets if its `columns` equal the keys of a source row.
    pub(super) fn key_conditions(&self, columns: &[&Field]) -> Result<Vec<Expr>> {
        let mut conditions = Vec::new();
        for (key, column) in (self.schema.fields().len() - columns.len()..).zip(columns) {
            if compares_alike(self.schema.field(key).data_type(), column.data_type()) {
                // A key that does not fit the column becomes NULL, and equals none of its values.
                let keys = self
                    .batches
                    .iter()
                    .map(|batch| cast(batch.column(key), column.data_type()));
                conditions.extend(summarise(column, &keys.collect::<Result<Vec<_>, _>>()?)?);
            }
        }
        Ok(conditions)
    }
}

/// Whether a key that equals a value of the column is still equal to it in the column's type.
fn compares_alike(key: &DataType, column: &DataType) -> bool {
    let is_exact = |of: &DataType| of.is_integer() || of.is_decimal();
    let is_naive = |of: &DataType| matches!(of, DataType::Date32 | DataType::Timestamp(_, None));
    key == column && !key.is_floating() && !key.is_nested()
        || is_exact(key) && is_exact(column)
        || key.is_string() && column.is_string()
        || is_naive(key)
            && is_naive(column)
            && !matches!(key, DataType::Timestamp(unit, _) if *unit < TimeUnit::Microsecond)
}

fn summarise(column: &Field, keys: &[ArrayRef]) -> Result<Vec<Expr>> {
    let (mut min, mut max) = (
        MinAccumulator::try_new(column.data_type())?,
        MaxAccumulator::try_new(column.data_type())?,
    );
    let mut distinct = HashSet::new();
    for keys in keys {
        min.update_batch(std::slice::from_ref(keys))?;
        max.update_batch(std::slice::from_ref(keys))?;
        if distinct.len() <= MOST_LISTED_KEYS {
            let runs = datafusion::arrow::compute::partition(std::slice::from_ref(keys))?.ranges();
            for run in runs.iter().filter(|run| keys.is_valid(run.start)) {
                distinct.insert(ScalarValue::try_from_array(keys, run.start)?);
                if distinct.len() > MOST_LISTED_KEYS {
                    break;
                }
            }
        }
    }
    let column = ident(column.name());
    let range = column
        .clone()
        .gt_eq(lit(min.evaluate()?))
        .and(column.clone().lt_eq(lit(max.evaluate()?)));
    Ok(match distinct.len() {
        0 => vec![lit(false)],
        1..=MOST_LISTED_KEYS => vec![
            range,
            column.in_list(distinct.into_iter().map(lit).collect(), false),
        ],
        _ => vec![range],
    })
}

impl UserDefinedLogicalNodeCore for Source {
    fn name(&self) -> &str {
        "InlaySource"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InlaySource")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.swap_remove(0)))
    }
}
