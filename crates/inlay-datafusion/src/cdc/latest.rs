//! SCD type 1: the target has the last row of each key.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::Int32Array;
use datafusion::logical_expr::lit;

use super::Apply;
use super::events::{Events, Kind};
use super::fresh::Fresh;
use super::gaps::{Before, Gaps, Handover};
use super::keyed::{Keyed, Source, clause};
use super::sequences::{Known, Sequences};
use crate::Result;
use crate::syntax::ast::When;
use crate::write::lower::Action;

/// What the events of one key do to its row, all in all.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Delete,
    /// It is deleted and made again, and so loses the values that no event sets.
    Recreate,
    Upsert,
}

pub(super) async fn apply(
    apply: &Apply,
    events: &Events,
    fresh: &Fresh,
    known: &Known,
    target: &mut Keyed<'_>,
    sequences: &mut Sequences<'_>,
) -> Result<Option<Handover>> {
    // A truncate that comes late spares the rows of the events after it.
    for &truncate in &fresh.truncates {
        let at = events.sequences.row(truncate);
        match sequences.forget_before(at, &events.sequence_codec).await? {
            None => target.delete(lit(true)).await?,
            later => {
                let clauses = vec![clause(When::NotMatchedBySource, None, Action::Delete)];
                target.change(later, lit(true), clauses).await?;
            }
        }
    }
    if fresh.by_key.is_empty() {
        return Ok(None);
    }

    let gaps = Gaps::find(apply, events, fresh)?;
    let needs_row = |own: &&[usize]| own.iter().any(|&event| gaps.needs_row_before(event));
    let wanted = events.keys_of(fresh.groups(events).filter(needs_row).map(|own| own[0]))?;
    let columns = Vec::from_iter(apply.key.iter().copied().chain(gaps.columns()));
    let found = target.find(wanted, &columns).await?;
    let keys = Vec::from_iter(apply.key.iter().map(|place| found[place].clone()));
    let keys = events.key_codec.rows(&keys)?;
    let rows: HashMap<_, _> = keys.iter().zip(0..).collect();

    let mut before = vec![Before::Nothing; events.len()];
    for own in fresh.groups(events) {
        let row = rows.get(&events.keys.row(own[0]));
        before[own[0]] = row.map_or(Before::Nothing, |&row| Before::Found(row));
        for pair in own
            .windows(2)
            .filter(|pair| events.kinds[pair[0]] == Kind::Upsert)
        {
            before[pair[1]] = Before::Event(pair[0]);
        }
    }
    let (filled, last) = (
        gaps.fill(&before, &found, known)?,
        fresh.last_of_each(events),
    );
    let is_delete = |event: &usize| events.kinds[*event] == Kind::Delete;
    let outcomes =
        Vec::from_iter(
            fresh
                .groups(events)
                .map(|own| match own.iter().rposition(is_delete) {
                    Some(place) if place + 1 == own.len() => Outcome::Delete,
                    Some(_) => Outcome::Recreate,
                    None => Outcome::Upsert,
                }),
        );
    let mut values = filled.rows(&last, |row| outcomes[row] != Outcome::Delete)?;
    let (numbers, after_columns) = (
        outcomes.iter().map(|&of| of as i32),
        target.table.columns.fields().len(),
    );
    values.insert(
        after_columns,
        Arc::new(Int32Array::from_iter_values(numbers)),
    );

    let source = Source::new(&target.table.columns, values)?;
    let mut new = source.columns.clone();
    let number = new.remove(&after_columns);
    let is = |outcome: Outcome| number.clone().map(|number| number.eq(lit(outcome as i32)));
    let mut clauses = Vec::new();
    if outcomes.contains(&Outcome::Delete) {
        clauses.push(clause(When::Matched, is(Outcome::Delete), Action::Delete));
    }
    let whole = target.with_defaults(new.clone())?;
    if outcomes.contains(&Outcome::Recreate) && whole.len() > new.len() {
        clauses.push(clause(
            When::Matched,
            is(Outcome::Recreate),
            Action::Update(whole.clone()),
        ));
    }
    if outcomes.iter().any(|&of| of != Outcome::Delete) {
        let stays = is(Outcome::Delete).map(|is_delete| !is_delete);
        clauses.push(clause(When::Matched, None, Action::Update(new)));
        clauses.push(clause(When::NotMatched, stays, Action::Insert(whole)));
    }
    target.change(Some(source), lit(true), clauses).await?;
    filled.handover()
}
