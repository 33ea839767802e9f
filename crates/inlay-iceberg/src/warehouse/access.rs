//! What may be made and changed of a warehouse.
//!
//! Writers ask before they begin. The wrappers here stand behind that, so that no path which forgets to ask
//! can change a read-only warehouse.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use iceberg::spec::TableMetadata;

use super::Warehouse;
use crate::catalog::{
    Abilities, Catalog, CatalogChange, CatalogState, Database, Name, Pointer, SqlCatalog,
};
use crate::error::invalid;
use crate::storage::{NewFile, Storage, StoredFile, local_path, location};
use crate::{Error, Result};

const REFUSAL: &str = "the warehouse is open read-only";

/// What opening a warehouse may do, and what may be done with it then. Each allows less than the one before.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    /// Its folder and its catalog are made if they are missing.
    #[default]
    Create,
    /// They must exist.
    Existing,
    /// They must exist, and nothing is changed.
    ReadOnly,
}

impl Access {
    pub(super) fn check_folder(self, folder: &str) -> Result<()> {
        let is_url = folder.starts_with("file:") || folder.contains("://");
        let path = if is_url { local_path(folder)? } else { folder };
        match self.misses(Path::new(path)) {
            true => Err(invalid!(
                "there is no warehouse {folder}: the folder does not exist"
            )),
            false => Ok(()),
        }
    }

    pub(super) async fn open_sqlite(self, file: &Path, name: &str) -> Result<SqlCatalog> {
        if self.misses(file) {
            return Err(invalid!(
                "there is no warehouse here: the catalog {} does not exist",
                file.display()
            ));
        }
        self.open(Database::sqlite(file), name).await
    }

    pub(super) async fn open(self, database: Database, name: &str) -> Result<SqlCatalog> {
        match self {
            Self::Create => SqlCatalog::open(database, name).await,
            Self::Existing => {
                let database = database.existing(false);
                SqlCatalog::open_existing(database.clone(), name).await?;
                SqlCatalog::open(database, name).await
            }
            Self::ReadOnly => SqlCatalog::open_existing(database.existing(true), name).await,
        }
    }

    /// Any other trouble with the path is left for its use to tell.
    fn misses(self, path: &Path) -> bool {
        self != Self::Create && matches!(path.try_exists(), Ok(false))
    }
}

impl Warehouse {
    pub(super) fn made_read_only(self) -> Self {
        self.io.refuse_changes(Some(REFUSAL.into()));
        let wrapped = self.wrap_catalog(|catalog| Arc::new(ReadOnly(catalog)));
        Self {
            is_read_only: true,
            ..wrapped.wrap_storage(|storage| Arc::new(ReadOnly(storage)))
        }
    }

    /// Whether it was opened so that nothing can be changed.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Fails if it is read-only, and this path or URL is in its folder.
    pub fn check_export_to(&self, place: &str) -> Result<()> {
        let Some(root) = self.root.as_ref().filter(|_| self.is_read_only) else {
            return Ok(());
        };
        let own = location::normal(&location::absolute(place)?);
        match location::is_within(&own, &location::normal(root)) {
            true => Err(invalid!(
                "{REFUSAL}, so COPY cannot write to {place}, which is in its folder"
            )),
            false => Ok(()),
        }
    }
}

#[derive(Debug)]
struct ReadOnly<T: ?Sized>(Arc<T>);

fn refused<T>() -> Result<T> {
    Err(Error::Invalid(REFUSAL.into()))
}

#[async_trait]
impl Catalog for ReadOnly<dyn Catalog> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn abilities(&self) -> Abilities {
        self.0.abilities()
    }

    async fn state(&self) -> Result<Arc<dyn CatalogState>> {
        self.0.state().await
    }

    async fn glance(&self) -> Result<Arc<dyn CatalogState>> {
        self.0.glance().await
    }

    async fn pointers_of_others(&self) -> Result<Vec<(Name, Pointer)>> {
        self.0.pointers_of_others().await
    }

    async fn stage(&self, _: &Name, _: &TableMetadata) -> Result<Option<Bytes>> {
        refused()
    }

    async fn commit(&self, _: &CatalogChange) -> Result<()> {
        refused()
    }
}

#[async_trait]
impl Storage for ReadOnly<dyn Storage> {
    async fn read(&self, location: &str) -> Result<Bytes> {
        self.0.read(location).await
    }

    async fn read_ranges(&self, location: &str, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.0.read_ranges(location, ranges).await
    }

    async fn list(&self, location: &str) -> Result<Vec<StoredFile>> {
        self.0.list(location).await
    }

    async fn create(&self, _: &str, _: Option<&str>) -> Result<Box<dyn NewFile>> {
        refused()
    }

    async fn delete(&self, _: &str) -> Result<()> {
        refused()
    }
}
