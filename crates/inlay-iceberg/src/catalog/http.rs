//! Requests to a catalog with their tokens or signatures, and what each kind of failure says about their effect.

use std::time::{Duration, Instant};

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use reqwest::{Client, Method, Request, redirect};
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;
use uuid::Uuid;

use crate::ErrorCause::{Access, Outage};
use crate::aws::Signer;
use crate::error::invalid;
use crate::secrets::hide;
use crate::{Error, Properties, Result};

const TRIES: u32 = 5;

/// A server that asks for a longer wait counts as having refused.
const LONGEST_WAIT: Duration = Duration::from_secs(120);

pub(super) struct Http {
    client: Client,
    properties: Properties,
    token_url: String,
    /// Whether the server carries out a commit once, however often it comes with the same key.
    takes_keys: bool,
    /// With the time after which a new one is fetched.
    token: Mutex<Option<(String, Option<Instant>)>>,
    signer: Option<Signer>,
}

pub(super) struct Call {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) body: Option<Value>,
    /// Whether it changes the catalog, and so is sent again in doubt only if the server allows it.
    pub(super) is_commit: bool,
    /// One that came with the table.
    pub(super) token: Option<String>,
    /// The operation, in the protocol of AWS's own APIs.
    pub(super) target: Option<String>,
}

impl Call {
    /// One that has no body, and changes nothing.
    pub(super) fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            body: None,
            is_commit: false,
            token: None,
            target: None,
        }
    }
}

/// A reply from 300 to 499, or 501 to a request that changes nothing. It had no effect.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: u16,
    /// Such as `NoSuchTableException`.
    pub(super) kind: String,
    message: String,
    /// What its `Retry-After` asks for.
    wait: Option<Duration>,
}

pub(super) type Reply = std::result::Result<Value, Refusal>;

impl Http {
    pub(super) fn new(base: &str, properties: Properties, signer: Option<Signer>) -> Result<Self> {
        let mut headers = HeaderMap::new();
        headers.insert(
            "x-iceberg-access-delegation",
            HeaderValue::from_static("vended-credentials"),
        );
        for (key, value) in &properties.0 {
            if let Some(name) = key.strip_prefix("header.") {
                let header = HeaderName::try_from(name)
                    .ok()
                    .zip(HeaderValue::try_from(value).ok());
                let (name, mut value) =
                    header.ok_or_else(|| invalid!("{key} is not a valid header"))?;
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
        let client = Client::builder()
            .user_agent(concat!("inlay/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(120))
            .pool_idle_timeout(Duration::from_secs(4));
        Ok(Self {
            client: client
                .build()
                .map_err(|cause| Error::Catalog(Access, cause.into()))?,
            token_url: (properties.get("oauth2-server-uri").map(str::to_owned))
                .unwrap_or(format!("{base}/v1/oauth/tokens")),
            token: Mutex::new(
                properties
                    .get("token")
                    .map(|token| (token.to_owned(), None)),
            ),
            properties,
            takes_keys: false,
            signer,
        })
    }

    /// Goes on from the client that fetched the server's configuration, with its token if it has one.
    pub(super) fn after(self, first: Self, config: &Value) -> Self {
        Self {
            token: Mutex::new(first.token.into_inner().or(self.token.into_inner())),
            takes_keys: config["idempotency-key-lifetime"].is_string(),
            ..self
        }
    }

    pub(super) async fn send(&self, mut call: Call) -> Result<Reply> {
        let mut doubt = None;
        let outcome = self.send_noting(&mut call, &mut doubt).await;
        match (doubt.filter(|_| call.is_commit), outcome) {
            // A refusal may be owed to the earlier try, or come while that is still on its way.
            (None, outcome) | (_, outcome @ Ok(Ok(_))) => outcome,
            (Some(cause), _) => Err(Error::Unknown(cause)),
        }
    }

    /// Sets `doubt` to the cause of a try that may have had an effect.
    async fn send_noting(&self, call: &mut Call, doubt: &mut Option<String>) -> Result<Reply> {
        let key = (call.is_commit && self.takes_keys).then(Uuid::now_v7);
        let (mut tries, mut rejected) = (0, None);
        loop {
            let token = match &call.token {
                Some(token) => Some(token.clone()),
                None => self.token(rejected.as_deref()).await?,
            };
            let mut request = self.client.request(call.method.clone(), call.url.clone());
            if let Some(target) = &call.target {
                request = (request.header("x-amz-target", target))
                    .header(CONTENT_TYPE, "application/x-amz-json-1.1");
            }
            if let Some(body) = &call.body {
                request = request.json(body);
            }
            if let Some(token) = &token {
                request = request.bearer_auth(token);
            }
            if let Some(key) = key {
                request = request.header("idempotency-key", key.to_string());
            }
            let mut request = request.build();
            if let (Some(signer), Ok(request)) = (&self.signer, &mut request) {
                signer.sign(request).await?;
            }
            let setback = match self.exchange(request, token.as_deref()).await {
                Ok(Ok(body)) => return Ok(Ok(body)),
                Ok(Err(refusal)) => match refusal.status {
                    401 | 419 if call.token.take().is_some() => continue,
                    401 | 419
                        if rejected.is_none() && self.properties.get("credential").is_some() =>
                    {
                        rejected = token;
                        continue;
                    }
                    501 if !call.is_commit => return Ok(Err(refusal)),
                    408 | 429 | 500.. => Setback::of(refusal),
                    _ => return Ok(Err(refusal)),
                },
                Err(cause) => Setback::unreached(&call.url, cause),
            };
            tries += 1;
            if setback.is_in_doubt {
                *doubt = Some(setback.cause.clone());
            }
            let may_repeat =
                !call.is_commit || !setback.is_in_doubt || key.is_some() || setback.wait.is_some();
            if !may_repeat || !setback.wait_out(tries).await {
                return Err(Error::Catalog(Outage, setback.cause.into()));
            }
        }
    }

    /// The body of a success is `null` if it is not JSON. Only some have one.
    async fn exchange(
        &self,
        request: reqwest::Result<Request>,
        token: Option<&str>,
    ) -> reqwest::Result<Reply> {
        let request = request?;
        let session = request.headers().get("x-amz-security-token").cloned();
        let response = self.client.execute(request).await?;
        let wait = response.headers().get(RETRY_AFTER).and_then(wait_in);
        let (status, bytes) = (response.status(), response.bytes().await?);
        let body: Value = serde_json::from_slice(&bytes).unwrap_or_default();
        if status.is_success() {
            return Ok(Ok(body));
        }
        // The protocol's form of an error, OAuth's, AWS's, or a proxy's page.
        let text = |paths: &[&str]| {
            (paths.iter()).find_map(|path| Some(body.pointer(path)?.as_str()?.to_owned()))
        };
        let kind = text(&["/error/type", "/error", "/__type"]).unwrap_or_default();
        let kind = kind.rsplit('#').next().unwrap_or_default();
        let message = text(&[
            "/error/message",
            "/error_description",
            "/Message",
            "/message",
        ]);
        let message = message.unwrap_or_else(|| String::from_utf8_lossy(&bytes).trim().to_owned());
        let tokens = [token, session.as_ref().and_then(|own| own.to_str().ok())];
        let hidden = |text: &str| {
            let text = self.properties.hidden_in(text);
            (tokens.iter().flatten()).fold(text, |text, token| hide(&text, token))
        };
        Ok(Err(Refusal {
            // Glue sends these as 400, though the first may pass and the others may have had an effect.
            status: match (status.as_u16(), kind) {
                (400, "ThrottlingException") => 429,
                (400, "OperationTimeoutException" | "InternalServiceException") => 500,
                (status, _) => status,
            },
            kind: hidden(kind),
            message: hidden(&message).chars().take(500).collect(),
            wait: wait.filter(|_| matches!(status.as_u16(), 429 | 503)),
        }))
    }

    /// The bearer token, if any. Client credentials get a new one when it is due or was `rejected`.
    async fn token(&self, rejected: Option<&str>) -> Result<Option<String>> {
        let mut held = self.token.lock().await;
        let is_good = |(token, due): &(String, Option<Instant>)| {
            Some(token.as_str()) != rejected && due.is_none_or(|due| Instant::now() < due)
        };
        if let Some(credential) = self.properties.get("credential")
            && !held.as_ref().is_some_and(is_good)
        {
            *held = Some(self.fetch_token(credential).await?);
        }
        Ok(held.as_ref().map(|(token, _)| token.clone()))
    }

    async fn fetch_token(&self, credential: &str) -> Result<(String, Option<Instant>)> {
        let (id, secret) = credential
            .split_once(':')
            .map_or((None, credential), |(id, secret)| (Some(id), secret));
        let form = [
            ("grant_type", Some("client_credentials")),
            ("client_id", id),
            ("client_secret", Some(secret)),
            ("scope", self.properties.get("scope").or(Some("catalog"))),
            ("audience", self.properties.get("audience")),
            ("resource", self.properties.get("resource")),
        ];
        let form: Vec<_> = form
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect();
        let failed =
            |why, cause: String| Error::Catalog(why, format!("cannot get a token: {cause}").into());
        let url = Url::parse(&self.token_url)
            .map_err(|_| failed(Access, "oauth2-server-uri is not a URL".into()))?;
        let mut tries = 0;
        let body = loop {
            let setback = match self
                .exchange(self.client.post(url.clone()).form(&form).build(), None)
                .await
            {
                Ok(Ok(body)) => break body,
                Ok(Err(refusal)) if matches!(refusal.status, 408 | 429 | 500..) => {
                    Setback::of(refusal)
                }
                Ok(Err(refusal)) => return Err(failed(Access, refusal.to_string())),
                Err(cause) => Setback::unreached(&url, cause),
            };
            tries += 1;
            if !setback.wait_out(tries).await {
                return Err(failed(Outage, setback.cause));
            }
        };
        let token = body["access_token"]
            .as_str()
            .ok_or_else(|| failed(Access, "the reply has none".into()))?;
        let lifetime = body["expires_in"].as_u64().map(Duration::from_secs);
        Ok((
            token.to_owned(),
            lifetime.and_then(|time| Instant::now().checked_add(time - time / 10)),
        ))
    }
}

/// A failure that may pass.
struct Setback {
    cause: String,
    /// Whether the request may have had its effect.
    is_in_doubt: bool,
    /// How long the server asks to wait. It thereby allows the request to be repeated.
    wait: Option<Duration>,
}

impl Setback {
    fn of(refusal: Refusal) -> Self {
        let advice = refusal
            .wait
            .map(|wait| format!("; it asks to wait {} s", wait.as_secs()));
        Self {
            cause: format!("{refusal}{}", advice.unwrap_or_default()),
            is_in_doubt: refusal.status != 429,
            wait: refusal.wait,
        }
    }

    fn unreached(url: &Url, cause: reqwest::Error) -> Self {
        let (is_in_doubt, cause) = (
            !cause.is_connect() && !cause.is_builder(),
            cause.without_url(),
        );
        let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| {
            cause.source()
        });
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        Self {
            cause: format!(
                "no reply from {}: {root}",
                url.origin().ascii_serialization()
            ),
            is_in_doubt,
            wait: None,
        }
    }

    /// Waits for the next try, or returns false if there is to be none.
    async fn wait_out(&self, tries: u32) -> bool {
        let own = Duration::from_millis(rand::random_range(25..50) << tries);
        let wait = own.max(self.wait.unwrap_or_default());
        if tries == TRIES || wait > LONGEST_WAIT {
            return false;
        }
        tokio::time::sleep(wait).await;
        true
    }
}

/// A `Retry-After` has seconds or a date.
fn wait_in(header: &HeaderValue) -> Option<Duration> {
    let text = header.to_str().ok()?.trim();
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let time = chrono::DateTime::parse_from_rfc2822(text).ok()?;
        Some(
            (time.to_utc() - chrono::Utc::now())
                .to_std()
                .unwrap_or_default(),
        )
    })
}

impl Refusal {
    /// Whether the server lacks the route, as opposed to a table or a namespace.
    pub(super) fn is_unsupported(&self) -> bool {
        matches!(self.status, 405 | 406 | 501) || self.status == 404 && !self.is_missing()
    }

    pub(super) fn is_missing(&self) -> bool {
        self.status == 404
            && ["nosuch", "notexist"]
                .iter()
                .any(|word| self.kind.to_lowercase().contains(word))
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            status,
            kind,
            message,
            ..
        } = self;
        write!(
            f,
            "the server answered {}: {message}",
            format!("{status} {kind}").trim_end()
        )
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        match refusal.status {
            403 => Self::forbidden(refusal.to_string()),
            400 if refusal.kind == "AccessDeniedException" => Self::forbidden(refusal.to_string()),
            _ => Self::Catalog(Access, refusal.to_string().into()),
        }
    }
}

pub(super) fn malformed(what: &str) -> Error {
    Error::Catalog(
        Outage,
        format!("the server's reply has no valid {what}").into(),
    )
}
