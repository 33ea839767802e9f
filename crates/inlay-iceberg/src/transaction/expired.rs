//! Tells a file that an expiry took from under a transaction from one that the table has lost.

use std::sync::Arc;

use async_trait::async_trait;

use super::Transaction;
use crate::catalog::{Catalog, Kind, Name, Pointer};
use crate::warnings::Excuse;
use crate::{Error, Result, Table};

/// A table as it was loaded, and where to look what has become of it.
#[derive(Debug)]
struct Pinned {
    table: Table,
    catalog: Arc<dyn Catalog>,
}

impl Transaction {
    /// Loads a table. Once it is expired, it gives no warnings of files that are missing.
    pub(super) async fn load(&self, name: &Name, pointer: &Pointer) -> Result<Table> {
        let pinned = self.pinned(name, pointer).await?;
        let mut table = pinned.table.clone();
        table.io.warnings = table.io.warnings.excused_by(Arc::new(pinned));
        Ok(table)
    }

    async fn pinned(&self, name: &Name, pointer: &Pointer) -> Result<Pinned> {
        let warehouse = &self.0.warehouse;
        Ok(Pinned {
            table: Table::load(&warehouse.io, name.clone(), pointer).await?,
            catalog: warehouse.catalog.clone(),
        })
    }

    /// The conflict that explains a lost file, if another writer has expired or dropped what the transaction began at.
    pub async fn expiry_conflict(&self) -> Option<Error> {
        let used = self.staged().names_used.clone();
        for (name, pointer) in used.iter().filter(|(_, to)| to.kind == Kind::Table) {
            let theirs = match self.pinned(name, pointer).await {
                Ok(pinned) => pinned.fate().await.ok().flatten(),
                Err(error) if error.is_lost() && self.is_outdated().await.ok()? => Some(EXPIRED),
                Err(_) => None,
            };
            if let Some(theirs) = theirs {
                let what = format!("this transaction used {name}, but another writer {theirs}");
                return Some(Error::Conflict(what));
            }
        }
        None
    }
}

const EXPIRED: &str = "expired the snapshot that it began at";

impl Pinned {
    /// What another writer did that may have deleted files of the table's branches and tags.
    async fn fate(&self) -> Result<Option<&'static str>> {
        let (was, now) = (&self.table, self.catalog.state().await?);
        let pointer = now.pointer(&was.name).await?;
        let Some(pointer) = pointer.filter(|pointer| pointer.kind == Kind::Table) else {
            return Ok(Some("dropped or renamed it"));
        };
        let is = Table::load(&was.io, was.name.clone(), &pointer).await?;
        let mut heads = was.refs.values().map(|head| head.snapshot_id);
        Ok(match is.metadata.uuid() == was.metadata.uuid() {
            true => (heads.any(|id| is.metadata.snapshot_by_id(id).is_none())).then_some(EXPIRED),
            false => Some("put another table in its place"),
        })
    }
}

#[async_trait]
impl Excuse for Pinned {
    async fn holds(&self) -> bool {
        self.fate().await.is_ok_and(|fate| fate.is_some())
    }
}
