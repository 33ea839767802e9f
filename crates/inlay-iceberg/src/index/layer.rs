//! One step in the history of an index, as it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::VERSION;
use super::moves::Move;
use super::run::Run;
use crate::storage::Io;
use crate::{Error, Result, json};

/// What opening a layer costs, and what naming a file in it does, in entries.
const LAYER_WEIGHT: u64 = 4096;
const FILE_WEIGHT: u64 = 32;

/// The files of the layers below make their `moves`. Then the `runs` add rows of the `files`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Layer {
    /// By the location of the old file. A file that left the table has no successor.
    pub(super) moves: BTreeMap<String, Option<Move>>,
    /// Their rows are numbered on from one file to the next.
    pub(super) files: Vec<Source>,
    /// In the order of their hashes.
    pub(super) runs: Vec<Run>,
    /// The rest of the stack, bottom first, if this layer is read as its top.
    pub(crate) below: Vec<LayerRef>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Source {
    pub(super) location: String,
    pub(super) rows: u64,
    /// Whether all its keys are in this layer. If not, only those that its move updated are.
    pub(super) whole: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LayerRef {
    pub(crate) location: String,
    pub(super) weight: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    layer: T,
}

impl Layer {
    pub(crate) async fn load(io: &Io, location: &str) -> Result<Arc<Self>> {
        io.cached(location, async {
            match json::parse(location, &io.storage().read(location).await?)? {
                (size, Stored { version, layer }) if version == VERSION => Ok((2 * size, layer)),
                _ => Err(Error::lost(location, "a later version of Inlay wrote it")),
            }
        })
        .await
    }

    pub(crate) fn to_bytes(&self) -> Result<Bytes> {
        let (version, layer) = (VERSION, self);
        json::zipped(&json::to_text(&Stored { version, layer })?)
    }

    /// The layer as others refer to it. Its weight is about what merging it would cost.
    pub(super) fn at(&self, location: String) -> LayerRef {
        let entries: u64 = self.runs.iter().map(|run| run.entries).sum();
        let shifts = self.moves.values().flatten().map(|moved| &moved.shift);
        let edits: u64 = shifts.map(|by| by.deleted.len() + by.updated.len()).sum();
        let files = (self.files.len() + self.moves.len()) as u64;
        LayerRef {
            location,
            weight: LAYER_WEIGHT + FILE_WEIGHT * files + entries + edits,
        }
    }
}

/// Numbers the rows of some files from the first to the last.
#[derive(Debug)]
pub(super) struct Numbering(Vec<u64>);

impl Numbering {
    pub(super) fn of(files: &[Source]) -> Self {
        let mut firsts = vec![0];
        for (i, file) in files.iter().enumerate() {
            firsts.push(firsts[i] + file.rows);
        }
        Self(firsts)
    }

    pub(super) fn number(&self, file: usize, position: u64) -> u64 {
        self.0[file] + position
    }

    /// The file and the position of a row.
    pub(super) fn place(&self, number: u64) -> Option<(usize, u64)> {
        let next = self.0.partition_point(|&first| first <= number);
        (next < self.0.len()).then(|| (next - 1, number - self.0[next - 1]))
    }
}
