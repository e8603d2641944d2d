use std::io::Write;

use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, FetchRequest, MetadataRequest, ProduceRequest,
};

use crate::harness::Server;
use crate::raw::{Raw, batch, fetch_request, offsets, produce_request, topic};

#[test]
fn an_unknown_api_versions_version_gets_the_supported_range_and_the_connection_stays() {
    let server = Server::start();
    let mut client = Raw::connect(&server.brokers[0]);
    client.send_frame(&[0, 18, 0, 99, 0, 0, 0, 1, 0xff]).unwrap();
    let refusal = client.receive::<ApiVersionsRequest>(0).unwrap();
    let first = |key: ApiKey| {
        refusal.api_keys.iter().find(|api| api.api_key == key as i16).unwrap().min_version
    };
    let keys = [
        ApiKey::Produce,
        ApiKey::Fetch,
        ApiKey::ListOffsets,
        ApiKey::OffsetFetch,
        ApiKey::OffsetCommit,
        ApiKey::FindCoordinator,
    ];
    assert_eq!((refusal.error_code, keys.map(first)), (35, [0, 4, 1, 1, 2, 0]));
    assert_eq!(client.call(3, &ApiVersionsRequest::default()).error_code, 0);
}

#[test]
fn an_empty_topic_list_means_all_only_in_version_zero() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let mut count = |version, topics| {
        client.call(version, &MetadataRequest::default().with_topics(topics)).topics.len()
    };
    assert_eq!([count(0, Some(Vec::new())), count(1, Some(Vec::new())), count(1, None)], [1, 0, 1]);
}

#[test]
fn every_version_of_produce_and_fetch_works() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let named = MetadataRequest::default()
        .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(topic()))]));
    let id = client.call(12, &named).topics[0].topic_id;
    for version in 3..=13 {
        let mut request = produce_request(&[(0, &batch(&"v".repeat(1000))), (1, &batch("v"))]);
        request.topic_data[0].topic_id = id;
        let answers = client.call(version, &request).responses.remove(0).partition_responses;
        assert_eq!(
            answers
                .iter()
                .map(|answer| (answer.error_code, answer.base_offset))
                .collect::<Vec<_>>(),
            [(0, i64::from(version) - 3), (3, -1)]
        );
    }
    for version in 4..=17 {
        let mut request = fetch_request(&[(0, 0)], 1 << 20);
        request.topics[0].topic_id = id;
        assert_eq!(
            offsets(&client.call(version, &request).responses[0].partitions[0]),
            Vec::from_iter(0..11)
        );
    }
}

#[test]
fn answers_keep_the_order_of_requests_and_a_waiting_fetch_wakes_on_a_commit() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    client.send(12, &fetch_request(&[(0, 0)], 1000).with_max_wait_ms(i32::MAX)).unwrap();
    client.send(9, &MetadataRequest::default()).unwrap();
    (0..300).for_each(|_| client.send(9, &produce_request(&[(0, &batch("pipelined"))])).unwrap());
    assert_eq!(Raw::connect(&server.brokers[0]).produce(0, &batch("wakes it")), (0, 0));
    assert_eq!(
        offsets(&client.receive::<FetchRequest>(12).unwrap().responses[0].partitions[0]),
        [0]
    );
    assert_eq!(client.receive::<MetadataRequest>(9).unwrap().brokers.len(), 1);
    for offset in 1..=300 {
        assert_eq!(
            client.receive::<ProduceRequest>(9).unwrap().responses[0].partition_responses[0]
                .base_offset,
            offset
        );
    }
}

#[test]
fn acks_zero_gets_no_answer_and_its_failure_closes_the_connection() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    client.send(9, &produce_request(&[(0, &batch("v"))]).with_acks(0)).unwrap();
    assert_eq!(client.produce(0, &batch("v")), (0, 1));
    client.send(9, &produce_request(&[(5, &batch("v"))]).with_acks(0)).unwrap();
    assert!(client.is_closed());
}

#[test]
fn a_malformed_request_closes_only_its_connection_and_stores_nothing() {
    let server = Server::start();
    let mut bystander = Raw::with_topic(&server, "--partitions 1");
    // A sound batch, and then a second partition that the request breaks off in.
    let head =
        b"\0\0\0\x03\0\0\0\x01\xff\xff\xff\xff\xff\xff\0\0\0\0\0\0\0\x01\0\x01t\0\0\0\x02\0\0\0\0";
    let cut_produce =
        [&head[..], &(batch("v").len() as u32).to_be_bytes(), &batch("v"), b"\0\0"].concat();
    let huge_count = b"\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff";
    for request in [
        &b"\0"[..],
        b"\x7f\0\0\0\0\0\0\x01\xff\xff",
        b"\0\0\0\x02\0\0\0\x01\xff\xff",
        huge_count,
        &cut_produce,
    ] {
        let mut client = Raw::connect(&server.brokers[0]);
        client.send_frame(request).unwrap();
        assert!(client.is_closed(), "{request:?}");
    }
    for size in [i32::MAX, -1] {
        let mut client = Raw::connect(&server.brokers[0]);
        client.0.write_all(&size.to_be_bytes()).unwrap();
        assert!(client.is_closed());
    }
    assert_eq!(bystander.produce(0, &batch("v")), (0, 0));
}

#[test]
fn producers_that_never_wait_are_slowed_and_memory_stays_within_the_limit() {
    let server = Server::with(&["--shards", "1", "--memory", "128MiB"]);
    server.run("topic create t --partitions 1");
    let request = produce_request(&[(0, &batch(&"v".repeat(1_000_000)))]);
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| {
                let mut client = Raw::connect(&server.brokers[0]);
                (0..10).for_each(|_| client.send(9, &request).unwrap());
                (0..10).for_each(|_| {
                    assert_eq!(
                        client.receive::<ProduceRequest>(9).unwrap().responses[0]
                            .partition_responses[0]
                            .error_code,
                        0
                    )
                });
            });
        }
    });
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let kib = |name: &str| -> u64 {
        status.split(name).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    assert!(kib("VmHWM:") - kib("RssFile:") < 128 << 10, "{status}");
}
