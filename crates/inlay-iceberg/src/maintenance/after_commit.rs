//! The upkeep that a writer does after its own commit, so that a table needs no job for it.

use std::collections::HashSet;

use super::small_files::is_small;
use crate::table::Retention;
use crate::{Error, FileChange, FileChanges, Result, Table, Transaction, Warehouse};

/// An expiry reads all that the kept snapshots need. So it waits until one in so many can go.
const KEPT_FOR_EACH_EXPIRED: usize = 8;

impl Transaction {
    /// Commits, and then does the upkeep that the properties of the changed tables ask for.
    ///
    /// The commit stands whatever becomes of that, so a failure there is only a warning.
    pub async fn commit_with_upkeep(&self) -> Result<()> {
        let (written, dropped) = (self.written(), self.dropped());
        self.commit().await?;
        // It counts as a part of the commit, so that nobody who cancels takes the write for undone.
        let (transaction, warehouse) = (self.clone(), self.warehouse().clone());
        let upkeep = async move {
            for (name, pointer) in dropped {
                Box::pin(transaction.note_drop(name, &pointer)).await;
            }
            for (table, branch, changes) in written {
                Box::pin(warehouse.look_after(&table, &branch, &changes)).await;
            }
        };
        Ok(self.warehouse().commits.detach(upkeep)?.await?)
    }
}

impl Warehouse {
    async fn look_after(&self, table: &Table, branch: &str, changes: &FileChanges) {
        for outcome in [
            self.merge_if_due(table, branch, changes).await,
            self.expire_if_due(table).await,
        ] {
            match outcome {
                // The next writer tries again.
                Ok(()) | Err(Error::Conflict(_)) => {}
                Err(error) => self.io.warnings.warn(format!(
                    "the change of {} is committed, but its upkeep failed: {error}",
                    table.name
                )),
            }
        }
    }

    async fn merge_if_due(&self, table: &Table, branch: &str, changes: &FileChanges) -> Result<()> {
        let (settings, mut partitions) = (table.settings()?, HashSet::new());
        for change in changes.files().iter().filter(|_| changes.is_auto) {
            if let FileChange::Added(new) = change
                && is_small(new, &settings)
            {
                partitions.insert(table.partition_of(new)?);
            }
        }
        match partitions.is_empty() {
            true => Ok(()),
            false => {
                self.merge_small_files(&table.name, branch, &partitions)
                    .await
            }
        }
    }

    async fn expire_if_due(&self, table: &Table) -> Result<()> {
        if !Retention::parse(table.metadata.properties())
            .is_ok_and(|policy| policy.expires_after_commit)
        {
            return Ok(());
        }
        let table = self.begin_lazily().await?.table(&table.name).await?;
        let (expirable, all) = (
            table.expirable_snapshots()?,
            table.metadata.snapshots().len(),
        );
        if expirable > 0 && expirable * KEPT_FOR_EACH_EXPIRED >= all - expirable {
            self.expire_snapshots(&table.name, None, None).await?;
        }
        Ok(())
    }
}
