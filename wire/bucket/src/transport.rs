//! Sends each HTTP request to the store, through its stalls and its throttling.
//!
//! A request that is sent twice can take effect twice, or be refused because of itself. The engine
//! allows for both, as it must for any write whose answer is lost.

use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use reqwest::StatusCode;
use reqwest::header::CONTENT_LENGTH;
use tokio::time::{Instant, sleep, sleep_until};

/// How long the store may be silent, before the size of a request counts.
const ANSWER_TIME: Duration = Duration::from_secs(5);
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
/// A small request with no answer by then is sent again, on a new connection.
const RESEND_AFTER: Duration = Duration::from_secs(2);
const SMALL_BYTES: usize = 1 << 20;
/// How long a store may go on saying that it is busy.
pub(crate) const THROTTLED_TIME: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// A heartbeat must get through soon after the store takes requests again.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What sending or receiving this much may take.
pub(crate) fn time_for(bytes: u64) -> Duration {
    ANSWER_TIME + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND)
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

/// A small answer counts only once all of it has arrived, because its body can stall too.
async fn send(client: &HttpClient, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
    let response = client.execute(request.clone()).await?;
    let length =
        response.headers().get(CONTENT_LENGTH).and_then(|text| text.to_str().ok()?.parse().ok());
    if length.is_some_and(|bytes: usize| bytes > SMALL_BYTES) {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
}

impl Transport {
    /// The first answer to any copy of the request.
    async fn answer_to(&self, request: &HttpRequest) -> Result<HttpResponse, HttpError> {
        let size_bytes = request.body().content_length();
        let (began, limit) = (Instant::now(), time_for(size_bytes as u64));
        let mut copies = FuturesUnordered::from_iter([send(&self.pooled, request)]);
        let mut resend_at = began + RESEND_AFTER;
        loop {
            tokio::select! {
                Some(outcome) = copies.next() => if outcome.is_ok() || copies.is_empty() {
                    return outcome;
                },
                () = sleep_until(resend_at), if size_bytes <= SMALL_BYTES => {
                    copies.push(send(&self.fresh, request));
                    resend_at += RESEND_AFTER;
                }
                () = sleep_until(began + limit) => {
                    return Err(HttpError::new(HttpErrorKind::Unknown, Silence(limit)));
                }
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
