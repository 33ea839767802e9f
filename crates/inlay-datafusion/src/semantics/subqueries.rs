//! Rewrites the subqueries that DataFusion answers wrongly, or not at all.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::compute::max;
use datafusion::arrow::datatypes::Int64Type;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, JoinType, exec_err};
use datafusion::functions_aggregate::count::count_all;
use datafusion::functions_aggregate::expr_fn::first_value;
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr,
    lit, when,
};

use super::correlation::{self, has_subquery};
use super::kernel::{Kernel, OPAQUE, as_first_or_null};
use super::lists::unknown;
use super::quantifiers::{self, aggregated};
use super::risk::Risk;
use super::trees::any_part;
use crate::Result;

pub(super) fn make_sound(plan: LogicalPlan) -> Result<LogicalPlan> {
    let plan = plan.transform_up_with_subqueries(out_of_inner_join)?.data;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        let is_filter = matches!(node, LogicalPlan::Filter(_));
        let is_condition = is_filter || matches!(node, LogicalPlan::Join(_));
        let schema = merge_schema(&node.inputs());
        correlation::check_lateral(&node)?;
        node.map_expressions(|expr| {
            if !has_subquery(&expr) {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            let expr = expr.transform_up(without_certain_exists)?.data;
            correlation::check(&expr)?;
            let expr = expr.transform_up(with_own_name)?.data;
            let mut expr = expr.transform_up(null_without_rows)?.data;
            if !is_filter {
                expr = expr.transform_up(quantifiers::by_extremes)?.data;
            }
            let expr = if is_condition {
                in_condition(expr, is_filter)?
            } else {
                in_value(expr)?
            };
            let mut expr = expr.transform_up(single_row)?.data;
            if !is_filter {
                expr = expr.transform_up(|expr| as_count(expr, &schema))?.data;
            }
            Ok(Transformed::yes(name.restore(expr)))
        })
    });
    Ok(rewritten?.data)
}

/// DataFusion plans more kinds of subquery in a filter, which for an inner join is as good as its ON.
fn out_of_inner_join(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Join(join) = &mut node
        && join.join_type == JoinType::Inner
        && let Some(condition) = join.filter.take_if(|on| has_subquery(on))
    {
        let filter = Filter::try_new(condition, Arc::new(node))?;
        return Ok(Transformed::yes(LogicalPlan::Filter(filter)));
    }
    Ok(Transformed::no(node))
}

/// A total has a row even if it is of no rows, which a join would not find (datafusion#25519).
fn without_certain_exists(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::Exists(Exists { subquery, negated }) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let mut node = &*subquery.subquery;
    while let LogicalPlan::Projection(_)
    | LogicalPlan::SubqueryAlias(_)
    | LogicalPlan::Sort(_)
    | LogicalPlan::Distinct(_) = node
    {
        node = node.inputs()[0];
    }
    Ok(match node {
        LogicalPlan::Aggregate(aggregate) if correlation::has_total(aggregate) => {
            Transformed::yes(lit(!negated))
        }
        _ => Transformed::no(expr),
    })
}

/// DataFusion compares the value with the subquery's column by their names, and would take one for
/// the other if the tables or the columns are called the same.
fn with_own_name(mut expr: Expr) -> Result<Transformed<Expr>> {
    let (Expr::SetComparison(SetComparison { subquery, .. })
    | Expr::InSubquery(InSubquery { subquery, .. })) = &mut expr
    else {
        return Ok(Transformed::no(expr));
    };
    if let [item] = &subquery.subquery.schema().columns()[..] {
        let item = Expr::Column(item.clone()).alias_qualified(Some("__inlay_set"), "__inlay_item");
        let rows = LogicalPlanBuilder::from(subquery.subquery.clone());
        subquery.subquery = Arc::new(rows.project([item])?.build()?);
    }
    Ok(Transformed::yes(expr))
}

/// Its argument, which is not taken to be free of NULL.
pub(super) const OR_NULL: Kernel = Kernel {
    name: "or_null",
    field: as_first_or_null,
    ..OPAQUE
};

/// DataFusion takes the value of a subquery for never NULL if its column is, though it may have no
/// row (datafusion#24516).
fn null_without_rows(expr: Expr) -> Result<Transformed<Expr>> {
    let is_required = matches!(&expr, Expr::ScalarSubquery(subquery) if subquery.subquery.schema().fields().iter().any(|field| !field.is_nullable()));
    Ok(match is_required {
        true => Transformed::yes(OR_NULL.call([expr])),
        false => Transformed::no(expr),
    })
}

/// Rewrites an expression for which false and NULL have the same effect.
///
/// DataFusion's IN gives false where it should give NULL, which is harmless here. Its NOT IN is
/// right only for a column, as a whole conjunct of a filter, and without correlation.
fn in_condition(expr: Expr, is_conjunct: bool) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::And | Operator::Or),
            right,
        }) => {
            let is_conjunct = is_conjunct && op == Operator::And;
            let left = in_condition(*left, is_conjunct)?;
            Ok(binary_expr(left, op, in_condition(*right, is_conjunct)?))
        }
        Expr::InSubquery(test)
            if !test.negated
                || is_conjunct
                    && matches!(*test.expr, Expr::Column(_))
                    && test.subquery.outer_ref_columns.is_empty() =>
        {
            Ok(Expr::InSubquery(test))
        }
        other => in_value(other),
    }
}

/// Spells out when IN is NULL: nothing matches, but a NULL on either side might have.
fn in_value(expr: Expr) -> Result<Expr> {
    let rewritten = expr.transform_up(|expr| {
        let Expr::InSubquery(test) = &expr else {
            return Ok(Transformed::no(expr));
        };
        let (set, negated) = (&test.subquery, test.negated);
        let [column] = &set.subquery.schema().columns()[..] else {
            return Ok(Transformed::no(expr));
        };
        let rows = || LogicalPlanBuilder::from(set.subquery.clone());
        let exists = |rows: LogicalPlanBuilder| -> Result<Expr> {
            let subquery = Subquery {
                subquery: Arc::new(rows.build()?),
                ..set.clone()
            };
            Ok(Expr::Exists(Exists::new(subquery, false)))
        };
        let set_has_null = exists(rows().filter(Expr::Column(column.clone()).is_null())?)?;
        let value_is_null = test.expr.clone().is_null().and(exists(rows())?);
        let unsure = set_has_null.or(value_is_null);
        let matches = Expr::InSubquery(InSubquery::new(test.expr.clone(), set.clone(), false));
        // Where nothing can be NULL, the simplifier would make a NOT IN of this again.
        let result = when(OPAQUE.call([matches]), lit(!negated))
            .when(unsure, unknown())
            .otherwise(lit(negated))?;
        Ok(Transformed::yes(result))
    });
    Ok(rewritten?.data)
}

/// Outside a filter, DataFusion plans only scalar subqueries, so EXISTS and IN count their rows.
///
/// This IN is never NULL. Where that matters, [`in_value`] has dealt with it.
fn as_count(expr: Expr, outer: &DFSchema) -> Result<Transformed<Expr>> {
    let rows_of = |set: &Subquery| LogicalPlanBuilder::from(set.subquery.clone());
    let (rows, mut subquery, negated) = match expr {
        Expr::Exists(Exists { subquery, negated }) => (rows_of(&subquery), subquery, negated),
        Expr::InSubquery(test) if test.subquery.subquery.schema().fields().len() == 1 => {
            let value = test.expr.transform_up(|expr| match expr {
                Expr::Column(column) => {
                    let field = outer.qualified_field_from_column(&column)?.1.clone();
                    Ok(Transformed::yes(Expr::OuterReferenceColumn(field, column)))
                }
                other => Ok(Transformed::no(other)),
            });
            let rows = rows_of(&test.subquery);
            let item = Expr::from(rows.schema().qualified_field(0));
            let matching = rows.filter(item.eq(value?.data))?;
            (matching, test.subquery, test.negated)
        }
        other => return Ok(Transformed::no(other)),
    };
    let count = rows.aggregate(Vec::<Expr>::new(), [count_all()])?.build()?;
    (subquery.outer_ref_columns, subquery.subquery) = (count.all_out_ref_exprs(), Arc::new(count));
    let op = if negated { Operator::Eq } else { Operator::Gt };
    let count = Expr::ScalarSubquery(subquery);
    Ok(Transformed::yes(binary_expr(count, op, lit(0i64))))
}

/// DataFusion wants a correlated scalar subquery to be an aggregate, so it is made two: one takes
/// the value, and one counts the rows, to refuse more than one.
fn single_row(expr: Expr) -> Result<Transformed<Expr>> {
    let Expr::ScalarSubquery(subquery) = &expr else {
        return Ok(Transformed::no(expr));
    };
    let plan = &subquery.subquery;
    let is_summarised = any_part(&**plan, |node| {
        matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Limit(_))
    });
    let [column] = &plan.schema().columns()[..] else {
        return Ok(Transformed::no(expr));
    };
    if subquery.outer_ref_columns.is_empty() || is_summarised {
        return Ok(Transformed::no(expr));
    }
    let value = first_value(Expr::Column(column.clone()), Vec::new());
    let value = aggregated(subquery, value)?;
    let rows = aggregated(subquery, count_all())?;
    Ok(Transformed::yes(ONLY_VALUE.call([value, rows])))
}

/// Its first argument, unless the second, a number of rows, is above one.
pub(super) const ONLY_VALUE: Kernel = Kernel {
    name: "only_value",
    field: as_first_or_null,
    invoke: |mut call| {
        let counts = call.args[1].to_array(call.number_rows)?;
        match max(counts.as_primitive::<Int64Type>()) {
            Some(rows @ 2..) => {
                exec_err!("a subquery that stands for one value returned {rows} rows")
            }
            _ => Ok(call.args.swap_remove(0)),
        }
    },
    is_strict: false,
    risk: Risk::Call,
};
