//! Reads manifest lists and manifests.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{Manifest, ManifestFile, ManifestList, ManifestStatus, Snapshot};
use tokio::task::spawn_blocking;

use super::files::Entry;
use super::{LiveFile, Table};
use crate::{Error, Result};

/// A parsed manifest takes about this many times its size in Avro.
const EXPANSION: usize = 10;

const CONCURRENT_READS: usize = 16;

impl Table {
    /// The manifests of a snapshot, or none for a table that has no snapshot yet.
    pub async fn manifests(&self, snapshot: Option<&Snapshot>) -> Result<Arc<Vec<ManifestFile>>> {
        let Some(location) = snapshot.map(Snapshot::manifest_list) else {
            return Ok(Arc::default());
        };
        self.io
            .cached(location, async {
                let bytes = self.io.storage().read(location).await?;
                let list = ManifestList::parse_with_version(&bytes, self.metadata.format_version());
                let list = list.map_err(|cause| Error::file(location, cause))?;
                Ok((
                    3 * bytes.len(),
                    list.consume_entries().into_iter().collect(),
                ))
            })
            .await
    }

    /// The files that these manifests list as live.
    pub(crate) async fn read_manifests(
        &self,
        manifests: Vec<ManifestFile>,
    ) -> Result<Vec<Arc<LiveFile>>> {
        let reads = futures::stream::iter(manifests).map(|manifest| self.read_manifest(manifest));
        let parts: Vec<_> = reads.buffered(CONCURRENT_READS).try_collect().await?;
        Ok(parts
            .iter()
            .flat_map(|files| files.iter().cloned())
            .collect())
    }

    pub(crate) async fn read_manifest(
        &self,
        manifest: ManifestFile,
    ) -> Result<Arc<Vec<Arc<LiveFile>>>> {
        let location = &manifest.manifest_path;
        self.io
            .cached(location, async {
                let bytes = self.io.storage().read(location).await?;
                let size = EXPANSION * bytes.len();
                let parsed = spawn_blocking(move || Manifest::parse_avro(&bytes)).await?;
                let (entries, _) = parsed
                    .map_err(|cause| Error::file(location, cause))?
                    .into_parts();
                let path: Arc<str> = location.as_str().into();
                let live = entries
                    .into_iter()
                    .filter(|entry| entry.status != ManifestStatus::Deleted);
                // What an entry leaves open, it inherits from the commit that added its manifest.
                let files = live.map(Arc::unwrap_or_clone).map(|entry| {
                    Arc::new(LiveFile {
                        spec_id: manifest.partition_spec_id,
                        entry: Some(Entry {
                            manifest: path.clone(),
                            snapshot_id: entry.snapshot_id.unwrap_or(manifest.added_snapshot_id),
                            sequence_number: entry
                                .sequence_number
                                .unwrap_or(manifest.sequence_number),
                            file_sequence_number: entry
                                .file_sequence_number
                                .unwrap_or(manifest.sequence_number),
                        }),
                        origin: None,
                        data: entry.data_file,
                    })
                });
                Ok((size, files.collect()))
            })
            .await
    }
}

/// The number of live files in a manifest, if its entry in the list tells.
pub(crate) fn live_count(manifest: &ManifestFile) -> Option<u64> {
    Some(u64::from(manifest.added_files_count?) + u64::from(manifest.existing_files_count?))
}
