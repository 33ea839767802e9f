//! Opens the warehouse and the session that some settings describe.

use std::collections::BTreeMap;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use datafusion::prelude::SessionConfig;
use inlay_datafusion::{Session, Warehouse};
use serde::Deserialize;

use crate::failure::Failure;
use crate::parameters::properties;
use crate::resources::{MOST_THREADS, Resources, parse_size};
use crate::scratch::ScratchFolder;

/// Secrets come from the environment, since anyone on the machine can read a command line.
const SECRETS: [(&str, &str); 2] = [
    ("INLAY_CATALOG_TOKEN", "token"),
    ("INLAY_CATALOG_CREDENTIAL", "credential"),
];

/// What a command line, a named warehouse or Python's `connect` says. Each field is the flag of its name.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "`--help` describes them")]
pub struct Settings {
    pub location: Option<String>,
    pub catalog: Option<String>,
    pub catalog_name: Option<String>,
    pub properties: BTreeMap<String, String>,
    pub read_only: bool,
    pub must_exist: bool,
    pub threads: Option<u16>,
    pub memory_limit: Option<String>,
    pub workers: Vec<String>,
}

/// A session, with what must last as long as it does.
pub struct Connection {
    /// Dropping it rolls its transaction back.
    pub session: Session,
    /// Its [`Warehouse::settle`] waits for that.
    pub warehouse: Warehouse,
    /// Present if the warehouse is temporary.
    pub scratch: Option<ScratchFolder>,
}

impl Settings {
    /// These, and the other's wherever these say nothing.
    pub(crate) fn over(self, other: Self) -> Self {
        Self {
            location: self.location.or(other.location),
            catalog: self.catalog.or(other.catalog),
            catalog_name: self.catalog_name.or(other.catalog_name),
            properties: other
                .properties
                .into_iter()
                .chain(self.properties)
                .collect(),
            read_only: self.read_only || other.read_only,
            must_exist: self.must_exist || other.must_exist,
            threads: self.threads.or(other.threads),
            memory_limit: self.memory_limit.or(other.memory_limit),
            workers: match self.workers.is_empty() {
                true => other.workers,
                false => self.workers,
            },
        }
    }

    pub(crate) fn resources(&self) -> Result<Resources, Failure> {
        if (self.threads).is_some_and(|count| !(1..=MOST_THREADS).contains(&count)) {
            return Err(Failure::usage(format!(
                "threads must be from 1 to {MOST_THREADS}"
            )));
        }
        let limit = self.memory_limit.as_deref().map(parse_size).transpose();
        Ok(Resources {
            threads: self.threads,
            memory_limit: limit
                .map_err(|why| Failure::usage(format!("the memory limit: {why}")))?,
        })
    }

    /// Opens the warehouse, and starts a session on it.
    pub async fn connect(&self) -> Result<Connection, Failure> {
        let (config, runtime) = self.resources()?.apply(SessionConfig::new())?;
        let (warehouse, scratch) = self.open().await?;
        let session = Session::with_runtime(warehouse.clone(), config, runtime)?;
        #[cfg(feature = "distributed")]
        crate::workers::attach(&self.workers, &session)?;
        if !cfg!(feature = "distributed") && !self.workers.is_empty() {
            return Err(Failure::usage("this build of Inlay cannot use workers"));
        }
        Ok(Connection {
            session,
            warehouse,
            scratch,
        })
    }

    /// With neither a location nor a catalog, the warehouse is in the temporary folder that comes with it.
    pub(crate) async fn open(&self) -> Result<(Warehouse, Option<ScratchFolder>), Failure> {
        let is_unnamed = self.location.is_none() && self.catalog.is_none();
        if is_unnamed && (self.read_only || self.must_exist) {
            return Err(Failure::usage(
                "--read-only and --must-exist need a warehouse or a catalog to open",
            ));
        }
        if [&self.location, &self.catalog, &self.catalog_name].contains(&&Some(String::new())) {
            return Err(Failure::usage(
                "a warehouse, a catalog or its name cannot be empty text",
            ));
        }
        let scratch = is_unnamed.then(ScratchFolder::create).transpose()?;
        let mut builder =
            (Warehouse::builder().read_only(self.read_only)).must_exist(self.must_exist);
        let temporary = scratch.as_ref().map(ScratchFolder::location);
        if let Some(location) = self.location.as_deref().or(temporary) {
            builder = builder.location(location);
        }
        if let Some(name) = &self.catalog_name {
            builder = builder.catalog_name(name);
        }
        if let Some(uri) = &self.catalog {
            builder = builder.catalog(uri);
            for (variable, key) in SECRETS.into_iter().filter(|_| self.is_rest()) {
                if let Ok(secret) = std::env::var(variable) {
                    builder = builder.property(key, secret);
                }
            }
        }
        for (key, value) in &self.properties {
            builder = builder.property(key, value);
        }
        Ok((builder.open().await?, scratch))
    }

    pub(crate) fn is_rest(&self) -> bool {
        (self.catalog.as_ref()).is_some_and(|uri| uri.starts_with("http"))
    }
}

#[derive(Args)]
pub(crate) struct CatalogOptions {
    /// A sqlite:, postgres://, glue: or Iceberg REST http(s):// URI [default: catalog.db in the warehouse]
    #[arg(long, value_name = "URI", value_parser = NonEmptyStringValueParser::new())]
    catalog: Option<String>,

    /// The catalog's name, in SQL and in its database [default: inlay]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    catalog_name: Option<String>,

    /// A setting of a store or of a catalog, such as s3.endpoint=URL; may be repeated
    // Parsed later, since clap would repeat a mistyped secret in its message.
    #[arg(long = "property", value_name = "KEY=VALUE")]
    properties: Vec<String>,
}

impl CatalogOptions {
    pub(crate) fn settings(&self, location: Option<String>) -> Result<Settings, Failure> {
        let pairs = properties(&self.properties)?.into_iter();
        Ok(Settings {
            location,
            catalog: self.catalog.clone(),
            catalog_name: self.catalog_name.clone(),
            properties: pairs
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            ..Settings::default()
        })
    }
}
