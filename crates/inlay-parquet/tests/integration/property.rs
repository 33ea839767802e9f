//! Random edits of random files. A failure names its seed.

use std::collections::BTreeSet;
use std::panic::catch_unwind;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};
use arrow::compute::{interleave, take};
use bytes::Bytes;
use inlay_parquet::{Edits, Layout, Rewrite};
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type as Physical};
use parquet::bloom_filter::Sbbf;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};
use rand::prelude::*;

use crate::audit::{audit, chunk_rows, locations};
use crate::files::{self, Made};
use crate::random;

#[test]
fn edits_of_our_files_are_right_and_copy_every_unchanged_page() {
    for_seeds(0..120, |rng| {
        let (mut rows, layout) = table(rng);
        let mut file = files::write(&layout, &rows, rng.random_range(40..300)).bytes;
        audit(&file, true);
        assert_eq!(files::read(&file, &rows.schema()), rows);
        for _ in 0..3 {
            let (edits, deleted, expected) = edit(rng, &rows);
            let made = check(&file, &layout, edits, &expected, true);
            assert_minimal(&file, &made, &deleted);
            (file, rows) = (made.bytes, expected);
        }
    });
}

#[test]
fn edits_of_another_writers_files_are_right() {
    for_seeds(1000..1080, |rng| {
        let (mut rows, layout) = table(rng);
        let mut file = files::write_foreign(&rows, foreign_properties(rng, &rows));
        for _ in 0..2 {
            let (edits, _, expected) = edit(rng, &rows);
            let made = check(&file, &layout, edits, &expected, false);
            assert_eq!(made.summary.tally.chunks_rewritten, 0);
            (file, rows) = (made.bytes, expected);
        }
    });
}

#[test]
fn an_erased_value_is_in_no_page_bound_or_bloom_filter() {
    for_seeds(2000..2060, |rng| {
        // Each name is in one row or in many, so that some chunks have a dictionary.
        let (count, distinct) = (200, *[3, 200].choose(rng).unwrap());
        let mut names: Vec<_> = (0..count)
            .map(|row| format!("kept-{}", row % distinct))
            .collect();
        let (row, secret) = (
            rng.random_range(0..count),
            *["a-secret", "z-secret"].choose(rng).unwrap(),
        );
        names[row] = secret.to_owned();
        let rows = files::batch(vec![Arc::new(StringArray::from(names))]);
        let layout = files::layout(rows.schema(), |options| {
            (options.compression, options.page_rows) = (Compression::UNCOMPRESSED, 30);
            options.bloom_filters = (1..2).filter(|_| rng.random()).collect();
            options.erase_removed = true;
        });
        let file = match rng.random() {
            true => files::write(&layout, &rows, 120).bytes,
            false => {
                let properties = foreign_properties(rng, &rows).into_builder();
                let plain = properties.set_compression(Compression::UNCOMPRESSED);
                files::write_foreign(
                    &rows,
                    plain
                        .set_column_encoding("c1".into(), Encoding::PLAIN)
                        .build(),
                )
            }
        };
        let mut edits = Edits::default();
        match rng.random() {
            true => edits.delete([row as u64]),
            false => edits
                .update(
                    0,
                    vec![row as u64].into(),
                    Arc::new(StringArray::from(vec!["x"])),
                )
                .unwrap(),
        }
        let new = files::splice(&file, &layout, edits, Rewrite::Pages)
            .unwrap()
            .bytes;
        let holds = |file: &Bytes| {
            file.windows(secret.len())
                .any(|bytes| bytes == secret.as_bytes())
        };
        assert!(holds(&file) && !holds(&new));
        for group in files::footer(&new).row_groups() {
            let filter = Sbbf::read_from_column_chunk(group.column(0), &new).unwrap();
            assert!(filter.is_none_or(|filter| !filter.check(secret)));
        }
        audit(&new, false);
    });
}

/// Any page version, codec and encoding, with or without dictionaries, a page index and filters.
pub(crate) fn foreign_properties(rng: &mut StdRng, rows: &RecordBatch) -> WriterProperties {
    let indexed = rng.random_bool(0.5);
    let mut properties = WriterProperties::builder()
        .set_writer_version(
            *[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]
                .choose(rng)
                .unwrap(),
        )
        .set_compression(codec(rng))
        .set_dictionary_enabled(rng.random_bool(0.5))
        .set_dictionary_page_size_limit(200)
        .set_statistics_enabled(if indexed {
            EnabledStatistics::Page
        } else {
            EnabledStatistics::Chunk
        })
        .set_offset_index_disabled(!indexed)
        .set_bloom_filter_max_ndv(300)
        .set_bloom_filter_enabled(rng.random_bool(0.3))
        .set_write_batch_size(4)
        .set_data_page_row_count_limit(rng.random_range(4..40))
        .set_max_row_group_row_count(Some(rng.random_range(40..300)));
    for column in ArrowSchemaConverter::new()
        .convert(&rows.schema())
        .unwrap()
        .columns()
    {
        use Encoding::{
            BYTE_STREAM_SPLIT, DELTA_BINARY_PACKED, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY,
            PLAIN, RLE,
        };
        let encodings: &[_] = match column.physical_type() {
            Physical::BOOLEAN => &[PLAIN, RLE],
            Physical::INT32 | Physical::INT64 => &[PLAIN, DELTA_BINARY_PACKED, BYTE_STREAM_SPLIT],
            Physical::BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, DELTA_LENGTH_BYTE_ARRAY],
            Physical::FIXED_LEN_BYTE_ARRAY => &[PLAIN, DELTA_BYTE_ARRAY, BYTE_STREAM_SPLIT],
            _ => &[PLAIN, BYTE_STREAM_SPLIT],
        };
        properties =
            properties.set_column_encoding(column.path().clone(), *encodings.choose(rng).unwrap());
    }
    properties.build()
}

pub(crate) fn for_seeds(seeds: std::ops::Range<u64>, case: fn(&mut StdRng)) {
    for seed in seeds {
        assert!(
            catch_unwind(|| case(&mut StdRng::seed_from_u64(seed))).is_ok(),
            "seed {seed}"
        );
    }
}

fn codec(rng: &mut StdRng) -> Compression {
    match rng.random_range(0..20) {
        0 => Compression::GZIP(Default::default()),
        1 => Compression::BROTLI(Default::default()),
        2 => Compression::LZ4_RAW,
        3..6 => Compression::UNCOMPRESSED,
        6..13 => Compression::SNAPPY,
        _ => Compression::ZSTD(Default::default()),
    }
}

pub(crate) fn table(rng: &mut StdRng) -> (RecordBatch, Arc<Layout>) {
    let (schema, count) = (random::schema(rng), rng.random_range(1..300));
    let layout = files::layout(schema.clone(), |options| {
        options.compression = codec(rng);
        options.page_rows = rng.random_range(3..50);
        options.page_bytes = *[100, 1 << 20].choose(rng).unwrap();
        options.dictionary_bytes = *[0, 150, 1 << 20, 1 << 20].choose(rng).unwrap();
        options.bloom_filters = (0..20).filter(|_| rng.random_bool(0.3)).collect();
    });
    (random::rows(rng, &schema, count), layout)
}

fn positions(rng: &mut StdRng, rows: usize) -> Vec<u64> {
    let start = rng.random_range(0..=rows as u64);
    match rng.random_range(0..6) {
        0 | 1 => Vec::new(),
        2 => (start..rows as u64).take(1).collect(),
        3 => (start..rows as u64)
            .take(rng.random_range(0..120))
            .collect(),
        4 => (0..rows as u64).filter(|_| rng.random_bool(0.04)).collect(),
        _ => (0..rows as u64).filter(|_| rng.random_bool(0.5)).collect(),
    }
}

/// Random edits, the rows that they delete, and their result as Arrow's kernels work it out.
pub(crate) fn edit(rng: &mut StdRng, rows: &RecordBatch) -> (Edits, BTreeSet<u64>, RecordBatch) {
    edit_with(rng, rows, |rng, column, count| {
        random::array(rng, rows.schema().field(column), count)
    })
}

/// Like [`edit`], with the new values that `values` makes for a column.
pub(crate) fn edit_with(
    rng: &mut StdRng,
    rows: &RecordBatch,
    values: impl Fn(&mut StdRng, usize, usize) -> ArrayRef,
) -> (Edits, BTreeSet<u64>, RecordBatch) {
    let mut edits = Edits::default();
    let deleted: BTreeSet<_> = positions(rng, rows.num_rows()).into_iter().collect();
    edits.delete(deleted.iter().rev().copied());
    let mut columns = Vec::new();
    for (column, old) in rows.columns().iter().enumerate() {
        let at = positions(rng, rows.num_rows());
        let fresh = values(rng, column, at.len());
        // Many updates assign the value that the row already has.
        let same = take(old, &UInt64Array::from(at.clone()), None).unwrap();
        let share = *[0.0, 0.9, 1.0].choose(rng).unwrap();
        let picks: Vec<_> = (0..at.len())
            .map(|i| (usize::from(rng.random_bool(share)), i))
            .collect();
        let new = interleave(&[&fresh, &same], &picks).unwrap();

        let cut = rng.random_range(0..=at.len());
        edits
            .update(column, at[..cut].to_vec().into(), new.slice(0, cut))
            .unwrap();
        edits
            .update(
                column,
                at[cut..].to_vec().into(),
                new.slice(cut, at.len() - cut),
            )
            .unwrap();
        let picks: Vec<_> = (0..rows.num_rows() as u64)
            .filter(|row| !deleted.contains(row))
            .map(|row| at.binary_search(&row).map_or((0, row as usize), |i| (1, i)))
            .collect();
        columns.push(interleave(&[old, &new], &picks).unwrap());
    }
    (
        edits,
        deleted,
        RecordBatch::try_new(rows.schema(), columns).unwrap(),
    )
}

/// Applies the edits both ways, checks both files, and returns the spliced one.
fn check(file: &Bytes, layout: &Layout, edits: Edits, expected: &RecordBatch, ours: bool) -> Made {
    let whole = files::splice(file, layout, edits.clone(), Rewrite::File).unwrap();
    let spliced = files::splice(file, layout, edits, Rewrite::Pages).unwrap();
    assert_eq!(whole.summary.tally.bytes_copied, 0);
    assert_eq!(whole.summary.changed_rows, spliced.summary.changed_rows);
    for (made, ours) in [(&whole, true), (&spliced, ours)] {
        assert_eq!(&files::read(&made.bytes, &expected.schema()), expected);
        assert_eq!(made.summary.rows, expected.num_rows() as u64);
        audit(&made.bytes, ours);
        files::verify(&made.bytes).unwrap();
    }
    for (a, b) in whole.summary.columns.iter().zip(&spliced.summary.columns) {
        assert_eq!(
            (a.values, a.nulls, a.updated),
            (b.values, b.nulls, b.updated)
        );
        assert!(a.nans.complete && a.nans.seen >= b.nans.seen);
        assert!(!b.nans.complete || a.nans == b.nans);
    }
    spliced
}

/// A page is copied if, and only if, it keeps all its rows and they all keep their values.
fn assert_minimal(old: &Bytes, made: &Made, deleted: &BTreeSet<u64>) {
    let (before, after) = (files::footer(old), files::footer(&made.bytes));
    let (mut unchanged_pages, mut changed_rows) = (0, BTreeSet::new());
    for leaf in 0..before.file_metadata().schema_descr().num_columns() {
        let mut new_rows = after
            .row_groups()
            .iter()
            .flat_map(|g| chunk_rows(&made.bytes, g.column(leaf)));
        let mut position = 0;
        for (group, metadata) in before.row_groups().iter().enumerate() {
            let old_rows = chunk_rows(old, metadata.column(leaf));
            for (bytes, rows) in locations(&before, group, leaf) {
                let mut unchanged = true;
                for row in &old_rows[rows] {
                    let is_kept = !deleted.contains(&position);
                    let is_changed = is_kept && new_rows.next().as_ref() != Some(row);
                    changed_rows.extend(is_changed.then_some(position));
                    unchanged &= is_kept && !is_changed;
                    position += 1;
                }
                assert_eq!(
                    made.copies(&bytes),
                    unchanged,
                    "page at {bytes:?} of leaf {leaf}"
                );
                unchanged_pages += u64::from(unchanged);
            }
        }
    }
    assert_eq!(
        BTreeSet::from_iter(&made.summary.changed_rows),
        changed_rows
    );
    assert_eq!(made.summary.tally.pages_copied, unchanged_pages);
    assert_eq!(made.summary.tally.chunks_rewritten, 0);
}
