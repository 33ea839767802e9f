//! The events of a statement, in the order of their sequences, in parts that fit in memory.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::Int32Type;
use datafusion::arrow::row::Rows;
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use itertools::Itertools;

use super::fingerprint::fingerprints;
use super::order::Codec;
use super::{Apply, Values};
use crate::Result;
use crate::memory::streams::Batches;
use crate::memory::{Part, for_sorting, in_small_batches, memory_size};
use crate::write::keys::{key_text, value_text};

/// The size of a part if there is no memory limit. Each part takes a pass over the keys of the target.
const PART_BYTES: usize = 256 << 20;

/// What is kept for each event beside its values.
const BYTES_PER_EVENT: usize = 128;

/// What an event does. Those of one sequence are applied in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Truncate,
    Delete,
    Upsert,
}

/// Some events, in the order of their sequences. Each is named by its number in here.
pub(super) struct Events {
    pub(super) kinds: Vec<Kind>,
    /// Of a delete only the key counts, and of a truncate nothing.
    pub(super) values: Values,
    pub(super) keys: Rows,
    pub(super) sequences: Rows,
    /// Equal for events that have the same values. That of a delete is 0.
    pub(super) fingerprints: Vec<i64>,
    /// Keys and sequences from elsewhere compare with these if they pass through the same codecs.
    pub(super) key_codec: Codec,
    pub(super) sequence_codec: Codec,
}

/// The events that are still to come.
pub(super) struct Parts<'a> {
    apply: &'a Apply,
    batches: Batches,
    bytes: usize,
}

impl<'a> Parts<'a> {
    pub(super) async fn of(apply: &'a Apply, state: &SessionState) -> Result<Self> {
        let columns = apply.events.schema().columns();
        let order = (1..=apply.sequence.len()).chain([0]);
        let order = order.map(|place| Expr::Column(columns[place].clone()).sort(true, true));
        let sorted = LogicalPlanBuilder::from(apply.events.clone()).sort(order)?;
        let plan = state.create_physical_plan(&sorted.build()?).await?;
        let context = state.task_ctx();
        let batches = execute_stream(plan, for_sorting(Part::Events, Arc::clone(&context)))?;
        Ok(Self {
            apply,
            batches: in_small_batches(batches, Part::Events, &context),
            bytes: Part::Events
                .share(&context)
                .unwrap_or(PART_BYTES)
                .min(PART_BYTES),
        })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Events>> {
        let (mut batches, mut bytes) = (Vec::new(), 0);
        while bytes < self.bytes.max(1)
            && let Some(batch) = self.batches.try_next().await?
        {
            bytes += memory_size(&batch) + BYTES_PER_EVENT * batch.num_rows();
            batches.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        }
        let Some(first) = batches.first() else {
            return Ok(None);
        };
        Events::new(self.apply, &concat_batches(first.schema_ref(), &batches)?).map(Some)
    }
}

impl Events {
    fn new(apply: &Apply, batch: &RecordBatch) -> Result<Self> {
        let (sequence, values) = batch.columns()[1..].split_at(apply.sequence.len());
        let kinds = batch.column(0).as_primitive::<Int32Type>().values().iter();
        let kinds = kinds.map(|&number| {
            let mut all = [Kind::Truncate, Kind::Delete, Kind::Upsert].into_iter();
            (all.find(|kind| *kind as i32 == number))
                .ok_or_else(|| internal_datafusion_err!("there is no kind of event {number}"))
        });
        let kinds: Vec<_> = kinds.try_collect()?;
        let values = Values::from_iter(apply.columns.iter().copied().zip(values.to_vec()));
        let key = Vec::from_iter(apply.key.iter().map(|column| values[column].clone()));

        let schema = apply.target.version.schema();
        let columns = schema.as_struct().fields();
        let by_id = values.iter().map(|(&place, of)| (columns[place].id, of));
        let mut fingerprints =
            fingerprints(schema.schema_id(), &Vec::from_iter(by_id), kinds.len())?;
        for (fingerprint, kind) in fingerprints.iter_mut().zip(&kinds) {
            *fingerprint *= i64::from(*kind == Kind::Upsert);
        }
        let key_codec = Codec::new(apply.key.iter().map(|&at| apply.target.columns.field(at)))?;
        let sequence_codec = Codec::new(apply.sequence.iter().map(|part| &**part))?;
        let events = Self {
            keys: key_codec.rows(&key)?,
            sequences: sequence_codec.rows(sequence)?,
            kinds,
            values,
            fingerprints,
            key_codec,
            sequence_codec,
        };
        let has_null = |columns: &[ArrayRef], event| columns.iter().any(|of| of.is_null(event));
        for (event, kind) in events.kinds.iter().enumerate() {
            let lacks = match *kind != Kind::Truncate && has_null(&key, event) {
                true => "key",
                false if has_null(sequence, event) => "sequence",
                false => continue,
            };
            let name = events.name(apply, event)?;
            return exec_err!("an event has a NULL in its {lacks}: the one with {name}");
        }
        Ok(events)
    }

    pub(super) fn len(&self) -> usize {
        self.kinds.len()
    }

    /// The key and the sequence of an event, for an error.
    pub(super) fn name(&self, apply: &Apply, event: usize) -> Result<String> {
        let fields = apply.target.columns.project(&apply.key)?.fields;
        let key = key_text(&fields, &self.key_codec.columns([self.keys.row(event)])?, 0)?;
        let parts = self.sequence_codec.columns([self.sequences.row(event)])?;
        let parts = (apply.sequence.iter().zip(&parts)).map(|(of, part)| value_text(of, part, 0));
        let sequence = parts.process_results(|mut parts| parts.join(", "))?;
        Ok(format!("{key} and the sequence {sequence}"))
    }

    /// The columns of the keys of some events.
    pub(super) fn keys_of(&self, events: impl IntoIterator<Item = usize>) -> Result<Vec<ArrayRef>> {
        (self.key_codec).columns(events.into_iter().map(|event| self.keys.row(event)))
    }

    /// The events of each key, in the order of the keys, and within a key in that of their sequences.
    pub(super) fn by_key(&self) -> Vec<usize> {
        let mut order =
            Vec::from_iter((0..self.len()).filter(|&of| self.kinds[of] != Kind::Truncate));
        order.sort_by_key(|&event| self.keys.row(event));
        order
    }

    pub(super) fn have_one_key(&self, a: usize, b: usize) -> bool {
        self.keys.row(a) == self.keys.row(b)
    }
}
