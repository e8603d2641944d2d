//! One connection to one broker, with one request at a time.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, RequestHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use rustls::pki_types::ServerName;
use stoa_kafka::client::sanitise_answer;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::client::requests::Request;
use crate::client::settings::Settings;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long a broker may be silent, before an answer or within one.
const SILENCE: Duration = Duration::from_secs(30);
/// Room for the largest batch, and for the metadata of the largest cluster.
const MAX_ANSWER_BYTES: usize = 128 << 20;
/// Before it is known to be a broker.
const MAX_FIRST_ANSWER_BYTES: usize = 64 << 10;
/// How the records of TLS begin that a plain client may get.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];

trait Stream: AsyncRead + AsyncWrite + Unpin + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Stream for T {}

/// What the answers to fetches may take together, until their events are stored.
#[derive(Clone)]
pub(crate) struct Room {
    bytes: Arc<Semaphore>,
    pub(crate) limit_bytes: usize,
}

pub(crate) type Held = Option<OwnedSemaphorePermit>;

impl Room {
    pub(crate) fn new(limit_bytes: usize) -> Room {
        Room { bytes: Semaphore::new(limit_bytes).into(), limit_bytes }
    }
}

pub(crate) struct Connection {
    stream: Box<dyn Stream>,
    client_id: StrBytes,
    versions: Vec<ApiVersion>,
    correlation_id: i32,
}

pub(super) fn unfit(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}

async fn within<T>(limit: Duration, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent =
        |_| io::Error::new(ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()));
    timeout(limit, step).await.map_err(silent)?
}

impl Connection {
    /// It has not logged in yet.
    pub(super) async fn open(
        (host, port): (&str, u16),
        settings: &Settings,
    ) -> io::Result<Connection> {
        let opening = async {
            let socket = TcpStream::connect((host, port)).await?;
            socket.set_nodelay(true)?;
            let stream: Box<dyn Stream> = match &settings.tls {
                None => Box::new(socket),
                Some(tls) => {
                    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
                    let stream = TlsConnector::from(tls.clone()).connect(name, socket).await;
                    Box::new(stream.map_err(|error| {
                        unfit(format!(
                            "TLS failed ({error}); check that this port has TLS, and that ssl.ca.location has the authority of its certificate"
                        ))
                    })?)
                }
            };
            let client_id = StrBytes::from_string(settings.client_id.clone());
            let mut connection =
                Connection { stream, client_id, versions: Vec::new(), correlation_id: 0 };
            connection.versions =
                connection.exchange(&ApiVersionsRequest::default(), 0, None).await?.0.api_keys;
            Ok(connection)
        };
        within(CONNECT_TIME, opening).await
    }

    pub(crate) fn limit_version<R: Request>(&mut self, newest: i16) {
        for api in self.versions.iter_mut().filter(|api| api.api_key == R::KEY) {
            api.max_version = api.max_version.min(newest);
        }
    }

    /// The one that would be sent. `None` if the broker has none in common.
    pub(crate) fn version_of<R: Request>(&self) -> Option<i16> {
        let offered = self.versions.iter().find(|api| api.api_key == R::KEY)?;
        Some(offered.max_version.min(*R::SENT.end()))
            .filter(|version| *version >= offered.min_version.max(*R::SENT.start()))
    }

    /// After an error, or if this is dropped, the connection is of no more use.
    pub(super) async fn call<R: Request>(
        &mut self,
        request: &R,
        room: Option<&Room>,
    ) -> io::Result<(R::Response, Held)> {
        let lacking = || {
            let api = ApiKey::try_from(R::KEY).expect("it is Kafka's");
            unfit(format!("it lacks {api:?} {:?}; a mirror needs Kafka 2.0 or later", R::SENT))
        };
        self.exchange(request, self.version_of::<R>().ok_or_else(lacking)?, room).await
    }

    async fn exchange<R: Request>(
        &mut self,
        request: &R,
        version: i16,
        room: Option<&Room>,
    ) -> io::Result<(R::Response, Held)> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.client_id.clone()));
        let mut frame = vec![0; 4];
        let encoded = header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version));
        encoded.map_err(|error| unfit(format!("a request cannot be encoded: {error}")))?;
        let size = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&size.to_be_bytes());
        within(SILENCE, async {
            self.stream.write_all(&frame).await.and(self.stream.flush().await)
        })
        .await?;

        let (answer, held) = self.receive(room).await?;
        let body = answer
            .strip_prefix(&self.correlation_id.to_be_bytes())
            .ok_or_else(|| unfit("it does not answer as Kafka does"))?;
        let sound =
            sanitise_answer(R::SHAPE, version, R::Response::header_version(version) >= 1, body);
        let decoded = sound.and_then(|sound| {
            R::Response::decode(&mut Bytes::from(sound), version).map_err(|error| error.to_string())
        });
        Ok((decoded.map_err(|cause| unfit(format!("its answer is malformed: {cause}")))?, held))
    }

    async fn receive(&mut self, room: Option<&Room>) -> io::Result<(Vec<u8>, Held)> {
        let size = within(SILENCE, self.stream.read_u32()).await?;
        let limit_bytes =
            if self.versions.is_empty() { MAX_FIRST_ANSWER_BYTES } else { MAX_ANSWER_BYTES };
        let size_bytes = match size as usize {
            size_bytes if size_bytes <= limit_bytes => size_bytes,
            _ if size.to_be_bytes().starts_with(&TLS_ALERT) => {
                return Err(unfit("it expects TLS; give -X security.protocol=SSL or SASL_SSL"));
            }
            _ if self.versions.is_empty() => return Err(unfit("it does not answer as Kafka does")),
            size_bytes => {
                return Err(unfit(format!(
                    "an answer has {size_bytes} bytes, and may have {limit_bytes}"
                )));
            }
        };
        let held = match room {
            Some(room) => room
                .bytes
                .clone()
                .acquire_many_owned(size_bytes.min(room.limit_bytes) as u32)
                .await
                .ok(),
            None => None,
        };
        let mut answer = Vec::with_capacity(size_bytes);
        while let left_bytes @ 1.. = size_bytes - answer.len() {
            if within(SILENCE, self.stream.read_buf(&mut (&mut answer).limit(left_bytes))).await?
                == 0
            {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        Ok((answer, held))
    }
}
