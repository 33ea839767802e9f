//! Recognises rows by their values.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use arrow::row::{RowConverter, SortField};
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use crate::{Error, LiveFile, Result, Table};

/// The positions that one read of a file asks for.
const ROWS_AT_ONCE: usize = 1 << 20;

/// A 128-bit hash of a row's values. Its keys are random, so no choice of values makes two alike.
pub(super) type Fingerprint = [u64; 2];

static KEYS: LazyLock<[RandomState; 2]> = LazyLock::new(Default::default);

/// Rows that are looked for, each with what the seeker wants to know of it.
pub(super) struct Search<'a, T> {
    table: &'a Table,
    wanted: HashMap<Fingerprint, Vec<T>>,
    /// The fingerprints of their [`key_columns`].
    keys: HashSet<Fingerprint>,
    /// Whether rows are alike although different commits changed them last.
    is_across_branches: bool,
}

impl<'a, T> Search<'a, T> {
    pub(super) fn new(table: &'a Table) -> Self {
        Self {
            table,
            wanted: HashMap::new(),
            keys: HashSet::new(),
            is_across_branches: false,
        }
    }

    /// For rows that got their values on two branches, and so have two sequence numbers in format 3.
    pub(super) fn across_branches(table: &'a Table) -> Self {
        Self {
            is_across_branches: true,
            ..Self::new(table)
        }
    }

    fn columns(&self) -> Result<Fields> {
        let all = all_columns(self.table)?;
        let skipped = usize::from(self.is_across_branches && self.table.has_lineage());
        Ok(all[..all.len() - skipped].into())
    }

    /// Asks for these rows of a file. `note` is called with the position of each, in order.
    pub(super) async fn want(
        &mut self,
        file: &Arc<LiveFile>,
        rows: &RoaringTreemap,
        mut note: impl FnMut(u64) -> T,
    ) -> Result<()> {
        let (table, columns) = (self.table, self.columns()?);
        let add_key = |_, key| _ = self.keys.insert(key);
        fingerprints(table, file, key_columns(table)?, rows, add_key).await?;
        let add = |position, row| {
            let twins = self.wanted.entry(row);
            (twins.or_insert_with(|| Vec::with_capacity(1))).push(note(position))
        };
        fingerprints(table, file, columns, rows, add).await
    }

    /// Takes one wanted row for each of these that equals it, and returns its note with that position.
    pub(super) async fn look_in(
        &mut self,
        file: &Arc<LiveFile>,
        rows: &RoaringTreemap,
    ) -> Result<Vec<(u64, T)>> {
        let (table, mut likely, mut found) = (self.table, RoaringTreemap::new(), Vec::new());
        if self.wanted.is_empty() {
            return Ok(found);
        }
        let columns = self.columns()?;
        let sift = |position, key| likely.extend(self.keys.contains(&key).then_some(position));
        fingerprints(table, file, key_columns(table)?, rows, sift).await?;
        let take = |position, row| {
            if let Some(twins) = self.wanted.get_mut(&row) {
                found.extend(twins.pop().map(|note| (position, note)));
                if twins.is_empty() {
                    self.wanted.remove(&row);
                }
            }
        };
        fingerprints(table, file, columns, &likely, take).await?;
        Ok(found)
    }

    /// The notes of the rows that were not found.
    pub(super) fn missing(self) -> impl Iterator<Item = T> {
        self.wanted.into_values().flatten()
    }
}

/// All that makes a row what it is, its lineage included.
pub(super) fn all_columns(table: &Table) -> Result<Fields> {
    table.check_copyable()?;
    table.stored_columns()
}

/// The columns of the table's primary key. There are none if it has no key, or one within a struct.
pub(super) fn primary_key(table: &Table) -> Result<Fields> {
    let (columns, key) = (table.stored_columns()?, table.current().primary_key());
    Ok(key
        .into_iter()
        .map(|place| columns[place].clone())
        .collect())
}

/// Few columns that are likely to tell rows apart, so that the others are read for few rows.
fn key_columns(table: &Table) -> Result<Fields> {
    let (key, all) = (primary_key(table)?, all_columns(table)?);
    let other = table.lineage_columns().next().unwrap_or(0);
    Ok(match key.is_empty() {
        true => all.iter().skip(other).take(1).cloned().collect(),
        false => key,
    })
}

/// Calls `each` with the position and the fingerprint of these rows, in order.
pub(super) async fn fingerprints(
    table: &Table,
    file: &Arc<LiveFile>,
    columns: Fields,
    rows: &RoaringTreemap,
    mut each: impl FnMut(u64, Fingerprint),
) -> Result<()> {
    let fields = (columns.iter()).map(|column| SortField::new(column.data_type().clone()));
    let converter = RowConverter::new(fields.collect())
        .map_err(|cause| Error::Unsupported(format!("comparing rows ({cause})")))?;
    let visit = |positions: &[u64], batch: &[ArrayRef]| {
        for (&position, row) in positions.iter().zip(&converter.convert_columns(batch)?) {
            each(position, KEYS.each_ref().map(|key| key.hash_one(row)));
        }
        Ok(true)
    };
    read(table, file, columns, rows, visit).await
}

/// Gives `visit` some columns of these rows, batch by batch with their positions, until it returns false.
pub(super) async fn read(
    table: &Table,
    file: &Arc<LiveFile>,
    columns: Fields,
    rows: &RoaringTreemap,
    mut visit: impl FnMut(&[u64], &[ArrayRef]) -> Result<bool>,
) -> Result<()> {
    let mut rows = rows.iter();
    loop {
        let positions = Vec::from_iter(rows.by_ref().take(ROWS_AT_ONCE));
        let mut ahead = &positions[..];
        if ahead.is_empty() {
            return Ok(());
        }
        let mut batches = (table.read_rows(file.clone(), columns.clone(), Some(ahead))).await?;
        while let Some(batch) = batches.try_next().await? {
            let count = batch.first().map_or(0, |column| column.len());
            if !visit(ahead.split_off(..count).unwrap_or_default(), &batch)? {
                return Ok(());
            }
        }
        if !ahead.is_empty() {
            let cause = "it does not hold the rows that its manifest says";
            return Err(Error::damaged(file.location(), cause));
        }
    }
}
