//! Merges the small files that a stream of inserts leaves, as they pile up.
//!
//! Files are merged with others of about their size, so a row is written only a few times, and a
//! partition keeps only a few files of each size.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::TryStreamExt;

use super::{Compaction, CompactionOptions};
use crate::catalog::Name;
use crate::table::Partition;
use crate::{LiveFile, Result, Selector, Settings, Warehouse};

/// So many files of one size are merged, and a file counts as larger than another if it is so many times as large.
const FILES_ALIKE: u64 = 8;

/// Up to this size, a file is mostly its footer.
const LEAST_BYTES: u64 = 8 << 10;

/// These keep the pause of the writer short, whatever it finds.
const MOST_BYTES: u64 = 4 << 20;
const MOST_FILES: usize = 32;
const THREADS: usize = 2;

pub(super) fn is_small(file: &LiveFile, settings: &Settings) -> bool {
    file.size() < MOST_BYTES.min(settings.target_file_bytes / FILES_ALIKE) && !file.awaits_fold()
}

impl Warehouse {
    /// Merges the small files of these partitions where there are enough, in a commit that changes no row.
    pub(super) async fn merge_small_files(
        &self,
        name: &Name,
        branch: &str,
        partitions: &HashSet<Partition>,
    ) -> Result<()> {
        let transaction = self.begin_lazily().await?;
        let table = transaction.table(name).await?;
        let (version, settings) = (
            table.at(&Selector::Ref(branch.to_owned()))?,
            table.settings()?,
        );
        let mut groups = Vec::new();
        for ((spec_id, _), files) in version.files_by_partition(partitions).await? {
            let mut by_size = BTreeMap::<_, Vec<Arc<LiveFile>>>::new();
            let is_readable = |file: &Arc<LiveFile>| file.check_readable(&table).is_ok();
            for file in files
                .into_iter()
                .filter(|file| is_small(file, &settings) && is_readable(file))
            {
                by_size
                    .entry((file.size() / LEAST_BYTES).max(1).ilog(FILES_ALIKE))
                    .or_default()
                    .push(file);
            }
            by_size.retain(|_, alike| {
                alike.len() as u64 >= FILES_ALIKE
                    && spec_id == table.metadata.default_partition_spec_id()
            });
            groups.extend(
                by_size
                    .into_values()
                    .map(|alike| Vec::from_iter(alike.into_iter().take(MOST_FILES))),
            );
        }
        if groups.is_empty() || table.check_copyable().is_err() {
            return Ok(());
        }

        let options = CompactionOptions::parse(&table, None, Default::default())?;
        let (mut compaction, mut merged) =
            (Compaction::new(version, &options, groups)?, Vec::new());
        // No later pass would remove hidden rows, which may be ones that are to be erased.
        compaction.may_mask = false;
        for group in &mut compaction.groups {
            // The rows stay in the order in which they came.
            group.sort_order_id = None;
            let (schema, mut rows) = group.read()?;
            let mut writer = group
                .writer(transaction.ledger(), THREADS, Some(32 << 20))
                .await?;
            while let Some(batch) = rows.try_next().await? {
                writer.write(&batch, &schema).await?;
            }
            merged.push(writer.finish(group).await?);
        }
        compaction.commit(&transaction, merged).await.map(drop)
    }
}
