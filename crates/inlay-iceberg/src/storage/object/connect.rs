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
use super::signing::{Renewal, Signed, Signer};
use super::{Bucket, Store};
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
    background: Background,
    parts_in_memory: Arc<Semaphore>,
}

type Opened = object_store::Result<(Arc<dyn Store>, Option<Copier>)>;

impl Connections {
    pub(in crate::storage) fn open(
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
                settings =
                    s3_settings(name, properties).map_err(|cause| Error::unusable(&url, cause))?;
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
                Self::s3(name, &settings, properties, connector)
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
    ) -> Opened {
        let (mut builder, mut options) = (AmazonS3Builder::new(), ClientOptions::new());
        for (key, value) in &settings.0 {
            match S3::from_str(key) {
                Ok(S3::Client(key)) => options = options.with_config(key, value),
                Ok(key) => builder = builder.with_config(key, value),
                Err(_) => {}
            }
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

/// The settings of `object_store` that `s3.sse.*` stands for.
fn encryption(properties: &Properties) -> Result<Vec<(&'static str, &str)>, &'static str> {
    let kind = properties.get("s3.sse.type").map(str::to_lowercase);
    let (name, setting) = match kind.as_deref() {
        None | Some("none") => return Ok(Vec::new()),
        Some("s3") => ("AES256", None),
        Some("kms") => ("aws:kms", Some("aws_sse_kms_key_id")),
        Some("dsse-kms") => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        Some("custom") => ("sse-c", Some("aws_sse_customer_key_base64")),
        Some(_) => return Err("s3.sse.type must be none, s3, kms, dsse-kms or custom"),
    };
    let key = setting.zip(properties.get("s3.sse.key"));
    Ok([("aws_server_side_encryption", name)]
        .into_iter()
        .chain(key)
        .collect())
}

/// The variables that begin so, by their names in lower case.
fn variables(prefix: &str) -> Properties {
    let all = std::env::vars_os()
        .filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)));
    let own = all.filter(|(key, value)| key.starts_with(prefix) && !value.is_empty());
    own.map(|(key, value)| (key.to_lowercase(), value))
        .collect()
}

/// The settings of `object_store`, by their names.
fn s3_settings(bucket: &str, properties: &Properties) -> Result<Properties, &'static str> {
    let mut settings = variables("AWS_");
    let all = &mut settings.0;
    // Of several spellings of the endpoint, the last here counts.
    for spelling in ["aws_endpoint_url", "aws_endpoint_url_s3"] {
        let endpoint = all.remove(spelling);
        all.extend(endpoint.map(|endpoint| ("aws_endpoint".to_owned(), endpoint)));
    }
    if properties.get("s3.access-key-id").is_some() {
        all.retain(|key, _| {
            !["aws_session_token", "aws_token", "aws_skip_signature"].contains(&key.as_str())
        });
    }
    for (property, setting) in [
        ("s3.access-key-id", "aws_access_key_id"),
        ("s3.secret-access-key", "aws_secret_access_key"),
        ("s3.session-token", "aws_session_token"),
        ("s3.endpoint", "aws_endpoint"),
        ("client.region", "aws_region"),
        ("s3.region", "aws_region"),
    ] {
        all.extend(
            properties
                .get(property)
                .map(|value| (setting.to_owned(), value.to_owned())),
        );
    }
    for (setting, value) in encryption(properties)? {
        all.insert(setting.to_owned(), value.to_owned());
    }
    if let Some(endpoint) = all.get_mut("aws_endpoint") {
        let url = url::Url::parse(endpoint)
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.ok_or("the endpoint of S3 must be an http:// or https:// URL")?;
        let is_virtual = properties
            .get("s3.path-style-access")
            .is_some_and(|style| style.eq_ignore_ascii_case("false"));
        *endpoint = url.as_str().trim_end_matches('/').to_owned();
        if is_virtual && url.domain().is_some() {
            *endpoint = endpoint.replacen("://", &format!("://{bucket}."), 1);
            all.insert("aws_virtual_hosted_style_request".into(), "true".into());
        }
        if url.scheme() == "http" {
            all.entry("aws_allow_http".into()).or_insert("true".into());
        }
    }
    // `object_store` panics on what it cannot put into a URL or a header.
    let is_plain = |text: &str, more: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
    };
    let is_header = |key| {
        settings
            .get(key)
            .is_none_or(|text| text.chars().all(|c| c.is_ascii_graphic()))
    };
    if bucket.is_empty() || !is_plain(bucket, "-._") {
        return Err("this is not the name of a bucket");
    }
    if !["aws_access_key_id", "aws_session_token"]
        .into_iter()
        .all(is_header)
        || !["aws_region", "aws_default_region"]
            .into_iter()
            .filter_map(|key| settings.get(key))
            .all(|region| is_plain(region, "-_"))
    {
        return Err(
            "the key id, the session token or the region of S3 has a character that none can have",
        );
    }
    let has_source = [
        "aws_access_key_id",
        "aws_web_identity_token_file",
        "aws_container_credentials_relative_uri",
        "aws_container_credentials_full_uri",
    ]
    .iter()
    .any(|key| settings.get(key).is_some())
        || settings.is_true("aws_skip_signature");
    match has_source {
        true => Ok(settings),
        false if properties.is_true("s3.remote-signing-enabled") => Err(
            "the catalog offers only remote signing, which is not supported; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        ),
        false if settings.get("aws_profile").is_some() => Err(
            "profiles are not read; `aws configure export-credentials --format env` prints the variables of one",
        ),
        false if settings.is_true("aws_ec2_metadata_disabled") => {
            Err("there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        false => Ok(settings),
    }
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
