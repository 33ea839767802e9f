//! The state of a catalog that is asked over the network, for each list and pointer when it is first needed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use super::{CatalogState, Kind, Name, Pointer};
use crate::Result;
use crate::task::wait_for;

/// What such a catalog is asked.
#[async_trait]
pub(super) trait Remote: Send + Sync + 'static {
    async fn namespaces(self: Arc<Self>, nested: bool) -> Result<BTreeSet<String>>;

    async fn namespace(self: Arc<Self>, namespace: String) -> Result<Namespace>;

    async fn names(self: Arc<Self>, namespace: String) -> Result<BTreeMap<String, Kind>>;

    /// `kind` is what a list has said that the name stands for.
    async fn pointer(self: Arc<Self>, name: &Name, kind: Option<Kind>) -> Result<Option<Pointer>>;

    /// Whether new tables go to the folders of its namespaces.
    fn names_folders(&self) -> bool;
}

#[derive(Debug, Clone)]
pub(super) enum Namespace {
    Missing,
    /// With its folder, if it names one.
    Found(Option<String>),
    /// Only a list can tell whether it exists.
    Untold,
}

#[derive(Clone)]
pub(super) struct State {
    server: Arc<dyn Remote>,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug, Default)]
struct Known {
    /// By whether the nested ones are among them.
    namespaces: HashMap<bool, BTreeSet<String>>,
    looked_up: HashMap<String, Namespace>,
    names: HashMap<String, BTreeMap<String, Kind>>,
    pointers: HashMap<Name, Option<Pointer>>,
}

impl State {
    pub(super) fn new(server: Arc<dyn Remote>) -> Self {
        Self {
            server,
            known: Arc::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
    }

    fn namespace(&self, namespace: &str) -> Result<Namespace> {
        if let Some(known) = self.known().looked_up.get(namespace) {
            return Ok(known.clone());
        }
        let found = wait_for(self.server.clone().namespace(namespace.to_owned()))?;
        let mut known = self.known();
        Ok((known.looked_up.entry(namespace.to_owned()).or_insert(found)).clone())
    }
}

#[async_trait]
impl CatalogState for State {
    fn namespaces(&self, nested: bool) -> Result<BTreeSet<String>> {
        if let Some(known) = self.known().namespaces.get(&nested) {
            return Ok(known.clone());
        }
        let found = wait_for(self.server.clone().namespaces(nested))?;
        Ok(self
            .known()
            .namespaces
            .entry(nested)
            .or_insert(found)
            .clone())
    }

    fn names(&self, namespace: &str) -> Result<BTreeMap<String, Kind>> {
        if let Some(known) = self.known().names.get(namespace) {
            return Ok(known.clone());
        }
        let found = wait_for(self.server.clone().names(namespace.to_owned()))?;
        Ok(self
            .known()
            .names
            .entry(namespace.to_owned())
            .or_insert(found)
            .clone())
    }

    fn has_namespace(&self, namespace: &str) -> Result<bool> {
        Ok(match self.namespace(namespace)? {
            Namespace::Missing => false,
            Namespace::Found(_) => true,
            Namespace::Untold => (self.namespaces(namespace.contains('.'))?).contains(namespace),
        })
    }

    fn location(&self, namespace: &str) -> Option<String> {
        match self
            .server
            .names_folders()
            .then(|| self.namespace(namespace))?
        {
            Ok(Namespace::Found(folder)) => folder.filter(|folder| !folder.is_empty()),
            _ => None,
        }
    }

    fn kind(&self, name: &Name) -> Result<Option<Kind>> {
        if let Some(names) = self.known().names.get(&name.namespace) {
            return Ok(names.get(&name.name).copied());
        }
        let (state, name) = (self.clone(), name.clone());
        wait_for(async move { Ok(state.pointer(&name).await?.map(|pointer| pointer.kind)) })
    }

    async fn pointer(&self, name: &Name) -> Result<Option<Pointer>> {
        let listed = {
            let known = self.known();
            if let Some(pointer) = known.pointers.get(name) {
                return Ok(pointer.clone());
            }
            (known.names.get(&name.namespace)).map(|names| names.get(&name.name).copied())
        };
        let found = match listed {
            // A name that was free stays so, or a commit would take another's table for its own.
            Some(None) => None,
            None if name.name.is_empty() || name.namespace.is_empty() => None,
            _ => self.server.clone().pointer(name, listed.flatten()).await?,
        };
        Ok(self
            .known()
            .pointers
            .entry(name.clone())
            .or_insert(found)
            .clone())
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.known().names.fmt(f)
    }
}
