use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use bytes::Bytes;

use crate::chunk::encode::encode_chunk;
use crate::column::shred::shred;
use crate::fetched::Fetched;
use crate::splice::Task;
use crate::{Chunk, Error, Layout, Result};

/// The work on one column of one row group. Jobs share nothing, so any number may run at once.
#[derive(Debug)]
pub struct Job {
    pub(crate) ranges: Vec<Range<u64>>,
    pub(crate) work: Work,
}

#[derive(Debug)]
pub(crate) enum Work {
    Encode {
        layout: Arc<Layout>,
        leaf: usize,
        pieces: Vec<ArrayRef>,
    },
    Splice(Task),
}

impl Job {
    /// The jobs that encode these rows, of which there must be some, as one new row group.
    pub fn encode(layout: &Arc<Layout>, rows: &[RecordBatch]) -> Result<Vec<Job>> {
        if rows.iter().all(|batch| batch.num_rows() == 0) {
            return Err(Error::Invalid("a row group needs rows".into()));
        }
        for batch in rows {
            if batch.num_columns() != layout.arrow.fields().len() {
                return Err(Error::Invalid(
                    "the rows do not have the layout's columns".into(),
                ));
            }
            (batch.columns().iter().enumerate())
                .try_for_each(|(i, array)| layout.check(i, array))?;
        }
        let jobs = layout.leaves.iter().enumerate().map(|(leaf, found)| {
            let pieces = rows
                .iter()
                .map(|batch| batch.column(found.column).clone())
                .collect();
            Job {
                ranges: Vec::new(),
                work: Work::Encode {
                    layout: layout.clone(),
                    leaf,
                    pieces,
                },
            }
        });
        Ok(jobs.collect())
    }

    /// The ranges of the old file that [`Job::run`] needs.
    pub fn ranges(&self) -> &[Range<u64>] {
        &self.ranges
    }

    /// Whether the job only copies. It then takes too little time to be worth another thread.
    pub fn is_copy(&self) -> bool {
        matches!(&self.work, Work::Splice(task) if task.is_copy())
    }

    /// Does the work, given the bytes of each of [`Job::ranges`].
    pub fn run(self, bytes: Vec<Bytes>) -> Result<Vec<Chunk>> {
        let fetched = Fetched::new(self.ranges, bytes)?;
        match self.work {
            Work::Encode {
                layout,
                leaf,
                pieces,
            } => {
                let leaf = &layout.leaves[leaf];
                Ok(vec![encode_chunk(
                    leaf,
                    shred(leaf, &pieces)?,
                    &layout.options,
                )?])
            }
            Work::Splice(task) => task.run(fetched),
        }
    }
}
