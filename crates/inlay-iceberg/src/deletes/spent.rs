//! Finds the delete files that apply to nothing once some data files are gone.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile};

use crate::table::manifests::live_count;
use crate::table::{DeleteIndex, FileDelta};
use crate::{LiveFile, Result, Table};

impl Table {
    /// The delete files among `manifests` that remove no row after `changes`.
    ///
    /// A position delete file is only opened if it may have applied to a file that is removed.
    pub(crate) async fn spent_deletes(
        &self,
        manifests: &[ManifestFile],
        changes: &FileDelta,
    ) -> Result<Vec<Arc<LiveFile>>> {
        let live = manifests
            .iter()
            .filter(|manifest| live_count(manifest) != Some(0));
        let (deletes, mut data): (Vec<_>, Vec<_>) =
            live.partition(|manifest| manifest.content == ManifestContentType::Deletes);
        if deletes.is_empty() || changes.removed().len() == 0 {
            return Ok(Vec::new());
        }
        let mut deletes = self
            .read_manifests(deletes.into_iter().cloned().collect())
            .await?;
        let newest = deletes.iter().map(|file| file.sequence_number()).max();
        data.retain(|manifest| Some(manifest.min_sequence_number) <= newest);
        let mut files = self
            .read_manifests(data.into_iter().cloned().collect())
            .await?;
        files.retain(|file| !changes.removes(file));
        files.extend(
            changes
                .added()
                .filter(|file| file.rows_as_of.is_some())
                .cloned(),
        );

        let folded = changes.removed().flat_map(|file| &file.deletes);
        let folded: HashSet<_> = (folded
            .filter(|file| file.data.content_type() == DataContentType::PositionDeletes))
        .map(|file| file.location())
        .collect();
        let (index, mut needed) = (DeleteIndex::new(self, &deletes), HashSet::new());
        for file in &files {
            for candidate in index.of(file) {
                let location = candidate.location();
                let is_by_position =
                    candidate.data.content_type() == DataContentType::PositionDeletes;
                let is_in_scope = !is_by_position || file.entry.is_some();
                if is_in_scope
                    && !needed.contains(location)
                    && (!folded.contains(location)
                        || self
                            .position_deletes(&candidate)
                            .await?
                            .contains_key(file.location()))
                {
                    needed.insert(location.to_owned());
                }
            }
        }
        deletes.retain(|file| !needed.contains(file.location()));
        Ok(deletes)
    }
}
