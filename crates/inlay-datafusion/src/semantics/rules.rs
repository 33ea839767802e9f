//! Makes DataFusion's three kinds of rule, each of a name and a function.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{AnalyzerRule, ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::Result;
use crate::node::Plan;

pub(super) type Analysis = Arc<dyn AnalyzerRule + Send + Sync>;
pub(super) type LogicalRule = Arc<dyn OptimizerRule + Send + Sync>;
pub(super) type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
pub(super) type Rewritten = Result<Transformed<LogicalPlan>>;

type Analyze = fn(LogicalPlan, &ConfigOptions) -> Result<LogicalPlan>;
type Rewrite = fn(LogicalPlan) -> Rewritten;

/// A rule of the analyzer, which is given the whole plan.
pub(super) fn analysis(name: &str, analyze: Analyze) -> Analysis {
    Arc::new(Named(name.to_owned(), analyze))
}

/// A rule of the logical optimiser, which is given each node from the leaves up.
pub(super) fn logical_rule(name: &str, rewrite: Rewrite) -> LogicalRule {
    Arc::new(Named(name.to_owned(), rewrite))
}

/// A rule of the physical optimiser, which is given the whole plan and must keep its schema.
pub(super) fn physical_rule(
    name: &str,
    optimize: impl Fn(Plan, &ConfigOptions) -> Result<Plan> + Send + Sync + 'static,
) -> PhysicalRule {
    Arc::new(Named(name.to_owned(), optimize))
}

/// A rule's name in EXPLAIN, and its function.
struct Named<F>(String, F);

impl<F> fmt::Debug for Named<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl AnalyzerRule for Named<Analyze> {
    fn name(&self) -> &str {
        &self.0
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        (self.1)(plan, options)
    }
}

impl OptimizerRule for Named<Rewrite> {
    fn name(&self) -> &str {
        &self.0
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, node: LogicalPlan, _: &dyn OptimizerConfig) -> Rewritten {
        (self.1)(node)
    }
}

impl<F: Fn(Plan, &ConfigOptions) -> Result<Plan> + 'static> PhysicalOptimizerRule for Named<F> {
    fn name(&self) -> &str {
        &self.0
    }

    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        (self.1)(plan, config)
    }

    fn schema_check(&self) -> bool {
        true
    }
}
