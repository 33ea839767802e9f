//! Which correlated subqueries may run.
//!
//! DataFusion turns one into a join by pulling the correlated condition up to the top. That is
//! only right through some kinds of node, and it does not check them all. The rest are refused.

use datafusion::common::{DataFusionError, JoinType};
use datafusion::logical_expr::utils::{inspect_expr_pre, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, FetchType, GroupingSet, LogicalPlan, Operator, SkipType, Subquery,
};

use super::trees::{any_expression, any_node, any_part};
use crate::Result;
use crate::error::unsupported;

pub(crate) fn subquery(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::Exists(exists) => Some(&exists.subquery),
        Expr::InSubquery(within) => Some(&within.subquery),
        Expr::SetComparison(all) => Some(&all.subquery),
        Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}

/// Refuses the subqueries of an expression that would come out wrong.
pub(super) fn check(expr: &Expr) -> Result<()> {
    inspect_expr_pre(expr, |part| {
        match subquery(part).and_then(|found| obstacle(&found.subquery, part)) {
            Some(what) => unsupported(format!("a correlated subquery with {what}")),
            None => Ok(()),
        }
    })
}

/// Refuses a LATERAL subquery that would come out wrong (datafusion#25808, #25838).
pub(super) fn check_lateral(node: &LogicalPlan) -> Result<()> {
    let LogicalPlan::Join(join) = node else {
        return Ok(());
    };
    let mut right = &*join.right;
    if let LogicalPlan::SubqueryAlias(alias) = right {
        right = &alias.input;
    }
    match right {
        LogicalPlan::Subquery(lateral) => check(&Expr::ScalarSubquery(lateral.clone())),
        _ => Ok(()),
    }
}

/// Whether a filter below compares a column with the outer row by anything but `=`.
fn has_correlated_range(node: &LogicalPlan) -> bool {
    let is_range = |condition: &&Expr| {
        condition.contains_outer()
            && condition.any_column_refs()
            && !matches!(condition, Expr::BinaryExpr(binary) if binary.op == Operator::Eq)
    };
    any_part(node, |node| {
        matches!(node, LogicalPlan::Filter(filter)
            if split_conjunction(&filter.predicate).iter().any(is_range))
    })
}

/// What stands above a reference to the outer query that it cannot be pulled through.
fn obstacle(node: &LogicalPlan, used_as: &Expr) -> Option<&'static str> {
    use LogicalPlan as P;
    let is_correlated = |plan: &LogicalPlan| !plan.all_out_ref_exprs().is_empty();
    let mut below = node.inputs();
    below.retain(|input| is_correlated(input));
    let here = match node {
        _ if below.is_empty() => None,
        // The compared column would join the keys, and tell equal rows apart.
        P::Distinct(_) | P::Aggregate(_)
            if matches!(used_as, Expr::ScalarSubquery(_))
                && !matches!(node, P::Aggregate(aggregate) if !aggregate.aggr_expr.is_empty())
                && has_correlated_range(node) =>
        {
            Some("DISTINCT, and a condition other than =,")
        }
        P::Projection(_)
        | P::Filter(_)
        | P::SubqueryAlias(_)
        | P::Sort(_)
        | P::Distinct(Distinct::All(_)) => None,
        P::Aggregate(aggregate) if !aggregate.group_expr.is_empty() && has_total(aggregate) => {
            Some("ROLLUP, CUBE or an empty grouping set")
        }
        P::Aggregate(_) if matches!(used_as, Expr::ScalarSubquery(_)) => None,
        P::Aggregate(aggregate) => aggregate
            .group_expr
            .is_empty()
            .then_some("an aggregate and no GROUP BY, in EXISTS or IN,"),
        P::Limit(limit) => {
            let keeps_first = matches!(
                (limit.get_skip_type(), limit.get_fetch_type()),
                (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(Some(1..))))
            );
            (!keeps_first || !matches!(used_as, Expr::Exists(_))).then_some("LIMIT or OFFSET")
        }
        P::Join(join) => match join.join_type {
            JoinType::Inner => None,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
                if !is_correlated(&join.right) =>
            {
                None
            }
            JoinType::Right if !is_correlated(&join.left) => None,
            _ => Some("its condition inside an outer join"),
        },
        P::Window(_) => Some("a window function"),
        _ => Some("UNION, DISTINCT ON or UNNEST"),
    };
    here.or_else(|| below.into_iter().find_map(|input| obstacle(input, used_as)))
}

/// Whether it gives a row for all of its input together, and so one for no input.
pub(super) fn has_total(aggregate: &Aggregate) -> bool {
    aggregate.group_expr.iter().all(|key| match key {
        Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets.iter().any(Vec::is_empty),
        other => matches!(other, Expr::GroupingSet(_)),
    })
}

/// Names the cause if physical planning failed because a subquery did not become a join.
pub(crate) fn explain_failure<T>(optimised: &LogicalPlan, error: DataFusionError) -> Result<T> {
    let is_left =
        |expr: &Expr| subquery(expr).is_some_and(|found| !found.outer_ref_columns.is_empty());
    let found = any_node(optimised, |node| any_expression(node, is_left));
    match error.find_root() {
        DataFusionError::NotImplemented(_) if found => unsupported(
            "this correlated subquery (compare a column of its own to the outer value with =, or use a join)",
        ),
        _ => Err(error),
    }
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    any_part(expr, |part| subquery(part).is_some())
}
