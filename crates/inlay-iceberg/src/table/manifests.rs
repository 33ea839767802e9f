//! Reads manifest lists and manifests.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{
    ManifestFile, PartitionSpec, PrimitiveType, SchemaRef, Snapshot, SnapshotRef, Transform, Type,
};
use tokio::task::spawn_blocking;

use super::definition::avro_name;
use super::metadata::Manifests;
use super::{LiveFile, Table, avro};
use crate::{Error, Result};

/// A parsed manifest takes about this many times its size in Avro.
const EXPANSION: usize = 10;

const CONCURRENT_READS: usize = 16;

impl Table {
    /// The manifests of a snapshot, or none for a table that has no snapshot yet.
    pub async fn manifests(
        &self,
        snapshot: Option<&SnapshotRef>,
    ) -> Result<Arc<Vec<ManifestFile>>> {
        let Some(snapshot) = snapshot else {
            return Ok(Arc::default());
        };
        let load = async {
            let manifests = match Manifests::of(snapshot) {
                Manifests::InList(location) => {
                    self.check_plain(snapshot.encryption_key_id().is_some())?;
                    let bytes = self.io.storage().read(location).await?;
                    avro::manifest_list(&bytes).map_err(|cause| Error::damaged(location, cause))?
                }
                Manifests::Inline(locations) => {
                    let mut manifests = Vec::new();
                    for location in locations {
                        let bytes = self.io.storage().read(&location).await?;
                        let manifest =
                            avro::unlisted(location.clone(), &bytes, snapshot.snapshot_id());
                        manifests.push(manifest.map_err(|cause| Error::damaged(&location, cause))?);
                    }
                    manifests
                }
            };
            if is_cut_short(snapshot, manifests.len()) {
                let cause = "it lacks manifests that its snapshot has";
                return Err(Error::damaged(snapshot.manifest_list(), cause));
            }
            Ok((512 * (1 + manifests.len()), manifests))
        };
        self.io.cached(snapshot.manifest_list(), load).await
    }

    fn check_plain(&self, is_encrypted: bool) -> Result<()> {
        if is_encrypted {
            return Err(Error::Unsupported(format!(
                "{} is encrypted, and reading it",
                self.name
            )));
        }
        Ok(())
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
        let location = manifest.manifest_path.clone();
        // A manifest from before format 3 has other row ids on each branch, and none in old snapshots.
        let key = manifest
            .first_row_id
            .map(|first| format!("{location}\n{first}"));
        let load = async {
            self.check_plain(
                manifest
                    .key_metadata
                    .as_ref()
                    .is_some_and(|key| !key.is_empty()),
            )?;
            let (spec, schema) = self.spec_for_avro(manifest.partition_spec_id)?;
            let (types, schema) = (spec.partition_type(schema)?, schema.clone());
            let partition_type: Vec<_> = (spec.fields().iter().zip(types.fields()))
                .map(|(by, field)| {
                    let known = field.field_type.as_primitive_type().cloned();
                    known.filter(|_| by.transform != Transform::Unknown)
                })
                .collect();
            let bytes = self.io.storage().read(&location).await?;
            if (bytes.len() as i64) < manifest.manifest_length {
                return Err(Error::damaged(
                    &location,
                    "it is shorter than its list says",
                ));
            }
            let size = EXPANSION * bytes.len();
            let parse = move || avro::manifest(&bytes, &manifest, &partition_type, &schema);
            let files = spawn_blocking(parse)
                .await?
                .map_err(|cause| Error::damaged(&location, cause))?;
            Ok((size.max(1024 * files.len()), files))
        };
        self.io
            .cached(key.as_ref().unwrap_or(&location), load)
            .await
    }

    /// Like [`Table::spec`], with the names that its fields have in a manifest.
    pub(crate) fn spec_for_avro(&self, spec_id: i32) -> Result<(PartitionSpec, &SchemaRef)> {
        let (spec, schema) = self.spec(spec_id)?;
        let mut fields = spec.fields().to_vec();
        for field in &mut fields {
            field.name = avro_name(&field.name);
            let source = schema
                .field_by_id(field.source_id)
                .map(|source| &*source.field_type);
            // The Avro crate takes a fixed value that is marked as a UUID for one with a length.
            if field.transform == Transform::Identity
                && source == Some(&Type::Primitive(PrimitiveType::Uuid))
            {
                return Err(Error::Unsupported(format!(
                    "{} is partitioned by a UUID itself, and that",
                    self.name
                )));
            }
        }
        if fields == spec.fields() {
            return Ok(((**spec).clone(), schema));
        }
        let renamed =
            serde_json::from_value(serde_json::json!({"spec-id": spec_id, "fields": fields}));
        Ok((renamed.map_err(Error::internal)?, schema))
    }
}

/// An Avro file that ends after any block is valid. Other engines' totals are too often wrong to go by.
fn is_cut_short(snapshot: &Snapshot, manifests: usize) -> bool {
    let summary = &snapshot.summary().additional_properties;
    let count = |key: &str| summary.get(key)?.parse::<usize>().ok();
    let is_ours = summary
        .get("engine-name")
        .is_some_and(|name| name == "inlay");
    match count("manifests-created").zip(count("manifests-kept")) {
        Some((created, kept)) if is_ours => manifests < created.saturating_add(kept),
        _ => manifests == 0 && count("added-data-files") > Some(0),
    }
}

/// The number of live files in a manifest, if its entry in the list tells.
pub(crate) fn live_count(manifest: &ManifestFile) -> Option<u64> {
    Some(u64::from(manifest.added_files_count?) + u64::from(manifest.existing_files_count?))
}
