//! Where DataFusion's defaults would damage a value or lose a row, and what Inlay does instead.
//!
//! - [`types`]: the SQL types of Iceberg, with timestamps in microseconds.
//! - [`convert`] and [`store`]: how a value becomes one of a column's type.
//! - [`coercion`] and [`numbers`]: comparisons, casts and quotients that keep range and digits.
//! - [`lists`] and [`subqueries`]: IN by three-valued logic, and subqueries outside a filter.
//! - [`correlation`]: the correlated subqueries that would come out wrong.
//! - [`loops`]: nested-loop joins, which lose rows when they spill.
//! - [`overflow`]: integer arithmetic that fails rather than wraps.
//! - [`relations`]: clauses after a table's name that DataFusion parses and then ignores.

mod coercion;
pub(crate) mod convert;
pub(crate) mod correlation;
mod lists;
pub(crate) mod loops;
pub(crate) mod numbers;
pub(crate) mod overflow;
pub(crate) mod relations;
pub(crate) mod store;
pub(crate) mod subqueries;
pub(crate) mod types;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;

use crate::Result;

/// Runs before DataFusion's type coercion and optimiser, and leaves them nothing to get wrong.
#[derive(Debug)]
pub(crate) struct Corrections;

impl AnalyzerRule for Corrections {
    fn name(&self) -> &str {
        "inlay_corrections"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let typed = rewrite(plan, coercion::in_node, |expr, schema| {
            expr.transform_up(|part| Ok(lists::rows(part)))?
                .transform_data(|expr| lists::lists(expr, schema))?
                .transform_data(|expr| {
                    expr.transform_up(|part| {
                        numbers::in_expression(part, schema)?
                            .transform_data(|part| coercion::in_expression(part, schema))
                    })
                })
        })?;
        subqueries::make_sound(typed)
    }
}

/// Rewrites a plan from its leaves up: each node, then each of its whole expressions, given the
/// columns that these can see. Expressions keep their names.
fn rewrite(
    plan: LogicalPlan,
    of_node: impl Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>,
    of_expression: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let mut changed = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let mut node = of_node(node)?.transform_data(|node| {
            let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                Ok(of_expression(expr, &schema)?.update_data(|expr| name.restore(expr)))
            })
        })?;
        changed |= node.transformed;
        if changed {
            node = Transformed::yes(recompute_schema(node.data)?);
        }
        Ok(node)
    });
    Ok(rewritten?.data)
}

/// A union's own method keeps its old types for as long as it has as many columns.
fn recompute_schema(node: LogicalPlan) -> Result<LogicalPlan> {
    match node {
        LogicalPlan::Union(union)
            if union.inputs[0]
                .schema()
                .fields()
                .iter()
                .zip(union.schema.fields())
                .any(|(a, b)| a.data_type() != b.data_type()) =>
        {
            datafusion::logical_expr::Union::try_new_with_loose_types(union.inputs)
                .map(LogicalPlan::Union)
        }
        other => other.recompute_schema(),
    }
}
