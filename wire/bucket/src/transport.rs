//! Sends each HTTP request to the store, through its stalls and its throttling.
//!
//! A request that is sent twice can take effect twice, or be refused because of itself. The engine
//! allows for both, as it must for any write whose answer is lost.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Method, StatusCode};
use tokio::time::{Instant, sleep, timeout_at};

/// How long the store may be silent, before the size of a request counts.
const ANSWER_TIME: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
/// A small request with no answer by then is sent again, on a new connection.
const RESEND_AFTER: Duration = Duration::from_secs(2);
const SMALL_BYTES: u64 = 1 << 20;
/// How long a store may go on saying that it is busy.
pub(crate) const THROTTLED_TIME: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// A heartbeat must get through soon after the store takes requests again.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What sending or receiving this much may take.
pub(crate) fn time_for(bytes: u64) -> Duration {
    ANSWER_TIME + transfer_time(bytes)
}

fn transfer_time(bytes: u64) -> Duration {
    Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
}

#[derive(Debug, thiserror::Error)]
#[error("the store did not answer in {} s", .0.as_secs())]
pub(crate) struct Silence(pub(crate) Duration);

#[derive(Debug, thiserror::Error)]
#[error("the bucket is not in the region {asked}; set AWS_REGION to {}", .actual.as_deref().unwrap_or("its own"))]
pub(crate) struct WrongRegion {
    asked: String,
    actual: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Connector {
    pub(crate) region: String,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options| ReqwestConnector::default().connect(options);
        let without_pool = options.clone().with_pool_max_idle_per_host(0);
        let (pooled, fresh) = (connect(options)?, connect(&without_pool)?);
        Ok(HttpClient::new(Transport { pooled, fresh, region: self.region.clone() }))
    }
}

#[derive(Debug)]
struct Transport {
    pooled: HttpClient,
    /// Opens a connection for each request.
    fresh: HttpClient,
    region: String,
}

/// A small answer counts only once all of it has arrived, because its body can stall too. Its
/// length is noted in `answer_bytes` as soon as that is known.
async fn send(
    client: &HttpClient,
    request: &HttpRequest,
    answer_bytes: &AtomicU64,
) -> Result<HttpResponse, HttpError> {
    let response = client.execute(request.clone()).await?;
    let length =
        response.headers().get(CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
    if length.is_some_and(|bytes| bytes > SMALL_BYTES) {
        return Ok(response);
    }
    answer_bytes.fetch_max(length.unwrap_or(0), Relaxed);
    let (head, body) = response.into_parts();
    Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
}

/// Whether a copy may have got this answer only because another is under way.
fn is_busy(status: StatusCode) -> bool {
    status.is_server_error()
        || matches!(status, StatusCode::CONFLICT | StatusCode::TOO_MANY_REQUESTS)
}

impl Transport {
    /// The first answer to any copy of the request.
    async fn answer_to(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        // These begin or end an upload in parts, or delete many objects, and may well be slow.
        if request.method() == Method::POST {
            return self.pooled.execute(request.clone()).await;
        }
        let (request_bytes, answer_bytes) =
            (request.body().content_length() as u64, AtomicU64::new(0));
        let mut copies = FuturesUnordered::from_iter([send(&self.pooled, request, &answer_bytes)]);
        let (began, mut sent) = (Instant::now(), 1);
        loop {
            let bytes = request_bytes + answer_bytes.load(Relaxed);
            let (limit, resend) = (time_for(bytes), transfer_time(bytes) + sent * RESEND_AFTER);
            if began.elapsed() >= limit {
                return Err(HttpError::new(HttpErrorKind::Unknown, Silence(limit)));
            }
            if began.elapsed() >= resend {
                if request_bytes <= SMALL_BYTES {
                    copies.push(send(&self.fresh, request, &answer_bytes));
                }
                sent += 1;
            } else if let Ok(Some(outcome)) =
                timeout_at(began + limit.min(resend), copies.next()).await
                && (copies.is_empty()
                    || outcome.as_ref().is_ok_and(|answer| !is_busy(answer.status())))
            {
                return outcome;
            }
        }
    }

    /// S3 answers 301 at another region's address, and 400 to another region's signature.
    fn check_region(&self, response: &HttpResponse) -> Result<(), WrongRegion> {
        let named =
            response.headers().get("x-amz-bucket-region").and_then(|name| name.to_str().ok());
        let actual = named.filter(|name| *name != self.region).map(str::to_owned);
        match (response.status(), &actual) {
            (StatusCode::MOVED_PERMANENTLY, _) | (StatusCode::BAD_REQUEST, Some(_)) => {
                Err(WrongRegion { asked: self.region.clone(), actual })
            }
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (give_up_at, mut pause) = (Instant::now() + THROTTLED_TIME, FIRST_PAUSE);
        loop {
            let response = self.answer_to(&request).await?;
            self.check_region(&response)
                .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
            let is_throttled = matches!(
                response.status(),
                StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS
            );
            if !is_throttled || Instant::now() >= give_up_at {
                return Ok(response);
            }
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}
