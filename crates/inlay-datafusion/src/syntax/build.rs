//! Makes parts of statements that nobody has written.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgumentList,
    FunctionArguments, GroupByExpr, Ident, Query, SelectItem, SetExpr, TableAlias,
    TableAliasColumnDef, TableFactor, TableWithJoins, Value,
};
use datafusion::sql::sqlparser::parser::ParserError;

use super::statement::select;
use super::words::Parsed;

/// A function that returns its first argument, and so only changes what an expression depends on.
pub(crate) const BESIDE: &str = "__inlay_beside";

/// An identifier that DataFusion leaves as it is.
pub(crate) fn exact(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(crate) fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub(crate) fn text(value: impl Into<String>) -> Expr {
    Expr::value(Value::SingleQuotedString(value.into()))
}

pub(crate) fn cast(value: Expr, data_type: DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(value),
        data_type,
        array: false,
        format: None,
    }
}

pub(crate) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    let (left, right) = (Box::new(left), Box::new(right));
    Expr::BinaryOp { left, op, right }
}

pub(crate) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let arguments = arguments
        .into_iter()
        .map(|value| FunctionArg::Unnamed(value.into()));
    Expr::Function(Function {
        name: vec![Ident::new(function)].into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

/// `AS name (columns)`
pub(crate) fn alias(name: Ident, columns: &[Ident]) -> TableAlias {
    let column = |name: &Ident| TableAliasColumnDef {
        name: name.clone(),
        data_type: None,
    };
    TableAlias {
        explicit: true,
        name,
        columns: columns.iter().map(column).collect(),
        at: None,
    }
}

/// A query as the only table of a FROM.
pub(crate) fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> Vec<TableWithJoins> {
    let relation = TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    };
    let joins = Vec::new();
    vec![TableWithJoins { relation, joins }]
}

/// `SELECT items FROM from WHERE condition`
pub(crate) fn select_where(
    items: Vec<SelectItem>,
    from: Vec<TableWithJoins>,
    condition: Option<Expr>,
) -> Parsed<Box<Query>> {
    let mut query = select(None, from)?;
    if let SetExpr::Select(select) = &mut *query.body {
        (select.projection, select.selection) = (items, condition);
    }
    Ok(query)
}

/// A query that is only this body.
pub(crate) fn query_of(body: SetExpr) -> Parsed<Box<Query>> {
    let mut query = select(None, Vec::new())?;
    *query.body = body;
    Ok(query)
}

/// The items of a query whose other clauses cannot refer to them, by name or by number.
fn plain_items(query: &mut Query) -> Option<(&mut Vec<SelectItem>, Vec<Expr>)> {
    let SetExpr::Select(select) = &mut *query.body else {
        return None;
    };
    let is_plain = query.order_by.is_none()
        && query.pipe_operators.is_empty()
        && select.having.is_none()
        && select.qualify.is_none()
        && select.distinct.is_none()
        && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let values = select.projection.iter().map(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            Some(expr.clone())
        }
        _ => None,
    });
    let values = values.collect::<Option<Vec<_>>>()?;
    (is_plain && !values.is_empty()).then_some((&mut select.projection, values))
}

fn check_width(values: &[Expr], columns: usize) -> Parsed<()> {
    match values.len() {
        found if found == columns => Ok(()),
        found => Err(ParserError::ParserError(format!(
            "a subquery gives {found} columns for a row of {columns} values"
        ))),
    }
}

/// A query as a table with so many columns, and those columns. No other table has their names.
pub(crate) fn numbered(query: &Query, columns: usize) -> Parsed<(Vec<TableWithJoins>, Vec<Expr>)> {
    let mut query = Box::new(query.clone());
    let names = Vec::from_iter((0..columns).map(|place| exact(&format!("__inlay_column_{place}"))));
    // Under a table's alias, DataFusion loses the columns that the query compares with an outer row.
    let alias = match plain_items(&mut query) {
        Some((items, values)) => {
            check_width(&values, columns)?;
            let named = values.into_iter().zip(names.clone());
            *items = Vec::from_iter(
                named.map(|(expr, alias)| SelectItem::ExprWithAlias { expr, alias }),
            );
            None
        }
        None => Some(alias(exact("__inlay_values"), &names)),
    };
    Ok((
        derived(query, alias),
        names.into_iter().map(Expr::Identifier).collect(),
    ))
}

/// A subquery for each column of a query that has so many.
pub(super) fn each_column(query: &Query, columns: usize) -> Parsed<Vec<Expr>> {
    let of_column = |place: usize| {
        let mut own = Box::new(query.clone());
        if let Some((items, values)) = plain_items(&mut own) {
            check_width(&values, columns)?;
            // If another column is an aggregate, this one must still have one row.
            let all = [values[place].clone()].into_iter().chain(values);
            *items = vec![SelectItem::UnnamedExpr(call(BESIDE, all))];
            return Ok(Expr::Subquery(own));
        }
        let (from, mut values) = numbered(query, columns)?;
        select(Some(values.swap_remove(place)), from).map(Expr::Subquery)
    };
    (0..columns).map(of_column).collect()
}
