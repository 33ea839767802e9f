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
pub(super) mod key;
pub(super) mod layer;
mod lookup;
mod merge;
mod moves;
mod run;
mod sort;
mod stack;
mod upkeep;
mod verify;

use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};

use self::key::Key;
use crate::table::INDEX_PREFIX;
use crate::{Error, Result, Table};

pub(crate) use self::files::{data_files_of, files_of};
pub use self::lookup::{Found, IndexStatus};

pub(crate) use self::upkeep::Upkeep;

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
    /// The value of the table property that defines an index on these columns.
    pub(crate) fn definition(field_ids: Vec<i32>) -> Result<String> {
        let version = VERSION;
        serde_json::to_string(&Property { version, field_ids }).map_err(Error::internal)
    }

    pub(crate) fn fits(&self, table: &Table) -> bool {
        Key::new(&self.field_ids, table.metadata.current_schema()).is_ok()
    }

    pub(crate) fn removal(&self) -> TableUpdate {
        TableUpdate::RemoveProperties {
            removals: vec![format!("{INDEX_PREFIX}{}", self.name)],
        }
    }
}

impl Table {
    /// Its indexes, by name. One of a later version is left alone, as other engines leave ours.
    pub fn indexes(&self) -> Vec<Index> {
        let defined = self.metadata.properties().iter().filter_map(|(key, text)| {
            let name = key.strip_prefix(INDEX_PREFIX)?.to_owned();
            let Property { version, field_ids } = serde_json::from_str(text).ok()?;
            (version == VERSION).then_some(Index { name, field_ids })
        });
        let mut indexes: Vec<_> = defined.collect();
        indexes.sort_by(|a, b| a.name.cmp(&b.name));
        indexes
    }
}
