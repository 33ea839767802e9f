//! Mends the replies of a store before `object_store` reads them.

use async_trait::async_trait;
use object_store::client::{HttpClient, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::path::PathPart;
use quick_xml::escape::{partial_escape, unescape};

use super::element;

/// Stands in a listing for a part of a key that `object_store` has no way to name, as between `//`.
pub(crate) const UNADDRESSABLE: &str = "(a name that cannot be addressed)";

#[derive(Debug)]
pub(super) struct Mended(pub(super) HttpClient);

#[async_trait]
impl HttpService for Mended {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_listing = (request.uri().query()).is_some_and(|query| query.contains("list-type=2"));
        let reply = self.0.execute(request).await?;
        let mend = match reply.status().as_u16() {
            400.. => discreet,
            200 if is_listing => with_valid_keys,
            _ => return Ok(reply),
        };
        let (head, body) = reply.into_parts();
        let text = mend(&String::from_utf8_lossy(&body.bytes().await?));
        Ok(HttpResponse::from_parts(head, text.into()))
    }
}

/// A refusal's code and message. The rest can repeat the request with its token, and would end up in an error.
pub(super) fn discreet(refusal: &str) -> String {
    let Some(code) = element(refusal, "Code") else {
        return refusal.to_owned();
    };
    let [code, message] =
        [code, element(refusal, "Message").unwrap_or_default()].map(partial_escape);
    format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>")
}

/// One key that `object_store` does not take would fail the whole listing.
fn with_valid_keys(listing: &str) -> String {
    let is_valid = |part: &str| {
        !part.is_empty() && unescape(part).is_ok_and(|part| PathPart::parse(&part).is_ok())
    };
    let entries = listing.split("<Key>").enumerate().map(|(place, entry)| {
        match entry.split_once("</Key>").filter(|_| place > 0) {
            Some((key, rest)) => {
                let name = key.strip_suffix('/').unwrap_or(key);
                let parts = name
                    .split('/')
                    .map(|part| if is_valid(part) { part } else { UNADDRESSABLE });
                format!(
                    "{}{}</Key>{rest}",
                    Vec::from_iter(parts).join("/"),
                    &key[name.len()..]
                )
            }
            None => entry.to_owned(),
        }
    });
    Vec::from_iter(entries).join("<Key>")
}
