//! The files that the states of indexes consist of, for clean-up.

use iceberg::spec::Snapshot;

use super::layer::Layer;
use super::{Key, PREFIX};
use crate::{Result, Table};

impl Table {
    /// Those of all indexes that a snapshot names, dropped ones too.
    pub(crate) async fn index_files(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let (summary, mut files) = (snapshot.summary().additional_properties.iter(), Vec::new());
        for (_, top) in summary.filter(|(key, _)| key.starts_with(PREFIX)) {
            let below = Layer::load(&self.io, top).await?.below.clone();
            for layer in below
                .into_iter()
                .map(|layer| layer.location)
                .chain([top.clone()])
            {
                let runs = &Layer::load(&self.io, &layer).await?.runs;
                files.extend(runs.iter().map(|run| run.location.clone()));
                files.push(layer);
            }
        }
        Ok(files)
    }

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
