//! The columns that are about rows: their encoding, what their NULLs inherit, and the stamp of a change.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use inlay_parquet::{Edits, Inherited, Job, Rewrite, Segment, Splice};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::files::{batch, footer, layout, read, verify, write};

fn longs<V: Into<Option<i64>>>(values: impl IntoIterator<Item = V>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(values.into_iter().map(Into::into)))
}

#[test]
fn deltas_of_any_numbers_read_back_in_the_parquet_crate() {
    let mut random = StdRng::seed_from_u64(1);
    for rows in [1, 2, 33, 129, 130, 1000] {
        for bits in [0, 1, 7, 33, 63, 64] {
            let nulls = random.random_range(0..3);
            let value = |row| {
                let noise = random.random::<u64>().checked_shr(64 - bits).unwrap_or(0);
                (random.random_range(0..2) >= nulls).then_some((noise as i64).wrapping_add(row))
            };
            let rows = batch(vec![longs((0..rows).map(value))]);
            let file = write(
                &layout(rows.schema(), |of| of.delta_columns = [1].into()),
                &rows,
                600,
            )
            .bytes;
            assert_eq!(read(&file, &rows.schema()), rows, "{bits} bits");
            verify(&file).unwrap();
        }
    }
    let ids = batch(vec![longs(0..100_000)]);
    let file = write(
        &layout(ids.schema(), |of| of.delta_columns = [1].into()),
        &ids,
        100_000,
    );
    assert!(file.summary.size < 2000, "{}", file.summary.size);
}

#[test]
fn a_splice_stores_what_nulls_stood_for_and_stamps_the_rows_that_change() {
    let old = batch(vec![
        longs(0..6),
        longs([None, None, Some(7), None, Some(8), Some(9)]),
        longs([None, Some(1), None, None, Some(1), Some(1)]),
    ]);
    let layout = layout(old.schema(), |_| {});
    let file = write(&layout, &old, 4).bytes;
    let mut edits = Edits::default();
    edits.delete([0]);
    edits
        .update(0, vec![1, 2, 3, 5].into(), longs([-1, 2, -3, -5]))
        .unwrap();
    edits.update(2, vec![3].into(), longs([4])).unwrap();
    edits.inherit(1, Inherited::Counting(100));
    edits.inherit(2, Inherited::Constant(2));
    edits.stamp_last_column();

    let splice = Splice::plan(Arc::new(footer(&file)), &layout, edits, Rewrite::Pages).unwrap();
    let mut assembler = splice.assembler;
    let run = |jobs: Vec<Job>| {
        let part =
            |range: &std::ops::Range<u64>| file.slice(range.start as usize..range.end as usize);
        Vec::from_iter(jobs.into_iter().flat_map(|job| {
            let bytes = job.ranges().iter().map(part).collect();
            job.run(bytes).unwrap()
        }))
    };
    let mut new = Vec::new();
    let mut add = |segments: Vec<Segment>| {
        for segment in segments {
            new.extend(match segment {
                Segment::Copy(range) => file.slice(range.start as usize..range.end as usize),
                Segment::Write(bytes) => bytes,
            });
        }
    };
    for (jobs, stamp) in splice.row_groups.into_iter().zip(splice.stamps) {
        let mut chunks = run(jobs);
        chunks.extend(run(stamp.jobs(&chunks).unwrap()));
        add(assembler.push(chunks).unwrap());
    }
    let (tail, summary) = assembler.finish().unwrap();
    add(tail);

    let expected = [
        longs([-1, 2, -3, 4, -5]),
        longs([101, 7, 103, 8, 9]),
        longs([None, Some(2), Some(4), Some(1), None]),
    ];
    assert_eq!(read(&new.into(), &old.schema()), batch(expected.into()));
    assert_eq!(Vec::from_iter(summary.changed_rows), [1, 3, 5]);
}

#[test]
fn changed_rows_survive_serialisation_at_the_size_where_a_bitmap_changes_its_form() {
    let old = batch(vec![longs(0..10_000)]);
    let layout = layout(old.schema(), |_| {});
    let file = write(&layout, &old, 10_000).bytes;
    for count in [4095, 4096, 4097] {
        let (rows, mut edits) = (
            Vec::from_iter((0..count).map(|row| 2 * row)),
            Edits::default(),
        );
        edits
            .update(0, rows.clone().into(), longs((0..count).map(|_| -1)))
            .unwrap();
        let changed = crate::files::splice(&file, &layout, edits, Rewrite::Pages)
            .unwrap()
            .summary
            .changed_rows;
        let mut bytes = Vec::new();
        changed.serialize_into(&mut bytes).unwrap();
        assert_eq!(
            Vec::from_iter(roaring::RoaringTreemap::deserialize_from(&*bytes).unwrap()),
            rows
        );
    }
}
