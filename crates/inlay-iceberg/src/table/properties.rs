//! The standard table properties: what each takes, and which of them Inlay applies.
//!
//! [`settings`](super::settings) and [`retention`](super::retention) check those that have always
//! been applied. A bad value of any other is refused when it is set. If another engine set it, it
//! gets the same warning as a property that is not applied.

use std::collections::HashMap;

use Applied::{Always, At, Never};
use Takes::{Anything, Folder, OneOf, Positive, Share, Whole};

use super::Table;
use crate::Result;
use crate::error::invalid;

type Properties = HashMap<String, String>;

#[derive(Clone, Copy)]
enum Takes {
    /// It is checked where it is parsed, or is free text.
    Anything,
    Whole,
    Positive,
    Share,
    Folder,
    OneOf(&'static [&'static str]),
}

#[derive(Clone, Copy)]
enum Applied {
    Always,
    /// Inlay does what this value asks for, whatever is set.
    At(&'static str),
    Never,
}

const FLAG: Takes = OneOf(&["true", "false"]);
const AVRO_CODEC: Takes = OneOf(&["uncompressed", "gzip", "zstd", "snappy"]);
const DISTRIBUTION: Takes = OneOf(&["none", "hash", "range"]);
const ROW_MODE: Takes = OneOf(&["copy-on-write", "merge-on-read"]);

/// A name that ends in `.column.` has that of a column after it.
#[rustfmt::skip]
const STANDARD: &[(&str, Takes, Applied)] = &[
    ("commit.manifest-merge.enabled", FLAG, Always),
    ("commit.manifest.min-count-to-merge", Anything, Always),
    ("commit.manifest.target-size-bytes", Positive, Never),
    ("commit.retry.max-wait-ms", Anything, Always),
    ("commit.retry.min-wait-ms", Anything, Always),
    ("commit.retry.num-retries", Anything, Always),
    ("commit.retry.total-timeout-ms", Anything, Always),
    ("commit.status-check.max-wait-ms", Whole, Always),
    ("commit.status-check.min-wait-ms", Whole, Always),
    ("commit.status-check.num-retries", Whole, Always),
    ("commit.status-check.total-timeout-ms", Whole, Always),
    ("write.avro.compression-codec", AVRO_CODEC, Always),
    ("write.avro.compression-level", Whole, Never),
    ("write.data.path", Folder, Always),
    ("write.delete.distribution-mode", DISTRIBUTION, Never),
    ("write.delete.format.default", OneOf(&["parquet", "avro", "orc"]), At("parquet")),
    ("write.delete.granularity", OneOf(&["file", "partition"]), At("file")),
    ("write.delete.isolation-level", Anything, Always),
    ("write.delete.mode", ROW_MODE, Always),
    ("write.delete.target-file-size-bytes", Positive, Never),
    ("write.distribution-mode", DISTRIBUTION, Always),
    ("write.folder-storage.path", Folder, Always),
    ("write.format.default", Anything, Always),
    ("write.manifest.compression-codec", AVRO_CODEC, Always),
    ("write.merge.distribution-mode", DISTRIBUTION, Never),
    ("write.merge.isolation-level", Anything, Always),
    ("write.merge.mode", ROW_MODE, Always),
    ("write.metadata.compression-codec", Anything, Always),
    ("write.metadata.delete-after-commit.enabled", Anything, Always),
    ("write.metadata.metrics.column.", Anything, Always),
    ("write.metadata.metrics.default", Anything, Always),
    ("write.metadata.metrics.max-inferred-column-defaults", Whole, Never),
    ("write.metadata.path", Folder, Always),
    ("write.metadata.previous-versions-max", Anything, Always),
    ("write.object-storage.enabled", FLAG, Always),
    ("write.object-storage.partitioned-paths", FLAG, At("false")),
    ("write.object-storage.path", Folder, Always),
    ("write.parquet.bloom-filter-enabled.column.", Anything, Always),
    ("write.parquet.bloom-filter-fpp.column.", Share, Always),
    ("write.parquet.bloom-filter-max-bytes", Positive, Always),
    ("write.parquet.bloom-filter-ndv.column.", Positive, Always),
    ("write.parquet.compression-codec", Anything, Always),
    ("write.parquet.compression-level", Anything, Always),
    ("write.parquet.dict-encoding-enabled.column.", FLAG, Always),
    ("write.parquet.dict-size-bytes", Anything, Always),
    ("write.parquet.page-row-limit", Anything, Always),
    ("write.parquet.page-size-bytes", Anything, Always),
    ("write.parquet.page-version", OneOf(&["v1", "v2"]), At("v1")),
    ("write.parquet.row-group-limit", Anything, Always),
    ("write.parquet.row-group-size-bytes", Anything, Always),
    ("write.parquet.stats-enabled.column.", FLAG, At("true")),
    ("write.summary.partition-limit", Whole, At("0")),
    ("write.target-file-size-bytes", Anything, Always),
    ("write.update.distribution-mode", DISTRIBUTION, Never),
    ("write.update.isolation-level", Anything, Always),
    ("write.update.mode", ROW_MODE, Always),
    ("write.upsert.enabled", FLAG, At("false")),
    ("write.wap.enabled", FLAG, At("false")),
];

/// The table property that names the list of all files that `add_files` ever added.
pub(crate) const ADDED_FILES: &str = "inlay.added-files";
/// The table property that says up to when orphan files were removed.
pub(crate) const ORPHANS_REMOVED: &str = "inlay.orphans-removed";
/// The table property that says until when, in milliseconds since 1970, writers encode whole files for an erasure.
pub(crate) const ERASING_UNTIL: &str = "inlay.erasing-until";
/// Begins the property that defines an index, and the entry of a summary that names its state.
pub(crate) const INDEX_PREFIX: &str = "inlay.index.";
/// The table property that names the table's sequence table.
pub(crate) const SEQUENCE_TABLE: &str = "inlay.sequence-table";
/// The property of a sequence table that has the UUID of its table.
pub(crate) const SEQUENCES_OF: &str = "inlay.sequences-of";
/// The entry of a summary that pairs snapshots of those two, and the property with that of the main branch.
pub(crate) const MARK: &str = "inlay.sequence-mark";

/// Whether a table property is a record that Inlay keeps, and so is not for a user to set.
pub fn is_record(key: &str) -> bool {
    key.starts_with(INDEX_PREFIX)
        || [
            ADDED_FILES,
            super::loads::LOADED_FILES,
            ERASING_UNTIL,
            ORPHANS_REMOVED,
            SEQUENCE_TABLE,
            SEQUENCES_OF,
            MARK,
        ]
        .contains(&key)
}

/// The start of a property that is about one column, and the name of that column.
pub(crate) fn column_of_property(key: &str) -> Option<(&'static str, &str)> {
    let mut starts = STANDARD.iter().filter(|(name, ..)| name.ends_with('.'));
    starts.find_map(|(start, ..)| Some((*start, key.strip_prefix(start)?)))
}

/// The value in lower case, if there is a valid one.
pub(super) fn valid(properties: &Properties, key: &str) -> Option<String> {
    let value = properties.get(key)?.trim().to_lowercase();
    standard(key)?.0.check(&value).ok().map(|()| value)
}

pub(super) fn is_on(properties: &Properties, key: &str) -> bool {
    valid(properties, key).is_some_and(|value| value == "true")
}

/// Refuses a bad value.
pub(super) fn check(key: &str, value: &str) -> Result<()> {
    let takes = standard(key).map_or(Anything, |(takes, _)| takes);
    takes
        .check(&value.trim().to_lowercase())
        .map_err(|expected| invalid!("the table property {key} must be {expected}, not '{value}'"))
}

fn standard(key: &str) -> Option<(Takes, Applied)> {
    let name = column_of_property(key).map_or(key, |(start, _)| start);
    let (_, takes, applied) = STANDARD.iter().find(|(own, ..)| *own == name)?;
    Some((*takes, *applied))
}

impl Takes {
    /// Fails with what it expects.
    fn check(self, value: &str) -> Result<(), String> {
        let (is_valid, expected) = match self {
            Anything => return Ok(()),
            Whole => (value.parse::<u64>().is_ok(), "a whole number".into()),
            Positive => (
                value.parse().is_ok_and(|number: u64| number > 0),
                "a whole number above 0".into(),
            ),
            Share => (
                value
                    .parse()
                    .is_ok_and(|share: f64| share > 0.0 && share < 1.0),
                "a number between 0 and 1".into(),
            ),
            Folder => (
                value.starts_with('/') || value.contains(":/"),
                "a URL or an absolute path".into(),
            ),
            OneOf(words) => (
                words.contains(&value),
                format!("'{}'", words.join("' or '")),
            ),
        };
        is_valid.then_some(()).ok_or(expected)
    }
}

impl Table {
    /// Names each `write.*` and `commit.*` property that has no effect, once while the warehouse is open.
    pub(crate) fn warn_of_ignored_properties(&self) {
        let properties = self.metadata.properties();
        let is_applied = |key: &str| match (standard(key), valid(properties, key)) {
            (Some((_, Always)), Some(_)) => true,
            (Some((_, At(usual))), Some(value)) => value == usual,
            _ => !key.starts_with("write.") && !key.starts_with("commit."),
        };
        let mut ignored: Vec<_> = (properties.iter())
            .filter(|(key, _)| !is_applied(key))
            .map(|(key, value)| format!("{key} = '{value}'"))
            .filter(|setting| {
                self.io
                    .is_news(format!("{} {setting}", self.metadata.uuid()))
            })
            .collect();
        ignored.sort();
        if !ignored.is_empty() {
            self.io.warnings.warn(format!(
                "Inlay does not apply {} of {}",
                ignored.join(", "),
                self.name
            ));
        }
    }
}
