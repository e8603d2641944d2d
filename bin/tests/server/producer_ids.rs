//! A producer ID works only with the transactional ID that it was given to.

use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, AddPartitionsToTxnRequest, EndTxnRequest, GroupId,
    InitProducerIdRequest, TransactionalId, TxnOffsetCommitRequest,
};
use stoa_engine::batch::{BatchBuilder, Sequence};
use stoa_engine::ids::{Producer, ProducerId};

use crate::harness::Server;
use crate::raw::{Raw, batch_with, produce_request, text, topic};

const INVALID_TXN_STATE: i16 = 48;
const INVALID_PRODUCER_ID_MAPPING: i16 = 49;

/// A user who may write the topic `t`, and use the transactional ID of their own name.
struct User(Raw, &'static str);

impl User {
    fn log_in(server: &Server, name: &'static str) -> User {
        User(Raw::log_in(&server.brokers[0], name).unwrap(), name)
    }

    fn id(&self) -> TransactionalId {
        TransactionalId(text(self.1))
    }

    fn initialise(&mut self) -> Producer {
        let request = InitProducerIdRequest::default().with_transaction_timeout_ms(600_000);
        let answer = self.0.call(4, &request.with_transactional_id(Some(self.id())));
        Producer { id: ProducerId(answer.producer_id.0), epoch: answer.producer_epoch }
    }

    fn begin(&mut self, producer: Producer) {
        let partitions =
            AddPartitionsToTxnTopic::default().with_name(topic()).with_partitions(vec![0]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.id())
            .with_v3_and_below_producer_id(producer.id.0.into())
            .with_v3_and_below_topics(vec![partitions]);
        self.0.call(3, &request);
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(self.id())
            .with_producer_id(producer.id.0.into())
            .with_group_id(GroupId(text("g")));
        assert_eq!(self.0.call(3, &request).error_code, 0);
    }

    /// The value is the user's name.
    fn send(&mut self, producer: Producer, first: i32, transactional: bool) -> i16 {
        let mut builder = BatchBuilder::default();
        builder.sequence = Some(Sequence { producer, first, transactional });
        let request = produce_request(&[(0, &batch_with(builder, &[(1, "k", self.1)]))]);
        let request = request.with_transactional_id(transactional.then(|| self.id()));
        self.0.call(9, &request).responses[0].partition_responses[0].error_code
    }

    fn commit_offset(&mut self, producer: Producer) -> i16 {
        let partitions = vec![TxnOffsetCommitRequestPartition::default()];
        let topics = vec![
            TxnOffsetCommitRequestTopic::default().with_name(topic()).with_partitions(partitions),
        ];
        let request = TxnOffsetCommitRequest::default()
            .with_transactional_id(self.id())
            .with_group_id(GroupId(text("g")))
            .with_producer_id(producer.id.0.into())
            .with_topics(topics);
        self.0.call(3, &request).topics[0].partitions[0].error_code
    }
}

#[test]
fn nobody_else_can_join_a_transaction_or_use_up_its_sequence_numbers() {
    let mut server = Server::secured();
    server.run("topic create t --partitions 1");
    for name in ["a", "b"] {
        server.create_user(name);
        server.run(&format!(
            "acl add {name} read write --topic t --group g --transactional-id {name}"
        ));
    }
    let [mut a, mut b] = ["a", "b"].map(|name| User::log_in(&server, name));
    let (producer, _) = (a.initialise(), b.initialise());
    for epoch in [producer.epoch, producer.epoch + 1] {
        assert_eq!(b.send(Producer { epoch, ..producer }, 0, false), INVALID_PRODUCER_ID_MAPPING);
    }
    a.begin(producer);
    for sequence in 0..2 {
        assert_eq!(b.send(producer, sequence, true), INVALID_PRODUCER_ID_MAPPING);
        assert_eq!(b.send(producer, sequence, false), INVALID_TXN_STATE);
        assert_eq!(b.commit_offset(producer), INVALID_PRODUCER_ID_MAPPING);
        assert_eq!((a.send(producer, sequence, true), a.commit_offset(producer)), (0, 0));
        server.crash();
        [a, b] = ["a", "b"].map(|name| User::log_in(&server, name));
    }
    let end = EndTxnRequest::default().with_producer_id(producer.id.0.into()).with_committed(true);
    assert_eq!(a.0.call(3, &end.with_transactional_id(a.id())).error_code, 0);
    assert_eq!(server.sql("SELECT text(value) FROM kafka_topics.t"), ["a", "a"]);
}

#[test]
fn one_request_has_batches_of_only_a_few_producers_for_a_partition() {
    let server = Server::start();
    let mut client = Raw::with_topic(&server, "--partitions 1");
    let of_producer = |id| {
        let mut builder = BatchBuilder::default();
        let producer = Producer { id: ProducerId(id), epoch: 0 };
        builder.sequence = Some(Sequence { producer, first: 0, transactional: false });
        batch_with(builder, &[(1, "k", "v")])
    };
    for (count, code) in [(100, 87), (16, 0)] {
        let batches: Vec<_> = (0..count).map(of_producer).collect();
        let batches: Vec<_> = batches.iter().map(|batch| (0, &batch[..])).collect();
        let answers = client.call(9, &produce_request(&batches)).responses.remove(0);
        assert!(answers.partition_responses.iter().all(|answer| answer.error_code == code));
    }
}
