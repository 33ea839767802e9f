//! Opens the warehouse that the command line names.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use inlay_datafusion::Warehouse;

use crate::failure::Failure;
use crate::scratch::ScratchFolder;

/// Secrets come from the environment, since anyone on the machine can read a command line.
const SECRETS: [(&str, &str); 2] = [
    ("INLAY_CATALOG_TOKEN", "token"),
    ("INLAY_CATALOG_CREDENTIAL", "credential"),
];

#[derive(Args)]
pub(crate) struct CatalogOptions {
    /// A sqlite:, postgres:// or Iceberg REST http(s):// URI [default: catalog.db in the warehouse]
    #[arg(long, value_name = "URI", value_parser = NonEmptyStringValueParser::new())]
    catalog: Option<String>,

    /// The catalog's name, in SQL and in its database [default: inlay]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    catalog_name: Option<String>,

    /// A setting of a store or of a REST catalog, such as s3.endpoint=URL; may be repeated
    // Parsed later, since clap would repeat a mistyped secret in its message.
    #[arg(long = "property", value_name = "KEY=VALUE")]
    properties: Vec<String>,
}

/// What the shell may do to its warehouse.
#[derive(Args, Default)]
pub(crate) struct AccessOptions {
    /// Refuse every change of the warehouse, which must exist; queries and temporary tables work
    #[arg(long)]
    read_only: bool,

    /// Fail if the warehouse's folder or catalog is missing, instead of creating it
    #[arg(long)]
    must_exist: bool,
}

impl CatalogOptions {
    /// With neither a location nor a catalog, the warehouse is in the temporary folder that comes with it.
    pub(crate) async fn open(
        &self,
        location: Option<&str>,
        access: &AccessOptions,
    ) -> Result<(Warehouse, Option<ScratchFolder>), Failure> {
        let is_unnamed = location.is_none() && self.catalog.is_none();
        if is_unnamed && (access.read_only || access.must_exist) {
            return Err(Failure::usage(
                "--read-only and --must-exist need a warehouse or a catalog to open",
            ));
        }
        let scratch = is_unnamed.then(ScratchFolder::create).transpose()?;
        let mut builder =
            (Warehouse::builder().read_only(access.read_only)).must_exist(access.must_exist);
        if let Some(location) = location.or(scratch.as_ref().map(ScratchFolder::location)) {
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
        for (key, value) in properties(&self.properties)? {
            builder = builder.property(key, value);
        }
        Ok((builder.open().await?, scratch))
    }

    pub(crate) fn is_rest(&self) -> bool {
        self.catalog
            .as_ref()
            .is_some_and(|uri| uri.starts_with("http"))
    }
}

pub(crate) fn properties(texts: &[String]) -> Result<Vec<(&str, &str)>, Failure> {
    let pairs: Option<_> = texts.iter().map(|text| text.split_once('=')).collect();
    pairs.ok_or_else(|| Failure::usage("--property takes KEY=VALUE"))
}
