"""Isolation, fencing, timeouts and offsets in transactions."""

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from harness.cluster import send, unique
from harness.records import by_partition, numbered
from harness.waiting import settles, wait_for


def begin(producer, topic, records):
    producer.begin_transaction()
    send(producer, topic, records)
    return producer


def test_an_open_transaction_holds_back_read_committed(cluster):
    topic = cluster.create_topic(2)
    before, inside, behind = (numbered(label, partitions=2) for label in ("before", "inside", "behind"))
    cluster.produce(topic, before)
    producer = begin(cluster.transactional_producer(unique("x")), topic, inside)
    cluster.produce(topic, behind)
    everything = by_partition(before + inside + behind)

    assert cluster.records(topic) == before
    assert cluster.records(topic, "read_uncommitted") == everything
    producer.commit_transaction()
    settles(lambda: cluster.records(topic), everything)


def test_a_new_producer_fences_the_old_one_and_aborts_its_transaction(cluster):
    topic, name = cluster.create_topic(2), unique("x")
    old = begin(cluster.transactional_producer(name), topic, numbered("old", partitions=2))
    new = begin(cluster.transactional_producer(name), topic, numbered("new", partitions=2))

    with pytest.raises(KafkaException) as refusal:
        old.commit_transaction()
    assert refusal.value.args[0].code() == KafkaError._FENCED
    new.commit_transaction()
    settles(lambda: cluster.records(topic), numbered("new", partitions=2))


def test_a_transaction_that_times_out_is_aborted(cluster):
    topic = cluster.create_topic(1)
    slow = begin(cluster.transactional_producer(unique("x"), timeout_ms=2000), topic, numbered("slow"))
    cluster.produce(topic, numbered("behind"))

    settles(lambda: cluster.records(topic), numbered("behind"))
    with pytest.raises(KafkaException):
        slow.commit_transaction()
    assert cluster.records(topic) == numbered("behind")


def test_offsets_commit_and_abort_with_their_transaction(cluster, group):
    source, target = cluster.create_topic(1), cluster.create_topic(2)
    cluster.produce(source, numbered("source"))
    settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(cluster.settings | settings)
    consumer.subscribe([source])
    assert wait_for("a record", lambda: consumer.poll(0.1)).offset() == 0
    producer = cluster.transactional_producer(unique("x"))

    def transform(label, offset):
        begin(producer, target, numbered(label, partitions=2))
        offsets = [TopicPartition(source, 0, offset)]
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())

    def stable_offset():
        return consumer.committed([TopicPartition(source, 0)], timeout=30)[0].offset

    transform("kept", 1)
    assert cluster.committed(group).get(0, -1) < 0
    producer.commit_transaction()
    assert stable_offset() == 1

    transform("dropped", 3)
    producer.abort_transaction()
    assert stable_offset() == 1
    settles(lambda: cluster.records(target), numbered("kept", partitions=2))
    consumer.close()


def test_the_transactions_tool_shows_an_open_transaction(cluster, tool):
    topic, name = cluster.create_topic(1), unique("x")
    cluster.produce(topic, numbered("before"))
    producer = begin(cluster.transactional_producer(name), topic, numbered("inside"))

    def table(arguments):
        header, *rows = (line.split() for line in tool("transactions", arguments).splitlines())
        return [dict(zip(header, row, strict=False)) for row in rows]

    [listed] = [row for row in table("list") if row["TransactionalId"] == name]
    assert listed["TransactionState"] == "Ongoing"
    [described] = table(f"describe --transactional-id {name}")
    assert (described["TransactionTimeoutMs"], described["TopicPartitions"]) == ("60000", f"{topic}-0")
    producers = {row["ProducerId"]: row for row in table(f"describe-producers --topic {topic} --partition 0")}
    assert producers[listed["ProducerId"]]["CurrentTransactionStartOffset"] == "3"

    producer.commit_transaction()
    settles(lambda: table(f"describe --transactional-id {name}")[0]["TransactionState"], "CompleteCommit")
