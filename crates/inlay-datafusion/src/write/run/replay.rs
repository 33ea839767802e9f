//! Gives each attempt at a statement the same rows from the sources of an embedding program.
//!
//! Such a source may be a stream that can be read only once. Read again it would be empty, and
//! `WHEN NOT MATCHED BY SOURCE THEN DELETE` would empty the table. So its rows are recorded as they pass.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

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
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::recording::{Recording, cannot_repeat};
use crate::Result;
use crate::feed::ChangesTable;
use crate::files::is_files;
use crate::memory::relabelled;
use crate::memory::streams::{Streams, by_place, scan_as};
use crate::node::{Plan, heading, node_methods};
use crate::scan::provider::IcebergTable;
use crate::semantics::ctes::rows::{PlannedApart, SharedRows};

const NEEDS_MORE: &str = "it would now need other rows or columns of";

type Planner = Arc<dyn QueryPlanner + Send + Sync>;

/// What one statement has taken from its embedding program, over all its attempts.
///
/// It is an extension of the statement's settings.
#[derive(Debug, Default)]
pub(crate) struct Replays {
    /// Whether an earlier attempt has taken anything. A new read may then be a second one of that.
    is_retry: Arc<AtomicBool>,
    tables: Mutex<Vec<GivenTable>>,
    /// Each with how many equal leaves come before it in its plan.
    recorded: Mutex<Vec<(usize, Arc<RecordedTable>)>>,
}

/// A table that one of the program's catalogs or table functions gave.
#[derive(Debug)]
struct GivenTable {
    /// Its name, or the call that made it.
    name: String,
    table: Arc<dyn TableProvider>,
    /// Whether this attempt has asked for it.
    is_taken: bool,
}

/// One leaf of a plan, as a table.
#[derive(Debug)]
struct RecordedTable {
    leaf: LogicalPlan,
    planner: Planner,
    schema: SchemaRef,
    node: OnceCell<Plan>,
    is_retry: Arc<AtomicBool>,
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
        let mut tables = self.tables.lock();
        tables.iter_mut().for_each(|given| given.is_taken = false);
        let has_taken = !tables.is_empty() || !self.recorded.lock().is_empty();
        self.is_retry.store(has_taken, Relaxed);
        state.config_mut().set_extension(self.clone());
        state
    }

    /// The table that an earlier attempt was given for this name. Asking again could drain a queue twice.
    pub(crate) fn earlier_table(
        config: &SessionConfig,
        name: &str,
    ) -> Option<Arc<dyn TableProvider>> {
        let replays = config.get_extension::<Self>()?;
        let mut tables = replays.tables.lock();
        let given = (tables.iter_mut()).find(|given| given.name == name && !given.is_taken)?;
        given.is_taken = true;
        Some(given.table.clone())
    }

    /// Keeps a table that the program has given, for [`Replays::earlier_table`].
    pub(crate) fn keep_table(
        config: &SessionConfig,
        name: String,
        table: &Arc<dyn TableProvider>,
    ) -> Result<()> {
        let Some(replays) = config.get_extension::<Self>() else {
            return Ok(());
        };
        // An Inlay table, or a view of one, must be asked for again, to see the other writer's commit.
        let in_view = table.get_logical_plan().map(|of| IcebergTable::all_in(&of));
        if table.is::<GenerateSeriesTable>()
            || table.is::<IcebergTable>()
            || in_view
                .transpose()?
                .is_some_and(|tables| !tables.is_empty())
        {
            return Ok(());
        }
        if replays.is_retry.load(Relaxed) {
            return Err(cannot_repeat(NEEDS_MORE));
        }
        let table = table.clone();
        replays.tables.lock().push(GivenTable {
            name,
            table,
            is_taken: true,
        });
        Ok(())
    }

    /// Puts a recording in the place of each leaf of an optimised plan that might not give its rows twice.
    pub(crate) fn record(&self, plan: LogicalPlan, planner: &Planner) -> Result<LogicalPlan> {
        let mut leaves = Vec::new();
        let recorded = plan.transform_up_with_subqueries(|node| {
            if can_be_read_again(&node) {
                return Ok(Transformed::no(node));
            }
            // The sides of a self-join run at once, and each gets a recording of its own.
            let repeats = leaves.iter().filter(|leaf| is_same(leaf, &node)).count();
            leaves.push(node.clone());
            let table = self.table_for(&node, repeats, planner)?;
            scan_as("__inlay_replay", table, node.schema()).map(Transformed::yes)
        });
        Ok(recorded?.data)
    }

    fn table_for(
        &self,
        leaf: &LogicalPlan,
        repeats: usize,
        planner: &Planner,
    ) -> Result<Arc<RecordedTable>> {
        let mut recorded = self.recorded.lock();
        let mut known = recorded.iter().filter(|(own, _)| *own == repeats);
        if let Some((_, table)) = known.find(|(_, table)| is_same(&table.leaf, leaf)) {
            return Ok(table.clone());
        }
        if self.is_retry.load(Relaxed) {
            return Err(cannot_repeat(NEEDS_MORE));
        }
        let table = Arc::new(RecordedTable {
            leaf: leaf.clone(),
            planner: planner.clone(),
            schema: by_place(leaf.schema()),
            node: OnceCell::new(),
            is_retry: self.is_retry.clone(),
        });
        recorded.push((repeats, table.clone()));
        Ok(table)
    }
}

/// Two scans are equal if they have the same name, columns and filters, even if their tables differ.
fn is_same(a: &LogicalPlan, b: &LogicalPlan) -> bool {
    let address = |leaf| table_of(leaf).map(|table| Arc::as_ptr(&table).addr());
    a == b && address(a) == address(b)
}

fn table_of(node: &LogicalPlan) -> Option<Arc<dyn TableProvider>> {
    match node {
        LogicalPlan::TableScan(scan) => source_as_provider(&scan.source).ok(),
        _ => None,
    }
}

/// Only what is known to be a table, a file or a part of the plan itself.
pub(crate) fn can_be_read_again(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::TableScan(_) => table_of(node).is_some_and(|table| {
            table.is::<IcebergTable>()
                || is_files(&*table)
                || table.is::<ChangesTable>()
                || table.is::<MemTable>()
                || table.is::<EmptyTable>()
                || table.is::<GenerateSeriesTable>()
                || table.is::<CteWorkTable>()
                || table.is::<SharedRows>()
                || table.is::<PlannedApart>()
                || table.is::<Streams>()
                || table.is::<RecordedTable>()
        }),
        LogicalPlan::Extension(_) => !node.inputs().is_empty(),
        _ => true,
    }
}

#[async_trait]
impl TableProvider for RecordedTable {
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
            let source = in_one_partition(source);
            // An unbounded source stays one, and a sorted one needs no sort.
            let order = (source.equivalence_properties().clone()).with_new_schema(self.schema());
            let properties = PlanProperties::new(
                order.unwrap_or_else(|_| EquivalenceProperties::new(self.schema())),
                Partitioning::UnknownPartitioning(1),
                source.pipeline_behavior(),
                source.boundedness(),
            );
            Result::<Plan>::Ok(Arc::new(ReplayExec {
                recording: Recording::new(
                    source.clone(),
                    session.task_ctx(),
                    self.is_retry.clone(),
                ),
                properties: Arc::new(properties),
                source,
            }))
        });
        node.await.cloned()
    }
}

fn in_one_partition(plan: Plan) -> Plan {
    match plan.output_ordering().cloned() {
        _ if plan.output_partitioning().partition_count() == 1 => plan,
        Some(order) => Arc::new(SortPreservingMergeExec::new(order, plan)),
        None => Arc::new(CoalescePartitionsExec::new(plan)),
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
