//! DataFusion's physical optimiser, kept from the rewrites that change an answer.
//!
//! - [`limits`]: optimises each subquery with a LIMIT or an OFFSET on its own.
//! - [`pushdown`]: takes filters to the scans, following each column by its place.
//! - [`properties`]: drops false beliefs about order and constants.
//! - [`operators`]: faults of the sort-merge join and of streaming windows.
//! - [`loops`]: keeps nested-loop joins from spilling.
//! - [`final_order`]: keeps a sorted result sorted.

mod final_order;
mod limits;
pub(crate) mod loops;
mod operators;
pub(crate) mod properties;
mod pushdown;

use std::sync::Arc;

use datafusion::physical_optimizer::PhysicalOptimizerRule;

use crate::node::Plan;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

/// The session's rules, with ours around them, among them and in the place of some.
pub(super) fn guarded(rules: &[Rule]) -> Vec<Rule> {
    let each = rules.iter().flat_map(|rule| -> Vec<Rule> {
        match rule.name() {
            "FilterPushdown" => vec![Arc::new(pushdown::OwnFilters(rule.clone()))],
            "FilterPushdown(Post)" => vec![
                Arc::new(operators::WholeRanges),
                Arc::new(pushdown::RuntimeFilters),
            ],
            "EnsureRequirements" => vec![
                Arc::new(properties::ForgetFalseProperties),
                Arc::new(properties::ValidSorts(rule.clone())),
            ],
            "ProjectionPushdown" => vec![Arc::new(operators::SafeProjections(rule.clone()))],
            // These cut off rows that a window above still needs (datafusion#26773), and the first
            // panics on NaN (datafusion#26445).
            "LimitAggregation" | "LimitPushPastWindows" => Vec::new(),
            _ => vec![rule.clone()],
        }
    });
    let rules: Vec<_> = each.collect();
    let seal: Rule = Arc::new(limits::Seal(rules.clone()));
    let unseal: Rule = Arc::new(limits::Unseal);
    let keep_order: Rule = Arc::new(final_order::KeepFinalOrder);
    [vec![seal], rules, vec![unseal, keep_order]].concat()
}
