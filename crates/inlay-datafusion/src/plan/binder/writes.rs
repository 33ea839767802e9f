//! The parts of a write that no query has.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, ScalarValue, TableReference, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, SelectItem, TableFactor, TableWithJoins, With};

use super::Binder;
use crate::plan::Planner;
use crate::plan::insert::is_default;
use crate::plan::mentions::table_named;
use crate::plan::scope::{Relation, Scope, names_of};
use crate::scan::provider::IcebergTable;
use crate::write::lower::Target;
use crate::write::returned::ACTION;
use crate::{Result, syntax};

impl Binder<'_> {
    /// Plans the tables of a WITH, so that each later part of the write can use them.
    pub(in crate::plan) fn with_before_write<'s>(
        &mut self,
        with: &mut Option<With>,
        root: &'s Scope<'s>,
    ) -> Result<Scope<'s>> {
        let scope = self.with(with.as_mut(), root)?;
        let mut planned = Vec::new();
        for cte in with.iter().flat_map(|with| &with.cte_tables) {
            let name = &cte.alias.name;
            let mut query = syntax::all_of(table_named(name.clone().into()))?;
            query.with.clone_from(with);
            let plan = self.context.plan_query(query)?;
            planned.push((TableReference::bare(&*name.value).to_string(), plan));
        }
        for (name, plan) in planned {
            self.context.outer.insert_cte(name, plan);
        }
        Ok(scope)
    }

    /// The target of a write, and how the statement's expressions see it.
    pub(in crate::plan) fn target(
        &mut self,
        planner: &Planner,
        table: IcebergTable,
        alias: Option<Ident>,
    ) -> Result<(Target, Relation)> {
        self.learn_fields(&table.columns);
        let own = table.columns.fields().len();
        let name = table.version.table().name().clone();
        let table = if self.hidden_columns {
            table.with_hidden_columns()
        } else {
            table
        };
        let mut columns = names_of(table.schema().fields());
        let hidden = columns.split_off(own);
        let (relation, reference) = match alias {
            Some(alias) => (
                Relation::called(&alias.value, columns),
                TableReference::bare(alias.value),
            ),
            None => {
                let reference = TableReference::partial(&*name.namespace, &*name.name);
                let relation = Relation {
                    qualifier: vec![name.namespace.clone(), name.name.clone()],
                    name: planner.full_name(name),
                    ..Relation::unnamed(columns)
                };
                (relation, reference)
            }
        };
        let relation = Relation { hidden, ..relation };
        Ok((Target::new(table, reference)?, relation))
    }

    /// Plans the tables of a FROM or a USING, with all their columns.
    pub(in crate::plan) fn source(
        &mut self,
        mut from: Vec<TableWithJoins>,
        scope: &mut Scope<'_>,
    ) -> Result<LogicalPlan> {
        self.from(&mut from, scope)?;
        let query = syntax::select(Some(ast::Expr::value(ast::Value::Null)), from)?;
        let plan = match self.context.plan_query(query)? {
            LogicalPlan::Projection(projection) => (*projection.input).clone(),
            other => other,
        };
        if plan
            .schema()
            .iter()
            .any(|(qualifier, _)| qualifier.is_none())
        {
            return plan_err!(
                "a subquery that is the source of a write needs a name: add AS and an alias"
            );
        }
        Ok(plan)
    }

    /// Plans the items of a RETURNING over the changed rows, which have the target's name.
    pub(in crate::plan) fn returning(
        &mut self,
        mut with: Option<With>,
        items: Vec<SelectItem>,
        rows: Arc<dyn TableProvider>,
        name: Ident,
    ) -> Result<LogicalPlan> {
        const ROWS: &str = "__inlay_returned";
        let root = Scope::default();
        let outer = self.with_before_write(&mut with, &root)?;
        let mut columns = names_of(rows.schema().fields());
        let hidden = Vec::from_iter(columns.pop_if(|last| last == ACTION));
        self.learn_fields(&rows.schema());
        let scan = LogicalPlanBuilder::scan(ROWS, provider_as_source(rows), None)?;
        self.context.outer.insert_cte(ROWS, scan.build()?);
        let scope = Scope {
            ctes: vec![Relation {
                hidden,
                ..Relation::called(ROWS, columns)
            }],
            ..Scope::within(&outer)
        };
        let mut relation = table_named(Ident::new(ROWS).into());
        if let TableFactor::Table { alias, .. } = &mut relation {
            *alias = Some(syntax::build::alias(name, &[]));
        }
        let from = vec![TableWithJoins {
            relation,
            joins: Vec::new(),
        }];
        let mut query = syntax::build::select_where(items, from, None)?;
        self.query(&mut query, &scope)?;
        self.context.plan_query(query)
    }

    /// Plans an expression over the columns of `schema`, which are those of `scope`.
    pub(in crate::plan) fn value(
        &mut self,
        mut value: ast::Expr,
        scope: &Scope<'_>,
        schema: &DFSchema,
    ) -> Result<Expr> {
        self.expressions(&mut value, scope)?;
        if is_default(&value) {
            return Ok(lit(ScalarValue::Null));
        }
        let planned = self.context.plan_expr(value, schema)?;
        let value = planned.transform_up(|expr| match expr {
            // DataFusion leaves a name that both sides have for a later step, which may see only one.
            Expr::Column(column) => Ok(Transformed::yes(Expr::from(
                schema.qualified_field_from_column(&column)?,
            ))),
            Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_) => {
                plan_err!(
                    "{} is only allowed in a subquery here",
                    expr.human_display()
                )
            }
            other => Ok(Transformed::no(other)),
        });
        Ok(value?.data)
    }
}
