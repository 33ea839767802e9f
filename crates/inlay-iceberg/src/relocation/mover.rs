//! Writes each file that holds paths again, under a new name and with the new paths.
//!
//! Metadata is edited as JSON and manifests as Avro, so all that Inlay does not know of them stays.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use bytes::Bytes;
use iceberg::metadata_columns::RESERVED_FIELD_ID_DELETE_FILE_PATH;
use iceberg::spec::{DataContentType, DataFileBuilder, DataFileFormat, Struct};
use inlay_parquet::Segment;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Displacement;
use crate::adopt::{ADDED_FILES, AddedFiles};
use crate::catalog::{Kind, Name, Pointer};
use crate::deletes::encode_positions;
use crate::storage::{Io, Ledger, local_path, location};
use crate::table::container::{field, records, with_records};
use crate::table::leniency::objects;
use crate::table::metadata::{name_after, unzipped};
use crate::{Error, Index, LiveFile, Result, Table};

const DELETED: Avro = Avro::Int(2);
const POSITION_DELETES: Avro = Avro::Int(DataContentType::PositionDeletes as i32);

pub(crate) struct Mover {
    pub(crate) io: Io,
    pub(super) ledger: Arc<Ledger>,
    displacement: Displacement,
    /// The new location and size of each file that was written again, by its old location.
    successors: HashMap<String, (String, u64)>,
}

impl Mover {
    pub(super) fn new(io: &Io, displacement: &Displacement) -> Self {
        Self {
            io: io.clone(),
            ledger: Ledger::new(io.clone()),
            displacement: displacement.clone(),
            successors: HashMap::new(),
        }
    }

    /// Where a file or a folder is now. One outside the warehouse has not moved.
    pub(crate) fn path(&self, old: &str) -> String {
        self.displacement.path(old).unwrap_or(old.to_owned())
    }

    pub(crate) fn successor(&self, old: &str) -> Option<String> {
        self.successors.get(old).map(|(new, _)| new.clone())
    }

    /// Writes the successor of a file, and returns its location.
    pub(crate) async fn write(&mut self, old: &str, ending: &str, bytes: Bytes) -> Result<String> {
        let name = format!("{}{ending}", Uuid::now_v7());
        self.write_as(old, &name, vec![Segment::Write(bytes)]).await
    }

    async fn write_as(&mut self, old: &str, name: &str, segments: Vec<Segment>) -> Result<String> {
        let new = format!("{}/{name}", location::split(&self.path(old)).0);
        let size = segments.iter().map(Segment::size).sum();
        self.ledger.add(&new);
        let mut file = self.io.storage().create(&new, None).await?;
        file.append(segments).await?;
        file.finish().await?;
        self.successors.insert(old.to_owned(), (new.clone(), size));
        Ok(new)
    }

    /// The same as [`Self::path`] for a file that has to be there, and not only as a link to the original.
    fn existing(&self, old: &str) -> Result<String> {
        let Some(new) = self.displacement.path(old) else {
            return Ok(old.to_owned());
        };
        let real = |location| Path::new(local_path(location).ok()?).canonicalize().ok();
        match real(&new) {
            None => Err(Error::lost(&new, "the file is missing from this warehouse")),
            same if same == real(old) && self.displacement.is_copy() => Err(Error::file(
                &new,
                "this leads through a link to the original's file",
            )),
            Some(_) => Ok(new),
        }
    }

    async fn read(&self, old: &str) -> Result<Bytes> {
        self.io.storage().read(&self.existing(old)?).await
    }

    async fn json(&self, old: &str) -> Result<Value> {
        let bytes = self.read(old).await?;
        let text = unzipped(&bytes).map_err(|cause| Error::file(old, cause))?;
        let json = serde_json::from_slice(&text).map_err(|cause| Error::file(old, cause))?;
        Ok(Value::Object(json))
    }

    /// Relocates a table or a view, and returns its new metadata file.
    pub(super) async fn metadata(&mut self, name: &Name, old: &Pointer) -> Result<String> {
        let mut json = self.json(&old.location).await?;
        let here = Pointer::new(Kind::Table, self.path(&old.location));
        for snapshot in objects(json.get_mut("snapshots")) {
            if let Some(Value::String(list)) = snapshot.get_mut("manifest-list") {
                *list = self.avro(list, (name, &here)).await?.0;
            }
            for manifest in strings(snapshot.get_mut("manifests")) {
                *manifest = self.avro(manifest, (name, &here)).await?.0;
            }
            for (key, value) in entries(snapshot.get_mut("summary")) {
                if Index::is_property(key) {
                    *value = self.layer(value).await?;
                }
            }
        }
        for (key, value) in entries(json.get_mut("properties")) {
            if key == ADDED_FILES {
                let mut added = AddedFiles::load(&self.io, &self.path(value)).await?;
                added.files = added.files.iter().map(|file| self.path(file)).collect();
                *value = self.write(value, ".json.gz", added.into_bytes()?).await?;
            } else if key.starts_with("write.") && key.ends_with(".path") {
                *value = self.path(value);
            }
        }
        for kind in ["statistics", "partition-statistics"] {
            for file in objects(json.get_mut(kind)).filter_map(|one| one.get_mut("statistics-path"))
            {
                *file = json!(self.path(file.as_str().unwrap_or_default()));
            }
        }
        json["location"] = json!(self.path(json["location"].as_str().unwrap_or_default()));
        // The earlier metadata files name the old paths.
        if let Some(log) = json.get_mut("metadata-log") {
            *log = json!([]);
        }
        let (name, text) = (name_after(Some(&old.location), ""), json.to_string());
        self.write_as(&old.location, &name, vec![Segment::Write(text.into())])
            .await
    }

    /// Writes the metadata of a table that stays where it is into `folder`, with its clean-up turned off.
    pub(super) async fn shared_metadata(&mut self, old: &Pointer, folder: &str) -> Result<String> {
        let mut json = self.json(&old.location).await?;
        let mut properties = json["properties"].as_object().cloned().unwrap_or_default();
        properties.insert("gc.enabled".into(), json!("false"));
        properties.remove("write.metadata.delete-after-commit.enabled");
        json["properties"] = properties.into();
        let new = format!("{folder}/metadata/{}", name_after(Some(&old.location), ""));
        self.ledger.add(&new);
        self.io.write(&new, json.to_string().into()).await?;
        Ok(new)
    }

    /// Relocates a manifest list or a manifest of a table, and returns its new location and size.
    async fn avro(&mut self, old: &str, table: (&Name, &Pointer)) -> Result<(String, u64)> {
        if let Some(new) = self.successors.get(old) {
            return Ok(new.clone());
        }
        let bytes = self.read(old).await?;
        let mut all = records(old, &bytes)?;
        for record in &mut all {
            let is_live = field(record, "status").is_none_or(|status| *status != DELETED);
            if let Some(Avro::String(manifest)) = field(record, "manifest_path") {
                let (new, size) = Box::pin(self.avro(manifest, table)).await?;
                set(record, "manifest_path", Avro::String(new));
                set(record, "manifest_length", Avro::Long(size as i64));
            } else if let Some(file) = field(record, "data_file") {
                self.entry(file, is_live, table).await?;
            }
        }
        let bytes = with_records(old, &bytes, all)?;
        let size = bytes.len() as u64;
        Ok((self.write(old, ".avro", bytes).await?, size))
    }

    async fn entry(
        &mut self,
        file: &mut Avro,
        is_live: bool,
        table: (&Name, &Pointer),
    ) -> Result<()> {
        let text = |file: &mut Avro, name| match field(file, name) {
            Some(Avro::String(text)) => Some(text.clone()),
            _ => None,
        };
        let old = text(file, "file_path").unwrap_or_default();
        let mut new = if is_live {
            self.existing(&old)?
        } else {
            self.path(&old)
        };
        if let Some(target) = text(file, "referenced_data_file") {
            set(
                file,
                "referenced_data_file",
                Avro::String(self.path(&target)),
            );
        }
        if field(file, "content").is_some_and(|content| *content == POSITION_DELETES) {
            self.bounds_of_paths(file);
            let format = text(file, "file_format").unwrap_or_default().parse()?;
            if is_live && format != DataFileFormat::Puffin {
                if self.successor(&old).is_none() {
                    self.position_deletes(&old, format, table).await?;
                }
                let size;
                (new, size) = self.successors[&old].clone();
                set(file, "file_size_in_bytes", Avro::Long(size as i64));
                set(file, "split_offsets", Avro::Array(Vec::new()));
            }
        }
        set(file, "file_path", Avro::String(new));
        Ok(())
    }

    /// Equal bounds name the one file that a delete file is about. Others may be in another order now.
    fn bounds_of_paths(&self, file: &mut Avro) {
        let is_of_paths = |pair: &mut Avro| {
            field(pair, "key")
                .is_some_and(|id| *id == Avro::Int(RESERVED_FIELD_ID_DELETE_FILE_PATH))
        };
        let ends = ["lower_bounds", "upper_bounds"];
        let [lower, upper] = ends.map(|end| match field(file, end) {
            Some(Avro::Array(pairs)) => pairs.extract_if(.., is_of_paths).next(),
            _ => None,
        });
        if let Some(mut pair) = lower.filter(|lower| Some(lower) == upper.as_ref())
            && let Some(Avro::Bytes(path)) = field(&mut pair, "value")
        {
            *path = self.path(&String::from_utf8_lossy(path)).into_bytes();
            for end in ends {
                if let Some(Avro::Array(pairs)) = field(file, end) {
                    pairs.push(pair.clone());
                }
            }
        }
    }

    async fn position_deletes(
        &mut self,
        old: &str,
        format: DataFileFormat,
        (name, at): (&Name, &Pointer),
    ) -> Result<()> {
        let (table, here) = (
            Table::load(&self.io, name.clone(), at).await?,
            self.path(old),
        );
        let size = self
            .io
            .storage()
            .list(&here)
            .await?
            .first()
            .map_or(0, |file| file.size);
        let spec_id = table.metadata.default_partition_spec_id();
        let mut file = DataFileBuilder::default();
        (file
            .content(DataContentType::PositionDeletes)
            .file_path(here)
            .file_format(format))
        .partition_spec_id(spec_id)
        .partition(Struct::empty())
        .record_count(0)
        .file_size_in_bytes(size);
        let deletes = table
            .position_deletes(&Arc::new(LiveFile::new(file.build()?, spec_id)))
            .await?;
        let moved = (deletes.iter())
            .map(|(path, rows)| (self.path(path), rows.iter().map(|row| row as i64).collect()));
        let (segments, _) = encode_positions(moved.collect()).await?;
        let name = format!("{}-deletes.parquet", Uuid::now_v7());
        self.write_as(old, &name, segments).await.map(drop)
    }
}

/// Changes a field that is there and is not null.
fn set(record: &mut Avro, name: &str, value: Avro) {
    if let Some(old) = field(record, name) {
        *old = value;
    }
}

fn strings(array: Option<&mut Value>) -> Vec<&mut String> {
    let items = array.and_then(Value::as_array_mut).into_iter().flatten();
    items.filter_map(as_text).collect()
}

fn entries(object: Option<&mut Value>) -> Vec<(&String, &mut String)> {
    let members = object.and_then(Value::as_object_mut).into_iter().flatten();
    members
        .filter_map(|(key, value)| Some((key, as_text(value)?)))
        .collect()
}

fn as_text(value: &mut Value) -> Option<&mut String> {
    match value {
        Value::String(text) => Some(text),
        _ => None,
    }
}
