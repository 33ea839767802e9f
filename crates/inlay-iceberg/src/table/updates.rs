//! Applies updates to a table's metadata, with a result that Iceberg for Java takes too.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{
    PartitionField, TableMetadata, TableMetadataBuildResult, Transform, UnboundPartitionSpec,
};
use serde_json::{Value, json};

use super::leniency::{edited, objects, specs};
use super::metadata::Manifests;
use super::{LAST_ADDED, Table};
use crate::error::invalid;
use crate::{Error, Result};

/// The `iceberg` crate refuses two transforms of time on one column, as `days(ts)` beside `hours(ts)`.
/// It is shown these buckets in their place.
const DISGUISES: [(Transform, Transform); 4] = [
    (Transform::Year, Transform::Bucket(u32::MAX)),
    (Transform::Month, Transform::Bucket(u32::MAX - 1)),
    (Transform::Day, Transform::Bucket(u32::MAX - 2)),
    (Transform::Hour, Transform::Bucket(u32::MAX - 3)),
];

impl Table {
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
        if !self.has_two_times_of_a_column(updates) {
            return self.built(updates, previous);
        }
        let mut hidden = updates.to_vec();
        for update in &mut hidden {
            if let TableUpdate::AddSpec { spec } = update {
                *spec = edited(spec, |spec| swap_disguises(&mut spec["fields"]))?;
            }
        }
        let swap_all = |metadata: &mut Value| specs(metadata).for_each(swap_disguises);
        let (next, changes) = self.edited(swap_all)?.built(&hidden, previous)?;
        Ok((next.edited(swap_all)?, changes))
    }

    fn built(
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
            metadata, changes, ..
        } = builder.build()?;
        if metadata.format_version() > self.metadata.format_version()
            && (metadata.snapshots()).any(|one| matches!(Manifests::of(one), Manifests::Inline(_)))
        {
            return Err(invalid!(
                "{} has snapshots without a manifest list, which only format 1 allows; expire them first",
                self.name
            ));
        }
        let next = Self {
            metadata: Arc::new(metadata),
            refs: Arc::new(refs),
            ..self.clone()
        };
        Ok((next, changes))
    }

    fn has_two_times_of_a_column(&self, updates: &[TableUpdate]) -> bool {
        let old = self.metadata.partition_specs_iter().map(|spec| {
            Vec::from_iter(spec.fields().iter().map(|by| (by.source_id, by.transform)))
        });
        let new = updates.iter().filter_map(|update| match update {
            TableUpdate::AddSpec { spec } => Some(Vec::from_iter(
                spec.fields().iter().map(|by| (by.source_id, by.transform)),
            )),
            _ => None,
        });
        old.chain(new).any(has_two_times)
    }

    /// Whether both are one table, and agree in all that an update without a new snapshot can change.
    pub(crate) fn is_defined_like(&self, other: &Self) -> bool {
        let (a, b) = (&*self.metadata, &*other.metadata);
        (a.uuid(), a.format_version(), a.properties())
            == (b.uuid(), b.format_version(), b.properties())
            && a.current_schema().as_struct() == b.current_schema().as_struct()
            && a.default_partition_spec().fields() == b.default_partition_spec().fields()
            && a.default_sort_order().fields == b.default_sort_order().fields
            && self.refs == other.refs
            && a.snapshots()
                .all(|one| b.snapshot_by_id(one.snapshot_id()).is_some())
    }

    /// The fields of earlier partition specs whose names are now those of other columns. Iceberg for
    /// Java does not load a table that has one.
    pub(crate) fn misnamed_partition_fields(&self) -> Vec<&PartitionField> {
        let schema = self.metadata.current_schema();
        (self.metadata.partition_specs_iter())
            .flat_map(|spec| spec.fields())
            .filter(|by| (schema.field_id_by_name(&by.name)).is_some_and(|id| id != by.source_id))
            .collect()
    }

    /// The table with the id of each of those after its name. Manifests know a field by its id.
    pub(crate) fn with_partition_fields_renamed(&self) -> Result<Self> {
        let misnamed = self.misnamed_partition_fields();
        if misnamed.is_empty() {
            return Ok(self.clone());
        }
        self.edited(|metadata| {
            for field in specs(metadata).flat_map(|fields| objects(Some(fields))) {
                let is_it = |by: &&&PartitionField| {
                    field["field-id"] == by.field_id && field["name"] == by.name
                };
                if let Some(by) = misnamed.iter().find(is_it) {
                    field["name"] = json!(format!("{}_{}", by.name, by.field_id));
                }
            }
        })
    }

    /// The updates that made this table of `old`, as a REST catalog on Iceberg for Java takes them.
    ///
    /// Such a server does not count a schema, spec or order that it already has as the last one added.
    pub(crate) fn for_service(
        &self,
        old: &TableMetadata,
        updates: Vec<TableUpdate>,
    ) -> Result<Vec<TableUpdate>> {
        let mut schemas = Added::to(old.schemas_iter().map(|schema| schema.schema_id()));
        let mut specs = Added::to(old.partition_specs_iter().map(|spec| spec.spec_id()));
        let mut orders = Added::to(old.sort_orders_iter().map(|order| order.order_id as i32));
        let unknown = || Error::Internal("an update adds what its result lacks".into());
        let mut sent = Vec::new();
        for mut update in updates {
            let is_needed = match &mut update {
                TableUpdate::AddSchema { .. } if self.stand_ins.has_types() => {
                    return Err(Error::Unsupported(format!(
                        "changing the columns of {}, which has a geometry, in a REST catalog",
                        self.name
                    )));
                }
                TableUpdate::AddSchema { schema } => {
                    let same = self.metadata.schemas_iter().find(|known| {
                        known.as_struct() == schema.as_struct()
                            && HashSet::<i32>::from_iter(known.identifier_field_ids())
                                == schema.identifier_field_ids().collect()
                    });
                    let id = same.ok_or_else(unknown)?.schema_id();
                    *schema = self.stand_ins.with_defaults(schema)?.into_owned();
                    schemas.add(id)
                }
                TableUpdate::AddSpec { spec } => {
                    // Such servers also refuse a spec in which only some fields have ids.
                    let bound = spec
                        .spec_id()
                        .and_then(|id| self.metadata.partition_spec_by_id(id));
                    let bound = bound.ok_or_else(unknown)?;
                    *spec = (**bound).clone().into_unbound();
                    specs.add(bound.spec_id())
                }
                TableUpdate::AddSortOrder { sort_order } => orders.add(sort_order.order_id as i32),
                TableUpdate::SetCurrentSchema { schema_id } => schemas.resolve(schema_id),
                TableUpdate::SetDefaultSpec { spec_id } => specs.resolve(spec_id),
                TableUpdate::SetDefaultSortOrder { sort_order_id } => orders.resolve(sort_order_id),
                _ => true,
            };
            sent.extend(is_needed.then_some(update));
        }
        Ok(sent)
    }
}

/// The metadata of a new table, which `build` makes for a spec.
pub(crate) fn with_any_spec(
    spec: &UnboundPartitionSpec,
    build: impl FnOnce(UnboundPartitionSpec) -> Result<TableMetadata>,
) -> Result<TableMetadata> {
    if !has_two_times(spec.fields().iter().map(|by| (by.source_id, by.transform))) {
        return build(spec.clone());
    }
    let built = build(edited(spec, |spec| swap_disguises(&mut spec["fields"]))?)?;
    edited(&built, |metadata| specs(metadata).for_each(swap_disguises))
}

/// Takes the source and the transform of each field of a spec.
fn has_two_times(fields: impl IntoIterator<Item = (i32, Transform)>) -> bool {
    let mut seen = HashSet::new();
    (fields.into_iter())
        .filter(|(_, transform)| DISGUISES.iter().any(|(time, _)| time == transform))
        .any(|(source, _)| !seen.insert(source))
}

/// Turns each transform of time among the fields of a spec into its disguise, or back.
fn swap_disguises(fields: &mut Value) {
    for field in objects(Some(fields)) {
        let mut pairs = DISGUISES.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
        if let Some((_, other)) = pairs.find(|(one, _)| field["transform"] == json!(one)) {
            field["transform"] = json!(other);
        }
    }
}

/// The ids of a table's schemas, specs or sort orders, as a server has them.
struct Added {
    known: HashSet<i32>,
    /// What the server knows the latest one by.
    last: i32,
}

impl Added {
    fn to(known: impl Iterator<Item = i32>) -> Self {
        Self {
            known: known.collect(),
            last: LAST_ADDED,
        }
    }

    /// Returns whether it is new.
    fn add(&mut self, id: i32) -> bool {
        let is_new = self.known.insert(id);
        self.last = if is_new { LAST_ADDED } else { id };
        is_new
    }

    fn resolve<T: From<i32> + PartialEq>(&self, id: &mut T) -> bool {
        if *id == LAST_ADDED.into() {
            *id = self.last.into();
        }
        true
    }
}
