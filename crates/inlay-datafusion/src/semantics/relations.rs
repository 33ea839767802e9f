//! What happens to each table or subquery of a FROM clause as it is planned.

use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias, TableFactor};

use super::ctes::{self, Definition};
use super::logical::dependencies;
use crate::Result;
use crate::error::unsupported;

/// The alias under which a relation comes back here on its way to DataFusion's own planning.
const IN_WORK: &str = "\0in work";

/// The last relation planner.
#[derive(Debug)]
pub(super) struct Relations;

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut relation: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let definition = match &mut relation {
            TableFactor::Table { with_hints, .. } => Definition::take_from(with_hints),
            _ => None,
        };
        refuse_ignored_clauses(&relation)?;
        let (alias, name) = match &mut relation {
            TableFactor::Derived {
                alias,
                lateral: false,
                ..
            } => (alias, None),
            TableFactor::Table {
                alias,
                name,
                args: None,
                ..
            } => (alias, Some(name.clone())),
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        };
        if alias.take_if(|alias| alias.name.value == IN_WORK).is_some() {
            return Ok(RelationPlanning::Original(Box::new(relation)));
        }
        let alias = alias.replace(TableAlias {
            explicit: true,
            name: Ident::new(IN_WORK),
            columns: Vec::new(),
            at: None,
        });
        let mut plan = dependencies::forget(context.plan(relation)?)?.data;
        // A table gives a scan, and both a view and a WITH give their queries under their names.
        if let (Some(name), LogicalPlan::SubqueryAlias(_)) = (name, &plan) {
            let name = context.object_name_to_table_reference(name)?;
            let is_view = definition.is_none()
                && (context.context_provider().get_table_source(name))
                    .is_ok_and(|table| table.get_logical_plan().is_some());
            plan = match is_view {
                true => ctes::set_apart(plan)?,
                false => ctes::mark(plan, definition)?,
            };
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, alias,
        ))))
    }
}

/// DataFusion parses these, and then ignores them.
fn refuse_ignored_clauses(relation: &TableFactor) -> Result<()> {
    use TableFactor::{Derived, Table};
    unsupported(match relation {
        Table {
            version: Some(_), ..
        } => "AS OF on anything but an Inlay table in Session::sql",
        Table {
            sample: Some(_), ..
        }
        | Derived {
            sample: Some(_), ..
        } => "TABLESAMPLE",
        Table {
            with_ordinality: true,
            ..
        } => "WITH ORDINALITY",
        Table {
            json_path: Some(_), ..
        } => "a JSON path after a table",
        Table { partitions, .. } if !partitions.is_empty() => "PARTITION after a table",
        Table {
            with_hints,
            index_hints,
            ..
        } if !with_hints.is_empty() || !index_hints.is_empty() => "a table hint",
        _ => return Ok(()),
    })
}
