//! Waits for a store that is slow or busy, and asks again when a request stalls.
//!
//! `object_store` has one limit for a whole request, which a large one passes on a slow line. Its
//! waits between tries hardly grow, so they are over before a store stops throttling.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use http_body_util::{BodyExt, StreamBody};
use object_store::client::{
    HttpClient, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody, HttpService,
};
use tokio::time::{sleep, timeout};

use super::replies::discreet;

/// How long a store may say nothing, unless `s3.request-timeout` tells.
pub(super) const SILENCE: Duration = Duration::from_secs(30);

/// A request cannot be watched as it goes out, so it gets one more period of silence for this many bytes.
const BYTES_PER_SILENCE: usize = 1 << 20;

const MOST_STALLS: u32 = 3;
const THROTTLED_AT_MOST: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// A reply up to this size is read whole, so that a stall within it is tried again too.
const SMALL_REPLY_BYTES: u64 = 1 << 20;

#[derive(Debug)]
pub(super) struct Patient {
    pub(super) client: HttpClient,
    pub(super) silence: Duration,
}

#[async_trait]
impl HttpService for Patient {
    /// Any request may be repeated, since no name is used for two files.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (started, mut stalls, mut wait) = (Instant::now(), 0, Duration::from_millis(100));
        // `object_store` tries again after any other kind, and would multiply our tries.
        let give_up =
            |cause: String| HttpError::new(HttpErrorKind::Unknown, std::io::Error::other(cause));
        loop {
            match self.exchange(request.clone()).await {
                Ok(reply) if matches!(reply.status().as_u16(), 429 | 503) => {
                    if started.elapsed() > THROTTLED_AT_MOST {
                        let (status, body) = (reply.status(), reply.into_body().bytes().await?);
                        let text = discreet(&String::from_utf8_lossy(&body));
                        return Err(give_up(format!("{status} for two minutes: {text}")));
                    }
                    sleep(rand::random_range(wait / 2..=wait)).await;
                    wait = LONGEST_WAIT.min(wait * 2);
                }
                Err(cause)
                    if cause.kind() == HttpErrorKind::Timeout
                        && started.elapsed() >= self.silence =>
                {
                    stalls += 1;
                    if stalls == MOST_STALLS {
                        return Err(give_up(format!(
                            "the store did not answer in {stalls} tries"
                        )));
                    }
                }
                outcome => return outcome,
            }
        }
    }
}

impl Patient {
    async fn exchange(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let periods = 1 + request.body().content_length() / BYTES_PER_SILENCE;
        let limit = self.silence.saturating_mul(periods as u32);
        let reply = timeout(limit, self.client.execute(request)).await;
        let (head, body) = reply.map_err(stalled)??.into_parts();
        let length =
            (head.headers.get("content-length")).and_then(|text| text.to_str().ok()?.parse().ok());
        let parts = watched(body, self.silence);
        let body = match length.is_some_and(|length: u64| length > SMALL_REPLY_BYTES) {
            // After a stall in here, `object_store` asks for the rest.
            true => HttpResponseBody::new(StreamBody::new(parts.map_ok(http_body::Frame::data))),
            false => Bytes::from(parts.try_collect::<Vec<_>>().await?.concat()).into(),
        };
        Ok(HttpResponse::from_parts(head, body))
    }
}

/// The parts of a body, or an error if the next one takes too long.
fn watched(
    body: HttpResponseBody,
    silence: Duration,
) -> impl Stream<Item = Result<Bytes, HttpError>> + Send + Sync {
    futures::stream::try_unfold(body, move |mut body| async move {
        let frame = timeout(silence, body.frame()).await.map_err(stalled)?;
        Ok(frame
            .transpose()?
            .map(|frame| (frame.into_data().unwrap_or_default(), body)))
    })
}

fn stalled(cause: tokio::time::error::Elapsed) -> HttpError {
    HttpError::new(HttpErrorKind::Timeout, cause)
}
