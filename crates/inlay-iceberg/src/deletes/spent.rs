//! Finds the delete files that apply to nothing once some data files are gone.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{DataContentType, ManifestContentType, ManifestFile};

use crate::table::manifests::live_count;
use crate::table::{DeleteIndex, FileDelta, only_file};
use crate::{LiveFile, Result, Table};

impl Table {
    /// The delete files among `manifests` that remove no row after `changes`.
    ///
    /// One that names its data file goes with that. To judge the others, and with `is_thorough` those whose
    /// data file another engine removed, it reads the manifests of all older data files.
    pub(crate) async fn spent_deletes(
        &self,
        manifests: &[ManifestFile],
        changes: &FileDelta,
        is_thorough: bool,
    ) -> Result<Vec<Arc<LiveFile>>> {
        let live = manifests
            .iter()
            .filter(|manifest| live_count(manifest) != Some(0));
        let (deletes, mut data): (Vec<_>, Vec<_>) =
            live.partition(|manifest| manifest.content == ManifestContentType::Deletes);
        let gone: HashSet<_> = changes
            .removed()
            .filter(|file| file.is_data())
            .map(|file| file.location())
            .collect();
        if deletes.is_empty() || gone.is_empty() {
            return Ok(Vec::new());
        }
        let mut deletes = self
            .read_manifests(deletes.into_iter().cloned().collect())
            .await?;
        deletes.retain(|file| !changes.removes(file));
        let target = |file: &LiveFile| {
            only_file(&file.data)
                .filter(|_| file.data.content_type() == DataContentType::PositionDeletes)
        };
        if !is_thorough && deletes.iter().all(|file| target(file).is_some()) {
            deletes.retain(|file| target(file).is_some_and(|target| gone.contains(&*target)));
            return Ok(deletes);
        }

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

        // A position delete file is only opened if it may have applied to a file that is removed.
        let folded = changes.removed().flat_map(|file| &file.deletes);
        let folded: HashSet<_> = (folded.filter(|file| {
            file.data.content_type() == DataContentType::PositionDeletes && target(file).is_none()
        }))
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
                    && !needed.contains(&*candidate.key())
                    && (!folded.contains(location)
                        || self
                            .position_deletes(&candidate)
                            .await?
                            .contains_key(file.location()))
                {
                    needed.insert(candidate.key().into_owned());
                }
            }
        }
        deletes.retain(|file| !needed.contains(&*file.key()));
        Ok(deletes)
    }
}
