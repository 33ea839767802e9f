//! Tells by their names whose the files in a table's folder are.

use std::time::{Duration, SystemTime};

use uuid::Uuid;

use crate::maintenance::dropped::is_drop_note;
use crate::maintenance::orphans::may_be_of_table;
use crate::storage::{StoredFile, UNADDRESSABLE, location};
use crate::table::metadata::is_metadata;

/// No write is taken to run for longer.
const LONGEST_WRITE: Duration = Duration::from_secs(86_400);

const UUID_LENGTH: usize = 36;

/// What follows the UUID in the names of Inlay's files.
const OWN_ENDINGS: [&str; 6] = [
    ".parquet",
    "-carrier.parquet",
    "-deletes.",
    "-carried-deletes.",
    "-m.avro",
    ".json.gz",
];

/// Whether an orphan may be a file that another engine is about to commit. Unlike Inlay's own writers,
/// that one would not notice its loss. Every engine has a UUID in its names, but not where Inlay has it.
pub(super) fn may_be_pending(file: &str, written: SystemTime) -> bool {
    let name = location::split(file).1;
    let own = match name
        .strip_prefix("snap-")
        .and_then(|rest| rest.split_once('-'))
    {
        Some((_, rest)) => after_uuid(rest) == Some(".avro"),
        None => {
            after_uuid(name).is_some_and(|end| OWN_ENDINGS.iter().any(|own| end.starts_with(own)))
        }
    };
    has_uuid(name)
        && !own
        && !is_metadata(name)
        && written.elapsed().unwrap_or_default() < LONGEST_WRITE
}

fn has_uuid(name: &str) -> bool {
    (name.char_indices()).any(|(at, _)| after_uuid(&name[at..]).is_some())
}

fn after_uuid(text: &str) -> Option<&str> {
    let (start, rest) = text.split_at_checked(UUID_LENGTH)?;
    Uuid::try_parse(start).ok().map(|_| rest)
}

/// Whether a file in `folder` may hold anything at all, since no engine wrote it as a part of a table.
pub(super) fn is_unknown(file: &StoredFile, folder: &str) -> bool {
    let (path, name) = (
        &file.location[folder.len()..],
        location::split(&file.location).1,
    );
    let has_no_rows = file.size == 0
        || checked_by(&file.location).is_some()
        || name == "version-hint.text"
        || is_drop_note(path);
    let top = path.split('/').find(|part| !part.is_empty());
    let is_apart = !matches!(top, Some("data" | "metadata" | "_inlay")) && !has_uuid(name);
    !has_no_rows && (is_apart || !may_be_of_table(path) || path.contains(UNADDRESSABLE))
}

/// The file that this one is Hadoop's checksum of.
pub(super) fn checked_by(checksum: &str) -> Option<String> {
    let (folder, name) = location::split(checksum);
    let name = name.strip_prefix('.')?.strip_suffix(".crc")?;
    Some(format!("{folder}/{name}"))
}
