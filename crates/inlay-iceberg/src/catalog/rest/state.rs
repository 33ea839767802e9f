//! Lists and loads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;

use super::routes::{
    LIST_NAMESPACES, LIST_TABLES, LIST_VIEWS, LOAD_NAMESPACE, LOAD_TABLE, LOAD_VIEW, Route,
};
use super::{Provider, Server};
use crate::catalog::http::malformed;
use crate::catalog::remote::{Namespace, Remote};
use crate::catalog::{Kind, Name, Pointer};
use crate::{Error, Result};

const CONCURRENT_LISTS: usize = 16;

#[async_trait]
impl Remote for Server {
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

    async fn namespace(self: Arc<Self>, namespace: String) -> Result<Namespace> {
        if !self.has(LOAD_NAMESPACE) || namespace.is_empty() {
            return Ok(Namespace::Untold);
        }
        let call = self.call(LOAD_NAMESPACE, &Name::new(namespace, ""))?;
        Ok(match self.send(call).await? {
            Ok(found) => Namespace::Found(found["properties"]["location"].as_str().map(Into::into)),
            Err(refusal) if refusal.is_missing() => Namespace::Missing,
            Err(_) => Namespace::Untold,
        })
    }

    async fn names(self: Arc<Self>, namespace: String) -> Result<BTreeMap<String, Kind>> {
        let of = Name::new(namespace, "");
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

    async fn pointer(self: Arc<Self>, name: &Name, kind: Option<Kind>) -> Result<Option<Pointer>> {
        match self.load(name, kind.unwrap_or(Kind::Table)).await? {
            None if kind.is_none() && self.has(LOAD_VIEW) => self.load(name, Kind::View).await,
            found => Ok(found),
        }
    }

    fn names_folders(&self) -> bool {
        self.provider == Provider::Glue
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
