//! Pairs the rows that no record accounts for, such as those of other engines' commits, by reading them.
//!
//! Rows are matched by a digest of 128 bits under random keys, so none is held in memory.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};

use arrow::array::ArrayRef;
use arrow::datatypes::{FieldRef, Fields};
use arrow::row::{RowConverter, SortField};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::Transform;
use roaring::RoaringTreemap;

use super::files::{Pair, Place, RowSet, Side, Updates, count};
use super::rows::Reader;
use crate::Result;
use crate::partition::Derived;

/// What a row takes while it waits for its match, with the slack of a hash table.
const BYTES_PER_ROW: usize = 160;

type Digest = u128;

pub(super) struct Comparison<'a> {
    reader: &'a Reader,
    most_waiting: usize,
    hashers: [RandomState; 2],
}

/// What two rows must have in common to match.
enum Key {
    /// The values of these columns, NULL included.
    Values(Fields),
    /// An id that is not NULL.
    RowId(FieldRef),
    /// The identifier fields, none of which is NULL. Each comes with the column that it is in.
    Identifier(Fields, Vec<Derived>),
}

/// The rows of one side that have one digest, and no match yet.
struct Waiting {
    side: Side,
    last: Place,
    others: Vec<Place>,
}

impl<'a> Comparison<'a> {
    pub(super) fn new(reader: &'a Reader, memory: usize) -> Self {
        Self {
            reader,
            most_waiting: (memory / BYTES_PER_ROW).max(1024),
            hashers: Default::default(),
        }
    }

    /// Takes the rows that are on both sides out of their sets, and returns those whose values differ.
    pub(super) async fn pair(&self, sets: &mut [RowSet]) -> Result<Option<Updates>> {
        if count(sets).contains(&0) {
            return Ok(None);
        }
        let (reader, mut pairs) = (self.reader, Vec::new());
        let values = reader.fields(&reader.readable_columns());
        if let Some(id) = reader.row_id()? {
            // Rows that are new or gone drop out by their ids alone, before any value is read.
            let (by_id, mut kept) = (Key::RowId(id.clone()), Vec::new());
            let matched = self.take_matches(sets, &by_id, |_| {}).await?;
            kept.extend(sets.iter().zip(matched).map(|(set, positions)| RowSet {
                file: set.file.clone(),
                side: set.side,
                positions,
            }));
            let whole = Key::Values(values.iter().cloned().chain([id]).collect());
            self.take_matches(&mut kept, &whole, |_| {}).await?;
            (self.take_matches(&mut kept, &by_id, |pair| pairs.push(pair))).await?;
            for (set, left) in sets.iter_mut().zip(kept) {
                set.positions |= left.positions;
            }
        }
        self.take_matches(sets, &Key::Values(values), |_| {})
            .await?;
        if let Some(key) = self.identifier()? {
            (self.take_matches(sets, &key, |pair| pairs.push(pair))).await?;
        }
        pairs.sort_unstable();
        Ok(Some(Updates {
            pairs: Box::new(pairs.into_iter()),
            columns: reader.readable_columns(),
            may_be_equal: false,
        }))
    }

    /// The key of the feed's schema. A snapshot from before the table had one goes by the table's.
    fn identifier(&self) -> Result<Option<Key>> {
        let (own, current) = (
            &self.reader.schema,
            self.reader.table.metadata.current_schema(),
        );
        let has_key = own.identifier_field_ids().len() > 0;
        let ids = if has_key { own } else { current }.identifier_field_ids();
        let leaves = ids.map(|id| Derived::new(own, id, Transform::Identity));
        let leaves = leaves.collect::<Result<Option<Vec<_>>>>()?;
        Ok(leaves.filter(|leaves| !leaves.is_empty()).map(|leaves| {
            let columns = Vec::from_iter(leaves.iter().map(Derived::column));
            Key::Identifier(self.reader.fields(&columns), leaves)
        }))
    }

    /// Matches rows of the two sides one to one, takes them out of their sets, and returns them by set.
    async fn take_matches(
        &self,
        sets: &mut [RowSet],
        key: &Key,
        mut on_match: impl FnMut(Pair),
    ) -> Result<Vec<RoaringTreemap>> {
        let (mut matched, mut lowest) = (vec![RoaringTreemap::new(); sets.len()], Some(0));
        while let Some(from) = lowest.filter(|_| !count(sets).contains(&0)) {
            let note = |pair: Pair| {
                pair.iter()
                    .for_each(|&(set, row)| _ = matched[set].insert(row));
                on_match(pair);
            };
            lowest = self.pass(sets, key, from, note).await?.checked_add(1);
            for (set, matched) in sets.iter_mut().zip(&matched) {
                set.positions -= matched;
            }
        }
        Ok(matched)
    }

    /// Matches the rows whose digests are from `lowest` to the one that it returns. That is as far as memory reaches.
    ///
    /// The sides are read in step. So if a rewrite kept the order of its rows, only the changed ones wait.
    async fn pass(
        &self,
        sets: &[RowSet],
        key: &Key,
        lowest: Digest,
        mut on_match: impl FnMut(Pair),
    ) -> Result<Digest> {
        let mut sides = [Side::Before, Side::After].map(|side| self.digests(sets, side, key));
        let (mut read, mut has_ended) = ([0; 2], [false; 2]);
        let (mut waiting, mut highest) = (HashMap::<Digest, Waiting>::new(), Digest::MAX);
        loop {
            let (side, other) = match has_ended {
                [true, true] => break,
                [true, _] | [_, true] if waiting.is_empty() => break,
                [false, is_last] if is_last || read[0] <= read[1] => (Side::Before, Side::After),
                _ => (Side::After, Side::Before),
            };
            let Some(rows) = sides[side as usize].try_next().await? else {
                has_ended[side as usize] = true;
                waiting.retain(|_, rows| rows.side == side);
                continue;
            };
            read[side as usize] += rows.len();
            for (digest, place) in rows {
                match waiting.entry(digest) {
                    Entry::Occupied(mut rows) if rows.get().side == other => {
                        let earlier = rows.get_mut().others.pop();
                        let found = earlier.unwrap_or_else(|| rows.remove().last);
                        on_match(match side {
                            Side::Before => [place, found],
                            Side::After => [found, place],
                        });
                    }
                    _ if has_ended[other as usize] || !(lowest..=highest).contains(&digest) => {}
                    Entry::Occupied(mut rows) => rows.get_mut().others.push(place),
                    Entry::Vacant(free) => {
                        free.insert(Waiting {
                            side,
                            last: place,
                            others: Vec::new(),
                        });
                    }
                }
            }
            while waiting.len() > self.most_waiting {
                highest = lowest + (highest - lowest) / 2;
                waiting.retain(|digest, _| *digest <= highest);
            }
        }
        Ok(highest)
    }

    /// The digest and the place of each row of one side that has the key.
    fn digests<'s>(
        &'s self,
        sets: &'s [RowSet],
        side: Side,
        key: &'s Key,
    ) -> BoxStream<'s, Result<Vec<(Digest, Place)>>> {
        let own = (sets.iter().enumerate())
            .filter(move |(_, set)| set.side == side && !set.positions.is_empty());
        let files = own.map(|(index, set)| async move {
            let (file, positions) = (set.file.clone(), set.positions.clone());
            let batches = self.reader.read(file, positions, key.columns()).await?;
            let mut positions = set.positions.iter();
            Result::<_>::Ok(batches.map(move |batch| {
                let batch = batch?;
                let places = positions.by_ref().take(batch.rows).map(|row| (index, row));
                let rows = places.zip(self.digest(key, batch.columns, batch.rows)?);
                Ok((rows.filter_map(|(place, digest)| Some((digest?, place)))).collect())
            }))
        });
        let files = stream::iter(Vec::from_iter(files));
        files.buffered(2).try_flatten().boxed()
    }

    fn digest(
        &self,
        key: &Key,
        columns: Vec<ArrayRef>,
        rows: usize,
    ) -> Result<Vec<Option<Digest>>> {
        let (columns, allows_null) = match key {
            Key::Values(_) => (columns, true),
            Key::RowId(_) => (columns, false),
            Key::Identifier(_, leaves) => {
                let values = leaves
                    .iter()
                    .zip(&columns)
                    .map(|(of, column)| of.evaluate(column));
                (values.collect::<Result<_>>()?, false)
            }
        };
        if columns.is_empty() {
            return Ok(vec![Some(0); rows]);
        }
        let types = columns.iter().map(|column| column.data_type().clone());
        let bytes =
            RowConverter::new(types.map(SortField::new).collect())?.convert_columns(&columns)?;
        let digests = bytes.iter().enumerate().map(|(row, bytes)| {
            let [high, low] = (self.hashers.each_ref()).map(|by| by.hash_one(bytes.data()));
            (allows_null || columns.iter().all(|column| column.is_valid(row)))
                .then_some(Digest::from(high) << 64 | Digest::from(low))
        });
        Ok(digests.collect())
    }
}

impl Key {
    fn columns(&self) -> Fields {
        match self {
            Self::Values(columns) | Self::Identifier(columns, _) => columns.clone(),
            Self::RowId(column) => [column.clone()].into(),
        }
    }
}
