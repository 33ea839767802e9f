//! The catalog: which metadata file each name points to.

mod sqlite;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Debug, Display};

use async_trait::async_trait;

pub use self::sqlite::{DEFAULT_NAMESPACE, SqliteCatalog};
use crate::Result;

/// A store of pointers that is read, and changed, as a whole.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    /// The name under which SQL finds the catalog.
    fn name(&self) -> &str;

    /// Everything in the catalog at one moment.
    async fn state(&self) -> Result<CatalogState>;

    /// Applies all of a change or none of it.
    ///
    /// Fails with [`Error::Conflict`](crate::Error::Conflict) if something is not as the change
    /// expects, and with [`Error::Unknown`](crate::Error::Unknown) if it may have been applied.
    async fn commit(&self, change: &CatalogChange) -> Result<()>;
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
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pointer {
    /// What the file describes.
    pub kind: Kind,
    /// Where it is.
    pub location: String,
}

/// The contents of a catalog.
#[derive(Debug, Clone, Default)]
pub struct CatalogState {
    /// All namespaces, empty ones too.
    pub namespaces: BTreeSet<String>,
    /// All tables and views.
    pub pointers: BTreeMap<Name, Pointer>,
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
}

/// Creates, moves or removes a pointer. If both sides are equal, it only asserts.
#[derive(Debug, Clone)]
pub struct Swap {
    /// What the name must point to.
    pub from: Option<Pointer>,
    /// What it points to afterwards.
    pub to: Option<Pointer>,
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
