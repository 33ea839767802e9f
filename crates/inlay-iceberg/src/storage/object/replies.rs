//! Cuts a store's refusals down to their code and message.
//!
//! The rest can repeat the request, with its token, and `object_store` puts all of it into its error.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};

use super::element;

#[derive(Debug)]
pub(super) struct Discreet(pub(super) HttpClient);

#[async_trait]
impl HttpService for Discreet {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = self.0.execute(request).await?;
        if !reply.status().is_client_error() && !reply.status().is_server_error() {
            return Ok(reply);
        }
        let (head, body) = reply.into_parts();
        let mut text = String::from_utf8_lossy(&body.bytes().await?).into_owned();
        if let Some(code) = element(&text, "Code") {
            let [code, message] = [code, element(&text, "Message").unwrap_or_default()]
                .map(quick_xml::escape::partial_escape);
            text = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
        }
        Ok(HttpResponse::from_parts(head, text.into()))
    }
}
