//! The record of the path at which a SQLite catalog's file belongs. Other engines ignore its table.

use super::SqlCatalog;
use super::database::Transaction;
use crate::task::apart;
use crate::{Error, Result};

const CREATE: &str = "CREATE TABLE IF NOT EXISTS inlay_homes (
    catalog_name VARCHAR(255) NOT NULL PRIMARY KEY,
    version VARCHAR(10) NOT NULL,
    path VARCHAR(4096) NOT NULL)";

const VERSION: &str = "1";

impl SqlCatalog {
    /// The path on record, if there is one.
    pub(crate) async fn home(&self) -> Result<Option<String>> {
        let Self { name, database, .. } = self.clone();
        apart(async move {
            let exists = "SELECT name FROM sqlite_master WHERE name = 'inlay_homes'";
            if database.rows(exists, &[]).await?.is_empty() {
                return Ok(None);
            }
            let find = "SELECT version, path FROM inlay_homes WHERE catalog_name = $1";
            match database.rows(find, &[&name]).await?.pop().as_deref() {
                None => Ok(None),
                Some([Some(version), path]) if version == VERSION => Ok(path.clone()),
                Some(_) => Err(Error::Unsupported(
                    "the catalog of a later version of Inlay".into(),
                )),
            }
        })
        .await
    }

    pub(super) async fn set_home(&self, db: &mut Transaction, path: &str) -> Result<()> {
        db.rows(CREATE, &[]).await?;
        let set = "INSERT OR REPLACE INTO inlay_homes VALUES ($1, $2, $3)";
        db.rows(set, &[&self.name, VERSION, path]).await?;
        Ok(())
    }
}
