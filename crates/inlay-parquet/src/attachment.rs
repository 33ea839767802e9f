//! Bytes of the writer's own, which lie between a file's last row group and its page index.
//!
//! Readers skip them, and so do not pay for them as they would in the footer. The footer only has an
//! entry `inlay.attached.NAME`, whose value is their range in the file, as `4000-4096`. A splice drops them.

use std::ops::Range;

use parquet::file::metadata::{KeyValue, ParquetMetaData};

pub(crate) const PREFIX: &str = "inlay.attached.";

pub(crate) fn entry(name: &str, range: Range<u64>) -> KeyValue {
    KeyValue::new(
        format!("{PREFIX}{name}"),
        format!("{}-{}", range.start, range.end),
    )
}

/// Where the footer says that an [attachment](crate::Assembler::attach) is. Another writer may have
/// copied the entry without the bytes, so those must prove themselves.
pub fn attachment(footer: &ParquetMetaData, name: &str) -> Option<Range<u64>> {
    let mut entries = footer.file_metadata().key_value_metadata()?.iter();
    let entry = entries.find(|entry| entry.key.strip_prefix(PREFIX) == Some(name))?;
    let (start, end) = entry.value.as_ref()?.split_once('-')?;
    Some(start.parse().ok()?..end.parse().ok()?).filter(|range| !range.is_empty())
}
