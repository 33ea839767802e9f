//! Keeps a running writer from committing files that were taken for orphans.
//!
//! A removal commits its cut-off before it deletes. A writer that finds a new one at its own commit,
//! and may have had files by then, conflicts.

use std::time::Instant;

use iceberg::TableUpdate;
use serde::{Deserialize, Serialize};

use crate::table::ORPHANS_REMOVED;
use crate::{Error, FileChanges, Isolation, Result, Table, Warehouse};

const VERSION: u32 = 1;

/// The age of a file goes by the store's clock, and that of a transaction by the writer's.
const CLOCKS_APART_MS: i64 = 3_600_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Cutoff {
    version: u32,
    /// The latest of all removals so far.
    before_ms: i64,
    /// Their number, which tells two with one cut-off apart.
    removals: u64,
}

fn text_of(table: &Table) -> Option<&String> {
    table.property(ORPHANS_REMOVED)
}

fn cutoff_of(table: &Table) -> Option<Cutoff> {
    let cutoff: Cutoff = serde_json::from_str(text_of(table)?).ok()?;
    (cutoff.version == VERSION).then_some(cutoff)
}

/// Whether a removal between two states of a table may have taken files that were written after a time.
pub(crate) fn may_have_lost_files(base: &Table, now: &Table, since_ms: i64) -> bool {
    text_of(base) != text_of(now)
        && cutoff_of(now).is_none_or(|cutoff| cutoff.before_ms > since_ms - CLOCKS_APART_MS)
}

impl Warehouse {
    /// Records that files from before a time are about to be deleted.
    pub(crate) async fn commit_cutoff(&self, of: &Table, older_than: i64) -> Result<()> {
        // Inlay has no writers of such a table.
        if let Err(Error::Unsupported(_)) = of.check_writable() {
            return Ok(());
        }
        let (started, mut failures) = (Instant::now(), 0);
        loop {
            let transaction = self.begin().await?;
            let old = cutoff_of(&transaction.table(&of.name).await?).unwrap_or_default();
            let new = Cutoff {
                version: VERSION,
                before_ms: (older_than.min(chrono::Utc::now().timestamp_millis()))
                    .max(old.before_ms),
                removals: old.removals.wrapping_add(1),
            };
            let updates = [(
                ORPHANS_REMOVED.to_owned(),
                serde_json::json!(new).to_string(),
            )]
            .into();
            let updates = vec![TableUpdate::SetProperties { updates }];
            let table = transaction.update_table(&of.name, updates, false).await?;
            // A writer cannot ask a service to check a property, but it has every branch checked.
            if self.abilities().is_service {
                let nothing = FileChanges::empty_snapshot();
                (transaction.change_files(&table.current(), nothing, Isolation::Snapshot)).await?;
            }
            failures += 1;
            match (
                transaction.commit().await,
                transaction.retry().wait(failures, started.elapsed()),
            ) {
                (Err(Error::Conflict(_)), Some(wait)) => tokio::time::sleep(wait).await,
                (outcome, _) => return outcome,
            }
        }
    }
}
