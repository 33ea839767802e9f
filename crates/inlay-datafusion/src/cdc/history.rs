//! SCD type 2: the target has a version of a row for each upsert.
//!
//! A version holds from its event's sequence until the next thing that happens to its key: an upsert,
//! a delete or a truncate. So an event that comes late cuts short the version that it falls into.

use std::collections::HashMap;

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::row::Row;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Operator, binary_expr, lit};
use itertools::Itertools;

use super::Apply;
use super::events::{Events, Kind};
use super::fresh::Fresh;
use super::gaps::{Before, Gaps, Handover};
use super::keyed::{Keyed, Source, clause};
use super::order::parts_of;
use super::sequences::Known;
use crate::Result;
use crate::syntax::ast::When;
use crate::write::lower::Action;

/// A version that the target has. One from before the first event has no start.
#[derive(Clone, Copy)]
struct Version<'a> {
    /// Its number among the rows that were found.
    row: usize,
    start: Row<'a>,
    end: Option<Row<'a>>,
}

/// A version to insert, or one that gets an earlier end.
struct Change<'a> {
    /// The event that makes it, or that ends it.
    event: usize,
    is_new: bool,
    start: Row<'a>,
    end: Option<Row<'a>>,
}

pub(super) async fn apply(
    apply: &Apply,
    [start, end]: [usize; 2],
    events: &Events,
    fresh: &Fresh,
    known: &Known,
    target: &mut Keyed<'_>,
) -> Result<Option<Handover>> {
    let (codec, of_period) = (&events.sequence_codec, apply.target.columns.field(start));
    for &truncate in &fresh.truncates {
        let (at, rows) = (events.sequences.row(truncate), target.target()?);
        let [began, ended] = [(start, false), (end, true)].map(|(place, or_at)| {
            codec.is_before(parts_of(rows.column(place), of_period), at, or_at)
        });
        let holds =
            (rows.column(start).is_null().or(began?)).and(rows.column(end).is_null().or(!ended?));
        let at = ScalarValue::try_from_array(&codec.period([at], &apply.sequence)?, 0)?;
        let ends = Action::Update([(end, lit(at))].into());
        (target.change(None, holds, vec![clause(When::Matched, None, ends)])).await?;
    }
    if fresh.by_key.is_empty() {
        return Ok(None);
    }

    let gaps = Gaps::find(apply, events, fresh)?;
    let columns = apply
        .key
        .iter()
        .copied()
        .chain([start, end])
        .chain(gaps.columns());
    let keys = events.keys_of(fresh.last_of_each(events))?;
    let found = target.find(keys, &Vec::from_iter(columns)).await?;
    let keys = Vec::from_iter(apply.key.iter().map(|place| found[place].clone()));
    let keys = events.key_codec.rows(&keys)?;
    let (starts, ends) = (
        codec.rows_of_period(&found[&start])?,
        codec.rows_of_period(&found[&end])?,
    );
    let null = codec.rows_of_period(&new_null_array(found[&start].data_type(), 1))?;
    let versions = keys.iter().enumerate().map(|(row, key)| {
        let (start, end) = (
            starts.row(row),
            Some(ends.row(row)).filter(|&end| end != null.row(0)),
        );
        (key, Version { row, start, end })
    });
    let mut versions: HashMap<_, _> = versions.into_group_map();

    let truncates = fresh.truncates.iter().map(|&of| events.sequences.row(of));
    let truncates = Vec::from_iter(truncates.chain(known.truncates()).sorted());
    let (mut before, mut changes) = (vec![Before::Nothing; events.len()], Vec::new());
    for own in fresh.groups(events) {
        let key = events.keys.row(own[0]);
        let earlier = known.of_key(key).map(|old| old.sequence);
        let timeline = Timeline::new(
            versions.remove(&key).unwrap_or_default(),
            earlier,
            &truncates,
        );
        timeline.add(events, own, &mut before, &mut changes);
    }

    let filled = gaps.fill(&before, &found, known)?;
    if !changes.is_empty() {
        let chosen = Vec::from_iter(changes.iter().map(|change| change.event));
        let mut values = filled.rows(&chosen, |row| changes[row].is_new)?;
        let ends = changes.iter().map(|of| of.end.unwrap_or(null.row(0)));
        values.insert(
            start,
            codec.period(changes.iter().map(|of| of.start), &apply.sequence)?,
        );
        values.insert(end, codec.period(ends, &apply.sequence)?);
        let source = Source::new(&target.table.columns, values)?;

        let [old, new] = [
            target.target()?.column(start),
            source.columns[&start].clone(),
        ];
        let same = (parts_of(old, of_period)
            .into_iter()
            .zip(parts_of(new, of_period)))
        .map(|(old, new)| binary_expr(old, Operator::IsNotDistinctFrom, new));
        let ends = Action::Update([(end, source.columns[&end].clone())].into());
        let clauses = vec![
            clause(When::Matched, None, ends),
            clause(
                When::NotMatched,
                None,
                Action::Insert(target.with_defaults(source.columns.clone())?),
            ),
        ];
        (target.change(
            Some(source),
            conjunction(same).unwrap_or(lit(true)),
            clauses,
        ))
        .await?;
    }
    filled.handover()
}

/// What happened to one key before the fresh events.
struct Timeline<'a> {
    /// By their start.
    versions: Vec<Version<'a>>,
    /// Each sequence at which a version began or ended, or would have ended had there been one. They ascend.
    turns: Vec<Row<'a>>,
    truncates: &'a [Row<'a>],
}

impl<'a> Timeline<'a> {
    fn new(
        mut versions: Vec<Version<'a>>,
        events: impl Iterator<Item = Row<'a>>,
        truncates: &'a [Row<'a>],
    ) -> Self {
        versions.sort_by_key(|version| version.start);
        let bounds = versions
            .iter()
            .flat_map(|of| [of.start].into_iter().chain(of.end));
        let turns = bounds.chain(events).sorted().collect();
        Self {
            versions,
            turns,
            truncates,
        }
    }

    /// Works out the changes that the fresh events of the key make, and the row before each.
    fn add(
        &self,
        events: &'a Events,
        own: &[usize],
        before: &mut [Before],
        changes: &mut Vec<Change<'a>>,
    ) {
        // The last version that one of these events made, if it lasts until the next of them.
        let mut open = None;
        for (place, &event) in own.iter().enumerate() {
            let at = events.sequences.row(event);
            let started = self.versions.partition_point(|version| version.start <= at);
            let old = self.versions[..started].last();
            // A version that was loaded otherwise stands for this event.
            if old.is_some_and(|version| version.start == at) {
                open = None;
                continue;
            }
            let previous = own[..place].last().map(|&of| events.sequences.row(of));
            let holds =
                |of: &&Version<'a>| of.end.is_none_or(|end| at < end) && previous <= Some(of.start);
            before[event] = match (open.take(), old.filter(holds)) {
                (Some(earlier), _) => Before::Event(earlier),
                (None, Some(version)) => {
                    changes.push(Change {
                        event,
                        is_new: false,
                        start: version.start,
                        end: Some(at),
                    });
                    Before::Found(version.row)
                }
                (None, None) => Before::Nothing,
            };
            if events.kinds[event] == Kind::Upsert {
                let after = |turns: &[Row<'a>]| {
                    turns
                        .get(turns.partition_point(|&turn| turn <= at))
                        .copied()
                };
                let turn = after(&self.turns)
                    .into_iter()
                    .chain(after(self.truncates))
                    .min();
                let next = own.get(place + 1).map(|&of| events.sequences.row(of));
                open = next
                    .filter(|&next| turn.is_none_or(|turn| next < turn))
                    .map(|_| event);
                changes.push(Change {
                    event,
                    is_new: true,
                    start: at,
                    end: turn.into_iter().chain(next).min(),
                });
            }
        }
    }
}
