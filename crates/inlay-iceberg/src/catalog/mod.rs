//! The catalog: which metadata each name points to.
//!
//! A commit is one [`CatalogChange`]. The [`sql`] catalog carries it out by moving pointers to files
//! that the commit wrote, as [`glue`] does for one table, and a [`rest`] catalog by applying its [`Edit`]s.
//! The last two are [`remote`], and are asked by [`http`].

mod glue;
mod http;
mod remote;
mod rest;
mod sql;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use iceberg::spec::{TableMetadata, ViewMetadata};
use iceberg::{TableRequirement, TableUpdate};

pub(crate) use self::glue::{GlueCatalog, PROPERTIES as GLUE_PROPERTIES};
pub(crate) use self::rest::{PROPERTIES as REST_PROPERTIES, RestCatalog};
pub use self::sql::{CatalogPause, DEFAULT_NAMESPACE};
pub(crate) use self::sql::{Database, SqlCatalog};
use crate::Result;

/// A store of pointers that is changed atomically.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The name under which SQL finds the catalog.
    fn name(&self) -> &str;

    /// What it can do. By default, that is what a database can.
    fn abilities(&self) -> Abilities {
        Abilities::OF_DATABASE
    }

    /// A new look at the catalog.
    async fn state(&self) -> Result<Arc<dyn CatalogState>>;

    /// A look that reads only what it is asked for, so its cost need not grow with the catalog.
    ///
    /// Its answers may be of different moments. [`CatalogState::is_torn`] tells.
    async fn glance(&self) -> Result<Arc<dyn CatalogState>> {
        self.state().await
    }

    /// Announces a table that a commit may create. A service answers with the metadata to start from.
    ///
    /// Fails with [`Error::Unsupported`](crate::Error::Unsupported) if it can only create at once.
    async fn stage(&self, _name: &Name, _table: &TableMetadata) -> Result<Option<Bytes>> {
        Ok(None)
    }

    /// The metadata files of the tables and views that other catalogs keep in the same database.
    async fn pointers_of_others(&self) -> Result<Vec<(Name, Pointer)>> {
        Ok(Vec::new())
    }

    /// Applies all of a change or none of it.
    ///
    /// Fails with [`Error::Conflict`](crate::Error::Conflict) if something is not as the change
    /// expects, and with [`Error::Unknown`](crate::Error::Unknown) if it may have been applied.
    async fn commit(&self, change: &CatalogChange) -> Result<()>;
}

/// The ways in which catalogs differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Abilities {
    /// It is a service that makes metadata files from [`Edit`]s.
    pub is_service: bool,
    /// One commit can hold any changes, and one look shows all tables.
    pub is_transactional: bool,
    /// A table can have rows in the commit that creates it, unless [`Catalog::stage`] finds otherwise.
    pub stages_tables: bool,
    /// It deletes the files of each table that is dropped.
    pub owns_files: bool,
}

impl Abilities {
    const OF_DATABASE: Self = Self {
        is_service: false,
        is_transactional: true,
        stages_tables: true,
        owns_files: false,
    };
}

/// The contents of a catalog. A question always gets the same answer.
///
/// A service is only asked for what is needed. Names are resolved by code that cannot be suspended,
/// so most of these block for that.
#[async_trait]
pub trait CatalogState: Debug + Send + Sync {
    /// The namespaces, empty ones too. Those with a dot may be left out unless `nested` is set.
    fn namespaces(&self, nested: bool) -> Result<BTreeSet<String>>;

    /// The tables and views of a namespace.
    fn names(&self, namespace: &str) -> Result<BTreeMap<String, Kind>>;

    /// Whether a namespace exists. It needs no right to list.
    fn has_namespace(&self, namespace: &str) -> Result<bool>;

    /// What kind of thing a name stands for. It needs no right to list.
    fn kind(&self, name: &Name) -> Result<Option<Kind>>;

    /// The folder that a namespace names for its new tables, unless the catalog places them itself.
    fn location(&self, _namespace: &str) -> Option<String> {
        None
    }

    /// What a name stands for.
    async fn pointer(&self, name: &Name) -> Result<Option<Pointer>>;

    /// Whether a commit came between two of its answers, so that [`Catalog::state`] would serve better.
    fn is_torn(&self) -> bool {
        false
    }
}

/// The name of a table or a view.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// Its namespace, which SQL calls a schema.
    pub namespace: String,
    /// Its name in there.
    pub name: String,
}

/// What a name stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An Iceberg table.
    Table,
    /// An Iceberg view.
    View,
}

/// The current metadata file of a table or a view.
#[derive(Debug, Clone)]
pub struct Pointer {
    /// What the file describes.
    pub kind: Kind,
    /// Where it is.
    pub location: String,
    /// The UUID and the metadata, if the catalog has sent them. It may use one location for two tables.
    pub(crate) served: Option<(String, Bytes)>,
}

/// One transaction of the catalog.
#[derive(Debug, Clone, Default)]
pub struct CatalogChange {
    /// Namespaces to make. They must not exist.
    pub create_namespaces: BTreeSet<String>,
    /// Pointers to move, in namespaces that exist.
    pub swaps: BTreeMap<Name, Swap>,
    /// Namespaces to remove. They must be empty after the swaps.
    pub drop_namespaces: BTreeSet<String>,
    /// The new path of a catalog that has moved.
    pub home: Option<String>,
    /// The new folders of its namespaces.
    pub locations: BTreeMap<String, String>,
}

/// Creates, moves or removes a pointer. If both sides are equal, it only asserts.
#[derive(Debug, Clone)]
pub struct Swap {
    /// What the name must point to.
    pub from: Option<Pointer>,
    /// What it points to afterwards. With an edit, that file only exists if the catalog is no service.
    pub to: Option<Pointer>,
    /// What `to` was before the edit, unless it is new.
    pub origin: Option<Provenance>,
    /// What makes `to` of its origin.
    pub edit: Option<Edit>,
}

/// Where a table or a view was before a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Provenance {
    /// In the catalog.
    Named(Name),
    /// Only in this metadata file.
    File(String),
}

/// New metadata, in the terms of a service.
#[derive(Debug, Clone)]
pub enum Edit {
    /// Updates of a table that exists or was staged, with what they take for granted.
    Table(Vec<TableRequirement>, Vec<TableUpdate>),
    /// An empty table that was not staged.
    EmptyTable(Arc<TableMetadata>),
    /// A view with a new current version.
    View(Arc<ViewMetadata>),
}

impl Pointer {
    pub(crate) fn new(kind: Kind, location: String) -> Self {
        Self {
            kind,
            location,
            served: None,
        }
    }

    /// Equal for equal metadata.
    pub(crate) fn key(&self) -> String {
        match &self.served {
            Some((uuid, _)) => format!("{}\n{uuid}", self.location),
            None => self.location.clone(),
        }
    }

    pub(crate) async fn read(&self, io: &crate::storage::Io) -> Result<Bytes> {
        match &self.served {
            Some((_, metadata)) => Ok(metadata.clone()),
            None => io.storage().read(&self.location).await,
        }
    }
}

impl PartialEq for Pointer {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.key()) == (other.kind, other.key())
    }
}

impl Name {
    /// A name from its two parts.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.namespace, self.name)
    }
}

impl Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Table => "table",
            Self::View => "view",
        })
    }
}
