//! Rows in memory that a plan reads once.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};

use super::apply::{final_properties, memory_size};
use crate::Result;

/// Gives each batch away as it is read, so the join that copies it can reuse its memory.
#[derive(Debug, Clone)]
pub(super) struct Buffer {
    schema: SchemaRef,
    partitions: Arc<Vec<Mutex<Option<Vec<RecordBatch>>>>>,
    memory: Arc<MemoryReservation>,
    rows: usize,
    column_bytes: Vec<usize>,
}

#[derive(Debug)]
struct BufferExec {
    buffer: Buffer,
    projection: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl Buffer {
    /// `memory` must hold the [`memory_size`] of each batch.
    pub(super) fn new(
        schema: SchemaRef,
        batches: Vec<RecordBatch>,
        memory: MemoryReservation,
        partitions: usize,
    ) -> Self {
        let bytes = |column| {
            batches
                .iter()
                .map(|batch| inlay_iceberg::values::size_of(batch.column(column)))
                .sum()
        };
        let mut parts: Vec<_> = batches
            .chunks(batches.len().div_ceil(partitions).max(1))
            .map(<[_]>::to_vec)
            .collect();
        parts.resize_with(parts.len().max(1), Vec::new);
        Self {
            rows: batches.iter().map(RecordBatch::num_rows).sum(),
            column_bytes: (0..schema.fields().len()).map(bytes).collect(),
            partitions: Arc::new(
                parts
                    .into_iter()
                    .map(|part| Mutex::new(Some(part)))
                    .collect(),
            ),
            memory: Arc::new(memory),
            schema,
        }
    }
}

#[async_trait]
impl TableProvider for Buffer {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection
            .cloned()
            .unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let properties = final_properties(
            Arc::new(self.schema.project(&projection)?),
            self.partitions.len(),
        );
        Ok(Arc::new(BufferExec {
            buffer: self.clone(),
            projection,
            properties,
        }))
    }
}

impl DisplayAs for BufferExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SourceBufferExec: rows={}", self.buffer.rows)
    }
}

impl ExecutionPlan for BufferExec {
    fn name(&self) -> &str {
        "SourceBufferExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// The sizes decide which side of the join becomes the hash table.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if args.partition().is_none() {
            let bytes = self
                .projection
                .iter()
                .map(|&column| self.buffer.column_bytes[column]);
            statistics.num_rows = Precision::Inexact(self.buffer.rows);
            statistics.total_byte_size = Precision::Inexact(bytes.clone().sum());
            statistics
                .column_statistics
                .iter_mut()
                .zip(bytes)
                .for_each(|(column, bytes)| column.byte_size = Precision::Inexact(bytes));
        }
        Ok(Arc::new(statistics))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.buffer.partitions[partition]
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let batches = batches
            .ok_or_else(|| internal_datafusion_err!("the source of a write was read twice"))?;
        let (memory, projection) = (self.buffer.memory.clone(), self.projection.clone());
        let batches = batches.into_iter().map(move |batch| {
            memory.shrink(memory_size(&batch));
            Ok(batch.project(&projection)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            futures::stream::iter(batches),
        )))
    }
}
