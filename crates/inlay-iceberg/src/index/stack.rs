//! Finds the state of an index for a snapshot, and works out which files it covers.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::join_all;
use iceberg::spec::SnapshotRef;

use super::key::Key;
use super::layer::{Layer, LayerRef};
use crate::{Error, LiveFile, Result, Table};

/// The states that are tried before an index counts as lost.
const MOST_TRIES: usize = 4;

/// The row count of each file whose keys are all in some layers, by its location.
pub(super) struct Coverage<'a>(HashMap<&'a str, u64>);

impl Table {
    /// The top layers that could serve a snapshot, best first: its own, those of its ancestors,
    /// and then those of the oldest snapshots.
    pub(super) fn tops(&self, key: &Key, snapshot: Option<&SnapshotRef>) -> Vec<&String> {
        let (name, mut seen) = (key.state_name(), HashSet::new());
        let by_age = std::iter::once_with(|| {
            let mut all: Vec<_> = self.metadata.snapshots().collect();
            all.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
            all
        });
        (self.ancestors(snapshot.map(|snapshot| snapshot.snapshot_id())))
            .chain(by_age.flatten())
            .filter_map(|snapshot| snapshot.summary().additional_properties.get(&name))
            .filter(|location| seen.insert(*location))
            .take(MOST_TRIES)
            .collect()
    }

    /// The layers for a snapshot, bottom first, under the best top that is not lost.
    pub(super) async fn stack(
        &self,
        key: &Key,
        snapshot: Option<&SnapshotRef>,
    ) -> Result<Vec<LayerRef>> {
        for location in self.tops(key, snapshot) {
            match Layer::load(&self.io, location).await {
                Ok(top) => return Ok([&top.below[..], &[top.at(location.clone())]].concat()),
                Err(error) => self.give_up_if_lost(error).await?,
            }
        }
        Ok(Vec::new())
    }

    /// Loads layers. Without one that is lost, the others just cover fewer files.
    pub(super) async fn layers(&self, stack: &[LayerRef]) -> Result<Vec<Arc<Layer>>> {
        let loads = stack
            .iter()
            .map(|layer| Layer::load(&self.io, &layer.location));
        let mut layers = Vec::new();
        for loaded in join_all(loads).await {
            match loaded {
                Ok(layer) => layers.push(layer),
                Err(error) => self.give_up_if_lost(error).await?,
            }
        }
        Ok(layers)
    }

    /// A passing failure stays one, since a commit would cut the layer out of all later states.
    pub(super) async fn give_up_if_lost(&self, error: Error) -> Result<()> {
        if !error.is_lost() {
            return Err(error);
        }
        self.warn_of_index(&error).await;
        Ok(())
    }

    /// An expiry deletes the layers of the snapshots that it drops, and the index is none the worse for that.
    pub(super) async fn warn_of_index(&self, error: &Error) {
        if error.is_lost() && self.io.warnings.is_loss_excused().await {
            return;
        }
        self.io.warnings.warn(format!(
            "a part of an index of {} cannot be read, so more rows are scanned; \
             if this lasts, drop the index and create it again: {error}",
            self.name
        ));
    }
}

impl<'a> Coverage<'a> {
    pub(super) fn of(layers: &'a [Arc<Layer>]) -> Self {
        let mut rows = HashMap::<&str, u64>::new();
        for layer in layers {
            for (from, moved) in &layer.moves {
                if let (Some(before), Some(moved)) = (rows.remove(from.as_str()), moved) {
                    rows.insert(&moved.to, before.saturating_sub(moved.shift.deleted.len()));
                }
            }
            let whole = layer.files.iter().filter(|file| file.whole);
            rows.extend(whole.map(|file| (file.location.as_str(), file.rows)));
        }
        Self(rows)
    }

    pub(super) fn has(&self, file: &LiveFile) -> bool {
        self.0.get(file.location()) == Some(&file.rows())
    }

    pub(super) fn locations(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().copied()
    }
}
