//! The target of an APPLY CHANGES: its creation, and which of its columns play which part.

use datafusion::arrow::datatypes::{Field, FieldRef, Fields};
use datafusion::common::plan_err;
use datafusion::sql::sqlparser::ast::Ident;

use super::source::{DEBEZIUM, Source};
use crate::Result;
use crate::cdc::{PERIOD, period_parts, period_type, sequence_field};
use crate::plan::Planner;
use crate::plan::create::{check_key, follow, places_of};
use crate::plan::scope::{exact, find_by};
use crate::scan::provider::IcebergTable;
use crate::semantics::types::sql_type;
use crate::syntax::ast::{ApplyChanges, Columns, CreateTable, Existing, Key};

impl Planner {
    pub(super) async fn create_target(&self, apply: &ApplyChanges, columns: Fields) -> Result<()> {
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
            key: Some(Key {
                columns: key,
                says_unenforced: true,
            }),
            properties: [("inlay.rewrite".into(), "auto".into())].into(),
            ..CreateTable::new(Existing::Fail)
        };
        self.create_table(&apply.table, table, columns)
            .await
            .map(drop)
    }
}

/// The place of the column that has a name in any letter case.
pub(super) fn namesake(name: &str, columns: &Fields) -> Result<Option<usize>> {
    let found = find_by(&Ident::new(name), columns, |column| column.name())?;
    Ok(found
        .and_then(|found| columns.find(found.name()))
        .map(|(place, _)| place))
}

pub(super) fn is_period(column: &Field) -> bool {
    PERIOD
        .iter()
        .any(|name| column.name().eq_ignore_ascii_case(name))
}

/// The fields of a period go by place, so those of an old one get no namesakes beside them.
pub(super) fn without_old_period(
    offered: &Fields,
    target: &IcebergTable,
    apply: &ApplyChanges,
) -> Fields {
    let has_period = apply.keeps_history && target.columns.fields().iter().any(|of| is_period(of));
    offered
        .iter()
        .filter(|of| !has_period || !is_period(of))
        .cloned()
        .collect()
}

/// The columns of the source that the target is to have.
pub(super) fn offered(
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
pub(super) fn assigned(
    target: &IcebergTable,
    columns: &Columns,
    key: &[usize],
) -> Result<Vec<usize>> {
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
pub(super) fn period_of(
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
pub(super) fn key_of(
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
pub(super) fn fitted(
    sequence: &Fields,
    target: &IcebergTable,
    period: [usize; 2],
) -> Result<Fields> {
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
