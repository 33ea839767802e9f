//! Copies that are lined up with the blocks of the old file.

use std::num::NonZeroU32;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use bytes::Bytes;
use inlay_parquet::{Edits, Layout, Rewrite, Segment, Splice};
use rand::prelude::*;

use crate::audit::audit;
use crate::files::{self, Made};
use crate::property::{edit, for_seeds, table};

fn aligned(old: &Bytes, layout: &Layout, edits: Edits, block: u32) -> Made {
    let footer = Arc::new(files::footer(old));
    let mut splice = Splice::plan(footer, layout, edits, Rewrite::Pages).unwrap();
    (splice.assembler).align_copies(NonZeroU32::new(block).unwrap());
    files::carry_out(old, splice.row_groups, splice.assembler).unwrap()
}

/// The bytes of the new file that are copies with their old offset within a block.
fn shared_bytes(made: &Made, block: u64) -> u64 {
    let (mut offset, mut shared) = (0, 0);
    for segment in &made.segments {
        if matches!(segment, Segment::Copy(old) if old.start % block == offset % block) {
            shared += segment.size();
        }
        offset += segment.size();
    }
    shared
}

#[test]
fn files_with_gaps_are_right_and_can_be_spliced_again() {
    for_seeds(5000..5040, |rng| {
        let (mut rows, layout) = table(rng);
        let mut file = files::write(&layout, &rows, rng.random_range(40..300)).bytes;
        for _ in 0..3 {
            let (edits, _, expected) = edit(rng, &rows);
            let made = aligned(&file, &layout, edits, rng.random_range(2..6));
            assert_eq!(files::read(&made.bytes, &rows.schema()), expected);
            audit(&made.bytes, true);
            files::verify(&made.bytes).unwrap();
            let footer = files::footer(&made.bytes);
            let starts = footer
                .row_groups()
                .iter()
                .map(|group| group.column(0).byte_range().0);
            assert_eq!(made.summary.row_group_offsets, Vec::from_iter(starts));
            (file, rows) = (made.bytes, expected);
        }
    });
}

#[test]
fn nearly_all_of_a_file_stays_in_line_and_gaps_do_not_add_up() {
    const BLOCK: u32 = 256;
    let rng = &mut StdRng::seed_from_u64(1);
    let mut column = || {
        Arc::new(Int64Array::from_iter_values(
            (0..32_000).map(|_| rng.random()),
        )) as ArrayRef
    };
    let rows = files::batch(Vec::from_iter((0..8).map(|_| column())));
    let layout = files::layout(rows.schema(), |options| {
        (options.page_rows, options.bloom_filters) = (500, [3].into());
    });
    let first = files::write(&layout, &rows, 4000).bytes;
    let mut file = first.clone();
    for round in 0..40 {
        // Zeros make a page shorter, and the chunks that change are few, so each gets many gaps in turn.
        let (mut edits, start) = (Edits::default(), round % 2 * 4000 + round * 90);
        let zeros = Arc::new(Int64Array::from(vec![0; 5]));
        (edits.update(
            round as usize % 2,
            Vec::from_iter(start..start + 5).into(),
            zeros,
        ))
        .unwrap();
        let made = aligned(&file, &layout, edits, BLOCK);
        let (shared, size) = (shared_bytes(&made, BLOCK.into()), made.summary.size);
        assert!(
            shared * 100 > size * 97,
            "{shared} of {size} in round {round}"
        );
        file = made.bytes;
    }
    assert!(file.len() < first.len() + 6 * BLOCK as usize);
}
