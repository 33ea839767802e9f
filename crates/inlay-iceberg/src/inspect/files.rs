//! The metadata tables that describe the files of one snapshot.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, StringArray};
use iceberg::spec::{DataContentType, DataFile, Datum, ManifestContentType, ManifestFile, Type};

use super::{Columns, ints, lists, longs, maps, named, record, texts, times};
use crate::partition::{path_to, promoted, value_of};
use crate::{LiveFile, Result, Table, Version, values};

type Counts = fn(&DataFile) -> &HashMap<i32, u64>;
type Bounds = fn(&DataFile) -> &HashMap<i32, Datum>;

pub(super) async fn files(version: &Version) -> Result<Columns> {
    let files = all_files(version).await?;
    let data = || files.iter().map(|file| &file.data);
    let counts = |of: Counts| {
        maps(data().map(|file| by_id(of(file))), |all| {
            [
                ints(all.iter().map(|p| *p.0)),
                longs(all.iter().map(|p| *p.1 as i64)),
            ]
        })
    };
    let bounds = |of: Bounds| {
        maps(data().map(|file| by_id(of(file))), |all| {
            let bytes: BinaryArray = all.iter().map(|pair| pair.1.to_bytes().ok()).collect();
            [ints(all.iter().map(|pair| *pair.0)), Arc::new(bytes)]
        })
    };
    let splits = data().map(|file| file.split_offsets().unwrap_or_default().to_vec());
    let equality_ids = data().map(|file| file.equality_ids().unwrap_or_default());
    let mut columns = named([
        (
            "content",
            ints(data().map(|file| file.content_type() as i32)),
        ),
        ("file_path", texts(data().map(DataFile::file_path))),
        (
            "file_format",
            texts(data().map(|file| file.file_format().to_string().to_uppercase())),
        ),
        ("spec_id", ints(files.iter().map(|file| file.spec_id))),
    ]);
    columns.extend(partition(version.table(), &files)?);
    columns.extend(named([
        (
            "record_count",
            longs(data().map(|file| file.record_count() as i64)),
        ),
        (
            "file_size_in_bytes",
            longs(data().map(|file| file.file_size_in_bytes() as i64)),
        ),
        ("column_sizes", counts(DataFile::column_sizes)?),
        ("value_counts", counts(DataFile::value_counts)?),
        ("null_value_counts", counts(DataFile::null_value_counts)?),
        ("nan_value_counts", counts(DataFile::nan_value_counts)?),
        ("lower_bounds", bounds(DataFile::lower_bounds)?),
        ("upper_bounds", bounds(DataFile::upper_bounds)?),
        (
            "key_metadata",
            Arc::new(data().map(DataFile::key_metadata).collect::<BinaryArray>()),
        ),
        (
            "split_offsets",
            lists(splits, |all| Ok(longs(all.iter().copied())))?,
        ),
        (
            "equality_ids",
            lists(equality_ids, |all| Ok(ints(all.iter().copied())))?,
        ),
        ("sort_order_id", ints(data().map(DataFile::sort_order_id))),
    ]));
    columns.extend(readable_metrics(version, &files)?);
    Ok(columns)
}

async fn all_files(version: &Version) -> Result<Vec<Arc<LiveFile>>> {
    let listing = version.files_of_any_format(None).await?;
    Ok([listing.files, listing.deletes].concat())
}

fn by_id<T>(map: &HashMap<i32, T>) -> Vec<(&i32, &T)> {
    map.iter().collect::<BTreeMap<_, _>>().into_iter().collect()
}

fn readable_metrics(
    version: &Version,
    files: &[Arc<LiveFile>],
) -> Result<Option<(String, ArrayRef)>> {
    let schema = version.schema();
    let mut columns = Columns::new();
    for id in (0..=schema.highest_field_id()).filter(|&id| path_to(schema, id).is_some()) {
        let (Some(name), Some(field)) = (schema.name_by_field_id(id), schema.field_by_id(id))
        else {
            continue;
        };
        let Type::Primitive(of_type) = &*field.field_type else {
            continue;
        };
        let count = |of: Counts| {
            longs(
                files
                    .iter()
                    .map(|file| of(&file.data).get(&id).map(|&count| count as i64)),
            )
        };
        let bound = |of: Bounds| {
            values::to_array(
                of_type,
                files
                    .iter()
                    .map(|file| of(&file.data).get(&id).map(Datum::literal)),
            )
        };
        let metrics = named([
            ("column_size", count(DataFile::column_sizes)),
            ("value_count", count(DataFile::value_counts)),
            ("null_value_count", count(DataFile::null_value_counts)),
            ("nan_value_count", count(DataFile::nan_value_counts)),
            ("lower_bound", bound(DataFile::lower_bounds)?),
            ("upper_bound", bound(DataFile::upper_bounds)?),
        ]);
        columns.push((name.to_owned(), Arc::new(record(metrics)?)));
    }
    struct_column("readable_metrics", columns)
}

fn struct_column(name: &str, fields: Columns) -> Result<Option<(String, ArrayRef)>> {
    Ok(if fields.is_empty() {
        None
    } else {
        Some((name.to_owned(), Arc::new(record(fields)?)))
    })
}

/// One struct with the fields of all specs. A table that was never partitioned has no such column.
fn partition(table: &Table, files: &[Arc<LiveFile>]) -> Result<Option<(String, ArrayRef)>> {
    let mut specs: Vec<_> = table
        .metadata()
        .partition_specs_iter()
        .map(|spec| spec.spec_id())
        .collect();
    specs.sort_unstable();
    let mut fields = BTreeMap::new();
    for spec_id in specs {
        let (spec, schema) = table.spec(spec_id)?;
        fields.extend(
            spec.partition_type(schema)?
                .fields()
                .iter()
                .map(|field| (field.id, field.clone())),
        );
    }
    let mut columns = Columns::new();
    for (id, field) in fields {
        let Type::Primitive(of_type) = &*field.field_type else {
            continue;
        };
        let values = files.iter().map(|file| {
            let spec = table.metadata().partition_spec_by_id(file.spec_id)?;
            value_of(
                file.data.partition(),
                spec.fields()
                    .iter()
                    .position(|field| field.field_id == id)?,
            )
        });
        columns.push((field.name.clone(), values::to_array(of_type, values)?));
    }
    struct_column("partition", columns)
}

pub(super) async fn partitions(version: &Version) -> Result<Columns> {
    use DataContentType::{Data, EqualityDeletes, PositionDeletes};
    let table = version.table();
    let (mut groups, mut places) = (Vec::<Vec<Arc<LiveFile>>>::new(), HashMap::new());
    for file in all_files(version).await? {
        let key = (
            file.spec_id,
            promoted(file.data.partition(), &table.partition_type(file.spec_id)?),
        );
        let place = *places.entry(key).or_insert(groups.len());
        groups.resize_with(places.len(), Vec::new);
        groups[place].push(file);
    }
    let firsts: Vec<_> = groups.iter().map(|files| files[0].clone()).collect();
    let totals = |content, of: fn(&DataFile) -> u64| {
        groups.iter().map(move |files| {
            let files = files
                .iter()
                .filter(|file| file.data.content_type() == content);
            files.map(|file| of(&file.data)).sum::<u64>()
        })
    };
    let sum = |content, of| longs(totals(content, of).map(|total| total as i64));
    let count = |content| ints(totals(content, |_| 1).map(|total| total as i32));
    let latest = || {
        groups.iter().map(|files| {
            let added_by = files.iter().filter_map(|file| {
                table
                    .metadata()
                    .snapshot_by_id(file.entry.as_ref()?.snapshot_id)
            });
            added_by.max_by_key(|snapshot| snapshot.timestamp_ms())
        })
    };
    let mut columns = Columns::from_iter(partition(table, &firsts)?);
    if !columns.is_empty() {
        columns.extend(named([(
            "spec_id",
            ints(firsts.iter().map(|file| file.spec_id)),
        )]));
    }
    columns.extend(named([
        ("record_count", sum(Data, DataFile::record_count)),
        ("file_count", count(Data)),
        (
            "total_data_file_size_in_bytes",
            sum(Data, DataFile::file_size_in_bytes),
        ),
        (
            "position_delete_record_count",
            sum(PositionDeletes, DataFile::record_count),
        ),
        ("position_delete_file_count", count(PositionDeletes)),
        (
            "equality_delete_record_count",
            sum(EqualityDeletes, DataFile::record_count),
        ),
        ("equality_delete_file_count", count(EqualityDeletes)),
        (
            "last_updated_at",
            times(latest().map(|snapshot| Some(snapshot?.timestamp_ms()))),
        ),
        (
            "last_updated_snapshot_id",
            longs(latest().map(|snapshot| Some(snapshot?.snapshot_id()))),
        ),
    ]));
    Ok(columns)
}

pub(super) async fn manifests(version: &Version) -> Result<Columns> {
    use ManifestContentType::{Data, Deletes};
    let table = version.table();
    let all = table
        .manifests(version.snapshot().map(|snapshot| &**snapshot))
        .await?;
    let count = |content, of: fn(&ManifestFile) -> Option<u32>| {
        ints(all.iter().map(|m| {
            if m.content == content {
                of(m).map(|count| count as i32)
            } else {
                Some(0)
            }
        }))
    };
    let mut summaries = Vec::new();
    for manifest in all.iter() {
        let (spec, schema) = table.spec(manifest.partition_spec_id)?;
        let types = spec.partition_type(schema)?;
        let fields = manifest
            .partitions
            .iter()
            .flatten()
            .zip(types.fields())
            .zip(spec.fields());
        let fields = fields.map(|((summary, typed), field)| {
            let show = |bound: Option<&[u8]>| {
                let bound =
                    Datum::try_from_bytes(bound?, typed.field_type.as_primitive_type()?.clone())
                        .ok()?;
                Some(
                    field
                        .transform
                        .to_human_string(&typed.field_type, Some(&bound.into())),
                )
            };
            (
                summary,
                [&summary.lower_bound, &summary.upper_bound]
                    .map(|bound| show(bound.as_ref().map(|b| &b[..]))),
            )
        });
        summaries.push(fields.collect::<Vec<_>>());
    }
    let summaries = lists(summaries.into_iter(), |all| {
        Ok(Arc::new(record(named([
            (
                "contains_null",
                Arc::new(
                    all.iter()
                        .map(|f| Some(f.0.contains_null))
                        .collect::<BooleanArray>(),
                ),
            ),
            (
                "contains_nan",
                Arc::new(
                    all.iter()
                        .map(|f| f.0.contains_nan)
                        .collect::<BooleanArray>(),
                ),
            ),
            (
                "lower_bound",
                Arc::new(all.iter().map(|f| f.1[0].as_ref()).collect::<StringArray>()),
            ),
            (
                "upper_bound",
                Arc::new(all.iter().map(|f| f.1[1].as_ref()).collect::<StringArray>()),
            ),
        ]))?))
    });
    Ok(named([
        (
            "content",
            ints(all.iter().map(|manifest| manifest.content as i32)),
        ),
        (
            "path",
            texts(all.iter().map(|manifest| &manifest.manifest_path)),
        ),
        (
            "length",
            longs(all.iter().map(|manifest| manifest.manifest_length)),
        ),
        (
            "partition_spec_id",
            ints(all.iter().map(|manifest| manifest.partition_spec_id)),
        ),
        (
            "added_snapshot_id",
            longs(all.iter().map(|manifest| manifest.added_snapshot_id)),
        ),
        (
            "added_data_files_count",
            count(Data, |manifest| manifest.added_files_count),
        ),
        (
            "existing_data_files_count",
            count(Data, |manifest| manifest.existing_files_count),
        ),
        (
            "deleted_data_files_count",
            count(Data, |manifest| manifest.deleted_files_count),
        ),
        (
            "added_delete_files_count",
            count(Deletes, |manifest| manifest.added_files_count),
        ),
        (
            "existing_delete_files_count",
            count(Deletes, |manifest| manifest.existing_files_count),
        ),
        (
            "deleted_delete_files_count",
            count(Deletes, |manifest| manifest.deleted_files_count),
        ),
        ("partition_summaries", summaries?),
    ]))
}
