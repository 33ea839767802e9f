//! How the rows of a file went to the file that replaced it.

use std::collections::BTreeSet;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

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

/// The file that an uncommitted one was spliced from.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) from: String,
    pub(super) shift: Shift,
    /// The field ids of the leaves in which a value changed.
    pub(super) columns: BTreeSet<i32>,
}

impl Shift {
    /// The new position of a row, if it is still there as it was.
    pub(super) fn follow(&self, row: u64) -> Option<u64> {
        let is_intact = !self.deleted.contains(row) && !self.updated.contains(row);
        is_intact.then(|| row - self.deleted.rank(row))
    }

    /// The new positions of the updated rows.
    pub(super) fn updated_now(&self) -> Vec<u64> {
        let (mut deleted, mut gone) = (self.deleted.iter().peekable(), 0);
        let now = |row| {
            while deleted.next_if(|&earlier| earlier < row).is_some() {
                gone += 1;
            }
            row - gone
        };
        (&self.updated - &self.deleted).iter().map(now).collect()
    }

    /// Both as one. `later` counts positions in the file that this made.
    pub(super) fn then(&self, later: &Self) -> Self {
        Self {
            deleted: self.before(&later.deleted) | &self.deleted,
            updated: self.before(&later.updated) | &self.updated,
        }
    }

    fn before(&self, rows: &RoaringTreemap) -> RoaringTreemap {
        let (mut deleted, mut gone) = (self.deleted.iter().peekable(), 0);
        let old = |row| {
            while deleted.next_if(|&earlier| earlier <= row + gone).is_some() {
                gone += 1;
            }
            row + gone
        };
        rows.iter().map(old).collect()
    }
}

impl Origin {
    pub(crate) fn new(
        from: &str,
        deleted: impl Iterator<Item = u64>,
        updated: impl Iterator<Item = u64>,
        columns: BTreeSet<i32>,
    ) -> Self {
        Self {
            from: from.to_owned(),
            shift: Shift {
                deleted: deleted.collect(),
                updated: updated.collect(),
            },
            columns,
        }
    }

    /// The origin of a file that `later` made from the file that this made.
    pub(crate) fn then(&self, later: &Self) -> Self {
        Self {
            from: self.from.clone(),
            shift: self.shift.then(&later.shift),
            columns: &self.columns | &later.columns,
        }
    }
}

/// The portable form of a 64-bit Roaring bitmap, in Base64.
pub(crate) mod bitmap {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use roaring::RoaringTreemap;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(crate) fn serialize<S: Serializer>(
        rows: &RoaringTreemap,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let (mut rows, mut bytes) = (rows.clone(), Vec::new());
        rows.optimize();
        rows.serialize_into(&mut bytes)
            .map_err(ser::Error::custom)?;
        to.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<RoaringTreemap, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(from)?);
        RoaringTreemap::deserialize_from(&*bytes.map_err(de::Error::custom)?)
            .map_err(de::Error::custom)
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
