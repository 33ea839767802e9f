//! The metadata tables that describe files.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use DataContentType::{Data, EqualityDeletes as ByValue, PositionDeletes as ByPosition};
use arrow::array::{BinaryArray, Int32Array, Int64Array, StringArray, StructArray};
use iceberg::spec::{DataContentType, DataFile, Datum, ManifestContentType, ManifestFile, Type};
use itertools::Itertools;

use super::{Columns, lists, maps};
use crate::partition::{path_to, promoted, value_of};
use crate::table::only_file;
use crate::types::arrow_type;
use crate::{LiveFile, Result, Table, Version, values};

type Counts = fn(&DataFile) -> &HashMap<i32, u64>;
type Bounds = fn(&DataFile) -> &HashMap<i32, Datum>;

type File = Arc<LiveFile>;

pub(super) fn files(version: &Version, files: Vec<File>) -> Result<StructArray> {
    entries(version, &files)?
        .record("readable_metrics", readable_metrics(version, &files)?)?
        .finish()
}

pub(super) fn data_files(version: &Version, mut all: Vec<File>) -> Result<StructArray> {
    all.retain(|file| file.data.content_type() == Data);
    files(version, all)
}

pub(super) fn delete_files(version: &Version, mut files: Vec<File>) -> Result<StructArray> {
    files.retain(|file| file.data.content_type() != Data);
    entries(version, &files)?
        .column::<StringArray, _>("referenced_data_file", |file| only_file(&file.data))
        .long("content_offset", |file| file.data.content_offset())
        .long("content_size_in_bytes", |file| {
            file.data.content_size_in_bytes()
        })
        .record("readable_metrics", readable_metrics(version, &files)?)?
        .finish()
}

fn entries<'a>(version: &Version, files: &'a [File]) -> Result<Columns<'a, File>> {
    let data = || files.iter().map(|file| &file.data);
    let counts = |of: Counts| {
        maps(data().map(of), |pairs| {
            (pairs.int("key", |pair| *pair.0)).long("value", |pair| *pair.1 as i64)
        })
    };
    let bounds = |of: Bounds| {
        maps(data().map(of), |pairs| {
            let keys = pairs.int("key", |pair| *pair.0);
            keys.column::<BinaryArray, _>("value", |pair| pair.1.to_bytes().ok())
        })
    };
    let splits = data().map(|file| file.split_offsets().unwrap_or_default().to_vec());
    let splits = lists(splits, |all| Ok(Int64Array::from(all)))?;
    let equality_ids = data().map(|file| file.equality_ids().unwrap_or_default());
    let equality_ids = lists(equality_ids, |all| Ok(Int32Array::from(all)))?;
    Ok(Columns::of(files)
        .int("content", |file| file.data.content_type() as i32)
        .text("file_path", |file| file.location())
        .text("file_format", |file| {
            file.data.file_format().to_string().to_uppercase()
        })
        .int("spec_id", |file| file.spec_id)
        .record("partition", partition(version.table(), files, |file| file)?)?
        .long("record_count", |file| file.rows() as i64)
        .long("file_size_in_bytes", |file| file.size() as i64)
        .array("column_sizes", counts(DataFile::column_sizes)?)
        .array("value_counts", counts(DataFile::value_counts)?)
        .array("null_value_counts", counts(DataFile::null_value_counts)?)
        .array("nan_value_counts", counts(DataFile::nan_value_counts)?)
        .array("lower_bounds", bounds(DataFile::lower_bounds)?)
        .array("upper_bounds", bounds(DataFile::upper_bounds)?)
        .column::<BinaryArray, _>("key_metadata", |file| file.data.key_metadata())
        .array("split_offsets", splits)
        .array("equality_ids", equality_ids)
        .int("sort_order_id", |file| file.data.sort_order_id()))
}

/// Each manifest of each snapshot, with that snapshot's id.
async fn manifests_of_all_snapshots(table: &Table) -> Result<Vec<(ManifestFile, i64)>> {
    let mut all = Vec::new();
    let snapshots = table.metadata().snapshots();
    for snapshot in snapshots.sorted_by_key(|of| (of.sequence_number(), of.timestamp_ms())) {
        let manifests = table.manifests(Some(snapshot)).await?;
        all.extend((manifests.iter().cloned()).map(|of| (of, snapshot.snapshot_id())));
    }
    Ok(all)
}

/// As in Spark, a file that several manifests list is there once for each.
pub(super) async fn of_all_snapshots(table: &Table) -> Result<Vec<File>> {
    let all = manifests_of_all_snapshots(table).await?.into_iter();
    let distinct = all
        .map(|(of, _)| of)
        .unique_by(|of| of.manifest_path.clone());
    table.read_manifests(distinct.collect()).await
}

pub(super) async fn live(version: &Version) -> Result<Vec<File>> {
    let listing = version.files_of_any_format(None).await?;
    Ok([listing.files, listing.deletes].concat())
}

fn readable_metrics<'a>(version: &Version, files: &'a [File]) -> Result<Columns<'a, File>> {
    let (schema, mut columns) = (version.schema(), Columns::of(files));
    for id in (0..=schema.highest_field_id()).filter(|&id| path_to(schema, id).is_some()) {
        if let (Some(name), Some(field)) = (schema.name_by_field_id(id), schema.field_by_id(id))
            && let Type::Primitive(of_type) = &*field.field_type
            && arrow_type(of_type).is_ok()
        {
            let count = |of: Counts| move |file: &File| Some(*of(&file.data).get(&id)? as i64);
            let bound = |of: Bounds| {
                let bounds = files.iter().map(|file| of(&file.data).get(&id));
                values::to_array(of_type, bounds.map(|bound| bound.map(Datum::literal)))
            };
            let metrics = Columns::of(files)
                .long("column_size", count(DataFile::column_sizes))
                .long("value_count", count(DataFile::value_counts))
                .long("null_value_count", count(DataFile::null_value_counts))
                .long("nan_value_count", count(DataFile::nan_value_counts))
                .array("lower_bound", bound(DataFile::lower_bounds)?)
                .array("upper_bound", bound(DataFile::upper_bounds)?);
            columns = columns.record(name, metrics)?;
        }
    }
    Ok(columns)
}

/// The fields of all specs, with the values of each row's file. A table that was never partitioned has none.
fn partition<'a, T>(
    table: &Table,
    rows: &'a [T],
    file_of: fn(&T) -> &File,
) -> Result<Columns<'a, T>> {
    let (metadata, mut fields) = (table.metadata(), BTreeMap::new());
    for spec in metadata
        .partition_specs_iter()
        .sorted_by_key(|spec| spec.spec_id())
    {
        let of_type = table.partition_type(spec.spec_id())?;
        fields.extend(
            of_type
                .fields()
                .iter()
                .map(|field| (field.id, field.clone())),
        );
    }
    let mut columns = Columns::of(rows);
    for (id, field) in fields {
        if let Type::Primitive(of_type) = &*field.field_type {
            let values = rows.iter().map(file_of).map(|file| {
                let spec = metadata.partition_spec_by_id(file.spec_id)?;
                let place = spec.fields().iter().position(|field| field.field_id == id);
                value_of(file.data.partition(), place?)
            });
            columns = columns.array(&field.name, values::to_array(of_type, values)?);
        }
    }
    Ok(columns)
}

pub(super) async fn partitions(version: &Version) -> Result<StructArray> {
    let table = version.table();
    let (mut groups, mut places) = (Vec::<Vec<File>>::new(), HashMap::new());
    for file in live(version).await? {
        let values = promoted(file.data.partition(), &table.partition_type(file.spec_id)?);
        let place = *places.entry((file.spec_id, values)).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(file);
    }
    let sum = |content, of: fn(&LiveFile) -> u64| {
        move |files: &Vec<File>| {
            let files = (files.iter()).filter(|file| file.data.content_type() == content);
            files.map(|file| of(file) as i64).sum::<i64>()
        }
    };
    let count = |content| move |files: &Vec<File>| sum(content, |_| 1)(files) as i32;
    let latest = |files: &[File]| {
        let ids = (files.iter()).filter_map(|file| Some(file.entry.as_ref()?.snapshot_id));
        let added_by = ids.filter_map(|id| table.metadata().snapshot_by_id(id));
        added_by.max_by_key(|snapshot| snapshot.timestamp_ms())
    };
    let values = partition(table, &groups, |files| &files[0])?;
    let mut columns = Columns::of(&groups).record("partition", values)?;
    if !columns.made.is_empty() {
        columns = columns.int("spec_id", |files| files[0].spec_id);
    }
    columns
        .long("record_count", sum(Data, LiveFile::rows))
        .int("file_count", count(Data))
        .long("total_data_file_size_in_bytes", sum(Data, LiveFile::size))
        .long(
            "position_delete_record_count",
            sum(ByPosition, LiveFile::rows),
        )
        .int("position_delete_file_count", count(ByPosition))
        .long("equality_delete_record_count", sum(ByValue, LiveFile::rows))
        .int("equality_delete_file_count", count(ByValue))
        .time("last_updated_at", |of| Some(latest(of)?.timestamp_ms()))
        .long("last_updated_snapshot_id", |of| {
            Some(latest(of)?.snapshot_id())
        })
        .finish()
}

pub(super) async fn manifests(version: &Version) -> Result<StructArray> {
    let table = version.table();
    manifest_columns(table, &table.manifests(version.snapshot()).await?)?.finish()
}

pub(super) async fn all_manifests(table: &Table) -> Result<StructArray> {
    let (all, snapshots): (Vec<_>, Vec<_>) =
        manifests_of_all_snapshots(table).await?.into_iter().unzip();
    (manifest_columns(table, &all)?.array(
        "reference_snapshot_id",
        Arc::new(Int64Array::from(snapshots)),
    ))
    .finish()
}

fn manifest_columns<'a>(
    table: &Table,
    all: &'a [ManifestFile],
) -> Result<Columns<'a, ManifestFile>> {
    let mut summaries = Vec::new();
    for manifest in all.iter() {
        let (spec, schema) = table.spec(manifest.partition_spec_id)?;
        let types = spec.partition_type(schema)?;
        let fields = types.fields().iter().zip(spec.fields());
        let fields = manifest.partitions.iter().flatten().zip(fields);
        let fields = fields.map(|(summary, (typed, field))| {
            let bounds = [&summary.lower_bound, &summary.upper_bound].map(|bound| {
                let of_type = typed.field_type.as_primitive_type()?.clone();
                let bound = Datum::try_from_bytes(bound.as_ref()?, of_type).ok()?;
                Some((field.transform).to_human_string(&typed.field_type, Some(&bound.into())))
            });
            (summary, bounds)
        });
        summaries.push(fields.collect());
    }
    let summaries = lists(summaries.into_iter(), |all| {
        Columns::of(&all)
            .flag("contains_null", |(summary, _)| summary.contains_null)
            .flag("contains_nan", |(summary, _)| summary.contains_nan)
            .column::<StringArray, _>("lower_bound", |(_, [lower, _])| lower.as_ref())
            .column::<StringArray, _>("upper_bound", |(_, [_, upper])| upper.as_ref())
            .finish()
    });
    let mut columns = Columns::of(all)
        .int("content", |manifest| manifest.content as i32)
        .text("path", |manifest| &manifest.manifest_path)
        .long("length", |manifest| manifest.manifest_length)
        .int("partition_spec_id", |manifest| manifest.partition_spec_id)
        .long("added_snapshot_id", |manifest| manifest.added_snapshot_id);
    for (content, kind) in [
        (ManifestContentType::Data, "data"),
        (ManifestContentType::Deletes, "delete"),
    ] {
        let count = |of: fn(&ManifestFile) -> Option<u32>| {
            move |manifest: &ManifestFile| match manifest.content == content {
                true => of(manifest).map(|count| count as i32),
                false => Some(0),
            }
        };
        let name = |status| format!("{status}_{kind}_files_count");
        columns = columns
            .int(&name("added"), count(|of| of.added_files_count))
            .int(&name("existing"), count(|of| of.existing_files_count))
            .int(&name("deleted"), count(|of| of.deleted_files_count));
    }
    Ok(columns.array("partition_summaries", summaries?))
}
