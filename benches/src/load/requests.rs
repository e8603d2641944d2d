//! Produce requests, gathered by the kernel from prebuilt pieces.
//!
//! Whole prebuilt requests would bring each partition the same few batches again and again, and a
//! broker that stores a partition's events together would compress them to nothing. So each
//! partition walks through the whole pool, starting far from where its neighbours do.

use std::f64::consts::GOLDEN_RATIO;
use std::io::IoSlice;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::{ProduceRequest, TopicName};
use stoa_engine::ids::PartitionId;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use crate::client::frame;
use crate::workload::Batches;

const ACKS_ALL: i16 = -1;
const TIMEOUT_MS: i32 = 60_000;

/// The requests for one leader, shared by all connections to it.
pub(super) struct Requests {
    batches: Arc<Batches>,
    partitions: Vec<PartitionId>,
    batches_per_request: usize,
    /// A frame up to its first partition, without its length.
    head: Vec<u8>,
    /// How many batches have been handed out.
    sent: AtomicUsize,
}

impl Requests {
    /// As in Kafka's own producer, a request takes one batch for each partition until it is full.
    pub(super) fn new(
        topic: &TopicName,
        partitions: &[PartitionId],
        batches: &Arc<Batches>,
        request_bytes: usize,
    ) -> Result<Requests> {
        let batch_bytes = batches.workload.batch_bytes.max(batches.pool[0].len());
        let batches_per_request = (request_bytes / batch_bytes).clamp(1, partitions.len());
        let topic = TopicProduceData::default().with_name(topic.clone());
        let empty = ProduceRequest::default()
            .with_acks(ACKS_ALL)
            .with_timeout_ms(TIMEOUT_MS)
            .with_topic_data(vec![topic]);
        // In this version an empty request ends with its count of partitions.
        let empty = frame(&empty)?;
        let head =
            [&empty[4..empty.len() - 4], &(batches_per_request as u32).to_be_bytes()].concat();
        let (batches, partitions) = (Arc::clone(batches), partitions.to_vec());
        Ok(Requests { batches, partitions, batches_per_request, head, sent: AtomicUsize::new(0) })
    }

    pub(super) fn batches_per_request(&self) -> usize {
        self.batches_per_request
    }

    pub(super) fn events_per_request(&self) -> u64 {
        self.batches_per_request as u64 * self.batches.events_per_batch
    }

    /// The `number`th batch of all, and its partition.
    fn batch(&self, number: usize) -> (PartitionId, &[u8]) {
        let pool = &self.batches.pool;
        let (lap, partition) =
            (number / self.partitions.len(), self.partitions[number % self.partitions.len()]);
        let first = (f64::from(partition.0) * GOLDEN_RATIO).fract() * pool.len() as f64;
        (
            partition,
            &pool[if self.batches.is_dealt { number } else { first as usize + lap } % pool.len()],
        )
    }

    /// Sends the next request, and returns the size of its batches.
    pub(super) async fn send(&self, socket: &mut (impl AsyncWrite + Unpin)) -> Result<u64> {
        let first = self.sent.fetch_add(self.batches_per_request, Ordering::Relaxed);
        let (labels, batches): (Vec<_>, Vec<_>) = (first..first + self.batches_per_request)
            .map(|number| self.batch(number))
            .map(|(partition, batch)| {
                ([partition.0, batch.len() as i32].map(i32::to_be_bytes), batch)
            })
            .unzip();
        let batch_bytes: usize = batches.iter().map(|batch| batch.len()).sum();
        let length =
            i32::try_from(self.head.len() + size_of_val(&labels[..]) + batch_bytes)?.to_be_bytes();

        let partitions =
            labels.iter().zip(batches).flat_map(|(label, batch)| [label.as_flattened(), batch]);
        let mut pieces: Vec<_> =
            [&length[..], &self.head].into_iter().chain(partitions).map(IoSlice::new).collect();
        let mut unsent = &mut pieces[..];
        while !unsent.is_empty() {
            let written = socket.write_vectored(unsent).await?;
            ensure!(written > 0, "the broker closed the connection");
            IoSlice::advance_slices(&mut unsent, written);
        }
        Ok(batch_bytes as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use bytes::{Buf, Bytes};
    use kafka_protocol::protocol::{Decodable, decode_request_header_from_buffer};
    use stoa_engine::batch::Batch;

    use super::*;
    use crate::client::{Api, block_on};
    use crate::workload::Workload;

    fn requests(partitions: i32, request_bytes: usize) -> Requests {
        let batches = Arc::new(Workload::random(100, 1000).build_pool(200_000));
        let partitions: Vec<_> = (0..partitions).map(PartitionId).collect();
        Requests::new(&TopicName("clicks".into()), &partitions, &batches, request_bytes).unwrap()
    }

    #[test]
    fn gathered_requests_decode_and_go_round_the_partitions() {
        let requests = requests(5, 3000);
        for expected in [[0, 1, 2], [3, 4, 0]] {
            let mut frame = Vec::new();
            block_on(requests.send(&mut frame)).unwrap();
            let mut frame = Bytes::from(frame);
            assert_eq!(frame.get_u32() as usize, frame.len());
            decode_request_header_from_buffer(&mut frame).unwrap();
            let request = ProduceRequest::decode(&mut frame, ProduceRequest::VERSION).unwrap();
            assert!(frame.is_empty());
            let partitions = &request.topic_data[0].partition_data;
            assert_eq!(
                partitions.iter().map(|partition| partition.index).collect::<Vec<_>>(),
                expected
            );
            assert!(
                partitions
                    .iter()
                    .all(|partition| Batch::produced(partition.records.as_ref().unwrap()).is_ok())
            );
        }
    }

    #[test]
    fn a_partition_gets_the_whole_pool_before_any_batch_twice() {
        let requests = requests(50, 1 << 20);
        let pool = requests.batches.pool.len();
        let distinct: HashSet<_> = (0..pool).map(|lap| requests.batch(lap * 50 + 7).1).collect();
        assert_eq!(distinct.len(), pool);
    }

    #[test]
    fn neighbouring_partitions_get_different_batches() {
        let requests = requests(50, 1 << 20);
        let distinct: HashSet<_> = (0..50).map(|number| requests.batch(number).1).collect();
        assert_eq!(distinct.len(), 50);
    }
}
