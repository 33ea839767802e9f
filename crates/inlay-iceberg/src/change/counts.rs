use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// How many rows some statements inserted, updated and deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowCounts {
    /// The new rows.
    pub inserted: u64,
    /// The rows that got other values, be it in another partition.
    pub updated: u64,
    /// The rows that are gone.
    pub deleted: u64,
}

impl AddAssign for RowCounts {
    fn add_assign(&mut self, more: Self) {
        self.inserted += more.inserted;
        self.updated += more.updated;
        self.deleted += more.deleted;
    }
}
