//! CREATE TABLE, with and without a query.

use std::collections::HashMap;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields, TimeUnit};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, LogicalPlanBuilder, TryCast, Volatility};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName, Query};
use inlay_iceberg::{Alteration, PartitionBy, SortBy, Table, TableDefinition, Warnings};
use inlay_text::spelling;
use itertools::Itertools;

use super::Planner;
use super::scope::{find, find_by, short_name};
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::semantics::correlation::has_subquery;
use crate::semantics::store::store;
use crate::semantics::trees::{any_node, any_part};
use crate::semantics::types::{WRITTEN, field, map_children, optional, sql_type};
use crate::syntax::ast::{CreateTable, Existing, Key, SortKey, Term};
use crate::syntax::operation::Operation;
use crate::syntax::{self, position};
use crate::write::lower::Write;

impl Planner {
    /// Stages a table with the columns of its definition, or else with `columns`.
    ///
    /// Returns `None` if the name is taken and the statement says to leave it so.
    pub(crate) async fn create_table(
        &self,
        name: &ObjectName,
        table: CreateTable,
        mut columns: Fields,
    ) -> Result<Option<Table>> {
        let name = self.name(name)?;
        if !table.columns.is_empty() {
            if let Some(dotted) = table.columns.iter().find(|column| column.path.len() > 1) {
                return plan_err!(
                    "a column's name with a dot needs double quotes: {}",
                    ObjectName::from(dotted.path.clone())
                );
            }
            columns = table.columns.iter().map(field).collect::<Result<_>>()?;
        }
        let mut defaults = HashMap::new();
        for (column, field) in table.columns.into_iter().zip(&columns) {
            if let Some(value) = column.default {
                defaults.insert(
                    field.name().clone(),
                    self.default_value(*value, field).await?,
                );
            }
        }
        let terms = table.partitioning.iter();
        let partitioning = terms
            .map(|term| partition_by(term, &columns))
            .try_collect()?;
        let key = table.key.map(|key| self.declared_key(&key, &columns));
        let order = sort_order(table.order, &columns)?;
        let definition = TableDefinition {
            key: key.transpose()?.unwrap_or_default(),
            columns,
            defaults,
            partitioning,
            properties: table.properties,
        };
        let created = match (self.transaction.kind(&name).lift()?, table.existing) {
            (Some(_), Existing::Keep) => return Ok(None),
            (None, _) if table.must_exist => {
                return plan_err!(
                    "there is no table {name} to replace; use CREATE OR REPLACE TABLE"
                );
            }
            (Some(_), Existing::Replace) => self.transaction.replace_table(&name, definition).await,
            _ => self.transaction.create_table(&name, definition).await,
        };
        match (created.lift()?, order.is_empty()) {
            (created, true) => Ok(Some(created)),
            _ => (self
                .transaction
                .alter(&name, Alteration::SortOrder(order))
                .await)
                .lift()
                .map(Some),
        }
    }

    /// The places of the columns of a key that a statement declares.
    pub(crate) fn declared_key(&self, key: &Key, columns: &Fields) -> Result<Vec<usize>> {
        let places = places_of(&key.columns, columns)?;
        check_key(&places, columns)?;
        if !key.says_unenforced {
            self.transaction.warehouse().warnings().warn(
                "a plain INSERT, COPY or UPDATE does not check a primary key; ON CONFLICT, OR REPLACE \
                 and APPLY CHANGES go by it (write NOT ENFORCED after the key to silence this)"
                    .to_owned(),
            );
        }
        Ok(places)
    }

    /// The DEFAULT of a column, as an array of one value. Iceberg stores that value, and not the expression.
    pub(crate) async fn default_value(&self, value: ast::Expr, column: &Field) -> Result<ArrayRef> {
        let written = value.to_string();
        let plan = self.query(syntax::select(Some(value), Vec::new())?).await?;
        let varies = |expr: &Expr| {
            let is_call = |part: &Expr| {
                Ok(
                    matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
                )
            };
            has_subquery(expr) || expr.exists(is_call).unwrap_or(true)
        };
        if any_part(&plan, |node| node.expressions().iter().any(varies)) {
            return plan_err!(
                "the DEFAULT of {} must be a constant, and {written} is none; Iceberg stores only its value",
                column.name()
            );
        }
        let value = store(Expr::Column(plan.schema().columns().swap_remove(0)), column);
        let plan = LogicalPlanBuilder::from(plan).project([value])?.build()?;
        self.only_value(&plan).await?.to_array()
    }

    /// The query is planned first, so it reads a table that it replaces as that table was.
    pub(super) async fn create_table_as(
        &self,
        name: &ObjectName,
        table: CreateTable,
        query: Box<Query>,
    ) -> Result<Option<Write>> {
        // Planning the query would count as reading any standard input that it names.
        if table.existing == Existing::Keep
            && self.transaction.kind(&self.name(name)?).lift()?.is_some()
        {
            return Ok(None);
        }
        let rows = self.query(query).await?;
        let (declared, found) = (table.columns.len(), rows.schema().fields().len());
        if declared > 0 && declared != found || table.names.len() > found {
            let declared = declared + table.names.len();
            return plan_err!("the table has {declared} columns, but its query gives {found}");
        }
        let mut names = table.names.iter();
        let mut columns = Fields::from_iter(self.columns_of(&rows)?.iter().map(|column| {
            let name = names.next().map_or(column.name(), |name| &name.value);
            (**column).clone().with_name(name)
        }));
        if declared == 0 && any_part(&rows, scans_untyped_column) {
            let warnings = self.transaction.warehouse().warnings();
            columns = columns.iter().map(|of| typed(of, warnings)).collect();
        }
        let Some(table) = self.create_table(name, table, columns).await? else {
            return Ok(None);
        };
        let table = IcebergTable::new(table.current(), self.transaction.clone())?;
        let columns = rows.schema().columns().into_iter();
        let values = columns.map(Expr::Column).enumerate().collect();
        Write::insert(Operation::CreateTable, table, rows, values).map(Some)
    }

    /// The columns that a table made from a query has.
    pub(crate) fn columns_of(&self, query: &LogicalPlan) -> Result<Fields> {
        let analysed = self.analysed(query)?;
        let columns = query
            .schema()
            .fields()
            .iter()
            .zip(analysed.schema().fields());
        let columns = columns.map(|(named, typed)| optional(typed).with_name(named.name()));
        // `now()` has nanoseconds too, but many engines cannot read a column of them.
        Ok(match any_node(query, has_own_nanos) {
            true => columns.collect(),
            false => columns.map(|column| in_micros(&column)).collect(),
        })
    }
}

/// Whether a node reads nanoseconds from a table or a file, or casts to them.
fn has_own_nanos(node: &LogicalPlan) -> bool {
    let has_nanos = |field: &Field| in_micros(field) != *field;
    let is_cast = |expr: &Expr| {
        Ok(match expr {
            Expr::Cast(Cast { field, .. }) | Expr::TryCast(TryCast { field, .. }) => {
                field.name() == WRITTEN && has_nanos(field)
            }
            _ => false,
        })
    };
    match node {
        LogicalPlan::TableScan(scan) => scan
            .source
            .schema()
            .fields()
            .iter()
            .any(|field| has_nanos(field)),
        _ => node
            .expressions()
            .iter()
            .any(|expr| expr.exists(is_cast).unwrap_or(true)),
    }
}

fn in_micros(field: &Field) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            DataType::Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => map_children(other, in_micros),
    })
}

/// pandas stores a column that it never filled without a type.
fn scans_untyped_column(node: &LogicalPlan) -> bool {
    matches!(node, LogicalPlan::TableScan(scan)
        if scan.source.schema().flattened_fields().iter().any(|of| of.data_type().is_null()))
}

/// Makes text of what has no type, as for an empty column of a CSV file.
fn typed(field: &Field, warnings: &Warnings) -> Field {
    field.clone().with_data_type(match field.data_type() {
        DataType::Null => {
            let name = field.name();
            warnings.warn(format!(
                "{name} has no type and no value, so it becomes STRING"
            ));
            DataType::Utf8
        }
        other => map_children(other, |inner| typed(inner, warnings)),
    })
}

/// The fields that a dotted name leads through, with their places among their siblings.
pub(crate) fn follow<'a>(
    path: &[Ident],
    mut fields: &'a Fields,
) -> Result<Vec<(usize, &'a FieldRef)>> {
    static NO_FIELDS: std::sync::LazyLock<Fields> = std::sync::LazyLock::new(Fields::empty);
    let mut found = Vec::new();
    for part in path {
        let name = find(part, fields.iter().map(|field| field.name().as_str()))?;
        let selected = || find_by(part, fields, |field| short_name(field.name())).ok()?;
        let name = name.or_else(|| Some(selected()?.name()));
        let (index, field) = name.and_then(|name| fields.find(name)).ok_or_else(|| {
            let known: Vec<_> = fields.iter().map(|field| field.name().as_str()).collect();
            let advice = match spelling::nearest_or_nothing(&part.value, known.iter().copied()) {
                nothing if nothing.is_empty() && !known.is_empty() => {
                    format!("; there are {}", known.join(", "))
                }
                nearest => nearest,
            };
            let written = ObjectName::from(path.to_vec());
            let error = plan_datafusion_err!("there is no column {written}{advice}");
            position::at(error, part.span)
        })?;
        found.push((index, field));
        fields = match field.data_type() {
            DataType::Struct(children) => children,
            _ => &NO_FIELDS,
        };
    }
    Ok(found)
}

/// The places of some columns, none of which may be named twice.
pub(crate) fn places_of(columns: &[Ident], fields: &Fields) -> Result<Vec<usize>> {
    let mut places = Vec::new();
    for column in columns {
        let place = follow(std::slice::from_ref(column), fields)?[0].0;
        if places.contains(&place) {
            return plan_err!("the column {column} is given twice");
        }
        places.push(place);
    }
    Ok(places)
}

/// Iceberg has no key of floats or of nested values.
pub(super) fn check_key(places: &[usize], fields: &Fields) -> Result<()> {
    let mut columns = places.iter().map(|&place| &fields[place]);
    match columns.find(|of| of.data_type().is_floating() || of.data_type().is_nested()) {
        Some(column) => plan_err!(
            "{} is {}, which cannot be in a key",
            column.name(),
            sql_type(column)
        ),
        None => Ok(()),
    }
}

pub(crate) fn partition_by(term: &Term, columns: &Fields) -> Result<PartitionBy> {
    let path = follow(&term.column, columns)?;
    Ok(PartitionBy {
        column: path.iter().map(|(_, field)| field.name()).join("."),
        transform: term.transform,
        name: term.name.clone().map(|name| name.value),
    })
}

pub(crate) fn sort_order(keys: Vec<SortKey>, columns: &Fields) -> Result<Vec<SortBy>> {
    let keys = keys.into_iter().map(|(term, descending, nulls_first)| {
        Ok(SortBy {
            term: partition_by(&term, columns)?,
            descending,
            nulls_first,
        })
    });
    keys.collect()
}
