//! Table properties, parsed.

use std::collections::HashMap;
use std::str::FromStr;
use std::time::Duration;

use apache_avro::Codec;
use iceberg::metadata_columns::RESERVED_FIELD_ID_ROW_ID;
use iceberg::spec::Schema;
use inlay_parquet::{Rewrite, WriteOptions};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};

use super::mapping::{self, Mapping};
use super::properties::{self, ERASING_UNTIL, INDEX_PREFIX, column_of_property, is_record};
use crate::Result;
use crate::error::invalid;

const BLOOM_FILTER_PREFIX: &str = "write.parquet.bloom-filter-enabled.column.";
const METRICS_PREFIX: &str = "write.metadata.metrics.column.";
const ERASE: &str = "inlay.erase-removed-values";
const REWRITE: &str = "inlay.rewrite";
const FOLD_AT_SHARE: &str = "inlay.fold-at-share";
const DEFER_FROM_BYTES: &str = "inlay.defer-from-bytes";
pub(super) const EXPIRE_AFTER_COMMIT: &str = "inlay.expire-after-commit";
const TOMBSTONE_RETENTION: &str = "inlay.tombstone-retention-ms";
const OWN: [&str; 7] = [
    REWRITE,
    FOLD_AT_SHARE,
    DEFER_FROM_BYTES,
    EXPIRE_AFTER_COMMIT,
    "inlay.append-only",
    ERASE,
    TOMBSTONE_RETENTION,
];

/// What a table's properties say about writing to it.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Settings {
    pub(crate) parquet: WriteOptions,
    pub(crate) rewrite: Rewrite,
    /// Which statements may defer their changes.
    pub auto: Auto,
    /// The share of a file's rows that may be hidden.
    pub(crate) fold_at_share: f64,
    /// A smaller file is always spliced.
    pub(crate) defer_from_bytes: u64,
    pub(crate) target_file_bytes: u64,
    default_metrics: Metrics,
    column_metrics: HashMap<i32, Metrics>,
    pub(crate) merge_manifests_at: usize,
    /// That of manifests and their lists.
    pub(crate) avro_codec: Codec,
    /// How to look for a commit whose reply was lost.
    pub(crate) status_check: Retry,
    /// Whether the new rows of a partition go to one worker, and not to those that have them.
    pub gathers_partitions: bool,
    /// Whether statements that change or remove rows are refused.
    pub append_only: bool,
    /// For how many milliseconds APPLY CHANGES remembers a deleted key, if not for ever.
    pub tombstone_retention_ms: Option<u64>,
    /// The isolation of UPDATE.
    pub update_isolation: Isolation,
    /// The isolation of DELETE.
    pub delete_isolation: Isolation,
    /// The isolation of MERGE.
    pub merge_isolation: Isolation,
    /// How a commit is tried again.
    pub retry: Retry,
}

/// The statements that run under `inlay.rewrite = 'auto'`, be it by that property or by `write.*.mode`.
#[derive(Debug, Clone, Copy)]
pub struct Auto {
    /// UPDATE.
    pub update: bool,
    /// DELETE.
    pub delete: bool,
    /// MERGE.
    pub merge: bool,
    /// Those that have no mode of their own, such as INSERT.
    pub others: bool,
}

/// Which concurrent changes keep a write from committing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isolation {
    /// Those to the files that it replaces.
    Snapshot,
    /// Also those to any rows that it read, or would have read.
    Serializable,
}

/// The limits of trying again after a lost race.
#[derive(Debug, Clone, Copy)]
pub struct Retry {
    retries: u32,
    min_wait: Duration,
    max_wait: Duration,
    timeout: Duration,
}

/// How much a manifest records about a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metrics {
    None,
    Counts,
    /// Counts, and bounds of at most this many characters or bytes.
    Bounds(usize),
}

impl Settings {
    pub(crate) fn parse(properties: &HashMap<String, String>, schema: &Schema) -> Result<Self> {
        let of = Values(properties);
        let mut parquet = WriteOptions::default();
        parquet.compression = of.compression()?;
        parquet.row_group_bytes = of.positive(
            "write.parquet.row-group-size-bytes",
            parquet.row_group_bytes,
        )?;
        parquet.row_group_rows =
            of.positive("write.parquet.row-group-limit", parquet.row_group_rows)?;
        parquet.page_bytes = of.positive("write.parquet.page-size-bytes", parquet.page_bytes)?;
        parquet.page_rows = of.positive("write.parquet.page-row-limit", parquet.page_rows)?;
        parquet.dictionary_bytes =
            of.number("write.parquet.dict-size-bytes", parquet.dictionary_bytes)?;
        parquet.erase_removed = of.flag(ERASE)?;
        parquet.delta_columns.insert(RESERVED_FIELD_ID_ROW_ID);
        let mut column_metrics = HashMap::new();
        for key in properties.keys() {
            let column = |prefix| schema.field_id_by_name(key.strip_prefix(prefix)?);
            if key.starts_with(BLOOM_FILTER_PREFIX) && of.flag(key)? {
                parquet.bloom_filters.extend(column(BLOOM_FILTER_PREFIX));
            } else if key.starts_with(METRICS_PREFIX) {
                let metrics = of.metrics(key)?;
                column_metrics.extend(column(METRICS_PREFIX).map(|id| (id, metrics)));
            } else if let Some(id) = column("write.parquet.bloom-filter-fpp.column.") {
                parquet
                    .bloom_filter_rates
                    .extend(of.optional(key).map(|rate| (id, rate)));
            } else if let Some(id) = column("write.parquet.bloom-filter-ndv.column.") {
                parquet
                    .bloom_filter_counts
                    .extend(of.optional(key).map(|count| (id, count)));
            } else if of.optional(key) == Some(false) {
                (parquet.plain_columns)
                    .extend(column("write.parquet.dict-encoding-enabled.column."));
            }
        }
        parquet.bloom_filter_bytes = (of.optional("write.parquet.bloom-filter-max-bytes"))
            .unwrap_or(parquet.bloom_filter_bytes);
        let isolation = |key| {
            of.choice(
                key,
                &[
                    ("serializable", Isolation::Serializable),
                    ("snapshot", Isolation::Snapshot),
                ],
            )
        };
        let rewrites = [
            ("pages", (Rewrite::Pages, false)),
            ("files", (Rewrite::File, false)),
            ("auto", (Rewrite::Pages, true)),
        ];
        let is_erasing = erasing_for_ms(properties) > 0;
        let (rewrite, is_auto) = match of.choice(REWRITE, &rewrites)? {
            _ if is_erasing => (Rewrite::File, false),
            chosen => chosen,
        };
        let is_auto_for = |mode| match is_erasing || properties.contains_key(REWRITE) {
            true => is_auto,
            false => {
                properties::valid(properties, mode).is_some_and(|mode| mode == "merge-on-read")
            }
        };
        Ok(Self {
            parquet,
            rewrite,
            auto: Auto {
                update: is_auto_for("write.update.mode"),
                delete: is_auto_for("write.delete.mode"),
                merge: is_auto_for("write.merge.mode"),
                others: is_auto,
            },
            fold_at_share: of.get(FOLD_AT_SHARE, 0.02, "a number from 0 to 1", |text| {
                text.parse()
                    .ok()
                    .filter(|share| (0.0..=1.0).contains(share))
            })?,
            defer_from_bytes: of.number(DEFER_FROM_BYTES, 1 << 20)?,
            gathers_partitions: !properties
                .get("write.distribution-mode")
                .is_some_and(|mode| mode.eq_ignore_ascii_case("none")),
            target_file_bytes: of.positive("write.target-file-size-bytes", 128 << 20)? as u64,
            default_metrics: of.metrics("write.metadata.metrics.default")?,
            column_metrics,
            merge_manifests_at: match of.optional("commit.manifest-merge.enabled") {
                Some(false) => usize::MAX,
                _ => of.positive("commit.manifest.min-count-to-merge", 32)?,
            },
            avro_codec: of.avro_codec(),
            status_check: of.status_check(),
            append_only: of.flag("inlay.append-only")?,
            tombstone_retention_ms: of.get(
                TOMBSTONE_RETENTION,
                None,
                "a whole number",
                |text| text.parse().ok().map(Some),
            )?,
            update_isolation: isolation("write.update.isolation-level")?,
            delete_isolation: isolation("write.delete.isolation-level")?,
            merge_isolation: isolation("write.merge.isolation-level")?,
            retry: of.retry()?,
        })
    }

    /// Refuses properties that a user sets and that could not take effect.
    pub(crate) fn check_new(properties: &HashMap<String, String>, schema: &Schema) -> Result<()> {
        for (key, value) in properties {
            if is_record(key) {
                let advice = match key.starts_with(INDEX_PREFIX) {
                    true => "use CREATE INDEX",
                    false => "Inlay keeps it",
                };
                return Err(invalid!("{key} cannot be set; {advice}"));
            }
            properties::check(key, value)?;
            if key.starts_with("inlay.") && !OWN.contains(&key.as_str()) {
                let own = OWN.join(", ");
                return Err(invalid!(
                    "there is no table property {key}; Inlay's own are {own}"
                ));
            }
            let column = column_of_property(key).map(|(_, column)| column);
            if let Some(column) = column.filter(|column| schema.field_by_name(column).is_none()) {
                return Err(invalid!(
                    "the table has no column {column} for the property {key}"
                ));
            }
        }
        let of = Values(properties);
        of.choice("write.format.default", &[("parquet", ())])?;
        of.choice(
            "write.metadata.compression-codec",
            &[("none", ()), ("gzip", ())],
        )?;
        properties
            .get(mapping::PROPERTY)
            .map(|text| Mapping::parse(text))
            .transpose()?;
        super::Retention::parse(properties)?;
        Self::parse(properties, schema).map(drop)
    }

    pub(crate) fn metrics(&self, field_id: i32) -> Metrics {
        self.column_metrics
            .get(&field_id)
            .copied()
            .unwrap_or(self.default_metrics)
    }

    /// Whether a value that is deleted or overwritten must leave no trace in new files.
    pub fn erases_removed_values(&self) -> bool {
        self.parquet.erase_removed
    }

    /// The isolation of writes that have no property of their own: the strictest of the three.
    pub fn isolation(&self) -> Isolation {
        self.update_isolation
            .max(self.delete_isolation)
            .max(self.merge_isolation)
    }
}

/// For how much longer an erasure asks writers to encode whole files.
pub(crate) fn erasing_for_ms(properties: &HashMap<String, String>) -> i64 {
    let until = properties
        .get(ERASING_UNTIL)
        .and_then(|text| text.parse().ok());
    until.map_or(0, |until: i64| {
        until.saturating_sub(chrono::Utc::now().timestamp_millis())
    })
}

impl Retry {
    /// How long to wait after this many failures in this much time, or `None` to give up.
    ///
    /// The wait is random, up to a limit that doubles, so that rivals do not meet again.
    pub fn wait(&self, failures: u32, elapsed: Duration) -> Option<Duration> {
        let most = self
            .min_wait
            .saturating_mul(1 << failures.min(20))
            .min(self.max_wait)
            .max(self.min_wait);
        let wait = rand::random_range(self.min_wait..=most);
        (failures <= self.retries && elapsed.saturating_add(wait) < self.timeout).then_some(wait)
    }

    /// How to look for a commit whose reply was lost, unless its table says otherwise.
    pub(crate) const STATUS_CHECK: Self = Self {
        retries: 3,
        min_wait: Duration::from_secs(1),
        max_wait: Duration::from_secs(60),
        timeout: Duration::from_secs(1800),
    };
}

impl Default for Retry {
    fn default() -> Self {
        let ms = Duration::from_millis;
        Self {
            retries: u32::MAX,
            min_wait: ms(5),
            max_wait: ms(1000),
            timeout: ms(300_000),
        }
    }
}

pub(super) struct Values<'a>(pub(super) &'a HashMap<String, String>);

impl Values<'_> {
    fn get<T>(
        &self,
        key: &str,
        default: T,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        let Some(value) = self.0.get(key) else {
            return Ok(default);
        };
        parse(&value.trim().to_lowercase())
            .ok_or_else(|| invalid!("the table property {key} must be {expected}, not '{value}'"))
    }

    pub(super) fn number<T: FromStr>(&self, key: &str, default: T) -> Result<T> {
        self.get(key, default, "a whole number", |text| text.parse().ok())
    }

    pub(super) fn positive(&self, key: &str, default: usize) -> Result<usize> {
        self.get(key, default, "a whole number above 0", |text| {
            text.parse().ok().filter(|&n| n > 0)
        })
    }

    /// The first choice is the default.
    pub(super) fn choice<T: Copy>(&self, key: &str, choices: &[(&str, T)]) -> Result<T> {
        let names: Vec<_> = choices
            .iter()
            .map(|(name, _)| format!("'{name}'"))
            .collect();
        let find = |text: &str| {
            choices
                .iter()
                .find(|(name, _)| *name == text)
                .map(|choice| choice.1)
        };
        self.get(key, choices[0].1, &names.join(" or "), find)
    }

    pub(super) fn flag(&self, key: &str) -> Result<bool> {
        self.choice(key, &[("false", false), ("true", true)])
    }

    fn metrics(&self, key: &str) -> Result<Metrics> {
        self.get(
            key,
            Metrics::Bounds(16),
            "'none', 'counts', 'truncate(N)' or 'full'",
            |text| match text {
                "none" => Some(Metrics::None),
                "counts" => Some(Metrics::Counts),
                "full" => Some(Metrics::Bounds(usize::MAX)),
                _ => {
                    let length = text.strip_prefix("truncate(")?.strip_suffix(')')?;
                    length
                        .parse()
                        .ok()
                        .filter(|&length| length > 0)
                        .map(Metrics::Bounds)
                }
            },
        )
    }

    fn compression(&self) -> Result<Compression> {
        let codecs = [
            ("zstd", Compression::ZSTD(ZstdLevel::default())),
            ("snappy", Compression::SNAPPY),
            ("gzip", Compression::GZIP(GzipLevel::default())),
            ("brotli", Compression::BROTLI(BrotliLevel::default())),
            ("lz4", Compression::LZ4_RAW),
            ("uncompressed", Compression::UNCOMPRESSED),
        ];
        let codec = self.choice("write.parquet.compression-codec", &codecs)?;
        self.get(
            "write.parquet.compression-level",
            codec,
            "a level that the codec has",
            |text| match codec {
                Compression::ZSTD(_) => ZstdLevel::try_new(text.parse().ok()?)
                    .ok()
                    .map(Compression::ZSTD),
                Compression::GZIP(_) => GzipLevel::try_new(text.parse().ok()?)
                    .ok()
                    .map(Compression::GZIP),
                Compression::BROTLI(_) => BrotliLevel::try_new(text.parse().ok()?)
                    .ok()
                    .map(Compression::BROTLI),
                _ => Some(codec),
            },
        )
    }

    /// A standard property whose bad value counts as none.
    fn optional<T: FromStr>(&self, key: &str) -> Option<T> {
        properties::valid(self.0, key)?.parse().ok()
    }

    fn avro_codec(&self) -> Codec {
        let name: Option<String> = (self.optional("write.manifest.compression-codec"))
            .or_else(|| self.optional("write.avro.compression-codec"));
        match name.as_deref() {
            Some("zstd") => Codec::Zstandard(Default::default()),
            Some("snappy") => Codec::Snappy,
            Some("uncompressed") => Codec::Null,
            _ => Codec::Deflate(Default::default()),
        }
    }

    fn status_check(&self) -> Retry {
        let usual = Retry::STATUS_CHECK;
        let time = |key, usual| self.optional(key).map_or(usual, Duration::from_millis);
        Retry {
            retries: (self.optional("commit.status-check.num-retries")).unwrap_or(usual.retries),
            min_wait: time("commit.status-check.min-wait-ms", usual.min_wait),
            max_wait: time("commit.status-check.max-wait-ms", usual.max_wait),
            timeout: time("commit.status-check.total-timeout-ms", usual.timeout),
        }
    }

    fn retry(&self) -> Result<Retry> {
        let default = Retry::default();
        let time = |key, default: Duration| {
            self.number(key, default.as_millis() as u64)
                .map(Duration::from_millis)
        };
        Ok(Retry {
            retries: self.number("commit.retry.num-retries", default.retries)?,
            min_wait: time("commit.retry.min-wait-ms", default.min_wait)?,
            max_wait: time("commit.retry.max-wait-ms", default.max_wait)?,
            timeout: time("commit.retry.total-timeout-ms", default.timeout)?,
        })
    }
}
