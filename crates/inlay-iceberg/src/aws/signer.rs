//! Signature Version 4, for the requests to a catalog.

use std::sync::Arc;
use std::time::SystemTime;

use aws_sigv4::http_request::{
    PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::Request;
use reqwest::header::{AUTHORIZATION, HeaderValue};

use super::Identity;
use crate::{Error, ErrorCause, Result};

#[derive(Debug, Clone)]
pub(crate) struct Signer {
    pub(crate) identity: Arc<Identity>,
    pub(crate) region: String,
    /// Such as `glue`.
    pub(crate) service: String,
}

impl Signer {
    pub(crate) async fn sign(&self, request: &mut Request) -> Result<()> {
        let credentials = self.identity.credentials().await;
        let identity = credentials
            .map_err(|cause| Error::Catalog(ErrorCause::Access, cause.into()))?
            .into();
        // Iceberg's other clients move a bearer token there too.
        if let Some(bearer) = request.headers_mut().remove(AUTHORIZATION) {
            (request.headers_mut()).insert("original-authorization", bearer);
        }
        let mut settings = SigningSettings::default();
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name(&self.service)
            .time(SystemTime::now())
            .settings(settings)
            .build()
            .map_err(Error::internal)?;
        let headers = request.headers().iter();
        let body = request.body().and_then(|body| body.as_bytes());
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.url().as_str(),
            headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?))),
            SignableBody::Bytes(body.unwrap_or_default()),
        );
        let signed = signable.and_then(|signable| sign(signable, &parameters.into()));
        let (instructions, _) = signed.map_err(Error::internal)?.into_parts();
        for header in instructions.into_parts().0 {
            let mut value = HeaderValue::try_from(header.value()).map_err(|_| {
                let cause = "the region or the signing name has a character that none can have";
                Error::Catalog(ErrorCause::Access, cause.into())
            })?;
            value.set_sensitive(header.sensitive());
            request.headers_mut().insert(header.name(), value);
        }
        Ok(())
    }
}
