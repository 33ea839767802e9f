//! DataFusion's logical optimiser, kept from the rewrites that change an answer.
//!
//! - [`simplifier`]: hides from the simplifier what it would get wrong.
//! - [`filters`]: where a filter may move, and the order in which its conditions run.
//! - [`joins`]: keeps the keys that reordering would lose in the join's condition.
//! - [`keys`]: the keys of a grouping that have one name.
//! - [`dependencies`]: drops what DataFusion believes about unique columns.
//! - [`nesting`]: expressions whose cost would double with each level. They are [`sealed`].
//! - [`projections`]: keeps two that are written alike.
//! - [`sharing`]: expressions that only seem to be the same.
//! - [`sorts`]: the keys by which DataFusion cannot sort, and the limit of a top k.
//!
//! A guarded rule keeps its name.

pub(super) mod dependencies;
pub(super) mod filters;
pub(super) mod joins;
mod keys;
mod nesting;
mod projections;
pub(super) mod sealed;
mod sharing;
mod simplifier;
pub(super) mod sorts;

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::rules::{LogicalRule, Rewritten, logical_rule};

/// Runs a rule on a node, or decides not to.
type Guard = fn(LogicalPlan, &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten;

/// The session's rules, each with its guard, and with our own among them.
pub(super) fn guarded(rules: &[LogicalRule]) -> Vec<LogicalRule> {
    let forget = logical_rule("inlay_forget_dependencies", dependencies::in_node);
    let each = rules.iter().flat_map(|rule| {
        let with = |guard: Guard| Arc::new(Guarded(rule.clone(), guard)) as LogicalRule;
        match rule.name() {
            "simplify_expressions" => vec![with(simplifier::guard)],
            "extract_equijoin_predicate" => vec![with(joins::guard)],
            "eliminate_group_by_constant" => vec![with(keys::guard)],
            "propagate_empty_relation" => vec![with(super::unions::guard)],
            "common_sub_expression_eliminate" => vec![with(sharing::guard)],
            "push_down_filter" => vec![
                with(filters::guard),
                logical_rule("inlay_filters_in_safe_order", filters::in_safe_order),
            ],
            "replace_distinct_aggregate" | "eliminate_join" | "eliminate_duplicated_expr" => {
                vec![forget.clone(), rule.clone()]
            }
            "optimize_projections" => vec![
                forget.clone(),
                logical_rule("inlay_tell_projections_apart", projections::tell_apart),
                rule.clone(),
            ],
            // These lose computed columns and fail on self joins (datafusion#25414, #24241).
            "extract_leaf_expressions" | "push_down_leaf_projections" => Vec::new(),
            _ => vec![rule.clone()],
        }
    });
    each.collect()
}

#[derive(Debug)]
struct Guarded(LogicalRule, Guard);

impl OptimizerRule for Guarded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, node: LogicalPlan, config: &dyn OptimizerConfig) -> Rewritten {
        (self.1)(node, &|node| self.0.rewrite(node, config))
    }
}
