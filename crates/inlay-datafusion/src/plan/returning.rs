//! RETURNING, which is a query of the rows that a write has changed.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::internal_datafusion_err;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, FunctionArguments, Ident, SelectItem, visit_expressions_mut,
};

use super::Planner;
use super::binder::Binder;
use super::mentions::Mentions;
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::syntax::ast::{Returning, Write as Statement};
use crate::write::lower::Write;
use crate::write::returned::{ACTION, ReturnedRows};

impl Planner {
    /// Plans the write, and a query that gives its RETURNING once that has run.
    ///
    /// So a subquery among the items sees the tables as they were before the write.
    pub(crate) async fn returning(
        &self,
        write: Statement,
        mut clause: Returning,
    ) -> Result<(Write, LogicalPlan)> {
        let (mut planner, with) = (self.clone(), write.with.clone());
        let mut names = names_in(&mut clause.items);
        let calls = Mentions::default().of(&clause.items).calls;
        // A macro may read any column.
        names.extend(
            calls
                .iter()
                .any(|name| self.macros.contains_key(name))
                .then(|| "*".to_owned()),
        );
        planner.returned_names = Some(Arc::new(names));
        let no_rows = || internal_datafusion_err!("a statement with RETURNING changes no rows");
        let write = planner.write(write).await?.ok_or_else(no_rows)?;
        let own_name = Ident::new(&write.target().version.table().name().name);
        let rows = write.returned().ok_or_else(no_rows)?.table();
        let mut binder = Binder::new(self, Mentions::default().of(&clause.items).of(&with)).await;
        let name = clause.alias.unwrap_or(own_name);
        let mut query_of =
            |rows| binder.returning(with.clone(), clause.items.clone(), rows, name.clone());
        let query = query_of(rows).or_else(|error| {
            // Advice on a name should go by all columns.
            let all = write.target().columns.fields().iter().enumerate();
            query_of(ReturnedRows::new(all, &self.state.task_ctx())?.table()).and(Err(error))
        })?;
        Ok((write, self.bind_parameters(query)?))
    }

    /// Takes the columns of a target that a RETURNING may read, if the statement has one.
    pub(super) fn rows_to_return(&self, table: &IcebergTable) -> Result<Option<Arc<ReturnedRows>>> {
        let rows = self.returned_names.as_ref().map(|names| {
            let is_read = |name: &str| names.contains("*") || names.contains(&name.to_lowercase());
            let columns = table.columns.fields().iter().enumerate();
            let columns = columns.filter(|(place, field)| *place == 0 || is_read(field.name()));
            ReturnedRows::new(columns, &self.state.task_ctx()).map(Arc::new)
        });
        rows.transpose()
    }
}

/// Every name in the items, in lower case, and `*` if one has a star. PostgreSQL's `merge_action()` becomes a column.
fn names_in(items: &mut Vec<SelectItem>) -> BTreeSet<String> {
    let is_star = |item: &SelectItem| {
        matches!(
            item,
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
        )
    };
    let mut names = BTreeSet::from_iter(items.iter().any(is_star).then(|| "*".to_owned()));
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(items, |expr| {
        let mut add = |name: &Ident| names.extend([name.value.to_lowercase()]);
        match expr {
            Expr::Identifier(name) => add(name),
            Expr::CompoundIdentifier(parts) => parts.iter().for_each(add),
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for step in access_chain {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = step {
                        add(name);
                    }
                }
            }
            Expr::Function(call)
                if call.name.to_string().eq_ignore_ascii_case(ACTION)
                    && matches!(&call.args, FunctionArguments::List(list) if list.args.is_empty()) =>
            {
                *expr = Expr::Identifier(Ident::new(ACTION));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    names
}
