//! Puts the body of a macro in the place of its call.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, TableFactor, Visit, Visitor,
};

use datafusion::sql::sqlparser::ast::Spanned;
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Binder;
use super::walk::{Step, any_part_or_subquery, try_outside_subqueries, with_parts_changed};
use crate::Result;
use crate::error::unsupported;
use crate::plan::locals::macro_name;
use crate::plan::scope::{Meaning, Scope, find};
use crate::syntax::ast::Macro;

impl<'a> Binder<'a> {
    pub(super) fn macro_called_by<'e>(&self, expr: &'e Expr) -> Option<(&'e Function, &'a Macro)> {
        let (Expr::Function(call), macros) = (expr, &self.context.planner.macros) else {
            return None;
        };
        let name = macro_name(call).filter(|_| !macros.is_empty())?;
        let definition = macros.get(&name)?;
        // A macro hides a function, but not from the calls that the binder makes. Those have no place in the text.
        let is_ours = call.name.span() == Span::empty() && self.context.has_function(&name);
        (!is_ours).then_some((call, &**definition))
    }

    /// Expands the expression if it calls a macro. The calls within the result are still to be expanded.
    pub(super) fn expand_macro(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<()> {
        let Some((call, definition)) = self.macro_called_by(expr) else {
            return Ok(());
        };
        self.count_copy()?;
        let mut values = arguments(call, definition)?;
        let tables = tables_in(&definition.body);
        if !tables.is_empty() {
            (values.iter_mut()).try_for_each(|value| qualify(value, scope, &tables, call))?;
        }
        check_lambdas(definition, &values, call)?;
        let value_of = |name: &Ident| {
            let mut parameters = definition.parameters.iter();
            let place =
                parameters.position(|(own, _)| own.value.eq_ignore_ascii_case(&name.value))?;
            Some(Expr::Nested(Box::new(values[place].clone())))
        };
        *expr = Expr::Nested(Box::new(with_parts_changed(
            &definition.body,
            |part| match part {
                Expr::Identifier(name) if let Some(value) = value_of(name) => *part = value,
                Expr::CompoundIdentifier(parts) if let Some(value) = value_of(&parts[0]) => {
                    let fields = parts[1..].iter().cloned().map(Expr::Identifier);
                    *part = Expr::CompoundFieldAccess {
                        root: Box::new(value),
                        access_chain: fields.map(AccessExpr::Dot).collect(),
                    }
                }
                _ => {}
            },
        )));
        Ok(())
    }
}

/// A value for each parameter.
fn arguments(call: &Function, definition: &Macro) -> Result<Vec<Expr>> {
    let (name, parameters) = (&call.name, &definition.parameters);
    let given = match &call.args {
        FunctionArguments::List(list)
            if list.duplicate_treatment.is_none()
                && list.clauses.is_empty()
                && call.filter.is_none()
                && call.over.is_none()
                && call.null_treatment.is_none()
                && call.within_group.is_empty() =>
        {
            &list.args
        }
        _ => return unsupported(format!("anything but values in a call of the macro {name}")),
    };
    let mut values = vec![None; parameters.len()];
    for (place, argument) in given.iter().enumerate() {
        let (place, value) = match argument {
            FunctionArg::Unnamed(value) => (Some(place), value),
            FunctionArg::Named { name, arg, .. } => {
                let is_it = |(own, _): &(Ident, _)| own.value.eq_ignore_ascii_case(&name.value);
                (parameters.iter().position(is_it), arg)
            }
            FunctionArg::ExprNamed { arg, .. } => (None, arg),
        };
        match (place.and_then(|place| values.get_mut(place)), value) {
            (Some(free @ None), FunctionArgExpr::Expr(value)) => *free = Some(value.clone()),
            _ => return plan_err!("the macro {name} has no parameter left for {argument}"),
        }
    }
    let values = values
        .into_iter()
        .zip(parameters)
        .map(|(value, (parameter, default))| {
            (value.or_else(|| default.clone())).map_or_else(
                || plan_err!("the macro {name} needs a value for {parameter}"),
                Ok,
            )
        });
    values.collect()
}

/// Writes each column of an argument with its table, so that a subquery of the macro cannot take it for one of its own.
fn qualify(
    argument: &mut Expr,
    scope: &Scope<'_>,
    tables: &[String],
    call: &Function,
) -> Result<()> {
    try_outside_subqueries(argument, &mut |step| {
        let Step::Enter(part) = step else {
            return Ok(());
        };
        let parts = match part {
            Expr::Identifier(name) => vec![name.clone()],
            Expr::CompoundIdentifier(parts) => parts.clone(),
            _ => return Ok(()),
        };
        let (used, mut spelled) = match scope.column(&parts)? {
            Some(Meaning::Column(used, spelled)) => (used, spelled),
            Some(Meaning::Key(value)) if parts.len() == 1 => {
                *part = Expr::Nested(value);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if spelled.len() == 1 {
            let mut relations = scope.levels().flat_map(|level| &level.relations);
            let owner = relations.find(|of| matches!(of.unqualified(&spelled[0]), Ok(Some(_))));
            spelled = owner.map_or(spelled.clone(), |owner| owner.spelling(&spelled[0].value));
        }
        let is_hidden = match &spelled[..] {
            [.., table, _] => {
                find(&Ident::new(&table.value), tables.iter().map(String::as_str))?.is_some()
            }
            _ => true,
        };
        if is_hidden {
            return plan_err!(
                "a subquery of the macro {} could take {part} for a column of its own; give its table an alias",
                call.name
            );
        }
        if spelled.len() > 1 {
            *part = Expr::CompoundIdentifier([&spelled, &parts[used..]].concat());
        }
        Ok(())
    })
}

/// Fails if an argument has a name that a lambda of the macro, such as `e -> e + 1`, would take for its own parameter.
fn check_lambdas(definition: &Macro, values: &[Expr], call: &Function) -> Result<()> {
    let is_same = |a: &Ident, b: &Ident| a.value.eq_ignore_ascii_case(&b.value);
    let is_taken = |part: &Expr| {
        let Expr::Identifier(name) = part else {
            return false;
        };
        let is_it = |part: &Expr| match part {
            Expr::Identifier(own) => is_same(own, name),
            _ => false,
        };
        !definition
            .parameters
            .iter()
            .any(|(own, _)| is_same(own, name))
            && values
                .iter()
                .any(|value| any_part_or_subquery(value, is_it))
    };
    let captures = |part: &Expr| matches!(part, Expr::BinaryOp { left, op: BinaryOperator::Arrow, .. } if any_part_or_subquery(left, is_taken));
    match any_part_or_subquery(&definition.body, captures) {
        true => plan_err!(
            "a lambda of the macro {} has a parameter with a name that an argument uses; write that column with its table",
            call.name
        ),
        false => Ok(()),
    }
}

/// What the tables in an expression's subqueries are called.
fn tables_in(body: &Expr) -> Vec<String> {
    struct Tables(Vec<String>);

    impl Visitor for Tables {
        type Break = Infallible;

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
            let name = match factor {
                TableFactor::Table {
                    alias: Some(alias), ..
                }
                | TableFactor::Derived {
                    alias: Some(alias), ..
                }
                | TableFactor::Function {
                    alias: Some(alias), ..
                }
                | TableFactor::NestedJoin {
                    alias: Some(alias), ..
                }
                | TableFactor::UNNEST {
                    alias: Some(alias), ..
                } => Some(&alias.name),
                TableFactor::Table { name, .. } => name.0.last().and_then(|last| last.as_ident()),
                _ => None,
            };
            self.0
                .push(name.map_or(String::new(), |name| name.value.clone()));
            ControlFlow::Continue(())
        }
    }

    let mut tables = Tables(Vec::new());
    let ControlFlow::Continue(()) = body.visit(&mut tables);
    tables.0
}
