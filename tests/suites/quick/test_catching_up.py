"""A consumer that is behind gets what one at the tail got, from the replay window and from Parquet."""

import json
import time

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from harness.cluster import send, unique
from harness.records import Record
from harness.waiting import PATIENCE_S, wait_for

pytestmark = pytest.mark.stoa_only


@pytest.fixture(params=["window", "parquet"])
def source(request, broker):
    if request.param == "parquet":
        broker.flags = ["--replay-size", "0"]
        broker.crash_and_restart()
    return request.param


def first_value(cluster, topic, settings):
    consumer = Consumer(cluster.settings | {"group.id": unique("g")} | settings)
    try:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        message = consumer.poll(PATIENCE_S)
        assert message is not None
        assert message.error() is None
        return message.value()
    finally:
        consumer.close()


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_events_stay_compressed(broker, cluster, source, codec):
    topic = cluster.create_topic(3)
    values = [json.dumps({"id": n, "page": f"/products/{n % 97}", "agent": "Firefox"}) for n in range(9000)]
    records = sorted(
        (Record(n % 3, None, value) for n, value in enumerate(values)), key=lambda r: r.partition
    )
    send(Producer(cluster.settings | {"compression.type": codec, "linger.ms": 100}), topic, records)
    assert cluster.records(topic) == records
    unsealed_bytes = broker.metric("fetched_bytes_total")
    broker.maintain(topic)
    assert cluster.records(topic) == records
    sealed_bytes = broker.metric("fetched_bytes_total") - unsealed_bytes
    assert sealed_bytes < sum(map(len, values)) / 2
    hit, miss = broker.metric("replay_hit_bytes_total"), broker.metric("replay_miss_bytes_total")
    if source == "window":
        assert (sealed_bytes, hit, miss) == (unsealed_bytes, unsealed_bytes, 0)
        assert broker.metric("replay_window_bytes") > hit
    else:
        assert (hit, miss, broker.metric("replay_window_bytes")) == (0, sealed_bytes, 0)
    assert broker.metric("sealing_lag_seconds") == 0


def test_an_event_that_fits_a_consumer_only_compressed_always_reaches_it(broker, cluster, source):
    topic, value = cluster.create_topic(1), "abcdefghijklmnopq" * 200_000
    settings = {"compression.type": "gzip", "message.max.bytes": 5_000_000}
    send(Producer(cluster.settings | settings), topic, [Record(0, None, value)])
    limits = {"receive.message.max.bytes": 2_000_000, "fetch.max.bytes": 1_000_000}
    assert first_value(cluster, topic, limits) == value.encode()
    broker.maintain(topic)
    assert first_value(cluster, topic, limits) == value.encode()


def test_a_fetch_waits_for_its_least_size_when_the_events_are_sealed(broker, cluster, source):
    topic = cluster.create_topic(1)
    cluster.produce(topic, [Record(0, None, "v")] * 10)
    broker.maintain(topic)
    began = time.monotonic()
    assert first_value(cluster, topic, {"fetch.min.bytes": 1_000_000, "fetch.wait.max.ms": 1500}) == b"v"
    assert time.monotonic() - began >= 1.5


def test_a_segment_that_leaves_the_window_leaves_no_file_behind(broker, cluster):
    topic = cluster.create_topic(1)
    cluster.produce(topic, [Record(0, None, "v")] * 10)
    broker.maintain(topic)
    assert list(broker.data.glob("*/*.closed"))
    broker.cli("topic", "delete", topic)
    wait_for("the marks to go", lambda: not list(broker.data.glob("*/*.closed")))
