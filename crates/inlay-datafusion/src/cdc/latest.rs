//! SCD type 1: the target has the last row of each key.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::BooleanArray;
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

/// The place that the source of the MERGE has for whether an event is a delete.
const IS_DELETE: usize = usize::MAX;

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
    let is_delete = Vec::from_iter(last.iter().map(|&of| events.kinds[of] == Kind::Delete));
    let mut values = filled.rows(&last, |row| !is_delete[row])?;
    let (has_deletes, has_upserts) = (is_delete.contains(&true), is_delete.contains(&false));
    values.insert(IS_DELETE, Arc::new(BooleanArray::from(is_delete)));

    let source = Source::new(&target.table.columns, values)?;
    let mut new = source.columns.clone();
    let is_delete = new.remove(&IS_DELETE);
    let mut clauses = Vec::new();
    if has_deletes {
        clauses.push(clause(When::Matched, is_delete.clone(), Action::Delete));
    }
    if has_upserts {
        let is_upsert = is_delete.map(|is_delete| !is_delete);
        clauses.push(clause(When::Matched, None, Action::Update(new.clone())));
        clauses.push(clause(When::NotMatched, is_upsert, target.insertion(new)?));
    }
    target.change(Some(source), lit(true), clauses).await?;
    filled.handover()
}
