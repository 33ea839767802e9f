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

use datafusion::config::ConfigOptions;

use super::rules::{PhysicalRule as Rule, physical_rule};
use crate::Result;
use crate::node::Plan;

/// Runs one of DataFusion's rules on a plan, or on the parts of it that the rule gets right.
type Guard = fn(&Rule, Plan, &ConfigOptions) -> Result<Plan>;

/// The session's rules, with ours around them, among them and in the place of some.
pub(super) fn guarded(rules: &[Rule]) -> Vec<Rule> {
    let each = rules.iter().flat_map(|rule| {
        let guard = |name, guard: Guard| {
            let rule = rule.clone();
            physical_rule(name, move |plan, config| guard(&rule, plan, config))
        };
        match rule.name() {
            "FilterPushdown" => vec![guard("inlay_push_down_filters", pushdown::own_filters)],
            "FilterPushdown(Post)" => vec![
                physical_rule("inlay_whole_ranges", operators::whole_ranges),
                physical_rule("inlay_runtime_filters", pushdown::runtime_filters),
            ],
            name @ "EnsureRequirements" => vec![
                physical_rule("inlay_forget_false_properties", properties::forget_false),
                guard(name, properties::valid_sorts),
            ],
            name @ "ProjectionPushdown" => vec![guard(name, operators::safe_projections)],
            // These cut off rows that a window above still needs (datafusion#26773), and the first
            // panics on NaN (datafusion#26445).
            "LimitAggregation" | "LimitPushPastWindows" => Vec::new(),
            _ => vec![rule.clone()],
        }
    });
    let rules: Vec<_> = each.collect();
    let seal = limits::Seal(rules.clone());
    let seal = physical_rule("inlay_seal_limits", move |plan, config| {
        seal.apply(plan, config)
    });
    let unseal = physical_rule("inlay_unseal_limits", limits::unseal);
    let keep_order = physical_rule("inlay_keep_final_order", |plan, _| {
        final_order::undealt(plan)
    });
    [vec![seal], rules, vec![unseal, keep_order]].concat()
}
