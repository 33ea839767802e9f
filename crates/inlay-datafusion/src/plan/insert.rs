//! INSERT, and its three kinds of overwrite.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{DFSchema, plan_err};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, LogicalPlan, Values, lit};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, SetExpr, With};
use iceberg::spec::{PartitionField, Transform};
use itertools::Itertools;

use super::Planner;
use super::binder::Binder;
use super::create::follow;
use super::literals::plan_literals;
use super::mentions::Mentions;
use super::scope::Scope;
use crate::Result;
use crate::scan::provider::IcebergTable;
use crate::semantics::store::store;
use crate::syntax::ast::{NewRows, Overwrite, Resolution};
use crate::syntax::operation::Operation;
use crate::write::lower::Write;

impl Planner {
    pub(super) async fn insert(
        &self,
        mut with: Option<With>,
        name: &ObjectName,
        columns: Vec<Ident>,
        overwrite: Overwrite,
        rows: NewRows,
    ) -> Result<Write> {
        let table = self.target(name).await?;
        let mut mentions = Mentions::default().of(&with);
        if let NewRows::Query(query) = &rows {
            mentions = mentions.of(query);
        }
        match &overwrite {
            Overwrite::Where(condition) => mentions = mentions.of(condition),
            Overwrite::Static(values) => mentions = mentions.of_assigned(values),
            Overwrite::Keys(conflict) => {
                if let Resolution::Update(values, condition) = &conflict.resolution {
                    mentions = mentions.of_assigned(values).of(condition);
                }
            }
            Overwrite::Nothing | Overwrite::Dynamic => {}
        }
        let of_rows = self.writing_to(&table);
        let (mut binder, root) = (Binder::new(&of_rows, mentions).await, Scope::default());
        let scope = binder.with_before_write(&mut with, &root)?;
        let fields = table.columns.fields();
        let index =
            |column: &Ident| Result::<_>::Ok(follow(std::slice::from_ref(column), fields)?[0].0);

        let mut values = BTreeMap::new();
        if let Overwrite::Static(fixed) = &overwrite {
            for (column, value) in fixed.iter().cloned() {
                let index = index(&column)?;
                let value = binder.value(value, &scope, &DFSchema::empty())?;
                let metadata = table.version.table().metadata();
                let id = table.version.schema().as_struct().fields()[index].id;
                let is_it = |field: &PartitionField| {
                    (field.source_id, field.transform) == (id, Transform::Identity)
                };
                let spec = metadata.default_partition_spec();
                if !spec.fields().iter().any(is_it) {
                    return plan_err!(
                        "the table is not partitioned by {column} itself; use INSERT INTO ... REPLACE WHERE"
                    );
                }
                if value.is_volatile()
                    || values.insert(index, store(value, &fields[index])).is_some()
                {
                    return plan_err!("PARTITION needs one constant value for {column}");
                }
            }
        }
        let fixed = values.clone();
        let listed = match columns.is_empty() {
            true => (0..fields.len())
                .filter(|column| !fixed.contains_key(column))
                .collect(),
            false => columns.iter().map(index).collect::<Result<Vec<_>>>()?,
        };
        let rows = plan_rows((&mut binder, &scope), rows, &table, &listed)?;
        for (&column, value) in listed.iter().zip(rows.schema().columns()) {
            if values.insert(column, Expr::Column(value)).is_some() {
                return plan_err!("the column {} is given twice", fields[column].name());
            }
        }

        if let Overwrite::Keys(conflict) = overwrite {
            return self.upsert((&mut binder, &scope), table, (rows, values), *conflict);
        }
        let write = Write::insert(Operation::Insert, table.clone(), rows, values)?;
        let (target, relation) = binder.target(self, table, None)?;
        let write = match overwrite {
            Overwrite::Nothing | Overwrite::Keys(_) => write,
            Overwrite::Dynamic => write.overwriting()?,
            Overwrite::Static(_) => {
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
        NewRows::Query(query) => query,
        NewRows::Literals(rows) => {
            match plan_literals(&binder.context, &rows, (table, places), schema.clone()) {
                Some(plan) => return Ok(plan),
                None => rows.query()?,
            }
        }
    };
    binder.query(&mut query, scope)?;
    let columns: Vec<_> = places
        .iter()
        .map(|&place| table.columns.field(place))
        .collect();
    let check = |found: usize| match columns.len() {
        wanted if wanted == found => Ok(()),
        wanted => {
            let names = columns.iter().map(|column| column.name()).join(", ");
            plan_err!("INSERT needs {wanted} values in a row ({names}), but gets {found}")
        }
    };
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
