//! Equality delete files: values of some columns. A NULL among them matches a NULL.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::Fields;
use arrow::row::{RowConverter, Rows, SortField};
use futures::{Stream, StreamExt, TryStreamExt};
use iceberg::spec::{NestedField, NestedFieldRef, Schema, StructType, Transform, Type};
use roaring::RoaringTreemap;

use crate::partition::Derived;
use crate::types::{Form, arrow_schema};
use crate::{Error, LiveFile, Result, Table};

const CONCURRENT_READS: usize = 16;

/// The columns that some equality deletes compare.
struct Key {
    /// Only those, and the structs around them.
    schema: Schema,
    columns: Fields,
    leaves: Vec<Derived>,
}

impl Table {
    /// The positions of the rows of `file` that these delete files match.
    pub(super) async fn equality_deletes(
        &self,
        file: &Arc<LiveFile>,
        deletes: Vec<Arc<LiveFile>>,
    ) -> Result<RoaringTreemap> {
        let mut by_ids = BTreeMap::<_, Vec<_>>::new();
        for file in deletes {
            by_ids
                .entry(file.data.equality_ids().unwrap_or_default())
                .or_default()
                .push(file);
        }
        let mut matches = RoaringTreemap::new();
        for (ids, deletes) in by_ids {
            let key = self.equality_key(&ids, deletes[0].location())?;
            let reads: Vec<_> = deletes
                .iter()
                .map(|file| self.deleted_keys(file, &key))
                .collect();
            let reads = futures::stream::iter(reads).buffer_unordered(CONCURRENT_READS);
            let deleted: Vec<_> = reads.try_collect().await?;
            // A set is merged with the others only if that costs less than asking it about each row.
            let (small, large): (Vec<_>, Vec<_>) =
                (deleted.iter()).partition(|keys| keys.len() as u64 <= file.rows());
            let merged: HashSet<&[u8]> = small
                .iter()
                .flat_map(|keys| keys.iter())
                .map(|key| &**key)
                .collect();
            let is_deleted =
                |key: &[u8]| merged.contains(key) || large.iter().any(|keys| keys.contains(key));
            let (mut batches, mut first) = (self.keys(file, &key).await?, 0);
            while let Some(keys) = batches.try_next().await? {
                let found = (first..)
                    .zip(&keys)
                    .filter(|(_, key)| is_deleted(key.data()));
                matches.extend(found.map(|(position, _)| position));
                first += keys.num_rows() as u64;
            }
        }
        Ok(matches)
    }

    /// A column that was dropped since still counts, so any schema of the table may have to serve.
    fn equality_key(&self, ids: &[i32], location: &str) -> Result<Key> {
        let unknown = || {
            Error::damaged(
                location,
                format!("the table has no primitive columns {ids:?} to delete by"),
            )
        };
        let schema = self
            .schema_with(ids)
            .filter(|_| !ids.is_empty())
            .ok_or_else(unknown)?;
        let schema = Schema::builder()
            .with_fields(only(schema.as_struct(), ids))
            .build()?;
        let leaves = ids
            .iter()
            .map(|&id| Derived::new(&schema, id, Transform::Identity)?.ok_or_else(unknown));
        Ok(Key {
            leaves: leaves.collect::<Result<_>>()?,
            columns: arrow_schema(&schema, Form::Stored)?.fields().clone(),
            schema,
        })
    }

    async fn deleted_keys(
        &self,
        file: &Arc<LiveFile>,
        key: &Key,
    ) -> Result<Arc<HashSet<Box<[u8]>>>> {
        let types: Vec<_> = key.leaves.iter().map(Derived::result_type).collect();
        let load = async {
            let footer = self.footer(file).await?;
            let leaves = footer.file_metadata().schema_descr().columns().iter();
            let leaves = leaves.map(|leaf| leaf.self_type().get_basic_info());
            let has = |id: &i32| leaves.clone().any(|leaf| leaf.has_id() && leaf.id() == *id);
            if !file.data.equality_ids().iter().flatten().all(has) {
                return Err(Error::damaged(
                    file.location(),
                    "it lacks a column that it deletes by",
                ));
            }
            let batches: Vec<_> = self.keys(file, key).await?.try_collect().await?;
            let keys: HashSet<Box<[u8]>> = batches
                .iter()
                .flatten()
                .map(|key| key.data().into())
                .collect();
            Ok((keys.iter().map(|key| 48 + key.len()).sum(), keys))
        };
        self.io
            .cached(&format!("{}\n{types:?}", file.location()), load)
            .await
    }

    /// Each row's key as bytes, which are equal if the keys are.
    async fn keys<'k>(
        &self,
        file: &Arc<LiveFile>,
        key: &'k Key,
    ) -> Result<impl Stream<Item = Result<Rows>> + Unpin + use<'k>> {
        let batches = self.read_columns(file.clone(), &key.schema, key.columns.clone(), None);
        Ok(batches.await?.map(|columns| {
            let columns = columns?;
            let values = key
                .leaves
                .iter()
                .map(|leaf| leaf.evaluate(&columns[leaf.column()]));
            let values = values.collect::<Result<Vec<_>>>()?;
            let fields = values
                .iter()
                .map(|values| SortField::new(values.data_type().clone()));
            Ok(RowConverter::new(fields.collect())?.convert_columns(&values)?)
        }))
    }
}

/// The fields with these ids and the structs around them, all optional.
fn only(fields: &StructType, ids: &[i32]) -> Vec<NestedFieldRef> {
    let kept = fields.fields().iter().filter_map(|field| {
        let mut kept = NestedField {
            required: false,
            ..(**field).clone()
        };
        if let Type::Struct(children) = &*field.field_type {
            let children = Some(only(children, ids)).filter(|kept| !kept.is_empty())?;
            (*kept.field_type, kept.initial_default) =
                (Type::Struct(StructType::new(children)), None);
        }
        (kept.field_type.is_struct() || ids.contains(&kept.id)).then(|| Arc::new(kept))
    });
    kept.collect()
}
