//! Gives each attempt at a statement the same rows from the sources of an embedding program.
//!
//! Such a source may be a stream that can be read only once. Read again it would be empty, and
//! `WHEN NOT MATCHED BY SOURCE THEN DELETE` would empty the table. So its rows are recorded as they pass.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::empty::EmptyTable;
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::recording::{Recording, cannot_repeat};
use crate::Result;
use crate::files::is_files;
use crate::memory::relabelled;
use crate::memory::streams::{Streams, by_place, scan_as};
use crate::node::{Plan, final_properties, heading, node_methods};
use crate::scan::provider::IcebergTable;

/// The sources that one statement has read, over all its attempts. It is an extension of the statement's settings.
#[derive(Debug, Default)]
pub(crate) struct Replays(Mutex<Sources>);

#[derive(Debug, Default)]
struct Sources {
    /// Those of this attempt, each with the leaf of its plan that reads it.
    current: Vec<(LogicalPlan, Arc<Source>)>,
    /// Those of earlier attempts that this one has not asked for yet, in the order in which they were.
    earlier: Vec<(LogicalPlan, Arc<Source>)>,
    /// Whether an earlier attempt had a source. Any other leaf may then be a second read of that one.
    is_closed: bool,
}

/// One leaf of a plan, as a table.
#[derive(Debug)]
struct Source {
    leaf: LogicalPlan,
    planner: Arc<dyn QueryPlanner + Send + Sync>,
    schema: SchemaRef,
    node: OnceCell<Plan>,
}

#[derive(Debug)]
struct ReplayExec {
    /// It is no child, since an optimiser must not change what a later attempt will read.
    source: Plan,
    recording: Recording,
    properties: Arc<PlanProperties>,
}

impl Replays {
    /// The session for the next attempt. Its plans read through these.
    pub(crate) fn next_attempt(self: &Arc<Self>, mut state: SessionState) -> SessionState {
        let Sources {
            current,
            earlier,
            is_closed,
        } = &mut *self.0.lock();
        earlier.splice(..0, current.drain(..));
        *is_closed = !earlier.is_empty();
        state.config_mut().set_extension(self.clone());
        state
    }

    /// Puts a recording in the place of each leaf of an optimised plan that might not give its rows twice.
    pub(crate) fn record(
        &self,
        plan: LogicalPlan,
        planner: &Arc<dyn QueryPlanner + Send + Sync>,
    ) -> Result<LogicalPlan> {
        let recorded = plan.transform_up_with_subqueries(|node| match is_repeatable(&node) {
            true => Ok(Transformed::no(node)),
            false => scan_as(
                "__inlay_replay",
                self.source_of(&node, planner)?,
                node.schema(),
            )
            .map(Transformed::yes),
        });
        Ok(recorded?.data)
    }

    fn source_of(
        &self,
        leaf: &LogicalPlan,
        planner: &Arc<dyn QueryPlanner + Send + Sync>,
    ) -> Result<Arc<Source>> {
        let Sources {
            current,
            earlier,
            is_closed,
        } = &mut *self.0.lock();
        // Scans are equal if they have the same name, columns and filters, whatever their tables.
        let is_alike = |(known, _): &(LogicalPlan, _)| known == leaf;
        let is_same = |one: &(LogicalPlan, _)| {
            is_alike(one) && provider_address(&one.0) == provider_address(leaf)
        };
        if let Some((_, source)) = current.iter().find(|one| is_same(one)) {
            return Ok(source.clone());
        }
        // A table function makes a new table for each attempt, and is asked in the same order.
        let place = (earlier.iter().position(is_same)).or(earlier.iter().position(is_alike));
        let source = match place {
            Some(place) => earlier.remove(place).1,
            None if !*is_closed => Arc::new(Source {
                leaf: leaf.clone(),
                planner: planner.clone(),
                schema: by_place(leaf.schema()),
                node: OnceCell::new(),
            }),
            None => return Err(cannot_repeat("it would now need other rows or columns of")),
        };
        current.push((leaf.clone(), source.clone()));
        Ok(source)
    }
}

fn provider_address(leaf: &LogicalPlan) -> Option<*const ()> {
    let LogicalPlan::TableScan(scan) = leaf else {
        return None;
    };
    Some(Arc::as_ptr(&source_as_provider(&scan.source).ok()?).cast())
}

/// Only what is known to be a table, a file or a part of the plan itself.
fn is_repeatable(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).is_ok_and(|table| {
            table.is::<IcebergTable>()
                || is_files(&*table)
                || table.is::<MemTable>()
                || table.is::<EmptyTable>()
                || table.is::<GenerateSeriesTable>()
                || table.is::<CteWorkTable>()
                || table.is::<Streams>()
                || table.is::<Source>()
        }),
        LogicalPlan::Extension(_) => !node.inputs().is_empty(),
        _ => true,
    }
}

#[async_trait]
impl TableProvider for Source {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// The plan is optimised already, so nothing is pushed down to it.
    async fn scan(
        &self,
        session: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        // A source may give its stream away as it is planned, so that too happens only once.
        let node = self.node.get_or_try_init(async || {
            let source = self
                .planner
                .create_physical_plan(&self.leaf, session)
                .await?;
            Result::<Plan>::Ok(Arc::new(ReplayExec {
                recording: Recording::new(source.clone(), session.task_ctx()),
                properties: final_properties(self.schema(), 1),
                source,
            }))
        });
        node.await.cloned()
    }
}

impl DisplayAs for ReplayExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}source={}", heading(self, format), self.source.name())
    }
}

impl ExecutionPlan for ReplayExec {
    node_methods!("ReplayExec", leaf);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// The source's size decides which side of a join becomes the hash table.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let known = StatisticsContext::new().compute(&*self.source, &StatisticsArgs::new())?;
        Ok(Arc::new(Arc::unwrap_or_clone(known).to_inexact()))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let schema = self.schema();
        let rows = (self.recording.play()).map(move |batch| relabelled(&batch?, &schema));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
