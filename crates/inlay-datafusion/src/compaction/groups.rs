//! Sorts and writes the groups of a compaction, here or on a worker.

use std::fmt;
use std::sync::Arc;

use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};
use inlay_iceberg::storage::{Io, Ledger};
use inlay_iceberg::{
    CompactedGroup, Group, PortableCompactedGroup, PortableGroup, PortableTable, Table,
};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::error::Lift;
use crate::memory::pools::SoftMemoryPool;
use crate::memory::{Part, is_strict, with_pool};
use crate::node::{Plan, final_properties, node_methods};
use crate::placement::{deal, reply};
use crate::write::apply::insert::in_table_order;

/// A group can be far larger than memory, so its sort spills even if the session has no limit.
const MEMORY_WITHOUT_LIMIT: usize = 4 << 30;

#[derive(Clone)]
pub(super) struct Rewriter {
    pub(super) context: Arc<TaskContext>,
    /// The number of groups to have in work.
    pub(super) at_once: usize,
}

/// Gives a reply for each group: its number and a [`PortableCompactedGroup`].
#[derive(Debug)]
pub(crate) struct RewriteGroupsExec {
    table: Table,
    groups: Vec<(usize, Group)>,
    at_once: Option<usize>,
    properties: Arc<PlanProperties>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PortableGroups {
    table: PortableTable,
    groups: Vec<(usize, PortableGroup)>,
    at_once: Option<usize>,
}

impl Rewriter {
    pub(super) fn new(mut context: Arc<TaskContext>, at_once: Option<usize>) -> Self {
        if !matches!(context.memory_pool().memory_limit(), MemoryLimit::Finite(_)) {
            context = with_pool(
                &context,
                Arc::new(SoftMemoryPool::new(MEMORY_WITHOUT_LIMIT)),
            );
        }
        let groups = if is_strict(&context) { 1 } else { 2 };
        Self {
            context,
            at_once: at_once.unwrap_or(groups),
        }
    }

    pub(super) async fn rewrite(
        &self,
        group: &Group,
        ledger: Arc<Ledger>,
    ) -> Result<CompactedGroup> {
        let (context, (schema, rows)) = (&self.context, group.read().lift()?);
        let memory =
            MemoryConsumer::new("the row groups of new files").register(context.memory_pool());
        let threads = context.session_config().target_partitions();
        let mut files = group
            .writer(ledger, threads, Part::RowGroup.share(context))
            .await
            .lift()?;
        let mut rows: SendableRecordBatchStream = Box::pin(RecordBatchStreamAdapter::new(
            schema.clone(),
            rows.map(Lift::lift),
        ));
        if group.needs_sort() {
            rows = in_table_order(group.table(), rows, context.clone())?;
        }
        while let Some(batch) = rows.try_next().await? {
            files.write(&batch, &schema).await.lift()?;
            memory.resize(files.memory_size());
        }
        files.finish(group).await.lift()
    }
}

impl RewriteGroupsExec {
    pub(super) fn new(table: Table, groups: Vec<(usize, Group)>, at_once: Option<usize>) -> Self {
        let properties = final_properties(reply::SCHEMA.clone(), 1);
        Self {
            table,
            groups,
            at_once,
            properties,
        }
    }

    pub(crate) fn split(&self, tasks: usize) -> Vec<Plan> {
        let mut shares = vec![Vec::new(); tasks];
        let homes = deal(self.groups.iter().map(|(_, group)| group.bytes()), tasks);
        self.groups
            .iter()
            .zip(homes)
            .for_each(|(group, task)| shares[task].push(group.clone()));
        let node = |groups| Arc::new(Self::new(self.table.clone(), groups, self.at_once)) as _;
        shares.into_iter().map(node).collect()
    }
}

impl PortableGroups {
    pub(crate) fn new(node: &RewriteGroupsExec, with_files: bool) -> Result<Self> {
        let groups = node.groups.iter().filter(|_| with_files);
        Ok(Self {
            table: PortableTable::new(&node.table).lift()?,
            groups: groups
                .map(|(number, group)| (*number, PortableGroup::new(group)))
                .collect(),
            at_once: node.at_once,
        })
    }

    pub(crate) fn open(self, io: &Io) -> Result<RewriteGroupsExec> {
        let table = self.table.open(io).lift()?;
        let groups =
            (self.groups.into_iter()).map(|(number, group)| (number, group.open(table.clone())));
        Ok(RewriteGroupsExec::new(
            table.clone(),
            groups.collect(),
            self.at_once,
        ))
    }
}

impl DisplayAs for RewriteGroupsExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RewriteGroupsExec: table={}", self.table.name())
    }
}

impl ExecutionPlan for RewriteGroupsExec {
    node_methods!("RewriteGroupsExec", leaf);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let rewriter = Rewriter::new(context, self.at_once);
        let rewrite = |(number, group): (usize, Group)| {
            let rewriter = rewriter.clone();
            async move {
                let ledger = Ledger::new(group.table().io().clone());
                let done =
                    PortableCompactedGroup::new(rewriter.rewrite(&group, ledger.clone()).await?);
                reply::to_row(&(number, done)).inspect(|_| ledger.hand_over())
            }
        };
        let rewrites: Vec<_> = self.groups.iter().cloned().map(rewrite).collect();
        let rows = futures::stream::iter(rewrites).buffer_unordered(rewriter.at_once);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
