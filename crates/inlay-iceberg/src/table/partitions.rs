//! Lists the files of given partitions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::{Datum, ManifestFile, Struct};

use super::{FileFilter, LiveFile, Table, Version};
use crate::Result;
use crate::partition::{promoted, value_of};

/// The id of a partition spec, and values in the types that its fields have now.
pub(crate) type Partition = (i32, Struct);

#[derive(Debug)]
struct Among<'a> {
    table: &'a Table,
    partitions: &'a HashSet<Partition>,
}

impl Table {
    pub(crate) fn partition_of(&self, file: &LiveFile) -> Result<Partition> {
        Ok((
            file.spec_id,
            promoted(file.data.partition(), &self.partition_type(file.spec_id)?),
        ))
    }
}

impl Version {
    /// The data files of each of these partitions that has any, oldest first.
    pub(crate) async fn files_by_partition(
        &self,
        partitions: &HashSet<Partition>,
    ) -> Result<HashMap<Partition, Vec<Arc<LiveFile>>>> {
        let (table, mut found) = (self.table(), HashMap::<_, Vec<_>>::new());
        let listing = self
            .files_of_any_format(Some(&Among { table, partitions }))
            .await?;
        listing.check_distinct()?;
        for file in listing.files {
            found
                .entry(table.partition_of(&file)?)
                .or_default()
                .push(file);
        }
        Ok(found)
    }
}

impl FileFilter for Among<'_> {
    fn manifests(&self, manifests: &[ManifestFile]) -> Vec<bool> {
        manifests
            .iter()
            .map(|manifest| self.may_be_in(manifest).unwrap_or(true))
            .collect()
    }

    fn files(&self, files: &[Arc<LiveFile>]) -> Vec<bool> {
        let mut types = HashMap::new();
        let is_among = |file: &Arc<LiveFile>| {
            let of_type = types
                .entry(file.spec_id)
                .or_insert_with(|| self.table.partition_type(file.spec_id).ok());
            of_type.as_ref().is_some_and(|of_type| {
                self.partitions
                    .contains(&(file.spec_id, promoted(file.data.partition(), of_type)))
            })
        };
        files.iter().map(is_among).collect()
    }
}

impl Among<'_> {
    /// Goes by the bounds of the whole numbers and strings among its partition values.
    fn may_be_in(&self, manifest: &ManifestFile) -> Option<bool> {
        use iceberg::spec::PrimitiveLiteral::{Int, Long, String};
        let of_type = self.table.partition_type(manifest.partition_spec_id).ok()?;
        let bounds = manifest
            .partitions
            .as_ref()?
            .iter()
            .zip(of_type.fields())
            .map(|(summary, field)| {
                let bound = |bytes: Option<&[u8]>| {
                    Datum::try_from_bytes(bytes?, field.field_type.as_primitive_type()?.clone())
                        .ok()
                };
                let [low, high] = [&summary.lower_bound, &summary.upper_bound]
                    .map(|end| bound(end.as_ref().map(|end| &end[..])));
                low.zip(high)
            });
        let bounds = Vec::from_iter(bounds);
        let is_within = |values: &Struct| {
            bounds
                .iter()
                .enumerate()
                .all(|(i, bounds)| match (value_of(values, i), bounds) {
                    (Some(value @ (Int(_) | Long(_) | String(_))), Some((low, high))) => {
                        low.literal() <= value && value <= high.literal()
                    }
                    _ => true,
                })
        };
        Some(
            self.partitions.iter().any(|(spec_id, values)| {
                *spec_id == manifest.partition_spec_id && is_within(values)
            }),
        )
    }
}
