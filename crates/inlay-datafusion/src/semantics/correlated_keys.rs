//! Gives the inner side of a correlated condition a column of its own, where DataFusion needs one.
//!
//! It turns the subquery into a join by adding the condition's inner columns to each projection
//! and each grouping above it. So it groups by `ts` where the condition has `CAST(ts AS DATE)`
//! (datafusion#26014), and takes another table's `id` in the select list for the condition's.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Projection, ident,
};

use crate::Result;

/// Rewrites a subquery whose types are coerced. `count` numbers the new columns.
pub(super) fn in_node(node: LogicalPlan, count: &Cell<usize>) -> Result<Transformed<LogicalPlan>> {
    let subquery = match &node {
        LogicalPlan::Subquery(subquery) if !subquery.outer_ref_columns.is_empty() => subquery,
        _ => return Ok(Transformed::no(node)),
    };
    // The outer columns without a table, and then those that the nodes so far give.
    let mut taken: Vec<_> = (subquery.outer_ref_columns.iter().cloned())
        .filter_map(|outer| match outer {
            Expr::OuterReferenceColumn(_, column) if column.relation.is_none() => Some(column),
            _ => None,
        })
        .collect();
    node.transform_down(|node| match node {
        LogicalPlan::Filter(filter) if filter.predicate.contains_outer() => {
            in_filter(filter, &mut taken, count)
        }
        LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) => {
            taken.extend(node.schema().columns());
            Ok(Transformed::no(node))
        }
        other => Ok(Transformed::no(other)),
    })
}

fn in_filter(
    filter: Filter,
    taken: &mut Vec<Column>,
    count: &Cell<usize>,
) -> Result<Transformed<LogicalPlan>> {
    let schema = filter.input.schema().clone();
    let (correlated, own): (Vec<_>, Vec<_>) =
        (split_conjunction(&filter.predicate).into_iter().cloned()).partition(Expr::contains_outer);
    taken.extend(correlated.iter().flat_map(Expr::column_refs).cloned());
    let has_namesake =
        |column: &Column| (taken.iter()).any(|other| other.name == column.name && other != column);

    let mut keys = Vec::new();
    let mut as_key = |value: Expr| {
        let name = format!("__inlay_inner_{}", count.replace(count.get() + 1));
        keys.push(value.alias(&name));
        ident(name)
    };
    let mut conditions = Vec::new();
    for mut condition in correlated {
        if let Expr::BinaryExpr(equality) = &mut condition
            && equality.op == Operator::Eq
        {
            for side in [&mut *equality.left, &mut *equality.right] {
                if is_computed(side, &schema) {
                    *side = as_key(std::mem::take(side));
                }
            }
        }
        let renamed = condition.transform_up(|part| match part.try_as_col() {
            Some(column) if has_namesake(column) => Ok(Transformed::yes(as_key(part))),
            _ => Ok(Transformed::no(part)),
        });
        conditions.push(renamed?.data);
    }
    let Some(condition) = conjunction(conditions).filter(|_| !keys.is_empty()) else {
        return Ok(Transformed::no(LogicalPlan::Filter(filter)));
    };
    let mut rows = LogicalPlanBuilder::from(filter.input);
    if let Some(own) = conjunction(own) {
        rows = rows.filter(own)?;
    }
    let columns = schema.columns().into_iter().map(Expr::Column);
    let with_keys = Projection::try_new(columns.chain(keys).collect(), Arc::new(rows.build()?))?;
    let kept = Filter::try_new(condition, Arc::new(LogicalPlan::Projection(with_keys)))?;
    let as_before = Projection::new_from_schema(Arc::new(LogicalPlan::Filter(kept)), schema);
    Ok(Transformed::yes(LogicalPlan::Projection(as_before)))
}

/// Whether a value comes from the subquery's own columns, and can be the same where they differ.
fn is_computed(value: &Expr, schema: &DFSchema) -> bool {
    let keeps_apart = match value {
        Expr::Column(_) => true,
        Expr::Cast(cast) if cast.expr.try_as_col().is_some() => {
            let to = cast.field.data_type();
            cast.expr.get_type(schema).is_ok_and(|from| {
                from.is_integer() && (to.is_integer() || to.is_decimal())
                    || from.is_string() && to.is_string()
            })
        }
        _ => false,
    };
    !keeps_apart && value.any_column_refs() && !value.contains_outer()
}
