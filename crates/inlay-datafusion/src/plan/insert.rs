//! INSERT, and its three kinds of overwrite.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::common::{DFSchema, plan_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Values, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, SetExpr, With};
use iceberg::spec::{PartitionField, Transform};
use itertools::Itertools;

use super::Planner;
use super::binder::Binder;
use super::create::follow;
use super::literals::plan_literals;
use super::mentions::Mentions;
use super::scope::{Scope, find, names_of, short_name};
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::semantics::store::store;
use crate::syntax::ast::{Insert, Matching, NewRows, Overwrite, Resolution};
use crate::syntax::operation::Operation;
use crate::write::lower::Write;

impl Planner {
    pub(super) async fn insert(
        &self,
        mut with: Option<With>,
        name: &ObjectName,
        insert: Insert,
    ) -> Result<Write> {
        let Insert {
            mut columns,
            matching,
            evolve_schema,
            partition,
            overwrite,
            rows,
        } = insert;
        let mut table = self.target(name).await?;
        let mut mentions = Mentions::default().of(&with);
        if let NewRows::Query(query) = &rows {
            mentions = mentions.of(query);
        }
        mentions = (partition.iter()).fold(mentions, |mentions, (_, value)| mentions.of(value));
        match &overwrite {
            Overwrite::Where(condition) => mentions = mentions.of(condition),
            Overwrite::Keys(conflict) => {
                if let Resolution::Update(values, condition) = &conflict.resolution {
                    mentions = mentions.of_assigned(values).of(condition);
                }
            }
            Overwrite::Nothing | Overwrite::Dynamic | Overwrite::Static => {}
        }
        let of_rows = self.writing_to(&table);
        let (mut binder, root) = (Binder::new(&of_rows, mentions).await, Scope::default());
        let scope = binder.with_before_write(&mut with, &root)?;
        let mut rows = Rows::Written(rows);
        if matching == Matching::ByName || evolve_schema {
            let plan = rows.in_own_columns(&mut binder, &scope)?;
            if columns.is_empty() {
                let names = plan.schema().fields().iter();
                columns = Vec::from_iter(names.map(|field| by_name(field.name(), &table)));
                check_new_names(&columns, &table, matching, &partition)?;
            }
            if evolve_schema
                && self
                    .add_columns(&table, &self.offered(&plan, &columns)?)
                    .await?
            {
                table = self.target(name).await?;
            }
            rows = Rows::Planned(plan);
        }
        let fields = table.columns.fields();
        let index =
            |column: &Ident| Result::<_>::Ok(follow(std::slice::from_ref(column), fields)?[0].0);

        let mut values = BTreeMap::new();
        for (column, value) in partition {
            let index = index(&column)?;
            let metadata = table.version.table().metadata();
            let id = table.version.schema().as_struct().fields()[index].id;
            let is_it = |field: &PartitionField| {
                (field.source_id, field.transform) == (id, Transform::Identity)
            };
            if !metadata.default_partition_spec().fields().iter().any(is_it) {
                return plan_err!(
                    "the table is not partitioned by {column} itself; use INSERT INTO ... REPLACE WHERE"
                );
            }
            let Some(value) = value else { continue };
            let value = binder.value(value, &scope, &DFSchema::empty())?;
            if value.is_volatile() || values.insert(index, store(value, &fields[index])).is_some() {
                return plan_err!("PARTITION needs one constant value for {column}");
            }
        }
        let fixed = values.clone();
        let listed = match (&rows, columns.is_empty()) {
            (Rows::Written(NewRows::Defaults), _) => Vec::new(),
            (_, true) => {
                Vec::from_iter((0..fields.len()).filter(|column| !fixed.contains_key(column)))
            }
            (_, false) => columns.iter().map(index).collect::<Result<Vec<_>>>()?,
        };
        let rows = match rows {
            Rows::Written(rows) => plan_rows((&mut binder, &scope), rows, &table, &listed)?,
            Rows::Planned(plan) => {
                check_count(plan.schema().fields().len(), &table, &listed).map(|()| plan)?
            }
        };
        for (&column, value) in listed.iter().zip(rows.schema().columns()) {
            if values.insert(column, Expr::Column(value)).is_some() {
                return plan_err!("the column {} is given twice", fields[column].name());
            }
        }

        if let Overwrite::Keys(conflict) = overwrite {
            return self.upsert((&mut binder, &scope), table, (rows, values), *conflict);
        }
        let write = Write::insert(Operation::Insert, table.clone(), rows, values)?;
        let write = write.returning(self.rows_to_return(&table)?);
        let (target, relation) = binder.target(self, table, None)?;
        let write = match overwrite {
            Overwrite::Nothing | Overwrite::Keys(_) => write,
            Overwrite::Dynamic => write.overwriting()?,
            Overwrite::Static => {
                let terms = fixed
                    .into_iter()
                    .map(|(column, value)| equal_or_both_null(target.column(column), value));
                let condition = conjunction(terms).unwrap_or(lit(true));
                write.replacing(target, condition)?
            }
            Overwrite::Where(condition) => {
                let scope = Scope {
                    relations: vec![relation],
                    ..Scope::within(&scope)
                };
                let condition = binder.value(*condition, &scope, target.scan.schema())?;
                if condition.is_volatile() {
                    return plan_err!(
                        "the condition of REPLACE WHERE must give the same answer each time"
                    );
                }
                write.replacing(target, condition)?
            }
        };
        write.map_plans(&|plan| self.bind_parameters(plan))
    }

    /// The columns of some rows, under the names that they are to have in a table.
    fn offered(&self, rows: &LogicalPlan, names: &[Ident]) -> Result<Fields> {
        let columns = self.columns_of(&self.bind_parameters(rows.clone())?)?;
        let named = columns.iter().zip(names);
        Ok((named.map(|(column, name)| (**column).clone().with_name(&name.value))).collect())
    }
}

/// The rows of an INSERT. They are planned early if their own columns say where they go.
enum Rows {
    Written(NewRows),
    Planned(LogicalPlan),
}

impl Rows {
    fn in_own_columns(self, binder: &mut Binder<'_>, scope: &Scope<'_>) -> Result<LogicalPlan> {
        let mut query = match self {
            Self::Planned(plan) => return Ok(plan),
            Self::Written(NewRows::Defaults) => {
                return plan_err!("DEFAULT VALUES has no names to match");
            }
            Self::Written(NewRows::Query(query)) => query,
            Self::Written(NewRows::Literals(rows)) => rows.query()?,
        };
        binder.query(&mut query, scope)?;
        binder.context.plan_query(query)
    }
}

/// Fails unless the names of a query's columns say where each is to go, and what a new one is called.
fn check_new_names(
    names: &[Ident],
    table: &IcebergTable,
    matching: Matching,
    partition: &[(Ident, Option<ast::Expr>)],
) -> Result<()> {
    let is_same = |name: &Ident, own: &str| matches!(find(name, [own]), Ok(Some(_)));
    let mut own = names_of(table.columns.fields());
    if let Some(name) =
        (names.iter()).find(|name| name.value.contains('(') && !own.contains(&name.value))
    {
        return plan_err!("{} has no name to go by; give it one with AS", name.value);
    }
    own.retain(|own| {
        !(partition.iter()).any(|(column, value)| value.is_some() && is_same(column, own))
    });
    match names
        .iter()
        .zip(&own)
        .find(|(name, own)| !is_same(name, own))
    {
        Some((name, own)) if matching == Matching::ByPosition => plan_err!(
            "the query has {name} where the table has {own}; with SCHEMA EVOLUTION, add BY NAME or list the columns"
        ),
        _ => Ok(()),
    }
}

/// The name of the column that a column of a source goes to.
pub(super) fn by_name(source: &str, table: &IcebergTable) -> Ident {
    let is_there = table.columns.fields().find(source).is_some();
    Ident::new(if is_there { source } else { short_name(source) })
}

fn check_count(found: usize, table: &IcebergTable, places: &[usize]) -> Result<()> {
    if found == places.len() {
        return Ok(());
    }
    let mut names = places
        .iter()
        .map(|&place| table.columns.field(place).name());
    let (wanted, names) = (places.len(), names.join(", "));
    plan_err!("INSERT needs {wanted} values in a row ({names}), but gets {found}")
}

/// Spelled so that, once the constant is folded, only a term that bounds can answer is left.
fn equal_or_both_null(column: Expr, constant: Expr) -> Expr {
    let equal = column.clone().eq(constant.clone());
    let equal = constant.clone().is_not_null().and(equal);
    equal.or(constant.is_null().and(column.is_null()))
}

/// A plain VALUES list converts each cell to its column, not first to a type common to all rows.
fn plan_rows(
    (binder, scope): (&mut Binder<'_>, &Scope<'_>),
    rows: NewRows,
    table: &IcebergTable,
    places: &[usize],
) -> Result<LogicalPlan> {
    let schema = schema_of_values(table, places);
    let mut query = match rows {
        NewRows::Defaults => return LogicalPlanBuilder::empty(true).build(),
        NewRows::Query(query) => query,
        NewRows::Literals(rows) => {
            match plan_literals(&binder.context, &rows, (table, places), schema.clone()) {
                Some(plan) => return Ok(plan),
                None => rows.query()?,
            }
        }
    };
    binder.query(&mut query, scope)?;
    let check = |found| check_count(found, table, places);
    let is_plain = query.with.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && query.fetch.is_none();
    let rows = match *query.body {
        SetExpr::Values(values) if is_plain && query.pipe_operators.is_empty() => values.rows,
        _ => {
            let plan = binder.context.plan_query(query)?;
            return check(plan.schema().fields().len()).map(|()| plan);
        }
    };
    let (nothing, mut values) = (DFSchema::empty(), Vec::with_capacity(rows.len()));
    for row in rows {
        check(row.content.len())?;
        let cells = row.content.into_iter().zip(places).map(|(cell, &place)| {
            let value = match is_default(&cell) {
                true => table.default_of(&[place])?,
                false => binder.context.plan_expr(cell, &nothing)?,
            };
            Ok(store(value, table.columns.field(place)))
        });
        values.push(cells.collect::<Result<_>>()?);
    }
    let schema = Arc::new(schema.try_into()?);
    Ok(LogicalPlan::Values(Values { schema, values }))
}

/// The types of the table's columns at these places, under the names that VALUES gives its own.
fn schema_of_values(table: &IcebergTable, places: &[usize]) -> SchemaRef {
    let fields = places.iter().enumerate().map(|(i, &place)| {
        let column = table.columns.field(place).clone();
        (column.with_name(format!("column{}", i + 1))).with_nullable(true)
    });
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

pub(super) fn is_default(value: &ast::Expr) -> bool {
    matches!(value, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}
