//! A table of a WITH has the same rows wherever it is read.
//!
//! DataFusion puts a copy of its query in each such place. That only shows if the query can give
//! other rows when it runs again, so only those, and those that are `MATERIALIZED`, run once.
//!
//! - [`Definition`] tells the planner which WITH a name refers to.
//! - [`mark`] puts a [`Read`] above each copy, as it is planned.
//! - [`group`] takes off the marks that stand alone. The rest keep the optimiser from fitting a copy
//!   to its place.
//! - [`rows`] gives all copies of a group one table.

pub(crate) mod rows;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::sql::sqlparser::ast;

use crate::Result;
use crate::semantics::trees::{any_expression, any_node, any_part};

const HINT: &str = "\0with ";

/// One table of one WITH.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Definition {
    id: u64,
    is_materialized: bool,
}

fn fresh_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

impl Definition {
    pub(crate) fn new(is_materialized: bool) -> Self {
        let id = fresh_id();
        Self {
            id,
            is_materialized,
        }
    }

    /// A table hint is all that can go with a name through DataFusion's planner.
    pub(crate) fn into_hint(self) -> ast::Expr {
        let text = format!("{HINT}{} {}", self.id, self.is_materialized);
        ast::Expr::value(ast::Value::SingleQuotedString(text))
    }

    /// Takes out what [`Definition::into_hint`] made.
    pub(super) fn take_from(hints: &mut Vec<ast::Expr>) -> Option<Self> {
        let ast::Expr::Value(last) = hints.last()? else {
            return None;
        };
        let text = last.value.clone().into_string()?;
        let (id, is_materialized) = text.strip_prefix(HINT)?.split_once(' ')?;
        let (id, is_materialized) = (id.parse().ok()?, is_materialized.parse().ok()?);
        hints.pop();
        Some(Self {
            id,
            is_materialized,
        })
    }
}

/// One place where a table of a WITH is read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Hash)]
pub(super) struct Read {
    /// Reads with the same id and the same query share their rows.
    id: u64,
    query: LogicalPlan,
}

impl Read {
    pub(super) fn of(node: &LogicalPlan) -> Option<&Self> {
        match node {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    fn into_plan(self) -> LogicalPlan {
        let node = Arc::new(self);
        LogicalPlan::Extension(Extension { node })
    }
}

/// Marks the query of a WITH. A plain `ctx.sql` has no definitions, and there only volatility counts.
pub(super) fn mark(query: LogicalPlan, definition: Option<Definition>) -> Result<LogicalPlan> {
    let varies = definition.is_some_and(|own| own.is_materialized || is_limited(&query))
        || any_node(&query, |node| any_expression(node, Expr::is_volatile_node));
    let depends_on_place = any_node(&query, is_recursion);
    let is_whole_recursion = any_part(&query, |node| {
        matches!(node, LogicalPlan::RecursiveQuery(_))
    });
    if !varies || depends_on_place && !is_whole_recursion || !query.all_out_ref_exprs().is_empty() {
        return Ok(query);
    }
    let id = definition.map_or(0, |own| own.id);
    Ok(Read { id, query }.into_plan())
}

/// Whether a query ends in a LIMIT, which may pick other rows each time.
fn is_limited(mut query: &LogicalPlan) -> bool {
    while let LogicalPlan::SubqueryAlias(_) | LogicalPlan::Projection(_) = query {
        query = query.inputs()[0];
    }
    matches!(query, LogicalPlan::Limit(limit) if limit.fetch.is_some())
}

fn is_recursion(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::TableScan(scan) if source_as_provider(&scan.source).is_ok_and(|table| table.is::<CteWorkTable>()))
}

/// Whether a node marks a WITH whose reads share their rows.
pub(crate) fn is_shared(node: &LogicalPlan) -> bool {
    Read::of(node).is_some()
}

/// Whether a node's rows depend on the plan around it, or on how often it runs.
pub(crate) fn needs_context(node: &LogicalPlan) -> bool {
    is_shared(node) || is_recursion(node) || any_expression(node, Expr::is_volatile_node)
}

/// The query of a view, whose WITH is another one each time that the view is read.
pub(super) fn set_apart(view: LogicalPlan) -> Result<LogicalPlan> {
    let mut renamed = std::collections::HashMap::new();
    let apart = view.transform_up_with_subqueries(|node| {
        let Some(Read { id, query }) = Read::of(&node).cloned() else {
            return Ok(Transformed::no(node));
        };
        let id = *renamed.entry(id).or_insert_with(fresh_id);
        Ok(Transformed::yes(Read { id, query }.into_plan()))
    });
    Ok(apart?.data)
}

/// Leaves a mark only where another is like it, and gives each such group an id of its own.
pub(super) fn group(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut groups: Vec<(Read, u64, usize)> = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let Some(read) = Read::of(node) {
            match groups.iter_mut().find(|(known, ..)| known == read) {
                Some((.., count)) => *count += 1,
                None => groups.push((read.clone(), fresh_id(), 1)),
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if groups.is_empty() {
        return Ok(plan);
    }
    let grouped = plan.transform_down_with_subqueries(|node| {
        let found = Read::of(&node).and_then(|read| groups.iter().find(|group| group.0 == *read));
        Ok(match found.cloned() {
            Some((Read { query, .. }, _, 1)) => Transformed::yes(query),
            Some((Read { query, .. }, id, _)) => Transformed::yes(Read { id, query }.into_plan()),
            None => Transformed::no(node),
        })
    });
    Ok(grouped?.data)
}

impl UserDefinedLogicalNodeCore for Read {
    fn name(&self) -> &str {
        "InlayMaterialized"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.query]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.query.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    /// Another reader may need any column.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.query.schema().fields().len()).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InlayMaterialized")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            id: self.id,
            query: inputs.swap_remove(0),
        })
    }
}
