//! APPLY CHANGES: binds its source and clauses, and creates or widens its target.

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::{Column, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit, when};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias, TableFactor, TableWithJoins};
use itertools::Itertools;

use super::Planner;
use super::binder::Binder;
use super::create::{check_key, follow, places_of};
use super::mentions::Mentions;
use super::names::parts;
use super::scope::{Scope, exact, find_by};
use crate::Result;
use crate::cdc::{Apply, Kind, PERIOD, period_parts, period_type, sequence_field};
use crate::scan::provider::IcebergTable;
use crate::semantics::risk::only_if;
use crate::semantics::store::store;
use crate::semantics::types::sql_type;
use crate::syntax::ast::{ApplyChanges, Columns, CreateTable, Existing, Key};

/// The columns that `read_debezium` puts after those of the row.
const OP: &str = "_op";
const SEQUENCE: &str = "_sequence";
const DEBEZIUM: [&str; 3] = [OP, SEQUENCE, "_source"];

/// The source, and the clauses that are expressions over it.
struct Source {
    plan: LogicalPlan,
    /// Its columns, as a table of them would have them, and how to refer to each.
    fields: Fields,
    columns: Vec<Column>,
    /// Whether it has Debezium's columns, which then are the defaults of the clauses.
    is_debezium: bool,
    /// Whether an event may be a truncate, which needs no key.
    can_truncate: bool,
    /// The number of each event's [`Kind`].
    kind: Expr,
    sequence: Vec<Expr>,
}

impl Planner {
    /// Plans it, and stages any change of the target's definition. `None` if the source is known to be empty.
    pub(crate) async fn apply_changes(&self, apply: ApplyChanges) -> Result<Option<Apply>> {
        let old = match self.resolve(&parts(&apply.table)?)? {
            Some(_) => Some(self.target(&apply.table).await?),
            None => None,
        };
        let Some(source) = self.events(apply.clone(), old.as_ref()).await? else {
            return Ok(None);
        };
        let sequence = self.sequence_fields(&source)?;
        let mut offered = offered(&source, &apply, old.as_ref())?;
        let has_period = |name| {
            offered
                .iter()
                .any(|of| of.name().eq_ignore_ascii_case(name))
        };
        let brings_period = PERIOD.into_iter().any(has_period);
        if apply.keeps_history {
            if brings_period {
                return plan_err!(
                    "SCD TYPE 2 sets {} itself; leave them out with COLUMNS",
                    PERIOD.join(" and ")
                );
            }
            offered.extend(
                PERIOD.map(|name| FieldRef::new(Field::new(name, period_type(&sequence), true))),
            );
        }
        // A column that has neither a type nor a value comes with its first value.
        let typed = Fields::from_iter(
            offered
                .iter()
                .filter(|of| !of.data_type().is_null())
                .cloned(),
        );
        match &old {
            Some(old) => drop(
                self.add_columns(old, &without_old_period(&typed, old, &apply))
                    .await?,
            ),
            None => self.create_target(&apply, typed).await?,
        }
        let target = self.target(&apply.table).await?;

        let period = period_of(&target, apply.keeps_history, brings_period)?;
        let key = key_of(&target, &apply.keys, period)?;
        let sequence = match period {
            Some(period) => fitted(&sequence, &target, period)?,
            None => sequence,
        };
        let mut columns = assigned(&target, &apply.columns, &key)?;
        columns.retain(|place| !period.is_some_and(|period| period.contains(place)));
        let mut values = Vec::new();
        for &place in &columns {
            values.push(self.value_of(&source, &target, place, key.contains(&place), &apply)?);
        }
        let parts = source.sequence.into_iter().zip(&sequence);
        let all = ([source.kind].into_iter())
            .chain(parts.map(|(part, field)| store(part, field)))
            .chain(values);
        let all = all
            .enumerate()
            .map(|(place, value)| value.alias(format!("c{place}")));
        let events = LogicalPlanBuilder::from(source.plan)
            .project(all)?
            .build()?;
        Ok(Some(Apply {
            target,
            events: self.bind_parameters(events)?,
            sequence,
            columns,
            key,
            period,
            ignores_nulls: apply.ignores_nulls,
            has_key_changes: source.is_debezium,
        }))
    }

    /// `None` for an input without a row, which has no columns for the clauses to refer to.
    async fn events(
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
        let rows = datafusion::dataframe::DataFrame::new(
            (*self.state).clone(),
            self.bind_parameters(rows.clone())?,
        );
        Ok(rows.count().await? == 0)
    }

    /// The parts of the sequence. Each is named after its column, if it is one.
    fn sequence_fields(&self, source: &Source) -> Result<Fields> {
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

    async fn create_target(&self, apply: &ApplyChanges, columns: Fields) -> Result<()> {
        if apply.keys.is_empty() {
            return plan_err!(
                "there is no table {}, so APPLY CHANGES needs KEYS to create it",
                apply.table
            );
        }
        let mut key = apply.keys.clone();
        // A version is known by its key and its start. Iceberg has no key of floats or structs.
        if let Some((start, _)) = columns.find(PERIOD[0]).filter(|_| apply.keeps_history) {
            match check_key(&[start], &columns) {
                Ok(()) => key.push(exact(PERIOD[0])),
                Err(_) => key.clear(),
            }
        }
        let table = CreateTable {
            existing: Existing::Fail,
            columns: Vec::new(),
            key: Some(Key {
                columns: key,
                says_unenforced: true,
            }),
            partitioning: Vec::new(),
            properties: [("inlay.rewrite".into(), "auto".into())].into(),
        };
        self.create_table(&apply.table, table, columns)
            .await
            .map(drop)
    }

    /// What the events have for a column of the target.
    fn value_of(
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

/// The place of the column that has a name in any letter case.
fn namesake(name: &str, columns: &Fields) -> Result<Option<usize>> {
    let found = find_by(&Ident::new(name), columns, |column| column.name())?;
    Ok(found
        .and_then(|found| columns.find(found.name()))
        .map(|(place, _)| place))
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

fn is_period(column: &Field) -> bool {
    PERIOD
        .iter()
        .any(|name| column.name().eq_ignore_ascii_case(name))
}

/// The fields of a period go by place, so those of an old one get no namesakes beside them.
fn without_old_period(offered: &Fields, target: &IcebergTable, apply: &ApplyChanges) -> Fields {
    let has_period = apply.keeps_history && target.columns.fields().iter().any(|of| is_period(of));
    offered
        .iter()
        .filter(|of| !has_period || !is_period(of))
        .cloned()
        .collect()
}

/// The columns of the source that the target is to have.
fn offered(
    source: &Source,
    apply: &ApplyChanges,
    target: Option<&IcebergTable>,
) -> Result<Vec<FieldRef>> {
    let (Columns::Only(listed) | Columns::Except(listed)) = &apply.columns;
    let mut named = Vec::new();
    for name in listed.iter().chain(&apply.keys) {
        let path = std::slice::from_ref(name);
        // A batch of text may lack a column that earlier ones had.
        match follow(path, &source.fields) {
            Ok(steps) => named.push((steps[0].0, name)),
            Err(_) if target.is_some_and(|of| follow(path, of.columns.fields()).is_ok()) => {}
            Err(error) => return Err(error),
        }
    }
    let is_in = |names: &[Ident], place| {
        named
            .iter()
            .any(|(own, name)| *own == place && names.contains(name))
    };
    let fields = source
        .fields
        .iter()
        .enumerate()
        .filter(|&(place, field)| match apply.columns {
            Columns::Only(_) => is_in(listed, place) || is_in(&apply.keys, place),
            Columns::Except(_) => {
                !(is_in(listed, place) || source.is_debezium && DEBEZIUM.contains(&&**field.name()))
            }
        });
    Ok(fields.map(|(_, field)| field.clone()).collect())
}

/// The places of the target's columns that events assign, ascending.
fn assigned(target: &IcebergTable, columns: &Columns, key: &[usize]) -> Result<Vec<usize>> {
    let (Columns::Only(listed) | Columns::Except(listed)) = columns;
    let fields = target.columns.fields();
    let place = |name| {
        follow(std::slice::from_ref(name), fields)
            .ok()
            .map(|steps| steps[0].0)
    };
    let (listed, all) = (
        Vec::from_iter(listed.iter().filter_map(place)),
        0..fields.len(),
    );
    match (columns, key.iter().find(|place| listed.contains(place))) {
        (Columns::Only(_), _) => Ok(all
            .filter(|at| listed.contains(at) || key.contains(at))
            .collect()),
        (Columns::Except(_), None) => Ok(all.filter(|at| !listed.contains(at)).collect()),
        (Columns::Except(_), Some(&place)) => plan_err!(
            "{} is in the key, so COLUMNS cannot leave it out",
            fields[place].name()
        ),
    }
}

/// The places of `__START_AT` and `__END_AT`, in type 2.
fn period_of(
    target: &IcebergTable,
    keeps_history: bool,
    brings_period: bool,
) -> Result<Option<[usize; 2]>> {
    let [start, end] = PERIOD.map(|name| namesake(name, target.columns.fields()));
    let (period, name) = (
        start?.zip(end?).map(<[usize; 2]>::from),
        target.version.table().name(),
    );
    match (period, keeps_history) {
        (None, true) => plan_err!("{name} has only one of {}", PERIOD.join(" and ")),
        (Some(_), false) if !brings_period => plan_err!(
            "{name} has {}; add STORED AS SCD TYPE 2",
            PERIOD.join(" and ")
        ),
        _ => Ok(period.filter(|_| keeps_history)),
    }
}

/// The places of the key, in the order of their field ids, so that each statement has the same.
fn key_of(
    target: &IcebergTable,
    listed: &[Ident],
    period: Option<[usize; 2]>,
) -> Result<Vec<usize>> {
    let (fields, name, primary) = (
        target.columns.fields(),
        target.version.table().name(),
        target.version.primary_key(),
    );
    if period.is_some_and(|[start, _]| !primary.is_empty() && !primary.contains(&start)) {
        return plan_err!(
            "SCD TYPE 2 keeps several rows for each key, which the primary key of {name} rules out; \
             use DROP IDENTIFIER FIELDS, and name the key in KEYS"
        );
    }
    let mut key = match listed {
        [] => primary,
        listed => places_of(listed, fields)?,
    };
    key.retain(|place| !period.is_some_and(|period| period.contains(place)));
    if key.is_empty() {
        return plan_err!("{name} has no primary key, so APPLY CHANGES needs KEYS");
    }
    key.sort_by_key(|&place| target.version.schema().as_struct().fields()[place].id);
    check_key(&key, fields).map(|()| key)
}

/// The parts of a sequence in the types that a target of type 2 stores them in.
fn fitted(sequence: &Fields, target: &IcebergTable, period: [usize; 2]) -> Result<Fields> {
    let [start, end] = period.map(|place| target.columns.field(place));
    let parts = period_parts(start);
    let widest = parts
        .iter()
        .map(|part| sequence_field(part))
        .collect::<Result<Vec<_>>>()?;
    let fits = widest
        .iter()
        .map(Field::data_type)
        .eq(sequence.iter().map(|of| of.data_type()));
    if fits && start.data_type() == end.data_type() {
        return Ok(parts);
    }
    plan_err!(
        "{} are {} and {}, but the sequence is {}; cast it in SEQUENCE BY",
        PERIOD.join(" and "),
        sql_type(start),
        sql_type(end),
        sql_type(&Field::new("", period_type(sequence), true))
    )
}
