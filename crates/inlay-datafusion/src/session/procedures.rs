//! `CALL system.NAME(...)`, with Spark's argument names and results.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::sql::sqlparser::ast::{Expr, Ident, ObjectName};
use inlay_iceberg::{Alteration, MAIN, RefChange, Table};

use crate::error::Lift;
use crate::plan::{Planner, millis};
use crate::{Result, syntax};

/// Each procedure with its parameters, all of which are required.
const PROCEDURES: [(&str, &[&str]); 4] = [
    ("fast_forward", &["table", "branch", "to"]),
    ("rollback_to_snapshot", &["table", "snapshot_id"]),
    ("rollback_to_timestamp", &["table", "timestamp"]),
    ("set_current_snapshot", &["table", "snapshot_id"]),
];

pub(super) async fn call(
    planner: &Planner,
    procedure: &ObjectName,
    arguments: Vec<(Option<Ident>, Expr)>,
) -> Result<RecordBatch> {
    let parts: Vec<_> = procedure
        .0
        .iter()
        .filter_map(|part| Some(part.as_ident()?.value.to_lowercase()))
        .collect();
    let found = match &parts[..] {
        [system, name] if system == "system" => Some(name),
        [catalog, system, name]
            if system == "system" && catalog == planner.transaction.warehouse().name() =>
        {
            Some(name)
        }
        _ => None,
    };
    let Some((name, parameters)) = PROCEDURES
        .into_iter()
        .find(|(name, _)| found.is_some_and(|found| found == name))
    else {
        let known = PROCEDURES
            .map(|(name, _)| format!("system.{name}"))
            .join(", ");
        return plan_err!("there is no procedure {procedure}; there are {known}");
    };
    let values = evaluate(planner, name, parameters, arguments).await?;
    let text = |i: usize| {
        values[i]
            .try_as_str()
            .flatten()
            .ok_or_else(|| plan_datafusion_err!("{} must be a string", parameters[i]))
    };
    let table = planner
        .transaction
        .table(&planner.name(&syntax::name_in(text(0)?)?)?)
        .await
        .lift()?;

    let (branch, change) = match name {
        "fast_forward" => (
            text(1)?,
            RefChange::FastForward(text(1)?.to_owned(), text(2)?.to_owned()),
        ),
        "rollback_to_snapshot" => (MAIN, RefChange::RollBack(snapshot_id(&values[1])?)),
        "rollback_to_timestamp" => (
            MAIN,
            RefChange::RollBack(table.ancestor_at(millis(&values[1])?).lift()?),
        ),
        _ => (MAIN, RefChange::SetCurrent(snapshot_id(&values[1])?)),
    };
    let head = |table: &Table| {
        Arc::new(Int64Array::from(vec![
            table.refs().get(branch).map(|head| head.snapshot_id),
        ])) as ArrayRef
    };
    let (before, after) = (
        head(&table),
        head(
            &planner
                .transaction
                .alter(table.name(), Alteration::Ref(change))
                .await
                .lift()?,
        ),
    );
    Ok(RecordBatch::try_from_iter(match name {
        "fast_forward" => vec![
            (
                "branch_updated",
                Arc::new(StringArray::from(vec![branch])) as _,
            ),
            ("previous_ref", before),
            ("updated_ref", after),
        ],
        _ => vec![
            ("previous_snapshot_id", before),
            ("current_snapshot_id", after),
        ],
    })?)
}

/// The values of the arguments, in the order of the parameters.
async fn evaluate(
    planner: &Planner,
    procedure: &str,
    parameters: &[&str],
    arguments: Vec<(Option<Ident>, Expr)>,
) -> Result<Vec<ScalarValue>> {
    let usage = format!("{procedure}({})", parameters.join(", "));
    let mut values = vec![None; parameters.len()];
    for (place, (name, value)) in arguments.into_iter().enumerate() {
        let place = match &name {
            None => Some(place),
            Some(name) => parameters
                .iter()
                .position(|parameter| parameter.eq_ignore_ascii_case(&name.value)),
        };
        match place.and_then(|place| values.get_mut(place)) {
            Some(slot @ None) => *slot = Some(planner.constant(value).await?),
            _ => {
                return plan_err!(
                    "{usage} has no place for the argument {}",
                    name.map_or(value.to_string(), |name| name.value)
                );
            }
        }
    }
    let given = values
        .into_iter()
        .zip(parameters)
        .map(|(value, parameter)| {
            value
                .filter(|value| !value.is_null())
                .ok_or_else(|| plan_datafusion_err!("{usage} needs a value for {parameter}"))
        });
    given.collect()
}

fn snapshot_id(value: &ScalarValue) -> Result<i64> {
    let is_whole = value.data_type().is_integer() || value.data_type().is_string();
    match value.cast_to(&DataType::Int64) {
        Ok(ScalarValue::Int64(Some(id))) if is_whole => Ok(id),
        _ => plan_err!("snapshot_id must be a whole number, not {value}"),
    }
}
