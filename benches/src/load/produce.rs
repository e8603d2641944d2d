//! Producing with `acks=all`: as fast as the broker answers, or at a fixed rate.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kafka_protocol::messages::ProduceRequest;
use stoa_engine::ids::{Offset, PartitionId};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;

use super::requests::Requests;
use super::{Report, pace};
use crate::client::{Connection, Topic, block_on, check};
use crate::workload::Batches;

/// At a fixed rate every request that falls due is sent, however late. This bounds how late.
const LAG_MAX: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct Produce {
    /// In all, but at least one for each leader.
    pub connections: usize,
    /// Requests in flight on each connection.
    pub in_flight: usize,
    /// A request holds as many batches as fit in this, and at least one.
    pub request_bytes: usize,
    /// Without it, a request goes out whenever there is room in flight.
    pub events_per_second: Option<f64>,
    /// Sending stops after this long or after about `events_max`, whichever comes first.
    pub duration: Duration,
    pub events_max: u64,
}

impl Produce {
    /// Enough to saturate Kafka, which serves one request at a time on each connection.
    pub const fn flat_out(duration: Duration) -> Produce {
        let (connections, in_flight, request_bytes) = (8, 5, 1 << 20);
        Produce {
            connections,
            in_flight,
            request_bytes,
            events_per_second: None,
            duration,
            events_max: u64::MAX,
        }
    }

    /// Each batch waits for the acknowledgement of the one before.
    pub const fn one_at_a_time(duration: Duration) -> Produce {
        Produce { connections: 1, in_flight: 1, request_bytes: 0, ..Produce::flat_out(duration) }
    }
}

/// A batch that the broker acknowledged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    pub(super) partition: PartitionId,
    pub(super) base_offset: Offset,
    pub(super) due: Instant,
}

/// The latency is a request's, from when it was due to its acknowledgement.
pub fn produce(topic: &Topic, batches: &Arc<Batches>, options: Produce) -> Result<Report> {
    block_on(run(topic, batches, options, None, |_| {}))
}

/// With `credit`, each event that is sent takes one of its permits for good.
pub(super) async fn run(
    topic: &Topic,
    batches: &Arc<Batches>,
    options: Produce,
    credit: Option<Arc<Semaphore>>,
    on_receipt: impl Fn(Receipt) + Clone + Send + 'static,
) -> Result<Report> {
    let connections_per_leader = (options.connections / topic.leaders.len()).max(1);
    let mut connections = Vec::new();
    for leader in &topic.leaders {
        let requests = Arc::new(Requests::new(
            &topic.name,
            &leader.partitions,
            batches,
            options.request_bytes,
        )?);
        for _ in 0..connections_per_leader {
            connections.push((Connection::open(&leader.address).await?, Arc::clone(&requests)));
        }
    }

    let (start, count) = (Instant::now(), connections.len());
    let mut producers = JoinSet::new();
    for (index, (connection, requests)) in connections.into_iter().enumerate() {
        let events = requests.events_per_request();
        let gap =
            options.events_per_second.map(|rate| Duration::from_secs_f64(events as f64 / rate));
        let schedule = gap.map(|gap| pace::schedule(start, gap, index, count));
        let producer = Producer {
            connection,
            requests,
            in_flight: options.in_flight,
            requests_max: options.events_max.div_ceil(events * count as u64),
            credit: credit.clone(),
            start,
            deadline: start + options.duration,
        };
        producers.spawn(producer.run(schedule, on_receipt.clone()));
    }
    let mut total = Report::default();
    while let Some(report) = producers.join_next().await {
        total.absorb(&report??);
    }
    total.elapsed = start.elapsed();
    Ok(total)
}

/// One connection's share of the load.
struct Producer {
    connection: Connection,
    requests: Arc<Requests>,
    in_flight: usize,
    requests_max: u64,
    credit: Option<Arc<Semaphore>>,
    start: Instant,
    deadline: Instant,
}

impl Producer {
    async fn run(
        self,
        mut schedule: Option<impl Iterator<Item = Instant>>,
        on_receipt: impl Fn(Receipt),
    ) -> Result<Report> {
        let Producer { connection: Connection { requests: mut socket, mut responses }, .. } = self;
        let (requests, room) = (&*self.requests, &Semaphore::new(self.in_flight));
        let (sent, mut unanswered) = mpsc::channel(self.in_flight);

        // The socket is only borrowed: dropping it would shut the connection before the last answers.
        let socket = &mut socket;
        let send = async move {
            for _ in 0..self.requests_max {
                let place = room.acquire().await?;
                if let Some(credit) = &self.credit {
                    credit.acquire_many(requests.events_per_request().try_into()?).await?.forget();
                }
                let due = schedule.as_mut().and_then(Iterator::next).unwrap_or_else(Instant::now);
                if due >= self.deadline {
                    break;
                }
                ensure!(
                    due.elapsed() < LAG_MAX,
                    "the broker is {LAG_MAX:?} behind: lower the rate"
                );
                pace::wait_until(due).await;
                let bytes = requests.send(socket).await?;
                sent.send((due, bytes, place))
                    .await
                    .ok()
                    .context("the receiving half has failed")?;
            }
            anyhow::Ok(())
        };
        let receive = async move {
            let mut report = Report::default();
            while let Some((due, bytes, _place)) = unanswered.recv().await {
                let response = responses.next::<ProduceRequest>().await?;
                report.record(due.elapsed());
                let mut acknowledged = 0;
                for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses)
                {
                    check(answer.error_code, answer.error_message.as_deref())
                        .with_context(|| format!("cannot produce to partition {}", answer.index))?;
                    let (partition, base_offset) =
                        (PartitionId(answer.index), Offset(answer.base_offset));
                    on_receipt(Receipt { partition, base_offset, due });
                    acknowledged += 1;
                }
                ensure!(
                    acknowledged == requests.batches_per_request(),
                    "the broker left a batch unanswered"
                );
                report.acknowledge(requests.events_per_request(), self.start.elapsed());
                report.bytes += bytes;
            }
            Ok(report)
        };
        Ok(tokio::try_join!(send, receive)?.1)
    }
}
