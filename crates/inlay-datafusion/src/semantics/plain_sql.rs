//! What DataFusion's own parser and planner get wrong in a plain `ctx.sql`.
//!
//! Inlay's parser and binder never make these plans. Here the text is gone, so a fault is mended if
//! the plan tells what was written, and refused if not. A column that the text names with its table,
//! or that has no namesake, carries its place in the text. One that Inlay bound does not.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, JoinType, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::functions::expr_fn::coalesce;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr,
};
use itertools::Itertools;

use super::trees::{any_part, replace_parts};
use super::{map_named, rewrite};
use crate::Result;

/// The first analyzer rule.
pub(super) fn mend(plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    let of_node = |node| match config.sql_parser.collect_spans {
        true => with_shared_keys(node),
        false => Ok(Transformed::no(node)),
    };
    rewrite(plan, of_node, |expr, schema| {
        refuse_cut_number(&expr)?;
        match any_part(&expr, |part| swallowed_condition(part).is_some()) {
            true => with_conditions_freed(expr, None, schema).map(Transformed::yes),
            false => Ok(Transformed::no(expr)),
        }
    })
}

/// `2_500_000` is read as `2 AS _500_000`.
fn refuse_cut_number(expr: &Expr) -> Result<()> {
    let Expr::Alias(alias) = expr else {
        return Ok(());
    };
    let is_group = |group: &str| group.len() == 3 && group.bytes().all(|b| b.is_ascii_digit());
    let mut last = &*alias.expr;
    while let Expr::BinaryExpr(binary) = last {
        last = &binary.right;
    }
    match alias.name.strip_prefix('_').zip(last.as_literal()) {
        Some((rest, number))
            if number.data_type().is_numeric() && rest.split('_').all(is_group) =>
        {
            plan_err!("write {number}_{rest} without underscores, or use Session::sql")
        }
        _ => Ok(()),
    }
}

/// The AND or OR on the right of an `IS DISTINCT FROM`, which the parser lets run to the end of the
/// condition (datafusion#23692).
fn swallowed_condition(expr: &Expr) -> Option<&BinaryExpr> {
    use Operator::{And, IsDistinctFrom, IsNotDistinctFrom, Or};
    let is_written = || {
        expr.column_refs()
            .iter()
            .any(|c| c.spans().first().is_some())
    };
    match expr {
        Expr::BinaryExpr(test) if matches!(test.op, IsDistinctFrom | IsNotDistinctFrom) => {
            match &*test.right {
                Expr::BinaryExpr(rest) if matches!(rest.op, And | Or) && is_written() => Some(rest),
                _ => None,
            }
        }
        _ => None,
    }
}

/// What stands directly above an expression, if it binds more tightly than OR.
#[derive(Clone, Copy)]
enum Above {
    And,
    Not,
}

fn with_conditions_freed(expr: Expr, above: Option<Above>, schema: &DFSchema) -> Result<Expr> {
    let (Some(rest), Expr::BinaryExpr(test)) = (swallowed_condition(&expr), &expr) else {
        let here = match &expr {
            Expr::Not(_) => Some(Above::Not),
            Expr::BinaryExpr(binary) if binary.op == Operator::And => Some(Above::And),
            _ => None,
        };
        let freed = |part| with_conditions_freed(part, here, schema).map(Transformed::yes);
        return Ok(expr.map_children(freed)?.data);
    };
    let mut first = &*rest.left;
    while let Expr::BinaryExpr(inner) = first
        && inner.op.is_logic_operator()
    {
        first = &inner.left;
    }
    // The plan has no parentheses. It must be certain that there were none, or that none matter.
    let is_boolean = |value: &Expr| matches!(value.get_type(schema), Ok(DataType::Boolean));
    let had_none = !is_boolean(&test.left) || first.as_literal().is_some();
    let stays_below = matches!(
        (above, rest.op),
        (None, _) | (Some(Above::And), Operator::And)
    );
    if !had_none || !stays_below {
        return plan_err!(
            "put parentheses around the {} before {}, or use Session::sql",
            test.op,
            rest.op
        );
    }
    let left = binary_expr((*test.left).clone(), test.op, (*rest.left).clone());
    with_conditions_freed(
        binary_expr(left, rest.op, (*rest.right).clone()),
        above,
        schema,
    )
}

/// Gives the key of a `USING` the value of whichever side has a row (datafusion#22881).
fn with_shared_keys(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let keys = shared_keys(&node)?;
    if keys.is_empty() {
        return Ok(Transformed::no(node));
    }
    let shared_value = |part: &Expr| {
        let bare = part.try_as_col().filter(|c| c.spans().first().is_none())?;
        let key = keys.iter().find(|key| key.contains(bare))?;
        Some(coalesce(key.iter().cloned().map(Expr::from).collect()))
    };
    map_named(node, |expr| replace_parts(expr, shared_value))
}

/// For each key of an outer join with `USING` that the node can see, all the columns that share it.
fn shared_keys(node: &LogicalPlan) -> Result<Vec<Vec<Column>>> {
    use LogicalPlan::{Filter, Join, Window};
    let mut keys = Vec::new();
    for input in node.inputs() {
        let (mut own, mut is_outer) = (Vec::<Vec<Column>>::new(), false);
        input.apply(|below| {
            match below {
                Join(join) if join.join_constraint == JoinConstraint::Using => {
                    is_outer |= matches!(
                        join.join_type,
                        JoinType::Left | JoinType::Right | JoinType::Full
                    );
                    for (left, right) in &join.on {
                        let visible = (left.column_refs().into_iter().chain(right.column_refs()))
                            .filter(|column| input.schema().has_column(column));
                        let mut key: Vec<_> = visible.cloned().collect();
                        let overlapping =
                            own.extract_if(.., |known| known.iter().any(|c| key.contains(c)));
                        key.extend(overlapping.concat());
                        key.sort();
                        key.dedup();
                        own.push(key);
                    }
                }
                Join(_) | Filter(_) | Window(_) => {}
                _ => return Ok(TreeNodeRecursion::Jump),
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        keys.extend(own.into_iter().filter(|key| is_outer && key.len() > 1));
    }
    Ok(keys)
}
