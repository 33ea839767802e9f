//! `FETCH FIRST` and `ORDER BY ALL`, as the clauses that DataFusion knows.

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    DataType, Expr, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, Value,
};

use crate::Result;
use crate::error::unsupported;
use crate::plan::scope::{Relation, find};
use crate::syntax::build;
use crate::syntax::build::number;

/// Makes a LIMIT of a FETCH, and a number of any parameter in either.
pub(super) fn limit(query: &mut Query) -> Result<()> {
    if let Some(fetch) = query.fetch.take() {
        if fetch.with_ties || fetch.percent {
            return unsupported("FETCH with PERCENT or WITH TIES (use QUALIFY)");
        }
        let clause = query.limit_clause.get_or_insert(LimitClause::LimitOffset {
            limit: None,
            offset: None,
            limit_by: Vec::new(),
        });
        let LimitClause::LimitOffset {
            limit: limit @ None,
            ..
        } = clause
        else {
            return plan_err!("a query has either LIMIT or FETCH");
        };
        *limit = Some(fetch.quantity.unwrap_or(number(1)));
    }
    if let Some(LimitClause::LimitOffset { limit, offset, .. }) = &mut query.limit_clause {
        for count in limit
            .iter_mut()
            .chain(offset.iter_mut().map(|of| &mut of.value))
        {
            if matches!(count, Expr::Value(value) if matches!(value.value, Value::Placeholder(_))) {
                *count = build::cast(count.clone(), DataType::BigInt(None));
            }
        }
    }
    Ok(())
}

/// Sorts by each of the columns in turn, unless one of them or of the tables is called `all`.
pub(super) fn order_by_all(
    order: &mut Option<OrderBy>,
    columns: &[String],
    relations: &[Relation],
) -> Result<()> {
    let Some(OrderByKind::Expressions(keys)) = order.as_mut().map(|order| &mut order.kind) else {
        return Ok(());
    };
    let known = (relations.iter().flat_map(|relation| &relation.columns)).chain(columns);
    if let [
        key @ OrderByExpr {
            expr: Expr::Identifier(name),
            ..
        },
    ] = &keys[..]
        && name.quote_style.is_none()
        && name.value.eq_ignore_ascii_case("all")
        && !columns.is_empty()
        && find(name, known.map(String::as_str))?.is_none()
    {
        *keys = Vec::from_iter((1..=columns.len()).map(|place| OrderByExpr {
            expr: number(place),
            ..key.clone()
        }));
    }
    Ok(())
}
