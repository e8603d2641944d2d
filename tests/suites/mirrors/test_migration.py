"""Moving from Apache Kafka, and back."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from confluent_kafka import Producer

from harness.broker import Kafka, Stoa
from harness.cache import kafka_tool
from harness.cluster import Cluster, send
from harness.driver import Client
from harness.mirror import Mirror, everything, mirror_maker
from harness.old_kafka import OldKafka
from harness.process import refusal, run
from harness.records import Record, numbered
from harness.streams import WORDS, WordCount
from harness.waiting import settles, wait_for

pytestmark = [pytest.mark.stoa_only, pytest.mark.long, pytest.mark.timeout(600)]

SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"


def test_applications_carry_on_after_a_mirror_under_load_whose_ends_were_both_killed(
    broker, cluster, start_source, processes, tmp_path
):
    kafka = start_source(Kafka)
    origin = Cluster(kafka.bootstrap)
    topic, is_over = origin.create_topic(4), Event()
    changing = {"cleanup.policy": "compact", "segment.ms": "500", "min.cleanable.dirty.ratio": "0.01"}
    compacted = origin.create_topic(1, changing)
    app = WordCount(kafka, origin, processes, tmp_path / "state")
    reader = Client("java", kafka.bootstrap, processes).join(topic, "readers")

    def produce():
        producer = Producer(origin.settings | {"enable.idempotence": True, "compression.type": "lz4"})
        while not is_over.wait(0.02):
            for _ in range(10):
                producer.produce(topic, random.randbytes(40).hex(), headers={"h": "x"})
            producer.produce(compacted, random.randbytes(8).hex(), key=str(random.randrange(300)))
            producer.poll(0)
        assert producer.flush(120) == 0

    with ThreadPoolExecutor() as pool:
        producing = pool.submit(produce)
        try:
            app.keep_busy()
            mirror = Mirror(broker, kafka.bootstrap)
            for victim in broker, kafka, broker, broker, kafka, broker:
                app.keep_busy()
                victim.crash_and_restart()
            reader.leave()
            time.sleep(1)
        finally:
            is_over.set()
        producing.result()
    app.expect_exact_counts()
    app.process.finish()
    app.write(random.choices(WORDS, k=500))
    mirror.promote()

    for name in topic, app.input, app.output:
        assert everything(cluster, name) == everything(origin, name)
    # Kafka has compacted some of what was copied.
    copied, survivors = everything(cluster, compacted), everything(origin, compacted)
    offsets = {event[1] for event in survivors}
    assert len(survivors) < survivors[-1][1]
    assert [event for event in copied if event[1] in offsets] == survivors

    reached = origin.committed("readers")
    kafka.kill()
    cluster.produce(topic, numbered("after", 4))
    successor = Client("java", broker.bootstrap, processes).join(topic, "readers")
    rest = [
        each.value().decode() for each in cluster.read(topic) if each.offset() >= reached[each.partition()]
    ]
    settles(lambda: [record.value for record in successor.records()], rest)
    assert {record.value for record in reader.records()}.isdisjoint(rest)
    assert {record.value for record in reader.records()} | set(rest) == {
        r.value for r in cluster.records(topic)
    }
    app.move_to(broker, cluster)
    app.start()
    app.write(random.choices(WORDS, k=500))
    app.expect_exact_counts()


class GuardedKafka(Kafka):
    """Its second listener wants SCRAM, and has ACLs."""

    def _more_settings(self, listeners):
        self.guarded = f"127.0.0.1:{self.port + 2}"
        return {
            "listeners": f"{listeners},SASL://{self.guarded}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT",
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{SCRAM_MODULE} required;",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }


def test_kafkas_login_and_acls_are_understood(broker, cluster, start_source):
    kafka = start_source(GuardedKafka)
    origin = Cluster(kafka.bootstrap)
    topic = origin.create_topic(1)
    origin.produce(topic, numbered("r"))

    def tool(name, arguments):
        run([*kafka_tool(name), "--bootstrap-server", kafka.bootstrap, *arguments.split()])

    tool(
        "configs", "--alter --entity-type users --entity-name m --add-config SCRAM-SHA-512=[password=s3cret]"
    )
    tool(
        "acls",
        "--add --allow-principal User:m --operation DescribeConfigs --operation Describe --topic * --cluster",
    )
    login = ["security.protocol=SASL_PLAINTEXT", "sasl.mechanism=SCRAM-SHA-512", "sasl.username=m"]
    options = [f"-X{setting}" for setting in (*login, "sasl.password=s3cret")]
    assert "may not read" in refusal(Mirror, broker, kafka.guarded, *options)
    tool(
        "acls",
        "--add --allow-principal User:m --allow-principal User:CN=app,O=Shop --consumer --topic * --group *",
    )
    Mirror(broker, kafka.guarded, *options).promote()
    assert everything(cluster, topic) == everything(origin, topic)
    rules = json.loads(broker.cli("acl", "list", "--json"))
    copied = {(rule["resource"], rule["operation"]) for rule in rules if rule["user"] == "app"}
    assert copied == {("topic", "read"), ("topic", "describe"), ("group", "read")}


def test_kafka_2_0_is_copied_in_each_of_its_message_formats(broker, cluster, start_source, processes):
    source = start_source(OldKafka, processes)
    origin = Cluster(source.bootstrap)
    topics = [origin.create_topic(2, {"message.format.version": v}) for v in ("0.9.0", "0.10.2", "2.0")]
    for topic in topics:
        for codec in "none", "gzip", "snappy", "lz4":
            send(Producer(origin.settings | {"compression.type": codec}), topic, numbered(codec * 50, 2, 30))
        origin.delete_records(topic, 35)
    producer = origin.transactional_producer("writer")
    for end in producer.abort_transaction, producer.commit_transaction:
        producer.begin_transaction()
        send(producer, topics[2], numbered(end.__name__))
        end()
    origin.commit("readers", topics[0], 40)
    mirror = Mirror(broker, source.bootstrap)
    mirror.await_copy(*topics)
    broker.crash_and_restart()
    origin.produce(topics[2], numbered("later"))
    mirror.promote()
    for topic in topics[1:]:
        assert everything(cluster, topic) == everything(origin, topic)
    # The oldest format has no timestamps.
    here, there = ([e[:2] + e[3:] for e in everything(each, topics[0])] for each in (cluster, origin))
    assert here == there
    assert cluster.committed("readers") == {0: 40}
    assert cluster.setting(topics[0], "retention.ms") == str(1000 * 3_600_000)


@pytest.mark.parametrize("direction", ["to Stoa", "from Stoa"])
def test_mirror_maker_copies_events_settings_partitions_and_groups(
    broker, start_source, processes, tmp_path, direction
):
    kafka = start_source(Kafka)
    broker.cli("view", "set", "default", "create.partitions.enable=true")
    source, target = (kafka, broker) if direction == "to Stoa" else (broker, kafka)
    origin, copy = Cluster(source.bootstrap), Cluster(target.bootstrap)
    topic = origin.create_topic(2, {"retention.ms": "86400000"})
    origin.produce(topic, records := [*numbered("r", 2), Record(1, None, None)])
    origin.commit("readers", topic, 3)
    often = (
        "refresh.topics",
        "refresh.groups",
        "sync.topic.configs",
        "sync.group.offsets",
        "emit.checkpoints",
    )
    more = {f"{name}.interval.seconds": 1 for name in often}
    more |= {"topics": topic, "sync.group.offsets.enabled": "true", "offset.lag.max": 0}
    process = processes.start("mirror-maker", mirror_maker(source, target, tmp_path, more))
    wait_for("the topic", lambda: process.check() or topic in copy.topics(), timeout_s=120)
    settles(lambda: copy.records(topic), records, timeout_s=120)
    settles(lambda: copy.committed("readers"), {0: 3}, timeout_s=120)
    origin.change_setting(topic, "retention.ms", "864000000")
    settles(lambda: copy.setting(topic, "retention.ms"), "864000000")
    if isinstance(target, Stoa):
        origin.grow(topic, 3)
        origin.produce(topic, grown := [Record(2, "k", "v")])
        settles(lambda: copy.records(topic), records + grown, timeout_s=120)
