//! Damaged files give errors. The allocator's limit in `main.rs` ends the tests if one gives more.

use std::sync::Arc;

use bytes::Bytes;
use inlay_parquet::{Rewrite, Splice, check_headers, range_to_check};
use parquet::file::metadata::ParquetMetaData;
use rand::prelude::*;

use crate::audit::locations;
use crate::files;
use crate::property::{edit, for_seeds, foreign_properties, table};

#[test]
fn any_flip_in_a_page_of_ours_is_noticed_or_changes_no_row() {
    for_seeds(0..25, |rng| {
        let (rows, layout) = table(rng);
        // A splice leaves some chunks with pages of two encodings.
        let (edits, _, rows_now) = edit(rng, &rows);
        let file = files::write(&layout, &rows, 150).bytes;
        let file = files::splice(&file, &layout, edits, Rewrite::Pages)
            .unwrap()
            .bytes;
        let footer = Arc::new(files::footer(&file));
        for _ in 0..60 * usize::from(rows_now.num_rows() > 0) {
            let group = rng.random_range(0..footer.num_row_groups());
            let leaf = rng.random_range(0..footer.row_group(group).num_columns());
            let mut pages: Vec<_> = locations(&footer, group, leaf)
                .into_iter()
                .map(|page| page.0)
                .collect();
            let dictionary = footer
                .row_group(group)
                .column(leaf)
                .dictionary_page_offset();
            pages.extend(dictionary.map(|start| start as u64..pages[0].start));
            let page = pages.choose(rng).unwrap();
            // The checksum covers the rest, so most flips go to the header.
            let end = if rng.random_bool(0.9) {
                page.end.min(page.start + 26)
            } else {
                page.end
            };
            let mut bytes = file.to_vec();
            bytes[rng.random_range(page.start..end) as usize] ^= 1 << rng.random_range(0..8);

            let range = range_to_check(&footer, page);
            if check_headers(
                &footer,
                &range,
                &bytes[range.start as usize..range.end as usize],
            )
            .is_ok()
                && let Ok(found) = files::try_read(&bytes.into(), footer.clone(), &rows.schema())
            {
                assert_eq!(found, rows_now);
            }
        }
    });
}

#[test]
fn damaged_pages_without_checksums_give_errors_and_no_panic() {
    for_seeds(100..160, |rng| {
        let (rows, layout) = table(rng);
        let file = files::write_foreign(&rows, foreign_properties(rng, &rows));
        let footer = Arc::new(files::footer(&file));
        let chunks: Vec<_> = footer
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
            .collect();
        let mut noticed = 0;
        for _ in 0..40 {
            let (start, size) = chunks.choose(rng).unwrap().byte_range();
            let mut bytes = file.to_vec();
            let at = (start + rng.random_range(0..size).min(rng.random_range(0..size))) as usize;
            // Runs of set bits make the largest lengths and counts.
            let (length, fill) = (
                rng.random_range(1..5),
                *[0xff, 0xff, 0, rng.random()].choose(rng).unwrap(),
            );
            bytes[at..at + length].fill(fill);
            let (bytes, edits) = (Bytes::from(bytes), edit(rng, &rows).0);
            let splice = Splice::plan(footer.clone(), &layout, edits, Rewrite::Pages).unwrap();
            let spliced = files::carry_out(&bytes, splice.row_groups, splice.assembler);
            let verified = files::verify_with(&bytes, &footer);
            noticed += usize::from(spliced.is_err() || verified.is_err());
        }
        assert!(noticed > 0);
    });
}

#[test]
fn a_footer_with_impossible_numbers_gives_errors_and_no_panic() {
    for_seeds(200..230, |rng| {
        let (rows, layout) = table(rng);
        let file = files::write(&layout, &rows, 150).bytes;
        let mut noticed = 0;
        for _ in 0..40 {
            let (footer, edits) = (
                with_odd_number(rng, files::footer(&file)),
                edit(rng, &rows).0,
            );
            let run = || {
                let footer = Arc::new(inlay_parquet::standardise(
                    footer.clone(),
                    file.len() as u64,
                )?);
                let verified = files::verify_with(&file, &footer);
                inlay_parquet::FileSummary::of(&footer, 0)?;
                let splice = Splice::plan(footer, &layout, edits.clone(), Rewrite::Pages)?;
                files::carry_out(&file, splice.row_groups, splice.assembler).and(verified)
            };
            noticed += usize::from(run().is_err());
        }
        assert!(noticed > 0);
    });
}

#[test]
fn damaged_bytes_in_a_footer_give_errors_and_no_panic() {
    for_seeds(300..330, |rng| {
        let (rows, layout) = table(rng);
        let file = files::write(&layout, &rows, 150).bytes;
        let length = u32::from_le_bytes(*file[..file.len() - 4].last_chunk().unwrap()) as usize + 8;
        let mut noticed = 0;
        for _ in 0..60 {
            let mut bytes = file.to_vec();
            bytes[file.len() - rng.random_range(1..=length)] = rng.random();
            let (bytes, edits) = (Bytes::from(bytes), edit(rng, &rows).0);
            let run = || {
                let footer = Arc::new(files::try_footer(&bytes)?);
                files::verify_with(&bytes, &footer)?;
                let splice = Splice::plan(footer, &layout, edits, Rewrite::Pages)?;
                files::carry_out(&bytes, splice.row_groups, splice.assembler)
            };
            noticed += usize::from(run().is_err());
        }
        assert!(noticed > 0);
    });
}

fn with_odd_number(rng: &mut StdRng, footer: ParquetMetaData) -> ParquetMetaData {
    let odd = *[-1, 0, 1, 5, 1 << 31, 1 << 40, i64::MAX, i64::MIN]
        .choose(rng)
        .unwrap();
    let mut footer = footer.into_builder();
    let (mut groups, mut pages) = (
        footer.take_row_groups(),
        footer.take_offset_index().unwrap(),
    );
    let group = rng.random_range(0..groups.len());
    let leaf = rng.random_range(0..groups[group].num_columns());
    let page = pages[group][leaf].page_locations.choose_mut(rng).unwrap();
    let mut chunk = groups[group].column(leaf).clone().into_builder();
    match rng.random_range(0..10) {
        0 => chunk = chunk.set_num_values(odd),
        1 => chunk = chunk.set_data_page_offset(odd),
        2 => chunk = chunk.set_dictionary_page_offset(Some(odd)),
        3 => chunk = chunk.set_total_compressed_size(odd),
        4 => chunk = chunk.set_total_uncompressed_size(odd),
        5 => {
            chunk = chunk
                .set_bloom_filter_offset(Some(odd))
                .set_bloom_filter_length(Some(40))
        }
        6 => page.offset = odd,
        7 => page.first_row_index = odd,
        8 => page.compressed_page_size = odd as i32,
        _ => {
            groups[group] = groups[group]
                .clone()
                .into_builder()
                .set_num_rows(odd)
                .build()
                .unwrap()
        }
    }
    groups[group].columns_mut()[leaf] = chunk.build().unwrap();
    footer
        .set_row_groups(groups)
        .set_offset_index(Some(pages))
        .build()
}
