//! DataFusion drops a projection that is written like the one below it, so that `x + 1 AS x` twice
//! adds one (datafusion#24686).

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::Rewritten;

/// Gives the lower of two projections an inner alias that no other has, if it redefines a column.
pub(super) fn tell_apart(mut node: LogicalPlan) -> Rewritten {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let LogicalPlan::Projection(upper) = &mut node else {
        return Ok(Transformed::no(node));
    };
    let LogicalPlan::Projection(lower) = &*upper.input else {
        return Ok(Transformed::no(node));
    };
    let redefines = |item: &Expr| match item {
        Expr::Alias(alias) if !matches!(*alias.expr, Expr::Alias(_)) => {
            let column = Column::new(alias.relation.clone(), &alias.name);
            alias.expr.try_as_col() != Some(&column)
                && lower.input.schema().columns().contains(&column)
        }
        _ => false,
    };
    let Some(place) = lower.expr.iter().position(redefines) else {
        return Ok(Transformed::no(node));
    };
    if let LogicalPlan::Projection(lower) = Arc::make_mut(&mut upper.input)
        && let Expr::Alias(alias) = &mut lower.expr[place]
    {
        let name = format!("__inlay_{}", COUNT.fetch_add(1, Ordering::Relaxed));
        *alias.expr = std::mem::take(&mut *alias.expr).alias(name);
    }
    Ok(Transformed::yes(node))
}
