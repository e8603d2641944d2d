"""Many, slow and large. The server must stay within its memory, and serve others meanwhile."""

import json
import os
import resource
import socket
import struct
import time
from contextlib import ExitStack, suppress

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from harness.broker import Stoa
from harness.cluster import Cluster
from harness.ledger import Ledger
from harness.raw import receive, request, text
from harness.waiting import settles

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(400)]

MIB = 1 << 20


@pytest.fixture
def connect(broker):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with ExitStack() as stack:
        yield lambda: stack.enter_context(socket.create_connection(("127.0.0.1", broker.port)))


@pytest.fixture
def capped(broker: Stoa):
    broker.flags = ["--memory", "256MiB"]
    broker.crash_and_restart()
    yield
    assert broker.status("VmHWM") - broker.status("RssFile") < 256 << 10


def test_ten_thousand_connections(broker, connect):
    ledger, idle = Ledger(broker), broker.descriptors()
    crowd = [connect() for _ in range(10_000)]
    for connection in crowd:
        connection.sendall(request(18, 0))
    assert all(receive(connection).startswith(struct.pack(">ih", 7, 0)) for connection in crowd)
    assert ledger.write() == 20
    assert broker.status("RssAnon") < 256 << 10
    for connection in crowd:
        connection.close()
    settles(lambda: broker.descriptors() < idle + 10, True)


def test_clients_that_never_read_are_dropped(broker, capped, connect):
    ledger = Ledger(broker)
    ledger.write(600, 100_000)
    asked = (
        struct.pack(">iiiibi", -1, 0, 1, 50 * MIB, 0, 1)
        + text(ledger.topic)
        + struct.pack(">iiqi", 1, 0, 0, 50 * MIB)
    )
    for _ in range(10):
        connect().sendall(request(1, 4, asked) * 50)
    for _ in range(200):
        connect().sendall(request(3, 1, struct.pack(">i", -1)) * 1000)
    assert ledger.write() == 20
    assert len(Cluster(broker.bootstrap).read(ledger.topic)) == 620


def test_clients_that_send_a_byte_a_second_hold_nobody_up(broker, capped, connect):
    ledger, crowd = Ledger(broker), [connect() for _ in range(200)]
    for connection in crowd:
        connection.sendall(struct.pack(">ihh", 8 * MIB, 0, 3))
    for _ in range(5):
        for connection in crowd:
            with suppress(OSError):
                connection.send(b"\0")
        assert ledger.write(20, 50_000, timeout_s=10) == 20
        time.sleep(1)
    ledger.check()


def test_a_request_past_the_limit_is_refused_at_its_first_bytes(broker, capped, connect):
    connection = connect()
    connection.settimeout(10)
    connection.sendall(struct.pack(">i", 17 * MIB))
    assert connection.recv(1) == b""
    settles(lambda: "limit" in broker.log.read_text(), True)


def test_events_of_64_mib_are_stored_compacted_queried_and_read(broker, cluster):
    topic = cluster.create_topic(1, {"max.message.bytes": "64MiB", "cleanup.policy": "compact"})
    producer, errors = Producer(cluster.settings | {"message.max.bytes": 100 * MIB}), []
    values = [os.urandom(64 * MIB - 100) for _ in range(3)]
    for key, value in zip("aab!", [*values, bytes(64 * MIB)], strict=True):
        producer.produce(
            topic, value, key, on_delivery=lambda error, _: errors.append(error and error.name())
        )
        producer.flush()
    assert errors == [None, None, None, "MSG_SIZE_TOO_LARGE"]
    broker.maintain(topic)
    broker.crash_and_restart()
    assert [message.value() for message in cluster.read(topic)] == values[1:]
    assert broker.sql(f"SELECT count(value) AS n FROM kafka_topics.{topic}") == [{"n": 2}]


def test_a_thousand_topics_and_a_thousand_groups(broker, cluster, connect):
    admin, producer = AdminClient(cluster.settings), Producer(cluster.settings)
    names = [f"t{number}" for number in range(1000)]
    for created in admin.create_topics([NewTopic(name, 2) for name in names]).values():
        created.result()
    for name in names:
        producer.produce(name, name)
    assert producer.flush(120) == 0
    for name in names:
        consumer = Consumer(cluster.settings | {"group.id": name})
        consumer.commit(offsets=[TopicPartition(name, 0, 0), TopicPartition(name, 1, 0)], asynchronous=False)
        consumer.close()
    broker.maintain("t999")
    broker.crash_and_restart()
    groups = json.loads(broker.cli("group", "list", "--json"))
    assert {group["name"]: group["lag"] for group in groups} == dict.fromkeys(names, 1)
    assert broker.sql("SELECT text(value) AS v FROM kafka_topics.t500") == [{"v": "t500"}]


def test_many_small_commits_to_a_wide_table_are_sealed_within_the_memory(broker, capped, cluster):
    topic, producer = cluster.create_topic(1), Producer(cluster.settings | {"linger.ms": 0})
    event = json.dumps({f"c{number}": number for number in range(500)})
    broker.cli("produce", topic, stdin=event + "\n")
    broker.cli("expansion", "create", topic, "--into", "wide", "--infer")
    for _ in range(4000):
        producer.produce(topic, '{"c7": 1}')
        producer.flush()
    broker.cli("table", "maintain", "wide")
    assert broker.sql("SELECT sum(c7) AS n FROM wide") == [{"n": 4000}]
