//! Credentials and a region, from properties, variables, profiles, SSO or a role.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use itertools::Itertools;
use tokio::sync::Mutex;

use crate::error::invalid;
use crate::task::apart;
use crate::{Properties, Result};

/// Each follows the prefix of a service, such as `s3.`, or else `client.`. The last three are Java's names.
const PROPERTIES: [&str; 10] = [
    "access-key-id",
    "secret-access-key",
    "session-token",
    "region",
    "profile-name",
    "role-arn",
    "role-session-name",
    "assume-role.arn",
    "assume-role.session-name",
    "assume-role.external-id",
];

/// Credentials are renewed this long before they expire.
const RENEW_AHEAD: Duration = Duration::from_secs(300);

/// Whether it is one of those properties. A catalog's are taken beside any other, as in PyIceberg's files.
pub(crate) fn is_identity_property(key: &str) -> bool {
    key.split_once('.').is_some_and(|(service, name)| {
        ["client", "glue", "rest", "s3"].contains(&service) && PROPERTIES.contains(&name)
    })
}

/// A property of one service, or else that of all.
fn own_property<'a>(of: &'a Properties, service: &str, name: &str) -> Option<&'a str> {
    (of.get(&format!("{service}.{name}"))).or_else(|| of.get(&format!("client.{name}")))
}

pub(crate) struct Identity {
    pub(crate) region: Option<String>,
    /// What the variable `AWS_ENDPOINT_URL` or the profile names for all services.
    pub(crate) endpoint: Option<String>,
    provider: SharedCredentialsProvider,
    held: Mutex<Option<Credentials>>,
}

impl Identity {
    /// Whether the properties name a profile or a role, which comes before any keys in the environment.
    pub(crate) fn is_named_in(properties: &Properties, service: &str) -> bool {
        ["profile-name", "role-arn", "assume-role.arn"]
            .iter()
            .any(|name| own_property(properties, service, name).is_some())
    }

    /// Reads only files and variables. Nobody is asked for credentials before they are needed.
    pub(crate) async fn find(properties: &Properties, service: &'static str) -> Result<Arc<Self>> {
        let properties = properties.clone();
        apart(async move { Box::pin(Self::of(&properties, service)).await.map(Arc::new) }).await
    }

    async fn of(properties: &Properties, service: &str) -> Result<Self> {
        let get = |name| own_property(properties, service, name);
        let (profile, keys) = (get("profile-name"), keys_in(properties, service)?);
        let has_keys = keys.is_some() || variable("AWS_ACCESS_KEY_ID").is_some();
        // AWS's own chain would go on to the role of the machine, if a profile's name were misspelt.
        if let Some(name) =
            (profile.map(str::to_owned)).or(variable("AWS_PROFILE").filter(|_| !has_keys))
        {
            check_profile(&name).await?;
        }
        // For the region it would also ask the machine, which takes seconds where that is not AWS's.
        let mut of_profile = ProfileFileRegionProvider::builder();
        if let Some(name) = profile {
            of_profile = of_profile.profile_name(name);
        }
        let region = (get("region").map(str::to_owned))
            .or(variable("AWS_REGION"))
            .or(variable("AWS_DEFAULT_REGION"));
        let region = RegionProviderChain::first_try(region.map(Region::new));
        let region = region.or_else(of_profile.build()).region().await;
        let for_sts = region.clone().unwrap_or(Region::from_static("us-east-1"));

        let client = aws_smithy_http_client::Builder::new()
            .tls_provider(Provider::Rustls(CryptoMode::Ring))
            .build_https();
        let mut loader = aws_config::defaults(BehaviorVersion::latest())
            .region(for_sts.clone())
            .http_client(client.clone());
        if let Some(name) = profile {
            let config = ProviderConfig::without_region().with_region(Some(for_sts));
            let own = ProfileFileCredentialsProvider::builder()
                .configure(&config.with_http_client(client))
                .profile_name(name);
            loader = loader.profile_name(name).credentials_provider(own.build());
        }
        if let Some(keys) = keys {
            loader = loader.credentials_provider(keys);
        }
        let config = loader.load().await;

        let provider = match get("role-arn").or(get("assume-role.arn")) {
            Some(role) => {
                let session = get("role-session-name").or(get("assume-role.session-name"));
                let mut role = AssumeRoleProvider::builder(role)
                    .session_name(session.unwrap_or("inlay"))
                    .configure(&config);
                if let Some(id) = get("assume-role.external-id") {
                    role = role.external_id(id);
                }
                Some(SharedCredentialsProvider::new(role.build().await))
            }
            None => config.credentials_provider(),
        };
        Ok(Self {
            region: region.map(|region| region.to_string()),
            endpoint: config.endpoint_url().map(str::to_owned),
            provider: provider.ok_or_else(|| invalid!("there are no credentials for AWS"))?,
            held: Mutex::default(),
        })
    }

    /// Requests that need new ones at the same time share one renewal. An error is in words for the user.
    pub(crate) async fn credentials(&self) -> Result<Credentials, String> {
        let mut held = self.held.lock().await;
        let lasts = |time: Duration| {
            let at = SystemTime::now() + time;
            (held.clone()).filter(|own| own.expiry().is_none_or(|end| end > at))
        };
        if let Some(good) = lasts(RENEW_AHEAD) {
            return Ok(good);
        }
        let provider = self.provider.clone();
        let new = apart(async move { Ok(provider.provide_credentials().await) }).await;
        let new = match new.map_err(|cause| cause.to_string())? {
            Ok(new) => new,
            Err(cause) => return lasts(Duration::ZERO).ok_or_else(|| explained(&cause)),
        };
        let in_headers = [new.access_key_id(), new.session_token().unwrap_or_default()];
        if !in_headers.concat().chars().all(|c| c.is_ascii_graphic()) {
            return Err(
                "the key id or the session token has a character that none can have".into(),
            );
        }
        Ok(held.insert(new).clone())
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

async fn check_profile(name: &str) -> Result<()> {
    let (files, variables, which) = Default::default();
    match aws_config::profile::load(&files, &variables, &which, None).await {
        Ok(all) if name != "default" && all.get_profile(name).is_none() => {
            Err(invalid!("there is no AWS profile {name}"))
        }
        // A fault of a file is told when it is read for credentials.
        _ => Ok(()),
    }
}

/// A key and its token come from the same prefix.
fn keys_in(properties: &Properties, service: &str) -> Result<Option<Credentials>> {
    for prefix in [service, "client"] {
        let get = |name| properties.get(&format!("{prefix}.{name}"));
        match (get("access-key-id"), get("secret-access-key")) {
            (Some(id), Some(secret)) => {
                let token = get("session-token").map(str::to_owned);
                return Ok(Some(Credentials::new(
                    id,
                    secret,
                    token,
                    None,
                    "properties",
                )));
            }
            (None, None) => {}
            _ => {
                return Err(invalid!(
                    "{prefix}.access-key-id and {prefix}.secret-access-key go together"
                ));
            }
        }
    }
    Ok(None)
}

fn explained(error: &CredentialsError) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |at| at.source());
    let causes = causes.skip(1).map(ToString::to_string).dedup().join(": ");
    match error {
        CredentialsError::CredentialsNotLoaded(_) => {
            "there are no credentials for AWS; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into()
        }
        _ => format!("cannot get credentials for AWS: {causes}"),
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Identity")
    }
}
