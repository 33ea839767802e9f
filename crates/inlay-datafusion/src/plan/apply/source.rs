//! The source of an APPLY CHANGES, and what its events have for each column.

use datafusion::arrow::datatypes::{DataType, FieldRef, Fields};
use datafusion::common::{Column, ScalarValue, plan_err};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, when};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias, TableFactor, TableWithJoins};
use itertools::Itertools;

use super::target::{is_period, namesake};
use crate::Result;
use crate::cdc::{Kind, sequence_field};
use crate::plan::Planner;
use crate::plan::binder::Binder;
use crate::plan::mentions::Mentions;
use crate::plan::scope::Scope;
use crate::scan::provider::IcebergTable;
use crate::semantics::risk::only_if;
use crate::semantics::store::store;
use crate::semantics::types::sql_type;
use crate::syntax::ast::{ApplyChanges, Columns};

/// The columns that `read_debezium` puts after those of the row.
const OP: &str = "_op";
const SEQUENCE: &str = "_sequence";
pub(super) const DEBEZIUM: [&str; 3] = [OP, SEQUENCE, "_source"];

/// The source, and the clauses that are expressions over it.
pub(super) struct Source {
    pub(super) plan: LogicalPlan,
    /// Its columns, as a table of them would have them, and how to refer to each.
    pub(super) fields: Fields,
    columns: Vec<Column>,
    /// Whether it has Debezium's columns, which then are the defaults of the clauses.
    pub(super) is_debezium: bool,
    /// Whether an event may be a truncate, which needs no key.
    can_truncate: bool,
    /// The number of each event's [`Kind`].
    pub(super) kind: Expr,
    pub(super) sequence: Vec<Expr>,
}

impl Planner {
    /// `None` for an input without a row, which has no columns for the clauses to refer to.
    pub(super) async fn events(
        &self,
        mut apply: ApplyChanges,
        target: Option<&IcebergTable>,
    ) -> Result<Option<Source>> {
        if let TableFactor::Derived {
            alias: alias @ None,
            ..
        } = &mut apply.source
        {
            *alias = Some(TableAlias {
                explicit: true,
                name: Ident::new("events"),
                columns: Vec::new(),
                at: None,
            });
        }
        let is_of_row = |column: &&FieldRef| !apply.keeps_history || !is_period(column);
        let planner = Self {
            target_columns: target.map(|of| {
                of.columns
                    .fields()
                    .iter()
                    .filter(is_of_row)
                    .cloned()
                    .collect()
            }),
            reads_batch: matches!(apply.source, TableFactor::Table { .. }) && apply.with.is_none(),
            ..self.clone()
        };
        let mentions = (Mentions::default()
            .of(&apply.with)
            .of(&apply.source)
            .of(&apply.sequence))
        .of(&apply.delete_when)
        .of(&apply.truncate_when);
        let (mut binder, root) = (Binder::new(&planner, mentions).await, Scope::default());
        let outer = binder.with_before_write(&mut apply.with, &root)?;
        let (mut scope, relation, joins) = (Scope::within(&outer), apply.source, Vec::new());
        let plan = binder.source(vec![TableWithJoins { relation, joins }], &mut scope)?;

        let is_shown = |(field, _): &(FieldRef, Column)| {
            !scope
                .relations
                .iter()
                .any(|of| of.hidden.contains(field.name()))
        };
        let fields = self.columns_of(&self.bind_parameters(plan.clone())?)?;
        let (fields, columns): (Vec<_>, Vec<_>) =
            (fields.iter().cloned().zip(plan.schema().columns()))
                .filter(is_shown)
                .unzip();
        let named = |name: &str| {
            columns
                .iter()
                .find(|of| of.name == name)
                .cloned()
                .map(Expr::Column)
        };
        let debezium = named(OP).zip(named(SEQUENCE));
        let has_no_row =
            (fields.iter()).all(|of| of.data_type().is_null() || DEBEZIUM.contains(&&**of.name()));
        if has_no_row && self.is_empty(&plan).await? {
            return Ok(None);
        }

        if let Some(twice) = fields
            .iter()
            .duplicates_by(|of| of.name().to_lowercase())
            .next()
        {
            return plan_err!(
                "the source has two columns named {}, in some letter case",
                twice.name()
            );
        }

        let can_truncate = apply.truncate_when.is_some() || debezium.is_some();
        let mut value = |value| binder.value(value, &scope, plan.schema());
        let mut test = |written: Option<_>, op: &str| {
            let usual = debezium.as_ref().map(|(own, _)| own.clone().eq(lit(op)));
            Result::<_>::Ok(
                written
                    .map(&mut value)
                    .transpose()?
                    .or(usual)
                    .unwrap_or(lit(false)),
            )
        };
        let kind = when(test(apply.truncate_when, "t")?, lit(Kind::Truncate as i32))
            .when(test(apply.delete_when, "d")?, lit(Kind::Delete as i32))
            .otherwise(lit(Kind::Upsert as i32))?;
        let sequence = match (&apply.sequence[..], &debezium) {
            ([], Some((_, sequence))) => vec![sequence.clone()],
            ([], None) => {
                return plan_err!(
                    "APPLY CHANGES needs SEQUENCE BY, with what orders the events of a key"
                );
            }
            _ => apply.sequence.into_iter().map(value).try_collect()?,
        };
        Ok(Some(Source {
            is_debezium: debezium.is_some(),
            can_truncate,
            plan,
            fields: fields.into(),
            columns,
            kind,
            sequence,
        }))
    }

    async fn is_empty(&self, rows: &LogicalPlan) -> Result<bool> {
        let rows = DataFrame::new((*self.state).clone(), self.bind_parameters(rows.clone())?);
        Ok(rows.count().await? == 0)
    }

    /// The parts of the sequence. Each is named after its column, if it is one.
    pub(super) fn sequence_fields(&self, source: &Source) -> Result<Fields> {
        let name = |(number, part): (usize, &Expr)| match part.try_as_col() {
            Some(column) if source.sequence.iter().all_unique() => column.name.clone(),
            _ => format!("part_{number}"),
        };
        let names = Vec::from_iter((1..).zip(&source.sequence).map(name));
        let parts = source
            .sequence
            .iter()
            .zip(&names)
            .map(|(part, name)| part.clone().alias(name));
        let parts = LogicalPlanBuilder::from(source.plan.clone())
            .project(parts)?
            .build()?;
        let parts = self.columns_of(&self.bind_parameters(parts)?)?;
        parts.iter().map(|part| sequence_field(part)).collect()
    }

    /// What the events have for a column of the target.
    pub(super) fn value_of(
        &self,
        source: &Source,
        target: &IcebergTable,
        place: usize,
        is_key: bool,
        apply: &ApplyChanges,
    ) -> Result<Expr> {
        let column = target.columns.field(place);
        let Some(own) = namesake(column.name(), &source.fields)? else {
            if is_key && !source.can_truncate {
                return plan_err!(
                    "the source has no column {}, which is in the key",
                    column.name()
                );
            }
            if matches!(apply.columns, Columns::Only(_)) && !is_key {
                let text = format!(
                    "the source has no column {}, so it counts as NULL",
                    column.name()
                );
                self.transaction.warehouse().warnings().warn(text);
            }
            // Beside an event that has the column, this one would have a NULL in it.
            let value = match column.is_nullable() || is_key || apply.ignores_nulls {
                true => lit(ScalarValue::Null),
                false => target.default_of(&[place])?,
            };
            return Ok(store(value, column));
        };
        let (from, value) = (
            source.fields[own].data_type(),
            Expr::Column(source.columns[own].clone()),
        );
        if would_round(from, column.data_type(), is_key) {
            return plan_err!(
                "{} is {} in the target, and would round the {} values of these events; cast them in the source, or use another column",
                column.name(),
                sql_type(column),
                sql_type(&source.fields[own])
            );
        }
        // What a delete has beside its key may be anything, and must not fail the conversion.
        let is_same =
            from == column.data_type() || from.is_string() && column.data_type().is_string();
        let least = if is_key { Kind::Delete } else { Kind::Upsert };
        Ok(match is_same {
            true => store(value, column),
            false => store(
                only_if(source.kind.clone().gt_eq(lit(least as i32)), value),
                column,
            ),
        })
    }
}

/// A column may have its type from a first batch that had only whole numbers, or only dates.
fn would_round(from: &DataType, to: &DataType, is_key: bool) -> bool {
    match (from, to) {
        (DataType::Struct(from), DataType::Struct(to)) => from.iter().any(|field| {
            let place = namesake(field.name(), to).ok().flatten();
            place.is_some_and(|place| would_round(field.data_type(), to[place].data_type(), is_key))
        }),
        (DataType::List(from), DataType::List(to)) => {
            would_round(from.data_type(), to.data_type(), is_key)
        }
        (DataType::Timestamp(..), DataType::Date32) => true,
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => is_key && from > to,
        _ => {
            to.is_integer() && (from.is_floating() || matches!(from, DataType::Decimal128(_, 1..)))
        }
    }
}
