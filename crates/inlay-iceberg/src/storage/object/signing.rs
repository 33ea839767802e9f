//! Signs a request to S3 again, where `object_store` cannot make it as it has to be: a new object gets
//! its ACL, tags and storage class, and a request whose credentials have expired gets new ones.

use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use tokio::sync::Mutex;

use super::element;
use crate::aws::Identity;
use crate::{Properties, Result};

const TAGS: &str = "s3.write.tags.";

/// The codes with which S3 and its kin refuse a session token that has run out.
const EXPIRED: [&str; 4] = [
    "ExpiredToken",
    "TokenRefreshRequired",
    "InvalidToken",
    "InvalidTokenId",
];

/// Gets new credentials from the catalog, among all properties of the store.
pub(crate) type Renewal = Arc<dyn Fn() -> BoxFuture<'static, Result<Properties>> + Send + Sync>;

/// Whether a property says how new objects are to be stored.
pub(crate) fn is_write_setting(key: &str) -> bool {
    key == "s3.acl" || key.starts_with("s3.sse.") || key.starts_with("s3.write.")
}

/// Gives `object_store` the credentials of AWS's own chain.
#[derive(Debug)]
pub(super) struct Chain(pub(super) Arc<Identity>);

#[async_trait]
impl CredentialProvider for Chain {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let own = self.0.credentials().await;
        let own = own.map_err(|cause| object_store::Error::Unauthenticated {
            path: "S3".into(),
            source: cause.into(),
        })?;
        Ok(Arc::new(AwsCredential {
            key_id: own.access_key_id().into(),
            secret_key: own.secret_access_key().into(),
            token: own.session_token().map(Into::into),
        }))
    }
}

/// What the requests to one bucket share.
pub(super) struct Signer {
    region: String,
    for_new_objects: HeaderMap,
    /// Those of the store, which holds this signer.
    pub(super) credentials: OnceLock<Weak<dyn CredentialProvider<Credential = AwsCredential>>>,
    renewal: Option<Renewal>,
    renewed: Mutex<Option<Arc<AwsCredential>>>,
}

#[derive(Debug)]
pub(super) struct Signed(pub(super) Arc<Signer>, pub(super) HttpClient);

impl Signer {
    pub(super) fn new(
        region: String,
        properties: &Properties,
        renewal: Option<Renewal>,
    ) -> Result<Self, &'static str> {
        let tags = (properties.0.iter()).filter_map(|(key, value)| {
            let [name, value] = [key.strip_prefix(TAGS)?, value].map(|text| {
                percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
            });
            Some(format!("{name}={value}"))
        });
        let tags = Vec::from_iter(tags).join("&");
        let mut for_new_objects = HeaderMap::new();
        for (header, value) in [
            ("x-amz-acl", properties.get("s3.acl")),
            (
                "x-amz-storage-class",
                properties.get("s3.write.storage-class"),
            ),
            (
                "x-amz-tagging",
                Some(&*tags).filter(|tags| !tags.is_empty()),
            ),
        ] {
            if let Some(value) = value {
                let value = HeaderValue::try_from(value)
                    .ok()
                    .filter(|_| value.is_ascii());
                for_new_objects.insert(
                    header,
                    value.ok_or(
                        "s3.acl or s3.write.storage-class has a character that none can have",
                    )?,
                );
            }
        }
        Ok(Self {
            region,
            for_new_objects,
            credentials: OnceLock::new(),
            renewal,
            renewed: Mutex::default(),
        })
    }

    /// Keeps the hash of the body, which `object_store` has worked out.
    fn sign(&self, request: &mut HttpRequest, credential: &AwsCredential) {
        let headers = request.headers_mut();
        headers.remove("authorization");
        headers.remove("x-amz-security-token");
        let hash = headers
            .get("x-amz-content-sha256")
            .map_or(&[][..], HeaderValue::as_bytes);
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let hash: Option<Vec<_>> = hash.chunks(2).map(byte).collect();
        (AwsAuthorizer::new(credential, "s3", &self.region).with_sign_payload(hash.is_some()))
            .authorize(request, hash.as_deref());
    }

    /// Requests that fail together share one renewal.
    async fn renew(&self, expired: Option<Arc<AwsCredential>>) -> Option<Arc<AwsCredential>> {
        let mut held = self.renewed.lock().await;
        if held.as_ref().map(Arc::as_ptr) == expired.as_ref().map(Arc::as_ptr) {
            let new = self.renewal.as_ref()?().await;
            let new = new
                .inspect_err(|error| log::warn!("cannot renew credentials: {error}"))
                .ok()?;
            // The signer panics on what cannot be in a header.
            let get = |key| {
                new.get(key)
                    .filter(|text| text.chars().all(|c| c.is_ascii_graphic()))
            };
            *held = Some(Arc::new(AwsCredential {
                key_id: get("s3.access-key-id")?.to_owned(),
                secret_key: new.get("s3.secret-access-key")?.to_owned(),
                token: get("s3.session-token").map(str::to_owned),
            }));
        }
        held.clone()
    }
}

#[async_trait]
impl HttpService for Signed {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let Self(signer, client) = self;
        let authorization = request.headers().get("authorization");
        let is_signed = authorization.is_some_and(|value| value.as_bytes().starts_with(b"AWS4"));
        let query = request.uri().query().unwrap_or_default();
        let is_new_object = match *request.method() {
            Method::PUT => query.is_empty(),
            Method::POST => query.starts_with("uploads"),
            _ => false,
        };
        let has_more = is_new_object && !signer.for_new_objects.is_empty();
        if has_more {
            request.headers_mut().extend(signer.for_new_objects.clone());
        }
        // The store also fetches its credentials through here.
        if !is_signed {
            return client.execute(request).await;
        }
        let renewed = signer.renewed.lock().await.clone();
        if let Some(renewed) = &renewed {
            signer.sign(&mut request, renewed);
        } else if has_more && let Some(own) = signer.credentials.get().and_then(Weak::upgrade) {
            let own = own.get_credential().await;
            signer.sign(
                &mut request,
                &*own.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?,
            );
        }
        let reply = client.execute(request.clone()).await?;
        if signer.renewal.is_none() || !matches!(reply.status().as_u16(), 400 | 403) {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let body = body.bytes().await?;
        // The reply to a HEAD has no body to tell why.
        let is_expired = match element(&String::from_utf8_lossy(&body), "Code") {
            Some(code) => EXPIRED.contains(&code.as_str()),
            None => head.status == 400,
        };
        if is_expired && let Some(new) = signer.renew(renewed).await {
            signer.sign(&mut request, &new);
            return client.execute(request).await;
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}

impl std::fmt::Debug for Signer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Signer")
    }
}
