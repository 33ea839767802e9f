//! Takes the columns that a write only copies from its source out of its plan of changes.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, internal_err};
use datafusion::logical_expr::{LogicalPlan, ident};

use super::source::{FROM_SOURCE, TITLE, as_source};
use crate::Result;
use crate::memory::streams::scan_as;
use crate::write::changes::{ChangeLayout, HEAD};

/// Makes a table of some columns of the source. `None` stands for the references to its rows.
type Table<'a> = dyn FnMut(&[Option<usize>]) -> Result<Arc<dyn TableProvider>> + 'a;

/// The plan of the changes that `layout` describes, with a scan of `table` in the place of the source.
///
/// `changes` has the values of all columns, and no subquery outside its source.
pub(crate) fn narrowed(
    changes: LogicalPlan,
    layout: &ChangeLayout,
    table: &mut Table<'_>,
) -> Result<LogicalPlan> {
    let LogicalPlan::Projection(mut top) = changes else {
        return internal_err!("a plan of changes does not end in a projection");
    };
    let mut stays = layout
        .columns
        .iter()
        .map(|&column| layout.in_source(column).is_none());
    let values = top.expr.split_off(HEAD.len()).into_iter();
    (top.expr).extend(
        values
            .filter(|_| stays.next() == Some(true))
            .chain([ident(FROM_SOURCE)]),
    );
    let names = top
        .expr
        .iter()
        .map(|expr| expr.qualified_name().1)
        .collect();
    keep_only(LogicalPlan::Projection(top), &names, table)
}

/// Goes by names alone, so it may keep a namesake of a column that is needed.
fn keep_only(
    mut plan: LogicalPlan,
    needed: &HashSet<String>,
    table: &mut Table<'_>,
) -> Result<LogicalPlan> {
    if let Some(source) = as_source(&plan) {
        let columns = source.schema().iter().enumerate();
        let kept = Vec::from_iter(columns.filter(|(_, (_, field))| needed.contains(field.name())));
        let place = |(place, (_, field)): &(usize, (_, &FieldRef))| {
            (field.name() != FROM_SOURCE).then_some(*place)
        };
        let named =
            (kept.iter()).map(|(_, (qualifier, field))| (qualifier.cloned(), Arc::clone(field)));
        let named = DFSchema::new_with_metadata(named.collect(), Default::default())?;
        return scan_as(
            TITLE,
            table(&Vec::from_iter(kept.iter().map(place)))?,
            &named,
        );
    }
    if let LogicalPlan::Projection(projection) = &mut plan {
        (projection.expr).retain(|expr| needed.contains(&expr.qualified_name().1));
    }
    let mut needed = needed.clone();
    plan.apply_expressions(|expr| {
        needed.extend(
            expr.column_refs()
                .into_iter()
                .map(|column| column.name.clone()),
        );
        Ok(TreeNodeRecursion::Continue)
    })?;
    let plan = plan.map_children(|input| keep_only(input, &needed, table).map(Transformed::yes))?;
    plan.data.recompute_schema()
}
