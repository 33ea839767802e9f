//! Leaves nothing in a table's files but its rows, once some have been deleted.
//!
//! No step needs to know which values are to go. A value that an UPDATE replaced long ago is as much a
//! trace as one of the deleted rows, and only a file that was encoded from live rows is known to have none.
//!
//! 1. [`survey`] lists the table's [`Holdings`], and plans an [`Erasure`] with all that stands in its way.
//! 2. The caller deletes the rows.
//! 3. A [`Scrub`] has each file encoded anew that may have more than its live rows, and ends in a
//!    [`Sealed`] snapshot whose manifests and indexes know of no other file.
//! 4. [`sweep`] expires all that does not descend from that snapshot, and deletes what is left over.
//!
//! Each step starts from the table as it is, so after a crash or a conflict all can be done again.
//! [`strays`] tells apart the files in the table's folder that no snapshot names.

mod scrub;
mod strays;
mod survey;
mod sweep;

use std::collections::HashSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use uuid::Uuid;

use super::reach::CONCURRENT_READS;
use crate::catalog::Name;
use crate::{Error, LiveFile, Result, Table, Transaction};

pub use self::scrub::{Scrub, Sealed};
pub use self::survey::Holdings;

/// What an erasure may do beyond the usual.
#[derive(Debug, Clone, Copy, Default)]
pub struct ErasureOptions {
    /// Whether it drops the tags and branches that may hold a trace.
    pub drop_refs: bool,
    /// Whether it deletes the orphans that another engine may be about to commit.
    pub allow_recent: bool,
}

/// What an erasure did to one table, or would do.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Erased {
    /// The rows that were deleted.
    pub rows: u64,
    /// The data files that were encoded anew.
    pub rewritten_files: u64,
    /// The snapshots that were expired.
    pub snapshots: u64,
    /// The orphans that were deleted, metadata files aside.
    pub orphans: u64,
    /// The tags and branches that were dropped.
    pub refs: Vec<String>,
}

/// The plan of an erasure in one table.
#[derive(Debug)]
pub struct Erasure {
    name: Name,
    uuid: Uuid,
    options: ErasureOptions,
    /// When the main branch got the head that it had at the survey.
    head_since_ms: i64,
    /// The snapshots of tags and branches that are known to hold no trace.
    harmless: HashSet<i64>,
    /// What would keep a trace, each with what would help. Nothing may be changed unless there is none.
    pub obstacles: Vec<String>,
    /// What is out of its reach, and may or may not hold a trace.
    pub doubts: Vec<String>,
    /// What it is likely to do, but for the rows.
    pub forecast: Erased,
}

impl Erasure {
    /// The name of its table.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Its table, as a transaction sees it.
    pub async fn table(&self, transaction: &Transaction) -> Result<Table> {
        let table = transaction.table(&self.name).await?;
        match table.metadata.uuid() == self.uuid || self.uuid.is_nil() {
            true => Ok(table),
            false => Err(self.conflict("put another table in its place")),
        }
    }

    fn conflict(&self, theirs: &str) -> Error {
        let name = &self.name;
        Error::Conflict(format!(
            "this erased rows of {name}, but another writer {theirs}"
        ))
    }
}

impl Table {
    /// Whether a data file may have bytes of rows or values that are gone, or the name of a file that had them.
    async fn may_have_residue(&self, file: &LiveFile) -> Result<bool> {
        Ok(file.has_deletes() || file.is_carrier() || self.is_spliced(file).await?)
    }

    async fn is_spliced(&self, file: &LiveFile) -> Result<bool> {
        let footer = self.io.footer(file.location(), file.size()).await?;
        Ok(inlay_parquet::is_spliced(&footer))
    }

    /// The names of those of these files that have no residue.
    async fn clean_among(&self, files: &[Arc<LiveFile>]) -> Result<HashSet<String>> {
        let looks = Vec::from_iter(files.iter().map(|file| self.may_have_residue(file)));
        let has_residue: Vec<_> = stream::iter(looks)
            .buffered(CONCURRENT_READS)
            .try_collect()
            .await?;
        let clean = files.iter().zip(has_residue).filter(|(_, has)| !has);
        Ok(clean
            .map(|(file, _)| self.name_of(file).to_owned())
            .collect())
    }
}
