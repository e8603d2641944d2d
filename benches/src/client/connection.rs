//! One connection to a broker. Its halves work apart, so that requests can be pipelined.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use kafka_protocol::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, DeleteTopicsRequest, FetchRequest,
    ListOffsetsRequest, MetadataRequest, OffsetCommitRequest, ProduceRequest, RequestHeader,
    ResponseHeader,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::time::timeout;

use crate::wait::PATIENCE;

const LENGTH_BYTES: usize = 4;
const READ_BYTES_MIN: usize = 16 << 10;
const RESPONSE_BYTES_MAX: usize = 256 << 20;

/// A request, and the one version of it that we speak. Kafka has had them all since 2.4.
pub trait Api: Request {
    const VERSION: i16;
}

macro_rules! versions {
    ($($request:ty = $version:literal,)*) => {$(
        impl Api for $request {
            const VERSION: i16 = $version;
        }
    )*};
}

versions! {
    ProduceRequest = 8,
    FetchRequest = 11,
    ListOffsetsRequest = 5,
    MetadataRequest = 8,
    OffsetCommitRequest = 7,
    CreateTopicsRequest = 4,
    CreatePartitionsRequest = 1,
    DeleteTopicsRequest = 3,
}

/// Encodes a request with its length and header. Responses come in order, so the correlation ID
/// need not tell requests apart: it is the API's key, and a frame can be sent many times.
pub fn frame<R: Api>(request: &R) -> Result<Vec<u8>> {
    let mut frame = vec![0; LENGTH_BYTES];
    RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(R::VERSION)
        .with_correlation_id(R::KEY.into())
        .with_client_id(Some(StrBytes::from_static_str("loadgen")))
        .encode(&mut frame, R::header_version(R::VERSION))?;
    request.encode(&mut frame, R::VERSION)?;
    let length = u32::try_from(frame.len() - LENGTH_BYTES)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

#[derive(Debug)]
pub struct Connection {
    pub requests: OwnedWriteHalf,
    pub responses: Responses,
}

impl Connection {
    pub async fn open(address: &str) -> Result<Connection> {
        let stream = TcpStream::connect(address)
            .await
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        let (socket, requests) = stream.into_split();
        Ok(Connection { requests, responses: Responses { socket, buffer: BytesMut::new() } })
    }

    pub async fn call<R: Api>(&mut self, request: &R) -> Result<R::Response> {
        self.requests.write_all(&frame(request)?).await?;
        self.responses.next::<R>().await
    }
}

#[derive(Debug)]
pub struct Responses {
    socket: OwnedReadHalf,
    /// Responses borrow from it, and it is used again once they are dropped.
    buffer: BytesMut,
}

impl Responses {
    /// The response to the oldest unanswered request, which must be an `R`.
    pub async fn next<R: Api>(&mut self) -> Result<R::Response> {
        self.fill(LENGTH_BYTES).await?;
        let length = self.buffer.get_u32() as usize;
        ensure!(
            length <= RESPONSE_BYTES_MAX,
            "a response claims {length} bytes: is this a Kafka port?"
        );
        self.fill(length).await?;
        let mut frame = self.buffer.split_to(length).freeze();
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(R::VERSION))?;
        ensure!(header.correlation_id == i32::from(R::KEY), "the broker answered out of order");
        R::Response::decode(&mut frame, R::VERSION)
    }

    async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.buffer.len() < bytes {
            self.buffer.reserve(bytes.max(READ_BYTES_MIN) - self.buffer.len());
            let read = timeout(PATIENCE, self.socket.read_buf(&mut self.buffer)).await;
            ensure!(
                read.context("the broker does not answer")?? > 0,
                "the broker closed the connection"
            );
        }
        Ok(())
    }
}
