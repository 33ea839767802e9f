//! Files that other writers made, from the folder that `INLAY_CORPUS` names.

use std::panic::catch_unwind;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bytes::Bytes;
use inlay_parquet::{Edits, Fallback, Rewrite, Splice};
use rand::prelude::*;

use crate::files;
use crate::property::edit_with;

/// The files in which some column cannot keep its pages, for a type that Iceberg lacks.
const OTHER_TYPES: [&str; 3] = [
    "alltypes_plain.snappy",
    "alltypes_tiny_pages",
    "int96_from_spark",
];

#[test]
#[ignore = "needs INLAY_CORPUS"]
fn every_file_survives_edits() {
    let folder = Path::new(&std::env::var("INLAY_CORPUS").unwrap()).join("parquet");
    let paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(paths.len() > 20);
    let failed: Vec<_> = paths
        .iter()
        .filter(|path| catch_unwind(|| survives(path)).is_err())
        .collect();
    assert!(failed.is_empty(), "{failed:?}");
}

fn survives(path: &Path) {
    let original = Bytes::from(std::fs::read(path).unwrap());
    let mut last_id = 0;
    let footer = inlay_parquet::relabel(&files::footer(&original), None, &mut |_, label| {
        last_id += 1;
        label.id = Some(last_id);
    });
    let footer = Arc::new(footer.unwrap());
    files::verify_with(&original, &footer).unwrap();
    let found = inlay_parquet::arrow_metadata(footer.clone()).unwrap();
    let fields: Vec<_> = found
        .schema()
        .fields()
        .iter()
        .map(|field| in_iceberg(field))
        .collect();
    let schema = Arc::new(Schema::new(fields));
    let layout = files::layout(schema.clone(), |_| {});
    let all = files::read_with(&original, footer.clone(), &schema);
    let name = path.file_stem().unwrap().to_str().unwrap();

    for seed in 0..6 {
        let mut rng = StdRng::seed_from_u64(seed);
        let (mut file, mut footer, mut rows) = (original.clone(), footer.clone(), all.clone());
        for _ in 0..2 {
            let (edits, _, expected) = shuffle(&mut rng, &rows);
            let splice = Splice::plan(footer.clone(), &layout, edits, Rewrite::Pages).unwrap();
            let made = files::carry_out(&file, splice.row_groups, splice.assembler).unwrap();
            assert_eq!(files::read(&made.bytes, &schema), expected, "seed {seed}");
            files::verify(&made.bytes).unwrap();
            let is_expected =
                |cause: &Fallback| *cause == Fallback::Type && OTHER_TYPES.contains(&name);
            let fallbacks = made.summary.fallbacks;
            assert!(fallbacks.values().all(is_expected), "{fallbacks:?}");

            let filters = |footer: &parquet::file::metadata::ParquetMetaData| {
                let chunks = footer
                    .row_groups()
                    .iter()
                    .take(1)
                    .flat_map(|group| group.columns());
                chunks
                    .filter(|chunk| chunk.bloom_filter_offset().is_some())
                    .count()
            };
            let next = Arc::new(files::footer(&made.bytes));
            assert!(expected.num_rows() == 0 || filters(&next) == filters(&footer));
            (file, footer, rows) = (made.bytes, next, expected);
        }
    }
}

/// Random edits whose new values are those of other rows.
fn shuffle(
    rng: &mut StdRng,
    rows: &RecordBatch,
) -> (Edits, std::collections::BTreeSet<u64>, RecordBatch) {
    edit_with(rng, rows, |rng, column, count| {
        let picks = (0..count).map(|_| rng.random_range(0..rows.num_rows() as u64));
        take(
            rows.column(column),
            &UInt64Array::from_iter_values(picks),
            None,
        )
        .unwrap()
    })
}

/// The field in the type that a table would give it.
fn in_iceberg(field: &Field) -> Field {
    let inner = |field: &Arc<Field>| Arc::new(in_iceberg(field));
    let data_type = match field.data_type() {
        DataType::Int8 | DataType::Int16 | DataType::Null => DataType::Int32,
        DataType::Timestamp(_, zone) => DataType::Timestamp(TimeUnit::Microsecond, zone.clone()),
        DataType::List(element) => DataType::List(inner(element)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    };
    field.clone().with_data_type(data_type)
}
