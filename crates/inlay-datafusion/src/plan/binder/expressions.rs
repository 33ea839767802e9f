//! The names within expressions.

use std::ops::ControlFlow;

use datafusion::common::DataFusionError;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, CastKind, DataType, ExactNumberInfo, Expr, Function, Ident, Query, Subscript,
    Value, ValueWithSpan, VisitMut, VisitorMut,
};

use super::{Binder, ignored, quantified, windows};
use crate::Result;
use crate::plan::scope::{Meaning, Scope, exact, find};

struct Walk<'b, 'a, 's> {
    binder: &'b mut Binder<'a>,
    scope: &'s Scope<'s>,
    /// How deep the walk is in subqueries, which are bound as a whole when it reaches them.
    depth: usize,
}

impl Binder<'_> {
    /// Binds all expressions in a part of a statement.
    pub(in crate::plan) fn expressions(
        &mut self,
        part: &mut impl VisitMut,
        scope: &Scope<'_>,
    ) -> Result<()> {
        part.visit(&mut Walk {
            binder: self,
            scope,
            depth: 0,
        })
        .break_value()
        .map_or(Ok(()), Err)
    }

    fn field(&self, written: &Ident) -> Ident {
        let found = find(written, self.fields.iter().map(String::as_str))
            .ok()
            .flatten();
        exact(found.unwrap_or(&written.value))
    }
}

impl Walk<'_, '_, '_> {
    /// A column and the fields within it.
    fn path(&self, parts: &[Ident]) -> Result<Option<Expr>> {
        let fields = |used: usize| parts[used..].iter().map(|part| self.binder.field(part));
        Ok(self.scope.column(parts)?.map(|meaning| match meaning {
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

    fn bind(&mut self, expr: &mut Expr) -> Result<()> {
        ignored::in_expression(expr, &self.binder.context)?;
        match expr {
            Expr::Identifier(name) => {
                if let Some(bound) = self.path(std::slice::from_ref(name))? {
                    *expr = bound;
                }
            }
            Expr::CompoundIdentifier(parts) => {
                if let Some(bound) = self.path(parts)? {
                    *expr = bound;
                }
            }
            Expr::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain)?,
            Expr::Function(Function {
                over: Some(window), ..
            }) => windows::spell_out(window, &self.scope.windows)?,
            Expr::AnyOp { .. } | Expr::AllOp { .. } => {
                quantified::over_list(expr, &self.binder.context)?
            }
            Expr::AtTimeZone { .. } => self.binder.context.has_at_time_zone = true,
            // With an exponent, a number is approximate in SQL. As a decimal it might not even fit.
            Expr::Value(ValueWithSpan {
                value: Value::Number(digits, _),
                ..
            }) if digits.contains(['e', 'E']) => {
                let text = Box::new(Expr::value(Value::SingleQuotedString(digits.clone())));
                let data_type = DataType::Double(ExactNumberInfo::None);
                *expr = Expr::Cast {
                    kind: CastKind::Cast,
                    expr: text,
                    data_type,
                    array: false,
                    format: None,
                };
            }
            _ => {}
        }
        Ok(())
    }

    /// In `t.list[1].field`, the parser takes only `t` for the root.
    fn access(&self, root: &mut Expr, chain: &mut Vec<AccessExpr>) -> Result<()> {
        let name = |step: &AccessExpr| match step {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        };
        if let Expr::Identifier(first) = root {
            let parts: Vec<_> = [first.clone()]
                .into_iter()
                .chain(chain.iter().map_while(name))
                .collect();
            match self.path(&parts)? {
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
        for step in chain
            .iter_mut()
            .skip_while(|step| names_column && name(step).is_some())
        {
            if let Some(field) = name(step) {
                *step = subscript(self.binder.field(&field));
            }
        }
        Ok(())
    }
}

fn subscript(field: Ident) -> AccessExpr {
    let index = Expr::value(Value::SingleQuotedString(field.value));
    AccessExpr::Subscript(Subscript::Index { index })
}

impl VisitorMut for Walk<'_, '_, '_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<DataFusionError> {
        self.depth += 1;
        match (self.depth == 1).then(|| self.binder.query(query, self.scope)) {
            Some(Err(error)) => ControlFlow::Break(error),
            _ => ControlFlow::Continue(()),
        }
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<DataFusionError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<DataFusionError> {
        match (self.depth == 0).then(|| self.bind(expr)) {
            Some(Err(error)) => ControlFlow::Break(error),
            _ => ControlFlow::Continue(()),
        }
    }
}
