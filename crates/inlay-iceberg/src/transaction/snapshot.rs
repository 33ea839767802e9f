//! Turns the changes to one branch into a snapshot.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, FormatVersion, ManifestFile, ManifestListWriter, Operation, Snapshot,
    SnapshotRef, SnapshotReference, Summary,
};
use uuid::Uuid;

use super::Transaction;
use super::attempt::Attempt;
use super::manifests::next_manifests;
use crate::table::container::repacked;
use crate::table::marks::NO_MARK;
use crate::table::{MARK, SEQUENCE_TABLE, branch_at};
use crate::{FileChange, FileChanges, LiveFile, Result, Table};

/// What the next snapshot of a table is numbered with, on whichever branch it is.
pub(super) struct Numbers {
    sequence: i64,
    first_row_id: u64,
}

impl Numbers {
    pub(super) fn next_of(table: &Table) -> Self {
        Self {
            sequence: table.metadata.next_sequence_number(),
            first_row_id: table.metadata.next_row_id(),
        }
    }
}

/// Writes the manifests of a snapshot, and returns the updates that make it the branch's head.
///
/// `notes` are further entries for its summary.
pub(super) async fn add_snapshot(
    attempt: &mut Attempt,
    table: &Table,
    branch: &str,
    changes: &FileChanges,
    next: &mut Numbers,
    mut notes: HashMap<String, String>,
) -> Result<[TableUpdate; 2]> {
    let metadata = table.metadata();
    let parent = metadata.snapshot_for_ref(branch);
    let id = attempt
        .drafts
        .snapshot_ids
        .entry((metadata.uuid(), branch.to_owned()));
    let (id, parent_id) = (
        *id.or_insert_with(|| rand::random_range(1..i64::MAX)),
        parent.map(|parent| parent.snapshot_id()),
    );
    let (before, mut changes) = (table.manifests(parent).await?, Cow::Borrowed(changes));
    for spent in table
        .spent_deletes(&before, &changes.delta(), changes.keeps_rows())
        .await?
    {
        changes.to_mut().push(FileChange::Dropped(spent));
    }
    let manifests = next_manifests(attempt, table, id, &before, &changes).await?;

    let created = manifests
        .iter()
        .filter(|one| one.added_snapshot_id == id)
        .count();
    let kept = manifests.len() - created;
    let counts = [
        ("created", created),
        ("kept", kept),
        ("replaced", before.len() - kept),
    ];
    notes.extend(counts.map(|(what, count)| (format!("manifests-{what}"), count.to_string())));

    let mut summary = summary(&changes, parent);
    summary.additional_properties.extend(notes);
    attempt.summaries.push(summary.clone());
    let (snapshot, list) = assemble(table, (id, parent_id), manifests, summary, next).await?;
    attempt.write(snapshot.manifest_list(), list);
    let reference = match table.refs.get(branch) {
        Some(old) => SnapshotReference {
            snapshot_id: id,
            ..old.clone()
        },
        None => branch_at(id),
    };
    Ok([
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef {
            ref_name: branch.to_owned(),
            reference,
        },
    ])
}

impl Transaction {
    /// A snapshot without files and without a parent. Its manifest list is written at once, and is in the ledger.
    pub(crate) async fn first_snapshot(&self, table: &Table) -> Result<Snapshot> {
        let mut summary = summary(&FileChanges::default(), None);
        summary.operation = Operation::Append;
        (summary.additional_properties).extend(self.warehouse().snapshot_properties.all());
        let mark = table.property(SEQUENCE_TABLE).map(|_| NO_MARK.to_owned());
        (summary.additional_properties).extend(mark.map(|mark| (MARK.to_owned(), mark)));
        let (ids, mut next) = (
            (rand::random_range(1..i64::MAX), None),
            Numbers::next_of(table),
        );
        let (snapshot, list) = assemble(table, ids, Vec::new(), summary, &mut next).await?;
        self.ledger().add(snapshot.manifest_list());
        table.io.write(snapshot.manifest_list(), list).await?;
        Ok(snapshot)
    }
}

/// A snapshot, and the contents of its manifest list.
async fn assemble(
    table: &Table,
    (id, parent_id): (i64, Option<i64>),
    manifests: Vec<ManifestFile>,
    summary: Summary,
    next: &mut Numbers,
) -> Result<(Snapshot, Bytes)> {
    let metadata = table.metadata();
    let location = table.new_location("metadata", &format!("snap-{id}-{}.avro", Uuid::now_v7()));
    let memory = FileIO::new_with_memory();
    let output = memory.new_output(&location)?.writer().await?;
    let (mut list, sequence_number) = match metadata.format_version() {
        FormatVersion::V1 => (ManifestListWriter::v1(output, id, parent_id), 0),
        FormatVersion::V2 => (
            ManifestListWriter::v2(output, id, parent_id, next.sequence),
            next.sequence,
        ),
        FormatVersion::V3 => {
            let list = ManifestListWriter::v3(
                output,
                id,
                parent_id,
                next.sequence,
                Some(next.first_row_id),
            );
            (list, next.sequence)
        }
    };
    // In format 3 this gives row ids to each data manifest that has none.
    list.add_manifests(manifests.into_iter())?;
    let row_ids = list.next_row_id().map(|end| next.first_row_id..end);
    next.first_row_id = row_ids.as_ref().map_or(next.first_row_id, |ids| ids.end);
    next.sequence += 1;
    list.close().await?;
    let bytes = memory.new_input(&location)?.read().await?;
    let bytes = repacked(&bytes, table.settings()?.avro_codec, &table.stand_ins)?;

    // Time travel needs the log in order, also when a clock is behind or commits share a millisecond.
    let last_logged = metadata
        .history()
        .last()
        .map_or(0, |entry| entry.timestamp_ms);
    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent_id)
        .with_sequence_number(sequence_number)
        .with_timestamp_ms(chrono::Utc::now().timestamp_millis().max(last_logged + 1))
        .with_manifest_list(location)
        .with_summary(summary)
        .with_schema_id(metadata.current_schema_id());
    let snapshot = match row_ids {
        Some(ids) => snapshot
            .with_row_range(ids.start, ids.end - ids.start)
            .build(),
        None => snapshot.build(),
    };
    Ok((snapshot, bytes))
}

fn summary(changes: &FileChanges, parent: Option<&SnapshotRef>) -> Summary {
    use DataContentType::{Data, EqualityDeletes, PositionDeletes};
    let (mut counts, delta) = (HashMap::new(), changes.delta());
    // Each total with its word for what is taken out, the files that count, and what they count.
    type Measure = fn(&LiveFile) -> u64;
    let (one, rows): (Measure, Measure) = (|_| 1, |file| file.rows());
    let measures: [(&str, &str, &[DataContentType], Measure); 6] = [
        ("data-files", "deleted", &[Data], one),
        ("records", "deleted", &[Data], rows),
        (
            "files-size",
            "removed",
            &[Data, PositionDeletes, EqualityDeletes],
            |file| {
                file.data
                    .content_size_in_bytes()
                    .map_or(file.size(), |size| size as u64)
            },
        ),
        (
            "delete-files",
            "removed",
            &[PositionDeletes, EqualityDeletes],
            one,
        ),
        ("position-deletes", "removed", &[PositionDeletes], rows),
        ("equality-deletes", "removed", &[EqualityDeletes], rows),
    ];
    for (what, taken, contents, measure) in measures {
        let [added, removed] = [delta.added(), delta.removed()].map(|files| {
            let files = files.filter(|file| contents.contains(&file.data.content_type()));
            files.map(|file| measure(file)).sum::<u64>()
        });
        let changed = [
            (format!("added-{what}"), added),
            (format!("{taken}-{what}"), removed),
        ];
        counts.extend(changed.into_iter().filter(|(_, count)| *count > 0));
        let total = format!("total-{what}");
        let before = parent.map_or(Some(0), |parent| {
            parent
                .summary()
                .additional_properties
                .get(&total)?
                .parse()
                .ok()
        });
        counts.extend(
            before
                .and_then(|before: u64| (before + added).checked_sub(removed))
                .map(|now| (total, now)),
        );
    }
    let files = delta.added().chain(delta.removed());
    let partitions: HashSet<_> = files
        .map(|file| (file.spec_id, file.data.partition()))
        .collect();
    counts.insert("changed-partition-count".into(), partitions.len() as u64);
    if !changes.keeps_rows() {
        counts.insert("inlay.rows-inserted".into(), changes.rows.inserted);
        counts.insert("inlay.rows-updated".into(), changes.rows.updated);
        counts.insert("inlay.rows-deleted".into(), changes.rows.deleted);
    }
    if !changes.edited().is_empty() && !changes.keeps_rows() {
        counts.insert("inlay.bytes-copied".into(), changes.tally.bytes_copied);
        counts.insert("inlay.pages-copied".into(), changes.tally.pages_copied);
        counts.insert(
            "inlay.pages-rewritten".into(),
            changes.tally.pages_rewritten,
        );
    }

    let mut additional_properties: HashMap<_, _> = counts
        .into_iter()
        .map(|(key, n)| (key, n.to_string()))
        .collect();
    additional_properties.insert("engine-name".into(), "inlay".into());
    additional_properties.insert("engine-version".into(), env!("CARGO_PKG_VERSION").into());
    Summary {
        operation: changes.operation(),
        additional_properties,
    }
}
