//! Runs the jobs of a row group: reads their bytes in few requests, and then gives them threads.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::try_join_all;
use inlay_parquet::{Chunk, Job, Stamp};
use tokio::sync::Semaphore;

use super::Writer;
use crate::task::{Task, spawn};
use crate::{Error, LiveFile, Result};

/// Neighbouring jobs share a read of up to this many bytes.
const READ_BYTES: u64 = 4 << 20;

/// Small jobs share a turn on a thread until they have this many bytes. A smaller read counts as one of this size.
const TURN_BYTES: u64 = 256 << 10;

/// What all jobs of a writer share.
#[derive(Debug)]
pub(super) struct Capacity {
    threads: Arc<Semaphore>,
    /// One permit for each [`TURN_BYTES`] that are being read, or wait for a thread.
    reads: Semaphore,
}

impl Capacity {
    pub(super) fn new(threads: usize) -> Self {
        // One more, so that a core has work while the next job is handed over.
        let threads = threads.clamp(1, 1024) + usize::from(threads > 1);
        Self {
            threads: Arc::new(Semaphore::new(threads)),
            reads: Semaphore::new((threads + 1) * (READ_BYTES / TURN_BYTES) as usize),
        }
    }
}

impl Writer {
    /// Starts the jobs of one row group, which read from `source` if they splice.
    pub(super) fn start(
        &self,
        jobs: Vec<Job>,
        stamp: Option<Stamp>,
        source: Option<&Arc<LiveFile>>,
    ) -> Task<Vec<Chunk>> {
        let (writer, source) = (self.clone(), source.cloned());
        spawn(async move {
            let mut chunks = writer.run(jobs, source.as_deref()).await?;
            if let Some(stamp) = stamp {
                chunks.extend(writer.run(stamp.jobs(&chunks)?, source.as_deref()).await?);
            }
            Ok(chunks)
        })
    }

    async fn run(&self, jobs: Vec<Job>, source: Option<&LiveFile>) -> Result<Vec<Chunk>> {
        let reads = in_groups(jobs, READ_BYTES, bytes_read).into_iter();
        let chunks = try_join_all(reads.map(|jobs| self.read_and_run(jobs, source))).await?;
        Ok(chunks.into_iter().flatten().collect())
    }

    async fn read_and_run(&self, jobs: Vec<Job>, source: Option<&LiveFile>) -> Result<Vec<Chunk>> {
        let ranges = Vec::from_iter(jobs.iter().flat_map(Job::ranges).cloned());
        let size = jobs.iter().map(bytes_read).sum::<u64>().min(READ_BYTES);
        let reads = &self.0.capacity.reads;
        let _room = reads.acquire_many(size.div_ceil(TURN_BYTES) as u32).await;
        let mut bytes = match source.filter(|_| !ranges.is_empty()) {
            Some(source) => self.table().io.read_pages(&source.data, &ranges).await?,
            None => Vec::new(),
        }
        .into_iter();
        // The work of a job that reads nothing and is no copy is unknown.
        let work = |job: &Job| match bytes_read(job) {
            0 if !job.is_copy() => TURN_BYTES,
            bytes => bytes,
        };
        let location = source.map_or("a new file", LiveFile::location);
        let turns = in_groups(jobs, TURN_BYTES, work).into_iter().map(|jobs| {
            let with_bytes = |job: Job| (bytes.by_ref().take(job.ranges().len()).collect(), job);
            self.take_turn(jobs.into_iter().map(with_bytes).collect(), location)
        });
        let chunks = try_join_all(Vec::from_iter(turns)).await?;
        Ok(chunks.into_iter().flatten().collect())
    }

    async fn take_turn(&self, jobs: Vec<(Vec<Bytes>, Job)>, location: &str) -> Result<Vec<Chunk>> {
        let only_copies = jobs.iter().all(|(_, job)| job.is_copy());
        let run = move || {
            let mut chunks = Vec::new();
            for (bytes, job) in jobs {
                chunks.extend(job.run(bytes)?);
            }
            Ok(chunks)
        };
        let chunks = if only_copies {
            run()
        } else {
            let turn = self.0.capacity.threads.clone().acquire_owned().await;
            let run = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                run()
            });
            // Whole columns are decoded by the `parquet` crate, which panics on some damage.
            run.await.map_err(|cause| Error::damaged(location, cause))?
        };
        chunks.map_err(|cause| Error::parquet(location, cause))
    }
}

fn bytes_read(job: &Job) -> u64 {
    job.ranges()
        .iter()
        .map(|range| range.end - range.start)
        .sum()
}

/// Neighbouring jobs, in groups whose sizes add up to at most `most`. A larger job is alone.
fn in_groups(jobs: Vec<Job>, most: u64, size_of: impl Fn(&Job) -> u64) -> Vec<Vec<Job>> {
    let (mut groups, mut size) = (Vec::<Vec<_>>::new(), 0);
    for job in jobs {
        let own = size_of(&job);
        size += own;
        match groups.last_mut() {
            Some(last) if size <= most || own == 0 => last.push(job),
            _ => {
                groups.push(vec![job]);
                size = own;
            }
        }
    }
    groups
}
