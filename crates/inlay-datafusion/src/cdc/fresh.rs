//! Picks the events that are neither repeats, nor overtaken by later ones.

use datafusion::common::exec_err;
use itertools::Itertools;

use super::Apply;
use super::events::{Events, Kind};
use super::fingerprint::differ;
use super::sequences::Known;
use crate::Result;

/// The events that are still to be applied.
pub(super) struct Fresh {
    /// The upserts and deletes, in the order of [`Events::by_key`].
    pub(super) by_key: Vec<usize>,
    /// In the order of their sequences. In type 1 only the last one counts.
    pub(super) truncates: Vec<usize>,
}

impl Fresh {
    pub(super) fn pick(apply: &Apply, events: &Events, known: &Known) -> Result<Self> {
        let (sequence, keeps_history) = (|of| events.sequences.row(of), apply.period.is_some());
        let mut truncates: Vec<_> = (0..events.len())
            .filter(|&event| events.kinds[event] == Kind::Truncate)
            .dedup_by(|&a, &b| sequence(a) == sequence(b))
            .filter(|&event| !known.truncates().contains(&sequence(event)))
            .collect();
        let last_truncate = (truncates
            .iter()
            .map(|&of| sequence(of))
            .chain(known.truncates()))
        .max();
        truncates.retain(|&event| keeps_history || Some(sequence(event)) == last_truncate);

        let (all, mut by_key) = (events.by_key(), Vec::new());
        let what = |event: usize| (events.kinds[event], events.fingerprints[event]);
        for own in all.chunk_by(|&a, &b| events.have_one_key(a, b)) {
            let remembered = known.of_key(events.keys.row(own[0]));
            let latest = (remembered.clone().map(|old| old.sequence).max()).max(last_truncate);
            for (place, &event) in own.iter().enumerate() {
                let before = own[..place]
                    .last()
                    .filter(|&&of| sequence(of) == sequence(event));
                let twin = before.map(|&twin| what(twin)).or_else(|| {
                    let twin = remembered
                        .clone()
                        .find(|old| old.sequence == sequence(event));
                    twin.map(|old| (old.kind, old.fingerprint))
                });
                match twin {
                    Some((kind, fingerprint))
                        if kind != events.kinds[event]
                            || differ(fingerprint, events.fingerprints[event]) =>
                    {
                        return exec_err!(
                            "two different events have {}; SEQUENCE BY must tell the events of a key apart",
                            events.name(apply, event)?
                        );
                    }
                    None if keeps_history || Some(sequence(event)) >= latest => by_key.push(event),
                    Some(_) | None => {}
                }
            }
        }
        Ok(Self { by_key, truncates })
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len() + self.truncates.len()
    }

    /// The upserts and deletes of each key.
    pub(super) fn groups<'a>(&'a self, events: &'a Events) -> impl Iterator<Item = &'a [usize]> {
        self.by_key.chunk_by(|&a, &b| events.have_one_key(a, b))
    }

    /// The last upsert or delete of each key.
    pub(super) fn last_of_each(&self, events: &Events) -> Vec<usize> {
        (self.groups(events).filter_map(|own| own.last().copied())).collect()
    }
}
