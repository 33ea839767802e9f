//! The rows of a WITH that is read in several places, or of a query that is planned apart, as a table.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{Read, fresh_id};
use crate::Result;
use crate::memory::relabelled;
use crate::memory::streams::{by_place, scan_as};
use crate::node::Plan;
use crate::task::state_of;

/// Puts a scan of one table in the place of all reads of a group. The plan must be optimised.
pub(in crate::semantics) fn share(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut tables = HashMap::new();
    let shared = plan.transform_up_with_subqueries(|node| {
        let Some(Read { id, query }) = Read::of(&node) else {
            return Ok(Transformed::no(node));
        };
        let table = (tables.entry(*id)).or_insert_with(|| SharedRows(Arc::new(Rows::new(query))));
        let table = Arc::new(table.clone());
        scan_as("__inlay_materialized", table, query.schema()).map(Transformed::yes)
    });
    Ok(shared?.data)
}

/// A scan of the rows of an analysed query, with the columns called as in `names`.
pub(crate) fn apart(query: LogicalPlan, names: &DFSchema) -> Result<LogicalPlan> {
    let table = PlannedApart {
        schema: by_place(query.schema()),
        query,
        running: Mutex::default(),
    };
    // DataFusion takes two scans of one name for equal.
    let title = format!("__inlay_apart_{}", fresh_id());
    scan_as(&title, Arc::new(table), names)
}

/// A query that is optimised on its own, and runs once for all its readers.
#[derive(Debug)]
pub(crate) struct PlannedApart {
    query: LogicalPlan,
    schema: SchemaRef,
    /// The rows last for as long as a physical plan reads them.
    running: Mutex<Weak<Rows>>,
}

#[async_trait]
impl TableProvider for PlannedApart {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let running = self.running.lock().upgrade();
        let rows = match running {
            Some(rows) => rows,
            None => {
                let state = state_of(session)?;
                let query = (state.optimizer()).optimize(self.query.clone(), state, |_, _| {})?;
                let rows = Arc::new(Rows {
                    schema: self.schema(),
                    ..Rows::new(&query)
                });
                *self.running.lock() = Arc::downgrade(&rows);
                rows
            }
        };
        (SharedRows(rows).scan(session, projection, filters, limit)).await
    }
}

#[derive(Debug, Clone)]
pub(crate) struct SharedRows(Arc<Rows>);

#[derive(Debug)]
struct Rows {
    query: LogicalPlan,
    schema: SchemaRef,
    plan: OnceCell<Plan>,
    /// Whichever reader is waiting drives it, so it survives one that a LIMIT drops half-way.
    run: OnceLock<Run>,
}

type Run = Shared<BoxFuture<'static, Result<Arc<Collected>, Arc<DataFusionError>>>>;

#[derive(Debug)]
struct Collected {
    batches: Vec<RecordBatch>,
    memory: MemoryReservation,
}

impl Rows {
    fn new(query: &LogicalPlan) -> Self {
        Self {
            query: query.clone(),
            schema: by_place(query.schema()),
            plan: OnceCell::new(),
            run: OnceLock::new(),
        }
    }
}

#[async_trait]
impl TableProvider for SharedRows {
    fn schema(&self) -> SchemaRef {
        self.0.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let (rows, state) = (self.0.clone(), state_of(session)?);
        let plan = || (state.query_planner()).create_physical_plan(&self.0.query, state);
        let plan = self.0.plan.get_or_try_init(plan).await?.clone();
        let (schema, reader) = (self.schema(), Arc::new(Reader { rows, plan }));
        let scan = StreamingTableExec::try_new(schema, vec![reader], projection, [], false, limit);
        Ok(Arc::new(scan?))
    }
}

#[derive(Debug)]
struct Reader {
    rows: Arc<Rows>,
    plan: Plan,
}

async fn collect(
    plan: Plan,
    schema: SchemaRef,
    context: Arc<TaskContext>,
) -> Result<Arc<Collected>> {
    let memory = MemoryConsumer::new("a WITH or a subquery that runs only once")
        .register(context.memory_pool());
    let (mut rows, batches) = (execute_stream(plan, context)?, Vec::new());
    let mut collected = Collected { batches, memory };
    while let Some(batch) = rows.try_next().await? {
        collected.memory.try_grow(batch.get_array_memory_size())?;
        collected.batches.push(relabelled(&batch, &schema)?);
    }
    Ok(Arc::new(collected))
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.rows.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let run = self.rows.run.get_or_init(|| {
            let collected = collect(self.plan.clone(), self.rows.schema.clone(), context);
            collected.map_err(Arc::new).boxed().shared()
        });
        let batches = stream::once(run.clone())
            .map_err(DataFusionError::Shared)
            .map_ok(|collected| stream::iter(collected.batches.clone().into_iter().map(Ok)))
            .try_flatten();
        let schema = self.schema().clone();
        Box::pin(RecordBatchStreamAdapter::new(schema, batches))
    }
}
