//! The metadata table of the last row change's pages.

use arrow::array::StructArray;
use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{ManifestContentType, SnapshotRef};
use inlay_parquet::spliced_pages;

use super::Columns;
use crate::{Result, Version};

/// Each takes a read of its footer, and has thousands of pages.
const MOST_FILES: usize = 100;

pub(super) async fn pages(version: &Version) -> Result<StructArray> {
    let table = version.table();
    let has_spliced = |snapshot: &&SnapshotRef| {
        let summary = &snapshot.summary().additional_properties;
        ["inlay.pages-copied", "inlay.pages-rewritten"]
            .iter()
            .any(|key| summary.get(*key).is_some_and(|count| count != "0"))
    };
    let change = table
        .ancestors(version.snapshot().map(|snapshot| snapshot.snapshot_id()))
        .find(has_spliced);
    let (id, mut files) = (change.map_or(0, |change| change.snapshot_id()), Vec::new());
    for manifest in table.manifests(change).await?.iter() {
        if manifest.added_snapshot_id == id && manifest.content == ManifestContentType::Data {
            let listed = table.read_manifest(manifest.clone()).await?;
            files.extend(
                listed
                    .iter()
                    .filter(|file| {
                        file.entry
                            .as_ref()
                            .is_some_and(|entry| entry.snapshot_id == id)
                    })
                    .cloned(),
            );
        }
    }
    files.sort_by(|a, b| a.location().cmp(b.location()));
    let reads = files.into_iter().map(|file| {
        let io = table.io.clone();
        async move {
            let footer = io.footer(file.location(), file.size()).await?;
            Result::<_>::Ok(spliced_pages(&footer).map(|pages| (file, pages)))
        }
    });
    let spliced = futures::stream::iter(reads.collect::<Vec<_>>())
        .buffered(8)
        .try_filter_map(|found| std::future::ready(Ok(found)));
    let spliced: Vec<_> = spliced.take(MOST_FILES).try_collect().await?;
    let all = (spliced.iter()).flat_map(|(file, pages)| pages.iter().map(move |page| (file, page)));
    Columns::of(&Vec::from_iter(all))
        .long("snapshot_id", |_| id)
        .text("file_path", |(file, _)| file.location())
        .text("column_name", |(_, page)| &page.column)
        .long("first_row", |(_, page)| page.rows.start as i64)
        .long("row_count", |(_, page)| {
            page.rows.end.saturating_sub(page.rows.start) as i64
        })
        .long("size_in_bytes", |(_, page)| page.size as i64)
        .flag("is_rewritten", |(_, page)| page.is_rewritten)
        .finish()
}
