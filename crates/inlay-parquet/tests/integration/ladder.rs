//! Which step of the ladder an edit takes, and what is refused.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Schema};
use bytes::Bytes;
use inlay_parquet::{Edits, Error, Layout, Rewrite, Segment};
use parquet::basic::Encoding;

use crate::audit::{audit, locations};
use crate::files::{self, batch, field};

fn ints(values: impl IntoIterator<Item = i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(values))
}

fn update(column: usize, row: u64, value: ArrayRef) -> Edits {
    let mut edits = Edits::default();
    edits.update(column, vec![row].into(), value).unwrap();
    edits
}

/// 1,000 rows in pages of 100: a plain column, and one with a dictionary of three values.
fn sample(dictionary_bytes: usize) -> (Bytes, Arc<Layout>) {
    let rows = batch(vec![ints(0..1000), ints((0..1000).map(|n| n % 3))]);
    let layout = files::layout(rows.schema(), |options| {
        options.page_rows = 100;
        options.dictionary_bytes = dictionary_bytes;
    });
    (files::write(&layout, &rows, 1000).bytes, layout)
}

fn damage_page(file: &Bytes, page: usize) -> Bytes {
    let (range, _) = &locations(&files::footer(file), 0, 0)[page];
    let mut bytes = file.to_vec();
    bytes[range.end as usize - 1] ^= 1;
    bytes.into()
}

#[test]
fn one_value_costs_one_page_and_neighbouring_copies_merge() {
    let (file, layout) = sample(1000);
    let made = files::splice(&file, &layout, update(0, 555, ints([-1])), Rewrite::Pages).unwrap();
    assert_eq!(
        (
            made.summary.tally.pages_rewritten,
            made.summary.tally.pages_copied
        ),
        (1, 19)
    );
    assert_eq!(
        made.segments
            .iter()
            .filter(|s| matches!(s, Segment::Copy(_)))
            .count(),
        2
    );
}

#[test]
fn an_untouched_page_is_never_decoded_and_a_damaged_one_is_never_encoded() {
    let (file, layout) = sample(1000);
    let edits = update(0, 555, ints([-1]));
    assert!(
        files::splice(
            &damage_page(&file, 4),
            &layout,
            edits.clone(),
            Rewrite::Pages
        )
        .is_ok()
    );
    let Err(error) = files::splice(&damage_page(&file, 5), &layout, edits, Rewrite::Pages) else {
        panic!("the damage went unnoticed");
    };
    assert_eq!(
        error.to_string(),
        "damaged Parquet file: the checksum of a page does not match, in column c1"
    );
}

#[test]
fn a_dictionary_grows_until_its_limit_and_then_the_page_is_plain() {
    for (limit, grown, plain_pages) in [(16, 1, 0), (12, 0, 1)] {
        let (file, layout) = sample(limit);
        let made =
            files::splice(&file, &layout, update(1, 555, ints([77])), Rewrite::Pages).unwrap();
        audit(&made.bytes, true);
        assert_eq!(made.summary.tally.dictionaries_rewritten, grown);
        assert_eq!(made.summary.tally.pages_rewritten, 1);
        let footer = files::footer(&made.bytes);
        let counts = footer.row_group(0).column(1).page_encoding_stats().unwrap();
        let indexed = counts
            .iter()
            .find(|pages| pages.encoding == Encoding::RLE_DICTIONARY);
        assert_eq!(indexed.unwrap().count, 10 - plain_pages);
    }
}

#[test]
fn a_page_that_outgrows_the_limit_is_split() {
    let rows = batch(vec![Arc::new(StringArray::from_iter_values([
        "a", "b", "c", "d",
    ]))]);
    let layout = files::layout(rows.schema(), |options| options.page_bytes = 100);
    let file = files::write(&layout, &rows, 4).bytes;
    let long = Arc::new(StringArray::from_iter_values(["x".repeat(500)]));
    let made = files::splice(&file, &layout, update(0, 1, long), Rewrite::Pages).unwrap();
    audit(&made.bytes, true);
    assert_eq!(made.summary.tally.pages_rewritten, 3);
}

#[test]
fn new_and_promoted_columns_are_encoded_beside_the_copied_ones() {
    let cents = |precision| -> ArrayRef {
        Arc::new(
            Decimal128Array::from(vec![5, 6])
                .with_precision_and_scale(precision, 2)
                .unwrap(),
        )
    };
    let old = batch(vec![ints([1, 2]), ints([3, 4]), ints([0, 0]), cents(5)]);
    let file = files::write(&files::layout(old.schema(), |_| {}), &old, 2).bytes;
    let schema = Arc::new(Schema::new(vec![
        field(2, "c1", DataType::Int32, true),
        field(1, "wide", DataType::Int64, true),
        field(9, "c3", DataType::Int32, true),
        field(4, "c4", DataType::Decimal128(9, 2), true),
    ]));
    let edits = update(1, 0, Arc::new(Int64Array::from(vec![1 << 40])));
    let made = files::splice(
        &file,
        &files::layout(schema.clone(), |_| {}),
        edits,
        Rewrite::Pages,
    )
    .unwrap();
    audit(&made.bytes, true);
    let wide = Arc::new(Int64Array::from(vec![1 << 40, 2]));
    let expected = vec![
        ints([3, 4]),
        wide,
        Arc::new(Int32Array::new_null(2)),
        cents(9),
    ];
    assert_eq!(
        files::read(&made.bytes, &schema),
        RecordBatch::try_new(schema, expected).unwrap()
    );
    assert_eq!(
        (
            made.summary.tally.chunks_rewritten,
            made.summary.tally.pages_copied
        ),
        (2, 2)
    );
}

#[test]
fn edits_that_do_not_fit_are_refused() {
    let (file, layout) = sample(0);
    let refusal = |edits| match files::splice(&file, &layout, edits, Rewrite::Pages) {
        Err(Error::Invalid(cause)) => cause,
        _ => panic!("not refused"),
    };
    assert_eq!(
        refusal(update(0, 1000, ints([1]))),
        "there is no row 1000 in a file of 1000 rows"
    );
    assert_eq!(refusal(update(2, 0, ints([1]))), "there is no column 2");
    let long = Arc::new(Int64Array::from(vec![1]));
    assert_eq!(refusal(update(0, 0, long)), "column c1 is Int32, not Int64");
    assert!(
        update(0, 5, ints([1]))
            .update(0, vec![5].into(), ints([2]))
            .is_err()
    );
}
