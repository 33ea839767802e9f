//! A catalog in SQLite, in the table layout of Java's JDBC catalog and PyIceberg's SQL catalog.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{SqliteConnection, SqlitePool, query, query_as, query_scalar};

use super::{Catalog, CatalogChange, CatalogState, Kind, Name, Pointer, Swap};
use crate::{Error, Result};

/// The namespace that a new catalog starts with.
pub const DEFAULT_NAMESPACE: &str = "default";

const CREATE_TABLES: &str = "
    CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name));
    CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000),
        PRIMARY KEY (catalog_name, namespace, property_key))";

const HAS_KINDS: &str =
    "SELECT EXISTS (SELECT 1 FROM pragma_table_info('iceberg_tables') WHERE name = 'iceberg_type')";

/// One statement, so that it sees one moment.
const READ_ALL: &str = "
    SELECT table_namespace, table_name, metadata_location, iceberg_type
    FROM iceberg_tables WHERE catalog_name = $1
    UNION ALL
    SELECT namespace, NULL, NULL, NULL FROM iceberg_namespace_properties WHERE catalog_name = $1";

/// The embedded catalog.
#[derive(Debug)]
pub struct SqliteCatalog {
    name: String,
    pool: SqlitePool,
}

impl SqliteCatalog {
    /// Opens the catalog called `name` in a database file, and makes the file if it is missing.
    pub async fn open(file: &Path, name: &str) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .busy_timeout(Duration::from_secs(30))
            // Removing the journal is what commits, and only this level syncs that removal.
            .synchronous(SqliteSynchronous::Extra);
        let pool = SqlitePoolOptions::new()
            .max_connections(32)
            .test_before_acquire(false);
        let catalog = Self {
            name: name.to_owned(),
            pool: pool.connect_lazy_with(options),
        };
        let prepared = catalog.prepare().await;
        prepared.map_err(|cause| Error::file(&file.to_string_lossy(), cause))?;
        Ok(catalog)
    }

    async fn prepare(&self) -> sqlx::Result<()> {
        if query_scalar(HAS_KINDS).fetch_one(&self.pool).await? {
            return Ok(());
        }
        let mut transaction = self.pool.begin_with("BEGIN IMMEDIATE").await?;
        sqlx::raw_sql(CREATE_TABLES)
            .execute(&mut *transaction)
            .await?;
        // The layout's first version lacks this column. Its readers ignore it.
        if !query_scalar::<_, bool>(HAS_KINDS)
            .fetch_one(&mut *transaction)
            .await?
        {
            let add = "ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)";
            query(add).execute(&mut *transaction).await?;
        }
        self.add_namespace(&mut transaction, DEFAULT_NAMESPACE)
            .await?;
        transaction.commit().await
    }

    async fn add_namespace(&self, db: &mut SqliteConnection, namespace: &str) -> sqlx::Result<()> {
        let add =
            "INSERT OR IGNORE INTO iceberg_namespace_properties VALUES ($1, $2, 'exists', 'true')";
        query(add)
            .bind(&self.name)
            .bind(namespace)
            .execute(db)
            .await
            .map(drop)
    }

    /// Whether a namespace is listed, and whether it holds anything. Either makes it exist.
    async fn find_namespace(
        &self,
        db: &mut SqliteConnection,
        namespace: &str,
    ) -> Result<(bool, bool)> {
        let find = "SELECT
            EXISTS (SELECT 1 FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2),
            EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        Ok(query_as(find)
            .bind(&self.name)
            .bind(namespace)
            .fetch_one(db)
            .await?)
    }

    async fn apply(&self, db: &mut SqliteConnection, change: &CatalogChange) -> Result<()> {
        let conflict = |what: String| Err(Error::Conflict(format!("another writer {what}")));
        for namespace in &change.create_namespaces {
            if self.find_namespace(db, namespace).await? != (false, false) {
                return conflict(format!("created the schema {namespace}"));
            }
            self.add_namespace(db, namespace).await?;
        }
        for (name, _) in change
            .swaps
            .iter()
            .filter(|(_, swap)| swap.from.is_none() && swap.to.is_some())
        {
            if self.find_namespace(db, &name.namespace).await? == (false, false) {
                return conflict(format!("dropped the schema {}", name.namespace));
            }
        }
        for (name, swap) in &change.swaps {
            if !self.swap(db, name, swap).await? {
                return conflict(format!("changed {name}"));
            }
        }
        for namespace in &change.drop_namespaces {
            if self.find_namespace(db, namespace).await?.1 {
                return conflict(format!("created a table or view in the schema {namespace}"));
            }
            let remove = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2";
            query(remove)
                .bind(&self.name)
                .bind(namespace)
                .execute(&mut *db)
                .await?;
        }
        Ok(())
    }

    /// Returns whether the pointer was as expected.
    async fn swap(&self, db: &mut SqliteConnection, name: &Name, swap: &Swap) -> Result<bool> {
        let find = "SELECT metadata_location FROM iceberg_tables
            WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
        let find = query_scalar(find)
            .bind(&self.name)
            .bind(&name.namespace)
            .bind(&name.name);
        let found: Option<String> = find.fetch_optional(&mut *db).await?.flatten();
        if found.as_ref() != swap.from.as_ref().map(|from| &from.location) {
            return Ok(false);
        }
        let on_row = |sql: &'static str| {
            query(sql)
                .bind(&self.name)
                .bind(&name.namespace)
                .bind(&name.name)
        };
        let write = match &swap.to {
            to if *to == swap.from => return Ok(true),
            None => on_row(
                "DELETE FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND table_name = $3",
            ),
            Some(to) => on_row(
                "INSERT OR REPLACE INTO iceberg_tables (catalog_name, table_namespace, table_name,
                    metadata_location, previous_metadata_location, iceberg_type)
                VALUES ($1, $2, $3, $4, $5, $6)",
            )
            .bind(&to.location)
            .bind(found)
            .bind(if to.kind == Kind::View {
                "VIEW"
            } else {
                "TABLE"
            }),
        };
        write.execute(db).await?;
        Ok(true)
    }
}

#[async_trait]
impl Catalog for SqliteCatalog {
    fn name(&self) -> &str {
        &self.name
    }

    async fn state(&self) -> Result<CatalogState> {
        type Row = (String, Option<String>, Option<String>, Option<String>);
        let rows: Vec<Row> = query_as(READ_ALL)
            .bind(&self.name)
            .fetch_all(&self.pool)
            .await?;
        let mut state = CatalogState::default();
        for (namespace, name, location, kind) in rows {
            if let (Some(name), Some(location)) = (name, location) {
                let kind = if kind.as_deref() == Some("VIEW") {
                    Kind::View
                } else {
                    Kind::Table
                };
                state
                    .pointers
                    .insert(Name::new(&namespace, name), Pointer { kind, location });
            }
            state.namespaces.insert(namespace);
        }
        Ok(state)
    }

    async fn commit(&self, change: &CatalogChange) -> Result<()> {
        let mut transaction = self.pool.begin_with("BEGIN IMMEDIATE").await?;
        if let Err(error) = self.apply(&mut transaction, change).await {
            transaction.rollback().await?;
            return Err(error);
        }
        transaction.commit().await.map_err(|cause| {
            const BUSY: &str = "5";
            match cause.as_database_error().and_then(|cause| cause.code()) {
                Some(code) if code == BUSY => cause.into(),
                _ => Error::Unknown(cause.to_string()),
            }
        })
    }
}

impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        Self::Catalog(cause.into())
    }
}
