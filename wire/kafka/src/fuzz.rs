//! What the `request` fuzz target runs: any requests against a live broker on a simulated disk.
//!
//! The input is a series of choices. Most make a request of an API's shape, with names and numbers
//! that mean something to the broker. Some send bytes as they are.

#![expect(clippy::disallowed_methods, reason = "it sets the engine up, for no client")]

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::BufMut;
use stoa_engine::batch::{BatchBuilder, Codec, Event, Sequence};
use stoa_engine::disk::SimulatedDisk;
use stoa_engine::host::{Config, Running};
use stoa_engine::ids::{Offset, Producer, ProducerId, TableId, ViewId};

use crate::api::APIS;
use crate::codec::Writer;
use crate::shape::{Field, Kind};
use crate::{Kafka, Listening};
use stoa_engine::cluster::Address;

/// Inputs share a broker, because starting one takes milliseconds. A new one bounds their state.
const INPUTS_FOR_EACH_BROKER: usize = 50;
const MAX_REQUESTS: usize = 12;
/// A fetch or a join may wait far longer, and is left to it.
const PATIENCE: Duration = Duration::from_millis(10);
const WORDS: [&str; 16] = [
    "t",
    "t",
    "g",
    "x",
    "",
    "0",
    "-1",
    "*",
    "consumer",
    "range",
    "User:a",
    "PLAIN",
    "retention.ms",
    "cleanup.policy",
    "compact",
    "message.timestamp.before.max.ms",
];

struct Target {
    address: SocketAddr,
    topic: TableId,
    inputs: usize,
    _listening: Listening,
    _running: Running,
}

impl Target {
    fn start() -> Target {
        let disk = Some(Arc::new(SimulatedDisk::new(0)) as _);
        let config = Config {
            shards: Some(1),
            disk,
            directory: "/data".into(),
            memory_bytes: Some(64 << 20),
            ..Config::default()
        };
        let (running, socket) =
            (Running::start(config).unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (engine, address) = (running.engine(), socket.local_addr().unwrap());
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let create = engine.change_catalog(|catalog, clock| {
            catalog.create_topic(ViewId(0), "t", Some(2), &Default::default(), clock)
        });
        let topic = runtime.block_on(create).unwrap().id;
        let sockets = vec![(socket, Address { host: "localhost".into(), port: address.port() })];
        let listening = runtime.block_on(Kafka::new(engine.clone(), None, false).listen(
            ViewId(0),
            "",
            sockets,
        ));
        Target { address, topic, inputs: 0, _listening: listening.unwrap(), _running: running }
    }

    fn connect(&self, patience: Duration) -> TcpStream {
        let socket = TcpStream::connect(self.address).expect("the broker listens");
        // Otherwise closed connections would use up the machine's ports.
        socket2::SockRef::from(&socket).set_linger(Some(Duration::ZERO)).unwrap();
        socket.set_read_timeout(Some(patience)).unwrap();
        socket
    }
}

struct Choices<'a> {
    rest: &'a [u8],
    topic: TableId,
}

impl<'a> Choices<'a> {
    fn below(&mut self, count: usize) -> usize {
        self.rest.split_off_first().map_or(0, |byte| usize::from(*byte) % count)
    }

    fn bytes(&mut self) -> &'a [u8] {
        let length = self.below(256).min(self.rest.len());
        self.rest.split_off(..length).unwrap_or_default()
    }

    fn number(&mut self, size: usize) -> i64 {
        let largest = i64::MAX >> (64 - 8 * size.min(8));
        match self.below(16) {
            small @ 0..=4 => small as i64,
            5..=7 => -1,
            8 => -2,
            9 => 10_000,
            10 => largest,
            11 => -largest - 1,
            12 => self.below(256) as i64,
            _ => (0..size.min(8)).fold(0, |number, _| number << 8 | self.below(256) as i64),
        }
    }

    fn batch(&mut self) -> Vec<u8> {
        let mut builder = BatchBuilder::new(Codec::ALL[self.below(5)]);
        builder.sequence = (self.below(2) == 1).then(|| Sequence {
            producer: Producer { id: ProducerId(self.number(8)), epoch: self.number(2) as i16 },
            first: self.number(4) as i32,
            transactional: self.below(2) == 1,
        });
        for offset in 0..=self.below(3) {
            let (timestamp_ms, key) = (self.number(8), (self.below(2) == 0).then_some(&b"k"[..]));
            let event =
                Event { offset: Offset(offset as i64), timestamp_ms, key, value: Some(b"v") };
            builder.push(event, std::iter::empty());
        }
        builder.finish()
    }

    fn fill(&mut self, fields: &[Field], is_struct: bool, version: i16, output: &mut Writer) {
        for field in fields.iter().filter(|field| field.versions.contains(&version)) {
            match &field.kind {
                Kind::Fixed(16) if self.below(4) < 3 => output.bytes.extend(self.topic.0),
                // The shape may give several numbers as one size.
                Kind::Fixed(size) => {
                    let unit = if matches!(size, 1 | 2 | 8) { *size } else { 4 };
                    for start in (0..*size).step_by(unit) {
                        let size = unit.min(size - start);
                        output.bytes.put_int(self.number(size), size);
                    }
                }
                Kind::String => match self.below(WORDS.len() + 3) {
                    at if at < WORDS.len() => output.string(Some(WORDS[at].as_bytes())),
                    at if at == WORDS.len() => output.string(Some(self.bytes())),
                    _ => output.string(None),
                },
                Kind::Bytes => {
                    let bytes =
                        if self.below(3) < 2 { self.batch() } else { self.bytes().to_vec() };
                    output.count(Some(bytes.len()));
                    output.bytes.extend(bytes);
                }
                Kind::Nullable(_) if self.below(2) == 0 => output.bytes.push(0xff),
                Kind::Nullable(fields) => {
                    output.bytes.push(1);
                    self.fill(fields, true, version, output);
                }
                Kind::Array { fields, of_structs } => {
                    let count = [Some(1), Some(1), Some(0), Some(2), None][self.below(5)];
                    output.count(count);
                    (0..count.unwrap_or(0))
                        .for_each(|_| self.fill(fields, *of_structs, version, output));
                }
            }
        }
        if is_struct {
            output.end_struct();
        }
    }

    fn request(&mut self) -> Vec<u8> {
        let Some(api) = APIS.get(self.below(APIS.len() + 2)) else { return self.bytes().to_vec() };
        let version = api.versions.end() - self.below(api.versions.len()) as i16;
        let mut output =
            Writer { bytes: Vec::new(), flexible: api.key.request_header_version(version) >= 2 };
        [api.key as i16, version, 0, 7, -1]
            .into_iter()
            .for_each(|field| output.bytes.put_i16(field));
        output.end_struct();
        match self.below(8) {
            7 => output.bytes.extend(self.bytes()),
            _ => self.fill(&api.shape, true, version, &mut output),
        }
        output.bytes
    }
}

fn frame(request: &[u8]) -> Vec<u8> {
    [&(request.len() as u32).to_be_bytes(), request].concat()
}

/// The broker must not panic, and must still answer afterwards.
pub fn requests(input: &[u8]) {
    static TARGET: Mutex<Option<Target>> = Mutex::new(None);
    let mut held = TARGET.lock().unwrap();
    held.take_if(|target| target.inputs == INPUTS_FOR_EACH_BROKER);
    let target = held.get_or_insert_with(Target::start);
    target.inputs += 1;

    let mut choices = Choices { rest: input, topic: target.topic };
    let requests =
        std::iter::from_fn(|| (!choices.rest.is_empty()).then(|| frame(&choices.request())));
    let mut client = target.connect(PATIENCE);
    // A bad request closes its connection, so each of these may fail.
    let _ = client.write_all(&requests.take(MAX_REQUESTS).collect::<Vec<_>>().concat());
    let _ = client.shutdown(Shutdown::Write);
    let _ = std::io::copy(&mut client, &mut std::io::sink());

    let mut probe = target.connect(Duration::from_secs(60));
    probe.write_all(&frame(&[0, 18, 0, 0, 0, 0, 0, 7, 0xff, 0xff])).unwrap();
    probe.read_exact(&mut [0; 8]).expect("the broker answers");
}
