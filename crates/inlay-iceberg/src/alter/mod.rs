//! Changes to a table's definition, and to its branches and tags. Only a [`pick`] may touch a data file.

mod columns;
mod index;
mod key;
pub(crate) mod layout;
mod pick;
mod refs;

use std::collections::HashMap;

use iceberg::TableUpdate;

use crate::catalog::Name;
use crate::error::invalid;
use crate::table::take_format;
use crate::{FileChanges, Isolation, MAIN, Result, Settings, Table, Transaction};

pub use self::columns::{ColumnChange, Position};
pub use self::layout::{PartitionChange, SortBy};
pub use self::refs::{RefChange, RefKind, RefRetention};

/// What ALTER TABLE, or a procedure, does to a table.
#[derive(Debug, Clone)]
pub enum Alteration {
    /// Changes the schema.
    Column(ColumnChange),
    /// Makes the columns with these ids the primary key. No ids means no key.
    PrimaryKey(Vec<i32>),
    /// Makes the column with this id required, if no branch has a NULL in it.
    NotNull(i32),
    /// Changes how new files are partitioned.
    Partitioning(PartitionChange),
    /// Sets the order of the rows in new files. No keys means no order.
    SortOrder(Vec<SortBy>),
    /// Sets table properties.
    SetProperties(HashMap<String, String>),
    /// Removes table properties.
    UnsetProperties(Vec<String>),
    /// Creates, moves or drops a branch or a tag.
    Ref(RefChange),
}

impl Transaction {
    /// Alters a table, and returns it as it then is.
    pub async fn alter(&self, name: &Name, alteration: Alteration) -> Result<Table> {
        let table = self.table(name).await?;
        let updates = match alteration {
            Alteration::Column(change) => change.updates(&table).await?,
            Alteration::PrimaryKey(ids) => self.key_updates(&table, &ids).await?,
            Alteration::NotNull(id) => self.not_null_updates(&table, id).await?,
            Alteration::Partitioning(change) => change.updates(&table)?,
            Alteration::SortOrder(keys) => layout::sort_order(&table, &keys)?,
            Alteration::Ref(change) => change.updates(&table, self).await?,
            Alteration::SetProperties(mut updates) => {
                let upgrade = take_format(&mut updates)?;
                let schema = table.metadata().current_schema();
                Settings::check_new(&updates, schema)?;
                // A level is only valid for some codecs, so the new properties are tried with the old.
                Settings::parse(
                    &table
                        .metadata()
                        .properties()
                        .clone()
                        .into_iter()
                        .chain(updates.clone())
                        .collect(),
                    schema,
                )?;
                let upgrade = upgrade
                    .map(|format_version| TableUpdate::UpgradeFormatVersion { format_version });
                upgrade
                    .into_iter()
                    .chain([TableUpdate::SetProperties { updates }])
                    .collect()
            }
            Alteration::UnsetProperties(removals) => {
                if let Some(key) = removals
                    .iter()
                    .find(|key| !table.metadata().properties().contains_key(*key))
                {
                    return Err(invalid!("{name} has no property {key}"));
                }
                vec![TableUpdate::RemoveProperties { removals }]
            }
        };
        if updates.is_empty() {
            return Ok(table);
        }
        let altered = self.update_table(name, updates, false).await?;
        if altered.metadata.current_schema_id() != table.metadata.current_schema_id() {
            self.drop_unreadable_manifests(&altered).await?;
        }
        Ok(altered)
    }

    /// DuckDB aborts on a manifest whose spec has lost a column, even if it lists only removed files.
    /// Any new snapshot leaves such a manifest out, so this makes sure of one.
    async fn drop_unreadable_manifests(&self, table: &Table) -> Result<()> {
        let version = table.current();
        let mut specs = table.metadata.partition_specs_iter();
        if table.pending.contains_key(MAIN) || specs.all(|spec| table.has_sources(spec.spec_id())) {
            return Ok(());
        }
        let manifests = table.manifests(version.snapshot()).await?;
        if (manifests.iter()).all(|one| table.has_sources(one.partition_spec_id)) {
            return Ok(());
        }
        let changes = FileChanges::empty_snapshot();
        self.change_files(&version, changes, Isolation::Serializable)
            .await
    }
}
