use std::collections::{HashMap, HashSet};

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
    /// The share of absent values that a column's filter may let through, if not one in a hundred.
    pub bloom_filter_rates: HashMap<i32, f64>,
    /// The least number of distinct values that a column's filter is made for.
    pub bloom_filter_counts: HashMap<i32, u64>,
    /// The largest bloom filter, in bytes.
    pub bloom_filter_bytes: usize,
    /// The field ids of the columns whose new chunks get no dictionary.
    pub plain_columns: HashSet<i32>,
    /// The field ids of the 64-bit columns that mostly count up, and so are stored as differences.
    pub delta_columns: HashSet<i32>,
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
            bloom_filter_rates: HashMap::new(),
            bloom_filter_counts: HashMap::new(),
            bloom_filter_bytes: 128 << 20,
            plain_columns: HashSet::new(),
            delta_columns: HashSet::new(),
            erase_removed: false,
        }
    }
}
