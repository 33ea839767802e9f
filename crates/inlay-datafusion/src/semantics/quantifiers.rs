//! `ANY` and `ALL` over a subquery, outside a filter, where DataFusion cannot plan them.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Expr, LogicalPlanBuilder, Operator, Subquery, binary_expr, lit, not, when,
};

use super::lists::unknown;
use crate::Result;

/// Compares the value with the least and the greatest of the set instead.
pub(super) fn by_extremes(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::SetComparison(SetComparison {
        expr: value,
        subquery,
        op,
        quantifier,
    }) = &expr
    else {
        return Ok(Transformed::no(expr));
    };
    let ([item], Some(opposite)) = (&subquery.subquery.schema().columns()[..], op.negate()) else {
        return Ok(Transformed::no(expr));
    };
    let item = Expr::Column(item.clone());
    Ok(Transformed::yes(match quantifier {
        SetQuantifier::Any => any(value, *op, subquery, item)?,
        SetQuantifier::All => not(any(value, opposite, subquery, item)?),
    }))
}

fn any(value: &Expr, op: Operator, set: &Subquery, item: Expr) -> Result<Expr> {
    if op == Operator::Eq {
        let within = InSubquery::new(Box::new(value.clone()), set.clone(), false);
        return Ok(Expr::InSubquery(within));
    }
    let of_set = |call| aggregated(set, call);
    let holds_for = |end: Expr| Result::<_>::Ok(binary_expr(value.clone(), op, of_set(end)?));
    let holds = holds_for(min(item.clone()))?.or(holds_for(max(item.clone()))?);
    let rows = of_set(count_all())?;
    let has_null = value
        .clone()
        .is_null()
        .or(of_set(count(item))?.lt(rows.clone()));
    let is_unknown = rows.gt(lit(0i64)).and(has_null);
    when(holds, lit(true))
        .when(is_unknown, unknown())
        .otherwise(lit(false))
}

/// The value of an aggregate over all rows of a subquery.
pub(super) fn aggregated(set: &Subquery, call: Expr) -> Result<Expr> {
    let rows = LogicalPlanBuilder::from(set.subquery.clone());
    let subquery = Arc::new(rows.aggregate(Vec::<Expr>::new(), [call])?.build()?);
    Ok(Expr::ScalarSubquery(Subquery {
        subquery,
        ..set.clone()
    }))
}
