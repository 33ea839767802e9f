//! Tells apart the expressions of a SELECT to which DataFusion would give one name.
//!
//! Its names leave out casts and parentheses (datafusion#3353), and it finds an expression by its
//! name. So it takes `sum(CAST(a AS INT))` for `sum(a)`, or refuses the two together.

use std::collections::HashMap;

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    OrderBy, OrderByKind, Select, SelectItem, WindowType,
};

use super::call;
use super::walk::{Step, outside_subqueries, with_parts_changed};
use crate::plan::context::{APART, Context};
use crate::plan::scope::exact;

/// Gives the aggregates, windows and `unnest`s of a bound query names of their own.
pub(super) fn among_calls(select: &mut Select, order: Option<&mut OrderBy>, context: &Context<'_>) {
    let makes_column = |call: &Function| {
        let name = call.name.to_string().to_lowercase();
        call.over.is_some()
            || name == "unnest"
            || name != "grouping" && context.get_aggregate_meta(&name).is_some()
    };
    let mut spellings = HashMap::new();
    let mut visit = |step: Step<'_>| {
        if let Step::Leave(expr) = step
            && matches!(expr, Expr::Function(call) if makes_column(call))
        {
            set_call_apart(expr, spellings.entry(name_of(expr)).or_default());
        }
    };
    outside_subqueries(select, &mut visit);
    if let Some(order) = order {
        outside_subqueries(order, visit);
    }
}

/// The second spelling of a name has its first operand passed through one function, the third
/// through two, and so on. `known` has the spellings of this call's name so far.
fn set_call_apart(expr: &mut Expr, known: &mut Vec<String>) {
    let spelling = spelling_of(expr);
    let place = (known.iter().position(|other| *other == spelling)).unwrap_or(known.len());
    known.extend((place == known.len()).then_some(spelling));
    if let Expr::Function(call) = expr
        && let Some(first) = first_operand(call)
    {
        set_apart(first, place);
    }
}

/// The first argument, or else the first key of PARTITION BY, as in `count(*)` and `rank()`.
fn first_operand(call: &mut Function) -> Option<&mut Expr> {
    if let FunctionArguments::List(list) = &mut call.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), ..] = &mut list.args[..]
    {
        return Some(first);
    }
    match &mut call.over {
        Some(WindowType::WindowSpec(window)) => window.partition_by.first_mut(),
        _ => None,
    }
}

fn set_apart(expr: &mut Expr, times: usize) {
    (0..times).for_each(|_| *expr = call(APART, [expr.clone()]));
}

/// Gives the keys of a bound query's GROUP BY names of their own, wherever they are written.
pub(super) fn among_keys(select: &mut Select, order: Option<&mut OrderBy>) {
    let GroupByExpr::Expressions(clause, _) = &select.group_by else {
        return;
    };
    let keys = clause.iter().flat_map(|key| match key {
        Expr::Rollup(sets) | Expr::Cube(sets) | Expr::GroupingSets(sets) => {
            sets.iter().flatten().collect()
        }
        key => vec![key],
    });
    let mut spellings = HashMap::<_, Vec<_>>::new();
    for key in keys {
        let (name, spelling) = (name_of(key), spelling_of(key));
        let known = spellings.entry(name.clone()).or_insert_with(Vec::new);
        // One that is spelled as it is named comes first, and so stays as it is.
        if !known.contains(&spelling) {
            known.insert(if name == spelling { 0 } else { known.len() }, spelling);
        }
    }
    // For each spelling but the first of a name, how many come before it.
    let places: HashMap<_, _> = (spellings.into_values())
        .flat_map(|known| known.into_iter().zip(0..).skip(1))
        .collect();
    if places.is_empty() {
        return;
    }
    // That number for each expression that the walk is in, as it was written.
    let mut open = Vec::new();
    let mut visit = |step: Step<'_>| match step {
        Step::Enter(Expr::Nested(_)) => open.push(0),
        Step::Enter(expr) => open.push(places.get(&spelling_of(expr)).copied().unwrap_or(0)),
        Step::Leave(expr) => set_apart(expr, open.pop().unwrap_or(0)),
        Step::Subquery(_) => {}
    };
    outside_subqueries(&mut select.projection, &mut visit);
    outside_subqueries(&mut select.group_by, &mut visit);
    outside_subqueries(&mut select.having, &mut visit);
    outside_subqueries(&mut select.qualify, &mut visit);
    outside_subqueries(&mut select.named_window, &mut visit);
    outside_subqueries(&mut select.distinct, &mut visit);
    if let Some(order) = order {
        outside_subqueries(order, visit);
    }
}

/// Gives an alias to each item that a key of the ORDER BY would be taken for.
pub(super) fn beside_order(select: &mut Select, order: &OrderBy) {
    let OrderByKind::Expressions(keys) = &order.kind else {
        return;
    };
    let keys: Vec<_> = (keys.iter().map(|key| &key.expr))
        .filter(|key| !matches!(key, Expr::Value(_)))
        .map(|key| (name_of(key), spelling_of(key)))
        .collect();
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && let (name, spelling) = (name_of(expr), spelling_of(expr))
            && keys.iter().any(|key| key.0 == name && key.1 != spelling)
            && name != spelling
        {
            let (expr, alias) = (expr.clone(), exact(&spelling.replace('"', "")));
            *item = SelectItem::ExprWithAlias { expr, alias };
        }
    }
}

/// The text of an expression without what DataFusion's name for it leaves out.
fn name_of(expr: &Expr) -> String {
    text_of(expr, |part| {
        while let Expr::Cast { expr: inner, .. }
        | Expr::AtTimeZone {
            timestamp: inner, ..
        }
        | Expr::Nested(inner) = part
        {
            *part = (**inner).clone();
        }
        if let Expr::TypedString(typed) = part {
            *part = Expr::Value(typed.value.clone());
        }
    })
}

/// The same with its casts and its inner parentheses.
fn spelling_of(mut expr: &Expr) -> String {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    text_of(expr, |part| match part {
        Expr::Cast { kind, .. } if *kind == CastKind::DoubleColon => *kind = CastKind::Cast,
        Expr::Nested(inner) if !matches!(**inner, Expr::BinaryOp { .. }) => {
            *part = (**inner).clone()
        }
        _ => {}
    })
}

fn text_of(expr: &Expr, reduce: impl Fn(&mut Expr)) -> String {
    let reduced = with_parts_changed(expr, |part| {
        reduce(part);
        if let Expr::Function(call) = part {
            call.name = vec![Ident::new(call.name.to_string().to_lowercase())].into();
        }
    });
    reduced.to_string()
}
