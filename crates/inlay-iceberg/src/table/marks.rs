//! How a table is tied to its sequence table, which remembers the change events that were applied to it.
//!
//! A [`Link`] in the table's properties names the sequence table. Each batch of events puts one new
//! *mark* into the summaries of both tables' snapshots, and later snapshots inherit it. So whichever
//! engine moves a branch of the table, the mark at its head tells which snapshot of the sequence table goes with it.

use iceberg::TableUpdate;
use iceberg::spec::SnapshotRef;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::properties::{MARK, SEQUENCE_TABLE, SEQUENCES_OF};
use super::{MAIN, Table};
use crate::Result;
use crate::catalog::Name;
use crate::error::invalid;

/// The mark of a snapshot for which nothing is remembered.
pub(crate) const NO_MARK: &str = "none";

const VERSION: u32 = 1;

/// The value of the property `inlay.sequence-table`, as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Link {
    version: u32,
    /// The UUID of the table. A table that got the property by a copy has no part in the link.
    table: String,
    namespace: String,
    name: String,
    /// When the link was made, in milliseconds. Its marks begin with this, unlike those of an earlier link.
    since: i64,
}

impl Link {
    pub(crate) fn new(table: &Table) -> Self {
        let times = table.metadata.snapshots().map(|one| one.timestamp_ms());
        Self {
            version: VERSION,
            table: table.metadata.uuid().to_string(),
            namespace: String::new(),
            name: String::new(),
            since: times.fold(chrono::Utc::now().timestamp_millis(), i64::max),
        }
        .beside(&table.name)
    }

    /// The same link, to a sequence table that is named after this table.
    pub(crate) fn beside(self, table: &Name) -> Self {
        let tail = self.table.get(28..).unwrap_or_default();
        Self {
            namespace: table.namespace.clone(),
            name: format!("{}__sequences_{tail}", table.name),
            ..self
        }
    }

    pub(crate) fn name(&self) -> Name {
        Name::new(&self.namespace, &self.name)
    }

    pub(crate) fn new_mark(&self) -> String {
        format!("{}-{}", self.since, Uuid::new_v4().simple())
    }

    pub(crate) fn owns(&self, mark: &str) -> bool {
        mark.starts_with(&format!("{}-", self.since))
    }
}

pub(crate) fn set_property(key: &str, value: String) -> TableUpdate {
    let updates = [(key.to_owned(), value)].into();
    TableUpdate::SetProperties { updates }
}

pub(crate) fn mark_of(snapshot: &SnapshotRef) -> Option<&String> {
    snapshot.summary().additional_properties.get(MARK)
}

impl Table {
    /// The link to its sequence table, if change events were ever applied to it.
    pub(crate) fn link(&self) -> Result<Option<Link>> {
        let Some(text) = self.property(SEQUENCE_TABLE) else {
            return Ok(None);
        };
        match serde_json::from_str::<Link>(text) {
            Ok(link) if link.version == VERSION => {
                Ok(Some(link).filter(|link| link.table == self.metadata.uuid().to_string()))
            }
            _ => Err(invalid!(
                "the property {SEQUENCE_TABLE} of {} is damaged, or from a later version of Inlay",
                self.name
            )),
        }
    }

    /// Whether it remembers the change events of another table.
    pub fn is_sequence_table(&self) -> bool {
        self.property(SEQUENCES_OF).is_some()
    }

    /// The mark of a snapshot. One that another engine made has that of its nearest ancestor with a mark.
    ///
    /// `None` if those are expired, so that it cannot be told.
    pub(crate) fn mark_at(&self, snapshot_id: Option<i64>) -> Option<&str> {
        let link = self.link().ok().flatten();
        if link.is_none() && !self.is_sequence_table() {
            return Some(NO_MARK);
        }
        let ancestors = || self.ancestors(snapshot_id);
        if let Some(mark) = ancestors().find_map(mark_of) {
            return Some(mark);
        }
        // A snapshot without a parent need not be the first: PyIceberg's expiry clears that field.
        let is_from_before =
            |oldest: &SnapshotRef| link.is_some_and(|link| oldest.timestamp_ms() <= link.since);
        (ancestors().last().is_none_or(is_from_before)).then_some(NO_MARK)
    }

    /// The mark at the head of a branch. That of the main branch is also kept as a property, which no expiry removes.
    pub(crate) fn mark_on(&self, branch: &str) -> Option<&str> {
        let kept = self.property(MARK).filter(|_| branch == MAIN);
        (self.mark_at(self.refs.get(branch).map(|head| head.snapshot_id)))
            .or(kept.map(String::as_str))
    }

    /// The update, if one is needed, that has the property repeat the mark of the main branch at this snapshot.
    pub(crate) fn keep_mark_of(&self, snapshot_id: Option<i64>) -> Option<TableUpdate> {
        let (kept, mark) = (self.property(MARK)?, self.mark_at(snapshot_id)?);
        (kept != mark).then(|| set_property(MARK, mark.into()))
    }

    /// The latest snapshot that has a mark.
    pub(crate) fn snapshot_marked(&self, mark: &str) -> Option<&SnapshotRef> {
        let all = self.metadata.snapshots();
        all.filter(|one| mark_of(one).is_some_and(|own| own == mark))
            .max_by_key(|one| one.sequence_number())
    }
}
