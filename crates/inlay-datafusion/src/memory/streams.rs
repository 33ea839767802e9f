//! Streams of rows as a table or as the leaf of a plan, which reads them once.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, Statistics, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType, ident};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use crate::Result;
use crate::node::{Plan, final_properties, node_methods};

pub(crate) type Batches = BoxStream<'static, Result<RecordBatch>>;

#[derive(Clone)]
pub(crate) struct Streams {
    /// What EXPLAIN shows.
    title: String,
    schema: SchemaRef,
    partitions: Arc<Vec<Mutex<Option<Batches>>>>,
    size: Option<Size>,
}

/// The size of some rows. It decides which side of a join becomes the hash table.
#[derive(Debug, Clone, Default)]
pub(crate) struct Size {
    pub(crate) rows: usize,
    column_bytes: Vec<usize>,
}

#[derive(Debug)]
struct StreamsExec {
    streams: Streams,
    projection: Vec<usize>,
    properties: Arc<PlanProperties>,
}

impl Size {
    pub(crate) fn add(&mut self, batch: &RecordBatch) {
        self.rows += batch.num_rows();
        self.column_bytes.resize(batch.num_columns(), 0);
        for (bytes, column) in self.column_bytes.iter_mut().zip(batch.columns()) {
            *bytes += inlay_iceberg::values::size_of(column);
        }
    }
}

impl Streams {
    /// There must be at least one partition.
    pub(crate) fn new(
        title: String,
        schema: SchemaRef,
        partitions: Vec<Batches>,
        size: Option<Size>,
    ) -> Self {
        let partitions = partitions.into_iter().map(Some).map(Mutex::new);
        Self {
            title,
            schema,
            partitions: Arc::new(partitions.collect()),
            size,
        }
    }

    pub(crate) fn plan(&self, projection: Option<&Vec<usize>>) -> Result<Plan> {
        let all = || (0..self.schema.fields().len()).collect();
        let projection = projection.cloned().unwrap_or_else(all);
        let schema = Arc::new(self.schema.project(&projection)?);
        Ok(Arc::new(StreamsExec {
            streams: self.clone(),
            projection,
            properties: final_properties(schema, self.partitions.len()),
        }))
    }
}

/// A leaf that gives rows of `node` again, and makes the same promises about their order and partitions.
pub(super) fn in_place_of(node: &Plan, partitions: Vec<Batches>) -> Plan {
    Arc::new(StreamsExec {
        streams: Streams::new(node.name().into(), node.schema(), partitions, None),
        projection: (0..node.schema().fields().len()).collect(),
        properties: node.properties().clone(),
    })
}

/// Whether all rows of a plan come from [`Streams`].
pub(super) fn reads_only_streams(plan: &Plan) -> bool {
    match &plan.children()[..] {
        [] => plan.is::<StreamsExec>(),
        children => children.iter().all(|child| reads_only_streams(child)),
    }
}

/// Gives each batch away as it is read.
pub(super) fn from_batches(batches: Vec<RecordBatch>) -> Batches {
    futures::stream::iter(batches).map(Ok).boxed()
}

/// The first `rows` rows, or all.
pub(super) fn limited(batches: Batches, rows: Option<usize>) -> Batches {
    let Some(rows) = rows else {
        return batches;
    };
    let next = async |(mut batches, left): (Batches, usize)| {
        if left == 0 {
            return Ok(None);
        }
        Ok(batches.try_next().await?.map(|batch| {
            let taken = left.min(batch.num_rows());
            (batch.slice(0, taken), (batches, left - taken))
        }))
    };
    futures::stream::try_unfold((batches, rows), next).boxed()
}

/// The same rows, which keep `held` alive for as long as they are read.
pub(super) fn holding(batches: Batches, held: impl Send + 'static) -> Batches {
    let keep = move |batch| {
        let _ = &held;
        batch
    };
    batches.map(keep).boxed()
}

pub(super) fn with_schema(schema: SchemaRef, batches: Batches) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

impl fmt::Debug for Streams {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title)
    }
}

#[async_trait]
impl TableProvider for Streams {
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
    ) -> Result<Plan> {
        self.plan(projection)
    }
}

impl DisplayAs for StreamsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StreamsExec: {}", self.streams.title)
    }
}

impl ExecutionPlan for StreamsExec {
    node_methods!("StreamsExec", leaf);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if let (Some(size), None) = (&self.streams.size, args.partition()) {
            let bytes = |&column: &usize| size.column_bytes.get(column).copied().unwrap_or(0);
            let bytes = self.projection.iter().map(bytes);
            statistics.num_rows = Precision::Inexact(size.rows);
            statistics.total_byte_size = Precision::Inexact(bytes.clone().sum());
            for (column, bytes) in statistics.column_statistics.iter_mut().zip(bytes) {
                column.byte_size = Precision::Inexact(bytes);
            }
        }
        Ok(Arc::new(statistics))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.streams.partitions[partition]
            .lock()
            .take()
            .ok_or_else(|| internal_datafusion_err!("{:?} was read twice", self.streams))?;
        let projection = self.projection.clone();
        let batches = batches.map(move |batch| Ok(batch?.project(&projection)?));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}

/// A scan of a table whose columns go by place, under the names that they have in `named`.
pub(crate) fn scan_as(
    title: &str,
    table: Arc<dyn TableProvider>,
    named: &DFSchema,
) -> Result<LogicalPlan> {
    let own = table.schema();
    let columns = (named.iter().zip(own.fields())).map(|((qualifier, named), field)| {
        ident(field.name()).alias_qualified(qualifier.cloned(), named.name())
    });
    let scan = LogicalPlanBuilder::scan(title, provider_as_source(table), None)?;
    scan.project(columns)?.build()
}

/// The same columns with names by place, for a table that [`scan_as`] reads.
pub(crate) fn by_place(named: &DFSchema) -> SchemaRef {
    let fields = named.fields().iter().enumerate();
    let fields = fields.map(|(place, field)| Field::clone(field).with_name(format!("c{place}")));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}
