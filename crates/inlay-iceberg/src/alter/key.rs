//! Primary keys, which Iceberg calls identifier fields, and other columns that become NOT NULL.

use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{NestedField, Schema};

use crate::error::invalid;
use crate::table::{LAST_ADDED, keyed};
use crate::{Error, LiveFile, Result, Selector, Table, Transaction, Version};

impl Transaction {
    /// The updates that make these columns the key. One that takes NULL becomes NOT NULL, if no branch has a NULL in it.
    pub(super) async fn key_updates(&self, table: &Table, ids: &[i32]) -> Result<Vec<TableUpdate>> {
        let old = table.metadata().current_schema();
        let mut fields = old.as_struct().fields().to_vec();
        let schema = keyed(&mut fields, ids)?;
        let columns = old.as_struct().fields().iter();
        for column in columns.filter(|column| !column.required && ids.contains(&column.id)) {
            self.check_filled(table, column, "be in the key").await?;
        }
        Ok(current(schema))
    }

    pub(super) async fn not_null_updates(
        &self,
        table: &Table,
        id: i32,
    ) -> Result<Vec<TableUpdate>> {
        let old = table.metadata().current_schema();
        let mut fields = old.as_struct().fields().to_vec();
        let column = fields
            .iter_mut()
            .find(|column| column.id == id && column.field_type.is_primitive());
        match column {
            None => {
                return Err(Error::Unsupported(
                    "SET NOT NULL on a nested column or a field of one".into(),
                ));
            }
            Some(column) if column.required => return Ok(Vec::new()),
            Some(column) => {
                self.check_filled(table, column, "become NOT NULL").await?;
                Arc::make_mut(column).required = true;
            }
        }
        let schema = Schema::builder()
            .with_fields(fields)
            .with_identifier_field_ids(old.identifier_field_ids());
        Ok(current(schema.build()?))
    }

    async fn check_filled(&self, table: &Table, column: &NestedField, wish: &str) -> Result<()> {
        let branches = table.refs.iter().filter(|(_, at)| at.is_branch());
        let mut versions = vec![table.current()];
        for (branch, _) in branches.filter(|(name, _)| *name != crate::MAIN) {
            versions.push(table.at(&Selector::Ref(branch.clone()))?);
        }
        for version in &versions {
            self.record_read(version, None);
            if may_have_null(version, column).await? {
                return Err(invalid!(
                    "{} cannot {wish}, since the statistics of its files do not rule out a NULL on \
                     '{}'; delete any such rows, and run OPTIMIZE",
                    column.name,
                    version.reference().unwrap_or_default()
                ));
            }
        }
        Ok(())
    }
}

fn current(schema: Schema) -> Vec<TableUpdate> {
    let schema_id = LAST_ADDED;
    vec![
        TableUpdate::AddSchema { schema },
        TableUpdate::SetCurrentSchema { schema_id },
    ]
}

/// A branch is read with the current columns. So it cannot go to a snapshot with a NULL in one that has become NOT NULL.
pub(super) async fn check_fits(table: &Table, snapshot_id: i64) -> Result<()> {
    let version = table.at(&Selector::Snapshot(snapshot_id))?;
    for column in table.metadata().current_schema().as_struct().fields() {
        let was = version.schema().field_by_id(column.id);
        let was_filled = was.map_or(column.initial_default.is_some(), |was| was.required);
        if column.required && !was_filled && may_have_null(&version, column).await? {
            return Err(invalid!(
                "snapshot {snapshot_id} of {} may have a NULL in {1}, which is NOT NULL now; \
                 first take it out of any key, and run ALTER COLUMN {1} DROP NOT NULL",
                table.name(),
                column.name
            ));
        }
    }
    Ok(())
}

async fn may_have_null(version: &Version, column: &NestedField) -> Result<bool> {
    let may_have = |file: &Arc<LiveFile>| file.data.null_value_counts().get(&column.id) != Some(&0);
    Ok((version.files_of_any_format(None).await?.files.iter()).any(may_have))
}
