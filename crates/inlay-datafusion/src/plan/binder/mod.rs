//! Gives every name in a query its exact spelling, in quotes, and every table its source.
//!
//! DataFusion folds a name without quotes to lower case, so it would not find `orderId`. A name
//! that is not found here is left as it is, for DataFusion to report.
//!
//! It also spells out what DataFusion lacks: [`macros`], [`rows`] of several values, the set operations
//! on [`bags`], a [`lateral`] UNNEST, and some [`clauses`]. Where that takes a type, it makes a [`probe`].

mod bags;
mod clauses;
mod expressions;
mod fields;
mod ignored;
mod lateral;
mod macros;
mod namesakes;
mod nesting;
mod ordering;
mod probe;
mod quantified;
mod relations;
mod rows;
mod select;
mod star;
mod subqueries;
mod unnest;
mod using;
mod walk;
mod windows;
mod writes;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{DataFusionError, internal_err, plan_err};
use datafusion::sql::sqlparser::ast::{Query, SetExpr, TableAlias, With};
use datafusion::sql::sqlparser::tokenizer::Span;

use super::Planner;
use super::context::Context;
use super::locals::with_macros;
use super::mentions::Mentions;
use super::scope::{Relation, Scope, exact};
use super::tables::Found;
use crate::Result;
use crate::error::unsupported;
use crate::plan::scope::names_of;
use crate::semantics::ctes::Definition;
use crate::syntax::build::{self, call};

/// How often one statement may have a part copied, by a macro or a comparison of rows.
const MOST_COPIES: usize = 2000;

pub(super) struct Binder<'a> {
    pub(super) context: Context<'a>,
    /// A failure only counts if the name does not turn out to be that of a WITH.
    tables: HashMap<String, Result<Found, Arc<DataFusionError>>>,
    pub(super) hidden_columns: bool,
    /// The names of all fields of structs that the statement may meet.
    fields: BTreeSet<String>,
    copies: usize,
}

impl<'a> Binder<'a> {
    pub(super) async fn new(planner: &'a Planner, mentions: Mentions) -> Self {
        let mentions = with_macros(mentions, &planner.macros);
        let mut binder = Self {
            context: Context::new(planner),
            tables: HashMap::new(),
            hidden_columns: mentions.hidden_columns,
            fields: mentions.fields,
            copies: 0,
        };
        for (key, mention) in mentions.tables {
            if mention.is_foreign(&planner.state) {
                continue;
            }
            let found = planner.find(&mention, mentions.hidden_columns).await;
            if let Ok(found) = &found {
                binder.learn_fields(&found.provider.schema());
            }
            binder.tables.insert(key, found.map_err(Arc::new));
        }
        binder
    }

    pub(super) fn learn_fields(&mut self, schema: &Schema) {
        let fields = schema.fields().iter();
        let nested = fields.filter(|field| field.data_type().is_nested());
        for field in Schema::new(Vec::from_iter(nested.cloned())).flattened_fields() {
            self.fields.insert(field.name().clone());
        }
    }

    fn count_copy(&mut self) -> Result<()> {
        self.copies += 1;
        match self.copies > MOST_COPIES {
            true => plan_err!(
                "the statement has over 2,000 calls of macros and comparisons of rows, counting those within each"
            ),
            false => Ok(()),
        }
    }

    /// Binds a query, and returns the names of its columns. One without a name has an empty one.
    pub(super) fn query(&mut self, query: &mut Query, outer: &Scope<'_>) -> Result<Vec<String>> {
        ignored::in_query(query)?;
        clauses::limit(query)?;
        let ctes = self.with(query.with.as_mut(), outer)?;
        let (columns, relations) = self.body(&mut query.body, &ctes, query.order_by.is_some())?;
        clauses::order_by_all(&mut query.order_by, &columns, &relations)?;
        let scope = Scope {
            relations,
            aliases: columns.clone(),
            aliases_first: true,
            windows: (query.body.as_select())
                .map_or(Vec::new(), |select| select.named_window.clone()),
            ..Scope::within(&ctes)
        };
        self.expressions(&mut query.order_by, &scope)?;
        if let (SetExpr::Select(select), Some(order)) = (&mut *query.body, &mut query.order_by) {
            ordering::with_tables(order, &select.projection, &scope);
            namesakes::beside_order(select, order);
            namesakes::among_keys(select, Some(order));
            namesakes::among_calls(select, Some(order), &self.context);
        }
        self.expressions(&mut query.limit_clause, &ctes)?;
        self.expressions(&mut query.pipe_operators, &scope)?;
        if query.pipe_operators.is_empty() {
            ordering::with_hidden_keys(query)?;
            return Ok(columns);
        }
        // Only planning tells what these make of the columns. If that fails, it may yet work in its place.
        Ok(match self.context.probe(Box::new(query.clone())) {
            Ok(plan) => names_of(plan.schema().fields()),
            Err(_) => columns,
        })
    }

    pub(super) fn with<'s>(
        &mut self,
        with: Option<&mut With>,
        outer: &'s Scope<'s>,
    ) -> Result<Scope<'s>> {
        let mut scope = Scope::within(outer);
        let Some(with) = with else {
            return Ok(scope);
        };
        for cte in &mut with.cte_tables {
            // See `respell::materialized`.
            let is_materialized = cte.closing_paren_token.0.span == Span::empty();
            let definition = Some(Definition::new(is_materialized));
            let mut own = Scope::within(&scope);
            if with.recursive
                && let SetExpr::SetOperation { left, .. } = &*cte.query.body
            {
                let (columns, _) = self.body(&mut left.clone(), &scope, false)?;
                own.ctes.push(aliased(&mut cte.alias, columns));
            }
            let columns = self.query(&mut cte.query, &own)?;
            scope.ctes.push(Relation {
                definition,
                ..aliased(&mut cte.alias, columns)
            });
            (scope.cte_texts).push(Arc::new((cte.clone(), with.recursive)));
        }
        Ok(scope)
    }

    /// Also returns the relations that an ORDER BY after the body can see. If it `is_ordered`, the
    /// caller tells its calls apart, together with those of the ORDER BY.
    fn body(
        &mut self,
        body: &mut SetExpr,
        outer: &Scope<'_>,
        is_ordered: bool,
    ) -> Result<(Vec<String>, Vec<Relation>)> {
        let columns = match body {
            SetExpr::Select(select) => {
                let bound = self.select(select, outer)?;
                if !is_ordered {
                    namesakes::among_keys(select, None);
                    namesakes::among_calls(select, None, &self.context);
                }
                return Ok(bound);
            }
            SetExpr::Query(query) => self.query(query, outer)?,
            _ if bags::counts_rows(body) => self.of_bags(body, outer)?,
            SetExpr::SetOperation { .. } => {
                // A long UNION leans to the left, so this walks it in a loop.
                let (mut first, mut by_name) = (body, Vec::new());
                while matches!(first, SetExpr::SetOperation { .. }) && !bags::counts_rows(first) {
                    let SetExpr::SetOperation {
                        left,
                        set_quantifier,
                        right,
                        ..
                    } = first
                    else {
                        return internal_err!("a set operation is none");
                    };
                    let (names, _) = self.body(right, outer, false)?;
                    if set_quantifier.to_string().ends_with("BY NAME") {
                        by_name.splice(..0, names);
                    }
                    first = left;
                }
                let (mut columns, _) = self.body(first, outer, false)?;
                for name in by_name {
                    columns.extend((!columns.contains(&name)).then_some(name));
                }
                columns
            }
            SetExpr::Values(values) => {
                crate::functions::respell_values(values);
                self.expressions(values, outer)?;
                (1..=values.rows.first().map_or(0, |row| row.content.len()))
                    .map(|i| format!("column{i}"))
                    .collect()
            }
            SetExpr::Table(_) => return unsupported("TABLE as a query"),
            _ => return unsupported("a write inside a query"),
        };
        Ok((columns, Vec::new()))
    }
}

/// The relation that an alias makes of these columns.
fn aliased(alias: &mut TableAlias, columns: Vec<String>) -> Relation {
    alias.name = exact(&alias.name.value);
    // The columns after those that it names keep their own.
    if !alias.columns.is_empty() {
        let rest = columns
            .iter()
            .skip(alias.columns.len())
            .take_while(|name| !name.is_empty());
        let rest = Vec::from_iter(rest.map(|name| exact(name)));
        alias
            .columns
            .extend(build::alias(alias.name.clone(), &rest).columns);
    }
    let mut renamed = Vec::new();
    for column in &mut alias.columns {
        column.name = exact(&column.name.value);
        renamed.push(column.name.value.clone());
    }
    let columns = if renamed.is_empty() { columns } else { renamed };
    Relation::called(&alias.name.value, columns)
}
