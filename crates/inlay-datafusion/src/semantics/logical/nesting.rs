//! Keeps the cost of nested expressions from doubling with each level.
//!
//! DataFusion writes `coalesce`, `BETWEEN` and a CASE of booleans with copies of their operands. It
//! also walks the parts of a CASE or a cast twice, to type or to print it. So past a few levels such
//! an expression is [sealed](super::sealed), and a function is put between casts.

use std::collections::HashMap;
use std::iter::zip;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::functions::core::coalesce;
use datafusion::logical_expr::{Expr, LogicalPlan, lit};

use super::Rewritten;
use super::sealed::{Sealed, Sealer};
use crate::Result;
use crate::semantics::kernel::OPAQUE;
use crate::semantics::map_named;

const MOST_BRANCHES: u32 = 8;
const MOST_CASTS: u32 = 5;

/// The branches that stay open at the bottom of a deep expression, where each level above walks them.
const MOST_UNSEALED: u32 = 2;

/// The most mentions of columns that a condition may gain by moving towards the tables.
const MOST_MENTIONS: usize = 64;

/// How often the cost of an expression doubles, on the worst way down.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
struct Depth {
    branches: u32,
    /// Those without a function between them.
    casts: u32,
}

/// The depths of the expressions that may take the place of columns.
type Columns = HashMap<Column, Depth>;

impl Depth {
    fn of(expr: &Expr, columns: &Columns) -> Self {
        let (mut most, mut open) = (Self::default(), vec![(expr, Self::default())]);
        while let Some((part, mut depth)) = open.pop() {
            match part {
                Expr::Case(_) | Expr::Between(_) => depth.branches += 1,
                Expr::Cast(_) => depth.casts += 1,
                _ if is_coalesce(part) => depth.branches += 2,
                _ if Sealed::of(part).is_some() => {
                    (depth.branches, depth.casts) = (depth.branches + MOST_BRANCHES, 0);
                }
                Expr::ScalarFunction(_) => depth.casts = 0,
                Expr::Column(column) if let Some(own) = columns.get(column) => {
                    depth.branches += own.branches;
                    depth.casts += own.casts;
                }
                _ => {}
            }
            most.branches = most.branches.max(depth.branches);
            most.casts = most.casts.max(depth.casts);
            drop(part.apply_children(|child| {
                open.push((child, depth));
                Ok(TreeNodeRecursion::Continue)
            }));
        }
        most
    }

    fn is_excessive(self) -> bool {
        self.branches > MOST_BRANCHES || self.casts > MOST_CASTS
    }
}

fn is_coalesce(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl"))
}

/// The columns of a node's input, since DataFusion merges projections that have only filters between them.
fn columns_below(mut node: &LogicalPlan) -> Columns {
    let mut projections = Vec::new();
    while let LogicalPlan::Projection(_) | LogicalPlan::Filter(_) = node {
        node = node.inputs()[0];
        if let LogicalPlan::Projection(projection) = node {
            projections.push(projection);
        }
    }
    (projections.iter()).rfold(Columns::new(), |below, projection| {
        let depths = projection.expr.iter().map(|item| Depth::of(item, &below));
        zip(projection.schema.iter(), depths)
            .filter(|(_, depth)| *depth != Depth::default())
            .map(|(field, depth)| (field.into(), depth))
            .collect()
    })
}

/// Rewrites those of a node's expressions that are too deep. `schema` has the columns that they see.
pub(super) fn in_node(
    node: LogicalPlan,
    schema: &DFSchema,
    simplify: &dyn Fn(LogicalPlan) -> Rewritten,
) -> Rewritten {
    let columns = columns_below(&node);
    let is_excessive = |expr: &Expr| Depth::of(expr, &columns).is_excessive();
    let mut has_any = false;
    node.apply_expressions(|expr| {
        has_any = has_any || is_excessive(expr);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_any {
        return Ok(Transformed::no(node));
    }
    let sealer = Sealer { schema, simplify };
    map_named(node, |expr| {
        if !is_excessive(&expr) {
            return Ok(Transformed::no(expr));
        }
        (expr.transform_up(|part| Ok(flattened(part)))?).transform_data(|flat| {
            let most = match Depth::of(&flat, &columns).branches > MOST_BRANCHES {
                true => MOST_UNSEALED,
                false => MOST_BRANCHES,
            };
            flat.transform_up(|part| bounded(part, most, &columns, &sealer))
        })
    })
}

/// Makes one of a CASE and the CASE in its ELSE, and of a `coalesce` and those among its arguments.
fn flattened(expr: Expr) -> Transformed<Expr> {
    let is_coalescing = is_coalesce(&expr);
    match expr {
        Expr::Case(mut outer) => {
            let Some(Expr::Case(inner)) = outer.else_expr.as_deref_mut() else {
                return Transformed::no(Expr::Case(outer));
            };
            if outer.expr.is_some() || inner.expr.is_some() {
                return Transformed::no(Expr::Case(outer));
            }
            outer.when_then_expr.append(&mut inner.when_then_expr);
            outer.else_expr = inner.else_expr.take();
            Transformed::yes(Expr::Case(outer))
        }
        Expr::ScalarFunction(call) if is_coalescing => {
            let values = call.args.into_iter().map(Expr::unalias).flat_map(|value| {
                match (is_coalesce(&value), value) {
                    (true, Expr::ScalarFunction(inner)) => inner.args,
                    (_, other) => vec![other],
                }
            });
            Transformed::yes(coalesce().call(values.collect()))
        }
        other => Transformed::no(other),
    }
}

/// Ends the doubling at an expression whose parts have at most so many branches.
fn bounded(
    expr: Expr,
    most: u32,
    columns: &Columns,
    sealer: &Sealer<'_>,
) -> Result<Transformed<Expr>> {
    let is_coalescing = is_coalesce(&expr);
    if !is_coalescing && !matches!(expr, Expr::Case(_) | Expr::Between(_) | Expr::Cast(_)) {
        return Ok(Transformed::no(expr));
    }
    let depth = Depth::of(&expr, columns);
    let is_deep = depth.branches > most && Sealer::takes(&expr);
    Ok(Transformed::yes(match expr {
        Expr::Cast(mut cast)
            if depth.casts > MOST_CASTS && !matches!(*cast.expr, Expr::ScalarFunction(_)) =>
        {
            *cast.expr = OPAQUE.call([std::mem::take(&mut *cast.expr)]);
            Expr::Cast(cast)
        }
        Expr::Case(mut case) if is_deep => {
            // In this form the simplifier makes no copies of the conditions.
            case.expr.get_or_insert_with(|| Box::new(lit(true)));
            sealer.whole(Expr::Case(case))?
        }
        between @ Expr::Between(_) if is_deep => sealer.after_first_operand(between)?,
        Expr::ScalarFunction(mut call) if is_deep => {
            // Each deep argument but the last becomes the first of a call of its own.
            for place in (1..call.args.len().saturating_sub(1)).rev() {
                if Depth::of(&call.args[place], columns).branches + 2 > most {
                    let rest = coalesce().call(call.args.split_off(place));
                    call.args.push(sealer.after_first_operand(rest)?);
                }
            }
            sealer.after_first_operand(Expr::ScalarFunction(call))?
        }
        other => return Ok(Transformed::no(other)),
    }))
}

/// Whether a condition would grow too much below a node, where definitions take the place of its columns.
pub(super) fn outgrows(condition: &Expr, node: &LogicalPlan) -> bool {
    let definitions = match node {
        LogicalPlan::Projection(projection) => &projection.expr,
        LogicalPlan::Aggregate(aggregate) => &aggregate.group_expr,
        _ => return false,
    };
    let (mut before, mut after, mut columns) = (0, 0, Columns::new());
    for (column, count) in condition.column_refs_counts() {
        let place = node.schema().maybe_index_of_column(column);
        if let Some(definition) = place.and_then(|place| definitions.get(place)) {
            before += count;
            after += count * definition.column_refs_counts().values().sum::<usize>();
            columns.insert(column.clone(), Depth::of(definition, &Columns::new()));
        }
    }
    let depth = Depth::of(condition, &columns);
    after > before.max(MOST_MENTIONS)
        || depth.is_excessive() && depth != Depth::of(condition, &Columns::new())
}
