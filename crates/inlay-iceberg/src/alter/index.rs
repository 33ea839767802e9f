//! Creates and drops row indexes.

use std::collections::HashSet;

use iceberg::TableUpdate;

use crate::catalog::Name;
use crate::index::key::Key;
use crate::table::INDEX_PREFIX;
use crate::{Error, FileChanges, Index, Isolation, Result, Transaction};

impl Transaction {
    /// Defines an index. The commit builds it from the files of the main branch.
    pub async fn create_index(&self, table: &Name, name: &str, field_ids: Vec<i32>) -> Result<()> {
        let old = self.table(table).await?;
        let key = Key::new(&field_ids, old.metadata.current_schema())?;
        let invalid = |cause| Err(Error::Invalid(cause));
        let (property, columns) = (
            format!("{INDEX_PREFIX}{name}"),
            HashSet::<_>::from_iter(&field_ids),
        );
        if name.is_empty() {
            return invalid("an index needs a name".into());
        }
        if old.metadata.properties().contains_key(&property) {
            return invalid(format!("{table} already has an index {name}"));
        }
        if columns.len() < field_ids.len() {
            return invalid("an index cannot name a column twice".into());
        }
        let is_twin = |other: &Index| HashSet::from_iter(&other.field_ids) == columns;
        if let Some(Index { name, .. }) = old.indexes().into_iter().find(is_twin) {
            return invalid(format!(
                "the index {name} of {table} already has these columns"
            ));
        }

        let updates = [(property, Index::definition(field_ids)?)].into();
        let new = self.update_table(table, vec![TableUpdate::SetProperties { updates }], false);
        let version = new.await?.current();
        let mut changes = FileChanges::default();
        changes.reindexed.insert(key.state_name());
        self.change_files(&version, changes, Isolation::Snapshot)
            .await
    }

    /// Removes the definition of an index. Its files stay with the snapshots that name them.
    pub async fn drop_index(&self, table: &Name, index: &Index) -> Result<()> {
        self.update_table(table, vec![index.removal()], false)
            .await
            .map(drop)
    }
}
