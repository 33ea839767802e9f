//! Respells the deep expressions whose cost would double with each level while the SQL is planned.

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, Expr, Function, Ident, ObjectNamePart, Value,
};

use crate::plan::context::Context;

/// Up to this depth an expression stays as it is written, and so keeps its name.
const MOST_LEVELS: u32 = 5;

/// Follows a walk through expressions. It holds the deepest parts so far of each that is open.
#[derive(Default)]
pub(super) struct Nesting(Vec<Levels>);

#[derive(Default, Clone, Copy)]
struct Levels {
    cases: u32,
    /// The same with one more for a CASE at the top, which counts once it is an operand.
    cases_as_operand: u32,
    /// Calls of a function by another name than its own.
    aliases: u32,
}

impl Nesting {
    pub(super) fn enter(&mut self) {
        self.0.push(Levels::default());
    }

    pub(super) fn leave(&mut self, expr: &mut Expr, context: &Context<'_>) {
        let mut own = self.0.pop().unwrap_or_default();
        match expr {
            Expr::Nested(_) => {}
            Expr::Case {
                operand,
                conditions,
                ..
            } => {
                own.cases_as_operand = own.cases + 1;
                if own.cases >= MOST_LEVELS {
                    start_with_null(conditions, operand.is_some());
                }
            }
            _ => own.cases = own.cases_as_operand,
        }
        // The name of such a call holds its arguments, and their names too.
        if let Expr::Function(Function { name, .. }) = expr
            && let [ObjectNamePart::Identifier(written)] = &mut name.0[..]
            && let Some(function) = context.get_function_meta(&written.value.to_lowercase())
            && !function.name().eq_ignore_ascii_case(&written.value)
        {
            own.aliases += 1;
            if own.aliases > MOST_LEVELS {
                *written = Ident::with_span(written.span, function.name());
            }
        }
        if let Some(outer) = self.0.last_mut() {
            outer.cases = outer.cases.max(own.cases);
            outer.cases_as_operand = outer.cases_as_operand.max(own.cases_as_operand);
            outer.aliases = outer.aliases.max(own.aliases);
        }
    }
}

/// DataFusion walks a CASE once for its type, and again to see if it can be NULL. A first branch that
/// gives NULL ends the second walk, although no row takes it.
fn start_with_null(branches: &mut Vec<CaseWhen>, has_operand: bool) {
    let truth = |value| Box::new(Expr::value(Value::Boolean(value)));
    let never = CaseWhen {
        condition: match has_operand {
            true => Expr::value(Value::Null),
            false => Expr::BinaryOp {
                left: truth(false),
                op: BinaryOperator::Eq,
                right: truth(true),
            },
        },
        result: Expr::value(Value::Null),
    };
    if branches.first() != Some(&never) {
        branches.insert(0, never);
    }
}
