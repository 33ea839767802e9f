//! Rewrites a plan whose columns may change their types.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ExprSchema};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};

use super::at_time_zone::implicit_cast;
use super::zone::{Zone, label};
use crate::Result;
use crate::error::unsupported;
use crate::semantics::coercion::with_columns;
use crate::semantics::{map_named, recompute_schema};

/// Where an expression stands.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    /// The columns that it can see.
    pub(super) schema: &'a DFSchema,
    /// The session's zone, if one is set.
    pub(super) zone: Option<&'a Zone>,
}

impl Site<'_> {
    /// `None` for a mistake, which DataFusion reports later.
    pub(super) fn type_of(self, expr: &Expr) -> Option<DataType> {
        expr.get_type(self.schema).ok()
    }
}

type OfExpression = fn(Expr, Site<'_>) -> Result<Transformed<Expr>>;
type OfNode<'a> = &'a dyn Fn(LogicalPlan) -> Result<Transformed<LogicalPlan>>;

/// Rewrites each node from the leaves up: its subqueries, every part of its expressions, and then
/// the node. Columns keep their names.
pub(super) fn walk(
    plan: LogicalPlan,
    options: &ConfigOptions,
    of_expression: OfExpression,
    of_node: OfNode<'_>,
) -> Result<LogicalPlan> {
    let walk = Walk {
        zone: Zone::of_session(options)?,
        of_expression,
        of_node,
    };
    Ok(walk.plan(plan, &DFSchema::empty())?.data)
}

struct Walk<'a> {
    zone: Option<Zone>,
    of_expression: OfExpression,
    of_node: OfNode<'a>,
}

impl Walk<'_> {
    /// `outer` has the columns of the query in which `plan` is a subquery.
    fn plan(&self, plan: LogicalPlan, outer: &DFSchema) -> Result<Transformed<LogicalPlan>> {
        let mut changed = false;
        plan.transform_up(|node| {
            let schema = merge_schema(&node.inputs());
            let mut node = map_named(node, |expr| {
                expr.transform_up(|part| self.part(part, &schema, outer))
            })?;
            changed |= node.transformed;
            if changed {
                node = Transformed::yes(recompute_schema(with_planned_terms(node.data)?)?);
            }
            let node = node.transform_data(self.of_node)?;
            changed |= node.transformed;
            Ok(node)
        })
    }

    fn part(
        &self,
        mut part: Expr,
        schema: &DFSchema,
        outer: &DFSchema,
    ) -> Result<Transformed<Expr>> {
        let mut changed = false;
        let subquery = match &mut part {
            Expr::ScalarSubquery(subquery) => Some(subquery),
            Expr::Exists(exists) => Some(&mut exists.subquery),
            Expr::InSubquery(within) => Some(&mut within.subquery),
            Expr::SetComparison(all) => Some(&mut all.subquery),
            Expr::OuterReferenceColumn(field, column) => {
                if let Ok(now) = outer.field_from_column(column)
                    && now.data_type().is_temporal()
                    && now.data_type() != field.data_type()
                {
                    (*field, changed) = (now.clone(), true);
                }
                None
            }
            _ => None,
        };
        if let Some(subquery) = subquery {
            let new = self.plan((*subquery.subquery).clone(), schema)?;
            if new.transformed {
                subquery.outer_ref_columns = new.data.all_out_ref_exprs();
                (subquery.subquery, changed) = (Arc::new(new.data), true);
            }
        }
        let zone = self.zone.as_ref();
        Transformed::new_transformed(part, changed)
            .transform_data(|part| (self.of_expression)(part, Site { schema, zone }))
    }
}

/// A recursive query reads its own rows in the types that it was planned with, so its timestamps
/// go back to those.
fn with_planned_terms(node: LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::RecursiveQuery(mut query) = node else {
        return Ok(node);
    };
    for term in [&mut query.static_term, &mut query.recursive_term] {
        let columns = term.schema().iter().zip(query.schema.fields());
        let casts = columns.map(|((qualifier, now), planned)| {
            match (now.data_type(), planned.data_type()) {
                (from @ DataType::Timestamp(..), to @ DataType::Timestamp(..)) if from != to => {
                    if label(from).is_some() != label(to).is_some() {
                        return unsupported(
                            "AT TIME ZONE as a column of a recursive query (cast it to TIMESTAMP)",
                        );
                    }
                    let column = Expr::Column((qualifier, now).into());
                    Ok(Some(implicit_cast(column, to.clone())))
                }
                _ => Ok(None),
            }
        });
        let casts = casts.collect::<Result<_>>()?;
        *term = with_columns(term, casts)?;
    }
    Ok(LogicalPlan::RecursiveQuery(query))
}
