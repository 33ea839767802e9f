//! Works out and writes the manifests of a new snapshot.
//!
//! Manifests that no change touches are reused, and none grows large, so a commit's cost follows
//! the change and not the table.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use iceberg::io::FileIO;
use iceberg::spec::{DataFile, FormatVersion, ManifestFile, ManifestWriterBuilder, StructType};
use twox_hash::XxHash64;
use uuid::Uuid;

use super::attempt::Attempt;
use crate::change::Purpose;
use crate::partition::promoted;
use crate::table::FileDelta;
use crate::table::container::repacked;
use crate::table::manifests::live_count;
use crate::{Error, FileChanges, LiveFile, Result, Table};

/// The most entries in a manifest. A change to one file writes this many again.
pub(crate) const MOST_ENTRIES: usize = 1000;

/// Leaves an added file's sequence number to be inherited from the manifest list.
const INHERITED: i64 = -1;

/// The manifests after `changes`, given those before them.
pub(super) async fn next_manifests(
    attempt: &mut Attempt,
    table: &Table,
    snapshot_id: i64,
    before: &[ManifestFile],
    changes: &FileChanges,
) -> Result<Vec<ManifestFile>> {
    // What a later try would merge changes with each commit that beats it.
    let may_merge = attempt.drafts.tries == 0;
    let regrouped = match &changes.purpose {
        Purpose::Regrouping(manifests) => manifests,
        Purpose::Rows | Purpose::Fold | Purpose::Compaction(_) => &BTreeSet::new(),
    };
    let changes = &changes.delta();
    let (kept, mut files) = take_apart(table, before, changes, regrouped, may_merge).await?;
    // DuckDB aborts on a spec that has lost a column, and the entry of a removed file only informs.
    files.retain(|file| !is_removed(file, changes) || table.has_sources(file.spec_id));
    files.extend(changes.added().cloned());
    // Removed files get manifests of their own, which the next commit drops, if they are many or
    // their partitions are to be erased. A hash deals them out, so that one file less changes one.
    let is_apart =
        changes.removed().len() > MOST_ENTRIES / 4 || table.settings()?.parquet.erase_removed;
    let piles = (1 + 2 * changes.removed().len() / MOST_ENTRIES).next_power_of_two() as u64;
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        let pile = (is_apart && is_removed(&file, changes))
            .then(|| XxHash64::oneshot(0, file.location().as_bytes()) % piles);
        alike
            .entry((!file.is_data(), file.spec_id, pile))
            .or_default()
            .push(file);
    }
    let mut manifests = Vec::new();
    for ((_, spec_id, _), mut files) in alike {
        // Manifests are pruned by their range of partitions, so neighbours stay together.
        files.sort_by(|a, b| partition_order(a, b).then_with(|| a.key().cmp(&b.key())));
        for files in files.chunks(files.len().div_ceil(files.len().div_ceil(MOST_ENTRIES))) {
            let mut key = format!(
                "{snapshot_id} {} {is_apart}",
                table.metadata.format_version()
            );
            for file in files {
                let _ = write!(
                    key,
                    "\n{} {} {:?} {}",
                    is_removed(file, changes),
                    file.sequence_number(),
                    file.data.first_row_id(),
                    file.key()
                );
            }
            let manifest = match attempt.drafts.manifests.get(&key) {
                Some(written) => written.clone(),
                None => write(attempt, table, snapshot_id, spec_id, files, changes).await?,
            };
            attempt.needs.insert(manifest.manifest_path.clone());
            attempt.drafts.manifests.insert(key, manifest.clone());
            manifests.push(manifest);
        }
    }
    manifests.extend(kept);
    Ok(manifests)
}

fn is_removed(file: &LiveFile, changes: &FileDelta) -> bool {
    file.entry.is_some() && changes.removes(file)
}

/// Returns the manifests that stay, and the files of those that are written again.
async fn take_apart(
    table: &Table,
    before: &[ManifestFile],
    changes: &FileDelta,
    regrouped: &BTreeSet<String>,
    may_merge: bool,
) -> Result<(Vec<ManifestFile>, Vec<Arc<LiveFile>>)> {
    let is_small = |manifest: &ManifestFile| {
        live_count(manifest).is_some_and(|count| count < MOST_ENTRIES as u64 / 4)
    };
    let mut kept: Vec<_> = before
        .iter()
        .filter(|manifest| live_count(manifest) != Some(0))
        .cloned()
        .collect();
    let merge = may_merge
        && kept.iter().filter(|manifest| is_small(manifest)).count()
            >= table.settings()?.merge_manifests_at;
    let homes: HashSet<_> = changes
        .removed()
        .filter_map(|file| Some(&*file.entry.as_ref()?.manifest))
        .collect();
    let taken = kept.extract_if(.., |manifest| {
        homes.contains(&*manifest.manifest_path)
            || regrouped.contains(&manifest.manifest_path)
            || merge && is_small(manifest)
            || lacks_counts(manifest)
    });
    let mut files = table.read_manifests(taken.collect()).await?;

    // Another commit may have moved a file to a new manifest. The newest come first in the list.
    let is_removed = |file: &&Arc<LiveFile>| changes.removes(file);
    let mut missing = changes
        .removed()
        .len()
        .saturating_sub(files.iter().filter(is_removed).count());
    let mut next = 0;
    while missing > 0 {
        let manifest = kept.get(next).ok_or_else(|| {
            Error::Conflict(format!(
                "this transaction changed rows of {}, but their file is gone",
                table.name
            ))
        })?;
        let listed = table.read_manifest(manifest.clone()).await?;
        match listed.iter().filter(is_removed).count() {
            0 => next += 1,
            found => {
                missing = missing.saturating_sub(found);
                files.extend(listed.iter().cloned());
                kept.remove(next);
            }
        }
    }
    Ok((kept, files))
}

/// Early lists have none, and today's must.
fn lacks_counts(of: &ManifestFile) -> bool {
    [
        of.added_files_count,
        of.existing_files_count,
        of.deleted_files_count,
    ]
    .contains(&None)
        || [
            of.added_rows_count,
            of.existing_rows_count,
            of.deleted_rows_count,
        ]
        .contains(&None)
}

fn partition_order(a: &LiveFile, b: &LiveFile) -> std::cmp::Ordering {
    let values = |file| {
        let partition = DataFile::partition(file);
        (0..partition.fields().len()).map(move |i| crate::partition::value_of(partition, i))
    };
    values(&a.data)
        .partial_cmp(values(&b.data))
        .unwrap_or(std::cmp::Ordering::Equal)
}

async fn write(
    attempt: &mut Attempt,
    table: &Table,
    snapshot_id: i64,
    spec_id: i32,
    files: &[Arc<LiveFile>],
    changes: &FileDelta,
) -> Result<ManifestFile> {
    let location = table.new_location("metadata", &format!("{}-m.avro", Uuid::now_v7()));
    let (spec, schema) = table.spec_for_avro(spec_id)?;
    let partition_type = spec.partition_type(schema)?;
    // The `iceberg` crate writes to memory, and the bytes then take the way of all our files.
    let memory = FileIO::new_with_memory();
    let output = memory.new_output(&location)?;
    let builder = ManifestWriterBuilder::new(output, Some(snapshot_id), schema.clone(), spec);
    let mut writer = match table.metadata.format_version() {
        FormatVersion::V1 => builder.build_v1(),
        FormatVersion::V2 if files.iter().all(|file| file.is_data()) => builder.build_v2_data(),
        FormatVersion::V2 => builder.build_v2_deletes(),
        FormatVersion::V3 if files.iter().all(|file| file.is_data()) => builder.build_v3_data(),
        FormatVersion::V3 => builder.build_v3_deletes(),
    };
    let settings = table.settings()?;
    for file in files {
        let is_removed = is_removed(file, changes);
        // The bounds of a removed file may be the very values that are to be erased.
        let data = entry_for(
            file,
            &partition_type,
            !(is_removed && settings.parquet.erase_removed),
        )?;
        match &file.entry {
            None => writer.add_file(data, file.rows_as_of.unwrap_or(INHERITED))?,
            Some(entry) if is_removed => {
                writer.add_delete_file(
                    data,
                    entry.sequence_number,
                    Some(entry.file_sequence_number),
                )?;
            }
            Some(entry) => {
                writer.add_existing_file(
                    data,
                    entry.snapshot_id,
                    entry.sequence_number,
                    Some(entry.file_sequence_number),
                )?;
            }
        }
    }
    let mut manifest = writer.write_manifest_file().await?;
    let bytes = repacked(
        &memory.new_input(&location)?.read().await?,
        settings.avro_codec,
        &table.stand_ins,
    )?;
    manifest.manifest_length = bytes.len() as i64;
    attempt.new_manifests.push((location, bytes));
    Ok(manifest)
}

/// A manifest has one type for each partition field, so values from before a promotion are widened.
fn entry_for(file: &LiveFile, partition_type: &StructType, with_metrics: bool) -> Result<DataFile> {
    let (old, partition) = (&file.data, promoted(file.data.partition(), partition_type));
    if with_metrics && partition == *old.partition() {
        return Ok(old.clone());
    }
    let mut new = file.without_metrics();
    if with_metrics {
        new.column_sizes(old.column_sizes().clone())
            .value_counts(old.value_counts().clone())
            .null_value_counts(old.null_value_counts().clone())
            .nan_value_counts(old.nan_value_counts().clone())
            .lower_bounds(old.lower_bounds().clone())
            .upper_bounds(old.upper_bounds().clone());
    }
    Ok(new.partition(partition).build()?)
}
