use std::collections::HashSet;

use parquet::basic::{Compression, ZstdLevel};

/// How new pages and row groups are encoded.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WriteOptions {
    /// The codec of new column chunks. A spliced chunk keeps the codec that it has.
    pub compression: Compression,
    /// The encoded size that a row group aims for, in bytes.
    pub row_group_bytes: usize,
    /// The most rows in a row group.
    pub row_group_rows: usize,
    /// The size of a page's values before compression at which the page is closed, in bytes.
    pub page_bytes: usize,
    /// The most rows in a page.
    pub page_rows: usize,
    /// The largest dictionary, in bytes. Zero turns dictionaries off.
    pub dictionary_bytes: usize,
    /// The field ids of the columns that get a bloom filter.
    pub bloom_filters: HashSet<i32>,
    /// Whether a value that a splice removes must also leave dictionaries and bloom filters.
    pub erase_removed: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            compression: Compression::ZSTD(ZstdLevel::default()),
            row_group_bytes: 16 << 20,
            row_group_rows: 1_000_000,
            page_bytes: 1 << 20,
            page_rows: 20_000,
            dictionary_bytes: 1 << 20,
            bloom_filters: HashSet::new(),
            erase_removed: false,
        }
    }
}
