//! Defers changes: hides the old rows of a file that stays, and writes their new values to a carrier.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::FormatVersion;
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use super::Writer;
use crate::change::Notes;
use crate::table::Partition;
use crate::{LiveFile, Result, values};

/// Rows wait for their carriers in at most this much memory.
const MOST_WAITING_BYTES: usize = 64 << 20;
const CONCURRENT_WRITES: usize = 16;

/// The changes that one statement defers, on one machine.
#[derive(Debug)]
pub struct Deferral {
    writer: Writer,
    most_bytes: usize,
    state: Mutex<State>,
}

/// The files of a [`Deferral`].
#[derive(Debug)]
pub struct Deferred {
    /// Each data file that has more hidden rows now, with its new delete file.
    pub masks: Vec<(Arc<LiveFile>, Arc<LiveFile>)>,
    /// The files with the new values.
    pub carriers: Vec<LiveFile>,
}

#[derive(Debug, Default)]
struct State {
    /// By the location of their file.
    hidden: BTreeMap<String, Hidden>,
    waiting: HashMap<Partition, (Vec<RecordBatch>, Notes)>,
    waiting_bytes: usize,
    carriers: Vec<LiveFile>,
}

#[derive(Debug)]
struct Hidden {
    file: Arc<LiveFile>,
    rows: RoaringTreemap,
    are_carried: bool,
}

impl Writer {
    /// Whether the table allows deferred changes at all. A hidden row keeps its values, so erasure rules them out.
    pub(super) fn can_defer(&self) -> bool {
        let has_delete_files = match self.table().metadata.format_version() {
            FormatVersion::V1 => false,
            FormatVersion::V2 | FormatVersion::V3 => true,
        };
        has_delete_files
            && !self.0.settings.parquet.erase_removed
            && self.table().check_copyable().is_ok()
    }

    /// Whether so many of a file's rows may be hidden.
    pub(super) fn may_hide(&self, file: &LiveFile, rows: u64) -> bool {
        rows as f64 <= self.0.settings.fold_at_share * file.rows() as f64
    }

    /// Whether a statement under `auto` should defer its changes to this many rows of a file, and not splice it.
    pub async fn should_defer(&self, file: &Arc<LiveFile>, rows: u64) -> Result<bool> {
        let hidden = rows + self.table().deleted_rows(file).await?.count();
        Ok(if !self.can_defer() || hidden >= file.rows() {
            false
        } else if file.is_carrier() {
            true
        } else if file.size() < self.0.settings.defer_from_bytes {
            false
        } else {
            // With carried rows the file is spliced once they are all known, by the fold that this brings about.
            self.may_hide(
                file,
                if file.has_carried_rows() {
                    rows
                } else {
                    hidden
                },
            )
        })
    }

    /// Starts to defer changes. Their rows wait in at most `most_bytes` of memory.
    pub fn deferral(&self, most_bytes: Option<usize>) -> Deferral {
        let most_bytes = most_bytes.unwrap_or(usize::MAX).min(MOST_WAITING_BYTES);
        Deferral {
            writer: self.clone(),
            most_bytes,
            state: Mutex::default(),
        }
    }
}

impl Deferral {
    /// Deletes rows of a file.
    pub fn hide(&self, file: &Arc<LiveFile>, positions: impl IntoIterator<Item = u64>) {
        self.state.lock().hidden_of(file).rows.extend(positions);
    }

    /// Gives the rows at these ascending positions new values, which have the table's stored columns.
    pub async fn replace(
        &self,
        file: &Arc<LiveFile>,
        positions: &[u64],
        rows: RecordBatch,
    ) -> Result<()> {
        let table = self.writer.table();
        let notes = match file.is_carrier() {
            true => Notes::of(table, file).await?,
            false => Arc::default(),
        };
        let is_full = {
            let state = &mut *self.state.lock();
            let hidden = state.hidden_of(file);
            hidden.rows.extend(positions);
            hidden.are_carried = true;
            state.waiting_bytes += rows
                .columns()
                .iter()
                .map(|column| values::size_of(column))
                .sum::<usize>();
            let (batches, homes) = state.waiting.entry(table.partition_of(file)?).or_default();
            batches.push(rows);
            match &*notes {
                // A row that is updated again passes its note on.
                Some(notes) => homes.extend(notes.at(positions)),
                None => homes.extend(
                    positions
                        .iter()
                        .map(|&position| (table.name_of(file), position)),
                ),
            }
            state.waiting_bytes > self.most_bytes
        };
        if is_full {
            self.write_carriers().await?;
        }
        Ok(())
    }

    /// Returns the files, once they are all durable.
    pub async fn finish(self) -> Result<Deferred> {
        let (table, ledger) = (self.writer.table(), &self.writer.0.ledger);
        let hidden = std::mem::take(&mut self.state.lock().hidden).into_values();
        let masks = Vec::from_iter(
            hidden
                .filter(|of| !of.rows.is_empty())
                .map(|of| async move {
                    let mask = table
                        .mask(&of.file, of.rows, of.are_carried, ledger)
                        .await?;
                    Result::<_>::Ok((of.file, mask))
                }),
        );
        let masks = futures::stream::iter(masks)
            .buffer_unordered(CONCURRENT_WRITES)
            .try_collect();
        let ((), masks) = futures::try_join!(self.write_carriers(), masks)?;
        Ok(Deferred {
            masks,
            carriers: self.state.into_inner().carriers,
        })
    }

    async fn write_carriers(&self) -> Result<()> {
        let waiting = {
            let state = &mut *self.state.lock();
            state.waiting_bytes = 0;
            std::mem::take(&mut state.waiting)
        };
        let writes = Vec::from_iter(waiting.into_iter().map(
            |(partition, (rows, notes))| async move {
                self.writer
                    .write_carrier(partition, &rows, Some(&notes))
                    .await
            },
        ));
        let written: Vec<_> = futures::stream::iter(writes)
            .buffer_unordered(CONCURRENT_WRITES)
            .try_collect()
            .await?;
        self.state.lock().carriers.extend(written);
        Ok(())
    }
}

impl State {
    fn hidden_of(&mut self, file: &Arc<LiveFile>) -> &mut Hidden {
        self.hidden
            .entry(file.location().to_owned())
            .or_insert_with(|| Hidden {
                file: file.clone(),
                rows: RoaringTreemap::new(),
                are_carried: false,
            })
    }
}
