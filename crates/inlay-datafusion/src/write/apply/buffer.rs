//! Holds the changes to old rows until all are known, and gives them out file by file.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::{partition, sort_to_indices, take_record_batch};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::StreamExt;
use futures::stream::{self, BoxStream, Peekable};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::on_disk::{OnDisk, OnDiskWriter};
use crate::Result;
use crate::memory::spill::Spill;
use crate::memory::streams::Batches;
use crate::memory::{Part, fit_to_keep, is_strict, memory_size};
use crate::task::blocking;
use crate::write::changes::ChangeColumns;

/// The permits that stand for the whole share of memory.
const PERMITS: usize = 1024;

/// The changes to old rows, by file. It spills them when they pass its share of the memory limit.
pub(super) struct ChangeBuffer {
    context: Arc<TaskContext>,
    share: Option<usize>,
    memory: MemoryReservation,
    by_file: BTreeMap<u32, Vec<RecordBatch>>,
    /// Each is in the order of the files, so all are read once, side by side.
    spills: Vec<Spill>,
    /// The bytes of all changes to each file.
    sizes: BTreeMap<u32, usize>,
}

/// All changes to one file.
pub(super) struct ChangesOfFile {
    pub(super) file_id: u32,
    pub(super) changes: Unsorted,
    /// Keep this until the file is edited.
    pub(super) memory: MemoryGrant,
}

/// Changes in the order in which they came.
pub(super) enum Unsorted {
    InMemory(Vec<RecordBatch>),
    /// There are too many for memory. These are one for each row, and a position that had more.
    OnDisk(OnDisk, Option<u64>),
}

/// The memory of one file's changes. Dropping it lets those of further files be read back.
pub(super) struct MemoryGrant {
    _reservation: MemoryReservation,
    _permit: Option<OwnedSemaphorePermit>,
}

impl ChangeBuffer {
    pub(super) fn new(context: Arc<TaskContext>) -> Self {
        Self {
            share: Part::Changes.share(&context),
            memory: MemoryConsumer::new("the changes of a write").register(context.memory_pool()),
            by_file: BTreeMap::new(),
            spills: Vec::new(),
            sizes: BTreeMap::new(),
            context,
        }
    }

    pub(super) fn file_ids(&self) -> impl Iterator<Item = u32> {
        self.sizes.keys().copied()
    }

    pub(super) fn spills(&self) -> usize {
        self.spills.len()
    }

    /// All changes, unless some have been spilled.
    pub(super) fn in_memory(&mut self) -> Option<Vec<&mut RecordBatch>> {
        (self.spills.is_empty()).then(|| self.by_file.values_mut().flatten().collect())
    }

    /// Takes changes to any files, in any order. None may be of a new row.
    pub(super) async fn add(&mut self, mut changes: RecordBatch) -> Result<()> {
        if !changes.file_ids().values().is_sorted() {
            let order = sort_to_indices(changes.file_ids(), None, None)?;
            changes = take_record_batch(&changes, &order)?;
        }
        let changes = fit_to_keep(&changes, is_strict(&self.context))?;
        let mut added = 0;
        for rows in partition(&[Arc::new(changes.file_ids().clone())])?.ranges() {
            let (file, rows) = (
                changes.file_ids().values()[rows.start],
                changes.slice(rows.start, rows.len()),
            );
            let size = memory_size(&rows);
            added += size;
            *self.sizes.entry(file).or_default() += size;
            self.by_file.entry(file).or_default().push(rows);
        }
        let is_over = self
            .share
            .is_some_and(|share| self.memory.size() + added > share);
        if is_over || self.memory.try_grow(added).is_err() {
            self.spill().await?;
        }
        Ok(())
    }

    async fn spill(&mut self) -> Result<()> {
        let batches: Vec<_> = std::mem::take(&mut self.by_file)
            .into_values()
            .flatten()
            .collect();
        if !batches.is_empty() {
            self.spills
                .push(Spill::write(batches, &self.context).await?);
        }
        self.memory.free();
        Ok(())
    }

    /// Gives the changes file by file. Spilled ones are read back only as earlier grants are dropped.
    pub(super) async fn into_files(mut self) -> Result<BoxStream<'static, Result<ChangesOfFile>>> {
        if self.spills.is_empty() {
            let Self { memory, sizes, .. } = self;
            let files = self.by_file.into_iter().map(move |(id, batches)| {
                let grant = MemoryGrant {
                    _reservation: memory.split(sizes[&id]),
                    _permit: None,
                };
                Ok(ChangesOfFile {
                    file_id: id,
                    changes: Unsorted::InMemory(batches),
                    memory: grant,
                })
            });
            return Ok(stream::iter(files).boxed());
        }
        self.spill().await?;
        let spills = self
            .spills
            .into_iter()
            .map(|spill| Ok(spill.read()?.peekable()));
        let reading = SpillReader {
            spills: spills.collect::<Result<_>>()?,
            permits: Arc::new(Semaphore::new(PERMITS)),
            share: self.share.unwrap_or(1).max(1),
            memory: self.memory,
            context: self.context,
        };
        let next = async |(mut reading, mut sizes): (SpillReader, BTreeMap<u32, usize>)| {
            let (id, size) = sizes.pop_first()?;
            Some((reading.file(id, size).await, (reading, sizes)))
        };
        Ok(stream::unfold((reading, self.sizes), next).boxed())
    }
}

struct SpillReader {
    spills: Vec<Peekable<Batches>>,
    permits: Arc<Semaphore>,
    share: usize,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
}

impl SpillReader {
    async fn file(&mut self, id: u32, size: usize) -> Result<ChangesOfFile> {
        let permits = size
            .saturating_mul(PERMITS)
            .div_ceil(self.share)
            .min(PERMITS);
        let permit = self
            .permits
            .clone()
            .acquire_many_owned(permits as u32)
            .await;
        let memory = self.memory.new_empty();
        let changes = if size <= 2 * self.share && memory.try_grow(size).is_ok() {
            let mut batches = Vec::new();
            while let Some(batch) = self.next_of(id).await {
                batches.push(batch?);
            }
            Unsorted::InMemory(batches)
        } else {
            self.on_disk(id).await?
        };
        let grant = MemoryGrant {
            _reservation: memory,
            _permit: permit.ok(),
        };
        Ok(ChangesOfFile {
            file_id: id,
            changes,
            memory: grant,
        })
    }

    async fn on_disk(&mut self, id: u32) -> Result<Unsorted> {
        let mut writer = None;
        while let Some(batch) = self.next_of(id).await {
            let (batch, context) = (batch?, self.context.clone());
            let add = move || {
                let mut writer =
                    writer.map_or_else(|| OnDiskWriter::new(batch.schema(), &context), Ok)?;
                writer.add(&batch).map(|()| writer)
            };
            writer = Some(blocking(add).await?);
        }
        let writer = writer.ok_or_else(|| internal_datafusion_err!("a file has no changes"))?;
        let (changes, repeated) = blocking(|| writer.finish()).await?;
        Ok(Unsorted::OnDisk(changes, repeated))
    }

    /// The next changes to this file, from any spill.
    async fn next_of(&mut self, id: u32) -> Option<Result<RecordBatch>> {
        let is_due = |next: &Result<RecordBatch>| {
            next.as_ref()
                .map_or(true, |b| b.file_ids().values()[0] == id)
        };
        for spill in &mut self.spills {
            if let Some(batch) = Pin::new(spill).next_if(is_due).await {
                return Some(batch);
            }
        }
        None
    }
}
