//! Syntax that sqlparser reads and DataFusion's planner lacks, turned into calls that it has.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::functions_aggregate::string_agg::string_agg_udaf;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, Interval, LambdaFunction,
    LambdaFunctionParameter, LambdaSyntax, ObjectNamePart, OneOrManyWithParens, Subscript,
    UnaryOperator, Value, Values, visit_expressions_mut,
};

use crate::Result;
use crate::error::unsupported;
use crate::semantics::expansion::is_expansion;
use crate::semantics::time::units::Unit;
use crate::syntax::build::{call, cast, text};

/// Other engines' names for what no registry can give a second name.
pub(super) const OTHER_NAMES: [(&str, &str); 11] = [
    ("ceiling", "ceil"),
    ("curdate", "current_date"),
    ("explode", "unnest"),
    ("explode_outer", "unnest_outer"),
    ("filter", "array_filter"),
    ("gen_random_uuid", "uuid"),
    ("get_current_timestamp", "now"),
    ("getdate", "now"),
    ("list_apply", "array_transform"),
    ("transform", "array_transform"),
    ("uuid_string", "uuid"),
];

/// Respells the top of an expression, before the names in it are bound.
pub(crate) fn respell(expr: &mut Expr, context: &dyn ContextProvider) -> Result<()> {
    match expr {
        Expr::Function(call) => in_call(call, context)?,
        Expr::RLike {
            negated,
            expr: text,
            pattern,
            ..
        } => {
            let op = match negated {
                true => BinaryOperator::PGRegexNotMatch,
                false => BinaryOperator::PGRegexMatch,
            };
            let (left, right) = (text.clone(), pattern.clone());
            *expr = Expr::BinaryOp { left, op, right };
        }
        Expr::Interval(interval) if is_computed(interval) => {
            let one = Box::new(text("1"));
            let count = std::mem::replace(&mut interval.value, one);
            *expr = Expr::BinaryOp {
                left: Box::new(expr.clone()),
                op: BinaryOperator::Multiply,
                right: count,
            };
        }
        Expr::Cast {
            kind,
            expr: value,
            data_type: DataType::JSON,
            format: None,
            ..
        } => {
            let may_fail = matches!(kind, CastKind::Cast | CastKind::DoubleColon);
            let name = if may_fail { "json" } else { "try_parse_json" };
            *expr = call(name, [*value.clone()]);
        }
        Expr::TypedString(typed) if typed.data_type == DataType::JSON => {
            *expr = call("json", [Expr::Value(typed.value.clone())]);
        }
        _ => {}
    }
    Ok(())
}

/// Casts the other cells of a column in which one is cast to UUID. DataFusion refuses cells whose marks differ.
pub(crate) fn respell_values(values: &mut Values) {
    let is_uuid = |cell: &Expr| match cell {
        Expr::Cast { data_type, .. } => *data_type == DataType::Uuid,
        Expr::TypedString(typed) => typed.data_type == DataType::Uuid,
        _ => false,
    };
    for place in 0..values.rows.first().map_or(0, |row| row.content.len()) {
        if !(values.rows.iter()).any(|row| row.content.get(place).is_some_and(is_uuid)) {
            continue;
        }
        let cells = (values.rows.iter_mut()).filter_map(|row| row.content.get_mut(place));
        for cell in cells.filter(|cell| matches!(cell, Expr::Value(_))) {
            *cell = cast(cell.clone(), DataType::Uuid);
        }
    }
}

/// Whether it is like `INTERVAL (n + 1) DAY`, whose count is no literal.
fn is_computed(interval: &Interval) -> bool {
    let count = match &*interval.value {
        Expr::UnaryOp {
            op: UnaryOperator::Minus | UnaryOperator::Plus,
            expr,
        } => expr,
        other => other,
    };
    let is_literal =
        matches!(count, Expr::Value(own) if !matches!(own.value, Value::Placeholder(_)));
    interval.leading_field.is_some() && !is_literal
}

fn is_known(name: &str, context: &dyn ContextProvider) -> bool {
    context.get_function_meta(name).is_some()
        || context.get_higher_order_meta(name).is_some()
        || context.get_aggregate_meta(name).is_some()
        || context.get_window_meta(name).is_some()
}

fn in_call(call: &mut Function, context: &dyn ContextProvider) -> Result<()> {
    let [ObjectNamePart::Identifier(written)] = &mut call.name.0[..] else {
        return Ok(());
    };
    let mut name = written.value.to_lowercase();
    if let Some((_, own)) = OTHER_NAMES.iter().find(|(other, _)| *other == name)
        && !is_known(&name, context)
    {
        name = (*own).to_owned();
        *written = Ident::with_span(written.span, *own);
    }
    let list = match &mut call.args {
        FunctionArguments::List(list) => list,
        FunctionArguments::Subquery(_) => {
            return unsupported(format!(
                "a subquery as the arguments of {name} (use array_agg)"
            ));
        }
        FunctionArguments::None => return Ok(()),
    };
    let is_ours = || (context.get_function_meta(&name)).is_some_and(|own| is_expansion(&own));
    if name == "array" && list.args.is_empty() && is_ours() {
        *written = Ident::with_span(written.span, "make_array");
    }
    let is_built_in = || context.get_aggregate_meta(&name) == Some(string_agg_udaf());
    if name == "string_agg" && list.args.len() == 1 && is_built_in() {
        list.args.push(FunctionArg::Unnamed(text(",").into()));
    }
    let takes_unit = match (name.as_str(), list.args.len()) {
        ("date_add" | "dateadd" | "timestampadd" | "date_sub", 3)
        | ("date_diff" | "datediff" | "timestampdiff", 3) => is_ours(),
        ("date_trunc" | "datetrunc" | "date_part" | "datepart", 2) => true,
        _ => false,
    };
    let mut arguments = list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
        _ => None,
    });
    if takes_unit {
        arguments.next().into_iter().for_each(quote_unit);
    } else if context.get_higher_order_meta(&name).is_some() {
        arguments.skip(1).for_each(make_lambda);
    } else if ["array_agg", "listagg", "string_agg"].contains(&name.as_str())
        && !call.within_group.is_empty()
    {
        let keys = std::mem::take(&mut call.within_group);
        list.clauses.push(FunctionArgumentClause::OrderBy(keys));
    }
    Ok(())
}

/// A bare `day` is a unit here. Where it can be a column too, the binder has quoted it.
fn quote_unit(argument: &mut Expr) {
    if let Expr::Identifier(word) = argument
        && word.quote_style.is_none()
        && let Some(unit) = Unit::named(&word.value)
    {
        *argument = text(unit.name);
    }
}

/// The parser takes the arrow of `x -> x + 1` for JSON's, which binds more tightly than the rest of the body.
fn make_lambda(argument: &mut Expr) {
    let Some(names) = take_parameters(argument) else {
        return;
    };
    // No column has such a name, so the binder leaves it alone.
    let hidden = |name: &Ident| Ident::with_quote('"', format!("#{}", name.value.to_lowercase()));
    let is_parameter = |name: &Ident| names.iter().any(|own| hidden(own) == hidden(name));
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(argument, |part| {
        match part {
            Expr::Identifier(name) if is_parameter(name) => *name = hidden(name),
            Expr::CompoundIdentifier(path) if is_parameter(&path[0]) => {
                let index = |field: &Ident| Subscript::Index {
                    index: text(&field.value),
                };
                *part = Expr::CompoundFieldAccess {
                    root: Box::new(Expr::Nested(Box::new(Expr::Identifier(hidden(&path[0]))))),
                    access_chain: path[1..]
                        .iter()
                        .map(index)
                        .map(AccessExpr::Subscript)
                        .collect(),
                };
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    let parameter = |name| LambdaFunctionParameter {
        name: hidden(name),
        data_type: None,
    };
    *argument = Expr::Lambda(LambdaFunction {
        params: OneOrManyWithParens::Many(names.iter().map(parameter).collect()),
        body: Box::new(argument.clone()),
        syntax: LambdaSyntax::Arrow,
    });
}

/// Takes `x ->` or `(x, y) ->` off the start of an expression.
fn take_parameters(expr: &mut Expr) -> Option<Vec<Ident>> {
    let name = |part: &Expr| match part {
        Expr::Identifier(name) => Some(name.clone()),
        _ => None,
    };
    if let Expr::BinaryOp {
        left,
        op: BinaryOperator::Arrow,
        right,
    } = expr
        && let Some(names) = match &**left {
            Expr::Tuple(parts) => parts.iter().map(name).collect(),
            Expr::Nested(only) => name(only).map(|only| vec![only]),
            only => name(only).map(|only| vec![only]),
        }
    {
        *expr = *right.clone();
        return Some(names);
    }
    match expr {
        Expr::BinaryOp { left, .. }
        | Expr::Between { expr: left, .. }
        | Expr::InList { expr: left, .. }
        | Expr::Like { expr: left, .. }
        | Expr::ILike { expr: left, .. }
        | Expr::RLike { expr: left, .. }
        | Expr::IsNull(left)
        | Expr::IsNotNull(left)
        | Expr::IsTrue(left)
        | Expr::IsNotTrue(left)
        | Expr::IsFalse(left)
        | Expr::IsNotFalse(left)
        | Expr::IsDistinctFrom(left, _)
        | Expr::IsNotDistinctFrom(left, _) => take_parameters(left),
        _ => None,
    }
}
