//! Opens a catalog that must be there already.

use super::{Database, SqlCatalog};
use crate::Result;
use crate::error::invalid;
use crate::task::apart;

impl Database {
    /// The same database, where SQLite does not make its file, and with `is_read_only` does not write to it.
    pub(crate) fn existing(self, is_read_only: bool) -> Self {
        if let Self::Sqlite(pool) = &self {
            let options = (*pool.connect_options()).clone().create_if_missing(false);
            pool.set_connect_options(options.read_only(is_read_only));
        }
        self
    }
}

impl SqlCatalog {
    /// Opens the catalog called `name`, and writes nothing. It is an error if the database has no such catalog.
    pub(crate) async fn open_existing(database: Database, name: &str) -> Result<Self> {
        let name = name.to_owned();
        apart(async move {
            let columns = match database {
                Database::Sqlite(_) => "SELECT name FROM pragma_table_info('iceberg_tables')",
                Database::Postgres(_) => {
                    "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass('iceberg_tables')"
                }
            };
            let columns = database.rows(columns, &[]).await?;
            if columns.is_empty() {
                return Err(invalid!("the database holds no Iceberg catalog"));
            }
            let names = "SELECT catalog_name FROM iceberg_namespace_properties
                UNION SELECT catalog_name FROM iceberg_tables ORDER BY 1";
            let names = database.rows(names, &[]).await?;
            let names = Vec::from_iter(names.into_iter().flatten().flatten());
            match names.contains(&name) {
                true => Ok(Self {
                    name,
                    database,
                    has_kinds: columns.contains(&vec![Some("iceberg_type".into())]),
                }),
                false if names.is_empty() => Err(invalid!("the database has no catalog named {name}")),
                false => Err(invalid!("the database has no catalog named {name}, only {}", names.join(", "))),
            }
        })
        .await
    }
}
