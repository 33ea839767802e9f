//! The outermost query planner of a context that has Inlay attached.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};

use crate::Result;
use crate::memory::bounded::bounded;
use crate::node::Plan;
use crate::placement::{Workers, is_for_workers};
use crate::scan::counts::without_settled_filters;
use crate::scan::order::free_order_of_deletes;
use crate::scan::provider::IcebergTable;
use crate::scan::sieve::with_sieves;
use crate::scan::widths::ScanWidths;
use crate::semantics::correlation::explain_failure;
use crate::semantics::finish;
use crate::semantics::physical::loops::without_spilling;
use crate::task::state_of;
use crate::write::lower::node::as_write;
use crate::write::run::planner::{WritePlanner, explain_write};
use crate::write::run::replay::Replays;
use crate::write::run::retry::repin;

/// Plans writes, and leaves all else to the planner that the session had.
#[derive(Debug)]
pub(crate) struct InlayQueryPlanner(pub(crate) Arc<dyn QueryPlanner + Send + Sync>);

#[async_trait]
impl QueryPlanner for InlayQueryPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &dyn Session,
    ) -> Result<Plan> {
        if let LogicalPlan::Explain(explain) = plan
            && let Some(node) = as_write(&explain.plan)
        {
            return explain_write(explain, node, state_of(session)?).await;
        }
        if plan.exists(|node| Ok(as_write(node).is_some()))? {
            let planner =
                DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(WritePlanner)]);
            return planner.create_physical_plan(plan, session).await;
        }
        // DataFusion asks the catalog for each table apart. A commit between two must not show.
        let unpinned: Vec<_> = IcebergTable::all_in(plan)?
            .into_iter()
            .filter(|table| table.is_unpinned)
            .collect();
        let repinned = match unpinned
            .iter()
            .map(|table| &table.transaction)
            .max_by_key(|transaction| transaction.began())
        {
            Some(latest) if unpinned.len() > 1 => Some(repin(plan.clone(), latest).await?),
            _ => None,
        };
        let plan = repinned.as_ref().unwrap_or(plan);
        let unfiltered = without_settled_filters(plan, session).await?;
        let mut settled = unfiltered.unwrap_or_else(|| plan.clone());
        if let Some(replays) = session.config().get_extension::<Replays>() {
            settled = replays.record(settled, &self.0)?;
        }
        let settled = &finish(settled)?;
        let physical = (self.0.create_physical_plan(settled, session).await).and_then(with_sieves);
        let physical = physical.or_else(|error| explain_failure(plan, error))?;
        let physical = without_spilling(physical, session.runtime_env())?;
        let mut physical = free_order_of_deletes(physical)?;
        // A worker bounds its own part of a plan, by its own limit.
        if !is_for_workers(session.config()) {
            let pool = &*session.runtime_env().memory_pool;
            let scans = ScanWidths::measure(&physical, pool).await?;
            physical = bounded(physical, pool, session.config(), &|leaf| scans.of(leaf))?;
        }
        match Workers::of(session.config()) {
            Some(workers) => workers.query(settled, physical, state_of(session)?).await,
            None => Ok(physical),
        }
    }
}
