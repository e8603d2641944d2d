//! Every Kafka API, asked by a stranger and by a user who has no rights.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::Write;

use kafka_protocol::messages::*;
use kafka_protocol::protocol::Request;

use crate::harness::Server;
use crate::raw::{Raw, batch, fetch_request, produce_request, text, topic};

const TOPIC: &str = "code: 29";
const GROUP: &str = "code: 30";
const CLUSTER: &str = "code: 31";
const TRANSACTION: &str = "code: 53";

/// A value with the given fields, and defaults in the rest.
macro_rules! with {
    ($kind:ty { $($field:ident: $value:expr),* }) => {{
        let mut made = <$kind>::default();
        $(made.$field = $value;)*
        made
    }};
}

struct Probe {
    address: String,
    intruder: Raw,
    asked: BTreeSet<i16>,
}

impl Probe {
    fn expect<R: Request<Response: Debug>>(&mut self, version: i16, request: R, expected: &str) {
        let mut stranger = Raw::connect(&self.address);
        stranger.send(version, &request).unwrap();
        assert!(stranger.is_closed(), "API {} answered a stranger", R::KEY);
        let answer = format!("{:?}", self.intruder.call(version, &request));
        assert!(answer.contains(expected), "API {} answered {answer}", R::KEY);
        self.asked.insert(R::KEY);
    }

    fn topics(&mut self) {
        let name = || text("t");
        self.expect(9, produce_request(&[(0, &batch("v"))]), TOPIC);
        self.expect(12, fetch_request(&[(0, 0)], 1000), TOPIC);
        let asked = with!(list_offsets_request::ListOffsetsTopic {
            name: topic(),
            partitions: vec![Default::default()]
        });
        self.expect(7, with!(ListOffsetsRequest { topics: vec![asked] }), TOPIC);
        let asked = with!(metadata_request::MetadataRequestTopic { name: Some(topic()) });
        self.expect(12, with!(MetadataRequest { topics: Some(vec![asked]) }), TOPIC);
        self.expect(12, with!(MetadataRequest { topics: None }), "topics: []");
        let asked = with!(create_topics_request::CreatableTopic {
            name: text("u").into(),
            num_partitions: 1,
            replication_factor: 1
        });
        self.expect(7, with!(CreateTopicsRequest { topics: vec![asked] }), TOPIC);
        self.expect(5, with!(DeleteTopicsRequest { topic_names: vec![topic()] }), TOPIC);
        let asked = with!(delete_records_request::DeleteRecordsTopic {
            name: topic(),
            partitions: vec![Default::default()]
        });
        self.expect(2, with!(DeleteRecordsRequest { topics: vec![asked] }), TOPIC);
        let asked = with!(offset_for_leader_epoch_request::OffsetForLeaderTopic {
            topic: topic(),
            partitions: vec![Default::default()]
        });
        self.expect(4, with!(OffsetForLeaderEpochRequest { topics: vec![asked] }), TOPIC);
        let asked = with!(create_partitions_request::CreatePartitionsTopic { name: topic() });
        self.expect(3, with!(CreatePartitionsRequest { topics: vec![asked] }), TOPIC);
        let asked = with!(describe_producers_request::TopicRequest {
            name: topic(),
            partition_indexes: vec![0]
        });
        self.expect(0, with!(DescribeProducersRequest { topics: vec![asked] }), TOPIC);
        for (kind, name, code) in [(2, name(), TOPIC), (4, text("0"), CLUSTER)] {
            let asked = with!(describe_configs_request::DescribeConfigsResource {
                resource_type: kind,
                resource_name: name.clone()
            });
            self.expect(4, with!(DescribeConfigsRequest { resources: vec![asked] }), code);
            let asked = with!(alter_configs_request::AlterConfigsResource {
                resource_type: kind,
                resource_name: name.clone()
            });
            self.expect(2, with!(AlterConfigsRequest { resources: vec![asked] }), code);
            let asked = with!(incremental_alter_configs_request::AlterConfigsResource {
                resource_type: kind,
                resource_name: name
            });
            self.expect(1, with!(IncrementalAlterConfigsRequest { resources: vec![asked] }), code);
        }
    }

    fn administration(&mut self) {
        let asked = with!(describe_topic_partitions_request::TopicRequest { name: topic() });
        self.expect(
            0,
            with!(DescribeTopicPartitionsRequest { topics: vec![asked], cursor: None }),
            TOPIC,
        );
        self.expect(0, with!(DescribeTopicPartitionsRequest { cursor: None }), "topics: []");
        self.expect(1, ListConfigResourcesRequest::default(), CLUSTER);
        self.expect(2, ElectLeadersRequest::default(), CLUSTER);
        self.expect(0, AlterPartitionReassignmentsRequest::default(), CLUSTER);
        self.expect(1, DescribeClientQuotasRequest::default(), CLUSTER);
        let asked = vec![Default::default()];
        self.expect(1, with!(AlterClientQuotasRequest { entries: asked }), CLUSTER);
        self.expect(0, DescribeUserScramCredentialsRequest::default(), CLUSTER);
        let asked = with!(alter_user_scram_credentials_request::ScramCredentialDeletion {
            name: text("root"),
            mechanism: 1
        });
        self.expect(0, with!(AlterUserScramCredentialsRequest { deletions: vec![asked] }), CLUSTER);
    }

    fn groups(&mut self) {
        let group = || GroupId(text("g"));
        let asked = with!(offset_commit_request::OffsetCommitRequestTopic {
            name: topic(),
            partitions: vec![Default::default()]
        });
        self.expect(
            8,
            with!(OffsetCommitRequest { group_id: group(), topics: vec![asked] }),
            GROUP,
        );
        self.expect(7, with!(OffsetFetchRequest { group_id: group(), topics: None }), GROUP);
        self.expect(0, with!(OffsetDeleteRequest { group_id: group() }), GROUP);
        self.expect(3, with!(FindCoordinatorRequest { key: text("g") }), GROUP);
        self.expect(
            7,
            with!(JoinGroupRequest { group_id: group(), session_timeout_ms: 10_000 }),
            GROUP,
        );
        self.expect(4, with!(HeartbeatRequest { group_id: group() }), GROUP);
        self.expect(2, with!(LeaveGroupRequest { group_id: group() }), GROUP);
        self.expect(5, with!(SyncGroupRequest { group_id: group() }), GROUP);
        self.expect(5, with!(DescribeGroupsRequest { groups: vec![group()] }), GROUP);
        self.expect(2, with!(DeleteGroupsRequest { groups_names: vec![group()] }), GROUP);
        self.expect(
            1,
            with!(ConsumerGroupHeartbeatRequest { group_id: group(), member_id: text("m") }),
            GROUP,
        );
        self.expect(1, with!(ConsumerGroupDescribeRequest { group_ids: vec![group()] }), GROUP);
        self.expect(4, ListGroupsRequest::default(), "groups: []");
    }

    fn transactions(&mut self) {
        let id = || TransactionalId(text("x"));
        self.expect(4, with!(InitProducerIdRequest { transactional_id: None }), CLUSTER);
        self.expect(4, with!(InitProducerIdRequest { transactional_id: Some(id()) }), TRANSACTION);
        self.expect(3, with!(FindCoordinatorRequest { key: text("x"), key_type: 1 }), TRANSACTION);
        let asked = with!(add_partitions_to_txn_request::AddPartitionsToTxnTopic {
            name: topic(),
            partitions: vec![0]
        });
        self.expect(
            3,
            with!(AddPartitionsToTxnRequest {
                v3_and_below_transactional_id: id(),
                v3_and_below_topics: vec![asked]
            }),
            TRANSACTION,
        );
        self.expect(3, with!(AddOffsetsToTxnRequest { transactional_id: id() }), TRANSACTION);
        self.expect(3, with!(EndTxnRequest { transactional_id: id() }), TRANSACTION);
        let asked = with!(txn_offset_commit_request::TxnOffsetCommitRequestTopic {
            name: topic(),
            partitions: vec![Default::default()]
        });
        self.expect(
            3,
            with!(TxnOffsetCommitRequest { transactional_id: id(), topics: vec![asked] }),
            TRANSACTION,
        );
        self.expect(
            0,
            with!(DescribeTransactionsRequest { transactional_ids: vec![id()] }),
            TRANSACTION,
        );
        self.expect(0, ListTransactionsRequest::default(), "transaction_states: []");
    }

    fn cluster(&mut self) {
        self.expect(3, DescribeAclsRequest::default(), CLUSTER);
        self.expect(3, with!(CreateAclsRequest { creations: vec![Default::default()] }), CLUSTER);
        self.expect(3, with!(DeleteAclsRequest { filters: vec![Default::default()] }), CLUSTER);
        self.expect(4, with!(DescribeLogDirsRequest { topics: None }), CLUSTER);
        self.expect(0, ListPartitionReassignmentsRequest::default(), CLUSTER);
        // As in Kafka, every user may know the brokers.
        self.expect(0, DescribeClusterRequest::default(), "error_code: 0");
    }
}

#[test]
fn no_api_serves_a_stranger_or_a_user_without_rights() {
    let server = Server::secured();
    server.create_user("intruder");
    server.run("topic create t --partitions 1");
    server.run("group reset g --topic t --to earliest");
    let address = server.brokers[0].clone();
    let begin = with!(InitProducerIdRequest {
        transactional_id: Some(text("x").into()),
        transaction_timeout_ms: 60_000
    });
    assert_eq!(Raw::log_in(&address, "root").unwrap().call(4, &begin).error_code, 0);

    let intruder = Raw::log_in(&address, "intruder").unwrap();
    let of_login = [ApiKey::ApiVersions, ApiKey::SaslHandshake, ApiKey::SaslAuthenticate];
    let mut probe = Probe { address, intruder, asked: of_login.map(|key| key as i16).into() };
    probe.topics();
    probe.administration();
    probe.groups();
    probe.transactions();
    probe.cluster();
    let offered = probe.intruder.call(0, &ApiVersionsRequest::default()).api_keys;
    assert_eq!(probe.asked, offered.iter().map(|api| api.api_key).collect());
    assert_eq!(server.sql("SELECT count(*) FROM kafka_topics.t"), ["0"]);
}

#[test]
fn a_change_of_rights_reaches_an_open_connection() {
    let server = Server::secured();
    server.create_user("ana");
    server.run("topic create t --partitions 1");
    let mut client = Raw::log_in(&server.brokers[0], "ana").unwrap();
    server.run("acl add ana write --topic t");
    assert_eq!((client.produce(0, &batch("v")).0, client.fetch(0, 0, 100).error_code), (0, 29));
    server.run("acl add * write --topic * --deny --host 127.0.0.1");
    assert_eq!(client.produce(0, &batch("v")).0, 29);
    server.run("user delete ana");
    client.send(12, &MetadataRequest::default()).unwrap();
    assert!(client.is_closed());
    assert!(Raw::log_in(&server.brokers[0], "ana").is_none());
}

#[test]
fn before_a_login_requests_are_small_and_timed() {
    let server = Server::secured();
    let mut large = Raw::connect(&server.brokers[0]);
    large.0.write_all(&1_000_000u32.to_be_bytes()).unwrap();
    let mut silent = [&server.brokers[0], &server.url["http://".len()..]].map(Raw::connect);
    assert!(large.is_closed() && silent.iter_mut().all(Raw::is_closed));
}
