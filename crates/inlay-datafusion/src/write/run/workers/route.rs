//! Takes each change to the task that is to write it.
//!
//! The engine shuffles by hash only, which would share a few large files out badly. So a row is
//! given a ticket: a number whose hash is known to lead to its task.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use datafusion::arrow::compute::{is_not_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Schema, UInt32Type};
use datafusion::common::hash_utils::create_hashes;
use datafusion::common::internal_datafusion_err;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::metrics::Time;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use datafusion::physical_plan::repartition::{
    BatchPartitioner, REPARTITION_RANDOM_STATE, RepartitionExec,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::StreamExt;
use inlay_iceberg::partition::{Derived, Partitioner};
use inlay_iceberg::storage::Io;
use inlay_iceberg::{PortableTable, Table};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::Lift;
use crate::memory::memory_size;
use crate::node::{Plan, heading, node_methods};
use crate::write::changes::ChangeColumns;

const TICKET: &str = "__inlay_ticket";

/// The first new rows from each partition go to the first task, so that a few rows make one file.
const GATHERED_BYTES: usize = 1 << 20;

/// Adds the column of tickets.
#[derive(Debug, Clone)]
pub(crate) struct RouteExec {
    input: Plan,
    table: Table,
    rules: Arc<Rules>,
    properties: Arc<PlanProperties>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Rules {
    tasks: usize,
    /// The task of each file, by the file's number. Absent if the input is only new rows.
    files: Option<Arc<[usize]>>,
    /// The task on the same worker as this one.
    nearest: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableRoute {
    table: PortableTable,
    rules: Rules,
}

/// The work of one partition.
struct Router {
    rules: Arc<Rules>,
    /// By task.
    tickets: Vec<u32>,
    /// What decides the task of a new row. With none, it is written where it is.
    keys: Vec<Derived>,
    new_bytes: usize,
}

/// The rows of `input` in one partition for each task. See [`Rules`] for `files`.
pub(super) fn route(
    input: Plan,
    table: Table,
    tasks: usize,
    files: Option<Arc<[usize]>>,
) -> Result<Plan> {
    let (schema, rules) = (
        input.schema(),
        Rules {
            tasks,
            files,
            nearest: 0,
        },
    );
    let ticket = Arc::new(Column::new(TICKET, schema.fields().len()));
    let routed = Arc::new(RouteExec::new(input, table, Arc::new(rules)));
    // The engine multiplies the partitions by the tasks.
    let shuffled = RepartitionExec::try_new(routed, Partitioning::Hash(vec![ticket], 1))?;
    let own = (schema.fields().iter().enumerate()).map(|(i, field)| {
        ProjectionExpr::new(Arc::new(Column::new(field.name(), i)), field.name())
    });
    Ok(Arc::new(ProjectionExec::try_new(own, Arc::new(shuffled))?))
}

impl RouteExec {
    fn new(input: Plan, table: Table, rules: Arc<Rules>) -> Self {
        let mut fields = input.schema().fields().to_vec();
        fields.push(Arc::new(Field::new(TICKET, DataType::UInt32, false)));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(Schema::new(fields))),
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count()),
            input.pipeline_behavior(),
            input.boundedness(),
        );
        Self {
            input,
            table,
            rules,
            properties: Arc::new(properties),
        }
    }

    fn router(&self) -> Result<Router> {
        let metadata = self.table.metadata();
        let partitioner =
            Partitioner::new(metadata.default_partition_spec(), metadata.current_schema())
                .lift()?;
        let gathers = self.table.settings().lift()?.gathers_partitions;
        Ok(Router {
            rules: self.rules.clone(),
            tickets: tickets(self.rules.tasks)?,
            keys: if gathers {
                partitioner.fields().to_vec()
            } else {
                Vec::new()
            },
            new_bytes: 0,
        })
    }
}

/// Tries numbers until there is one for each task.
fn tickets(tasks: usize) -> Result<Vec<u32>> {
    let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..64 * tasks as u32));
    let (key, mut found) = (Arc::new(Column::new(TICKET, 0)), vec![None; tasks]);
    BatchPartitioner::new_hash_partitioner(vec![key], tasks, Time::new())?.partition(
        RecordBatch::try_from_iter([(TICKET, numbers)])?,
        |task, numbers| {
            found[task] = numbers
                .column(0)
                .as_primitive::<UInt32Type>()
                .values()
                .first()
                .copied();
            Ok(())
        },
    )?;
    let found: Option<_> = found.into_iter().collect();
    found.ok_or_else(|| internal_datafusion_err!("no hash leads to one of {tasks} tasks"))
}

impl Router {
    fn tickets_for(&mut self, batch: &RecordBatch) -> Result<UInt32Array> {
        let Some(homes) = self.rules.files.clone() else {
            let tasks = self.tasks_of_new_rows(batch, |column| Ok(batch.column(column).clone()))?;
            return Ok(UInt32Array::from_iter_values(
                tasks.into_iter().map(|task| self.tickets[task]),
            ));
        };
        let files = batch.file_ids();
        let new = match files.null_count() {
            0 => Vec::new(),
            // The values of an old row are arbitrary, and a transform could fail on them.
            _ => self.tasks_of_new_rows(batch, |column| {
                Ok(nullif(&batch.new_values()[column], &is_not_null(files)?)?)
            })?,
        };
        let tasks = files
            .iter()
            .enumerate()
            .map(|(row, file)| file.map_or_else(|| new[row], |file| homes[file as usize]));
        Ok(UInt32Array::from_iter_values(
            tasks.map(|task| self.tickets[task]),
        ))
    }

    fn tasks_of_new_rows(
        &mut self,
        batch: &RecordBatch,
        column: impl Fn(usize) -> Result<ArrayRef>,
    ) -> Result<Vec<usize>> {
        if self.keys.is_empty() {
            let task = if self.new_bytes < GATHERED_BYTES {
                0
            } else {
                self.rules.nearest
            };
            self.new_bytes += memory_size(batch);
            return Ok(vec![task; batch.num_rows()]);
        }
        let keys = self
            .keys
            .iter()
            .map(|key| key.evaluate(&column(key.column())?).lift());
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(
            keys.collect::<Result<Vec<_>>>()?,
            REPARTITION_RANDOM_STATE.random_state(),
            &mut hashes,
        )?;
        Ok(hashes
            .into_iter()
            .map(|hash| (hash % self.rules.tasks as u64) as usize)
            .collect())
    }
}

impl PortableRoute {
    pub(crate) fn new(node: &RouteExec, task: usize) -> Result<Self> {
        let rules = Rules {
            nearest: task,
            ..(*node.rules).clone()
        };
        Ok(Self {
            table: PortableTable::new(&node.table).lift()?,
            rules,
        })
    }

    pub(crate) fn open(self, input: Plan, io: &Io) -> Result<RouteExec> {
        Ok(RouteExec::new(
            input,
            self.table.open(io).lift()?,
            Arc::new(self.rules),
        ))
    }
}

impl DisplayAs for RouteExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}tasks={}", heading(self, format), self.rules.tasks)
    }
}

impl ExecutionPlan for RouteExec {
    node_methods!("RouteExec", input);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self::new(
            children.swap_remove(0),
            self.table.clone(),
            self.rules.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (mut router, schema) = (self.router()?, self.schema());
        let rows = self.input.execute(partition, context)?.map(move |batch| {
            let batch = batch?;
            let mut columns = batch.columns().to_vec();
            columns.push(Arc::new(router.tickets_for(&batch)?));
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
