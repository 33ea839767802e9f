//! The sequence table of a target, which remembers its events.
//!
//! It has a row for the last event of each key, or in type 2 for every event. Rows without a key are
//! truncates and [`Handover`]s. `docs/apply-changes.md` has its columns.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BinaryArray, Int64Array, StringViewArray, TimestampMicrosecondArray,
    UInt64Array,
};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::{DataType, Field, Fields, Int64Type, TimeUnit};
use datafusion::arrow::row::{Row, Rows};
use datafusion::common::{ScalarValue, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use inlay_iceberg::types::{UTC, can_promote, primitive_type};
use inlay_iceberg::{Alteration, ColumnChange, SequenceTable, TableDefinition};
use itertools::Itertools;

use super::events::{Events, Kind};
use super::fresh::Fresh;
use super::gaps::Handover;
use super::keyed::{Keyed, Source, clause};
use super::order::Codec;
use super::{Apply, Values};
use crate::Result;
use crate::error::Lift;
use crate::scan::provider::IcebergTable;
use crate::semantics::types::{optional, sql_type};
use crate::syntax::ast::When;
use crate::write::lower::Action;

/// The values of the column `event`.
const UPSERT: &str = "upsert";
const DELETE: &str = "delete";
const TRUNCATE: &str = "truncate";
pub(super) const HANDOVER: &str = "handover";

/// How far after `event` the other columns are.
const FINGERPRINT: usize = 1;
const DELETED_AT: usize = 2;
const HANDED_OVER: usize = 3;

/// From this many keys on it gets an index, if the target has one. A scan of fewer is quicker than its upkeep.
const INDEX_FROM_ROWS: u64 = 1 << 20;

const PROPERTIES: [(&str, &str); 4] = [
    ("format-version", "2"),
    ("inlay.rewrite", "auto"),
    // Its snapshots go with those of the target, and no other engine's routine expiry should take them.
    ("history.expire.max-snapshot-age-ms", "3155760000000"),
    ("write.metadata.delete-after-commit.enabled", "true"),
];

pub(super) struct Sequences<'a> {
    apply: &'a Apply,
    stored: SequenceTable,
    rows: Keyed<'a>,
    /// The place of the column `event`. The key and the sequence come before it.
    event: usize,
}

/// What the sequence table knows of the keys of some events, and of truncates and handovers.
pub(super) struct Known {
    /// The numbers of the rows of `keyed`, by the bytes of their key.
    by_key: HashMap<Box<[u8]>, Vec<usize>>,
    keyed: Recalled,
    keyless: Recalled,
}

/// Some rows of the sequence table.
struct Recalled {
    sequences: Rows,
    events: ArrayRef,
    /// The fingerprints of rows with a key, and the values of handovers.
    details: ArrayRef,
}

/// An event that was applied earlier.
pub(super) struct Remembered<'a> {
    pub(super) sequence: Row<'a>,
    pub(super) kind: Kind,
    pub(super) fingerprint: i64,
}

impl Known {
    pub(super) fn of_key(
        &self,
        key: Row<'_>,
    ) -> impl Iterator<Item = Remembered<'_>> + Clone + use<'_> {
        let rows = self.by_key.get(key.as_ref()).into_iter().flatten();
        rows.map(|&row| Remembered {
            sequence: self.keyed.sequences.row(row),
            kind: match self.keyed.events.as_string_view().value(row) {
                DELETE => Kind::Delete,
                _ => Kind::Upsert,
            },
            fingerprint: self.keyed.details.as_primitive::<Int64Type>().value(row),
        })
    }

    pub(super) fn truncates(&self) -> impl Iterator<Item = Row<'_>> {
        (self.keyless(TRUNCATE)).map(|row| self.keyless.sequences.row(row))
    }

    /// Each with its sequence.
    pub(super) fn handovers(&self) -> impl Iterator<Item = (Row<'_>, &[u8])> {
        let (sequences, values) = (
            &self.keyless.sequences,
            self.keyless.details.as_binary::<i32>(),
        );
        (self.keyless(HANDOVER)).map(|row| (sequences.row(row), values.value(row)))
    }

    fn keyless(&self, event: &str) -> impl Iterator<Item = usize> {
        let events = self.keyless.events.as_string_view().iter();
        events.positions(move |own| own == Some(event))
    }
}

impl<'a> Sequences<'a> {
    /// Opens that of the target's branch, or stages a new one.
    pub(super) async fn open(apply: &'a Apply, state: &'a SessionState) -> Result<Self> {
        let (target, columns) = (&apply.target, columns(apply));
        let mut definition = TableDefinition {
            columns: columns.clone(),
            properties: HashMap::from(PROPERTIES.map(|(key, value)| (key.into(), value.into()))),
            ..TableDefinition::default()
        };
        if target
            .version
            .table()
            .settings()
            .lift()?
            .erases_removed_values()
        {
            (definition.properties).insert("inlay.erase-removed-values".into(), "true".into());
        }
        let stored = (target.transaction).sequence_table(&target.version, definition);
        let stored = Box::pin(stored).await.lift()?;
        let table = stored.transaction.table(&stored.name).await.lift()?;
        let table = IcebergTable::new(table.current(), stored.transaction.clone())?;
        let mut sequences = Self {
            apply,
            stored,
            rows: Keyed::new(table, (0..apply.key.len()).collect(), state),
            event: apply.key.len() + apply.sequence.len(),
        };
        sequences.fit(&columns).await.map(|()| sequences)
    }

    /// Checks that earlier statements had the same key and sequence, and widens a column as the target did.
    async fn fit(&mut self, wanted: &Fields) -> Result<()> {
        let (table, target) = (
            self.rows.table.clone(),
            self.apply.target.version.table().name(),
        );
        let found = table.columns.fields();
        if !(found.iter().map(|of| of.name())).eq(wanted.iter().map(|of| of.name())) {
            return plan_err!(
                "{target} has had events with other KEYS, another number of columns in SEQUENCE BY, or another SCD TYPE; \
                 TRUNCATE or replace it to start again"
            );
        }
        let ids = table.version.schema().as_struct().fields().iter();
        for ((found, wanted), column) in found.iter().zip(wanted).zip(ids) {
            match [found, wanted].map(|of| primitive_type(of.data_type())) {
                [from, to] if from == to => {}
                [Some(from), Some(to)] if can_promote(&from, &to) => {
                    let change =
                        Alteration::Column(ColumnChange::Widen(column.id, optional(wanted)));
                    (self
                        .stored
                        .transaction
                        .alter(&self.stored.name, change)
                        .await)
                        .lift()?;
                }
                _ => {
                    let (old, new) = (sql_type(found), sql_type(wanted));
                    return plan_err!(
                        "{target} has had events whose sequence was {old}, but that of these is {new}; cast it in SEQUENCE BY"
                    );
                }
            }
        }
        self.rows.reload().await
    }

    pub(super) async fn recall(&self, events: &Events) -> Result<Known> {
        let (key, event) = (&self.rows.key, self.event);
        let distinct = events.by_key().into_iter();
        let keys = events.keys_of(distinct.dedup_by(|&a, &b| events.have_one_key(a, b)))?;
        let (of_keyed, of_keyless) = (
            Vec::from_iter(0..=event + FINGERPRINT),
            Vec::from_iter((key.len()..=event).chain([event + HANDED_OVER])),
        );
        let has_no_key = self.rows.target()?.column(0).is_null();
        let (keyed, keyless) = futures::try_join!(
            self.rows.find(keys, &of_keyed),
            self.rows.read(None, has_no_key, &of_keyless)
        )?;
        let keys = Vec::from_iter(key.iter().map(|place| keyed[place].clone()));
        let mut by_key = HashMap::<_, Vec<_>>::new();
        for (row, key) in events.key_codec.rows(&keys)?.iter().enumerate() {
            by_key.entry(key.as_ref().into()).or_default().push(row);
        }
        let recalled = |values: Values, details| {
            let sequence = Vec::from_iter(values.range(key.len()..event).map(|(_, of)| of.clone()));
            Result::<_>::Ok(Recalled {
                sequences: events.sequence_codec.rows(&sequence)?,
                events: values[&event].clone(),
                details: values[&details].clone(),
            })
        };
        Ok(Known {
            by_key,
            keyed: recalled(keyed, event + FINGERPRINT)?,
            keyless: recalled(keyless, event + HANDED_OVER)?,
        })
    }

    /// Forgets all events before a truncate, and returns the keys of the others unless there are none.
    pub(super) async fn forget_before(
        &mut self,
        truncate: Row<'_>,
        codec: &Codec,
    ) -> Result<Option<Source>> {
        (self
            .rows
            .delete(codec.is_before(self.sequence()?, truncate, false)?))
        .await?;
        let table = self.rows.table.clone();
        if table.version.files(None).await.lift()?.files.is_empty() {
            return Ok(None);
        }
        let plan = LogicalPlanBuilder::scan("later", provider_as_source(Arc::new(table)), None)?;
        let key = Vec::from_iter(
            plan.schema()
                .columns()
                .into_iter()
                .take(self.rows.key.len())
                .map(Expr::Column),
        );
        Ok(Some(Source {
            columns: self.apply.key.iter().copied().zip(key.clone()).collect(),
            plan: plan.project(key)?.build()?,
        }))
    }

    pub(super) async fn remember(
        &mut self,
        events: &Events,
        fresh: &Fresh,
        known: &Known,
        handover: Option<Handover>,
    ) -> Result<()> {
        let last = fresh.by_key.iter().chain(&fresh.truncates).max();
        let last = last.map(|&event| events.sequences.row(event));
        if let Some(last) = last.filter(|&last| known.handovers().any(|(at, _)| at <= last)) {
            let is_past = (events.sequence_codec).is_before(self.sequence()?, last, true)?;
            self.rows.delete(self.is(HANDOVER)?.and(is_past)).await?;
        }

        let keyed = match self.apply.period {
            Some(_) => fresh.by_key.clone(),
            None => fresh.last_of_each(events),
        };
        let values = self.rows_for(events, &keyed, &fresh.truncates, handover)?;
        let is_known = |&event: &usize| known.of_key(events.keys.row(event)).next().is_some();
        if self.apply.period.is_some() || !keyed.iter().any(is_known) {
            return self.rows.insert(values).await;
        }
        let source = Source::new(&self.rows.table.columns, values)?;
        let clauses = vec![
            clause(When::Matched, None, Action::Update(source.columns.clone())),
            clause(
                When::NotMatched,
                None,
                Action::Insert(source.columns.clone()),
            ),
        ];
        self.rows.change(Some(source), lit(true), clauses).await
    }

    fn rows_for(
        &self,
        events: &Events,
        keyed: &[usize],
        truncates: &[usize],
        handover: Option<Handover>,
    ) -> Result<Values> {
        let name = |&event: &usize| match events.kinds[event] {
            Kind::Upsert => (event, UPSERT),
            Kind::Delete => (event, DELETE),
            Kind::Truncate => (event, TRUNCATE),
        };
        let handed = handover.iter().map(|of| (of.event, HANDOVER));
        let rows = Vec::from_iter(keyed.iter().chain(truncates).map(name).chain(handed));
        let with_key = rows
            .iter()
            .enumerate()
            .map(|(row, of)| (row < keyed.len()).then_some(of.0 as u64));
        let with_key = UInt64Array::from_iter(with_key);
        let key = self
            .apply
            .key
            .iter()
            .map(|place| Ok(take(&events.values[place], &with_key, None)?));
        let mut columns: Vec<_> = key.collect::<Result<_>>()?;
        columns.extend(
            (events.sequence_codec).columns(rows.iter().map(|of| events.sequences.row(of.0)))?,
        );

        let now = chrono::Utc::now().timestamp_micros();
        let deleted_at = rows.iter().map(|of| (of.1 == DELETE).then_some(now));
        let bytes = handover.as_ref().map(|of| &of.values);
        columns.extend([
            Arc::new(StringViewArray::from_iter_values(
                rows.iter().map(|of| of.1),
            )) as ArrayRef,
            Arc::new(Int64Array::from_iter_values(
                rows.iter().map(|of| events.fingerprints[of.0]),
            )),
            Arc::new(TimestampMicrosecondArray::from_iter(deleted_at).with_timezone(UTC)),
            Arc::new(BinaryArray::from_iter(
                rows.iter().map(|of| bytes.filter(|_| of.1 == HANDOVER)),
            )),
        ]);
        Ok(columns.into_iter().enumerate().collect())
    }

    /// Forgets the deleted keys whose time is up, and ties the two tables' next snapshots together.
    pub(super) async fn finish(mut self, target: &IcebergTable) -> Result<()> {
        let settings = target.version.table().settings().lift()?;
        if let Some(ms) = settings.tombstone_retention_ms {
            let micros = i64::try_from(ms).unwrap_or(i64::MAX).saturating_mul(1000);
            let since = chrono::Utc::now()
                .timestamp_micros()
                .saturating_sub(micros)
                .max(0);
            let since = lit(ScalarValue::TimestampMicrosecond(
                Some(since),
                Some(UTC.into()),
            ));
            let deleted_at = self.rows.target()?.column(self.event + DELETED_AT);
            self.rows.delete(deleted_at.lt(since)).await?;
        }
        let own = &self.rows.table.version;
        if !target.version.table().indexes().is_empty() && own.table().indexes().is_empty() {
            let files = own.files(None).await.lift()?.files;
            if files.iter().map(|file| file.rows()).sum::<u64>() >= INDEX_FROM_ROWS {
                let columns = own.schema().as_struct().fields();
                let ids = self.rows.key.iter().map(|&place| columns[place].id);
                let index = (self.stored.transaction).create_index(
                    &self.stored.name,
                    "keys",
                    ids.collect(),
                );
                index.await.lift()?;
            }
        }
        (target
            .transaction
            .mark_applied(&target.version, &self.stored)
            .await)
            .lift()
    }

    fn sequence(&self) -> Result<Vec<Expr>> {
        let target = self.rows.target()?;
        Ok((self.rows.key.len()..self.event)
            .map(|place| target.column(place))
            .collect())
    }

    fn is(&self, event: &str) -> Result<Expr> {
        let target = self.rows.target()?;
        Ok(target
            .column(0)
            .is_null()
            .and(target.column(self.event).eq(lit(event))))
    }
}

/// The names say what the table is for: they have the field ids of the key, which a rename keeps, and the SCD type.
fn columns(apply: &Apply) -> Fields {
    let ids = apply.target.version.schema().as_struct().fields();
    let key = apply.key.iter().map(|&place| {
        optional(apply.target.columns.field(place)).with_name(format!("key_{}", ids[place].id))
    });
    let noun = apply.period.map_or("sequence", |_| "start");
    let sequence = (1..).zip(&apply.sequence);
    let sequence =
        sequence.map(|(number, part)| optional(part).with_name(format!("{noun}_{number}")));
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
    let others = [
        ("event", DataType::Utf8View),
        ("fingerprint", DataType::Int64),
        ("deleted_at", instant),
        ("handed_over", DataType::Binary),
    ];
    let others = others.map(|(name, of_type)| Field::new(name, of_type, true));
    key.chain(sequence).chain(others).collect()
}
