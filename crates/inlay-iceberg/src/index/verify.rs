//! Compares an index with the keys of the files that it covers.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use roaring::RoaringTreemap;
use twox_hash::XxHash64;

use super::Index;
use super::key::{Key, hashes};
use super::layer::{Layer, Numbering};
use super::lookup::follow;
use super::stack::Coverage;
use crate::{Error, LiveFile, Result, Version};

/// The entries of one file, as a sum that does not depend on their order.
#[derive(Default, PartialEq)]
struct Fingerprint {
    positions: RoaringTreemap,
    sum: u64,
}

impl Fingerprint {
    fn add(&mut self, hash: u64, position: u64) {
        if self.positions.insert(position) {
            self.sum = self
                .sum
                .wrapping_add(XxHash64::oneshot(hash, &position.to_le_bytes()));
        }
    }
}

impl Version {
    /// Unlike a search, this fails for a part of the index that is lost.
    pub(crate) async fn verify_index(&self, index: &Index, files: &[Arc<LiveFile>]) -> Result<()> {
        let (table, Ok(key)) = (self.table(), Key::new(&index.field_ids, self.schema())) else {
            return Ok(());
        };
        let mut layers = Vec::new();
        if let Some(location) = table.tops(&key, self.snapshot()).first() {
            let top = Layer::load(&table.io, location).await?;
            for below in &top.below {
                layers.push(Layer::load(&table.io, &below.location).await?);
            }
            layers.push(top);
        }
        let mut indexed = HashMap::<&str, Fingerprint>::new();
        for (i, layer) in layers.iter().enumerate() {
            let numbering = Numbering::of(&layer.files);
            for run in &layer.runs {
                for (hash, number) in run.read(&table.io).await? {
                    if let Some((file, position)) = numbering.place(number)
                        && let Some((file, position)) =
                            follow(&layer.files[file].location, position, &layers[i + 1..])
                    {
                        indexed.entry(file).or_default().add(hash, position);
                    }
                }
            }
        }
        let coverage = Coverage::of(&layers);
        for file in files.iter().filter(|file| coverage.has(file)) {
            let batches =
                table.read_columns(file.clone(), self.schema(), key.columns.clone(), None);
            let (mut batches, mut found, mut first) = (batches.await?, Fingerprint::default(), 0);
            while let Some(columns) = batches.try_next().await? {
                for (hash, position) in hashes(&columns)?.zip(first..) {
                    hash.into_iter().for_each(|hash| found.add(hash, position));
                }
                first += columns[0].len() as u64;
            }
            if found != indexed.remove(file.location()).unwrap_or_default() {
                let cause = format!(
                    "the index {} does not have its keys; drop the index and create it again",
                    index.name
                );
                return Err(Error::damaged(file.location(), cause));
            }
        }
        Ok(())
    }
}
