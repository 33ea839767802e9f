//! DataFusion takes a run of inner joins apart and puts it together in another order. It then gives
//! all their keys one rule for NULL (datafusion#16356), and drops a key over three tables that fits
//! none of the new joins. Such keys stay in the join's condition until the optimiser is done.

use std::collections::HashMap;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::Rewritten;
use crate::semantics::kernel::OPAQUE;

/// Guards the rule that makes keys of a join's condition.
pub(super) fn guard(node: LogicalPlan, extract: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    Ok(with_keys(node, extract)?.update_data(with_plain_keys))
}

/// Makes keys of all that is left in the condition of an optimised join.
pub(in crate::semantics) fn with_all_keys(node: LogicalPlan) -> Rewritten {
    with_keys(node, &|join| {
        ExtractEquijoinPredicate.rewrite(join, &OptimizerContext::new())
    })?
    .transform_data(with_keys_apart)
}

/// Each computed key becomes a column under its name, which two different ones can share.
fn with_keys_apart(mut node: LogicalPlan) -> Rewritten {
    let name_of = |key: &Expr| match key {
        Expr::Cast(_) | Expr::TryCast(_) => key.to_string(),
        _ => key.schema_name().to_string(),
    };
    let (mut named, mut changed) = (HashMap::new(), false);
    if let LogicalPlan::Join(join) = &mut node {
        let keys = join.on.iter_mut().flat_map(|(left, right)| [left, right]);
        for key in keys.filter(|key| !matches!(key, Expr::Column(_))) {
            while named.entry(name_of(key)).or_insert_with(|| key.clone()) != key {
                (*key, changed) = (OPAQUE.call([key.clone()]), true);
            }
        }
    }
    Ok(Transformed::new_transformed(node, changed))
}

fn with_keys(node: LogicalPlan, extract: &dyn Fn(LogicalPlan) -> Rewritten) -> Rewritten {
    let node = with_plain_keys(node);
    match &node {
        // A key from `=` must not join those for which NULL equals NULL.
        LogicalPlan::Join(join) if join.null_equality == NullEquality::NullEqualsNothing => {
            extract(node)
        }
        _ => Ok(Transformed::no(node)),
    }
}

/// Leaves an inner join only the keys that set one column equal to one other.
fn with_plain_keys(node: LogicalPlan) -> LogicalPlan {
    let mut join: Join = match node {
        LogicalPlan::Join(join) if join.join_type == JoinType::Inner => join,
        other => return other,
    };
    let op = match std::mem::replace(&mut join.null_equality, NullEquality::NullEqualsNothing) {
        NullEquality::NullEqualsNothing => Operator::Eq,
        NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
    };
    let is_plain = |side: &Expr| op == Operator::Eq && side.column_refs().len() == 1;
    let conditions = (join.on)
        .extract_if(.., |(left, right)| !is_plain(left) || !is_plain(right))
        .map(|(left, right)| binary_expr(left, op, right));
    join.filter = conjunction(conditions.chain(join.filter.take()));
    LogicalPlan::Join(join)
}
