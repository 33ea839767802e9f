//! The names within expressions.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Subscript, Value, VisitMut,
};

use super::nesting::Nesting;
use super::rows::Wanted;
use super::walk::{Step, try_outside_subqueries};
use super::{Binder, call, ignored, quantified, windows};
use crate::Result;
use crate::plan::scope::{Meaning, Scope, exact, find};
use crate::syntax::build;

impl Binder<'_> {
    /// Binds all expressions in a part of a statement.
    pub(in crate::plan) fn expressions(
        &mut self,
        part: &mut impl VisitMut,
        scope: &Scope<'_>,
    ) -> Result<()> {
        let mut nesting = Nesting::default();
        try_outside_subqueries(part, &mut |step| match step {
            Step::Enter(expr) => {
                nesting.enter();
                self.expression(expr, scope)
            }
            Step::Subquery(query) => self.query(query, scope).map(drop),
            Step::Leave(expr) => {
                nesting.leave(expr, &self.context);
                Ok(())
            }
        })
    }

    fn field(&self, written: &Ident) -> Ident {
        let found = find(written, self.fields.iter().map(String::as_str));
        exact(found.ok().flatten().unwrap_or(&written.value))
    }

    /// A column and the fields within it.
    fn path(&self, parts: &[Ident], scope: &Scope<'_>) -> Result<Option<Expr>> {
        let fields = |used: usize| parts[used..].iter().map(|part| self.field(part));
        Ok(scope.column(parts)?.map(|meaning| match meaning {
            Meaning::Column(used, mut spelled) => {
                spelled.extend(fields(used));
                match <[Ident; 1]>::try_from(spelled) {
                    Ok([only]) => Expr::Identifier(only),
                    Err(spelled) => Expr::CompoundIdentifier(spelled),
                }
            }
            Meaning::Key(value) if parts.len() == 1 => *value,
            Meaning::Key(value) => Expr::CompoundFieldAccess {
                root: Box::new(Expr::Nested(value)),
                access_chain: fields(1).map(subscript).collect(),
            },
        }))
    }

    fn expression(&mut self, expr: &mut Expr, scope: &Scope<'_>) -> Result<()> {
        self.expand_macro(expr, scope)?;
        self.fill_interval(expr);
        self.column_as_unit(expr, scope)?;
        self.rows(expr, Wanted::Value, false)?;
        crate::functions::respell(expr, &self.context)?;
        ignored::in_expression(expr, &self.context)?;
        match expr {
            Expr::Identifier(name) => {
                if let Some(bound) = self.path(std::slice::from_ref(name), scope)? {
                    *expr = bound;
                }
            }
            Expr::CompoundIdentifier(parts) => {
                if let Some(bound) = self.path(parts, scope)? {
                    *expr = bound;
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                self.access(root, access_chain, scope)?
            }
            Expr::Function(Function {
                over: Some(window), ..
            }) => windows::spell_out(window, &scope.windows)?,
            Expr::AnyOp { .. } | Expr::AllOp { .. } => quantified::over_list(expr, &self.context)?,
            Expr::AtTimeZone { .. } => self.context.apart.note_at_time_zone(),
            Expr::Value(placeholder)
                if let Value::Placeholder(name) = &placeholder.value
                    && self.context.planner.values.get(name).is_some() =>
            {
                self.context.apart.note_parameter();
                *expr = parameter(name);
            }
            // With an exponent, a number is approximate in SQL. As a decimal it might not even fit.
            Expr::Value(number)
                if let Value::Number(digits, _) = &number.value
                    && digits.contains(['e', 'E']) =>
            {
                *expr = build::cast(build::text(digits), DataType::Double(ExactNumberInfo::None));
            }
            _ => {}
        }
        Ok(())
    }

    /// `date_trunc` takes its unit from a column too. So a column called `day` comes before the unit of that name.
    fn column_as_unit(&self, expr: &mut Expr, scope: &Scope<'_>) -> Result<()> {
        if let Expr::Function(Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }) = expr
            && let [
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(unit))),
                _,
            ] = &mut list.args[..]
            && ["date_trunc", "datetrunc", "date_part", "datepart"]
                .contains(&&*name.to_string().to_lowercase())
            && let Some(Meaning::Column(_, mut spelled)) =
                scope.column(std::slice::from_ref(unit))?
        {
            *unit = spelled.swap_remove(spelled.len() - 1);
        }
        Ok(())
    }

    /// In `INTERVAL $n DAY`, a parameter that is text means what a string there would.
    fn fill_interval(&self, expr: &mut Expr) {
        if let Expr::Interval(interval) = expr
            && let Expr::Value(written) = without_parentheses(&interval.value)
            && let Value::Placeholder(name) = &written.value
            && let Some(given) = self.context.planner.values.get(name)
            && let Some(Some(text)) = given.value.try_as_str()
        {
            *interval.value = Expr::value(Value::SingleQuotedString(text.to_owned()));
        }
    }

    /// In `t.list[1].field`, the parser takes only `t` for the root.
    fn access(
        &self,
        root: &mut Expr,
        chain: &mut Vec<AccessExpr>,
        scope: &Scope<'_>,
    ) -> Result<()> {
        let name = |step: &AccessExpr| match step {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        };
        if let Expr::Identifier(first) = root {
            let mut parts = vec![first.clone()];
            parts.extend(chain.iter().map_while(name));
            match self.path(&parts, scope)? {
                Some(Expr::Identifier(spelled)) => *first = spelled,
                Some(Expr::CompoundIdentifier(mut spelled)) => {
                    *first = spelled.remove(0);
                    let steps = spelled.into_iter().map(Expr::Identifier);
                    chain.splice(..parts.len() - 1, steps.map(AccessExpr::Dot));
                }
                Some(value) => {
                    *root = Expr::Nested(Box::new(value));
                    chain.drain(..parts.len() - 1);
                }
                None => {}
            }
        }
        // After a subscript, DataFusion takes a field only as `['name']`.
        let names_column = matches!(root, Expr::Identifier(_));
        let steps = chain.iter_mut();
        for step in steps.skip_while(|step| names_column && name(step).is_some()) {
            if let Some(field) = name(step) {
                *step = subscript(self.field(&field));
            }
        }
        Ok(())
    }
}

/// A call of the function that [stands for](crate::plan::parameters) `$name`, which prints as that name.
fn parameter(name: &str) -> Expr {
    let mut parameter = call(name, []);
    if let Expr::Function(function) = &mut parameter {
        function.args = FunctionArguments::None;
        if name != name.to_lowercase() {
            function.name = vec![exact(name)].into();
        }
    }
    parameter
}

fn without_parentheses(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

pub(super) fn subscript(field: Ident) -> AccessExpr {
    let index = Expr::value(Value::SingleQuotedString(field.value));
    AccessExpr::Subscript(Subscript::Index { index })
}
