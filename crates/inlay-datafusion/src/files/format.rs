//! Tells formats apart, by a file's name or by its first bytes.

use std::fmt;

use inlay_text::TextFormat::{self, Csv, Json, Tsv};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// JSON is read alike whether its objects are in an array or not.
    Text(TextFormat),
    Parquet,
    Avro,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Format {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name.to_lowercase().as_str() {
            "csv" => Self::Text(Csv),
            "tsv" | "tab" => Self::Text(Tsv),
            "json" | "jsonl" | "ndjson" => Self::Text(Json),
            "parquet" | "parq" => Self::Parquet,
            "avro" => Self::Avro,
            _ => return None,
        })
    }

    pub(super) fn of_name(path: &str) -> Option<Self> {
        let mut endings = path.rsplit('.');
        Self::named(endings.nth(usize::from(Compression::of_name(path).is_some()))?)
            .filter(|_| endings.next().is_some())
    }

    pub(super) fn of_bytes(start: &[u8]) -> Self {
        let is_filler = |byte: &&u8| **byte == 0 || byte.is_ascii_whitespace() || !byte.is_ascii();
        match start.iter().find(|byte| !is_filler(byte)) {
            _ if start.starts_with(b"PAR1") => Self::Parquet,
            _ if start.starts_with(b"Obj\x01") => Self::Avro,
            Some(b'{' | b'[') => Self::Text(Json),
            // The tombstone that follows a delete among change events.
            _ if matches!(
                start.strip_prefix(b"null").map(<[u8]>::trim_ascii),
                Some([] | [b'{', ..])
            ) =>
            {
                Self::Text(Json)
            }
            _ => Self::Text(Csv),
        }
    }
}

impl Compression {
    pub(super) fn of_name(path: &str) -> Option<Self> {
        match path.rsplit_once('.')?.1.to_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub(super) fn of_bytes(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text(Csv) => "CSV",
            Self::Text(Tsv) => "TSV",
            Self::Text(_) => "JSON",
            Self::Parquet => "Parquet",
            Self::Avro => "Avro",
        })
    }
}
