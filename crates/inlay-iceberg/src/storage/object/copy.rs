//! S3's `UploadPartCopy` of a range, which `object_store` lacks.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{Method, Request, StatusCode};
use object_store::aws::{AmazonS3, AwsAuthorizer};
use object_store::client::{HttpClient, HttpRequestBody};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::signer::Signer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::element;

const TRIES: u32 = 4;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'/');

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Copier {
    store: AmazonS3,
    bucket: String,
    region: String,
    client: HttpClient,
    is_refused: AtomicBool,
}

/// One part of an upload.
pub(super) struct Target<'a> {
    pub(super) key: &'a Path,
    pub(super) upload: &'a str,
    /// From zero.
    pub(super) index: usize,
}

impl Copier {
    pub(super) fn new(
        store: AmazonS3,
        bucket: &str,
        region: Option<String>,
        client: HttpClient,
    ) -> Self {
        Self {
            store,
            bucket: bucket.to_owned(),
            region: region.unwrap_or("us-east-1".into()),
            client,
            is_refused: AtomicBool::new(false),
        }
    }

    /// False once the store has shown that it cannot copy.
    pub(super) fn works(&self) -> bool {
        !self.is_refused.load(Ordering::Relaxed)
    }

    pub(super) fn give_up(&self, why: &str) {
        if !self.is_refused.swap(true, Ordering::Relaxed) {
            log::warn!(
                "the bucket {} does not copy parts ({why}), so unchanged bytes are sent again",
                self.bucket
            );
        }
    }

    /// Returns `None` if the part has to be uploaded instead, which also shows any lasting fault.
    pub(super) async fn copy(
        &self,
        source: &Path,
        range: &Range<u64>,
        to: &Target<'_>,
    ) -> Option<PartId> {
        for tries in (0..TRIES).take_while(|_| self.works()) {
            if let Ok((status, reply)) = self.send(source, range, to).await {
                // A copy takes time, so S3 sends its status first and any error afterwards.
                let (code, tag) = (element(&reply, "Code"), element(&reply, "ETag"));
                match (status.as_u16(), code, tag) {
                    (200, None, Some(content_id)) => return Some(PartId { content_id }),
                    (200, Some(_), _) | (408 | 429 | 500 | 502.., ..) => {}
                    (200, ..) if !reply.is_empty() => {}
                    (404 | 416, ..) => return None,
                    (_, code, _) => self.give_up(&code.unwrap_or(format!("it answered {status}"))),
                }
            }
            if self.works() {
                tokio::time::sleep(Duration::from_millis(rand::random_range(50..100) << tries))
                    .await;
            }
        }
        None
    }

    async fn send(
        &self,
        source: &Path,
        range: &Range<u64>,
        to: &Target<'_>,
    ) -> Result<(StatusCode, String), Cause> {
        // This is the one way to have the store spell an object's URL.
        let mut url = self
            .store
            .signed_url(Method::PUT, to.key, Duration::from_secs(1))
            .await?;
        (url.query_pairs_mut().clear())
            .append_pair("partNumber", &(to.index + 1).to_string())
            .append_pair("uploadId", to.upload);
        let source = format!(
            "{}/{}",
            self.bucket,
            utf8_percent_encode(source.as_ref(), RESERVED)
        );
        let mut request = Request::put(url.as_str())
            .header("content-length", "0")
            .header("x-amz-copy-source", source)
            .header(
                "x-amz-copy-source-range",
                format!("bytes={}-{}", range.start, range.end - 1),
            )
            .body(HttpRequestBody::empty())?;
        let credential = self.store.credentials().get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &self.region).authorize(&mut request, None);
        let (head, body) = self.client.execute(request).await?.into_parts();
        Ok((
            head.status,
            String::from_utf8_lossy(&body.bytes().await?).into_owned(),
        ))
    }
}
