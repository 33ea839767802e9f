use std::collections::HashMap;

use futures::FutureExt;
use futures::future::BoxFuture;
use inlay_iceberg::{Access, Address};

use crate::Result;
use crate::error::Lift;

/// A catalog of Iceberg tables, and the place where new ones go. Clones share connections and caches.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// use inlay_datafusion::Warehouse;
///
/// let defaults = [("write.parquet.compression-codec".to_owned(), "snappy".to_owned())];
/// let warehouse = Warehouse::open(&folder.path().to_string_lossy())
///     .await?
///     .with_table_defaults(defaults.into());
///
/// // Before the program ends, in case it has cancelled a statement:
/// warehouse.settle().await;
/// assert!(!warehouse.is_committing());
/// # Ok(())
/// # }
/// ```
#[derive(Debug, Clone)]
pub struct Warehouse(pub(crate) inlay_iceberg::Warehouse);

impl Warehouse {
    /// Opens the warehouse in a folder, with its catalog in `catalog.db`. Both are made if missing.
    pub async fn open(folder: &str) -> Result<Self> {
        Self::builder().location(folder).open().await
    }

    /// Starts to describe a warehouse in an object store, or one with a shared catalog.
    ///
    /// The location may be a URL such as `s3://lake/warehouse`, and the catalog one such as
    /// `postgres://inlay@db/catalog`.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let folder = folder.path().display();
    /// let warehouse = inlay_datafusion::Warehouse::builder()
    ///     .location(format!("{folder}/tables"))
    ///     .catalog(format!("sqlite:{folder}/shared.db"))
    ///     .catalog_name("lake")
    ///     .property("s3.region", "eu-west-1")
    ///     .open()
    ///     .await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn builder() -> WarehouseBuilder {
        WarehouseBuilder::default()
    }

    /// Sets properties that each new table gets, unless its definition has its own.
    pub fn with_table_defaults(self, properties: HashMap<String, String>) -> Self {
        Self(self.0.with_table_defaults(properties))
    }

    /// Waits for the commits and clean-ups that cancelled statements left running.
    pub async fn settle(&self) {
        self.0.settle().await;
    }

    /// Whether a commit has started that can no longer be cancelled. Await its statement to learn the outcome.
    pub fn is_committing(&self) -> bool {
        self.0.is_committing()
    }
}

/// Where a [`Warehouse`] is. Its `Debug` form shows no secret.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct WarehouseBuilder {
    address: Address,
    must_exist: bool,
    is_read_only: bool,
}

impl WarehouseBuilder {
    /// The folder, or the `s3://`, `gs://` or `abfss://` URL, under which new tables go.
    ///
    /// Without one, a REST catalog chooses. It takes a bare name for that of one of its warehouses.
    pub fn location(mut self, location: impl Into<String>) -> Self {
        self.address.location = Some(location.into());
        self
    }

    /// A `sqlite:`, `postgres://`, `glue:` or Iceberg REST `http(s)://` URI, in place of the folder's `catalog.db`.
    pub fn catalog(mut self, uri: impl Into<String>) -> Self {
        self.address.catalog = Some(uri.into());
        self
    }

    /// The catalog's name in SQL and in its database, in place of `inlay`.
    pub fn catalog_name(mut self, name: impl Into<String>) -> Self {
        self.address.name = Some(name.into());
        self
    }

    /// A setting of a store or of a REST catalog, such as `s3.endpoint` or `token`.
    pub fn property(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.address.properties.0.insert(key.into(), value.into());
        self
    }

    /// Whether a local folder or a SQL catalog that is missing is an error. By default it is made.
    pub fn must_exist(mut self, must_exist: bool) -> Self {
        self.must_exist = must_exist;
        self
    }

    /// Whether every change of the warehouse is refused. It must then exist, and no file of it is made or changed.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let folder = folder.path().to_string_lossy().into_owned();
    /// # use datafusion::prelude::SessionConfig;
    /// use inlay_datafusion::{Session, Warehouse};
    ///
    /// let reader = Warehouse::builder().location(&folder).read_only(true);
    /// assert!(reader.clone().open().await.is_err());
    ///
    /// Warehouse::open(&folder).await?;
    /// let session = Session::new(reader.open().await?, SessionConfig::new())?;
    /// assert!(session.sql("SHOW TABLES").await.is_ok());
    /// assert!(session.sql("CREATE TABLE stock (sku STRING)").await.is_err());
    /// # Ok(())
    /// # }
    /// ```
    pub fn read_only(mut self, is_read_only: bool) -> Self {
        self.is_read_only = is_read_only;
        self
    }

    /// Connects to the catalog. An unknown property is an error.
    pub async fn open(mut self) -> Result<Warehouse> {
        self.address.access = match (self.is_read_only, self.must_exist) {
            (true, _) => Access::ReadOnly,
            (false, true) => Access::Existing,
            (false, false) => Access::Create,
        };
        connect(self.address).await.map(Warehouse)
    }
}

/// The future is boxed because it nests so deeply that its callers would reach the compiler's recursion limit.
pub(crate) fn connect(address: Address) -> BoxFuture<'static, Result<inlay_iceberg::Warehouse>> {
    async { inlay_iceberg::Warehouse::at(address).await.lift() }.boxed()
}

/// For a warehouse with a catalog or a storage of your own. `inlay-iceberg` is not kept stable.
impl From<inlay_iceberg::Warehouse> for Warehouse {
    fn from(warehouse: inlay_iceberg::Warehouse) -> Self {
        Self(warehouse)
    }
}
