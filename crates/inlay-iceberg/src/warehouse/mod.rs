//! Opens a catalog and the stores beside it.

mod access;
pub(crate) mod home;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use object_store::ObjectStore;
use uuid::Uuid;

pub use self::access::Access;
use self::home::{CATALOG_FILE, Displacement, open_sqlite};
use crate::catalog::{
    Abilities, Catalog, Database, GLUE_PROPERTIES, GlueCatalog, Name, REST_PROPERTIES, RestCatalog,
};
use crate::error::invalid;
use crate::storage::{Io, Storage, Stores, check_properties, location, prepare_folder};
use crate::task::Background;
use crate::{Error, Properties, Result, SnapshotProperties, Warnings};

/// A catalog, and the place where its new tables go. Clones share connections and caches.
#[derive(Debug, Clone)]
pub struct Warehouse {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) io: Io,
    pub(crate) commits: Background,
    stores: Arc<Stores>,
    pub(crate) root: Option<String>,
    is_read_only: bool,
    /// Present if it was opened in another folder than the one that its tables name.
    pub(crate) displacement: Option<Displacement>,
    pub(crate) table_defaults: Arc<HashMap<String, String>>,
    /// What its commits add to their snapshots' summaries.
    pub snapshot_properties: SnapshotProperties,
}

/// Where a warehouse is.
#[derive(Clone, Default)]
pub struct Address {
    /// The folder or the URL under which new tables go.
    pub location: Option<String>,
    /// A `sqlite:`, `postgres://`, `glue:` or `http(s)://` URI. By default it is `catalog.db` in the folder.
    pub catalog: Option<String>,
    /// The name of the catalog. By default it is `inlay`.
    pub name: Option<String>,
    /// Settings of the stores and of a REST catalog.
    pub properties: Properties,
    /// What may be made and changed.
    pub access: Access,
}

impl Warehouse {
    /// Opens the warehouse in a folder, with its catalog in `catalog.db`. Both are made if missing.
    pub async fn open(folder: &str) -> Result<Self> {
        Self::at(Address {
            location: Some(folder.to_owned()),
            ..Address::default()
        })
        .await
    }

    /// Opens any warehouse.
    pub async fn at(address: Address) -> Result<Self> {
        let Address {
            mut location,
            catalog,
            name,
            mut properties,
            access,
        } = address;
        let (name, stores) = (name.as_deref().unwrap_or("inlay"), Arc::<Stores>::default());
        // SQLAlchemy names its driver after a plus.
        let (scheme, rest) = catalog
            .as_deref()
            .map_or(("", ""), |uri| uri.split_once(':').unwrap_or(("none", "")));
        let scheme = scheme.split('+').next().unwrap_or_default().to_lowercase();
        let is_rest = ["http", "https"].contains(&scheme.as_str());
        let of_catalog: &[_] = match scheme.as_str() {
            _ if is_rest => &REST_PROPERTIES,
            "glue" => &GLUE_PROPERTIES,
            _ => &[],
        };
        check_properties(&properties, of_catalog)?;
        if let Some(named) = location
            .take_if(|text| is_rest && !text.starts_with(['/', '.']) && !text.contains(":/"))
        {
            properties.0.entry("warehouse".into()).or_insert(named);
        }
        stores.configure(properties.clone());
        let (folder, root) = match location {
            Some(url) if location::in_store(&url).is_some() => (None, Some(url)),
            Some(folder) => {
                access.check_folder(&folder)?;
                Some(tokio::task::spawn_blocking(move || prepare_folder(&folder)).await??).unzip()
            }
            None => (None, None),
        };
        let (io, mut displacement) = (Io::new(stores.clone()), None);
        let file = match (scheme.as_str(), &folder) {
            ("sqlite", _) => Some(sqlite_file(rest)?.to_owned()),
            ("", Some(folder)) if catalog.is_none() => Some(folder.join(CATALOG_FILE)),
            _ => None,
        };
        let catalog: Arc<dyn Catalog> = match (scheme.as_str(), file) {
            _ if is_rest => Arc::new(
                RestCatalog::open(
                    &format!("{scheme}:{rest}"),
                    name,
                    properties,
                    stores.clone(),
                )
                .await?,
            ),
            ("glue", _) => {
                Arc::new(GlueCatalog::open(rest, name, properties, stores.clone()).await?)
            }
            ("postgres" | "postgresql", _) => {
                let database = Database::postgres(format!("postgres:{rest}")).await?;
                Arc::new(access.open(database, name).await?)
            }
            (_, Some(file)) => {
                let opened = open_sqlite(&file, name, folder.as_deref(), access).await;
                let catalog;
                (catalog, displacement) = opened.map_err(|cause| match cause {
                    Error::Catalog(why, cause) => Error::at(&file.to_string_lossy(), why, cause),
                    other => other,
                })?;
                Arc::new(catalog)
            }
            ("", _) if catalog.is_none() => {
                return Err(invalid!(
                    "a warehouse that is not a local folder needs a catalog, such as sqlite:catalog.db or postgres://host/database"
                ));
            }
            _ => {
                return Err(invalid!(
                    "a catalog's URI begins with sqlite:, postgres://, glue:, http:// or https://"
                ));
            }
        };
        if let Some(root) = root.as_ref().filter(|_| !is_rest) {
            stores.object_store(root).await?;
        }
        if let Some(displacement) = &displacement {
            log::warn!("{displacement}");
            io.refuse_changes(Some(displacement.to_string()));
        }
        let warehouse = Self {
            catalog,
            io,
            displacement,
            commits: Background::default(),
            stores,
            root,
            is_read_only: false,
            table_defaults: Arc::default(),
            snapshot_properties: SnapshotProperties::default(),
        };
        Ok(match access {
            Access::Create | Access::Existing => warehouse,
            Access::ReadOnly => warehouse.made_read_only(),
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
            io: self.io.over(wrap(self.io.storage().clone())),
            ..self
        }
    }

    /// The same warehouse, whose transactions give their warnings to this list.
    pub fn with_warnings(mut self, warnings: Warnings) -> Self {
        self.io.warnings = warnings;
        self
    }

    /// Where its warnings go.
    pub fn warnings(&self) -> &Warnings {
        &self.io.warnings
    }

    /// The name of the catalog.
    pub fn name(&self) -> &str {
        self.catalog.name()
    }

    /// What its catalog can do.
    pub fn abilities(&self) -> Abilities {
        self.catalog.abilities()
    }

    /// Whether both use the same connection to a catalog.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.catalog, &other.catalog)
    }

    /// The store of a URL that is not local, with this warehouse's credentials.
    pub async fn object_store(&self, url: &str) -> Result<Option<Arc<dyn ObjectStore>>> {
        self.stores.object_store(url).await
    }

    /// A property that says how new files are to be stored, if the user or the catalog gave one.
    pub fn write_setting(&self) -> Option<String> {
        self.stores.write_setting()
    }

    /// Waits for the commits and clean-ups that cancelled statements left running.
    pub async fn settle(&self) {
        self.commits.settle().await;
        self.io.settle().await;
    }

    /// Whether a commit has started that can no longer be cancelled.
    pub fn is_committing(&self) -> bool {
        self.commits.is_busy()
    }

    /// The folder of a new table or view. The id keeps apart those that once had the same name.
    ///
    /// It is empty if the catalog is to choose. `of_namespace` is the folder that its namespace names.
    pub(crate) fn folder_for(
        &self,
        name: &Name,
        id: Uuid,
        of_namespace: Option<String>,
    ) -> Result<String> {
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
        let parent = match (of_namespace, &self.root) {
            (Some(folder), _) => folder.trim_end_matches('/').to_owned(),
            (_, Some(root)) => format!("{}/{}", root.trim_end_matches('/'), safe(&name.namespace)),
            _ if self.abilities().is_service => return Ok(String::new()),
            _ => {
                return Err(invalid!(
                    "there is no place for {name}; open the catalog with a warehouse's folder or URL"
                ));
            }
        };
        Ok(format!("{parent}/{}-{id}", safe(&name.name)))
    }
}

/// After three slashes the path is relative, and after four absolute, as in PyIceberg's URIs.
fn sqlite_file(rest: &str) -> Result<&Path> {
    match (rest.strip_prefix("///").or(rest.strip_prefix("//"))).unwrap_or(rest) {
        "" | ":memory:" => Err(invalid!(
            "a SQLite catalog needs a file, as in sqlite:catalog.db"
        )),
        file => Ok(Path::new(file)),
    }
}

/// The URI can hold a password.
impl std::fmt::Debug for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Address")
            .field("location", &self.location)
            .finish_non_exhaustive()
    }
}
