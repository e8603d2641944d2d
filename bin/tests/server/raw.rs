//! A Kafka client that sends exactly what it is told to.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{
    FetchRequest, ProduceRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest,
    SaslHandshakeRequest, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use stoa_engine::batch::{Batch, BatchBuilder, Codec, Event};
use stoa_engine::ids::Offset;

use crate::harness::{Server, password};

pub(crate) struct Raw(pub(crate) TcpStream);

pub(crate) fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.to_owned())
}

/// The topic that these helpers use.
pub(crate) fn topic() -> TopicName {
    TopicName(text("t"))
}

/// Each event has a timestamp, a key and a value.
pub(crate) fn batch_with(mut builder: BatchBuilder, events: &[(i64, &str, &str)]) -> Vec<u8> {
    for ((timestamp_ms, key, value), offset) in events.iter().zip(0..) {
        let event = Event {
            offset: Offset(offset),
            timestamp_ms: *timestamp_ms,
            key: Some(key.as_bytes()),
            value: Some(value.as_bytes()),
        };
        builder.push(event, std::iter::empty());
    }
    builder.finish()
}

pub(crate) fn batch(value: &str) -> Vec<u8> {
    batch_with(BatchBuilder::new(Codec::None), &[(1, "k", value)])
}

pub(crate) fn produce_request(batches: &[(i32, &[u8])]) -> ProduceRequest {
    let data = batches.iter().map(|(index, bytes)| {
        PartitionProduceData::default()
            .with_index(*index)
            .with_records(Some(Bytes::copy_from_slice(bytes)))
    });
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![
        TopicProduceData::default().with_name(topic()).with_partition_data(data.collect()),
    ])
}

pub(crate) fn fetch_request(offsets: &[(i32, i64)], max_bytes: i32) -> FetchRequest {
    let partitions = offsets.iter().map(|(index, offset)| {
        FetchPartition::default()
            .with_partition(*index)
            .with_fetch_offset(*offset)
            .with_partition_max_bytes(max_bytes)
    });
    FetchRequest::default().with_min_bytes(1).with_max_bytes(max_bytes).with_topics(vec![
        FetchTopic::default().with_topic(topic()).with_partitions(partitions.collect()),
    ])
}

pub(crate) fn batches(data: &PartitionData) -> Vec<Batch<'_>> {
    let mut rest = &data.records.as_ref().expect("records are never null")[..];
    std::iter::from_fn(|| (!rest.is_empty()).then(|| Batch::read(&mut rest).unwrap())).collect()
}

pub(crate) fn offsets(data: &PartitionData) -> Vec<i64> {
    let of_batch = |batch: Batch<'_>| -> Vec<_> {
        batch
            .records(&mut Vec::new(), usize::MAX)
            .unwrap()
            .map(|record| batch.base_offset().0 + record.unwrap().offset_delta)
            .collect()
    };
    batches(data).into_iter().flat_map(of_batch).collect()
}

impl Raw {
    pub(crate) fn connect(address: &str) -> Raw {
        let socket = TcpStream::connect(address).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(120)))
            .and(socket.set_nodelay(true))
            .unwrap();
        Raw(socket)
    }

    /// Creates the topic `t`, and connects to the first shard.
    pub(crate) fn with_topic(server: &Server, options: &str) -> Raw {
        server.run(&format!("topic create t {options}"));
        Raw::connect(&server.brokers[0])
    }

    /// With PLAIN. `None` if the login is refused.
    pub(crate) fn log_in(address: &str, user: &str) -> Option<Raw> {
        let mut client = Raw::connect(address);
        client.call(1, &SaslHandshakeRequest::default().with_mechanism(text("PLAIN")));
        let message = format!("\0{user}\0{}", password(user));
        let answer =
            client.call(2, &SaslAuthenticateRequest::default().with_auth_bytes(message.into()));
        (answer.error_code == 0).then_some(client)
    }

    pub(crate) fn send_frame(&mut self, request: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat())
    }

    pub(crate) fn send<R: Request>(&mut self, version: i16, request: &R) -> io::Result<()> {
        let mut bytes = Vec::new();
        RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .encode(&mut bytes, R::header_version(version))
            .unwrap();
        request.encode(&mut bytes, version).unwrap();
        self.send_frame(&bytes)
    }

    pub(crate) fn receive<R: Request>(&mut self, version: i16) -> io::Result<R::Response> {
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame)?;
        let mut frame = Bytes::from(frame);
        ResponseHeader::decode(&mut frame, R::Response::header_version(version)).unwrap();
        let response = R::Response::decode(&mut frame, version).unwrap();
        assert!(frame.is_empty(), "the answer has bytes left over");
        Ok(response)
    }

    pub(crate) fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        self.send(version, request).and_then(|()| self.receive::<R>(version)).unwrap()
    }

    /// The error code and the base offset.
    pub(crate) fn produce(&mut self, partition: i32, batch: &[u8]) -> (i16, i64) {
        let answer = self
            .call(9, &produce_request(&[(partition, batch)]))
            .responses
            .remove(0)
            .partition_responses
            .remove(0);
        (answer.error_code, answer.base_offset)
    }

    pub(crate) fn fetch(&mut self, partition: i32, offset: i64, max_bytes: i32) -> PartitionData {
        self.call(12, &fetch_request(&[(partition, offset)], max_bytes))
            .responses
            .remove(0)
            .partitions
            .remove(0)
    }

    pub(crate) fn is_closed(&mut self) -> bool {
        self.0
            .read(&mut [0])
            .map_or_else(|error| error.kind() == io::ErrorKind::ConnectionReset, |count| count == 0)
    }
}
