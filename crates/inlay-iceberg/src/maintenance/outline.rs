//! The paths in any table's or view's metadata, and nothing else of it.
//!
//! Clean-up must know which files its neighbours need, even one that Inlay could not read or write.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::Value;

use super::reach::{CONCURRENT_READS, IfLost, Reach, Role};
use crate::catalog::Pointer;
use crate::storage::{Io, location};
use crate::table::container::{field, records};
use crate::table::loads::parts_in;
use crate::table::{ADDED_FILES, mapping};
use crate::{Error, Result, index, json};

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Outline {
    #[serde(alias = "view-uuid")]
    pub(super) table_uuid: uuid::Uuid,
    /// A view has none.
    pub(super) last_updated_ms: Option<i64>,
    location: String,
    properties: Value,
    snapshots: Value,
    metadata_log: Value,
    statistics: Value,
    partition_statistics: Value,
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

impl Outline {
    /// A file that is not JSON counts as lost.
    pub(super) async fn load(io: &Io, pointer: &Pointer) -> Result<Arc<Self>> {
        let load = async {
            let (size, outline) = json::parse(&pointer.location, &pointer.read(io).await?)?;
            Ok((4 * size, outline))
        };
        io.cached(&format!("{}\noutline", pointer.key()), load)
            .await
    }

    /// The folders that the table writes to, in their normal form.
    pub(super) fn folders(&self) -> impl Iterator<Item = String> {
        let own = ["data", "metadata", "object-storage", "folder-storage"]
            .map(|kind| self.properties[format!("write.{kind}.path")].as_str());
        let all = own.into_iter().flatten().chain([&*self.location]);
        all.filter(|folder| !folder.is_empty())
            .map(location::normal)
    }

    /// The ids of its snapshots.
    pub(super) fn snapshot_ids(&self) -> impl Iterator<Item = i64> {
        items(&self.snapshots).filter_map(|snapshot| snapshot["snapshot-id"].as_i64())
    }

    /// A name mapping is the trace that `add_files` leaves, in any engine.
    pub(super) fn may_borrow_files(&self) -> bool {
        self.properties[mapping::PROPERTY].is_string()
    }

    /// Adds all that the table needs, but for the metadata file that this was read from.
    pub(super) async fn add_to(&self, needed: &mut Reach, io: &Io, if_lost: IfLost) -> Result<()> {
        let log = items(&self.metadata_log).map(|entry| &entry["metadata-file"]);
        let statistics = items(&self.statistics).chain(items(&self.partition_statistics));
        let statistics = statistics.map(|file| &file["statistics-path"]);
        for file in log.chain(statistics).chain([&self.properties[ADDED_FILES]]) {
            file.as_str()
                .into_iter()
                .for_each(|file| needed.add(Role::Metadata, file));
        }
        let summaries = items(&self.snapshots).map(|snapshot| &snapshot["summary"]);
        for entries in summaries.chain([&self.properties]) {
            let loads = parts_in(
                &self.location,
                &HashMap::deserialize(entries).unwrap_or_default(),
            );
            loads.iter().for_each(|file| needed.add(Role::Index, file));
        }
        let (mut lists, mut manifests) = (HashSet::new(), HashSet::new());
        for snapshot in items(&self.snapshots) {
            lists.extend(snapshot["manifest-list"].as_str().map(str::to_owned));
            manifests.extend(
                items(&snapshot["manifests"]).filter_map(|one| Some(one.as_str()?.to_owned())),
            );
            let summary = serde_json::from_value::<HashMap<_, _>>(snapshot["summary"].clone());
            let files = index::files_of(io, &summary.unwrap_or_default()).await;
            needed.lacks_index_files |= files.is_err();
            (IfLost::Skip.settle(files)?.iter()).for_each(|file| needed.add(Role::Index, file));
        }
        manifests.extend(paths_in(io, &lists, if_lost).await?);
        let files = paths_in(io, &manifests, if_lost).await?;
        for (role, all) in [
            (Role::ManifestList, lists),
            (Role::Manifest, manifests),
            (Role::Data, files),
        ] {
            all.iter().for_each(|file| needed.add(role, file));
        }
        Ok(())
    }
}

/// The manifests in some lists, or the live files in some manifests.
async fn paths_in(io: &Io, files: &HashSet<String>, if_lost: IfLost) -> Result<HashSet<String>> {
    const DELETED: Avro = Avro::Int(2);
    let read = async |file: &String| {
        let mut paths = Vec::new();
        for mut record in records(file, &io.storage().read(file).await?)? {
            let is_live = field(&mut record, "status").is_none_or(|status| *status != DELETED);
            let path = match field(&mut record, "data_file") {
                Some(entry) => field(entry, "file_path").cloned(),
                None => field(&mut record, "manifest_path").cloned(),
            };
            match path {
                Some(Avro::String(path)) => paths.extend(is_live.then_some(path)),
                _ => return Err(Error::damaged(file, "an entry has no path")),
            }
        }
        Ok(paths)
    };
    let reads = Vec::from_iter(files.iter().map(read));
    let reads = stream::iter(reads).buffer_unordered(CONCURRENT_READS);
    let paths = reads
        .map(|paths| if_lost.settle(paths))
        .try_concat()
        .await?;
    Ok(paths.into_iter().collect())
}
