//! Creating, altering, renaming and dropping namespaces, tables and views.

use std::collections::HashMap;

use iceberg::TableUpdate;
use iceberg::spec::{SortOrder, TableMetadataBuilder};
use uuid::Uuid;

use super::{Object, StagedTable, Transaction, append_only};
use crate::catalog::{Kind, Name, Provenance};
use crate::error::invalid;
use crate::table::metadata::{self, Parsed};
use crate::table::updates::with_any_spec;
use crate::table::{Resolved, check_columns};
use crate::{Error, FileChange, FileChanges, Result, Table, TableDefinition, View, ViewDefinition};

impl Transaction {
    /// Makes a namespace.
    pub fn create_namespace(&self, namespace: &str) -> Result<()> {
        if namespace.is_empty() {
            return Err(invalid!("a schema needs a name"));
        }
        if self.has_namespace(namespace)? {
            return Err(invalid!("the schema {namespace} already exists"));
        }
        self.changes()?
            .namespaces
            .insert(namespace.to_owned(), true);
        Ok(())
    }

    /// Removes an empty namespace.
    pub fn drop_namespace(&self, namespace: &str) -> Result<()> {
        self.check_namespace(namespace)?;
        if let Some((name, kind)) = self.list(namespace)?.first_key_value() {
            return Err(invalid!(
                "the schema {namespace} still holds the {kind} {name}"
            ));
        }
        self.changes()?
            .namespaces
            .insert(namespace.to_owned(), false);
        Ok(())
    }

    /// Makes an empty table.
    pub async fn create_table(&self, name: &Name, definition: TableDefinition) -> Result<Table> {
        self.check_free(name)?;
        let table = self.new_table(name.clone(), definition).await?;
        table.warn_of_ignored_properties();
        self.put_table(StagedTable::new(table, None))
    }

    async fn new_table(&self, name: Name, definition: TableDefinition) -> Result<Table> {
        let (warehouse, id) = (self.warehouse(), Uuid::now_v7());
        let Resolved {
            schema,
            spec,
            properties,
            format,
        } = definition.resolve(&warehouse.table_defaults, None)?;
        let (order, folder) = (SortOrder::unsorted_order(), self.folder_for(&name, id)?);
        let own = with_any_spec(&spec, |spec| {
            let builder =
                TableMetadataBuilder::new(schema, spec, order, folder, format, properties)?;
            Ok(builder.assign_uuid(id).build()?.metadata)
        })?;
        metadata::check_depth(&name, &serde_json::json!(own))?;
        let (metadata, must_stay_empty) = match warehouse.catalog.stage(&name, &own).await {
            Ok(Some(staged)) => (metadata::parse(&name.to_string(), &staged)?, false),
            Ok(None) => (Parsed::new(own), false),
            Err(Error::Unsupported(_)) => (Parsed::new(own), true),
            Err(other) => return Err(other),
        };
        Ok(Table {
            must_stay_empty,
            ..metadata.into_table(name, &warehouse.io)
        })
    }

    /// Names a table that has its metadata file already.
    pub(crate) fn add_table(&self, table: Table) -> Result<Table> {
        self.check_free(&table.name)?;
        let origin = table.loaded_from.clone().map(Provenance::File);
        self.put_table(StagedTable::new(table, origin))
    }

    /// Empties a table and gives it a new definition. Its history stays, and so does each index
    /// whose columns do.
    pub async fn replace_table(&self, name: &Name, definition: TableDefinition) -> Result<Table> {
        let old = self.table(name).await?;
        if old.settings()?.append_only {
            return Err(append_only(name));
        }
        let mut changes = FileChanges::default();
        let listing = old.current().files_of_any_format(None).await?;
        listing.check_distinct()?;
        for file in listing.files {
            // A file whose deletes cannot be read must not keep its table from being replaced.
            changes.rows.deleted += old.live_rows(&file).await.unwrap_or(file.rows());
            changes.push(FileChange::Dropped(file));
        }
        self.forget_sequences(&old.current()).await?;
        self.forget_loads(&old.current()).await?;
        self.change_files(&old.current(), changes, crate::Isolation::Serializable)
            .await?;
        let updates = definition.replace(&self.0.warehouse.table_defaults, &old)?;
        let new = self.update_table(name, updates, true).await?;
        let lost = new.indexes().into_iter().filter(|index| !index.fits(&new));
        self.update_table(name, lost.map(|index| index.removal()).collect(), true)
            .await
    }

    /// Stages updates of a table's metadata. If `exclusive`, no other commit may come between.
    pub(crate) async fn update_table(
        &self,
        name: &Name,
        updates: Vec<TableUpdate>,
        exclusive: bool,
    ) -> Result<Table> {
        let mut staged = self.staged_table(name).await?;
        staged.table.check_writable()?;
        let format = staged.table.metadata.format_version();
        staged.table = staged.table.updated(&updates)?;
        let is_upgrade = staged.table.metadata.format_version() > format;
        if is_upgrade {
            let metadata = &staged.table.metadata;
            check_columns(metadata.current_schema(), metadata.format_version())?;
        }
        // They are position delete files, which format 3 takes no more of.
        let mut changes = staged.changes.values().flat_map(|changes| changes.files());
        if is_upgrade && changes.any(|change| matches!(change, FileChange::Masked { .. })) {
            return Err(invalid!(
                "this transaction has deferred changes of {name}; commit them before the upgrade"
            ));
        }
        staged.table.warn_of_ignored_properties();
        staged.updates.extend(updates);
        staged.exclusive |= exclusive;
        self.put_table(staged)
    }

    fn put_table(&self, staged: StagedTable) -> Result<Table> {
        let table = staged.table.clone();
        self.put(&table.name, Some(Object::Table(Box::new(staged))))?;
        Ok(table)
    }

    /// Makes a view, or with `replace` gives an old one a new version.
    pub async fn create_view(
        &self,
        name: &Name,
        definition: ViewDefinition,
        replace: bool,
    ) -> Result<()> {
        let (old, origin) = match self.kind(name)? {
            Some(_) if replace => match self.object(name, Kind::View).await? {
                Object::View(view, origin) => (Some(view), origin),
                Object::Table(_) => {
                    return Err(invalid!("{name} is a table, not a view"));
                }
            },
            _ => self.check_free(name).map(|()| (None, None))?,
        };
        let is_for_service = self.0.warehouse.abilities().is_service;
        let folder_for = |id| self.folder_for(name, id);
        let view = View::define(name, definition, old.as_ref(), is_for_service, folder_for)?;
        self.put(name, Some(Object::View(view, origin)))
    }

    /// Sets some properties of a view, and removes others.
    pub async fn change_view_properties(
        &self,
        name: &Name,
        set: HashMap<String, String>,
        removed: &[String],
    ) -> Result<()> {
        let Object::View(view, origin) = self.object(name, Kind::View).await? else {
            return Err(invalid!("{name} is a table, not a view"));
        };
        self.put(
            name,
            Some(Object::View(view.with_properties(set, removed)?, origin)),
        )
    }

    /// Removes a table or a view from the catalog. Its files stay.
    pub async fn drop(&self, name: &Name, kind: Kind) -> Result<()> {
        match self.kind(name)? {
            Some(found) if found == kind => {
                if kind == Kind::Table && self.warehouse().abilities().owns_files {
                    let warning = format!("this catalog deletes the files of {name} with it");
                    self.warehouse().warnings().warn(warning);
                }
                self.drop_sequence_table(name, false).await?;
                self.pin(name).await.and_then(|_| self.put(name, None))
            }
            Some(found) => Err(invalid!("{name} is a {found}, not a {kind}")),
            None => Err(invalid!("there is no {kind} {name}")),
        }
    }

    /// Drops a table, and has the commit delete its files.
    pub async fn purge(&self, name: &Name) -> Result<()> {
        let staged = self.staged_table(name).await?;
        staged.table.for_clean_up()?;
        if staged.table.settings()?.append_only {
            return Err(append_only(name));
        }
        self.drop_sequence_table(name, true).await?;
        self.changes()?
            .purged
            .extend(staged.origin.map(|_| staged.base));
        self.put(name, None)
    }

    /// Gives a table or a view another name.
    pub async fn rename(&self, from: &Name, to: &Name) -> Result<()> {
        self.move_object(from, to).await?;
        self.rename_sequence_table(to).await
    }

    pub(super) async fn move_object(&self, from: &Name, to: &Name) -> Result<()> {
        let object = self.object(from, Kind::Table).await?;
        self.check_free(to)?;
        self.put(from, None)?;
        self.put(to, Some(object))
    }

    /// Gives each of two tables the other's name.
    pub async fn swap(&self, a: &Name, b: &Name) -> Result<()> {
        if a == b {
            return Err(invalid!("{a} cannot be swapped with itself"));
        }
        let (first, second) = (self.staged_table(a).await?, self.staged_table(b).await?);
        self.put(b, Some(Object::Table(Box::new(first))))?;
        self.put(a, Some(Object::Table(Box::new(second))))?;
        self.rename_sequence_table(a).await?;
        self.rename_sequence_table(b).await
    }

    fn put(&self, name: &Name, mut object: Option<Object>) -> Result<()> {
        if let Some(Object::Table(staged)) = &mut object {
            staged.table.name = name.clone();
        }
        self.changes()?.objects.insert(name.clone(), object);
        Ok(())
    }

    fn check_namespace(&self, namespace: &str) -> Result<()> {
        if !self.has_namespace(namespace)? {
            return Err(invalid!("there is no schema {namespace}"));
        }
        Ok(())
    }

    fn check_free(&self, name: &Name) -> Result<()> {
        self.check_namespace(&name.namespace)?;
        match self.kind(name)? {
            Some(kind) => Err(invalid!("the {kind} {name} already exists")),
            None if name.name.is_empty() => Err(invalid!("a table or a view needs a name")),
            None => Ok(()),
        }
    }
}
