//! Opens a bucket, by the usual variables of its store and by Iceberg's properties, which come first.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::{ClientConfigKey, ClientOptions, RetryConfig, StaticCredentialProvider};
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::copy::Copier;
use super::patience::{Patient, SILENCE};
use super::replies::Mended;
use super::s3_settings::{has_plain_source, s3_settings, variables};
use super::signing::{Chain, Renewal, Signed, Signer};
use super::{Bucket, Store};
use crate::aws::Identity;
use crate::error::invalid;
use crate::task::Background;
use crate::{Error, Properties, Result};

/// The properties that a store takes. One that ends in a dot stands for all that begin so.
pub(crate) const PROPERTIES: [&str; 22] = [
    "s3.access-key-id",
    "s3.secret-access-key",
    "s3.session-token",
    "s3.endpoint",
    "s3.region",
    "s3.path-style-access",
    "s3.part-copy-enabled",
    "s3.request-timeout",
    "s3.sse.type",
    "s3.sse.key",
    "s3.sse.md5",
    "s3.acl",
    "s3.write.storage-class",
    "s3.write.tags.",
    "client.region",
    "gcs.oauth2.token",
    "gcs.service.host",
    "adls.sas-token",
    "adls.sas-token.",
    "adls.auth.shared-key.account.name",
    "adls.auth.shared-key.account.key",
    "adls.endpoint",
];

const PARTS_IN_MEMORY: usize = 12;

/// What all buckets share.
#[derive(Clone)]
pub(in crate::storage) struct Connections {
    /// By their options. Credentials can change with every statement, and connections outlast them.
    clients: Arc<Mutex<HashMap<String, HttpClient>>>,
    /// By the properties that led to them, so that a role is assumed once for all buckets.
    identities: Arc<tokio::sync::Mutex<Identities>>,
    background: Background,
    parts_in_memory: Arc<Semaphore>,
}

type Identities = Vec<(Properties, Arc<Identity>)>;

type Opened = object_store::Result<(Arc<dyn Store>, Option<Copier>)>;

impl Connections {
    pub(in crate::storage) async fn open(
        &self,
        scheme: &str,
        name: &str,
        properties: &Properties,
        renewal: Option<Renewal>,
    ) -> Result<Bucket> {
        if name.contains(':') {
            return Err(invalid!(
                "a {scheme}:// URL takes neither credentials nor a port; they come from variables or properties"
            ));
        }
        let (url, mut settings) = (format!("{scheme}://{name}"), Properties::default());
        let opened = match scheme.to_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => {
                let identity = self.identity(&url, properties).await?;
                settings = s3_settings(name, properties, identity.as_deref())
                    .map_err(|cause| Error::unusable(&url, cause))?;
                let region = (settings
                    .get("aws_region")
                    .or(settings.get("aws_default_region")))
                .unwrap_or("us-east-1");
                let signer = Signer::new(region.to_owned(), properties, renewal);
                let connector = Connector {
                    signer: Some(Arc::new(
                        signer.map_err(|cause| Error::unusable(&url, cause))?,
                    )),
                    silence: silence(properties).map_err(|cause| Error::unusable(&url, cause))?,
                    ..self.connector()
                };
                Self::s3(name, &settings, properties, connector, identity)
            }
            "gs" | "gcs" => self.gcs(name, properties),
            "az" | "azure" | "abfs" | "abfss" | "wasb" | "wasbs" => {
                settings = variables("AZURE_");
                self.azure(name, properties)
            }
            _ => return Err(Error::Unsupported(format!("storage at {scheme}://"))),
        };
        let settings = Arc::new(settings.under(properties));
        let (store, copier) = opened
            .map_err(|cause| Error::unusable(&url, settings.hidden_in(&cause.to_string())))?;
        Ok(Bucket {
            store,
            copier: copier.map(Arc::new),
            settings,
            background: self.background.clone(),
            parts_in_memory: self.parts_in_memory.clone(),
        })
    }

    pub(in crate::storage) async fn settle(&self) {
        self.background.settle().await;
    }

    /// That of AWS's own chain, unless `object_store` has the credentials from properties or variables.
    async fn identity(&self, url: &str, properties: &Properties) -> Result<Option<Arc<Identity>>> {
        if has_plain_source(properties) {
            return Ok(None);
        }
        let mut known = self.identities.lock().await;
        if let Some((_, identity)) = known.iter().find(|(of, _)| of == properties) {
            return Ok(Some(identity.clone()));
        }
        let identity = Identity::find(properties, "s3").await?;
        if properties.is_true("s3.remote-signing-enabled") && identity.credentials().await.is_err()
        {
            return Err(Error::unusable(
                url,
                "the catalog offers only remote signing, which is not supported; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        known.push((properties.clone(), identity.clone()));
        Ok(Some(identity))
    }

    fn connector(&self) -> Connector {
        Connector {
            connections: self.clone(),
            silence: SILENCE,
            signer: None,
        }
    }

    fn s3(
        name: &str,
        settings: &Properties,
        properties: &Properties,
        connector: Connector,
        identity: Option<Arc<Identity>>,
    ) -> Opened {
        let (mut builder, mut options) = (AmazonS3Builder::new(), ClientOptions::new());
        for (key, value) in &settings.0 {
            match S3::from_str(key) {
                Ok(S3::Client(key)) => options = options.with_config(key, value),
                Ok(key) => builder = builder.with_config(key, value),
                Err(_) => {}
            }
        }
        if let Some(identity) = identity {
            builder = builder.with_credentials(Arc::new(Chain(identity)));
        }
        let (region, client) = (
            builder.get_config_value(&S3::Region),
            connector.connect(&options)?,
        );
        let builder = builder.with_bucket_name(name).with_client_options(options);
        let store = builder
            .with_retry(retry())
            .with_http_connector(connector.clone())
            .build()?;
        if let Some(signer) = &connector.signer {
            signer
                .credentials
                .get_or_init(|| Arc::downgrade(store.credentials()));
        }
        // These need more in a request than a copy has, and R2 needs parts of one size.
        let is_special = settings.get("aws_checksum_algorithm").is_some()
            || settings.get("aws_sse_customer_key_base64").is_some()
            || ["aws_s3_express", "aws_skip_signature", "aws_request_payer"]
                .iter()
                .any(|key| settings.is_true(key))
            || settings
                .get("aws_endpoint")
                .is_some_and(|url| url.contains(".r2.cloudflarestorage.com"));
        let is_wanted = properties.get("s3.part-copy-enabled").is_none()
            || properties.is_true("s3.part-copy-enabled");
        let copier =
            (is_wanted && !is_special).then(|| Copier::new(store.clone(), name, region, client));
        Ok((Arc::new(store), copier))
    }

    fn gcs(&self, name: &str, properties: &Properties) -> Opened {
        let mut builder = GoogleCloudStorageBuilder::from_env().with_bucket_name(name);
        if let Some(token) = properties.get("gcs.oauth2.token") {
            let token = GcpCredential {
                bearer: token.to_owned(),
            };
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(token)));
        }
        if let Some(host) = properties.get("gcs.service.host") {
            builder = builder
                .with_base_url(host)
                .with_config("allow_http".parse()?, "true");
        }
        Ok((
            Arc::new(
                builder
                    .with_retry(retry())
                    .with_http_connector(self.connector())
                    .build()?,
            ),
            None,
        ))
    }

    /// `name` is a container, or `container@account.dfs.core.windows.net`.
    fn azure(&self, name: &str, properties: &Properties) -> Opened {
        let mut builder = MicrosoftAzureBuilder::from_env().with_url(format!("abfss://{name}"));
        let host = name.split_once('@').map_or("", |(_, host)| host);
        let account = host.split('.').next().unwrap_or_default();
        let keys = [format!(".{host}"), format!(".{account}"), String::new()];
        if let Some(token) = keys
            .iter()
            .find_map(|of| properties.get(&format!("adls.sas-token{of}")))
        {
            let pairs = url::form_urlencoded::parse(token.trim_start_matches('?').as_bytes());
            let token =
                object_store::azure::AzureCredential::SASToken(pairs.into_owned().collect());
            builder = builder.with_credentials(Arc::new(StaticCredentialProvider::new(token)));
        }
        if let Some(account) = properties.get("adls.auth.shared-key.account.name") {
            builder = builder.with_account(account);
        }
        if let Some(key) = properties.get("adls.auth.shared-key.account.key") {
            builder = builder.with_access_key(key);
        }
        if let Some(endpoint) = properties.get("adls.endpoint") {
            builder = builder
                .with_endpoint(endpoint.to_owned())
                .with_allow_http(true);
        }
        Ok((
            Arc::new(
                builder
                    .with_retry(retry())
                    .with_http_connector(self.connector())
                    .build()?,
            ),
            None,
        ))
    }
}

/// [`Patient`] bounds the waits. This only has to let a long download go on after a break.
fn retry() -> RetryConfig {
    RetryConfig {
        retry_timeout: Duration::from_secs(24 * 3600),
        ..RetryConfig::default()
    }
}

fn silence(properties: &Properties) -> Result<Duration, &'static str> {
    let Some(seconds) = properties.get("s3.request-timeout") else {
        return Ok(SILENCE);
    };
    (seconds
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()))
    .filter(|time| !time.is_zero())
    .ok_or("s3.request-timeout must be a number of seconds above 0")
}

/// Makes the clients of one bucket, over the shared connections.
#[derive(Debug, Clone)]
struct Connector {
    connections: Connections,
    silence: Duration,
    signer: Option<Arc<Signer>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // A limit on a whole request holds only if a variable asks for one.
        let limit = |of: &ClientOptions| of.get_config_value(&ClientConfigKey::Timeout);
        let options = match limit(options) == limit(&ClientOptions::new()) {
            true => options.clone().with_timeout_disabled(),
            false => options.clone(),
        };
        let mut clients = self.connections.clients.lock();
        let client = match clients.entry(format!("{options:?}")) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(free) => free
                .insert(ReqwestConnector::default().connect(&options)?)
                .clone(),
        };
        let silence = self.silence;
        let client = HttpClient::new(Mended(HttpClient::new(Patient { client, silence })));
        Ok(match &self.signer {
            Some(signer) => HttpClient::new(Signed(signer.clone(), client)),
            None => client,
        })
    }
}

impl Default for Connections {
    fn default() -> Self {
        Self {
            clients: Arc::default(),
            identities: Arc::default(),
            background: Background::default(),
            parts_in_memory: Arc::new(Semaphore::new(PARTS_IN_MEMORY)),
        }
    }
}

/// The options of a client can hold the password of a proxy.
impl std::fmt::Debug for Connections {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Connections")
    }
}
