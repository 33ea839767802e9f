use datafusion::logical_expr::planner::{
    RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::sql::sqlparser::ast::TableFactor;

use crate::Result;
use crate::error::unsupported;

/// The last relation planner. A clause that is still there would be ignored, so it is refused.
#[derive(Debug)]
pub(crate) struct NoIgnoredClause;

impl RelationPlanner for NoIgnoredClause {
    fn plan_relation(
        &self,
        relation: TableFactor,
        _: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        use TableFactor::{Derived, Table};
        unsupported(match &relation {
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
            _ => return Ok(RelationPlanning::Original(Box::new(relation))),
        })
    }
}
