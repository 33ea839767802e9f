//! The row index: from a key to the files and positions of its rows. `docs/index.md` has the format.
//!
//! An [`Index`] is defined by a table property. Its state is a [`stack`] of [`layer`]s, named from
//! a snapshot's summary. Each commit adds one in [`upkeep`], and some [`merge`] those below. A layer
//! holds [`run`]s of hashed [`key`]s, which [`build`] makes with [`sort`], and the [`moves`] of
//! spliced files. [`lookup`] reads it all, [`blocks`] checks what it reads, and [`verify`] the rest.
//! Clean-up keeps its [`files`].
//!
//! Everything in a layer is a fact about files, and files never change. So any state is true of
//! any snapshot, and only covers more or fewer of its files.

mod blocks;
mod build;
mod files;
mod key;
mod layer;
mod lookup;
mod merge;
mod moves;
mod run;
mod sort;
mod stack;
mod upkeep;
mod verify;

use std::collections::HashSet;

use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};

pub(crate) use self::files::files_of;
use self::key::Key;
pub use self::lookup::{Found, IndexStatus};
pub(crate) use self::moves::{Origin, bitmap};
pub(crate) use self::upkeep::Upkeep;
use crate::catalog::Name;
use crate::{Error, FileChanges, Isolation, Result, Table, Transaction};

/// Begins the property that defines an index, and the entry of a summary that names its state.
const PREFIX: &str = "inlay.index.";

/// The version of definitions and layers.
const VERSION: u32 = 1;

/// The definition of a row index.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// Its name, which is unique within its table.
    pub name: String,
    /// The top-level columns of its key.
    pub field_ids: Vec<i32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Property {
    version: u32,
    field_ids: Vec<i32>,
}

impl Index {
    /// Whether a table property is the definition of an index.
    pub fn is_property(key: &str) -> bool {
        key.starts_with(PREFIX)
    }

    pub(crate) fn fits(&self, table: &Table) -> bool {
        Key::new(&self.field_ids, table.metadata.current_schema()).is_ok()
    }

    pub(crate) fn removal(&self) -> TableUpdate {
        TableUpdate::RemoveProperties {
            removals: vec![format!("{PREFIX}{}", self.name)],
        }
    }
}

impl Table {
    /// Its indexes, by name. One of a later version is left alone, as other engines leave ours.
    pub fn indexes(&self) -> Vec<Index> {
        let defined = self.metadata.properties().iter().filter_map(|(key, text)| {
            let name = key.strip_prefix(PREFIX)?.to_owned();
            let Property { version, field_ids } = serde_json::from_str(text).ok()?;
            (version == VERSION).then_some(Index { name, field_ids })
        });
        let mut indexes: Vec<_> = defined.collect();
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        indexes
    }
}

impl Transaction {
    /// Defines an index. The commit builds it from the files of the main branch.
    pub async fn create_index(&self, table: &Name, name: &str, field_ids: Vec<i32>) -> Result<()> {
        let old = self.table(table).await?;
        let key = Key::new(&field_ids, old.metadata.current_schema())?;
        let invalid = |cause| Err(Error::Invalid(cause));
        let (property, columns) = (
            format!("{PREFIX}{name}"),
            HashSet::<_>::from_iter(&field_ids),
        );
        if name.is_empty() {
            return invalid("an index needs a name".into());
        }
        if old.metadata.properties().contains_key(&property) {
            return invalid(format!("{table} already has an index {name}"));
        }
        if columns.len() < field_ids.len() {
            return invalid("an index cannot name a column twice".into());
        }
        let is_twin = |other: &Index| HashSet::from_iter(&other.field_ids) == columns;
        if let Some(Index { name, .. }) = old.indexes().into_iter().find(is_twin) {
            return invalid(format!(
                "the index {name} of {table} already has these columns"
            ));
        }

        let definition = Property {
            version: VERSION,
            field_ids,
        };
        let text = serde_json::to_string(&definition).map_err(|e| Error::Internal(e.into()))?;
        let updates = [(property, text)].into();
        let new = self.update_table(table, vec![TableUpdate::SetProperties { updates }], false);
        let version = new.await?.current();
        let changes = FileChanges {
            reindexed: [key.state_name()].into(),
            ..FileChanges::default()
        };
        self.change_files(&version, changes, Isolation::Snapshot)
            .await
    }

    /// Removes the definition of an index. Its files stay with the snapshots that name them.
    pub async fn drop_index(&self, table: &Name, index: &Index) -> Result<()> {
        self.update_table(table, vec![index.removal()], false)
            .await
            .map(drop)
    }
}
