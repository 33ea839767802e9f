//! Splits one side of a join into temporary files, by a hash of its keys.

use datafusion::arrow::array::{RecordBatch, UInt32Array};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::metrics::SpillMetrics;
use futures::{StreamExt, TryStreamExt, stream};

use crate::Result;
use crate::memory::budget::Budget;
use crate::memory::spill::{NewSpill, Spill};
use crate::memory::streams::Batches;
use crate::memory::{batch_of, memory_size, pieces};

/// All rows of a side. Rows with equal keys are in the bucket of the same number on both sides.
#[derive(Clone, Default)]
pub(super) struct Buckets {
    pub(super) each: Vec<Bucket>,
    pub(super) has_null_key: bool,
}

#[derive(Clone, Default)]
pub(super) struct Bucket {
    files: Vec<Spill>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
    /// The least and the greatest hash of its rows.
    hashes: Option<(u64, u64)>,
}

/// How rows are split.
pub(super) struct Splitter<'a> {
    pub(super) schema: &'a SchemaRef,
    /// Without any, the rows are dealt out evenly.
    pub(super) keys: &'a [PhysicalExprRef],
    /// If not, a row with a NULL in its key has no partner, and can go to any bucket.
    pub(super) nulls_match: bool,
    /// The number of splits that the rows have been through. Each takes another hash function.
    pub(super) depth: u64,
    pub(super) budget: Budget,
    pub(super) metrics: &'a SpillMetrics,
    pub(super) context: &'a TaskContext,
}

impl Splitter<'_> {
    pub(super) async fn split(&self, mut rows: Batches) -> Result<Buckets> {
        let count = self.budget.fan_out();
        let mut open = OpenBuckets {
            files: (0..count).map(|_| None).collect(),
            buckets: Buckets {
                each: vec![Bucket::default(); count],
                has_null_key: false,
            },
            dealt: 0,
        };
        // Small batches are gathered first, or each split would leave smaller ones.
        let enough = count * self.budget.spilled_batch_bytes();
        let (mut waiting, mut waiting_bytes) = (Vec::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            for (piece, bytes) in pieces(batch, enough) {
                waiting.push(piece);
                waiting_bytes += bytes;
                if 2 * waiting_bytes >= enough {
                    self.write(std::mem::take(&mut waiting), &mut open)?;
                    waiting_bytes = 0;
                }
            }
        }
        self.write(waiting, &mut open)?;
        for (bucket, file) in open.buckets.each.iter_mut().zip(open.files) {
            bucket.files.extend(file.map(NewSpill::finish).transpose()?);
        }
        Ok(open.buckets)
    }

    fn write(&self, batches: Vec<RecordBatch>, open: &mut OpenBuckets) -> Result<()> {
        let batch = concat_batches(self.schema, &batches)?;
        drop(batches);
        let mut places = vec![Vec::new(); open.files.len()];
        for (row, hash) in self.hashes(&batch, open)?.into_iter().enumerate() {
            let number = (hash % places.len() as u64) as usize;
            places[number].push(row as u32);
            let (least, greatest) = open.buckets.each[number].hashes.get_or_insert((hash, hash));
            (*least, *greatest) = (hash.min(*least), hash.max(*greatest));
        }
        let buckets = open.buckets.each.iter_mut().zip(&mut open.files);
        for ((bucket, file), places) in buckets.zip(places).filter(|(_, rows)| !rows.is_empty()) {
            let places = UInt32Array::from(places);
            let columns = batch.columns().iter().map(|all| take(all, &places, None));
            let columns = columns.collect::<Result<_, _>>()?;
            let rows = batch_of(batch.schema(), columns, places.len())?;
            bucket.rows += rows.num_rows();
            bucket.bytes += memory_size(&rows);
            let file = match file {
                Some(file) => file,
                none => none.insert(NewSpill::new(
                    self.schema,
                    self.metrics.clone(),
                    self.context,
                )?),
            };
            file.append(&rows)?;
        }
        Ok(())
    }

    fn hashes(&self, batch: &RecordBatch, open: &mut OpenBuckets) -> Result<Vec<u64>> {
        let rows = batch.num_rows();
        let keys = self
            .keys
            .iter()
            .map(|key| key.evaluate(batch)?.into_array(rows));
        let (keys, mut hashes) = (keys.collect::<Result<Vec<_>>>()?, vec![0; rows]);
        create_hashes(
            &keys,
            &RandomState::with_seed(mix(self.depth + 1)),
            &mut hashes,
        )?;
        let nulls = keys.iter().fold(None, |all, key| {
            NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref())
        });
        open.buckets.has_null_key |= nulls.as_ref().is_some_and(|nulls| nulls.null_count() > 0);
        let unmatched = nulls.filter(|_| !self.nulls_match);
        for (row, hash) in hashes.iter_mut().enumerate() {
            if keys.is_empty() || unmatched.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                open.dealt += 1;
                *hash = open.dealt;
            } else {
                *hash = mix(hash.wrapping_add(self.depth));
            }
        }
        Ok(hashes)
    }
}

/// Spreads all bits over the low ones, and keeps different numbers different.
fn mix(number: u64) -> u64 {
    number.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32)
}

struct OpenBuckets {
    buckets: Buckets,
    files: Vec<Option<NewSpill>>,
    /// The rows so far that could go to any bucket.
    dealt: u64,
}

impl Buckets {
    /// The rows of several partitions of the right side together.
    pub(super) fn union(parts: Vec<Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.has_null_key |= part.has_null_key;
            all.each.resize_with(part.each.len(), Bucket::default);
            for (bucket, more) in all.each.iter_mut().zip(part.each) {
                bucket.files.extend(more.files);
                bucket.rows += more.rows;
                bucket.bytes += more.bytes;
            }
        }
        all
    }
}

impl Bucket {
    /// Whether no further split by keys would take its rows apart.
    pub(super) fn has_one_key(&self) -> bool {
        self.hashes
            .is_some_and(|(least, greatest)| least == greatest)
    }

    /// For a part of a bucket that has one key, whose rows were dealt out without a look at it.
    pub(super) fn mark_one_key(&mut self) {
        self.hashes = Some((0, 0));
    }

    pub(super) fn row_bytes(&self) -> usize {
        self.bytes / self.rows.max(1)
    }

    pub(super) fn read(self, schema: &SchemaRef) -> Batches {
        let schema = schema.clone();
        let files = stream::iter(self.files).map(move |file| file.read_as(schema.clone()));
        files.try_flatten().boxed()
    }
}
