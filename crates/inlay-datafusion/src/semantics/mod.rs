//! Where DataFusion's defaults would damage a value or lose a row, and what Inlay does instead.
//!
//! - [`types`]: the SQL types of Iceberg, with timestamps in microseconds.
//! - [`convert`] and [`store`]: how a value becomes one of a column's type.
//! - [`coercion`]: comparisons that keep the range and the digits of both sides.
//! - [`subqueries`]: IN by three-valued logic, and scalar subqueries without an aggregate.
//! - [`overflow`]: integer arithmetic that fails rather than wraps.
//! - [`relations`]: clauses after a table's name that DataFusion parses and then ignores.

pub(crate) mod coercion;
pub(crate) mod convert;
pub(crate) mod overflow;
pub(crate) mod relations;
pub(crate) mod store;
pub(crate) mod subqueries;
pub(crate) mod types;

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::Result;

/// Rewrites every expression of a plan from its leaves up, given the columns that it can see.
fn rewrite_expressions(
    plan: LogicalPlan,
    rule: impl Fn(Expr, &DFSchema) -> Result<Transformed<Expr>>,
) -> Result<LogicalPlan> {
    let mut changed = false;
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let (schema, names) = (merge_schema(&node.inputs()), NamePreserver::new(&node));
        let mut node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(expr
                .transform_up(|expr| rule(expr, &schema))?
                .update_data(|expr| name.restore(expr)))
        })?;
        changed |= node.transformed;
        if changed {
            node = Transformed::yes(node.data.recompute_schema()?);
        }
        Ok(node)
    });
    Ok(rewritten?.data)
}
