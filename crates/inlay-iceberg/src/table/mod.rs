//! A table as one transaction sees it.
//!
//! [`Table`] is the metadata. [`Version`] is one snapshot of it, and lists its [`LiveFile`]s.
//! [`metadata`] and [`avro`] parse the files that say all this, whoever wrote them.
//! [`portable`] describes a table and its files to another machine.

mod avro;
mod definition;
mod files;
pub(crate) mod manifests;
pub(crate) mod mapping;
pub(crate) mod metadata;
mod portable;
mod retention;
pub(crate) mod settings;
pub(crate) mod version;

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{
    FormatVersion, PartitionSpecRef, SchemaRef, SnapshotReference, StructType, TableMetadata,
    TableMetadataBuildResult,
};

pub(crate) use self::definition::{LAST_ADDED, REDEFINED, take_format};
pub use self::definition::{PartitionBy, TableDefinition};
pub use self::files::{FileChanges, FileFilter, LiveFile};
use self::metadata::Manifests;
pub use self::portable::PortableTable;
pub(crate) use self::retention::Retention;
pub use self::settings::{Isolation, Retry, Settings};
pub use self::version::{Listing, Selector, Version};
use crate::catalog::{Name, Pointer};
use crate::storage::{Io, location};
use crate::{Error, Result};

/// A table's metadata, with the changes that its transaction has not committed yet.
#[derive(Debug, Clone)]
pub struct Table {
    pub(crate) name: Name,
    /// The metadata file that it was loaded from, unless it is new.
    pub(crate) loaded_from: Option<String>,
    pub(crate) metadata: Arc<TableMetadata>,
    /// The `iceberg` crate has these too, but does not list them.
    pub(crate) refs: Arc<BTreeMap<String, SnapshotReference>>,
    /// By branch.
    pub(crate) pending: BTreeMap<String, Arc<FileChanges>>,
    /// Whether it is new, in a catalog that cannot create a table and change it in one commit.
    pub(crate) must_stay_empty: bool,
    pub(crate) io: Io,
}

impl Table {
    pub(crate) async fn load(io: &Io, name: Name, pointer: &Pointer) -> Result<Self> {
        let (location, key) = (&pointer.location, pointer.key());
        let parsed = io.cached(&key, async {
            let bytes = pointer.read(io).await?;
            let (metadata, refs) = metadata::parse(location, &bytes)?;
            let size = (2 * bytes.len()).max(1024 * metadata.snapshots().len());
            Ok((size, (Arc::new(metadata), Arc::new(refs))))
        });
        let (metadata, refs) = (*parsed.await?).clone();
        let loaded_from = Some(location.to_owned());
        Ok(Self {
            name,
            loaded_from,
            metadata,
            refs,
            pending: BTreeMap::new(),
            must_stay_empty: false,
            io: io.clone(),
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

    /// Its properties, parsed.
    pub fn settings(&self) -> Result<Settings> {
        Settings::parse(self.metadata.properties(), self.metadata.current_schema())
    }

    /// A partition spec, with the latest schema that has all of its source columns.
    pub fn spec(&self, spec_id: i32) -> Result<(&PartitionSpecRef, &SchemaRef)> {
        let missing = || {
            Error::Invalid(format!(
                "{} lacks the partition spec {spec_id}, or its columns",
                self.name
            ))
        };
        let spec = self
            .metadata
            .partition_spec_by_id(spec_id)
            .ok_or_else(missing)?;
        let sources: Vec<_> = spec.fields().iter().map(|field| field.source_id).collect();
        Ok((spec, self.schema_with(&sources).ok_or_else(missing)?))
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

    pub(crate) fn check_writable(&self) -> Result<()> {
        let reason = match self.metadata.format_version() {
            _ if self.metadata.properties().contains_key("encryption.key-id") => "is encrypted",
            _ if self.must_stay_empty => {
                "is not committed yet, and its catalog cannot stage a table"
            }
            FormatVersion::V1 | FormatVersion::V2 => return Ok(()),
            _ => "is in Iceberg format v3, whose row lineage Inlay does not keep",
        };
        Err(Error::Unsupported(format!(
            "{} {reason}, so writing to it",
            self.name
        )))
    }

    /// The table after some updates of its metadata.
    pub(crate) fn updated(&self, updates: &[TableUpdate]) -> Result<Self> {
        Ok(self.succeeded(updates, None)?.0)
    }

    /// The same, with a log entry for `previous`. Also returns the updates with their new ids filled in.
    pub(crate) fn succeeded(
        &self,
        updates: &[TableUpdate],
        previous: Option<String>,
    ) -> Result<(Self, Vec<TableUpdate>)> {
        let mut builder = (*self.metadata).clone().into_builder(previous);
        let mut refs = (*self.refs).clone();
        for update in updates {
            builder = update.clone().apply(builder)?;
            match update {
                TableUpdate::SetSnapshotRef {
                    ref_name,
                    reference,
                } => refs.insert(ref_name.clone(), reference.clone()),
                TableUpdate::RemoveSnapshotRef { ref_name } => refs.remove(ref_name),
                _ => None,
            };
        }
        let TableMetadataBuildResult {
            metadata,
            mut changes,
            ..
        } = builder.build()?;
        // Java's servers refuse a spec in which only some fields have ids.
        for change in &mut changes {
            if let TableUpdate::AddSpec { spec } = change
                && let Some(bound) = spec
                    .spec_id()
                    .and_then(|id| metadata.partition_spec_by_id(id))
            {
                *spec = (**bound).clone().into_unbound();
            }
        }
        if metadata.format_version() > self.metadata.format_version()
            && (metadata.snapshots()).any(|one| matches!(Manifests::of(one), Manifests::Inline(_)))
        {
            return Err(Error::Invalid(format!(
                "{} has snapshots without a manifest list, which only format 1 allows; expire them first",
                self.name
            )));
        }
        let (metadata, refs) = (Arc::new(metadata), Arc::new(refs));
        Ok((
            Self {
                metadata,
                refs,
                ..self.clone()
            },
            changes,
        ))
    }

    /// The folders that it writes to, in their normal form.
    pub(crate) fn folders(&self) -> [String; 3] {
        let [data, metadata] = ["data", "metadata"].map(|folder| self.new_location(folder, ""));
        [self.metadata.location(), &data, &metadata].map(location::normal)
    }

    /// The location of a new file in one of the table's folders.
    pub(crate) fn new_location(&self, folder: &str, file: &str) -> String {
        let own = self
            .metadata
            .properties()
            .get(&format!("write.{folder}.path"));
        match own {
            Some(path) => format!("{}/{file}", path.trim_end_matches('/')),
            None => format!(
                "{}/{folder}/{file}",
                self.metadata.location().trim_end_matches('/')
            ),
        }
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
