//! Metadata files, in all the forms that writers have given them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use iceberg::spec::{FormatVersion, Schema, Snapshot, SnapshotReference, TableMetadata};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::leniency::{StandIns, objects};
use super::{MAIN, Table, branch_at};
use crate::catalog::Name;
use crate::error::invalid;
use crate::json::{to_text, unzipped, zipped};
use crate::storage::{Io, location};
use crate::{Error, Result};

pub(super) type Refs = BTreeMap<String, SnapshotReference>;

/// The earliest snapshots name their manifests themselves, which the `iceberg` crate cannot hold.
/// In memory their manifest list is this, and then the names in JSON.
const INLINE: &str = "inline:";

const ENDINGS: [&str; 2] = [".metadata.json", ".metadata.json.gz"];

/// Where a snapshot names its manifests.
pub(crate) enum Manifests<'a> {
    InList(&'a str),
    Inline(Vec<String>),
}

impl<'a> Manifests<'a> {
    pub(crate) fn of(snapshot: &'a Snapshot) -> Self {
        let list = snapshot.manifest_list();
        inline(list).map_or(Self::InList(list), Self::Inline)
    }
}

fn inline(manifest_list: &str) -> Option<Vec<String>> {
    serde_json::from_str(manifest_list.strip_prefix(INLINE)?).ok()
}

/// What a metadata file says.
#[derive(Debug, Clone)]
pub(crate) struct Parsed {
    pub(super) metadata: Arc<TableMetadata>,
    refs: Arc<Refs>,
    stand_ins: Arc<StandIns>,
}

impl Parsed {
    pub(crate) fn new(metadata: TableMetadata) -> Self {
        Self {
            metadata: Arc::new(metadata),
            refs: Arc::default(),
            stand_ins: Arc::default(),
        }
    }

    /// A table that has no metadata file and no changes.
    pub(crate) fn into_table(self, name: Name, io: &Io) -> Table {
        Table {
            name,
            loaded_from: None,
            metadata: self.metadata,
            refs: self.refs,
            stand_ins: self.stand_ins,
            pending: BTreeMap::new(),
            must_stay_empty: false,
            io: io.clone(),
        }
    }
}

/// Reads table metadata, be it gzipped or not.
pub(crate) fn parse(location: &str, bytes: &[u8]) -> Result<Parsed> {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Head {
        format_version: u32,
        refs: Option<Refs>,
    }
    let failed = |cause: &dyn std::fmt::Display| {
        Error::damaged(location, format!("this is not table metadata: {cause}"))
    };
    let text = &*unzipped(bytes).map_err(|cause| failed(&cause))?;
    let head: Head = serde_json::from_slice(text).map_err(|cause| failed(&cause))?;
    let usual = match head.format_version {
        1 => None,
        2 | 3 => serde_json::from_slice(text).ok(),
        later => {
            let what = format!("{location} is in Iceberg format {later}, and reading that");
            return Err(Error::Unsupported(what));
        }
    };
    let (mut metadata, stand_ins): (TableMetadata, _) = match usual {
        Some(metadata) => (metadata, StandIns::default()),
        None => {
            let mut json = serde_json::from_slice(text).map_err(|cause| failed(&cause))?;
            let stand_ins = StandIns::put_into(&mut json);
            if head.format_version == 1 && lacks_void_source(&json) {
                return Err(Error::Unsupported(format!(
                    "{location} is of a format 1 table that has dropped a column which it was once partitioned by, and reading that"
                )));
            }
            for snapshot in objects(json.get_mut("snapshots")) {
                if let Some(manifests) = snapshot.remove("manifests") {
                    (snapshot.entry("manifest-list"))
                        .or_insert(json!(format!("{INLINE}{manifests}")));
                }
            }
            let metadata = serde_json::from_value(json).map_err(|cause| failed(&cause))?;
            (metadata, stand_ins)
        }
    };
    let mut refs = head.refs.unwrap_or_default();
    if let Some(current) = metadata.current_snapshot_id() {
        refs.entry(MAIN.into())
            .or_insert_with(|| branch_at(current));
    }
    // The `iceberg` crate neither reads nor writes the branches and tags of format 1.
    if head.format_version == 1 && refs.keys().any(|name| name != MAIN) {
        let mut builder = metadata.into_builder(None);
        for (name, reference) in refs.iter().filter(|(name, _)| *name != MAIN) {
            builder = builder.set_ref(name, reference.clone())?;
        }
        metadata = builder.build()?.metadata;
    }
    Ok(Parsed {
        metadata: Arc::new(metadata),
        refs: Arc::new(refs),
        stand_ins: Arc::new(stand_ins),
    })
}

/// Whether a file is named as table metadata is.
pub(crate) fn is_metadata(file: &str) -> bool {
    ENDINGS.iter().any(|ending| file.ends_with(ending))
}

/// The `iceberg` crate needs the source of each field of the default spec, be it void or not.
fn lacks_void_source(metadata: &Value) -> bool {
    let schema = serde_json::from_value::<Schema>(metadata["schema"].clone());
    let mut fields = metadata["partition-spec"].as_array().into_iter().flatten();
    schema.is_ok_and(|schema| {
        let has = |id: &Value| {
            id.as_i64()
                .is_some_and(|id| schema.field_by_id(id as i32).is_some())
        };
        fields.any(|field| field["transform"] == "void" && !has(&field["source-id"]))
    })
}

impl Table {
    /// The location and the contents of the metadata file that follows the one at `previous`.
    pub(crate) fn metadata_file(&self, previous: Option<&str>) -> Result<(String, Bytes)> {
        // The `iceberg` crate writes neither the branches of format 1 nor the defaults of columns.
        let is_whole = match self.metadata.format_version() {
            FormatVersion::V1 => false,
            FormatVersion::V2 | FormatVersion::V3 => self.stand_ins.is_empty(),
        };
        let text = match is_whole {
            true => to_text(&*self.metadata)?,
            false => to_text(&self.to_json()?)?,
        };
        let (ending, bytes) = match self.property("write.metadata.compression-codec") {
            Some(codec) if codec.eq_ignore_ascii_case("gzip") => (".gz", zipped(&text)?),
            _ => ("", text.into()),
        };
        let name = name_after(previous, ending);
        Ok((self.new_location("metadata", &name), bytes))
    }

    /// The metadata as a file has it.
    pub(super) fn to_json(&self) -> Result<Value> {
        let mut metadata = serde_json::to_value(&*self.metadata).map_err(Error::internal)?;
        self.stand_ins.restore(&mut metadata);
        metadata["refs"] = json!(*self.refs);
        for snapshot in objects(metadata.get_mut("snapshots")) {
            if let Some(manifests) = snapshot
                .get("manifest-list")
                .and_then(|list| inline(list.as_str()?))
            {
                snapshot.remove("manifest-list");
                snapshot.insert("manifests".into(), json!(manifests));
            }
        }
        Ok(metadata)
    }

    /// The table after a change of that JSON.
    pub(super) fn edited(&self, change: impl FnOnce(&mut Value)) -> Result<Self> {
        let mut json = self.to_json()?;
        change(&mut json);
        let parsed = parse(&self.name.to_string(), json.to_string().as_bytes())?;
        Ok(Self {
            metadata: parsed.metadata,
            ..self.clone()
        })
    }

    /// The latest time at which the main branch got one of these snapshots. The metadata files up to then
    /// are of no use without them, whereas a running transaction may have pinned a later one.
    pub(crate) fn last_current(&self, is_among: impl Fn(i64) -> bool) -> Option<i64> {
        let log = self
            .metadata
            .history()
            .iter()
            .filter(|entry| is_among(entry.snapshot_id));
        log.map(|entry| entry.timestamp_ms).max()
    }

    /// The table without the log's entries from the time of the snapshots that expired since `previous`.
    ///
    /// The last entry stays, since the writer of that file may be looking for proof of its commit.
    pub(crate) fn with_log_trimmed(self, previous: &Self) -> Result<Self> {
        let is_expired = |id| self.metadata.snapshot_by_id(id).is_none();
        let (log, Some(until)) = (
            self.metadata.metadata_log(),
            previous.last_current(is_expired),
        ) else {
            return Ok(self);
        };
        let old = log
            .partition_point(|entry| entry.timestamp_ms <= until)
            .min(log.len().saturating_sub(1));
        self.edited(|json| json["metadata-log"] = json!(log[old..]))
    }

    /// Fails if its metadata, once written, would not load again.
    pub(crate) fn check_loads_again(&self) -> Result<()> {
        let json = self.to_json()?;
        check_depth(&self.name, &json)?;
        parse(&self.name.to_string(), json.to_string().as_bytes()).map(drop)
    }
}

/// The parser of JSON has a limit on depth, and a REST catalog's reply adds a level.
pub(crate) fn check_depth(name: &Name, metadata: &Value) -> Result<()> {
    match serde_json::from_str::<Value>(&format!("[{metadata}]")) {
        Ok(_) => Ok(()),
        Err(_) => Err(invalid!(
            "a column of {name} is nested too deeply for its metadata to be read again"
        )),
    }
}

/// The name of the metadata file that follows the one at `previous`. `codec` is empty or `.gz`.
pub(crate) fn name_after(previous: Option<&str>, codec: &str) -> String {
    let version = previous
        .and_then(version_of)
        .map_or(0, |version| version + 1);
    format!("{version:05}-{}{codec}.metadata.json", Uuid::now_v7())
}

/// The metadata file at `place`, or the one with the highest number in the table's folder there.
pub(crate) async fn find(io: &Io, place: &str) -> Result<String> {
    if place.ends_with(".json") || place.ends_with(".json.gz") {
        return Ok(place.to_owned());
    }
    let folder = format!("{}/metadata", place.trim_end_matches("/metadata"));
    let files = io.storage().list(&folder).await?.into_iter();
    let mut files: Vec<_> = (files.map(|file| file.location))
        .filter(|file| location::split(file).0 == folder)
        .filter(|file| is_metadata(file))
        .collect();
    files.sort_by_key(|file| std::cmp::Reverse(version_of(file)));
    match &files[..] {
        [] => Err(invalid!(
            "{place} is neither a metadata file nor a folder with some in metadata/"
        )),
        [one, other, ..] if version_of(one) == version_of(other) => Err(invalid!(
            "either {one} or {other} could be the table's current metadata file; name the one that is"
        )),
        [newest, ..] => Ok(newest.clone()),
    }
}

/// The number at the start of a metadata file's name, as in `00012-….json` or `v12.metadata.json`.
pub(crate) fn version_of(file: &str) -> Option<u32> {
    let mut parts = location::split(file)
        .1
        .trim_start_matches('v')
        .split(['-', '.']);
    parts.next()?.parse::<i32>().ok()?.try_into().ok()
}
