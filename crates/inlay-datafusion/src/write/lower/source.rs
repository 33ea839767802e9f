//! The source of a MERGE, an UPDATE ... FROM or a DELETE ... USING.
//!
//! It is evaluated once, before the target is planned, and its keys prune the target. DataFusion's
//! dynamic filters would come too late to keep manifests shut or to narrow the conflict check.

use std::fmt;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore, lit,
};

use crate::Result;
use crate::memory::streams::scan_as;

/// A column that is NULL only where a join found no source row.
pub(super) const FROM_SOURCE: &str = "__inlay_from_source";

pub(super) const TITLE: &str = "__inlay_source";

/// Marks the place of the source in a plan. Its last columns are its keys.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Source(LogicalPlan);

pub(super) fn mark(
    source: LogicalPlan,
    is_needed: &dyn Fn(&Column) -> bool,
    keys: Vec<Expr>,
) -> Result<LogicalPlan> {
    let own = source
        .schema()
        .columns()
        .into_iter()
        .filter(is_needed)
        .map(Expr::Column);
    let keys = keys
        .into_iter()
        .enumerate()
        .map(|(i, key)| key.alias(format!("__inlay_key_{i}")));
    let input = LogicalPlanBuilder::from(source)
        .project(own.chain([lit(true).alias(FROM_SOURCE)]).chain(keys))?
        .build()?;
    Ok(LogicalPlan::Extension(Extension {
        node: Arc::new(Source(input)),
    }))
}

pub(super) fn as_source(node: &LogicalPlan) -> Option<&LogicalPlan> {
    let LogicalPlan::Extension(extension) = node else {
        return None;
    };
    extension
        .node
        .as_any()
        .downcast_ref::<Source>()
        .map(|source| &source.0)
}

/// The source within a plan of changes, if there is one.
pub(crate) fn find(changes: &LogicalPlan) -> Result<Option<LogicalPlan>> {
    let mut found = None;
    changes.apply(|node| {
        found = as_source(node).cloned();
        Ok(if found.is_some() {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    Ok(found)
}

/// Whether a plan of changes has a subquery anywhere but in its source.
pub(crate) fn has_subquery_around(changes: &LogicalPlan) -> Result<bool> {
    let mut found = false;
    changes.apply(|node| {
        if as_source(node).is_some() {
            return Ok(TreeNodeRecursion::Jump);
        }
        node.apply_subqueries(|_| {
            found = true;
            Ok(TreeNodeRecursion::Stop)
        })
    })?;
    Ok(found)
}

/// Puts what `with` makes of the source, which must have the same columns, in its place.
pub(crate) fn replace(
    changes: LogicalPlan,
    with: impl Fn(&LogicalPlan) -> Result<LogicalPlan>,
) -> Result<LogicalPlan> {
    Ok(replace_within(changes, &with)?.data)
}

/// An evaluated source can have other types than it was planned with, which the nodes above must see.
fn replace_within(
    changes: LogicalPlan,
    with: &dyn Fn(&LogicalPlan) -> Result<LogicalPlan>,
) -> Result<Transformed<LogicalPlan>> {
    if let Some(source) = as_source(&changes) {
        return with(source).map(Transformed::yes);
    }
    let above = changes.map_children(|input| replace_within(input, with))?;
    match above.transformed {
        true => above.map_data(LogicalPlan::recompute_schema),
        false => Ok(above),
    }
}

/// Puts a scan of the source's rows in its place, under the names that they have in it.
pub(crate) fn fill(changes: LogicalPlan, rows: impl TableProvider) -> Result<LogicalPlan> {
    let table = Arc::new(rows);
    replace(changes, |source| {
        scan_as(TITLE, table.clone(), source.schema())
    })
}

impl UserDefinedLogicalNodeCore for Source {
    fn name(&self) -> &str {
        "InlaySource"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.0]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.0.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("InlaySource")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self(inputs.swap_remove(0)))
    }
}
