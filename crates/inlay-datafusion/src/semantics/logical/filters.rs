//! Where a filter may move, and the order in which its conditions run.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::utils::normalize_float_zero_scalar;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::utils::{
    conjunction, merge_schema, split_conjunction, split_conjunction_owned,
};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator, binary_expr, lit};

use super::Rewritten;
use super::keys::has_namesakes;
use super::nesting::outgrows;
use crate::Result;
use crate::semantics::correlation::has_total;
use crate::semantics::ctes::Read;
use crate::semantics::risk::{Risk, only_if};

/// The most filters that one is split into. The last takes all conditions that are left.
const MOST_STEPS: usize = 8;

/// Guards the rule that moves filters towards the tables.
pub(super) fn guard(node: LogicalPlan, push_down: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let LogicalPlan::Filter(Filter {
        mut predicate,
        mut input,
        ..
    }) = node
    else {
        return push_down(node);
    };
    // The rule would merge these itself, and then go on unguarded.
    while let LogicalPlan::Filter(inner) = &*input {
        (predicate, input) = (inner.predicate.clone().and(predicate), inner.input.clone());
    }
    // A correlated condition is only left by now if it is to be refused, or joined on from here.
    let is_blocked = blocks_filters(&input) || predicate.contains_outer();
    let predicate = with_columns_first(predicate)?;
    let filter = |condition, rows| Filter::try_new(condition, rows).map(LogicalPlan::Filter);
    if is_blocked {
        return filter(predicate, input).map(Transformed::yes);
    }
    let (held, free): (Vec<_>, Vec<_>) = (split_conjunction(&predicate).into_iter())
        .partition(|condition| may_fail_on_key(condition, &input) || outgrows(condition, &input));
    let Some(held) = conjunction(held.into_iter().cloned()) else {
        return push_down(filter(predicate, input)?);
    };
    let below = match conjunction(free.into_iter().cloned()) {
        Some(free) => Arc::new(push_down(filter(free, input)?)?.data),
        None => input,
    };
    filter(held, below).map(Transformed::yes)
}

/// DataFusion would copy a condition on a join's key to the other table, on whose values it may fail.
fn may_fail_on_key(condition: &Expr, node: &LogicalPlan) -> bool {
    let LogicalPlan::Join(join) = node else {
        return false;
    };
    let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
    let columns = condition.column_refs();
    keys.filter_map(Expr::try_as_col)
        .any(|key| columns.contains(key))
        && matches!(
            Risk::of(condition, &join.schema),
            Risk::Overflow | Risk::Conversion
        )
}

/// Whether DataFusion would move a filter below this node that must stay above it.
fn blocks_filters(node: &LogicalPlan) -> bool {
    let is_cast = |key: &Expr| matches!(key, Expr::Cast(_) | Expr::TryCast(_));
    match node {
        LogicalPlan::Aggregate(aggregate) => {
            has_total(aggregate) || has_namesakes(&aggregate.group_expr)
        }
        LogicalPlan::Window(window) => window.window_expr.iter().any(|call| {
            matches!(call.clone().unalias(), Expr::WindowFunction(call) if call.params.partition_by.iter().any(is_cast))
        }),
        other => Read::of(other).is_some(),
    }
}

/// The rule merges the bounds on one column, and is right only if they are all written alike
/// (datafusion#25207).
fn with_columns_first(predicate: Expr) -> Result<Expr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq};
    let normalized = |value: &ScalarValue| lit(normalize_float_zero_scalar(value.clone()));
    let bound = |column: &Expr, op, value: &ScalarValue| match value.is_null() {
        true => lit(ScalarValue::Boolean(None)),
        false => binary_expr(column.clone(), op, normalized(value)),
    };
    let alike = predicate.transform_down(|part| {
        let new = match &part {
            Expr::BinaryExpr(both) if both.op == Operator::And => return Ok(Transformed::no(part)),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Eq | Gt | GtEq | Lt | LtEq),
                right,
            }) => match (&**left, &**right) {
                (Expr::Column(_), Expr::Literal(value, _)) => Some(bound(left, *op, value)),
                (Expr::Literal(value, _), Expr::Column(_)) => {
                    op.swap().map(|op| bound(right, op, value))
                }
                _ => None,
            },
            _ => None,
        };
        let new = new.unwrap_or(part);
        Ok(Transformed::new(new, true, TreeNodeRecursion::Jump))
    });
    Ok(alike?.data)
}

/// The conditions in steps, so that each that can fail sees only the rows that the safer ones left.
fn steps(predicate: Expr, schema: &DFSchema) -> Vec<Expr> {
    let mut conditions: Vec<_> = (split_conjunction_owned(predicate).into_iter())
        .map(|condition| (Risk::of(&condition, schema), condition))
        .collect();
    conditions.sort_by_key(|(risk, _)| *risk);
    let mut steps: Vec<Vec<Expr>> = Vec::new();
    for (risk, condition) in conditions {
        let is_full = steps.len() == MOST_STEPS;
        match steps.last_mut() {
            Some(last) if risk == Risk::None || is_full => last.push(condition),
            _ => steps.push(vec![condition]),
        }
    }
    steps.into_iter().filter_map(conjunction).collect()
}

fn needs_steps(predicate: &Expr, schema: &DFSchema) -> bool {
    split_conjunction(predicate).len() > 1
        && Risk::of(predicate, schema) > Risk::None
        && !predicate.is_volatile()
}

/// Splits a filter into its [`steps`].
///
/// DataFusion merges filters, and works out each condition for every row (datafusion#8927).
pub(super) fn in_safe_order(node: LogicalPlan) -> Rewritten {
    let filter = match node {
        LogicalPlan::Filter(filter) if needs_steps(&filter.predicate, filter.input.schema()) => {
            filter
        }
        other => return Ok(Transformed::no(other)),
    };
    let mut plan = Arc::unwrap_or_clone(filter.input);
    for step in steps(filter.predicate, &plan.schema().clone()) {
        plan = LogicalPlan::Filter(Filter::try_new(step, Arc::new(plan))?);
    }
    Ok(Transformed::yes(plan))
}

/// The same for the condition of an optimised join, where only a CASE can keep the steps apart.
pub(in crate::semantics) fn in_join(node: LogicalPlan) -> Rewritten {
    let mut join = match node {
        LogicalPlan::Join(join) if join.filter.is_some() => join,
        other => return Ok(Transformed::no(other)),
    };
    let schema = merge_schema(&[&join.left, &join.right]);
    // A sort-merge join ignores a condition without columns (datafusion#26010).
    if let (Some(condition), Some((key, _))) = (&mut join.filter, join.on.first())
        && !condition.any_column_refs()
    {
        *condition = std::mem::take(condition).and(key.clone().is_null().is_not_null());
    }
    let Some(condition) = join.filter.take_if(|all| needs_steps(all, &schema)) else {
        return Ok(Transformed::yes(LogicalPlan::Join(join)));
    };
    let last_first = steps(condition, &schema).into_iter().rev();
    join.filter = last_first.reduce(|rest, step| only_if(step, rest));
    Ok(Transformed::yes(LogicalPlan::Join(join)))
}
