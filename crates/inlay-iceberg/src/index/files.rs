//! The files that the states of indexes consist of, for clean-up and relocation.

use std::collections::HashMap;

use super::layer::Layer;
use super::{Key, PREFIX};
use crate::relocation::Mover;
use crate::storage::Io;
use crate::{Result, Table};

/// Those of all indexes that a snapshot's summary names, dropped ones too.
pub(crate) async fn files_of(io: &Io, summary: &HashMap<String, String>) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for (_, top) in summary.iter().filter(|(key, _)| key.starts_with(PREFIX)) {
        let below = Layer::load(io, top).await?.below.clone();
        for layer in below
            .into_iter()
            .map(|layer| layer.location)
            .chain([top.clone()])
        {
            let runs = &Layer::load(io, &layer).await?.runs;
            files.extend(runs.iter().map(|run| run.location.clone()));
            files.push(layer);
        }
    }
    Ok(files)
}

impl Mover {
    /// Writes a layer and those below it with their new paths, and returns where it is then.
    pub(crate) async fn layer(&mut self, old: &str) -> Result<String> {
        if let Some(new) = self.successor(old) {
            return Ok(new);
        }
        let mut layer = match Layer::load(&self.io, &self.path(old)).await {
            // Without it, the index covers fewer files.
            Err(error) if error.is_lost() => return Ok(self.path(old)),
            layer => (*layer?).clone(),
        };
        for below in &mut layer.below {
            below.location = Box::pin(self.layer(&below.location)).await?;
        }
        let moves = std::mem::take(&mut layer.moves).into_iter();
        layer.moves = moves.map(|(from, to)| (self.path(&from), to)).collect();
        let files = (layer.files.iter_mut().map(|file| &mut file.location))
            .chain(layer.runs.iter_mut().map(|run| &mut run.location))
            .chain(
                layer
                    .moves
                    .values_mut()
                    .flatten()
                    .map(|moved| &mut moved.to),
            );
        files.for_each(|file| *file = self.path(file));
        self.write(old, ".json.gz", layer.to_bytes()?).await
    }
}

impl Table {
    /// Whether the head of a branch has an index only through an ancestor for which `goes` holds.
    /// That is so after a commit by another engine.
    pub(crate) fn borrows_index(&self, branch: &str, goes: impl Fn(i64) -> bool) -> bool {
        let head = self.refs.get(branch).map(|head| head.snapshot_id);
        let keys = self.indexes().into_iter();
        keys.filter_map(|index| Key::new(&index.field_ids, self.metadata.current_schema()).ok())
            .any(|key| {
                let name = key.state_name();
                let mut lenders = self.ancestors(head);
                let lender = lenders.find(|one| {
                    goes(one.snapshot_id())
                        || one.summary().additional_properties.contains_key(&name)
                });
                lender.is_some_and(|one| goes(one.snapshot_id()))
            })
    }
}
