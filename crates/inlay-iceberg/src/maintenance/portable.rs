//! A group on its way to another machine, and its new files on their way back.

use std::sync::Arc;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::Group;
use crate::change::bitmap;
use crate::{CompactedGroup, LiveFile, Table};

/// A [`Group`] without its table.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortableGroup {
    sort_order_id: Option<i32>,
    files: Vec<Arc<LiveFile>>,
}

/// A [`CompactedGroup`] without the old files, which its group has.
#[derive(Debug, Serialize, Deserialize)]
pub struct PortableCompactedGroup {
    inputs: Vec<Rows>,
    /// The new files.
    pub outputs: Vec<Arc<LiveFile>>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Rows(#[serde(with = "bitmap")] RoaringTreemap);

impl PortableGroup {
    /// Describes a group.
    pub fn new(group: &Group) -> Self {
        Self {
            sort_order_id: group.sort_order_id,
            files: group.files.clone(),
        }
    }

    /// `table` is that of [`Group::table`].
    pub fn open(self, table: Table) -> Group {
        Group::new(table, self.sort_order_id, self.files)
    }
}

impl PortableCompactedGroup {
    /// Describes the new files of a group.
    pub fn new(rewritten: CompactedGroup) -> Self {
        let inputs = rewritten.inputs.into_iter().map(|(_, rows)| Rows(rows));
        Self {
            inputs: inputs.collect(),
            outputs: rewritten.outputs,
        }
    }

    /// `group` is the one that was sent.
    pub fn open(self, group: &Group) -> CompactedGroup {
        let rows = self.inputs.into_iter().map(|rows| rows.0);
        CompactedGroup {
            inputs: group.files.iter().cloned().zip(rows).collect(),
            outputs: self.outputs,
        }
    }
}
