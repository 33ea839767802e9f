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

use crate::adopt::AddedFiles;
use crate::catalog::{Kind, Name, Pointer};
use crate::deletes::{encode_positions, with_moved_files};
use crate::error::invalid;
use crate::index::layer::Layer;
use crate::storage::{Io, Ledger, local_path, location};
use crate::table::container::{field, records, with_records};
use crate::table::leniency::objects;
use crate::table::metadata::name_after;
use crate::table::{ADDED_FILES, INDEX_PREFIX, is_of_carried_rows, name_of_mask};
use crate::warehouse::home::Displacement;
use crate::{Error, LiveFile, Result, Table};

const DELETED: Avro = Avro::Int(2);
const POSITION_DELETES: Avro = Avro::Int(DataContentType::PositionDeletes as i32);

pub(super) struct Mover {
    io: Io,
    pub(super) ledger: Arc<Ledger>,
    displacement: Displacement,
    /// Where the successors of files outside the warehouse go, for the table that is at its turn.
    folder: String,
    /// The new location and size of each file that was written again, by its old location.
    successors: HashMap<String, (String, u64)>,
}

impl Mover {
    pub(super) fn new(io: &Io, displacement: &Displacement) -> Self {
        Self {
            io: io.clone(),
            ledger: Ledger::new(io.clone()),
            displacement: displacement.clone(),
            folder: String::new(),
            successors: HashMap::new(),
        }
    }

    /// Where a file or a folder is now. One outside the warehouse has not moved.
    pub(super) fn path(&self, old: &str) -> String {
        self.displacement.path(old).unwrap_or(old.to_owned())
    }

    fn successor(&self, old: &str) -> Option<String> {
        self.successors.get(old).map(|(new, _)| new.clone())
    }

    /// Writes the successor of a file, and returns its location.
    async fn write(&mut self, old: &str, ending: &str, bytes: Bytes) -> Result<String> {
        let name = format!("{}{ending}", Uuid::now_v7());
        self.write_as(old, &name, vec![Segment::Write(bytes)]).await
    }

    async fn write_as(&mut self, old: &str, name: &str, segments: Vec<Segment>) -> Result<String> {
        let new = match self
            .displacement
            .path(old)
            .filter(|_| self.displacement.has_twin(old))
        {
            Some(twin) => format!("{}/{name}", location::split(&twin).0),
            None => format!("{}/{name}", self.folder),
        };
        let size = segments.iter().map(Segment::size).sum();
        self.ledger.add(&new);
        let mut file = self.io.storage().create(&new, None).await?;
        file.append(segments).await?;
        file.finish().await?;
        self.successors.insert(old.to_owned(), (new.clone(), size));
        Ok(new)
    }

    /// Writes a layer and those below it with their new paths, and returns where it is then.
    async fn layer(&mut self, old: &str) -> Result<String> {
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
        layer.move_files(|file| self.path(file));
        self.write(old, ".json.gz", layer.to_bytes()?).await
    }

    /// The same as [`Self::path`] for a file that must have come along if the original still has it.
    fn existing(&self, old: &str) -> Result<String> {
        match self.displacement.path(old) {
            Some(new)
                if is_there(old)
                    && self.displacement.is_copy
                    && !self.displacement.has_twin(old) =>
            {
                Err(Error::damaged(
                    &new,
                    "the file is missing from this warehouse, or is a link to the original's",
                ))
            }
            new => Ok(new.unwrap_or(old.to_owned())),
        }
    }

    /// Relocates a table or a view, and returns its new metadata file if it needs one. `spare` is a
    /// new folder for it, in case its own is not in the warehouse.
    pub(super) async fn metadata(
        &mut self,
        name: &Name,
        old: &Pointer,
        spare: Option<String>,
    ) -> Result<Option<String>> {
        let has_twin = self.displacement.has_twin(&old.location);
        let here = Pointer::new(
            Kind::Table,
            if has_twin {
                self.path(&old.location)
            } else {
                old.location.clone()
            },
        );
        let mut json = match json_in(&self.io, &here.location).await {
            Err(error) if error.is_lost() => {
                self.io
                    .warnings
                    .warn(format!("{name} is left as it is: {error}"));
                return Ok(None);
            }
            json => json?,
        };
        let mut folders = vec![json["location"].as_str().unwrap_or_default().to_owned()];
        let paths = entries(json.get_mut("properties"))
            .into_iter()
            .filter(|(key, _)| is_folder(key));
        folders.extend(paths.map(|(_, folder)| folder.clone()));
        let has_moved = has_twin
            || folders
                .iter()
                .any(|folder| self.displacement.has_twin(folder));
        let is_shared = self.displacement.is_copy
            && folders.iter().any(|folder| !self.is_own(folder, has_moved));
        if is_shared && old.kind == Kind::Table {
            self.part_from_original(name, &mut json, has_moved, spare)?;
        } else if !has_moved {
            return Ok(None);
        }
        let location = self.path(json["location"].as_str().unwrap_or_default());
        (self.folder, json["location"]) = (format!("{location}/metadata"), json!(location));
        if has_moved {
            self.paths_in(&mut json, (name, &here)).await?;
        }
        // The earlier metadata files name the old paths.
        if let Some(log) = json.get_mut("metadata-log") {
            *log = json!([]);
        }
        let (name, text) = (name_after(Some(&old.location), ""), json.to_string());
        self.write_as(&old.location, &name, vec![Segment::Write(text.into())])
            .await
            .map(Some)
    }

    /// Whether a folder of a table is this warehouse's alone, once the table is relocated.
    fn is_own(&self, folder: &str, has_moved: bool) -> bool {
        has_moved && self.displacement.path(folder).is_some() || self.displacement.holds(folder)
    }

    /// Makes a table that has files in common with the original write elsewhere, and delete nothing.
    fn part_from_original(
        &self,
        name: &Name,
        json: &mut Value,
        has_moved: bool,
        spare: Option<String>,
    ) -> Result<()> {
        self.io.warnings.warn(format!(
            "{name} has files outside this warehouse, which the original has too. It gets gc.enabled = false, \
             but the original's clean-up can still delete them"
        ));
        let is_own = |folder: &Value| self.is_own(folder.as_str().unwrap_or_default(), has_moved);
        let mut properties = json["properties"].as_object().cloned().unwrap_or_default();
        properties.retain(|key, value| !is_folder(key) || is_own(value));
        properties.insert("gc.enabled".into(), json!("false"));
        properties.remove("write.metadata.delete-after-commit.enabled");
        json["properties"] = properties.into();
        if !is_own(&json["location"]) {
            let no_place = || invalid!("it needs a folder of its own, so name the warehouse's");
            json["location"] = spare.ok_or_else(no_place)?.into();
        }
        Ok(())
    }

    /// Changes the paths within a table's metadata, and within the files that those lead to.
    async fn paths_in(&mut self, json: &mut Value, table: (&Name, &Pointer)) -> Result<()> {
        for snapshot in objects(json.get_mut("snapshots")) {
            if let Some(Value::String(list)) = snapshot.get_mut("manifest-list") {
                *list = self.avro(list, table).await?.0;
            }
            for manifest in strings(snapshot.get_mut("manifests")) {
                *manifest = self.avro(manifest, table).await?.0;
            }
            for (key, value) in entries(snapshot.get_mut("summary")) {
                if key.starts_with(INDEX_PREFIX) {
                    *value = self.layer(value).await?;
                }
            }
        }
        for (key, value) in entries(json.get_mut("properties")) {
            if key == ADDED_FILES {
                let mut added = AddedFiles::load(&self.io, &self.path(value)).await?;
                added.files = added.files.iter().map(|file| self.path(file)).collect();
                *value = self.write(value, ".json.gz", added.into_bytes()?).await?;
            } else if is_folder(key) {
                *value = self.path(value);
            }
        }
        for kind in ["statistics", "partition-statistics"] {
            for file in objects(json.get_mut(kind)).filter_map(|one| one.get_mut("statistics-path"))
            {
                *file = json!(self.path(file.as_str().unwrap_or_default()));
            }
        }
        Ok(())
    }

    /// Relocates a manifest list or a manifest of a table, and returns its new location and size.
    async fn avro(&mut self, old: &str, table: (&Name, &Pointer)) -> Result<(String, u64)> {
        if let Some(new) = self.successors.get(old) {
            return Ok(new.clone());
        }
        let bytes = match self.io.storage().read(&self.existing(old)?).await {
            // Damage that the warehouse had before must not keep its other tables from moving.
            Err(error) if error.is_lost() => {
                self.io
                    .warnings
                    .warn(format!("{} is damaged: {error}", table.0));
                return Ok((self.path(old), 0));
            }
            bytes => bytes?,
        };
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
            match format {
                _ if !is_live || self.successor(&old).is_some() => {}
                DataFileFormat::Puffin => self.deletion_vectors(&old).await?,
                _ => self.position_deletes(&old, format, table).await?,
            }
            if let Some((successor, size)) = self.successors.get(&old).filter(|_| is_live).cloned()
            {
                new = successor;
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

    /// Most readers go by the manifest, but PyIceberg looks for a vector's data file in the footer.
    async fn deletion_vectors(&mut self, old: &str) -> Result<()> {
        let bytes = self.io.storage().read(&self.path(old)).await?;
        if let Some(bytes) = with_moved_files(&bytes, |file| self.path(file)) {
            let name = name_of_mask(is_of_carried_rows(old), DataFileFormat::Puffin);
            self.write_as(old, &name, vec![Segment::Write(bytes.into())])
                .await?;
        }
        Ok(())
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
        let name = name_of_mask(is_of_carried_rows(old), DataFileFormat::Parquet);
        self.write_as(old, &name, segments).await.map(drop)
    }
}

fn is_there(location: &str) -> bool {
    local_path(location).is_ok_and(|path| Path::new(path).exists())
}

/// Whether a table property names a folder.
fn is_folder(key: &str) -> bool {
    key.starts_with("write.") && key.ends_with(".path")
}

/// A file that is not JSON counts as lost.
async fn json_in(io: &Io, file: &str) -> Result<Value> {
    let bytes = io.storage().read(file).await?;
    Ok(Value::Object(crate::json::parse(file, &bytes)?.1))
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
