use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::DataFile;
use parking_lot::Mutex;

use super::Io;
use crate::{Error, Result};

/// The files that were written but are not committed. Those still listed when it is dropped are removed.
#[derive(Debug)]
pub struct Ledger {
    io: Io,
    locations: Mutex<HashSet<String>>,
}

impl Ledger {
    /// An empty list of files in this storage.
    pub fn new(io: Io) -> Arc<Self> {
        Arc::new(Self {
            io,
            locations: Mutex::default(),
        })
    }

    fn change<T>(&self, change: impl FnOnce(&mut HashSet<String>) -> T) -> T {
        change(&mut self.locations.lock())
    }

    /// Lists a file. Do this before it is created, since a create that fails may still leave it.
    pub(crate) fn add(&self, location: &str) {
        self.change(|locations| locations.insert(location.to_owned()));
    }

    /// Takes files off the list, so that they stay, and returns those that were on it.
    pub(crate) fn keep(&self, is_kept: impl Fn(&str) -> bool) -> Vec<String> {
        self.change(|locations| locations.extract_if(|location| is_kept(location)).collect())
    }

    /// Gives all files up, for the ledger of another machine to [adopt](Self::adopt).
    pub fn hand_over(&self) {
        self.change(HashSet::clear);
    }

    /// Lists the files that one other machine wrote, and makes sure that they are in this storage.
    ///
    /// A path can be on another disk there, and a bucket in another store.
    pub async fn adopt(&self, files: &[&DataFile]) -> Result<()> {
        files.iter().for_each(|file| self.add(file.file_path()));
        let Some(file) = files.last() else {
            return Ok(());
        };
        let (location, size) = (file.file_path(), file.file_size_in_bytes());
        let end = size.saturating_sub(1)..size;
        match self.io.storage().read_ranges(location, &[end]).await {
            Err(error) if error.is_lost() => Err(Error::unusable(
                location,
                "a worker wrote this file, but it is not here; all machines need the same storage",
            )),
            read => read.map(drop),
        }
    }

    /// Removes all listed files now.
    pub(crate) async fn remove_all(&self) {
        remove(self.io.clone(), self.change(std::mem::take)).await;
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        let locations = self.change(std::mem::take);
        if !locations.is_empty() {
            drop((self.io.background).detach(remove(self.io.clone(), locations)));
        }
    }
}

/// A file that stays behind wastes space and does no other harm, so a failure is only logged.
async fn remove(io: Io, locations: HashSet<String>) {
    if let (_, Err(error)) = io.remove(locations.into_iter().collect()).await {
        io.warnings
            .warn(format!("cannot remove an uncommitted file: {error}"));
    }
}
