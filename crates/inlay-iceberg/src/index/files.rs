//! The files that the states of indexes consist of, for clean-up and relocation.

use std::collections::HashMap;

use super::Key;
use super::layer::Layer;
use crate::storage::Io;
use crate::table::INDEX_PREFIX;
use crate::{Result, Table};

/// Those of all indexes that a snapshot's summary names, dropped ones too.
pub(crate) async fn files_of(io: &Io, summary: &HashMap<String, String>) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for (_, top) in summary
        .iter()
        .filter(|(key, _)| key.starts_with(INDEX_PREFIX))
    {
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

/// The data files that those indexes have entries of, or name at all.
pub(crate) async fn data_files_of(
    io: &Io,
    summary: &HashMap<String, String>,
) -> Result<Vec<String>> {
    let mut files = Vec::new();
    for layer in files_of(io, summary).await? {
        if layer.ends_with(".json.gz") {
            let layer = Layer::load(io, &layer).await?;
            files.extend(layer.files.iter().map(|file| file.location.clone()));
            files.extend(layer.moves.keys().cloned());
        }
    }
    Ok(files)
}

impl Layer {
    /// Gives the data files and the runs that it names other locations. The layers below keep theirs.
    pub(crate) fn move_files(&mut self, path: impl Fn(&str) -> String) {
        let moves = std::mem::take(&mut self.moves).into_iter();
        self.moves = moves.map(|(from, to)| (path(&from), to)).collect();
        let files = (self.files.iter_mut().map(|file| &mut file.location))
            .chain(self.runs.iter_mut().map(|run| &mut run.location))
            .chain(self.moves.values_mut().flatten().map(|moved| &mut moved.to));
        files.for_each(|file| *file = path(file));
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
