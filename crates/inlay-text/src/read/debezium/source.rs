//! Where an event comes from.

use arrow::datatypes::{DataType, Field, Fields};

use super::EventReader;
use super::envelope::Members;

/// The fields of `_source`. They are the same for every connector and every version of it, so
/// that one table can store them all.
pub(super) fn fields() -> Fields {
    use DataType::{Int64, Utf8};
    let fields = [
        ("connector", Utf8),
        ("name", Utf8),
        ("db", Utf8),
        ("schema", Utf8),
        ("table", Utf8),
        ("ts_ms", Int64),
        ("snapshot", Utf8),
        ("txId", Utf8),
        ("lsn", Int64),
        ("file", Utf8),
        ("pos", Int64),
        ("row", Int64),
        ("gtid", Utf8),
        ("commit_lsn", Utf8),
        ("change_lsn", Utf8),
        ("commit_scn", Utf8),
        ("scn", Utf8),
    ];
    Fields::from_iter(fields.map(|(name, of)| Field::new(name, of, true)))
}

/// The tables that the events of one block are of.
#[derive(Default)]
pub(super) struct Tables<'a> {
    /// The parts of the last name, and whether that table is wanted.
    last: Option<([Option<&'a str>; 5], bool)>,
    /// The name of each that is wanted, with the line of its first event.
    pub(super) wanted: Vec<(String, u64)>,
    /// One that is not wanted.
    pub(super) other: Option<String>,
}

impl<'a> Tables<'a> {
    /// Notes the table of an event, and returns whether the event is wanted.
    pub(super) fn see(&mut self, source: &Members<'a>, line: u64, reader: &EventReader) -> bool {
        let parts = ["name", "db", "keyspace", "schema", "table"].map(|key| source.bare(key));
        if let Some((last, is_wanted)) = self.last
            && last == parts
        {
            return is_wanted;
        }
        let present = Vec::from_iter(parts.into_iter().flatten().filter(|part| !part.is_empty()));
        let is_wanted = reader.table.as_ref().is_none_or(|pattern| {
            (0..present.len()).any(|first| pattern.matches(&present[first..].join(".")))
        });
        let name = present.join(".");
        if !is_wanted {
            self.other = Some(name);
        } else if !name.is_empty() && self.wanted.iter().all(|(own, _)| *own != name) {
            self.wanted.push((name, line));
        }
        self.last = Some((parts, is_wanted));
        is_wanted
    }
}
