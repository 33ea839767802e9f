use std::collections::HashMap;

use crate::Result;
use crate::error::Lift;

/// A folder of Iceberg tables with their catalog. Clones share connections and caches.
#[derive(Debug, Clone)]
pub struct Warehouse(pub(crate) inlay_iceberg::Warehouse);

impl Warehouse {
    /// Opens the warehouse in a folder, with its catalog in `catalog.db`. Both are made if missing.
    pub async fn open(folder: &str) -> Result<Self> {
        inlay_iceberg::Warehouse::open(folder)
            .await
            .lift()
            .map(Self)
    }

    /// Sets properties that each new table gets, unless its definition has its own.
    pub fn with_table_defaults(self, properties: HashMap<String, String>) -> Self {
        Self(self.0.with_table_defaults(properties))
    }

    /// Waits for the commits and clean-ups that cancelled statements left running.
    pub async fn settle(&self) {
        self.0.settle().await;
    }
}

/// For a warehouse with a catalog or a storage of your own. `inlay-iceberg` is not kept stable.
impl From<inlay_iceberg::Warehouse> for Warehouse {
    fn from(warehouse: inlay_iceberg::Warehouse) -> Self {
        Self(warehouse)
    }
}
