//! A walk over the expressions of one query, which leaves out its subqueries.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, VisitMut, VisitorMut};

/// Whether the walk is yet to see the parts of an expression, or has seen them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Step {
    Enter,
    Leave,
}

/// Calls `visit` twice for each expression in a part of a query.
pub(super) fn outside_subqueries(part: &mut impl VisitMut, visit: impl FnMut(Step, &mut Expr)) {
    let ControlFlow::Continue(()) = part.visit(&mut Walk { visit, depth: 0 });
}

struct Walk<F> {
    visit: F,
    depth: usize,
}

impl<F: FnMut(Step, &mut Expr)> Walk<F> {
    fn step(&mut self, step: Step, expr: &mut Expr) -> ControlFlow<Infallible> {
        if self.depth == 0 {
            (self.visit)(step, expr);
        }
        ControlFlow::Continue(())
    }
}

impl<F: FnMut(Step, &mut Expr)> VisitorMut for Walk<F> {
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
        self.step(Step::Enter, expr)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        self.step(Step::Leave, expr)
    }
}
