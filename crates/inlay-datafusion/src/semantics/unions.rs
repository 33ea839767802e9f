//! DataFusion moves a projection into the branches of a union, and drops the branches that are empty,
//! as if each had the union's names for its columns. So each gets them.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};

use crate::Result;

pub(super) fn in_node(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Union(union) = &mut node else {
        return Ok(Transformed::no(node));
    };
    let (names, mut changed) = (union.schema.columns(), false);
    for branch in &mut union.inputs {
        let own = branch.schema().columns();
        if own
            .iter()
            .zip(&names)
            .any(|(own, name)| own.name != name.name)
        {
            let columns = (own.into_iter().zip(&names)).map(|(own, name)| {
                Expr::Column(own).alias_qualified(name.relation.clone(), &name.name)
            });
            let renamed = Projection::try_new(columns.collect(), branch.clone())?;
            (*branch, changed) = (Arc::new(LogicalPlan::Projection(renamed)), true);
        }
    }
    Ok(Transformed::new_transformed(node, changed))
}
