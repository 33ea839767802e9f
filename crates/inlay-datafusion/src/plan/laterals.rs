//! Joins a row to the elements of its own lists, as in `FROM t CROSS JOIN UNNEST(t.tags)`.
//!
//! DataFusion plans that as a join with a subquery that reads no table, and cannot run it. Here the
//! left side of the join takes the place of the subquery's single row, and its columns pass through.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, NullHandling};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder, Unnest, ident, lit};

use crate::Result;
use crate::error::unsupported;
use crate::semantics::correlation::has_subquery;

pub(super) fn unnest_in_place(plan: LogicalPlan) -> Result<LogicalPlan> {
    let planned = plan.transform_up_with_subqueries(|node| match &node {
        LogicalPlan::Join(join) if let Some(steps) = steps_of(&join.right) => {
            without_join(join, &steps).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(planned?.data)
}

/// The nodes of a lateral subquery from the bottom up, if it only unnests values of the outer row.
fn steps_of(right: &LogicalPlan) -> Option<Vec<&LogicalPlan>> {
    let mut node = match right {
        LogicalPlan::SubqueryAlias(alias) => return steps_of(&alias.input),
        LogicalPlan::Subquery(subquery) => &*subquery.subquery,
        _ => return None,
    };
    let mut steps = Vec::new();
    while !matches!(node, LogicalPlan::EmptyRelation(row) if row.produce_one_row) {
        steps.insert(0, node);
        node = match node {
            LogicalPlan::Projection(of) if !of.expr.iter().any(has_subquery) => &of.input,
            LogicalPlan::Unnest(of) => &of.input,
            _ => return None,
        };
    }
    (steps
        .iter()
        .any(|step| matches!(step, LogicalPlan::Unnest(_))))
    .then_some(steps)
}

fn without_join(join: &Join, steps: &[&LogicalPlan]) -> Result<LogicalPlan> {
    let condition = join
        .filter
        .clone()
        .filter(|condition| *condition != lit(true));
    let keeps_rows = match join.join_type {
        JoinType::Inner if join.on.is_empty() => false,
        JoinType::Left
            if join.on.is_empty() && condition.is_none() && only_gives_elements(steps) =>
        {
            true
        }
        _ => {
            return unsupported(
                "an outer join to the elements of a list, other than LEFT JOIN UNNEST(...) ON TRUE,",
            );
        }
    };
    let left = join.left.schema();
    let passing = || (0..left.fields().len()).map(|place| ident(passing_name(place)));
    let renamed = (left.columns().into_iter().enumerate())
        .map(|(place, column)| Expr::Column(column).alias(passing_name(place)));
    let mut plan = LogicalPlanBuilder::from(join.left.clone()).project(renamed)?;
    for step in steps {
        plan = match step {
            LogicalPlan::Unnest(unnest) => {
                let mut options = unnest.options.clone();
                if keeps_rows {
                    options.null_handling = NullHandling::PreserveAndExpandEmpty;
                }
                let (input, lists) = (Arc::new(plan.build()?), unnest.exec_columns.clone());
                LogicalPlan::Unnest(Unnest::try_new(input, lists, options)?).into()
            }
            projection => {
                let values = projection.expressions().into_iter();
                let values = values.map(|value| of_passing_columns(value, left));
                plan.project(
                    values
                        .chain(passing().map(Ok))
                        .collect::<Result<Vec<_>>>()?,
                )?
            }
        };
    }
    let own = plan.schema().columns().into_iter();
    let values = passing().chain(
        own.take(join.right.schema().fields().len())
            .map(Expr::Column),
    );
    let named = (values.zip(join.schema.columns()))
        .map(|(value, Column { relation, name, .. })| value.alias_qualified(relation, name));
    let plan = plan.project(Vec::from_iter(named))?;
    match condition {
        Some(condition) => plan.filter(condition)?.build(),
        None => plan.build(),
    }
}

fn passing_name(place: usize) -> String {
    format!("__inlay_left_{place}")
}

fn of_passing_columns(value: Expr, left: &DFSchema) -> Result<Expr> {
    let name = NamePreserver::new_for_projection().save(&value);
    let value = value.transform_up(|part| match &part {
        Expr::OuterReferenceColumn(_, column)
            if let Some(place) = left.maybe_index_of_column(column) =>
        {
            Ok(Transformed::yes(ident(passing_name(place))))
        }
        _ => Ok(Transformed::no(part)),
    });
    Ok(name.restore(value?.data))
}

/// Whether every column of the subquery is NULL where the elements are.
fn only_gives_elements(steps: &[&LogicalPlan]) -> bool {
    fn is_read(value: &Expr) -> bool {
        match value {
            Expr::Alias(alias) => is_read(&alias.expr),
            Expr::ScalarFunction(call) if call.name() == "get_field" => is_read(&call.args[0]),
            other => matches!(other, Expr::Column(_)),
        }
    }
    let only_reads = |step: &&LogicalPlan| matches!(step, LogicalPlan::Projection(of) if of.expr.iter().all(is_read));
    matches!(steps, [LogicalPlan::Projection(lists), LogicalPlan::Unnest(unnest), rest @ ..]
        if lists.expr.len() == unnest.exec_columns.len() && rest.iter().all(only_reads))
}
