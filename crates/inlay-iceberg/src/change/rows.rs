use std::collections::BTreeSet;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use super::bitmap;

/// What one splice, or several in a row, did to the rows of a file.
///
/// Rows are named by their positions in the old file. Those that stay keep their order, so the
/// new position of one is its old position less the number of deleted rows before it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RowMapping {
    /// The rows that the new file lacks. They include those that delete files had already removed.
    #[serde(with = "bitmap")]
    pub deleted: RoaringTreemap,
    /// The rows that stay and were assigned a value, be it the one that they had.
    #[serde(with = "bitmap")]
    pub assigned: RoaringTreemap,
    /// Those of the assigned rows in which a splice stored another value.
    #[serde(with = "bitmap")]
    pub changed: RoaringTreemap,
    /// The field ids of the leaf columns in which it did.
    pub changed_columns: BTreeSet<i32>,
}

impl RowMapping {
    /// This mapping and the next as one. `later` counts positions in the file that this one made.
    pub(crate) fn then(&self, later: &Self) -> Self {
        let before = |rows| positions_before(&self.deleted, rows);
        let deleted = before(&later.deleted) | &self.deleted;
        Self {
            assigned: (before(&later.assigned) | &self.assigned) - &deleted,
            changed: (before(&later.changed) | &self.changed) - &deleted,
            changed_columns: &self.changed_columns | &later.changed_columns,
            deleted,
        }
    }
}

/// The positions that `rows` had before the `deleted` ones were taken out from between them.
pub(crate) fn positions_before(deleted: &RoaringTreemap, rows: &RoaringTreemap) -> RoaringTreemap {
    if deleted.is_empty() {
        return rows.clone();
    }
    let (mut deleted, mut gone) = (deleted.iter().peekable(), 0);
    let old = |row| {
        while deleted.next_if(|&earlier| earlier <= row + gone).is_some() {
            gone += 1;
        }
        row + gone
    };
    rows.iter().map(old).collect()
}

/// The positions that `rows` have once the `deleted` ones, which are none of them, are taken out from between them.
pub(crate) fn positions_after(deleted: &RoaringTreemap, rows: &RoaringTreemap) -> RoaringTreemap {
    let (mut deleted, mut gone) = (deleted.iter().peekable(), 0);
    let new = |row| {
        while deleted.next_if(|&earlier| earlier < row).is_some() {
            gone += 1;
        }
        row - gone
    };
    rows.iter().map(new).collect()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn mappings_in_a_row_agree_with_editing_a_list() {
        let mut rng = StdRng::seed_from_u64(15);
        for _ in 0..200 {
            // Each row as its first position, whether it was assigned, and whether it changed.
            let mut rows: Vec<_> = (0..40).map(|row| (row, false, false)).collect();
            let mut all = RowMapping::default();
            for _ in 0..3 {
                let (mut next, mut kept) = (RowMapping::default(), Vec::new());
                for (at, (first, assigned, changed)) in (0..).zip(rows) {
                    let fate = rng.random_range(0..6);
                    next.deleted.extend((fate == 0).then_some(at));
                    next.assigned.extend((fate > 3).then_some(at));
                    next.changed.extend((fate > 4).then_some(at));
                    kept.extend((fate > 0).then_some((
                        first,
                        assigned || fate > 3,
                        changed || fate > 4,
                    )));
                }
                (rows, all) = (kept, all.then(&next));
            }
            let those = |test: fn(&&(u64, bool, bool)) -> bool| {
                RoaringTreemap::from_iter(rows.iter().filter(test).map(|row| row.0))
            };
            assert_eq!(
                all.deleted,
                RoaringTreemap::from_iter(0..40) - those(|_| true)
            );
            assert_eq!(all.assigned, those(|row| row.1));
            assert_eq!(all.changed, those(|row| row.2));
        }
    }
}
