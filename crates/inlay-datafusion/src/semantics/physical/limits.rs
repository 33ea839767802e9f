//! A subquery with a LIMIT or an OFFSET is optimised as a query of its own, and is a leaf to the rest.
//!
//! DataFusion moves sorts and limits up and down a plan. Across an inner limit it drops the sort
//! below an OFFSET, and takes too few rows from it (datafusion#24958). At the top it is right.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Statistics, internal_err};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::statistics::StatisticsContext;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties, StatisticsArgs,
};

use super::Rule;
use super::properties::AnyOrderExec;
use crate::Result;
use crate::node::{Plan, node_methods};
use crate::semantics::trees::any_part;

/// The first rule. It holds the others, to run them on each such subquery.
pub(super) struct Seal(pub(super) Vec<Rule>);

/// Puts those subqueries back, once the others have run.
pub(super) fn unseal(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    // The nodes above were planned without its order, and must not find it as they run.
    let unsealed = plan.transform_down(|node| match node.downcast_ref::<SealedExec>() {
        Some(sealed) => Ok(Transformed::yes(AnyOrderExec::over(sealed.plan.clone()))),
        None => Ok(Transformed::no(node)),
    });
    Ok(unsealed?.data)
}

/// Where a node stands in the query that is being optimised.
#[derive(Clone, Copy)]
enum Place {
    /// Nothing above it has sorted, limited or combined rows.
    Top,
    /// Below the query's own limit, and above its own sort.
    Limited,
    Inside,
}

impl Seal {
    pub(super) fn apply(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        match any_part(&plan, cuts_rows) {
            true => self.within(plan, Place::Top, config),
            false => Ok(plan),
        }
    }

    fn within(&self, node: Plan, place: Place, config: &ConfigOptions) -> Result<Plan> {
        let is_limit = node.is::<GlobalLimitExec>();
        let is_sort = node.is::<SortExec>();
        let below = match place {
            Place::Top if is_limit => Place::Limited,
            Place::Top if node.is::<ProjectionExec>() || node.is::<FilterExec>() => Place::Top,
            Place::Limited if node.is::<ProjectionExec>() || node.is::<LocalLimitExec>() => place,
            // A top k whose rows turn out to have its order is dropped, and its limit with it.
            Place::Top if is_sort && node.fetch().is_some() => {
                let limit = GlobalLimitExec::new(node.clone(), 0, node.fetch());
                return self.within(Arc::new(limit), place, config);
            }
            Place::Top | Place::Limited if is_sort => Place::Inside,
            _ if cuts_rows(&node) => return self.sealed(node, config),
            _ => Place::Inside,
        };
        let each = |child| self.within(child, below, config).map(Transformed::yes);
        Ok(node.map_children(each)?.data)
    }

    fn sealed(&self, subquery: Plan, config: &ConfigOptions) -> Result<Plan> {
        let subquery = self.within(subquery, Place::Top, config)?;
        let mut plan =
            (self.0.iter()).try_fold(subquery, |plan, rule| rule.optimize(plan, config))?;
        if plan.output_partitioning().partition_count() != 1 {
            plan = Arc::new(CoalescePartitionsExec::new(plan));
        }
        let properties = Arc::new(PlanProperties::new(
            EquivalenceProperties::new(plan.schema()),
            Partitioning::UnknownPartitioning(1),
            plan.pipeline_behavior(),
            plan.boundedness(),
        ));
        Ok(Arc::new(SealedExec { plan, properties }))
    }
}

/// Whether a node is a limit or a top k.
fn cuts_rows(node: &Plan) -> bool {
    node.is::<GlobalLimitExec>() || node.is::<SortExec>() && node.fetch().is_some()
}

/// Stands for an optimised plan in one partition, and tells nothing of its order.
#[derive(Debug)]
struct SealedExec {
    plan: Plan,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for SealedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SealedExec")
    }
}

impl ExecutionPlan for SealedExec {
    node_methods!("SealedExec", leaf);

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    /// Estimates only, since DataFusion answers aggregates from exact ones.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        _: &StatisticsArgs,
    ) -> Result<Arc<Statistics>> {
        let all = StatisticsContext::new().compute(&*self.plan, &StatisticsArgs::new())?;
        Ok(Arc::new(Arc::unwrap_or_clone(all).to_inexact()))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        internal_err!("a sealed subquery was left in a plan")
    }
}
