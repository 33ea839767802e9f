//! Walks over the expressions of a statement.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Query, VisitMut, VisitorMut, visit_expressions, visit_expressions_mut,
};

/// Where a walk over one query has come.
pub(super) enum Step<'a> {
    /// To an expression, whose parts it is yet to see.
    Enter(&'a mut Expr),
    /// To the end of an expression.
    Leave(&'a mut Expr),
    /// To a subquery, whose expressions it leaves out.
    Subquery(&'a mut Query),
}

/// Calls `visit` at each step through a part of a query.
pub(super) fn outside_subqueries(part: &mut impl VisitMut, mut visit: impl FnMut(Step<'_>)) {
    let Ok(()) = try_outside_subqueries::<Infallible>(part, &mut |step| {
        visit(step);
        Ok(())
    });
}

/// The same, up to the first error.
pub(super) fn try_outside_subqueries<E>(
    part: &mut impl VisitMut,
    visit: Visit<'_, E>,
) -> Result<(), E> {
    let walked = part.visit(&mut Walk { visit, depth: 0 });
    walked.break_value().map_or(Ok(()), Err)
}

/// Whether any part of an expression passes a test, in its subqueries too.
pub(super) fn any_part_or_subquery(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let walked = visit_expressions(expr, |part| match test(part) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    });
    walked.is_break()
}

/// A copy of an expression with each part changed from the leaves up, in its subqueries too.
pub(super) fn with_parts_changed(expr: &Expr, change: impl Fn(&mut Expr)) -> Expr {
    let mut expr = expr.clone();
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut expr, |part| {
        change(part);
        ControlFlow::Continue(())
    });
    expr
}

type Visit<'v, E> = &'v mut dyn FnMut(Step<'_>) -> Result<(), E>;

struct Walk<'v, E> {
    visit: Visit<'v, E>,
    /// How deep the walk is in subqueries.
    depth: usize,
}

impl<E> Walk<'_, E> {
    fn step(&mut self, step: Step<'_>) -> ControlFlow<E> {
        match (self.depth == 0).then(|| (self.visit)(step)) {
            Some(Err(error)) => ControlFlow::Break(error),
            _ => ControlFlow::Continue(()),
        }
    }
}

impl<E> VisitorMut for Walk<'_, E> {
    type Break = E;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<E> {
        self.step(Step::Subquery(query))?;
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<E> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<E> {
        self.step(Step::Enter(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<E> {
        self.step(Step::Leave(expr))
    }
}
