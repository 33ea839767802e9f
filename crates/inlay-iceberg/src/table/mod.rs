//! A table as one transaction sees it.
//!
//! - [`Table`] is the metadata, and [`Version`] one snapshot of it, which lists its [`LiveFile`]s, also by [`partitions`].
//! - [`DeleteIndex`] gives each listed data file the delete files that apply to it.
//! - [`metadata`], [`manifests`] and [`avro`] parse the files that say all this, with [`leniency`] for other writers.
//! - [`definition`] and [`updates`] make and change the metadata, within what its [`format`] allows.
//! - [`container`] repacks Avro files.
//! - [`settings`] and [`retention`] are what the [`properties`] say, and [`mapping`] is the name mapping.
//! - [`marks`] tie a table to the sequence table that remembers its change events.
//! - [`summary`] has what a user adds to new snapshots, and what links a published one to its source.
//! - [`portable`] describes a table and its files to another machine.

mod avro;
pub(crate) mod container;
mod definition;
mod delete_index;
mod files;
mod format;
pub(crate) mod leniency;
pub(crate) mod loads;
pub(crate) mod manifests;
pub(crate) mod mapping;
pub(crate) mod marks;
pub(crate) mod metadata;
mod partitions;
mod portable;
mod properties;
mod retention;
pub(crate) mod settings;
pub(crate) mod summary;
pub(super) mod updates;
pub(crate) mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::spec::{
    NestedField, PartitionSpecRef, SchemaRef, SnapshotReference, StructType, TableMetadata, Type,
};
use twox_hash::XxHash64;

use self::leniency::StandIns;
use crate::catalog::{Name, Pointer};
use crate::error::invalid;
use crate::storage::{Io, location};
use crate::types::arrow_type;
use crate::{Error, Result};

pub(crate) use self::definition::{LAST_ADDED, REDEFINED, Resolved, keyed, spec_of};
pub use self::definition::{PartitionBy, TableDefinition};
pub(crate) use self::delete_index::{DeleteIndex, only_file};
pub(crate) use self::files::{CARRIER, FileDelta, is_of_carried_rows, name_of_mask};
pub use self::files::{FileFilter, LiveFile};
pub(crate) use self::format::{check_columns, default_for, take_format};
pub(crate) use self::partitions::Partition;
pub use self::portable::PortableTable;
pub use self::properties::is_record;
pub(crate) use self::properties::{
    ADDED_FILES, ERASING_UNTIL, INDEX_PREFIX, MARK, ORPHANS_REMOVED, SEQUENCE_TABLE, SEQUENCES_OF,
    column_of_property,
};
pub(crate) use self::retention::Retention;
pub use self::settings::{Auto, Isolation, Retry, Settings};
pub use self::summary::SnapshotProperties;
pub use self::version::{Listing, Selector, Version};

/// A table's metadata, with the changes that its transaction has not committed yet.
#[derive(Debug, Clone)]
pub struct Table {
    pub(crate) name: Name,
    /// The metadata file that it was loaded from, unless it is new.
    pub(crate) loaded_from: Option<String>,
    pub(crate) metadata: Arc<TableMetadata>,
    /// The `iceberg` crate has these too, but does not list them.
    pub(crate) refs: Arc<BTreeMap<String, SnapshotReference>>,
    pub(crate) stand_ins: Arc<StandIns>,
    /// What its transaction has done to the files of each branch, so that later statements see it.
    pub(crate) pending: BTreeMap<String, Arc<FileDelta>>,
    /// Whether it is new, in a catalog that cannot create a table and change it in one commit.
    pub(crate) must_stay_empty: bool,
    pub(crate) io: Io,
}

impl Table {
    pub(crate) async fn load(io: &Io, name: Name, pointer: &Pointer) -> Result<Self> {
        let (location, key) = (&pointer.location, pointer.key());
        let parsed = io.cached(&key, async {
            let bytes = pointer.read(io).await?;
            let parsed = metadata::parse(location, &bytes)?;
            let size = (2 * bytes.len()).max(1024 * parsed.metadata.snapshots().len());
            Ok((size, parsed))
        });
        Ok(Self {
            loaded_from: Some(location.to_owned()),
            ..(*parsed.await?).clone().into_table(name, io)
        })
    }

    /// Its name.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Its metadata. Uncommitted changes of rows are not snapshots yet, and are not in here.
    pub fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    /// Its branches and tags.
    pub fn refs(&self) -> &BTreeMap<String, SnapshotReference> {
        &self.refs
    }

    /// Access to its files.
    pub fn io(&self) -> &Io {
        &self.io
    }

    pub(crate) fn property(&self, key: &str) -> Option<&String> {
        self.metadata.properties().get(key)
    }

    /// Its properties, parsed.
    pub fn settings(&self) -> Result<Settings> {
        Settings::parse(self.metadata.properties(), self.metadata.current_schema())
    }

    /// A partition spec, with the latest schema that has all of its source columns.
    pub fn spec(&self, spec_id: i32) -> Result<(&PartitionSpecRef, &SchemaRef)> {
        let missing = || {
            invalid!(
                "{} lacks the partition spec {spec_id}, or its columns",
                self.name
            )
        };
        let spec = self
            .metadata
            .partition_spec_by_id(spec_id)
            .ok_or_else(missing)?;
        let sources: Vec<_> = spec.fields().iter().map(|field| field.source_id).collect();
        Ok((spec, self.schema_with(&sources).ok_or_else(missing)?))
    }

    /// Whether the current schema has all columns that a spec is derived from.
    pub(crate) fn has_sources(&self, spec_id: i32) -> bool {
        (self.spec(spec_id))
            .is_ok_and(|(_, of)| of.schema_id() == self.metadata.current_schema_id())
    }

    /// The types of a spec's values.
    pub(crate) fn partition_type(&self, spec_id: i32) -> Result<StructType> {
        let (spec, schema) = self.spec(spec_id)?;
        Ok(spec.partition_type(schema)?)
    }

    /// The latest schema that has all of these fields.
    pub(crate) fn schema_with(&self, field_ids: &[i32]) -> Option<&SchemaRef> {
        let current = self.metadata.current_schema_id();
        (self.metadata.schemas_iter())
            .filter(|schema| field_ids.iter().all(|&id| schema.field_by_id(id).is_some()))
            .max_by_key(|schema| (schema.schema_id() == current, schema.schema_id()))
    }

    /// The name of a type within a top-level column that keeps it from being read, if there is one.
    pub fn unreadable_type(&self, column: &NestedField) -> Option<String> {
        let children = match &*column.field_type {
            Type::Primitive(known) if arrow_type(known).is_ok() => return None,
            Type::Struct(fields) => fields.fields().iter().collect(),
            Type::List(list) => vec![&list.element_field],
            Type::Map(map) => vec![&map.key_field, &map.value_field],
            other => {
                let name = self.stand_ins.type_of(column.id);
                return Some(name.map_or_else(|| other.to_string(), str::to_owned));
            }
        };
        children
            .into_iter()
            .find_map(|child| self.unreadable_type(child))
    }

    /// Fails if rows cannot be taken out of their file, since they have a column that cannot be read.
    pub fn check_copyable(&self) -> Result<()> {
        let columns = self.metadata.current_schema().as_struct().fields();
        match columns
            .iter()
            .find_map(|column| Some((column, self.unreadable_type(column)?)))
        {
            Some((column, of_type)) => Err(Error::Unsupported(format!(
                "{} has the {of_type} column {}, so moving its rows to other files",
                self.name, column.name
            ))),
            None => Ok(()),
        }
    }

    pub(crate) fn check_writable(&self) -> Result<()> {
        self.io.check_writable()?;
        self.check_takes_writes()
    }

    /// Fails if no warehouse could write to it, whether or not this one is read-only.
    pub(crate) fn check_takes_writes(&self) -> Result<()> {
        let is_encrypted = self.metadata.properties().contains_key("encryption.key-id");
        let unstaged = "is not committed yet, and its catalog cannot stage a table";
        let reason = (self.stand_ins.obstacle())
            .or(is_encrypted.then(|| "is encrypted".into()))
            .or(self.must_stay_empty.then(|| unstaged.into()));
        reason.map_or(Ok(()), |reason| {
            Err(Error::Unsupported(format!(
                "{} {reason}, so writing to it",
                self.name
            )))
        })
    }

    /// The folders that it writes to, in their normal form.
    pub(crate) fn folders(&self) -> [String; 3] {
        let [data, metadata] = ["data", "metadata"].map(|folder| self.new_location(folder, ""));
        [self.metadata.location(), &data, &metadata].map(location::normal)
    }

    /// How a record names a data file: by its path within the table's folder, which a move of the warehouse keeps.
    pub(crate) fn name_of<'a>(&self, file: &'a LiveFile) -> &'a str {
        let within = file
            .location()
            .strip_prefix(self.metadata.location().trim_end_matches('/'));
        within
            .and_then(|path| path.strip_prefix('/'))
            .unwrap_or(file.location())
    }

    /// The location of a new file that only Inlay knows, such as a part of an index.
    pub(crate) fn new_own_location(&self, ending: &str) -> String {
        let folder = self.metadata.location().trim_end_matches('/');
        format!("{folder}/_inlay/{}.{ending}", uuid::Uuid::now_v7())
    }

    /// The location of a new file in one of the table's folders.
    pub(crate) fn new_location(&self, folder: &str, file: &str) -> String {
        let (properties, is_data) = (self.metadata.properties(), folder == "data");
        let is_spread = is_data && properties::is_on(properties, "write.object-storage.enabled");
        let path = |kind: &str| {
            properties
                .get(&format!("write.{kind}.path"))
                .filter(|path| !path.is_empty())
        };
        let own = path(folder)
            .or(path("object-storage").filter(|_| is_spread))
            .or(path("folder-storage").filter(|_| is_data));
        let folder = match own {
            Some(path) => path.trim_end_matches('/').to_owned(),
            None => format!(
                "{}/{folder}",
                self.metadata.location().trim_end_matches('/')
            ),
        };
        if !is_spread || file.is_empty() {
            return format!("{folder}/{file}");
        }
        // A store spreads its load by prefix. The folders are those of Iceberg for Java.
        let hash = XxHash64::oneshot(0, file.as_bytes());
        let [a, b, c] = [8, 12, 16].map(|shift| hash >> shift & 0xf);
        format!("{folder}/{a:04b}/{b:04b}/{c:04b}/{:08b}/{file}", hash as u8)
    }
}

/// The branch that a table's name alone stands for.
pub const MAIN: &str = iceberg::spec::MAIN_BRANCH;

/// A branch without retention rules of its own.
pub(crate) fn branch_at(snapshot_id: i64) -> SnapshotReference {
    SnapshotReference::new(
        snapshot_id,
        iceberg::spec::SnapshotRetention::branch(None, None, None),
    )
}
