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
use crate::task::Task;
use crate::{Error, LiveFile, Result, Table};

/// With the runs that are being encoded, building takes about 100 MB, whatever the table's size.
const SORTED_ENTRIES: usize = 1 << 21;
const RUN_ENTRIES: usize = 1 << 19;
const RUNS_IN_WORK: usize = 2;

/// A file, and the positions in it whose keys are wanted, unless all are.
pub(super) type Wanted = (Arc<LiveFile>, Option<Vec<u64>>);

pub(super) struct Builder<'a> {
    pub(super) table: &'a Table,
    pub(super) ledger: &'a Ledger,
}

impl Builder<'_> {
    pub(super) fn sorter(&self) -> Sorter {
        Sorter::new(SORTED_ENTRIES)
    }

    /// A layer with the keys of these rows.
    pub(super) async fn layer(&self, key: &Key, wanted: Vec<Wanted>) -> Result<Layer> {
        let source = |(file, positions): &Wanted| Source {
            location: file.location().to_owned(),
            rows: file.data.record_count(),
            whole: positions.is_none(),
        };
        let files: Vec<_> = wanted.iter().map(source).collect();
        let (numbering, mut sorter) = (Numbering::of(&files), self.sorter());
        for (i, (file, positions)) in wanted.into_iter().enumerate() {
            let (columns, positions) = (key.columns.clone(), positions.as_deref());
            let mut batches = self.table.read_columns(file, columns, positions).await?;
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
                return Err(Error::file(&files[i].location, cause));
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
        loop {
            let entries;
            (entries, sorted) = spawn_blocking(move || (sorted.take(RUN_ENTRIES), sorted)).await?;
            let entries = entries?;
            let is_last = entries.len() < RUN_ENTRIES;
            if !entries.is_empty() {
                let location = self.table.new_index_location("parquet");
                self.ledger.add(&location);
                let run = Run::write(self.table.io.clone(), location, entries);
                in_work.push_back(Task::spawn(run));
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
