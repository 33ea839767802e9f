//! APPLY CHANGES: turns change events into writes to a table, and to its sequence table.
//!
//! The sequence table remembers what each key has had, so the result depends neither on the order of
//! the events, nor on their batches, nor on repeats. That is also how a large source stays within
//! memory: it is sorted by sequence, and applied in parts.
//!
//! - [`Events`] are one such part, each with a [`fingerprint`] of its values.
//! - [`Sequences`] is the sequence table, and [`fresh`] picks the events that it does not know yet.
//! - [`latest`] keeps the last row of each key (SCD type 1), and [`history`] all its versions (type 2).
//! - [`gaps`] fills in the values that an event leaves as they were.
//! - [`Memory`] takes keys out of the sequence table, for an erasure.
//! - [`Keyed`] looks rows up and changes them, with the plans of a MERGE.

mod events;
mod fingerprint;
mod forget;
mod fresh;
mod gaps;
mod history;
mod keyed;
mod latest;
mod order;
mod sequences;

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::Fields;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use self::events::{Events, Parts};
use self::fresh::Fresh;
use self::keyed::Keyed;
use self::sequences::Sequences;
use crate::placement::Workers;
use crate::scan::provider::IcebergTable;
use crate::syntax::operation::Operation;
use crate::{Result, WriteReport};

pub(crate) use self::events::Kind;
pub(crate) use self::forget::Memory;
pub(crate) use self::order::{period_parts, period_type, sequence_field};

/// The columns of a type 2 table that say from which sequence on a version held, and until which.
pub(crate) const PERIOD: [&str; 2] = ["__START_AT", "__END_AT"];

/// An APPLY CHANGES, with its names resolved. A column of the target is named by its place.
#[derive(Debug)]
pub(crate) struct Apply {
    pub(crate) target: IcebergTable,
    /// Its columns are the [`Kind`], those of the sequence, and one for each of `columns`.
    pub(crate) events: LogicalPlan,
    /// The parts of the sequence, the most significant first.
    pub(crate) sequence: Fields,
    /// The columns that an event has values for, ascending.
    pub(crate) columns: Vec<usize>,
    /// Those of them that are the key.
    pub(crate) key: Vec<usize>,
    /// The columns of [`PERIOD`], in type 2.
    pub(crate) period: Option<[usize; 2]>,
    /// Whether a NULL leaves a value as it was.
    pub(crate) ignores_nulls: bool,
    /// Whether a delete and an upsert with one sequence are a change of key, as Debezium tells it.
    pub(crate) has_key_changes: bool,
}

/// Arrays by the place of their column in a table.
type Values = BTreeMap<usize, datafusion::arrow::array::ArrayRef>;

/// The report of an APPLY CHANGES that had nothing to do.
pub(crate) fn no_events() -> WriteReport {
    WriteReport {
        verb: Operation::Apply.verb(),
        ..WriteReport::default()
    }
}

impl Apply {
    /// Stages all its changes in the target's transaction.
    pub(crate) async fn run(&self, state: &SessionState) -> Result<WriteReport> {
        let mut parts = Parts::of(self, state).await?;
        // The events are here, and each part is small.
        let mut state = state.clone();
        Workers::take_from(&mut state);
        let Some(mut events) = parts.next().await? else {
            return Ok(no_events());
        };
        let mut target = Keyed::new(self.target.clone(), self.key.clone(), &state);
        let mut sequences = Sequences::open(self, &state).await?;
        let (mut all, mut applied) = (0, 0);
        loop {
            all += events.len();
            applied += Box::pin(self.apply(&events, &mut target, &mut sequences)).await?;
            match parts.next().await? {
                Some(next) => events = next,
                None => break,
            }
        }
        if applied > 0 {
            sequences.finish(&target.table).await?;
        }
        Ok(WriteReport {
            table: Some(self.target.version.table().name().to_string()),
            events_skipped: (all - applied) as u64,
            ..target.report
        })
    }

    /// Returns the number of events that were not known yet.
    async fn apply(
        &self,
        events: &Events,
        target: &mut Keyed<'_>,
        sequences: &mut Sequences<'_>,
    ) -> Result<usize> {
        let known = sequences.recall(events).await?;
        let fresh = Fresh::pick(self, events, &known)?;
        if fresh.len() == 0 {
            return Ok(0);
        }
        let handover = match self.period {
            None => latest::apply(self, events, &fresh, &known, target, sequences).await?,
            Some(period) => history::apply(self, period, events, &fresh, &known, target).await?,
        };
        (sequences.remember(events, &fresh, &known, handover)).await?;
        Ok(fresh.len())
    }
}
