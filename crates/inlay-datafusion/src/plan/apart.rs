//! Plans a part of a statement on its own, where the cost of planning would double with each level.
//!
//! DataFusion puts a copy of a view or a WITH wherever it is read, and checks a subquery twice for
//! each one around it. A part that is planned apart is a mere table to the rest, and runs once.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, plan_err};
use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, Values};
use datafusion::sql::sqlparser::ast::{self, ObjectName, TableFactor};
use parking_lot::Mutex;

use super::{Planner, laterals, parameters};
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::semantics::correlation::has_subquery;
use crate::semantics::ctes;
use crate::semantics::time::mark_written;
use crate::semantics::trees::{any_expression, any_node};
use crate::write::run::replay::can_be_read_again;

/// A view or a WITH that holds more queries than this is not copied.
const MOST_COPIED: usize = 64;
const MOST_QUERIES: usize = 20_000;

/// The levels of subqueries that stay in their place, and the most that can if they have to.
const LEVELS_IN_PLACE: usize = 8;
const MOST_LEVELS: usize = 20;

/// What one statement plans apart.
#[derive(Debug)]
pub(super) struct Apart {
    planner: Planner,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// By the name of a table, a view or a WITH, with the hint that tells the last apart.
    relations: HashMap<String, Relation>,
    has_at_time_zone: bool,
    has_parameter: bool,
    has_lateral: bool,
}

#[derive(Debug, Default)]
struct Relation {
    reads: usize,
    table: Option<LogicalPlan>,
}

impl Apart {
    pub(super) fn new(planner: Planner) -> Self {
        let state = Mutex::default();
        Self { planner, state }
    }

    /// Counts one place where a relation is read.
    pub(super) fn note_read(&self, name: &ObjectName, hints: &[ast::Expr]) {
        let relations = &mut self.state.lock().relations;
        relations.entry(key(name, hints)).or_default().reads += 1;
    }

    pub(super) fn note_at_time_zone(&self) {
        self.state.lock().has_at_time_zone = true;
    }

    /// Whether the binder has met one, which a plan cannot tell from a cast.
    pub(super) fn has_at_time_zone(&self) -> bool {
        self.state.lock().has_at_time_zone
    }

    pub(super) fn note_parameter(&self) {
        self.state.lock().has_parameter = true;
    }

    pub(super) fn note_lateral(&self) {
        self.state.lock().has_lateral = true;
    }

    /// Finishes what the binder has begun with parameters and lateral subqueries.
    pub(super) fn completed(&self, mut plan: LogicalPlan) -> Result<LogicalPlan> {
        if self.state.lock().has_parameter {
            plan = parameters::as_literals(plan)?;
        }
        if self.state.lock().has_lateral {
            plan = laterals::unnest_in_place(plan)?;
        }
        Ok(plan)
    }

    /// Plans the deep subqueries of a plan apart. It is an error if too many levels remain.
    pub(super) fn subqueries(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if levels_in(&plan)? <= LEVELS_IN_PLACE {
            return Ok(plan);
        }
        self.at_level(plan, 0)
    }

    /// The same for an expression.
    pub(super) fn subqueries_in(&self, expr: Expr) -> Result<Expr> {
        if !has_subquery(&expr) {
            return match self.state.lock().has_parameter {
                true => parameters::as_literals_in(expr),
                false => Ok(expr),
            };
        }
        let (schema, values) = (Arc::new(DFSchema::empty()), vec![vec![expr]]);
        let holder = self.completed(LogicalPlan::Values(Values { schema, values }))?;
        let holder = self.subqueries(holder)?;
        Ok(holder.expressions().swap_remove(0))
    }

    fn at_level(&self, plan: LogicalPlan, level: usize) -> Result<LogicalPlan> {
        let plan = plan.transform_up(|node| {
            node.map_subqueries(|subquery| {
                subquery.map_children(|query| self.at_level(query, level + 1).map(Transformed::yes))
            })
        });
        let plan = plan?.data;
        if levels_in(&plan)? > MOST_LEVELS {
            return plan_err!(
                "the statement has over {MOST_LEVELS} levels of subqueries that cannot run on their own; use joins"
            );
        }
        match level > LEVELS_IN_PLACE {
            true => Ok(self.table_of(&plan)?.unwrap_or(plan)),
            false => Ok(plan),
        }
    }

    /// A scan with the columns and the rows of a query, unless that has to stay in its place.
    fn table_of(&self, query: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let has_values = self.planner.values.parameters().is_some();
        let is_open = |part: &Expr| !has_values && matches!(part, Expr::Placeholder(_));
        // Retries and the choice of a snapshot must see such tables in the statement's own plan.
        if any_node(query, |node| {
            !can_be_read_again(node) || ctes::needs_context(node) || any_expression(node, is_open)
        }) || (IcebergTable::all_in(query)?.iter()).any(|table| table.is_unpinned)
            || !outer_columns(query)?.is_empty()
        {
            return Ok(None);
        }
        let query = match self.has_at_time_zone() {
            true => mark_written(query.clone())?,
            false => query.clone(),
        };
        let names = query.schema().clone();
        let query = self.planner.bind_parameters(query)?;
        ctes::rows::apart(self.planner.analysed(&query)?, &names).map(Some)
    }

    /// What takes the place of a view or a WITH.
    fn relation(&self, key: &str, query: LogicalPlan) -> Result<LogicalPlan> {
        let reads = match self.state.lock().relations.get(key) {
            Some(Relation {
                table: Some(table), ..
            }) => return Ok(table.clone()),
            other => other.map_or(0, |relation| relation.reads),
        };
        let queries = queries_in(&query)?;
        if queries > MOST_QUERIES {
            return plan_err!(
                "the statement reads views and tables of WITH over 20,000 times, counting what each of them reads; store one in a table"
            );
        }
        if reads < 2 || queries <= MOST_COPIED {
            return Ok(query);
        }
        let Some(table) = self.table_of(&self.subqueries(self.completed(query.clone())?)?)? else {
            return Ok(query);
        };
        let relations = &mut self.state.lock().relations;
        relations.entry(key.to_owned()).or_default().table = Some(table.clone());
        Ok(table)
    }
}

/// Stands in for another planner of relations, and looks at the views and WITHs that it gives.
#[derive(Debug)]
pub(super) struct Watched(pub(super) Arc<dyn RelationPlanner>, pub(super) Arc<Apart>);

impl RelationPlanner for Watched {
    fn plan_relation(
        &self,
        relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let key = match &relation {
            TableFactor::Table {
                name, with_hints, ..
            } => key(name, with_hints),
            _ => return self.0.plan_relation(relation, context),
        };
        let mut planning = self.0.plan_relation(relation, context)?;
        if let RelationPlanning::Planned(planned) = &mut planning
            && is_named_query(&planned.plan)
        {
            planned.plan = self.1.relation(&key, std::mem::take(&mut planned.plan))?;
        }
        Ok(planning)
    }
}

fn key(name: &ObjectName, hints: &[ast::Expr]) -> String {
    format!("{name} {hints:?}")
}

fn is_named_query(node: &LogicalPlan) -> bool {
    match node {
        LogicalPlan::SubqueryAlias(alias) => !matches!(*alias.input, LogicalPlan::TableScan(_)),
        other => ctes::is_shared(other),
    }
}

/// How many views, WITHs and subqueries with a name there are in a plan.
fn queries_in(plan: &LogicalPlan) -> Result<usize> {
    let mut count = 0;
    plan.apply_with_subqueries(|node| {
        count += usize::from(is_named_query(node));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(count)
}

/// How deeply the subqueries in a plan's expressions are nested.
fn levels_in(plan: &LogicalPlan) -> Result<usize> {
    let mut most = 0;
    plan.apply(|node| {
        node.apply_subqueries(|subquery| {
            most = most.max(1 + levels_in(subquery)?);
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(most)
}

/// The columns that a query or its subqueries read from outside it.
fn outer_columns(query: &LogicalPlan) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    query.apply(|node| {
        node.apply_expressions(|expr| {
            expr.apply(|part| {
                if let Expr::OuterReferenceColumn(_, column) = part {
                    columns.push(column.clone());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        node.apply_subqueries(|subquery| {
            let inputs = node.inputs();
            let is_own = |column: &Column| inputs.iter().any(|of| of.schema().has_column(column));
            columns.extend(outer_columns(subquery)?.into_iter().filter(|c| !is_own(c)));
            Ok(TreeNodeRecursion::Continue)
        })
    })?;
    Ok(columns)
}
