//! The clauses of a query that DataFusion parses, and then ignores or gets wrong.

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArguments, GroupByExpr, Query, Select, SelectItem,
};

use crate::Result;
use crate::error::unsupported;

fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    clauses
        .into_iter()
        .find(|(is_there, _)| *is_there)
        .map_or(Ok(()), |(_, clause)| unsupported(clause))
}

pub(super) fn in_query(query: &Query) -> Result<()> {
    refuse([
        (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
        (query.for_clause.is_some(), "FOR after a query"),
        (query.settings.is_some(), "SETTINGS"),
        (query.format_clause.is_some(), "FORMAT after a query"),
    ])
}

pub(super) fn in_select(select: &Select) -> Result<()> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
    let filters_names = |item: &SelectItem| match item {
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            options.opt_ilike.is_some()
        }
        _ => false,
    };
    refuse([
        (select.top.is_some(), "TOP (use LIMIT)"),
        (select.into.is_some(), "SELECT INTO (use CREATE TABLE AS)"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (
            !modifiers.is_empty(),
            "WITH after GROUP BY (use GROUP BY ROLLUP (...) or CUBE (...))",
        ),
        (select.projection.iter().any(filters_names), "ILIKE after *"),
    ])
}

pub(super) fn in_expression(expr: &Expr, context: &dyn ContextProvider) -> Result<()> {
    match expr {
        Expr::SimilarTo { .. } => unsupported("SIMILAR TO (use LIKE or ~)"),
        Expr::Collate { .. } => unsupported("COLLATE"),
        Expr::Function(call)
            if context
                .get_function_meta(&call.name.to_string().to_lowercase())
                .is_some() =>
        {
            let is_qualified = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some());
            let has_clause = is_qualified
                || call.filter.is_some()
                || call.over.is_some()
                || call.null_treatment.is_some();
            refuse([(
                has_clause,
                &format!(
                    "DISTINCT, FILTER or OVER on the scalar function {}",
                    call.name
                ),
            )])
        }
        _ => Ok(()),
    }
}
