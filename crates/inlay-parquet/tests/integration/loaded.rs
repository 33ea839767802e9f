//! New values that the jobs load as they go.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, Decimal128Array, Int64Array, RecordBatch, UInt64Array};
use arrow::compute::{cast, interleave, take};
use arrow::datatypes::DataType;
use inlay_parquet::{Edits, NewValues, Result, Rewrite, Update};
use rand::prelude::*;
use roaring::RoaringTreemap;

use crate::audit::audit;
use crate::property::{for_seeds, table};
use crate::{files, random};

#[derive(Debug)]
struct Values {
    all: Update,
    rows: RoaringTreemap,
    value_size: usize,
    loads: Mutex<Vec<Range<u64>>>,
}

impl Values {
    fn new(rows: Vec<u64>, values: ArrayRef, value_size: usize) -> Arc<Self> {
        Arc::new(Self {
            rows: rows.iter().collect(),
            all: Update {
                rows: rows.into(),
                values,
            },
            value_size,
            loads: Mutex::default(),
        })
    }
}

impl NewValues for Values {
    fn rows(&self) -> &RoaringTreemap {
        &self.rows
    }

    fn has_null(&self) -> bool {
        self.all.values.null_count() > 0
    }

    fn value_size(&self) -> usize {
        self.value_size
    }

    fn load(&self, rows: Range<u64>) -> Result<Vec<Update>> {
        self.loads.lock().unwrap().push(rows.clone());
        Ok(Vec::from_iter(self.all.within(&rows)))
    }
}

#[test]
fn they_give_the_rows_and_the_pages_that_values_at_hand_give() {
    for_seeds(6000..6060, |rng| {
        let (rows, layout) = table(rng);
        let file = files::write(&layout, &rows, rng.random_range(40..300)).bytes;
        let (mut given, mut loaded) = (Edits::default(), Edits::default());
        for (column, old) in rows.columns().iter().enumerate() {
            let at = Vec::from_iter((0..old.len() as u64).filter(|_| rng.random()));
            let same = take(old, &UInt64Array::from(at.clone()), None).unwrap();
            let fresh = random::array(rng, rows.schema().field(column), at.len());
            let picks =
                Vec::from_iter((0..at.len()).map(|i| (usize::from(rng.random_bool(0.9)), i)));
            let new = interleave(&[&fresh, &same], &picks).unwrap();
            given
                .update(column, at.clone().into(), new.clone())
                .unwrap();
            // Values of this size are loaded a few pages at a time.
            let values = Values::new(at, new, rng.random_range(0..300_000));
            loaded.update_from(column, values).unwrap();
        }
        assert_eq!(given.assigned_rows(), loaded.assigned_rows());
        let [given, loaded] = [given, loaded]
            .map(|edits| files::splice(&file, &layout, edits, Rewrite::Pages).unwrap());
        audit(&loaded.bytes, true);
        let read = |made: &files::Made| files::read(&made.bytes, &rows.schema());
        assert_eq!(read(&given), read(&loaded));
        assert_eq!(given.summary.changed_rows, loaded.summary.changed_rows);
        assert_eq!(
            given.summary.tally.pages_copied,
            loaded.summary.tally.pages_copied
        );
    });
}

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

#[test]
fn large_ones_are_loaded_page_by_page_and_each_joins_the_dictionary_once() {
    let rows = files::batch(vec![numbers((0..400).map(|row| row % 4))]);
    let layout = files::layout(rows.schema(), |options| options.page_rows = 100);
    let file = files::write(&layout, &rows, 400).bytes;
    // The pages have close numbers and distant ones by turns, which are looked up in different ways.
    let new = numbers((0..400).map(|row| [5, 1 << 40, 6, 1 << 40][row / 100] + row as i64 % 2));
    let (values, mut edits) = (
        Values::new((0..400).collect(), new.clone(), 40_000),
        Edits::default(),
    );
    edits.update_from(0, values.clone()).unwrap();
    let made = files::splice(&file, &layout, edits, Rewrite::Pages).unwrap();
    assert_eq!(files::read(&made.bytes, &rows.schema()).column(0), &new);
    assert_eq!(
        *values.loads.lock().unwrap(),
        [0..100, 100..200, 200..300, 300..400]
    );

    let mut at_once = Edits::default();
    at_once
        .update(0, Vec::from_iter(0..400).into(), new)
        .unwrap();
    assert_eq!(
        made.bytes,
        files::splice(&file, &layout, at_once, Rewrite::Pages)
            .unwrap()
            .bytes
    );
}

#[test]
fn values_for_other_rows_are_refused() {
    let rows = files::batch(vec![numbers(0..10)]);
    let layout = files::layout(rows.schema(), |_| {});
    let file = files::write(&layout, &rows, 10).bytes;
    let (mut values, mut edits) = (
        Values::new(vec![1, 2], numbers([7, 8]), 8),
        Edits::default(),
    );
    Arc::get_mut(&mut values).unwrap().rows.insert(3);
    edits.update_from(0, values).unwrap();
    let error = files::splice(&file, &layout, edits, Rewrite::Pages)
        .err()
        .unwrap();
    assert!(
        error.to_string().contains("not those of the updated rows"),
        "{error}"
    );
}

#[test]
fn a_decimal_may_come_in_any_word_that_holds_it() {
    let decimals = |values: [Option<i128>; 3], digits| {
        let values = Decimal128Array::from(values.to_vec()).with_precision_and_scale(digits, 2);
        Arc::new(values.unwrap()) as ArrayRef
    };
    let words = [
        DataType::Decimal32(9, 2),
        DataType::Decimal64(9, 2),
        DataType::Decimal128(9, 2),
    ];
    let wider = [DataType::Decimal64(18, 2), DataType::Decimal128(18, 2)];
    for (digits, word) in words
        .map(|of| (9, of))
        .into_iter()
        .chain(wider.map(|of| (18, of)))
    {
        let rows = files::batch(vec![decimals([Some(-5), None, Some(7)], digits)]);
        let layout = files::layout(rows.schema(), |_| {});
        let file = files::write(&layout, &rows, 3).bytes;
        for (last, changed) in [(Some(7), 0), (Some(-7), 1), (None, 1)] {
            let (new, mut edits) = (decimals([Some(-5), None, last], digits), Edits::default());
            edits
                .update(0, vec![0, 1, 2].into(), cast(&new, &word).unwrap())
                .unwrap();
            let made = files::splice(&file, &layout, edits, Rewrite::Pages).unwrap();
            let expected = RecordBatch::try_new(rows.schema(), vec![new]).unwrap();
            assert_eq!(files::read(&made.bytes, &rows.schema()), expected);
            assert_eq!(made.summary.changed_rows.len(), changed);
        }
    }
}
