use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{FetchResponse, ListOffsetsRequest, OffsetForLeaderEpochRequest};
use stoa_engine::batch::BatchBuilder;
use stoa_engine::ids::Epoch;

use crate::harness::Server;
use crate::raw::{Raw, batch, batch_with, batches, fetch_request, offsets, topic};

/// The offset, the timestamp and the epoch.
fn list_offset(client: &mut Raw, timestamp: i64) -> (i64, i64, i32) {
    let wanted = ListOffsetsTopic::default()
        .with_name(topic())
        .with_partitions(vec![ListOffsetsPartition::default().with_timestamp(timestamp)]);
    let answer = client
        .call(7, &ListOffsetsRequest::default().with_topics(vec![wanted]))
        .topics
        .remove(0)
        .partitions
        .remove(0);
    assert_eq!(answer.error_code, 0);
    (answer.offset, answer.timestamp, answer.leader_epoch)
}

/// Each partition in the answer, with the offsets of its records.
fn contents(answer: &FetchResponse) -> Vec<(i32, Vec<i64>)> {
    answer
        .responses
        .iter()
        .flat_map(|topic| &topic.partitions)
        .map(|data| (data.partition_index, offsets(data)))
        .collect()
}

#[test]
fn a_fetch_in_a_gap_gets_the_next_survivor_however_small_its_limit() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1 --set cleanup.policy=compact");
    client.produce(
        0,
        &batch_with(
            BatchBuilder::default(),
            &[(1, "a", ""), (1, "b", ""), (1, "b", ""), (1, "c", ""), (1, "c", "")],
        ),
    );
    server.run("topic maintain t");
    assert_eq!(
        [offsets(&client.fetch(0, 0, 1000)), offsets(&client.fetch(0, 3, 1))],
        [vec![0, 2, 4], vec![4]]
    );
}

#[test]
fn an_idle_partition_has_its_true_end_and_a_failed_one_has_none() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    client.produce(0, &batch("v"));
    let mut summary = |partition, offset| {
        let data = client.fetch(partition, offset, 1000);
        (data.error_code, data.high_watermark, data.last_stable_offset, batches(&data).len())
    };
    assert_eq!(
        [summary(0, 1), summary(0, 2), summary(9, 0)],
        [(0, 1, 1, 0), (1, -1, -1, 0), (3, -1, -1, 0)]
    );
}

#[test]
fn without_a_session_every_partition_appears_once_in_order() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 3");
    (0..3).for_each(|partition| assert_eq!(client.produce(partition, &batch("v")), (0, 0)));
    assert_eq!(
        contents(&client.call(12, &fetch_request(&[(2, 0), (0, 0), (1, 0)], 1))),
        [(2, vec![0]), (0, vec![]), (1, vec![])]
    );
}

#[test]
fn a_session_names_only_what_changed_and_its_partitions_take_turns() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 2000");
    let all: Vec<_> = (0..2000).map(|partition| (partition, 0)).collect();
    let full = client.call(12, &fetch_request(&all, 1).with_session_epoch(0));
    assert_eq!(contents(&full).len(), 2000);
    let next = |epoch, moved: &[(i32, i64)]| {
        fetch_request(moved, 1).with_session_id(full.session_id).with_session_epoch(epoch)
    };
    assert_eq!(contents(&client.call(12, &next(1, &[]))), []);

    [7, 7, 9, 9]
        .into_iter()
        .for_each(|partition| assert_eq!(client.produce(partition, &batch("v")).0, 0));
    let (mut moved, mut served) = (Vec::new(), Vec::new());
    for epoch in 2..6 {
        let (partition, offsets) = contents(&client.call(12, &next(epoch, &moved))).remove(0);
        moved = vec![(partition, offsets[0] + 1)];
        served.push(partition);
    }
    assert!(served == [7, 9, 7, 9] || served == [9, 7, 9, 7], "{served:?}");
    assert_eq!(client.call(12, &next(99, &[])).error_code, 71);
    assert_eq!(client.call(12, &next(6, &[]).with_session_id(-5)).error_code, 70);
    assert_eq!(client.call(13, &next(6, &[])).error_code, 106, "it was made with names, not IDs");
}

#[test]
fn a_time_finds_the_first_event_at_or_after_it() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    client.produce(
        0,
        &batch_with(
            BatchBuilder::default(),
            &[2, 4, 8, 6].map(|timestamp_ms| (timestamp_ms, "k", "v")),
        ),
    );
    for _ in ["unsealed", "sealed"] {
        let found = [3, 9, -3, -2, -1].map(|timestamp| list_offset(&mut client, timestamp));
        assert_eq!(found, [(1, 4, 0), (-1, -1, -1), (2, 8, 0), (0, -1, 0), (4, -1, 0)]);
        server.run("topic maintain t");
    }
}

#[test]
fn a_batch_keeps_its_epoch_and_a_restart_raises_the_brokers() {
    let mut server = Server::start();
    Raw::with_topic(&server, "--partitions 1").produce(0, &batch("before"));
    server.crash();
    let mut client = Raw::connect(&server.brokers[0]);
    client.produce(0, &batch("after"));
    server.run("topic maintain t");
    assert!(
        batches(&client.fetch(0, 0, 1000))
            .iter()
            .map(|batch| batch.leader_epoch())
            .eq([Epoch(0), Epoch(1)])
    );
    assert_eq!(list_offset(&mut client, -1), (2, -1, 1));
    let answers = [1, 0, 2].map(|current| {
        let partition = OffsetForLeaderPartition::default()
            .with_current_leader_epoch(current)
            .with_leader_epoch(0);
        let request = OffsetForLeaderEpochRequest::default().with_topics(vec![
            OffsetForLeaderTopic::default().with_topic(topic()).with_partitions(vec![partition]),
        ]);
        let answer = client.call(4, &request).topics.remove(0).partitions.remove(0);
        (answer.error_code, answer.end_offset)
    });
    assert_eq!(answers, [(0, 1), (74, -1), (75, -1)]);
}
