//! Keeps a table's sequence table with it, through writes, renames and drops.
//!
//! In a SQL catalog both tables change in one transaction. A catalog service may have no commit of
//! several tables, and has none that also creates or drops one. There the sequence table has a
//! [`Companion`] transaction, which commits first. Its snapshot means nothing until the table's own
//! commit has the same mark, so that one commit still decides everything.

use std::collections::HashMap;

use futures::FutureExt;
use futures::future::BoxFuture;
use iceberg::TableUpdate;

use super::{Object, StagedTable, Transaction};
use crate::catalog::{Kind, Name};
use crate::error::invalid;
use crate::table::marks::{Link, NO_MARK, set_property};
use crate::table::{MARK, SEQUENCE_TABLE, SEQUENCES_OF, branch_at};
use crate::{
    Error, FileChanges, Isolation, MAIN, Result, Selector, Table, TableDefinition, Version,
};

/// The transaction of one sequence table in a catalog service.
#[derive(Debug, Clone)]
pub(super) struct Companion {
    pub(super) transaction: Transaction,
    /// A drop commits after the table's own, so that no table is left without its sequence table.
    is_drop: bool,
}

/// A sequence table, as it goes with one branch of its table.
#[derive(Debug, Clone)]
pub struct SequenceTable {
    /// The transaction in which to read and write it.
    pub transaction: Transaction,
    /// Its name.
    pub name: Name,
    link: Link,
}

impl Transaction {
    /// Opens the sequence table of a branch, at the snapshot that goes with the branch's head.
    ///
    /// If nothing is remembered for the branch, this stages an empty table with the given definition.
    pub async fn sequence_table(
        &self,
        target: &Version,
        mut definition: TableDefinition,
    ) -> Result<SequenceTable> {
        let (staged, branch) = (
            self.staged_table(target.table().name()).await?,
            target.branch()?,
        );
        let (table, known) = (&staged.table, staged.table.link()?);
        let link = known.clone().unwrap_or_else(|| Link::new(table));
        let name = link.name();
        let lost = |what: String| table.lost_sequences(&what);
        let mark = (staged.mark_on(branch))
            .ok_or_else(|| lost(format!("the history of '{branch}' is expired")))?;
        let is_new = known.is_none() || !link.owns(mark);

        let is_marked =
            |changes: &FileChanges| changes.mark.as_ref().is_some_and(|mark| mark != NO_MARK);
        if (staged.changes.iter()).any(|(other, changes)| other != branch && is_marked(changes)) {
            return Err(Error::Unsupported(
                "APPLY CHANGES to two branches of a table in one transaction".into(),
            ));
        }

        let mut transaction = self.transaction_of(&name).await?;
        match (is_new, transaction.kind(&name)?) {
            (false, None) => return Err(lost(format!("its sequence table {name} is gone"))),
            (false, Some(_)) if transaction.move_to_mark(&name, mark).await? => {}
            (false, Some(_)) => return Err(lost(format!("that snapshot of {name} is expired"))),
            (true, None) => {
                let made = transaction.create_table(&name, definition).await?;
                if made.must_stay_empty {
                    transaction.commit().await?;
                    self.staged().companions.remove(&name);
                    transaction = self.transaction_of(&name).await?;
                }
            }
            (true, Some(_)) => {
                // The old properties stay, and the user may have changed them.
                definition.properties.clear();
                transaction.replace_table(&name, definition).await?;
            }
        }
        if is_new {
            let owner = set_property(SEQUENCES_OF, table.metadata.uuid().to_string());
            transaction.update_table(&name, vec![owner], false).await?;
        }
        if known.is_none() {
            self.set_link(&table.name, &link).await?;
        }
        Ok(SequenceTable {
            transaction,
            name,
            link,
        })
    }

    /// The sequence table that a table has or had, and whether its main branch still goes by what that remembers.
    pub async fn sequences_of(&self, table: &Table) -> Result<Option<(Table, bool)>> {
        let known = table.link()?;
        let name = known.clone().unwrap_or_else(|| Link::new(table)).name();
        if self.kind(&name)? != Some(Kind::Table) {
            return Ok(None);
        }
        let (found, uuid) = (self.table(&name).await?, table.metadata.uuid().to_string());
        let expired = || table.lost_sequences("the history of 'main' is expired");
        let mark = table.mark_on(MAIN).ok_or_else(expired)?;
        let is_in_use = known.is_some_and(|link| link.owns(mark));
        Ok((found.property(SEQUENCES_OF) == Some(&uuid)).then_some((found, is_in_use)))
    }

    /// Gives a branch and its sequence table one new mark. Another writer's mark on the branch is then a conflict.
    pub async fn mark_applied(&self, target: &Version, sequences: &SequenceTable) -> Result<()> {
        let (mark, own) = (sequences.link.new_mark(), &sequences.transaction);
        let version = own.table(&sequences.name).await?.current();
        own.set_mark(&version, mark.clone()).await?;
        self.set_mark(target, mark).await
    }

    /// Has a branch forget the events that were applied to it, if there were any.
    pub async fn forget_sequences(&self, target: &Version) -> Result<()> {
        let staged = self.staged_table(target.table().name()).await?;
        match staged.mark_on(target.branch()?) {
            Some(NO_MARK) => Ok(()),
            _ => self.set_mark(target, NO_MARK.into()).await,
        }
    }

    async fn set_mark(&self, version: &Version, mark: String) -> Result<()> {
        let mut changes = FileChanges::default();
        changes.mark = Some(mark);
        self.change_files(version, changes, Isolation::Snapshot)
            .await
    }

    /// Makes the snapshot with a mark the current one of a sequence table. Returns false if it has none.
    async fn move_to_mark(&self, name: &Name, mark: &str) -> Result<bool> {
        let staged = self.staged_table(name).await?;
        if staged.mark_on(MAIN) == Some(mark) {
            return Ok(true);
        }
        let Some(snapshot) = staged.table.snapshot_marked(mark) else {
            return Ok(false);
        };
        let id = snapshot.snapshot_id();
        let schema_id = staged
            .table
            .at(&Selector::Snapshot(id))?
            .schema()
            .schema_id();
        let updates = vec![
            TableUpdate::SetCurrentSchema { schema_id },
            TableUpdate::SetSnapshotRef {
                ref_name: MAIN.into(),
                reference: branch_at(id),
            },
        ];
        self.update_table(name, updates, false).await.map(|_| true)
    }

    async fn set_link(&self, table: &Name, link: &Link) -> Result<()> {
        let link = set_property(SEQUENCE_TABLE, serde_json::json!(link).to_string());
        self.update_table(table, vec![link], false).await.map(drop)
    }

    /// The transaction in which a sequence table changes.
    async fn transaction_of(&self, name: &Name) -> Result<Self> {
        if self.warehouse().abilities().is_transactional {
            return Ok(self.clone());
        }
        let companion = Companion {
            transaction: self.warehouse().begin().await?,
            is_drop: false,
        };
        let companions = &mut self.changes()?.companions;
        let companion = companions.entry(name.clone()).or_insert(companion);
        Ok(companion.transaction.clone())
    }

    /// The link of a table, unless that cannot be read. Such a table can still be dropped and renamed.
    async fn link_of(&self, table: &Name) -> Option<Link> {
        match self.object(table, Kind::Table).await.ok()? {
            Object::Table(staged) => staged.table.link().ok()?,
            Object::View(..) => None,
        }
    }

    /// Drops the sequence table of a table that is being dropped.
    pub(super) fn drop_sequence_table<'a>(
        &'a self,
        table: &'a Name,
        purge: bool,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let Some(name) = self.link_of(table).await.map(|link| link.name()) else {
                return Ok(());
            };
            let transaction = self.transaction_of(&name).await?;
            if let Some(companion) = self.staged().companions.get_mut(&name) {
                companion.is_drop = true;
            }
            match (transaction.kind(&name)?, purge) {
                (Some(Kind::Table), true) => transaction.purge(&name).await,
                (Some(Kind::Table), false) => transaction.drop(&name, Kind::Table).await,
                _ => Ok(()),
            }
        }
        .boxed()
    }

    /// Names the sequence table after a table that was renamed. In a service it keeps its name, and the link finds it.
    pub(super) async fn rename_sequence_table(&self, table: &Name) -> Result<()> {
        let can_rename = self.warehouse().abilities().is_transactional;
        let Some(old) = self.link_of(table).await.filter(|_| can_rename) else {
            return Ok(());
        };
        let new = old.clone().beside(table);
        if self.kind(&old.name())?.is_some() && self.kind(&new.name())?.is_none() {
            self.move_object(&old.name(), &new.name()).await?;
            self.set_link(table, &new).await?;
        }
        Ok(())
    }

    /// Commits the companions that come before this transaction, then this one, and then the drops.
    pub(super) async fn commit_with_companions(&self) -> Result<()> {
        let companions = std::mem::take(&mut self.staged().companions);
        for companion in companions.values().filter(|of| !of.is_drop) {
            if let Err(error) = companion.transaction.commit_snapshots().await {
                self.rollback().await;
                // Whatever became of that commit, it counts for nothing without this one.
                return Err(match error {
                    Error::Unknown(cause) => Error::Conflict(cause),
                    other => other,
                });
            }
        }
        self.commit_snapshots().await?;
        for (name, companion) in companions.iter().filter(|(_, of)| of.is_drop) {
            if let Err(error) = companion.transaction.commit_snapshots().await {
                let text =
                    format!("the table is dropped, but its sequence table {name} stays: {error}");
                self.warehouse().warnings().warn(text);
            }
        }
        Ok(())
    }
}

impl Table {
    /// The error for a sequence table that cannot be used, with what would help.
    pub fn lost_sequences(&self, cause: &str) -> Error {
        invalid!(
            "cannot tell which events {0} has had, since {cause}; to go on as if it had none, \
             run ALTER TABLE {0} UNSET TBLPROPERTIES ('{SEQUENCE_TABLE}')",
            self.name
        )
    }
}

impl StagedTable {
    /// The mark of a branch, with what the transaction has staged.
    fn mark_on(&self, branch: &str) -> Option<&str> {
        let staged = self.changes.get(branch).and_then(|of| of.mark.as_deref());
        staged.or_else(|| self.table.mark_on(branch))
    }

    /// Puts the mark of a branch's next snapshot among its `notes`, and returns any update of the property.
    ///
    /// `current` is the table as it is now, and `altered` the same with the staged updates.
    pub(super) fn next_mark(
        &self,
        [current, altered]: [&Table; 2],
        branch: &str,
        notes: &mut HashMap<String, String>,
    ) -> Result<Option<TableUpdate>> {
        let Some(mark) = self.changes.get(branch).and_then(|of| of.mark.clone()) else {
            let has_marks =
                altered.is_sequence_table() || altered.property(SEQUENCE_TABLE).is_some();
            let inherited = altered.mark_on(branch).filter(|_| has_marks);
            notes.extend(inherited.map(|mark| (MARK.into(), mark.into())));
            return Ok(None);
        };
        if current.mark_on(branch) != self.base.mark_on(branch) {
            return Err(Error::Conflict(format!(
                "this transaction changed which events {} has had, but another writer did too",
                self.table.name
            )));
        }
        notes.insert(MARK.into(), mark.clone());
        Ok((branch == MAIN).then(|| set_property(MARK, mark)))
    }
}
