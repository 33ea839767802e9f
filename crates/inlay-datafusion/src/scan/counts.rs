//! Lets metadata answer a `count(*)` whose filter each file meets in all of its rows or in none.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::{unnormalize_col, unnormalize_cols};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::provider::IcebergTable;
use crate::Result;

/// Takes such filters out of an optimised plan. The scan still prunes by its own copy of them,
/// and DataFusion then reads the count from the scan's statistics.
pub(crate) async fn without_settled_filters(
    plan: &LogicalPlan,
    state: &dyn Session,
) -> Result<Option<LogicalPlan>> {
    let mut counted = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Aggregate(aggregate) = node
            && aggregate.group_expr.is_empty()
            && aggregate
                .aggr_expr
                .iter()
                .all(|call| !call.any_column_refs())
        {
            let mut input = &*aggregate.input;
            while let LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) = input {
                input = input.inputs()[0];
            }
            counted.extend(
                filtered_scan(input).map(|(condition, scan)| (condition.clone(), scan.clone())),
            );
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let mut settled = Vec::new();
    for (condition, scan) in counted {
        let filters = unnormalize_cols(scan.filters.iter().cloned());
        if let Some(table) = IcebergTable::of(&scan.source)
            && table
                .finds_only(state, &filters, &unnormalize_col(condition.clone()))
                .await?
        {
            settled.push((condition, scan));
        }
    }
    if settled.is_empty() {
        return Ok(None);
    }
    let is_settled = |(condition, scan): (&Expr, &TableScan)| {
        settled.iter().any(|(known, of)| {
            known == condition
                && Arc::ptr_eq(&of.source, &scan.source)
                && of.filters == scan.filters
        })
    };
    let unfiltered =
        plan.clone()
            .transform_down_with_subqueries(|node| match filtered_scan(&node) {
                Some(found) if is_settled(found) => {
                    let scan = LogicalPlan::TableScan(found.1.clone());
                    IcebergTable::replace_in(scan, |table| Some(table.for_whole_files()))
                        .map(Transformed::yes)
                }
                _ => Ok(Transformed::no(node)),
            });
    Ok(Some(unfiltered?.data))
}

fn filtered_scan(node: &LogicalPlan) -> Option<(&Expr, &TableScan)> {
    let LogicalPlan::Filter(filter) = node else {
        return None;
    };
    let LogicalPlan::TableScan(scan) = &*filter.input else {
        return None;
    };
    Some((&filter.predicate, scan))
}
