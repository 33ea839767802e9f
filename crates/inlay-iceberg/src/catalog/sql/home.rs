//! The record of the folder in which a SQLite catalog belongs. Other engines ignore its table.

use super::SqlCatalog;
use super::database::Transaction;
use crate::task::apart;
use crate::{Error, Result};

const CREATE: &str = "CREATE TABLE IF NOT EXISTS inlay_homes (
    catalog_name VARCHAR(255) NOT NULL PRIMARY KEY,
    version VARCHAR(10) NOT NULL,
    folder VARCHAR(4096) NOT NULL)";

const VERSION: &str = "1";

impl SqlCatalog {
    /// The folder on record, if there is one.
    pub(crate) async fn home(&self) -> Result<Option<String>> {
        let Self { name, database, .. } = self.clone();
        apart(async move {
            let exists = "SELECT name FROM sqlite_master WHERE name = 'inlay_homes'";
            if database.rows(exists, &[]).await?.is_empty() {
                return Ok(None);
            }
            let find = "SELECT version, folder FROM inlay_homes WHERE catalog_name = $1";
            match database.rows(find, &[&name]).await?.pop().as_deref() {
                None => Ok(None),
                Some([Some(version), folder]) if version == VERSION => Ok(folder.clone()),
                Some(_) => Err(Error::Unsupported(
                    "the catalog of a later version of Inlay".into(),
                )),
            }
        })
        .await
    }

    pub(super) async fn set_home(&self, db: &mut Transaction, folder: &str) -> Result<()> {
        db.rows(CREATE, &[]).await?;
        let set = "INSERT OR REPLACE INTO inlay_homes VALUES ($1, $2, $3)";
        db.rows(set, &[&self.name, VERSION, folder]).await?;
        Ok(())
    }
}
