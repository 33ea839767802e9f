//! Tells apart the expressions of a SELECT to which DataFusion would give one name.
//!
//! Its names leave out casts and parentheses (datafusion#3353), and it finds an expression by its
//! name. So it takes `sum(CAST(a AS INT))` for `sum(a)`, or refuses the two together.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    OrderBy, OrderByKind, Query, Select, SelectItem, VisitMut, VisitorMut, visit_expressions_mut,
};

use super::call;
use crate::plan::context::{APART, Context};
use crate::plan::scope::exact;

/// Gives the aggregates, windows and `unnest`s of a bound query names of their own.
pub(super) fn among_calls(select: &mut Select, order: Option<&mut OrderBy>, context: &Context<'_>) {
    let mut calls = Calls {
        context,
        spellings: HashMap::new(),
        depth: 0,
    };
    let ControlFlow::Continue(()) = select.visit(&mut calls);
    if let Some(order) = order {
        let ControlFlow::Continue(()) = order.visit(&mut calls);
    }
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
    let mut apart = Keys {
        places: HashMap::new(),
        open: Vec::new(),
        depth: 0,
    };
    for known in spellings.into_values() {
        apart.places.extend(known.into_iter().zip(0..).skip(1));
    }
    if !apart.places.is_empty() {
        let Select {
            projection,
            group_by,
            having,
            qualify,
            named_window,
            distinct,
            ..
        } = select;
        let ControlFlow::Continue(()) = projection.visit(&mut apart);
        let ControlFlow::Continue(()) = group_by.visit(&mut apart);
        let ControlFlow::Continue(()) = having.visit(&mut apart);
        let ControlFlow::Continue(()) = qualify.visit(&mut apart);
        let ControlFlow::Continue(()) = named_window.visit(&mut apart);
        let ControlFlow::Continue(()) = distinct.visit(&mut apart);
        if let Some(order) = order {
            let ControlFlow::Continue(()) = order.visit(&mut apart);
        }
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
        while let Expr::Cast { expr: inner, .. } | Expr::Nested(inner) = part {
            *part = (**inner).clone();
        }
    })
}

/// The same with its casts and its inner parentheses.
fn spelling_of(mut expr: &Expr) -> String {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    text_of(expr, |part| match part {
        Expr::Cast {
            kind: kind @ CastKind::DoubleColon,
            ..
        } => *kind = CastKind::Cast,
        Expr::Nested(inner) if !matches!(**inner, Expr::BinaryOp { .. }) => {
            *part = (**inner).clone()
        }
        _ => {}
    })
}

fn text_of(expr: &Expr, reduce: impl Fn(&mut Expr)) -> String {
    let mut expr = expr.clone();
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut expr, |part| {
        reduce(part);
        if let Expr::Function(call) = part {
            call.name = vec![Ident::new(call.name.to_string().to_lowercase())].into();
        }
        ControlFlow::Continue(())
    });
    expr.to_string()
}

struct Calls<'a> {
    context: &'a Context<'a>,
    /// The spellings that each name has had so far.
    spellings: HashMap<String, Vec<String>>,
    /// How deep the walk is in subqueries, which have names of their own.
    depth: usize,
}

impl Calls<'_> {
    fn makes_column(&self, call: &Function) -> bool {
        let name = call.name.to_string().to_lowercase();
        call.over.is_some()
            || name == "unnest"
            || name != "grouping" && self.context.get_aggregate_meta(&name).is_some()
    }
}

impl VisitorMut for Calls<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    /// The second spelling of a name has its first argument passed through one function, the third
    /// through two, and so on.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.depth > 0 || !matches!(expr, Expr::Function(call) if self.makes_column(call)) {
            return ControlFlow::Continue(());
        }
        let (known, spelling) = (
            self.spellings.entry(name_of(expr)).or_default(),
            spelling_of(expr),
        );
        let place = (known.iter().position(|other| *other == spelling)).unwrap_or(known.len());
        known.extend((place == known.len()).then_some(spelling));
        if let Expr::Function(Function {
            args: FunctionArguments::List(list),
            ..
        }) = expr
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(first)), ..] = &mut list.args[..]
        {
            (0..place).for_each(|_| *first = call(APART, [first.clone()]));
        }
        ControlFlow::Continue(())
    }
}

struct Keys {
    /// For each spelling but the first of a name, how many come before it.
    places: HashMap<String, usize>,
    /// That number for each expression that the walk is in, as it was written.
    open: Vec<usize>,
    /// How deep the walk is in subqueries.
    depth: usize,
}

impl VisitorMut for Keys {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        let can_be_key = self.depth == 0 && !matches!(expr, Expr::Nested(_));
        let place = can_be_key
            .then(|| self.places.get(&spelling_of(expr)))
            .flatten();
        self.open.push(place.copied().unwrap_or(0));
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        (0..self.open.pop().unwrap_or(0)).for_each(|_| *expr = call(APART, [expr.clone()]));
        ControlFlow::Continue(())
    }
}
