use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use crate::catalog::{Catalog, Name, SqliteCatalog};
use crate::storage::{Io, LocalStorage, Storage, prepare_folder};
use crate::{Result, Transaction};

/// A catalog, and the place where its new tables go. Clones share connections and caches.
#[derive(Debug, Clone)]
pub struct Warehouse {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) io: Io,
    root: String,
    pub(crate) table_defaults: Arc<HashMap<String, String>>,
}

impl Warehouse {
    /// Opens the warehouse in a folder, with its catalog in `catalog.db`. Both are made if missing.
    pub async fn open(folder: &str) -> Result<Self> {
        let folder = folder.to_owned();
        let (path, root) = tokio::task::spawn_blocking(move || prepare_folder(&folder)).await??;
        let catalog = Arc::new(SqliteCatalog::open(&path.join("catalog.db"), "inlay").await?);
        let io = Io::new(Arc::new(LocalStorage::default()));
        Ok(Self {
            catalog,
            io,
            root,
            table_defaults: Arc::default(),
        })
    }

    /// Sets properties that each new table gets, unless its definition has its own.
    pub fn with_table_defaults(self, properties: HashMap<String, String>) -> Self {
        Self {
            table_defaults: Arc::new(properties),
            ..self
        }
    }

    /// Puts something between the warehouse and its catalog, such as a recorder of calls.
    pub fn wrap_catalog(self, wrap: impl FnOnce(Arc<dyn Catalog>) -> Arc<dyn Catalog>) -> Self {
        Self {
            catalog: wrap(self.catalog),
            ..self
        }
    }

    /// Puts something between the warehouse and its storage. The caches start empty.
    pub fn wrap_storage(self, wrap: impl FnOnce(Arc<dyn Storage>) -> Arc<dyn Storage>) -> Self {
        Self {
            io: Io::new(wrap(self.io.storage().clone())),
            ..self
        }
    }

    /// The name of the catalog.
    pub fn name(&self) -> &str {
        self.catalog.name()
    }

    /// Whether both use the same connection to a catalog.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog)
    }

    /// Pins the catalog as it is now.
    pub async fn begin(&self) -> Result<Transaction> {
        Ok(Transaction::new(self.clone(), self.catalog.state().await?))
    }

    /// Waits for the commits and clean-ups that cancelled statements left running.
    pub async fn settle(&self) {
        self.io.settle().await;
    }

    /// The folder of a new table or view. The id keeps apart those that once had the same name.
    pub(crate) fn folder_for(&self, name: &Name, id: Uuid) -> String {
        let safe = |text: &str| -> String {
            let safe = |c: char| {
                if c.is_ascii_alphanumeric() || c == '-' {
                    c
                } else {
                    '_'
                }
            };
            text.chars().take(64).map(safe).collect()
        };
        format!(
            "{}/{}/{}-{id}",
            self.root.trim_end_matches('/'),
            safe(&name.namespace),
            safe(&name.name)
        )
    }
}
