//! Lists and loads, each when it is first needed.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;

use super::routes::{
    LIST_NAMESPACES, LIST_TABLES, LIST_VIEWS, LOAD_NAMESPACE, LOAD_TABLE, LOAD_VIEW, Route,
};
use super::{Server, malformed};
use crate::catalog::{CatalogState, Kind, Name, Pointer};
use crate::task::wait_for;
use crate::{Error, Result};

const CONCURRENT_LISTS: usize = 16;

#[derive(Clone)]
pub(super) struct State {
    server: Arc<Server>,
    known: Arc<Mutex<Known>>,
}

#[derive(Debug, Default)]
struct Known {
    /// By whether the nested ones are among them.
    namespaces: HashMap<bool, BTreeSet<String>>,
    exists: HashMap<String, bool>,
    names: HashMap<String, BTreeMap<String, Kind>>,
    pointers: HashMap<Name, Option<Pointer>>,
}

impl State {
    pub(super) fn new(server: Arc<Server>) -> Self {
        Self {
            server,
            known: Arc::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock()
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
        let found = wait_for(self.server.clone().names(Name::new(namespace, "")))?;
        Ok(self
            .known()
            .names
            .entry(namespace.to_owned())
            .or_insert(found)
            .clone())
    }

    fn has_namespace(&self, namespace: &str) -> Result<bool> {
        if let Some(&exists) = self.known().exists.get(namespace) {
            return Ok(exists);
        }
        let exists = match wait_for(self.server.clone().has_namespace(Name::new(namespace, "")))? {
            Some(exists) => exists,
            None => self
                .namespaces(namespace.contains('.'))?
                .contains(namespace),
        };
        Ok(*self
            .known()
            .exists
            .entry(namespace.to_owned())
            .or_insert(exists))
    }

    fn kind(&self, name: &Name) -> Result<Option<Kind>> {
        if let Some(names) = self.known().names.get(&name.namespace) {
            return Ok(names.get(&name.name).copied());
        }
        let (state, name) = (self.clone(), name.clone());
        wait_for(async move { Ok(state.pointer(&name).await?.map(|pointer| pointer.kind)) })
    }

    async fn pointer(&self, name: &Name) -> Result<Option<Pointer>> {
        let kinds = {
            let known = self.known();
            match (known.pointers.get(name), known.names.get(&name.namespace)) {
                (Some(pointer), _) => return Ok(pointer.clone()),
                // A name that was free stays so, or a commit would take another's table for its own.
                (_, Some(names)) => names.get(&name.name).copied().into_iter().collect(),
                _ if name.name.is_empty() || name.namespace.is_empty() => Vec::new(),
                _ if self.server.has(LOAD_VIEW) => vec![Kind::Table, Kind::View],
                _ => vec![Kind::Table],
            }
        };
        let mut found = None;
        for kind in kinds {
            if found.is_none() {
                found = self.server.load(name, kind).await?;
            }
        }
        Ok(self
            .known()
            .pointers
            .entry(name.clone())
            .or_insert(found)
            .clone())
    }
}

impl Server {
    pub(super) async fn load(self: &Arc<Self>, name: &Name, kind: Kind) -> Result<Option<Pointer>> {
        let route = if kind == Kind::View {
            LOAD_VIEW
        } else {
            LOAD_TABLE
        };
        let loaded = match self.send(self.call(route, name)?).await? {
            Err(refusal) if refusal.status == 404 => return Ok(None),
            // The name is no table's, and whoever may not see views has none.
            Err(refusal) if kind == Kind::View && matches!(refusal.status, 403..=406 | 501) => {
                return Ok(None);
            }
            reply => reply?,
        };
        if loaded["config"]["scan-planning-mode"] == "server" {
            return Err(Error::Unsupported(format!(
                "the server plans the scans of {name} itself, and that"
            )));
        }
        if kind == Kind::Table {
            self.take_credentials(name, &loaded);
        }
        let location = loaded["metadata-location"]
            .as_str()
            .ok_or_else(|| malformed("metadata-location"))?;
        let metadata = &loaded["metadata"];
        let uuid = metadata[format!("{kind}-uuid")]
            .as_str()
            .unwrap_or_default();
        Ok(Some(Pointer {
            served: Some((uuid.to_owned(), metadata.to_string().into())),
            ..Pointer::new(kind, location.to_owned())
        }))
    }

    /// `None` if only a list can tell.
    async fn has_namespace(self: Arc<Self>, of: Name) -> Result<Option<bool>> {
        if !self.has(LOAD_NAMESPACE) || of.namespace.is_empty() {
            return Ok(None);
        }
        Ok(match self.send(self.call(LOAD_NAMESPACE, &of)?).await? {
            Ok(_) => Some(true),
            Err(refusal) if refusal.is_missing() => Some(false),
            Err(_) => None,
        })
    }

    async fn namespaces(self: Arc<Self>, nested: bool) -> Result<BTreeSet<String>> {
        let (mut all, mut parents) = (BTreeSet::new(), vec![None]);
        while !parents.is_empty() {
            let lists = futures::stream::iter(parents).map(|parent| self.clone().children(parent));
            let found: Vec<_> = lists
                .buffer_unordered(CONCURRENT_LISTS)
                .try_concat()
                .await?;
            // A server without levels may ignore the parent, and answer with the top again.
            let new = found
                .into_iter()
                .filter(|name| all.insert(name.clone()) && nested);
            parents = new.map(Some).collect();
        }
        Ok(all)
    }

    async fn children(self: Arc<Self>, parent: Option<String>) -> Result<Vec<String>> {
        let query = parent
            .as_ref()
            .map(|parent| format!("parent={}", self.encoded(parent)));
        let (nothing, has_parent) = (Name::new("", ""), parent.is_some());
        let listed = self.list(LIST_NAMESPACES, &nothing, query, "namespaces", |status| {
            has_parent && status < 500
        });
        let levels = |levels| {
            serde_json::from_value::<Vec<String>>(levels).map_err(|_| malformed("namespace"))
        };
        listed
            .await?
            .into_iter()
            .map(|one| Ok(levels(one)?.join(".")))
            .collect()
    }

    async fn names(self: Arc<Self>, of: Name) -> Result<BTreeMap<String, Kind>> {
        let tables = self.list(LIST_TABLES, &of, None, "identifiers", |status| {
            status == 404
        });
        let views = async {
            match self.has(LIST_VIEWS) {
                true => {
                    self.list(LIST_VIEWS, &of, None, "identifiers", |status| {
                        matches!(status, 403..=406 | 501)
                    })
                    .await
                }
                false => Ok(Vec::new()),
            }
        };
        let (tables, views) = futures::try_join!(tables, views)?;
        let all = (tables.iter().map(|one| (one, Kind::Table)))
            .chain(views.iter().map(|one| (one, Kind::View)));
        all.map(|(one, kind)| {
            Ok((
                one["name"]
                    .as_str()
                    .ok_or_else(|| malformed("name"))?
                    .to_owned(),
                kind,
            ))
        })
        .collect()
    }

    /// All pages. A refusal of the first with a status that `is_empty` means that there is nothing.
    async fn list(
        self: &Arc<Self>,
        route: Route,
        of: &Name,
        query: Option<String>,
        field: &str,
        is_empty: impl Fn(u16) -> bool,
    ) -> Result<Vec<Value>> {
        let (mut items, mut token, mut seen) = (Vec::new(), String::new(), HashSet::new());
        loop {
            let mut call = self.call(route, of)?;
            call.url.set_query(query.as_deref());
            call.url.query_pairs_mut().append_pair("pageToken", &token);
            let page = match self.send(call).await? {
                Err(refusal) if token.is_empty() && is_empty(refusal.status) => return Ok(items),
                reply => reply?,
            };
            if !page.is_object() {
                return Err(malformed(field));
            }
            items.extend(page[field].as_array().into_iter().flatten().cloned());
            token = match page["next-page-token"]
                .as_str()
                .filter(|next| !next.is_empty())
            {
                None => return Ok(items),
                Some(next) if seen.insert(next.to_owned()) => next.to_owned(),
                Some(_) => return Err(malformed("next-page-token")),
            };
        }
    }
}

impl std::fmt::Debug for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.known().names.fmt(f)
    }
}
