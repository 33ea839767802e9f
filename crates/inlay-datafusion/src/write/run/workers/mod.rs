//! The plan of a write that runs on workers. The coordinator gets only descriptors back, and commits.

pub(crate) mod route;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, try_cast};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use inlay_iceberg::storage::{Io, Ledger};
use inlay_iceberg::{LiveFile, PortableTable, Writer};
use serde::{Deserialize, Serialize};

use self::route::route;
use super::join::{optimise, physical};
use super::source_rows::{between, compares_alike};
use super::{Applying, Kind, Write};
use crate::Result;
use crate::error::Lift;
use crate::placement::Plan;
use crate::placement::{Work, Workers, deal};
use crate::scan::keys::{Keys, MOST_KEYS};
use crate::scan::provider::IcebergTable;
use crate::scan::target::TargetFiles;
use crate::write::Changes;
use crate::write::apply::{ApplyChangesExec, Role};
use crate::write::lower::source;

/// From this many bytes of files, the workers read a source themselves. A smaller one passes
/// through the coordinator, where each of its keys can prune the target.
const LARGE_SOURCE_BYTES: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableApply {
    table: PortableTable,
    changes: Option<Changes>,
    files: BTreeMap<u32, Arc<LiveFile>>,
}

impl Write {
    /// `input` is the write's own, with something in the place of any source.
    pub(super) async fn on_workers(
        &self,
        workers: &Workers,
        state: &SessionState,
        input: LogicalPlan,
        files: &Arc<TargetFiles>,
    ) -> Result<Option<Applying>> {
        let state = workers.state(state);
        let (_, input) = self.plan_in_partitions(&state, input, files).await?;
        if !workers.are_worth(Work::of(&input)?.unwrap_or_default())
            || !workers.may_write(self.target.transaction.warehouse())
        {
            return Ok(None);
        }
        // The scan of the target is dealt out in the same way, so most changes stay on their worker.
        let sizes = files
            .scanned()
            .into_values()
            .map(|file| file.data.file_size_in_bytes());
        let homes: Arc<[_]> = deal(sizes, workers.tasks()).into();
        let (table, has_changes) = (
            self.target.version.table().clone(),
            matches!(self.kind, Kind::Change(_)),
        );
        let input = route(
            input,
            table,
            workers.tasks(),
            has_changes.then(|| homes.clone()),
        )?;
        let Applying { plan, node } =
            self.applying(&state, input, files.clone(), Role::Planned(homes))?;
        let plan = workers
            .take(Arc::new(CoalescePartitionsExec::new(plan)), &state)
            .await?;
        Ok(plan.map(|plan| Applying { plan, node }))
    }

    /// The plan in which the workers also read the source, if that is a large part of a table.
    pub(super) async fn with_source_on_workers(
        &self,
        workers: &Workers,
        state: &SessionState,
        files: &TargetFiles,
    ) -> Result<Option<Applying>> {
        let (Some(source), Kind::Change(changes)) = (source::find(&self.input)?, &self.kind) else {
            return Ok(None);
        };
        if !is_repeatable(&source)? {
            return Ok(None);
        }
        let scan = physical(&workers.state(state), &optimise(state, source.clone())?).await?;
        if Work::of(&scan)?.is_none_or(|work| work.bytes < LARGE_SOURCE_BYTES) {
            return Ok(None);
        }
        let mut free = state.clone();
        workers.give_to(&mut free);
        let Some(ranges) = self
            .key_ranges(&free, source, &scan.schema(), changes)
            .await?
        else {
            return Ok(None);
        };
        let input = source::replace(self.input.clone(), |source| Ok(source.clone()))?;
        let files = Arc::new(files.knowing(ranges, Keys::default()));
        self.on_workers(workers, state, input, &files).await
    }

    /// Conditions that each row of the target meets if the source has its keys.
    ///
    /// Gives `None` for a source of so few rows that the list of its keys serves better.
    ///
    /// `types` are the columns of `source` as it runs. Until the plan is analysed, its own schema
    /// may show a decimal where the join will compare a DOUBLE.
    async fn key_ranges(
        &self,
        state: &SessionState,
        source: LogicalPlan,
        types: &Schema,
        changes: &Changes,
    ) -> Result<Option<Vec<Expr>>> {
        let (schema, mut columns, mut bounds) =
            (source.schema().clone(), Vec::new(), vec![count(lit(1))]);
        for (key, &column) in (schema.fields().len() - changes.keys.len()..).zip(&changes.keys) {
            let column = self.target.columns.field(column);
            if compares_alike(types.field(key).data_type(), column.data_type()) {
                let key = Expr::Column(Column::from(schema.qualified_field(key)));
                // A key that does not fit the column becomes NULL, and equals none of its values.
                let key = try_cast(key, column.data_type().clone());
                bounds.extend([min(key.clone()), max(key)]);
                columns.push(column);
            }
        }
        let query = LogicalPlanBuilder::from(source)
            .aggregate(Vec::<Expr>::new(), bounds)?
            .build()?;
        let rows = collect(
            physical(state, &optimise(state, query)?).await?,
            state.task_ctx(),
        )
        .await?;
        let row = rows
            .iter()
            .filter(|batch| batch.num_rows() > 0)
            .flat_map(|batch| batch.columns());
        let row = row
            .map(|value| ScalarValue::try_from_array(value, 0))
            .collect::<Result<Vec<_>>>()?;
        Ok(match &row[..] {
            [ScalarValue::Int64(Some(rows)), bounds @ ..] if *rows > MOST_KEYS as i64 => {
                let ranges = columns.into_iter().zip(bounds.chunks(2));
                Some(
                    ranges
                        .map(|(column, bounds)| {
                            between(column, bounds[0].clone(), bounds[1].clone())
                        })
                        .collect(),
                )
            }
            _ => None,
        })
    }
}

/// Whether a plan gives the same rows each time, because it only filters and maps those of snapshots.
fn is_repeatable(plan: &LogicalPlan) -> Result<bool> {
    let varies = |node: &LogicalPlan| {
        let is_plain = match node {
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Union(_) => true,
            LogicalPlan::TableScan(scan) => {
                scan.fetch.is_none() && IcebergTable::of(&scan.source).is_some()
            }
            _ => false,
        };
        Ok(!is_plain || node.expressions().iter().any(Expr::is_volatile))
    };
    Ok(!plan.exists(varies)? && !source::has_subquery_around(plan)?)
}

impl PortableApply {
    pub(crate) fn new(node: &ApplyChangesExec, task: Option<usize>) -> Result<Self> {
        let mut files = node.files.scanned();
        files.retain(|&id, _| matches!(&node.role, Role::Planned(homes) if task.is_some() && homes.get(id as usize) == task.as_ref()));
        Ok(Self {
            table: PortableTable::new(node.writer.table()).lift()?,
            changes: node.changes.as_deref().cloned(),
            files,
        })
    }

    pub(crate) fn open(self, input: Plan, io: &Io, threads: usize) -> Result<ApplyChangesExec> {
        let writer = Writer::new(
            self.table.open(io).lift()?,
            Ledger::new(io.clone()),
            threads,
        )
        .lift()?;
        ApplyChangesExec::new(
            input,
            self.changes,
            Arc::new(TargetFiles::of(self.files)),
            writer,
            Role::Task,
        )
    }
}
