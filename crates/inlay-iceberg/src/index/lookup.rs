//! Finds the rows of some keys.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use futures::{StreamExt, TryStreamExt};

use super::Index;
use super::key::{Key, hashes};
use super::layer::{Layer, Numbering};
use super::stack::Coverage;
use crate::storage::Io;
use crate::{LiveFile, Result, Version};

const CONCURRENT_SEARCHES: usize = 8;

/// For each file that was asked about: the ascending positions of the rows that may have one of
/// the keys, or `None` if the index does not cover the file.
pub type Found = Vec<Option<Vec<u64>>>;

/// How much of one version of a table an index covers.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct IndexStatus {
    /// The rows of the files that it covers.
    pub keys: u64,
    /// The size of its runs.
    pub bytes: u64,
    /// The data files that it covers.
    pub files_covered: u64,
    /// All data files.
    pub files: u64,
}

impl Version {
    /// Looks up keys, which come as batches of the index's columns in their own types.
    ///
    /// Returns `None` if the index covers none of the files, or finds over `most_rows` rows.
    pub async fn find_keys(
        &self,
        index: &Index,
        keys: &[Vec<ArrayRef>],
        files: &[Arc<LiveFile>],
        most_rows: usize,
    ) -> Result<Option<Found>> {
        let mut wanted = Vec::new();
        for columns in keys {
            wanted.extend(hashes(columns)?.flatten());
        }
        wanted.sort_unstable();
        wanted.dedup();

        let (mut layers, mut numbers, mut room) = (Vec::new(), Vec::new(), most_rows);
        for layer in self.layers(index).await {
            match search(self.table().io(), &layer, &wanted, room).await {
                Ok(Some(found)) => {
                    room -= found.len();
                    layers.push(layer);
                    numbers.push(found);
                }
                Ok(None) => return Ok(None),
                Err(error) => self.table().warn_of_index(&error).await,
            }
        }

        let mut by_file = HashMap::<_, Vec<_>>::new();
        for (i, (layer, numbers)) in layers.iter().zip(numbers).enumerate() {
            let numbering = Numbering::of(&layer.files);
            let places = numbers.into_iter().filter_map(|number| {
                let (file, position) = numbering.place(number)?;
                follow(&layer.files[file].location, position, &layers[i + 1..])
            });
            places.for_each(|(file, position)| by_file.entry(file).or_default().push(position));
        }
        let coverage = Coverage::of(&layers);
        let positions = |file: &Arc<LiveFile>| {
            let mut positions = by_file.get(file.location()).cloned().unwrap_or_default();
            positions.sort_unstable();
            positions.dedup();
            coverage.has(file).then_some(positions)
        };
        let found: Found = files.iter().map(positions).collect();
        Ok(found.iter().any(Option::is_some).then_some(found))
    }

    /// Tells how much of this version an index covers.
    pub async fn index_status(&self, index: &Index) -> Result<IndexStatus> {
        let (mut layers, files) = (Vec::new(), self.files(None).await?.files);
        for layer in self.layers(index).await {
            let footers: Vec<_> = layer
                .runs
                .iter()
                .map(|run| run.footer(self.table().io()))
                .collect();
            let footers = futures::stream::iter(footers).buffer_unordered(CONCURRENT_SEARCHES);
            match footers.try_for_each(|_| std::future::ready(Ok(()))).await {
                Ok(()) => layers.push(layer.clone()),
                Err(error) => self.table().warn_of_index(&error).await,
            }
        }
        let coverage = Coverage::of(&layers);
        let covered = || files.iter().filter(|file| coverage.has(file));
        let runs = layers.iter().flat_map(|layer| &layer.runs);
        Ok(IndexStatus {
            keys: covered().map(|file| file.rows()).sum(),
            bytes: runs.map(|run| run.size).sum(),
            files_covered: covered().count() as u64,
            files: files.len() as u64,
        })
    }

    /// There are none for a version that lacks a column of the key.
    async fn layers(&self, index: &Index) -> Vec<Arc<Layer>> {
        let (table, Ok(key)) = (self.table(), Key::new(&index.field_ids, self.schema())) else {
            return Vec::new();
        };
        let layers = async {
            table
                .layers(&table.stack(&key, self.snapshot()).await?)
                .await
        };
        let layers = layers.await;
        if let Err(error) = &layers {
            table.warn_of_index(error).await;
        }
        layers.unwrap_or_default()
    }
}

/// The numbers of a layer's rows that have these hashes, unless there are over `most`.
async fn search(io: &Io, layer: &Layer, hashes: &[u64], most: usize) -> Result<Option<Vec<u64>>> {
    let searches: Vec<_> = layer
        .runs
        .iter()
        .map(|run| run.search(io, hashes))
        .collect();
    let mut searches = futures::stream::iter(searches).buffer_unordered(CONCURRENT_SEARCHES);
    let mut numbers = Vec::new();
    while let Some(found) = searches.try_next().await? {
        numbers.extend(found);
        if numbers.len() > most {
            return Ok(None);
        }
    }
    Ok(Some(numbers))
}

/// Where a row is after the moves of these layers, if it still has its key.
pub(super) fn follow<'a>(
    file: &'a str,
    position: u64,
    above: &'a [Arc<Layer>],
) -> Option<(&'a str, u64)> {
    above
        .iter()
        .try_fold((file, position), |(file, position), layer| {
            match layer.moves.get(file) {
                None => Some((file, position)),
                Some(None) => None,
                Some(Some(moved)) => Some((moved.to.as_str(), moved.shift.follow(position)?)),
            }
        })
}
