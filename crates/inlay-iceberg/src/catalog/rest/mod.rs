//! A client of Iceberg's REST catalog protocol.
//!
//! It makes requests to the [`routes`] that the server has, in the way that its [`provider`] needs. A [`state`]
//! asks for what is needed, and passes on the [`credentials`] that come with a table. A [`commit`] is one request.

mod commit;
mod credentials;
mod provider;
mod routes;
mod state;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use iceberg::spec::TableMetadata;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::Value;
use url::Url;

use self::provider::{Provider, signer_for};
use self::routes::Route;
use super::http::{Call, Http, Reply};
use super::remote::State;
use super::{Abilities, Catalog, CatalogChange, CatalogState, Name};
use crate::error::invalid;
use crate::storage::Stores;
use crate::task::apart;
use crate::{Error, ErrorCause, Properties, Result};

/// The properties that it takes. One that ends in a dot stands for all that begin so.
pub(crate) const PROPERTIES: [&str; 14] = [
    "warehouse",
    "prefix",
    "token",
    "credential",
    "oauth2-server-uri",
    "scope",
    "audience",
    "resource",
    "header.",
    "rest.auth.type",
    "rest.sigv4-enabled",
    "rest.signing-name",
    "rest.signing-region",
    "view-endpoints-supported",
];

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

#[derive(Clone)]
pub(crate) struct RestCatalog(Arc<Server>);

struct Server {
    name: String,
    http: Http,
    /// Up to the prefix, and with it.
    base: String,
    /// Between the levels of a namespace, encoded for a URL.
    separator: String,
    endpoints: Option<Vec<String>>,
    has_views: bool,
    provider: Provider,
    stores: Arc<Stores>,
    table_tokens: Mutex<HashMap<Name, String>>,
}

impl RestCatalog {
    /// Asks the server for its configuration, which also goes to the stores.
    pub(crate) async fn open(
        uri: &str,
        name: &str,
        own: Properties,
        stores: Arc<Stores>,
    ) -> Result<Self> {
        let (uri, name) = (base_of(uri)?, name.to_owned());
        apart(async move {
            let known = ["sigv4", "oauth2", "none"];
            if let Some(kind) = own.get("rest.auth.type")
                && !known.contains(&kind.to_lowercase().as_str())
            {
                return Err(Error::Unsupported(format!("rest.auth.type = {kind}")));
            }
            let signer = signer_for(&parsed(&uri)?, &own).await?;
            let first = Http::new(&uri, own.clone(), signer.clone())?;
            let mut url = parsed(&format!("{uri}/v1/config"))?;
            if let Some(warehouse) = own.get("warehouse") {
                url.query_pairs_mut().append_pair("warehouse", warehouse);
            }
            let config = first.send(Call::new(Method::GET, url)).await??;
            if !config.is_object() {
                return Err(Error::Catalog(
                    ErrorCause::Access,
                    format!("{uri} is not an Iceberg REST catalog").into(),
                ));
            }
            let all = properties_in(&config["defaults"])
                .under(&own)
                .under(&properties_in(&config["overrides"]));
            let uri = all.get("uri").map_or(Ok(uri), base_of)?;
            let signer = match signer {
                None => signer_for(&parsed(&uri)?, &all).await?,
                own => own,
            };
            let provider = Provider::of(signer.as_ref(), &own);
            let prefix = all
                .get("prefix")
                .map(|prefix| format!("/{}", prefix.trim_matches('/')));
            // The server's buckets are in its region.
            let region = signer.iter().filter(|_| provider != Provider::Other);
            let region = Properties::from_iter(region.map(|own| ("client.region", &own.region)));
            stores.configure(region.under(&all));
            Ok(Self(Arc::new(Server {
                name,
                base: format!("{uri}/v1{}", prefix.unwrap_or_default()),
                separator: all.get("namespace-separator").unwrap_or("%1F").to_owned(),
                endpoints: serde_json::from_value(config["endpoints"].clone())
                    .ok()
                    .filter(|all: &Vec<_>| !all.is_empty()),
                has_views: all.is_true("view-endpoints-supported"),
                http: Http::new(&uri, all, signer)?.after(first, &config),
                provider,
                stores,
                table_tokens: Mutex::default(),
            })))
        })
        .await
    }
}

impl Server {
    fn has(&self, route: Route) -> bool {
        route.is_among(self.endpoints.as_deref(), self.has_views)
    }

    /// A dot in SQL's name of a schema parts the levels of a namespace.
    fn encoded(&self, namespace: &str) -> String {
        let levels = namespace
            .split('.')
            .map(|level| utf8_percent_encode(level, RESERVED).to_string());
        levels.collect::<Vec<_>>().join(&self.separator)
    }

    /// A request that changes nothing. The route takes what it needs of the name.
    fn call(&self, route: Route, of: &Name) -> Result<Call> {
        if !self.has(route) {
            return Err(lacking(route));
        }
        let name = utf8_percent_encode(&of.name, RESERVED).to_string();
        let path = (route.1.replace("{namespace}", &self.encoded(&of.namespace)))
            .replace("{table}", &name)
            .replace("{view}", &name);
        if [&of.name, &of.namespace]
            .iter()
            .any(|part| [".", ".."].contains(&part.as_str()))
        {
            return Err(invalid!("{of} cannot be a name in a REST catalog"));
        }
        let method = route.0.parse().map_err(Error::internal)?;
        Ok(Call::new(method, parsed(&format!("{}/{path}", self.base))?))
    }

    async fn send(self: &Arc<Self>, call: Call) -> Result<Reply> {
        let server = self.clone();
        apart(async move { server.http.send(call).await }).await
    }
}

fn lacking(route: Route) -> Error {
    Error::Unsupported(format!("{} in this REST catalog", route.2))
}

/// It is shown in messages, so it must hold no secret.
fn base_of(uri: &str) -> Result<String> {
    let url = parsed(uri)?;
    if !url.username().is_empty()
        || url.password().is_some()
        || url.query().is_some()
        || url.fragment().is_some()
    {
        return Err(invalid!(
            "the URI of a REST catalog takes no user, password or query; use the properties token, credential and warehouse"
        ));
    }
    Ok(url
        .as_str()
        .trim_end_matches('/')
        .trim_end_matches("/v1")
        .to_owned())
}

fn parsed(url: &str) -> Result<Url> {
    Url::parse(url).map_err(|cause| invalid!("the catalog's URI is not valid: {cause}"))
}

fn properties_in(object: &Value) -> Properties {
    let pairs = object.as_object().into_iter().flatten();
    pairs
        .filter_map(|(key, value)| Some((key, value.as_str()?)))
        .collect()
}

#[async_trait]
impl Catalog for RestCatalog {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            is_service: true,
            is_transactional: false,
            stages_tables: self.0.provider == Provider::Other,
            owns_files: self.0.provider == Provider::S3Tables,
        }
    }

    async fn state(&self) -> Result<Arc<dyn CatalogState>> {
        Ok(Arc::new(State::new(self.0.clone())))
    }

    async fn stage(&self, name: &Name, table: &TableMetadata) -> Result<Option<Bytes>> {
        self.0.stage(name, table).await.map(Some)
    }

    async fn commit(&self, change: &CatalogChange) -> Result<()> {
        self.0.commit(change).await
    }
}

impl std::fmt::Debug for RestCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.base)
    }
}
