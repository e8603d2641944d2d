use std::collections::BTreeMap;

use kafka_protocol::messages::InitProducerIdRequest;
use rskafka::client::ClientBuilder;
use rskafka::client::partition::{Compression, UnknownTopicHandling};
use rskafka::record::Record;
use stoa_engine::batch::{BatchBuilder, Codec, Event, Sequence};
use stoa_engine::ids::{Offset, Producer, ProducerId};

use crate::harness::Server;
use crate::raw::{Raw, batch, batch_with, batches, produce_request};

#[tokio::test]
async fn a_client_library_reads_back_what_it_wrote_with_every_codec_on_every_shard() {
    for io in ["auto", "sync"] {
        let server = Server::with(&["--shards", "3", "--io", io]);
        let client = ClientBuilder::new(vec![server.brokers[0].clone()]).build().await.unwrap();
        client.controller_client().unwrap().create_topic("t", 5, 3, 5000).await.unwrap();
        let records = [(None, Some("")), (Some(""), None), (Some("key"), Some("value"))].map(
            |(key, value)| Record {
                key: key.map(Vec::from),
                value: value.map(Vec::from),
                headers: BTreeMap::from([("h".into(), b"1".to_vec())]),
                timestamp: chrono::DateTime::from_timestamp_millis(1234).unwrap(),
            },
        );
        let codecs = [
            Compression::NoCompression,
            Compression::Gzip,
            Compression::Snappy,
            Compression::Lz4,
            Compression::Zstd,
        ];
        for (codec, partition) in codecs.into_iter().zip(0..) {
            let partition =
                client.partition_client("t", partition, UnknownTopicHandling::Error).await.unwrap();
            assert_eq!(partition.produce(records.to_vec(), codec).await.unwrap(), [0, 1, 2]);
            for _ in ["unsealed", "sealed"] {
                let (fetched, end) = partition.fetch_records(0, 1..1 << 20, 1000).await.unwrap();
                assert_eq!(
                    (fetched.into_iter().map(|fetched| fetched.record).collect::<Vec<_>>(), end),
                    (records.to_vec(), 3)
                );
                server.run("topic maintain t");
            }
        }
    }
}

#[test]
fn repeated_and_null_headers_come_back_in_order() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let headers =
        [(&b"a"[..], Some(&b"1"[..])), (b"a", Some(b"2")), (b"b", None), (b"c", Some(b""))];
    let mut builder = BatchBuilder::default();
    builder.push(Event { timestamp_ms: -1, ..Event::default() }, headers.into_iter());
    client.produce(0, &builder.finish());
    for _ in ["unsealed", "sealed"] {
        let (data, scratch) = (client.fetch(0, 0, 1000), &mut Vec::new());
        let record = batches(&data)[0].records(scratch, 1000).unwrap().next().unwrap().unwrap();
        assert!(record.headers.eq(headers) && record.timestamp_ms == -1);
        assert_eq!(
            server
                .sql("SELECT timestamp_producer IS NULL, header(headers, 'a') FROM kafka_topics.t"),
            ["true,2"]
        );
        server.run("topic maintain t");
    }
}

#[test]
fn a_refused_batch_gets_its_own_code_and_leaves_no_trace() {
    let server = Server::start();
    let settings = "--set max.message.bytes=2000 --set max.decompressed.message.bytes=5000 --set cleanup.policy=compact --set message.timestamp.after.max.ms=1000";
    let mut client = Raw::with_topic(&server, &format!("--partitions 2 {settings}"));
    let mut wrong_checksum = batch("v");
    wrong_checksum[17] ^= 1;
    let with_second = |second: Event<'_>| {
        let mut builder = BatchBuilder::default();
        [Event { key: Some(b"k"), value: Some(b"lost"), ..Event::default() }, second]
            .into_iter()
            .for_each(|event| builder.push(event, std::iter::empty()));
        builder.finish()
    };
    let refused = [
        (wrong_checksum, 2),
        (batch(&"v".repeat(2000)), 10),
        (batch_with(BatchBuilder::new(Codec::Zstd), &[(1, "k", &"v".repeat(1 << 20))]), 87),
        (batch("v").repeat(2), 87),
        (Vec::new(), 87),
        (with_second(Event { offset: Offset(1), ..Event::default() }), 87),
        (with_second(Event { offset: Offset(2), key: Some(b"k"), ..Event::default() }), 87),
        (
            with_second(Event {
                offset: Offset(1),
                key: Some(b"k"),
                timestamp_ms: i64::MAX,
                value: None,
            }),
            32,
        ),
    ];
    for ((bytes, code), accepted) in refused.iter().zip(0..) {
        let answers = client
            .call(9, &produce_request(&[(1, &batch("kept")), (0, bytes)]))
            .responses
            .remove(0)
            .partition_responses;
        assert_eq!(
            [0, 1].map(|at| (answers[at].error_code, answers[at].base_offset)),
            [(0, accepted), (*code, -1)]
        );
    }
    assert_eq!(
        server.sql("SELECT _partition, text(value), count(*) FROM kafka_topics.t GROUP BY 1, 2"),
        ["1,kept,8"]
    );
}

#[test]
fn consumers_get_the_topics_codec_or_else_the_producers() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    client.produce(0, &batch_with(BatchBuilder::new(Codec::Gzip), &[(1, "k", "v")]));
    let mut codec = || batches(&client.fetch(0, 0, 1000))[0].codec();
    assert_eq!(codec(), Codec::Gzip);
    server.run("topic set t compression.type=lz4");
    assert_eq!(codec(), Codec::Lz4);
    server.run("topic set t --reset compression.type");
    server.run("topic maintain t");
    assert_eq!(codec(), Codec::Gzip);
    server.run("topic set t compression.type=uncompressed");
    assert_eq!(codec(), Codec::None);
}

#[test]
fn the_timestamp_type_picks_which_stored_time_consumers_get() {
    let server = Server::start();
    let mut client =
        Raw::with_topic(&server, "--partitions 1 --set message.timestamp.type=LogAppendTime");
    for (codec, offset) in [(Codec::None, 0), (Codec::Lz4, 1)] {
        let answer = client.call(
            9,
            &produce_request(&[(0, &batch_with(BatchBuilder::new(codec), &[(5, "k", "v")]))]),
        );
        let appended_ms = answer.responses[0].partition_responses[0].log_append_time_ms;
        assert_eq!(batches(&client.fetch(0, offset, 1))[0].log_append_time_ms(), Some(appended_ms));
    }
    server.run("topic set t message.timestamp.type=CreateTime");
    assert!(
        batches(&client.fetch(0, 0, 1000)).iter().all(|batch| batch.log_append_time_ms().is_none())
    );
}

#[test]
fn a_retry_after_kill_9_gets_its_first_offset_and_no_second_copy() {
    let mut server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let id =
        client.call(4, &InitProducerIdRequest::default().with_transactional_id(None)).producer_id.0;
    let numbered = |epoch, first| {
        let mut builder = BatchBuilder::default();
        builder.sequence = Some(Sequence {
            producer: Producer { id: ProducerId(id), epoch },
            first,
            transactional: false,
        });
        batch_with(builder, &[(1, "k", "v")])
    };
    (0..6).for_each(|first| assert_eq!(client.produce(0, &numbered(1, first)), (0, first.into())));
    server.crash();
    let mut client = Raw::connect(&server.brokers[0]);
    let answers = [(1, 1), (1, 5), (1, 0), (1, 7), (0, 6), (1, 6)]
        .map(|(epoch, first)| client.produce(0, &numbered(epoch, first)));
    assert_eq!(answers, [(0, 1), (0, 5), (45, -1), (45, -1), (47, -1), (0, 6)]);
    assert_ne!(
        client.call(4, &InitProducerIdRequest::default().with_transactional_id(None)).producer_id.0,
        id
    );
}

#[test]
fn a_request_too_wide_for_one_commit_stores_each_batch_once_and_in_order() {
    let mut server = Server::start();
    let (mut client, event) = (Raw::with_topic(&server, "--partitions 2"), batch("v"));
    let sent: Vec<_> = (0..70_000).map(|number| (number % 2, &event[..])).collect();
    let answer = client.call(9, &produce_request(&sent));
    let outcomes = answer.responses[0].partition_responses.iter();
    let outcomes = outcomes.map(|outcome| (outcome.error_code, outcome.base_offset));
    assert!(outcomes.eq((0..70_000).map(|number| (0, number / 2))));
    server.crash();
    assert_eq!(Raw::connect(&server.brokers[0]).produce(1, &event), (0, 35_000));
}

#[test]
fn a_strict_expansion_refuses_a_batch_and_names_each_bad_record() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    server.pipe(
        &["expansion", "create", "t", "--into", "e", "--columns", "n INT NOT NULL", "--strict"],
        "",
    );
    let values = [r#"{"n": 1}"#, r#"{"n": "one"}"#, r#"{"n": 2, "more": 0}"#, "{}"];
    let events = Vec::from_iter(values.into_iter().map(|value| (0, "k", value)));
    let answer =
        client.call(9, &produce_request(&[(0, &batch_with(BatchBuilder::default(), &events))]));
    let refusal = &answer.responses[0].partition_responses[0];
    let named = refusal
        .record_errors
        .iter()
        .map(|one| (one.batch_index, one.batch_index_error_message.as_deref().unwrap()));
    let expected = [
        (1, r#"n: "one" is not a number"#),
        (3, "n: it is absent or null, and its column is NOT NULL"),
    ];
    assert_eq!((refusal.error_code, Vec::from_iter(named)), (87, expected.into()));
    assert_eq!(client.produce(0, &batch(values[2])), (0, 0));
    assert_eq!(server.sql("SELECT n FROM e"), ["2"]);
}
