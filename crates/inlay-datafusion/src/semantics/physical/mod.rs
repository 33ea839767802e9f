//! DataFusion's physical optimiser, kept from the rewrites that change an answer.
//!
//! - [`limits`]: optimises each subquery with a LIMIT or an OFFSET on its own.
//! - [`pushdown`]: takes filters to the scans, following each column by its place.
//! - [`loops`]: keeps nested-loop joins from spilling.

mod limits;
pub(crate) mod loops;
mod pushdown;

use std::sync::Arc;

use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

type Plan = Arc<dyn ExecutionPlan>;

/// The session's rules, with ours around them and in the place of two.
pub(super) fn guarded(rules: &[Rule]) -> Vec<Rule> {
    let rules: Vec<Rule> = (rules.iter())
        .map(|rule| match rule.name() {
            "FilterPushdown" => Arc::new(pushdown::OwnFilters(rule.clone())) as Rule,
            "FilterPushdown(Post)" => Arc::new(pushdown::RuntimeFilters),
            _ => rule.clone(),
        })
        .collect();
    let seal: Rule = Arc::new(limits::Seal(rules.clone()));
    let unseal: Rule = Arc::new(limits::Unseal);
    [vec![seal], rules, vec![unseal]].concat()
}
