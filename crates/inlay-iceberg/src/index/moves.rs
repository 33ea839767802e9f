//! How the rows of a file went to the file that replaced it, as a layer stores that.

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::change::{bitmap, positions_after, positions_before};

/// What one splice or several did to the rows of a file, by their positions in that file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Shift {
    #[serde(with = "bitmap")]
    pub(super) deleted: RoaringTreemap,
    /// The rows whose old values may no longer hold.
    #[serde(with = "bitmap")]
    pub(super) updated: RoaringTreemap,
}

/// The successor of a file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Move {
    pub(super) to: String,
    #[serde(flatten)]
    pub(super) shift: Shift,
}

impl Shift {
    /// The new position of a row, if it is still there as it was.
    pub(super) fn follow(&self, row: u64) -> Option<u64> {
        let is_intact = !self.deleted.contains(row) && !self.updated.contains(row);
        is_intact.then(|| row - self.deleted.rank(row))
    }

    /// The new positions of the updated rows.
    pub(super) fn updated_now(&self) -> Vec<u64> {
        positions_after(&self.deleted, &(&self.updated - &self.deleted))
            .iter()
            .collect()
    }

    /// Both as one. `later` counts positions in the file that this made.
    pub(super) fn then(&self, later: &Self) -> Self {
        Self {
            deleted: positions_before(&self.deleted, &later.deleted) | &self.deleted,
            updated: positions_before(&self.deleted, &later.updated) | &self.updated,
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn shifts_in_a_row_agree_with_editing_a_list() {
        let mut rng = StdRng::seed_from_u64(5);
        for _ in 0..200 {
            // Each row as its first position, and whether it was updated.
            let mut rows: Vec<_> = (0..40).map(|row| (row, false)).collect();
            let mut all = Shift::default();
            for _ in 0..3 {
                let mut some = || {
                    (0..rows.len() as u64)
                        .filter(|_| rng.random_bool(0.2))
                        .collect()
                };
                let shift = Shift {
                    deleted: some(),
                    updated: some(),
                };
                rows = ((0..).zip(rows))
                    .filter(|(at, _)| !shift.deleted.contains(*at))
                    .map(|(at, (first, updated))| (first, updated || shift.updated.contains(at)))
                    .collect();
                all = all.then(&shift);
            }
            for first in 0..40 {
                let now = rows.iter().position(|row| *row == (first, false));
                assert_eq!(all.follow(first), now.map(|now| now as u64));
            }
            let updated = (0..).zip(&rows).filter(|(_, row)| row.1).map(|(at, _)| at);
            assert_eq!(all.updated_now(), updated.collect::<Vec<u64>>());
            let stored = serde_json::to_string(&all).unwrap();
            assert_eq!(serde_json::from_str::<Shift>(&stored).unwrap(), all);
        }
    }
}
