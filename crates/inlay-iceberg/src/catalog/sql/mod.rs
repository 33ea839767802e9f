//! A catalog in a [`database`], in the table layout of Java's JDBC catalog and PyIceberg's SQL catalog.

mod database;
mod existing;
mod fork;
mod glance;
mod home;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;

use self::database::Transaction;
use self::glance::Glance;
use super::{Catalog, CatalogChange, CatalogState, Kind, Name, Pointer, Swap};
use crate::error::invalid;
use crate::task::apart;
use crate::{Error, Result};

pub(crate) use self::database::Database;
pub use self::fork::CatalogPause;

/// The namespace that a new catalog starts with.
pub const DEFAULT_NAMESPACE: &str = "default";

const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))",
];

/// The layout's first version lacks this column. Its readers ignore it.
const ADD_KINDS: &str = "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)";

const ADD_NAMESPACE: &str =
    "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
    VALUES ($1, $2, 'exists', 'true') ON CONFLICT DO NOTHING";

/// One statement, so that it sees one moment.
macro_rules! read_all {
    ($kind:literal) => {
        concat!(
            "SELECT table_namespace, table_name, metadata_location, ", $kind,
            " FROM iceberg_tables WHERE catalog_name = $1 UNION ALL
            SELECT namespace, NULL, CASE WHEN property_key = 'location' THEN property_value END, NULL
            FROM iceberg_namespace_properties WHERE catalog_name = $1"
        )
    };
}

macro_rules! on_row {
    ($start:literal $(, $end:literal)?) => {
        concat!($start, " WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3 " $(, $end)?)
    };
}

#[derive(Debug, Clone)]
pub(crate) struct SqlCatalog {
    name: String,
    database: Database,
    /// Without them it has no views. A shared database is not ours to alter.
    has_kinds: bool,
}

/// The whole catalog.
#[derive(Debug, Default)]
struct Contents {
    /// By namespace and name.
    pointers: BTreeMap<String, BTreeMap<String, Pointer>>,
    /// Those of the namespaces that have one.
    locations: BTreeMap<String, String>,
}

impl SqlCatalog {
    /// Opens the catalog called `name`, and makes what is missing of it.
    pub(crate) async fn open(database: Database, name: &str) -> Result<Self> {
        let mut catalog = Self {
            name: name.to_owned(),
            database,
            has_kinds: true,
        };
        apart(async move { catalog.prepare().await.map(|()| catalog) }).await
    }

    async fn prepare(&mut self) -> Result<()> {
        let is_own = matches!(self.database, Database::Sqlite(_));
        let columns = match is_own {
            true => "SELECT name FROM pragma_table_info('iceberg_tables')",
            false => {
                "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass('iceberg_tables')"
            }
        };
        let has_kinds =
            |columns: &database::Rows| columns.contains(&vec![Some("iceberg_type".into())]);
        let found = self.database.rows(columns, &[]).await?;
        if found.is_empty() || is_own && !has_kinds(&found) {
            let mut transaction = self.database.begin(true).await?;
            for create in CREATE_TABLES {
                transaction.rows(create, &[]).await?;
            }
            if is_own && !has_kinds(&transaction.rows(columns, &[]).await?) {
                transaction.rows(ADD_KINDS, &[]).await?;
            }
            transaction
                .rows(ADD_NAMESPACE, &[&self.name, DEFAULT_NAMESPACE])
                .await?;
            return transaction.commit().await;
        }
        self.has_kinds = has_kinds(&found);
        let any = "SELECT 'x' WHERE EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = $1)
            OR EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1)";
        if self.database.rows(any, &[&self.name]).await?.is_empty() {
            self.database
                .rows(ADD_NAMESPACE, &[&self.name, DEFAULT_NAMESPACE])
                .await?;
        }
        Ok(())
    }

    async fn read(&self) -> Result<Contents> {
        let read = if self.has_kinds {
            read_all!("iceberg_type")
        } else {
            read_all!("CAST(NULL AS TEXT)")
        };
        let mut contents = Contents::default();
        for row in self.database.rows(read, &[&self.name]).await? {
            let Ok([Some(namespace), name, location, kind]) = <[_; 4]>::try_from(row) else {
                continue;
            };
            let kind = kind_of(kind);
            let pointers = contents.pointers.entry(namespace.clone()).or_default();
            match (name, location) {
                (Some(name), Some(file)) => drop(pointers.insert(name, Pointer::new(kind, file))),
                (None, Some(folder)) => drop(contents.locations.insert(namespace, folder)),
                (_, None) => {}
            }
        }
        Ok(contents)
    }

    async fn read_pointer(&self, name: &Name) -> Result<Option<Pointer>> {
        let read = match self.has_kinds {
            true => on_row!("SELECT metadata_location, iceberg_type FROM iceberg_tables"),
            false => on_row!("SELECT metadata_location, CAST(NULL AS TEXT) FROM iceberg_tables"),
        };
        let row = [&*self.name, &name.namespace, &name.name];
        let found = self.database.rows(read, &row).await?.pop();
        let [location, kind] = found
            .and_then(|row| row.try_into().ok())
            .unwrap_or_default();
        Ok(location.map(|file| Pointer::new(kind_of(kind), file)))
    }

    /// The part of the contents that tells whether a namespace exists, and where its folder is.
    async fn read_namespace(&self, namespace: &str) -> Result<Contents> {
        let read = "SELECT CASE WHEN property_key = 'location' THEN property_value END
            FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 UNION ALL
            SELECT NULL WHERE EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        let mut contents = Contents::default();
        for row in self.database.rows(read, &[&self.name, namespace]).await? {
            contents.pointers.entry(namespace.to_owned()).or_default();
            let folder = row.into_iter().flatten();
            (contents.locations).extend(folder.map(|folder| (namespace.to_owned(), folder)));
        }
        Ok(contents)
    }

    async fn write(&self, change: &CatalogChange) -> Result<()> {
        let only_moves = change.create_namespaces.is_empty()
            && change.drop_namespaces.is_empty()
            && change
                .swaps
                .values()
                .all(|swap| swap.from.is_some() && swap.to.is_some());
        let mut transaction = self.database.begin(!only_moves).await?;
        if let Err(error) = self.apply(&mut transaction, change).await {
            // A connection that is gone has rolled back too.
            let _ = transaction.rollback().await;
            return Err(error);
        }
        transaction.commit().await
    }

    async fn apply(&self, db: &mut Transaction, change: &CatalogChange) -> Result<()> {
        let conflict = |what: String| Err(Error::Conflict(format!("another writer {what}")));
        let holds = "SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 LIMIT 1";
        let exists = "SELECT 'x' WHERE
            EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2) OR
            EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        for namespace in &change.create_namespaces {
            if db.finds(exists, &[&self.name, namespace]).await? {
                return conflict(format!("created the schema {namespace}"));
            }
            db.rows(ADD_NAMESPACE, &[&self.name, namespace]).await?;
        }
        for (name, swap) in &change.swaps {
            if swap.from.is_none()
                && swap.to.is_some()
                && !db.finds(exists, &[&self.name, &name.namespace]).await?
            {
                return conflict(format!("dropped the schema {}", name.namespace));
            }
        }
        // All writers lock their rows in this one order.
        for (name, swap) in &change.swaps {
            if !self.swap(db, name, swap).await? {
                return conflict(format!("changed {name}"));
            }
        }
        for namespace in &change.drop_namespaces {
            if db.finds(holds, &[&self.name, namespace]).await? {
                return conflict(format!("created a table or view in the schema {namespace}"));
            }
            let remove = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
            db.rows(remove, &[&self.name, namespace]).await?;
        }
        for (namespace, folder) in &change.locations {
            let set = "UPDATE iceberg_namespace_properties SET property_value = $3
                WHERE catalog_name = $1 AND namespace = $2 AND property_key = 'location'";
            db.rows(set, &[&self.name, namespace, folder]).await?;
        }
        if let Some(home) = &change.home {
            self.set_home(db, home).await?;
        }
        Ok(())
    }

    /// Returns whether the pointer was as expected.
    async fn swap(&self, db: &mut Transaction, name: &Name, swap: &Swap) -> Result<bool> {
        let row = [&*self.name, &name.namespace, &name.name];
        let with = |value| [&row[..], &[value]].concat();
        let find = match db {
            Transaction::Sqlite(..) => on_row!("SELECT metadata_location FROM iceberg_tables"),
            _ if swap.to == swap.from => {
                on_row!("SELECT metadata_location FROM iceberg_tables", "FOR SHARE")
            }
            _ => on_row!("SELECT metadata_location FROM iceberg_tables", "FOR UPDATE"),
        };
        let found = db
            .rows(find, &row)
            .await?
            .pop()
            .map(|mut row| row.pop().flatten());
        if found.clone().flatten().as_ref() != swap.from.as_ref().map(|from| &from.location) {
            return Ok(false);
        }
        let to = match &swap.to {
            to if *to == swap.from => return Ok(true),
            None => {
                return Ok(db
                    .rows(on_row!("DELETE FROM iceberg_tables"), &row)
                    .await
                    .map(|_| true)?);
            }
            Some(to) => to,
        };
        // Another engine takes no lock of ours, and may have added the row by now.
        let put = match found {
            Some(_) => on_row!(
                "UPDATE iceberg_tables SET previous_metadata_location = metadata_location, metadata_location = $4",
                "RETURNING table_name"
            ),
            None => "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location)
                VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING table_name",
        };
        if !db.finds(put, &with(&to.location)).await? {
            return Ok(false);
        }
        if self.has_kinds && swap.from.as_ref().map(|from| from.kind) != Some(to.kind) {
            let kind = if to.kind == Kind::View {
                "VIEW"
            } else {
                "TABLE"
            };
            db.rows(
                on_row!("UPDATE iceberg_tables SET iceberg_type = $4"),
                &with(kind),
            )
            .await?;
        } else if !self.has_kinds && to.kind == Kind::View {
            return Err(invalid!(
                "this catalog has no views until its owner runs {ADD_KINDS}"
            ));
        }
        Ok(true)
    }
}

fn kind_of(iceberg_type: Option<String>) -> Kind {
    match iceberg_type.as_deref() {
        Some("VIEW") => Kind::View,
        _ => Kind::Table,
    }
}

#[async_trait]
impl Catalog for SqlCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    async fn state(&self) -> Result<Arc<dyn CatalogState>> {
        let catalog = self.clone();
        Ok(Arc::new(apart(async move { catalog.read().await }).await?))
    }

    async fn glance(&self) -> Result<Arc<dyn CatalogState>> {
        Ok(Arc::new(Glance::new(self.clone())))
    }

    async fn pointers_of_others(&self) -> Result<Vec<(Name, Pointer)>> {
        let read = "SELECT table_namespace, table_name, metadata_location FROM iceberg_tables WHERE catalog_name <> $1";
        let catalog = self.clone();
        let rows = apart(async move { Ok(catalog.database.rows(read, &[&catalog.name]).await?) });
        let entry = |row: Vec<Option<String>>| {
            let [namespace, name, file] = row.try_into().ok()?;
            let pointer = Pointer::new(Kind::Table, file?);
            Some((Name::new(namespace?, name?), pointer))
        };
        Ok(rows.await?.into_iter().filter_map(entry).collect())
    }

    async fn commit(&self, change: &CatalogChange) -> Result<()> {
        let (catalog, change) = (self.clone(), change.clone());
        apart(async move { catalog.write(&change).await }).await
    }
}

#[async_trait]
impl CatalogState for Contents {
    fn namespaces(&self, _: bool) -> Result<BTreeSet<String>> {
        Ok(self.pointers.keys().cloned().collect())
    }

    fn names(&self, namespace: &str) -> Result<BTreeMap<String, Kind>> {
        let pointers = self.pointers.get(namespace).into_iter().flatten();
        Ok(pointers
            .map(|(name, pointer)| (name.clone(), pointer.kind))
            .collect())
    }

    fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(self.pointers.contains_key(namespace))
    }

    fn kind(&self, name: &Name) -> Result<Option<Kind>> {
        Ok(self.find(name).map(|pointer| pointer.kind))
    }

    fn location(&self, namespace: &str) -> Option<String> {
        self.locations
            .get(namespace)
            .filter(|folder| !folder.is_empty())
            .cloned()
    }

    async fn pointer(&self, name: &Name) -> Result<Option<Pointer>> {
        Ok(self.find(name).cloned())
    }
}

impl Contents {
    fn find(&self, name: &Name) -> Option<&Pointer> {
        self.pointers.get(&name.namespace)?.get(&name.name)
    }
}
