//! A correlated subquery keeps the type that an outer column had before types were coerced. For a
//! union that is its first branch's, and the subquery would compare values of two types as one.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

use super::map_named;
use super::trees::replace_parts;
use crate::Result;

/// Gives each outer column the type that it will have. It must run just before the coercion.
pub(super) fn foreseen(plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let foreseen = plan.transform_up_with_subqueries(|node| {
        let mut is_correlated = false;
        node.apply_subqueries(|subquery| {
            is_correlated |= !subquery.all_out_ref_exprs().is_empty();
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !is_correlated {
            return Ok(Transformed::no(node));
        }
        let coerced = |input: &LogicalPlan| TypeCoercion::new().analyze(input.clone(), options);
        // The coercion itself reports a mistake.
        let inputs: Result<Vec<_>> = node.inputs().into_iter().map(coerced).collect();
        let Ok(inputs) = inputs else {
            return Ok(Transformed::no(node));
        };
        let outer = merge_schema(&Vec::from_iter(&inputs));
        node.map_subqueries(|subquery| with_types(subquery, &outer))
    });
    Ok(foreseen?.data)
}

fn with_types(subquery: LogicalPlan, outer: &DFSchema) -> Result<Transformed<LogicalPlan>> {
    let retype = |part: &Expr| {
        let Expr::OuterReferenceColumn(old, column) = part else {
            return None;
        };
        let new = outer.field_from_column(column).ok()?;
        (new.data_type() != old.data_type())
            .then(|| Expr::OuterReferenceColumn(new.clone(), column.clone()))
    };
    let mut retyped =
        subquery.transform_up(|node| map_named(node, |expr| replace_parts(expr, retype)))?;
    if let LogicalPlan::Subquery(subquery) = &mut retyped.data
        && retyped.transformed
    {
        subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
    }
    Ok(retyped)
}
