//! `EXCEPT ALL` and `INTERSECT ALL`, which count equal rows.
//!
//! DataFusion ignores the counts. Here the equal rows of each side are numbered, which makes them distinct.

use datafusion::common::{internal_err, plan_err};
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, SelectItem, SetExpr, SetOperator, SetQuantifier, WindowSpec, WindowType,
};

use super::Binder;
use crate::Result;
use crate::error::unsupported;
use crate::plan::scope::{Scope, exact, names_of};
use crate::syntax::build::{alias, call, derived, query_of, select_where};

pub(super) fn counts_rows(body: &SetExpr) -> bool {
    use SetQuantifier::{All, AllByName};
    matches!(body, SetExpr::SetOperation { op, set_quantifier: All | AllByName, .. } if *op != SetOperator::Union)
}

impl Binder<'_> {
    /// Binds such an operation, and returns the names of its columns.
    pub(super) fn of_bags(&mut self, body: &mut SetExpr, outer: &Scope<'_>) -> Result<Vec<String>> {
        let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = body
        else {
            return internal_err!("a set operation is none");
        };
        if *set_quantifier == SetQuantifier::AllByName {
            return unsupported(format!("{op} ALL BY NAME"));
        }
        let (mut names, _) = self.body(left, outer, false)?;
        let (others, _) = self.body(right, outer, false)?;
        if names.len() != others.len() {
            return plan_err!(
                "the sides of {op} ALL have {} and {} columns",
                names.len(),
                others.len()
            );
        }
        if names.iter().any(String::is_empty) {
            names = match self.columns_of(query_of((**left).clone())?, outer) {
                Ok(columns) => names_of(&columns),
                Err(_) => (1..)
                    .zip(names)
                    .map(|(place, name)| or_numbered(name, place))
                    .collect(),
            };
        }
        let columns =
            Vec::from_iter((0..names.len()).map(|place| exact(&format!("__inlay_column_{place}"))));
        (**left, **right) = (numbered(left, &columns)?, numbered(right, &columns)?);
        *set_quantifier = SetQuantifier::Distinct;
        let items =
            columns
                .into_iter()
                .zip(&names)
                .map(|(column, name)| SelectItem::ExprWithAlias {
                    expr: Expr::Identifier(column),
                    alias: exact(name),
                });
        let rows = derived(
            query_of(body.clone())?,
            Some(alias(exact("__inlay_rows"), &[])),
        );
        *body = SetExpr::Query(select_where(items.collect(), rows, None)?);
        Ok(names)
    }
}

fn or_numbered(name: String, place: usize) -> String {
    match name.is_empty() {
        true => format!("column{place}"),
        false => name,
    }
}

/// The rows of one side under the names of `columns`, each with its number among its equals.
fn numbered(side: &SetExpr, columns: &[Ident]) -> Result<SetExpr> {
    let values = Vec::from_iter(columns.iter().cloned().map(Expr::Identifier));
    let mut number = call("row_number", []);
    if let Expr::Function(function) = &mut number {
        function.over = Some(WindowType::WindowSpec(WindowSpec {
            window_name: None,
            partition_by: values.clone(),
            order_by: Vec::new(),
            window_frame: None,
        }));
    }
    let number = SelectItem::ExprWithAlias {
        expr: number,
        alias: exact("__inlay_number"),
    };
    let items = values
        .into_iter()
        .map(SelectItem::UnnamedExpr)
        .chain([number]);
    let rows = derived(
        query_of(side.clone())?,
        Some(alias(exact("__inlay_side"), columns)),
    );
    Ok(SetExpr::Query(select_where(items.collect(), rows, None)?))
}
