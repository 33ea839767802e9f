//! The Glue Data Catalog, by its own API.
//!
//! A table of Glue names its metadata file in a parameter. A [`commit`] moves that, on the condition that
//! the table's `VersionId` is still the same. It also writes the [`entry`] that Athena and the console show.

mod commit;
mod entry;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use iceberg::spec::TableMetadata;
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::http::{Call, Http, Reply, malformed};
use super::remote::{Namespace, Remote, State};
use super::{Abilities, Catalog, CatalogChange, CatalogState, Kind, Name, Pointer};
use crate::aws::{Identity, Signer, variable};
use crate::error::invalid;
use crate::storage::Stores;
use crate::task::apart;
use crate::{Properties, Result};

/// The properties that it takes, beside those of its [`Identity`].
pub(crate) const PROPERTIES: [&str; 3] = ["glue.id", "glue.endpoint", "glue.skip-archive"];

const NOT_FOUND: &str = "EntityNotFoundException";

#[derive(Clone)]
pub(crate) struct GlueCatalog(Arc<Glue>);

struct Glue {
    name: String,
    http: Http,
    endpoint: Url,
    /// Without one, it is that of the caller's account.
    catalog_id: Option<String>,
    /// Glue limits the old versions that it keeps of a table, and then takes no more commits.
    skips_archive: bool,
    stores: Arc<Stores>,
}

impl GlueCatalog {
    /// `rest` follows `glue:` in the URI, and is the catalog's id or nothing.
    pub(crate) async fn open(
        rest: &str,
        name: &str,
        properties: Properties,
        stores: Arc<Stores>,
    ) -> Result<Self> {
        let identity = Identity::find(&properties, "glue").await?;
        let is_plain = |name: &String| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        let region = (identity.region.clone().filter(is_plain)).ok_or_else(|| {
            invalid!(
                "Glue needs a region such as eu-west-1; set AWS_REGION or the property glue.region"
            )
        })?;
        let domain = match region.starts_with("cn-") {
            true => "amazonaws.com.cn",
            false => "amazonaws.com",
        };
        let endpoint = (properties.get("glue.endpoint").map(str::to_owned))
            .or(variable("AWS_ENDPOINT_URL_GLUE"))
            .or(identity.endpoint.clone())
            .unwrap_or(format!("https://glue.{region}.{domain}"));
        let endpoint = (Url::parse(&endpoint).ok())
            .filter(|url| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(|| invalid!("the endpoint of Glue must be an http:// or https:// URL"))?;
        // Its tables are most often in buckets of its region.
        if let Some(region) = properties.get("glue.region") {
            stores.configure(Properties::from_iter([("client.region", region)]).under(&properties));
        }
        let catalog_id = Some(rest.trim_matches('/')).filter(|id| !id.is_empty());
        let signer = Signer {
            identity,
            region,
            service: "glue".into(),
        };
        Ok(Self(Arc::new(Glue {
            name: name.to_owned(),
            catalog_id: catalog_id.or(properties.get("glue.id")).map(str::to_owned),
            skips_archive: properties.get("glue.skip-archive").is_none()
                || properties.is_true("glue.skip-archive"),
            http: Http::new(endpoint.as_str(), properties, Some(signer))?,
            endpoint,
            stores,
        })))
    }
}

impl Glue {
    async fn send(self: &Arc<Self>, operation: &str, mut body: Value) -> Result<Reply> {
        if let Some(id) = &self.catalog_id {
            body["CatalogId"] = json!(id);
        }
        let call = Call {
            body: Some(body),
            is_commit: !operation.starts_with("Get"),
            target: Some(format!("AWSGlue.{operation}")),
            ..Call::new(Method::POST, self.endpoint.clone())
        };
        let glue = self.clone();
        apart(async move { glue.http.send(call).await }).await
    }

    /// One thing of exactly this name. Glue would also find one in another letter case.
    async fn get(self: &Arc<Self>, thing: &str, body: Value) -> Result<Option<Value>> {
        let name = body["Name"].clone();
        match self.send(&format!("Get{thing}"), body).await? {
            Err(refusal) if refusal.kind == NOT_FOUND => Ok(None),
            reply => match reply?.get_mut(thing).map(Value::take) {
                Some(found) => Ok(Some(found).filter(|found| found["Name"] == name)),
                None => Err(malformed(thing)),
            },
        }
    }

    /// It need not be an Iceberg table.
    async fn table(self: &Arc<Self>, name: &Name) -> Result<Option<Value>> {
        let body = json!({"DatabaseName": name.namespace, "Name": name.name});
        let found = self.get("Table", body).await?;
        let is_here = |table: &Value| {
            (table["DatabaseName"].as_str()).is_none_or(|own| {
                own == name.namespace || !own.eq_ignore_ascii_case(&name.namespace)
            })
        };
        Ok(found.filter(is_here))
    }

    /// All pages of the databases or the tables.
    async fn list(self: &Arc<Self>, thing: &str, mut body: Value) -> Result<Vec<Value>> {
        let (mut items, mut seen) = (Vec::new(), HashSet::new());
        loop {
            let page = match self.send(&format!("Get{thing}s"), body.clone()).await? {
                Err(refusal) if refusal.kind == NOT_FOUND => return Ok(Vec::new()),
                reply => reply?,
            };
            let field = format!("{thing}List");
            items.extend_from_slice(page[&field].as_array().ok_or_else(|| malformed(&field))?);
            body["NextToken"] = match page["NextToken"].as_str().filter(|next| !next.is_empty()) {
                None => return Ok(items),
                Some(next) if seen.insert(next.to_owned()) => json!(next),
                Some(_) => return Err(malformed("NextToken")),
            };
        }
    }

    async fn tables(self: &Arc<Self>, namespace: &str) -> Result<Vec<Value>> {
        self.list("Table", json!({"DatabaseName": namespace})).await
    }
}

fn name_of(thing: &Value) -> Result<String> {
    let name = thing["Name"].as_str().map(str::to_owned);
    name.ok_or_else(|| malformed("Name"))
}

#[async_trait]
impl Remote for Glue {
    async fn namespaces(self: Arc<Self>, _: bool) -> Result<BTreeSet<String>> {
        let databases = self.list("Database", json!({})).await?;
        databases.iter().map(name_of).collect()
    }

    async fn namespace(self: Arc<Self>, namespace: String) -> Result<Namespace> {
        if namespace.is_empty() {
            return Ok(Namespace::Missing);
        }
        Ok(
            match self.get("Database", json!({"Name": namespace})).await? {
                Some(found) => Namespace::Found(found["LocationUri"].as_str().map(Into::into)),
                None => Namespace::Missing,
            },
        )
    }

    async fn names(self: Arc<Self>, namespace: String) -> Result<BTreeMap<String, Kind>> {
        let tables = self.tables(&namespace).await?;
        let own = tables
            .iter()
            .filter(|table| entry::metadata_file(table).is_some());
        own.map(|table| Ok((name_of(table)?, Kind::Table)))
            .collect()
    }

    async fn pointer(self: Arc<Self>, name: &Name, _: Option<Kind>) -> Result<Option<Pointer>> {
        let table = self.table(name).await?;
        let file = table.as_ref().and_then(entry::metadata_file);
        Ok(file.map(|file| Pointer::new(Kind::Table, file.to_owned())))
    }

    fn names_folders(&self) -> bool {
        true
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    fn name(&self) -> &str {
        &self.0.name
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            is_transactional: false,
            ..Abilities::OF_DATABASE
        }
    }

    async fn state(&self) -> Result<Arc<dyn CatalogState>> {
        Ok(Arc::new(State::new(self.0.clone())))
    }

    /// Fails before any row is written, if the commit would.
    async fn stage(&self, name: &Name, _: &TableMetadata) -> Result<Option<Bytes>> {
        commit::check_name(&name.name)?;
        commit::check_is_iceberg(name, self.0.table(name).await?.as_ref()).map(|()| None)
    }

    async fn commit(&self, change: &CatalogChange) -> Result<()> {
        self.0.commit(change).await
    }
}

impl std::fmt::Debug for GlueCatalog {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Glue")
    }
}
