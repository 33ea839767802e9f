//! Reads all of one version of a table, and compares what is said about its rows with the rows.
//!
//! The splicer's crate audits each file's pages, [`metrics`] its entry in the manifest, and each
//! index itself. [`rows`] checks what ties rows to others: deletion vectors, notes and row ids.

mod metrics;
mod rows;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{DataFileFormat, ManifestFile};
use inlay_parquet::{Audit, Audited};
use roaring::RoaringTreemap;
use tokio::task::spawn_blocking;

use crate::storage::Io;
use crate::table::manifests::live_count;
use crate::table::metadata::Manifests;
use crate::{Error, LiveFile, Result, Table};

/// What was checked, and what was found wrong.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Verified {
    /// The data files.
    pub data_files: u64,
    /// The delete files.
    pub delete_files: u64,
    /// The rows that are not deleted.
    pub rows: u64,
    /// The pages of all those files.
    pub pages: Audited,
    /// The row indexes.
    pub indexes: u64,
    /// The first fault of each file or index that has one.
    pub faults: Vec<Error>,
}

impl Table {
    /// Checks the head of the main branch, this many files at a time.
    pub async fn verify(&self, threads: usize) -> Result<Verified> {
        // What is cached may have been damaged since it was read.
        let table = Self {
            io: Io::new(self.io.storage().clone()),
            ..self.clone()
        };
        let (version, mut verified) = (table.current(), Verified::default());
        if let Some(snapshot) = version.snapshot()
            && let Manifests::InList(_) = Manifests::of(snapshot)
        {
            for manifest in table.manifests(Some(snapshot)).await?.iter() {
                verified
                    .faults
                    .extend(table.verify_manifest(manifest).await.err());
            }
        }
        if !verified.faults.is_empty() {
            return Ok(verified);
        }
        let listing = version.files(None).await?;
        verified.faults.extend(listing.check_distinct().err());
        (verified.data_files, verified.delete_files) =
            (listing.files.len() as u64, listing.deletes.len() as u64);
        let files = listing.files.iter().chain(&listing.deletes).cloned();
        let checks: Vec<_> = files.map(|file| table.clone().verify_file(file)).collect();
        let mut checks = futures::stream::iter(checks)
            .map(crate::task::spawn)
            .buffered(threads.max(1));
        while let Some(checked) = checks.next().await {
            match checked {
                Ok((pages, rows)) => {
                    verified.pages += pages;
                    verified.rows += rows;
                }
                // A delete file fails for each data file that it applies to.
                Err(fault)
                    if verified
                        .faults
                        .iter()
                        .any(|seen| seen.to_string() == fault.to_string()) => {}
                Err(fault) => verified.faults.push(fault),
            }
        }
        if verified.faults.is_empty() {
            let mut row_ids = RoaringTreemap::new();
            for file in &listing.files {
                verified
                    .faults
                    .extend(table.verify_rows(file, &mut row_ids).await.err());
            }
            for index in table.indexes() {
                verified.indexes += 1;
                verified
                    .faults
                    .extend(version.verify_index(&index, &listing.files).await.err());
            }
        }
        Ok(verified)
    }

    async fn verify_manifest(&self, manifest: &ManifestFile) -> Result<()> {
        let location = &manifest.manifest_path;
        self.verify_size(location, manifest.manifest_length as u64)
            .await?;
        let files = self.read_manifest(manifest.clone()).await?;
        if live_count(manifest).is_some_and(|count| count != files.len() as u64) {
            return Err(Error::damaged(
                location,
                "it does not have as many files as its list says",
            ));
        }
        self.verify_summaries(manifest, &files)
    }

    async fn verify_size(&self, location: &str, listed: u64) -> Result<()> {
        let found = self.io.storage().list(location).await?;
        match found.iter().find(|file| file.location == location) {
            Some(file) if file.size == listed => Ok(()),
            Some(file) => Err(Error::damaged(
                location,
                format!("it has {} bytes, but is listed with {listed}", file.size),
            )),
            None => Err(Error::damaged(location, "the file does not exist")),
        }
    }

    /// Also returns the number of live rows.
    async fn verify_file(self, file: Arc<LiveFile>) -> Result<(Audited, u64)> {
        let (location, mut pages) = (file.location(), Audited::default());
        self.verify_size(location, file.size()).await?;
        if file.data.file_format() == DataFileFormat::Puffin {
            return Ok((pages, 0));
        }
        let failed = |cause| Error::damaged(location, cause);
        let footer = self
            .io
            .with_bloom_filters(location, self.footer(&file).await?)
            .await?;
        let audits =
            futures::stream::iter(Audit::of(&footer).map_err(failed)?).map(async |audit| {
                let bytes = self
                    .io
                    .storage()
                    .read_ranges(location, audit.ranges())
                    .await?;
                spawn_blocking(|| audit.run(bytes)).await?.map_err(failed)
            });
        let mut audits = audits.buffered(2);
        while let Some(audited) = audits.try_next().await? {
            pages += audited;
        }
        if !file.is_data() {
            return Ok((pages, 0));
        }
        self.verify_metrics(&file).await?;
        Ok((pages, self.live_rows(&file).await?))
    }
}
