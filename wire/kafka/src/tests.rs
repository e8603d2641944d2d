//! Requests made from each API's shape, against a broker on a simulated disk. Behaviour is tested
//! through the real binary, in `bin/tests`.

#![expect(clippy::disallowed_methods, reason = "it sets the engine up, for no client")]

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use bytes::BufMut;
use kafka_protocol::messages::ApiKey;
use stoa_engine::catalog::SettingChange;
use stoa_engine::disk::SimulatedDisk;
use stoa_engine::host::{Config, Running};
use stoa_engine::ids::ViewId;

use crate::Kafka;
use crate::api::{APIS, Api, decodes};
use crate::codec::Writer;
use crate::shape::{Field, Kind};
use stoa_engine::cluster::Address;

fn fill(
    fields: &[Field],
    is_struct: bool,
    version: i16,
    random: &mut fastrand::Rng,
    output: &mut Writer,
) {
    for field in fields.iter().filter(|field| field.versions.contains(&version)) {
        match &field.kind {
            // Small numbers, so that partitions exist and no wait is long.
            Kind::Fixed(size) => output.bytes.extend(
                (1..=*size).map(|at| if at % 4 == 0 || at == *size { random.u8(..3) } else { 0 }),
            ),
            Kind::String => output.string(Some(["t", "t", "g", ""][random.usize(..4)].as_bytes())),
            Kind::Bytes => output.count(Some(0)),
            Kind::Nullable(_) if random.bool() => output.bytes.push(0xff),
            Kind::Nullable(fields) => {
                output.bytes.push(1);
                fill(fields, true, version, random, output);
            }
            Kind::Array { fields, of_structs } => {
                let count = random.usize(..3);
                output.count(Some(count));
                (0..count).for_each(|_| fill(fields, *of_structs, version, random, output));
            }
        }
    }
    if is_struct && output.flexible {
        // One tagged field that nobody knows.
        output.bytes.extend([1, 99, 2, 0xff, 0xff]);
    }
}

fn request(api: &Api, version: i16, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut output =
        Writer { bytes: Vec::new(), flexible: api.key.request_header_version(version) >= 2 };
    [api.key as i16, version, 0, 7, -1].into_iter().for_each(|field| output.bytes.put_i16(field));
    output.end_struct();
    fill(&api.shape, true, version, random, &mut output);
    output.bytes
}

fn served() -> impl Iterator<Item = (&'static Api, i16)> {
    let all = APIS.iter().flat_map(|api| api.versions.clone().map(move |version| (api, version)));
    all.filter(|(api, version)| api.key != ApiKey::Produce || *version >= 3)
}

#[test]
fn every_advertised_version_decodes_and_its_answer_encodes() {
    let running = Running::start(Config {
        shards: Some(1),
        disk: Some(Arc::new(SimulatedDisk::new(0))),
        directory: "/data".into(),
        ..Config::default()
    })
    .unwrap();
    let (engine, socket) = (running.engine(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = socket.local_addr().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let sockets = vec![(socket, Address { host: "localhost".into(), port: address.port() })];
    let _listening = runtime
        .block_on(Kafka::new(engine.clone(), None, false).listen(ViewId(0), "", sockets))
        .unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    for (api, version) in served().filter(|(api, _)| api.key != ApiKey::Produce) {
        // An earlier request may have deleted it.
        let _ = runtime.block_on(engine.change_catalog(|catalog, clock| {
            catalog.create_topic(ViewId(0), "t", Some(2), &SettingChange::default(), clock)
        }));
        for _ in 0..12 {
            // A failed login closes its connection.
            let (request, mut client) =
                (request(api, version, &mut random), TcpStream::connect(address).unwrap());
            client
                .write_all(&[&(request.len() as u32).to_be_bytes(), &request[..]].concat())
                .unwrap();
            let mut size = [0; 4];
            client
                .read_exact(&mut size)
                .unwrap_or_else(|_| panic!("no answer to {:?} {version}: {request:?}", api.key));
            let mut answer = vec![0; u32::from_be_bytes(size) as usize];
            client.read_exact(&mut answer).unwrap();
            assert_eq!(answer[..4], 7i32.to_be_bytes());
        }
    }
}

#[test]
fn a_request_that_is_cut_anywhere_is_refused() {
    let mut random = fastrand::Rng::with_seed(2);
    for (api, version) in served() {
        let request = request(api, version, &mut random);
        assert!(decodes(&request), "{:?} {version}", api.key);
        assert!(
            (0..request.len()).all(|length| !decodes(&request[..length])),
            "{:?} {version}",
            api.key
        );
    }
}

/// Unchecked, any of these counts makes `kafka-protocol` ask for more memory than there is.
#[test]
fn a_huge_count_anywhere_is_never_allocated() {
    let (mut random, mut refused) = (fastrand::Rng::with_seed(3), 0);
    for (api, version) in served() {
        let request = request(api, version, &mut random);
        for (at, huge) in (10..request.len()).flat_map(|at| {
            [(at, &[0x7f, 0xff, 0xff, 0xff][..]), (at, &[0xff, 0xff, 0xff, 0xff, 0x07])]
        }) {
            refused += usize::from(!decodes(&[&request[..at], huge, &request[at..]].concat()));
        }
    }
    assert!(refused > 1000);
}
