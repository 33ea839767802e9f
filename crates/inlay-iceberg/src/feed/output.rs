//! Reads the selected columns of the rows that a step changed, and labels them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions, StringViewArray,
    TimestampMicrosecondArray, UInt32Array, make_comparator,
};
use arrow::compute::{SortOptions, cast, filter_record_batch, take};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;

use super::files::{Pair, RowSet, Side, Updates};
use super::range::Commit;
use super::rows::{BATCH_ROWS, Batch, Reader};
use crate::types::UTC;
use crate::{LiveFile, Result};

/// The most updates that are read at once. Fewer would read the same dictionaries more often.
const MOST_PAIRS: usize = 1 << 16;

/// The memory that the updates in work take for each byte that one piece's old rows have in their file, roughly.
const EXPANSION: usize = 64;

/// The columns that follow the table's.
pub(super) fn change_columns() -> [Field; 4] {
    let instant = DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()));
    [
        ("_change_type", DataType::Utf8View),
        ("_commit_version", DataType::Int64),
        ("_commit_timestamp", instant),
        ("_commit_snapshot_id", DataType::Int64),
    ]
    .map(|(name, data_type)| Field::new(name, data_type, false))
}

/// A part of a step that is read by itself.
pub(super) enum Piece {
    /// The deletes or the inserts of one file.
    Rows(Commit, RowSet),
    Pairs(Commit, Pairs),
}

/// As many of some [`Updates`] as fit in memory.
pub(super) struct Pairs {
    /// By the index of their sets.
    files: Arc<[Arc<LiveFile>]>,
    pairs: Vec<Pair>,
    columns: Arc<[usize]>,
    may_be_equal: bool,
}

impl Piece {
    /// The deletes, then the updates, then the inserts.
    pub(super) fn all_of(
        commit: Commit,
        sets: Vec<RowSet>,
        updates: Vec<Updates>,
        memory: usize,
    ) -> impl Iterator<Item = Self> + Send {
        let files: Arc<[_]> = sets.iter().map(|set| set.file.clone()).collect();
        let (bytes, rows) = (files.iter()).fold((0, 0), |(bytes, rows), file| {
            (bytes + file.size(), rows + file.rows())
        });
        let row_bytes = (bytes / rows.max(1)).max(1) as usize;
        let most = (memory / EXPANSION / row_bytes).clamp(256, MOST_PAIRS);
        let updates = updates.into_iter().flat_map(move |mut updates| {
            let files = files.clone();
            std::iter::from_fn(move || {
                let pairs = Vec::from_iter(updates.pairs.by_ref().take(most));
                (!pairs.is_empty()).then(|| Pairs {
                    files: files.clone(),
                    pairs,
                    columns: updates.columns.clone(),
                    may_be_equal: updates.may_be_equal,
                })
            })
        });
        let (deleted, inserted): (Vec<_>, Vec<_>) = (sets.into_iter())
            .filter(|set| !set.positions.is_empty())
            .partition(|set| set.side == Side::Before);
        let rows = move |set| Self::Rows(commit, set);
        (deleted.into_iter().map(rows))
            .chain(updates.map(move |pairs| Self::Pairs(commit, pairs)))
            .chain(inserted.into_iter().map(rows))
    }
}

pub(super) struct Output {
    reader: Arc<Reader>,
    schema: SchemaRef,
    /// The places of its columns among all of the feed.
    columns: Vec<usize>,
    /// Those of them that are the table's, ascending.
    read: Vec<usize>,
}

impl Output {
    pub(super) fn new(reader: Arc<Reader>, all: &Schema, columns: &[usize]) -> Result<Self> {
        let read = columns.iter().copied().filter(|&own| own < reader.width());
        Ok(Self {
            schema: Arc::new(all.project(columns)?),
            columns: columns.to_vec(),
            read: read.sorted().dedup().collect(),
            reader,
        })
    }

    /// The rows of a piece, once the first of them are read.
    pub(super) async fn begin(
        self: Arc<Self>,
        piece: Piece,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (commit, set) = match piece {
            Piece::Rows(commit, set) => (commit, set),
            Piece::Pairs(commit, pairs) => {
                let batches = self.updates(commit, &pairs).await?;
                return Ok(stream::iter(batches.into_iter().map(Ok)).boxed());
            }
        };
        let kind = match set.side {
            Side::Before => "delete",
            Side::After => "insert",
        };
        let columns = self.reader.fields(&self.read);
        let batches = self.reader.read(set.file, set.positions, columns).await?;
        let mut batches = batches.map(move |batch| self.labelled(&batch?, &[kind], commit));
        let first = batches.try_next().await?;
        Ok(stream::iter(first.map(Ok)).chain(batches).boxed())
    }

    async fn updates(&self, commit: Commit, of: &Pairs) -> Result<Vec<RecordBatch>> {
        // A column in which no pair differs is read from the new rows only.
        let (own, shared): (Vec<_>, Vec<_>) =
            (self.read.iter()).partition(|column| of.columns.contains(column));
        let new_twice = Vec::from_iter(of.pairs.iter().flat_map(|&[_, new]| [new, new]));
        let (differing, same) = futures::try_join!(
            (self.reader).gather(&of.files, of.pairs.as_flattened(), &own),
            self.reader.gather(&of.files, &new_twice, &shared)
        )?;
        let is_changed = match of.may_be_equal {
            true => Some(self.changed(of, &differing, &own).await?),
            false => None,
        };

        let mut batches = Vec::new();
        for (index, (differing, same)) in differing.into_iter().zip(same).enumerate() {
            let columns = (own.iter().zip(differing.columns))
                .merge_by(shared.iter().zip(same.columns), |a, b| a.0 < b.0);
            let batch = Batch {
                rows: differing.rows,
                columns: columns.map(|(_, values)| values).collect(),
            };
            let mut batch =
                self.labelled(&batch, &["update_preimage", "update_postimage"], commit)?;
            if let Some(is_changed) = &is_changed {
                let rows = (index * BATCH_ROWS..).take(batch.num_rows());
                let kept = BooleanArray::from(Vec::from_iter(rows.map(|row| is_changed[row / 2])));
                batch = filter_record_batch(&batch, &kept)?;
            }
            batches.extend(Some(batch).filter(|batch| batch.num_rows() > 0));
        }
        Ok(batches)
    }

    /// Whether the rows of each pair differ. Other columns than the `known` ones are read only where those do not tell.
    async fn changed(&self, of: &Pairs, values: &[Batch], known: &[usize]) -> Result<Vec<bool>> {
        let mut is_changed = differences(values)?;
        let open = Vec::from_iter(is_changed.iter().positions(|is_changed| !is_changed));
        let places = Vec::from_iter(open.iter().flat_map(|&pair| of.pairs[pair]));
        let others = of.columns.iter().copied();
        let others = Vec::from_iter(others.filter(|column| !known.contains(column)));
        let values = self.reader.gather(&of.files, &places, &others).await?;
        for (pair, differs) in open.into_iter().zip(differences(&values)?) {
            is_changed[pair] = differs;
        }
        Ok(is_changed)
    }

    /// The feed's batch for rows that are of these `kinds` in turn.
    fn labelled(&self, batch: &Batch, kinds: &[&str], commit: Commit) -> Result<RecordBatch> {
        let rows = batch.rows;
        let number = |value| Arc::new(Int64Array::from_value(value, rows));
        let columns = self.columns.iter().zip(self.schema.fields());
        let columns = columns.map(|(column, field)| -> Result<ArrayRef> {
            Ok(match self.read.binary_search(column) {
                Ok(read) => cast(&batch.columns[read], field.data_type())?,
                Err(_) => match column - self.reader.width() {
                    0 => {
                        let turns = (0..kinds.len() as u32).cycle().take(rows);
                        let turns = UInt32Array::from_iter_values(turns);
                        take(&StringViewArray::from_iter_values(kinds), &turns, None)?
                    }
                    1 => number(commit.sequence_number),
                    2 => {
                        let micros = commit.timestamp_ms.saturating_mul(1000);
                        let times = TimestampMicrosecondArray::from_value(micros, rows);
                        Arc::new(times.with_timezone(UTC))
                    }
                    _ => number(commit.snapshot_id),
                },
            })
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let columns = columns.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            columns,
            &options,
        )?)
    }
}

/// Whether the first row differs from the second, the third from the fourth, and so on.
fn differences(batches: &[Batch]) -> Result<Vec<bool>> {
    let mut differs = Vec::new();
    for batch in batches {
        // This order tells all bits of a float apart, as the splicer does.
        let orders = (batch.columns.iter())
            .map(|column| make_comparator(column, column, SortOptions::default()));
        let orders = orders.collect::<Result<Vec<_>, _>>()?;
        let firsts = (0..batch.rows).step_by(2);
        differs.extend(firsts.map(|row| orders.iter().any(|order| order(row, row + 1).is_ne())));
    }
    Ok(differs)
}
