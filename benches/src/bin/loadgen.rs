//! Puts load on any broker that speaks Kafka, from one thread.

use std::num::{NonZeroU16, NonZeroU64};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};
use kafka_protocol::ResponseError;
use stoa_benches::client::Topic;
use stoa_benches::load::{self, Fetch, Produce, Report};
use stoa_benches::parse_seconds;
use stoa_benches::workload::{Batches, Values, Workload};
use stoa_engine::batch::Codec;

/// Put load on any broker that speaks Kafka. Any error code from the broker fails the run.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Any broker of the cluster
    #[arg(long, global = true, value_name = "HOST:PORT", default_value = "127.0.0.1:9092")]
    bootstrap: String,
    #[arg(long, global = true, default_value = "loadgen")]
    topic: String,
    /// Connections in all, but at least one for each leader
    #[arg(long, global = true, default_value = "8")]
    connections: NonZeroU16,
    /// Stop after this long
    #[arg(long, global = true, default_value = "10", value_parser = parse_seconds)]
    seconds: Duration,
    /// Print one JSON object in place of the table
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Produce with acks=all, and time each request until its acknowledgement
    Produce(Sending),
    /// Read the topic from its start, and time each fetch
    Fetch {
        /// Decompress the batches and walk their events
        #[arg(long)]
        decode: bool,
    },
    /// Produce with consumers at the tail, and time each batch from end to end
    Tail(Sending),
}

#[derive(Args)]
struct Sending {
    /// Partitions of the topic, if it has to be created
    #[arg(long, default_value_t = 128)]
    partitions: i32,
    /// What an event holds: this many incompressible bytes, or "json" for 200 bytes in 8 fields
    #[arg(long, value_name = "BYTES|json", default_value = "1024", value_parser = parse_values)]
    event: Values,
    /// Give events keys, of this many different ones
    #[arg(long, default_value_t = 0)]
    keys: u32,
    /// uncompressed, gzip, snappy, lz4 or zstd
    #[arg(long, default_value = "uncompressed", value_parser = |name: &str| Codec::named(name).ok_or("unknown codec"))]
    codec: Codec,
    /// The size of a batch after compression; 0 for one event
    #[arg(long, default_value_t = 16_384)]
    batch_bytes: usize,
    /// A request takes a batch for each partition until it is this large; 0 for one batch
    #[arg(long, default_value_t = 1 << 20)]
    request_bytes: usize,
    /// Requests in flight on each connection
    #[arg(long, default_value = "5")]
    in_flight: NonZeroU16,
    /// Send this many events a second, and count latency from when each request was due
    #[arg(long)]
    rate: Option<NonZeroU64>,
    /// Stop after about this many events
    #[arg(long)]
    events: Option<u64>,
}

fn parse_values(text: &str) -> Result<Values, &'static str> {
    match text {
        "json" => Ok(Values::Json),
        _ => text
            .parse()
            .map(|bytes| Values::Random { bytes })
            .map_err(|_| "expected a size in bytes, or \"json\""),
    }
}

impl Arguments {
    fn run(&self) -> Result<Report> {
        match &self.command {
            Command::Produce(sending) => self.send(sending, load::produce),
            Command::Tail(sending) => self.send(sending, load::tail),
            &Command::Fetch { decode } => {
                let options = Fetch {
                    connections: self.connections.get().into(),
                    decode,
                    duration: self.seconds,
                };
                load::fetch(&Topic::find(&self.bootstrap, &self.topic)?, options)
            }
        }
    }

    fn send(
        &self,
        sending: &Sending,
        load: fn(&Topic, &Arc<Batches>, Produce) -> Result<Report>,
    ) -> Result<Report> {
        let topic = match Topic::find(&self.bootstrap, &self.topic) {
            Err(error) if error.downcast_ref() == Some(&ResponseError::UnknownTopicOrPartition) => {
                Topic::create(&self.bootstrap, &self.topic, sending.partitions, &[])?
            }
            found => found?,
        };
        let &Sending { event: values, keys, codec, batch_bytes, request_bytes, .. } = sending;
        let options = Produce {
            connections: self.connections.get().into(),
            in_flight: sending.in_flight.get().into(),
            request_bytes,
            events_per_second: sending.rate.map(|rate| rate.get() as f64),
            duration: self.seconds,
            events_max: sending.events.unwrap_or(u64::MAX),
        };
        load(&topic, &Arc::new(Workload { values, keys, codec, batch_bytes }.build()), options)
    }
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    match arguments.run() {
        Ok(report) if arguments.json => println!("{}", report.to_json()),
        Ok(report) => println!("{report}"),
        Err(error) => {
            eprintln!("loadgen: {error:#}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}
