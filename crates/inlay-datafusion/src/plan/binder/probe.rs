//! Learns the types and the generated names of expressions, by planning them on their own.

use datafusion::arrow::datatypes::Fields;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{Expr, Query, SelectItem, SetExpr, TableWithJoins, With};

use super::Binder;
use crate::Result;
use crate::plan::scope::Scope;
use crate::syntax::build::{query_of, select_where};

impl Binder<'_> {
    /// The columns of a bound query. This fails for one that refers to an outer row.
    pub(super) fn columns_of(&self, mut query: Box<Query>, scope: &Scope<'_>) -> Result<Fields> {
        for texts in scope.levels().map(|level| &level.cte_texts) {
            if let Some(first) = texts.first() {
                query = query_of(SetExpr::Query(query))?;
                query.with = Some(With {
                    with_token: AttachedToken::empty(),
                    recursive: first.1,
                    cte_tables: texts.iter().map(|text| text.0.clone()).collect(),
                });
            }
        }
        Ok(self.context.probe(query)?.schema().fields().clone())
    }

    /// The same for some bound values over bound tables.
    pub(super) fn fields_of(
        &self,
        values: &[Expr],
        from: &[TableWithJoins],
        scope: &Scope<'_>,
    ) -> Result<Fields> {
        let items = values.iter().cloned().map(SelectItem::UnnamedExpr);
        self.columns_of(select_where(items.collect(), from.to_vec(), None)?, scope)
    }
}
