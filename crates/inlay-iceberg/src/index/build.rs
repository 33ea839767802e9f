//! Writes the runs of a new layer.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::TryStreamExt;
use tokio::task::spawn_blocking;

use super::key::{Key, hashes};
use super::layer::{Layer, Numbering, Source};
use super::run::Run;
use super::sort::Sorter;
use crate::storage::Ledger;
use crate::task::spawn;
use crate::{Error, LiveFile, Result, Table};

/// The most entries that are sorted at once. More would gain little.
const MOST_SORTED: usize = 1 << 21;

/// Two buffers of the sorter, and the runs in work, which each hold a quarter of one.
const BYTES_PER_SORTED: usize = 64;
const RUNS_IN_WORK: usize = 2;

/// A file, and the positions in it whose keys are wanted, unless all are.
pub(super) type Wanted = (Arc<LiveFile>, Option<Vec<u64>>);

pub(super) struct Builder<'a> {
    pub(super) table: &'a Table,
    pub(super) ledger: &'a Ledger,
    sorted_entries: usize,
}

impl<'a> Builder<'a> {
    /// It takes at most `memory` bytes, or 128 MB, whatever the table's size.
    pub(super) fn new(table: &'a Table, ledger: &'a Ledger, memory: Option<usize>) -> Self {
        let sorted_entries =
            (memory.unwrap_or(usize::MAX) / BYTES_PER_SORTED).clamp(1 << 12, MOST_SORTED);
        Self {
            table,
            ledger,
            sorted_entries,
        }
    }

    pub(super) fn sorter(&self) -> Sorter {
        Sorter::new(self.sorted_entries)
    }

    /// A layer with the keys of these rows.
    pub(super) async fn layer(&self, key: &Key, wanted: Vec<Wanted>) -> Result<Layer> {
        let source = |(file, positions): &Wanted| Source {
            location: file.location().to_owned(),
            rows: file.rows(),
            whole: positions.is_none(),
        };
        let files: Vec<_> = wanted.iter().map(source).collect();
        let (numbering, mut sorter) = (Numbering::of(&files), self.sorter());
        let schema = self.table.metadata.current_schema();
        for (i, (file, positions)) in wanted.into_iter().enumerate() {
            let (columns, positions) = (key.columns.clone(), positions.as_deref());
            let mut batches = self
                .table
                .read_columns(file, schema, columns, positions)
                .await?;
            let mut read = 0;
            while let Some(columns) = batches.try_next().await? {
                let entries = hashes(&columns)?.zip(read..).filter_map(|(hash, nth)| {
                    let position = positions.map_or(nth as u64, |positions| positions[nth]);
                    Some((hash?, numbering.number(i, position)))
                });
                sorter.extend(entries).await?;
                read += columns[0].len();
            }
            if read != positions.map_or(files[i].rows as usize, <[u64]>::len) {
                let cause = "it does not hold the rows that its manifest says";
                return Err(Error::damaged(&files[i].location, cause));
            }
        }
        Ok(Layer {
            files,
            runs: self.runs(sorter).await?,
            ..Layer::default()
        })
    }

    pub(super) async fn runs(&self, sorter: Sorter) -> Result<Vec<Run>> {
        let (mut sorted, mut in_work, mut runs) = (sorter.finish().await?, VecDeque::new(), vec![]);
        let most = self.sorted_entries / 4;
        loop {
            let entries;
            (entries, sorted) = spawn_blocking(move || (sorted.take(most), sorted)).await?;
            let entries = entries?;
            let is_last = entries.len() < most;
            if !entries.is_empty() {
                let location = self.table.new_own_location("parquet");
                self.ledger.add(&location);
                let run = Run::write(self.table.io.clone(), location, entries);
                in_work.push_back(spawn(run));
            }
            while (is_last || in_work.len() >= RUNS_IN_WORK)
                && let Some(oldest) = in_work.pop_front()
            {
                runs.push(oldest.await?);
            }
            if is_last {
                return Ok(runs);
            }
        }
    }
}
